"""Read a user's file, and explain what it contains if it is not the expected kind."""

import codecs
import gzip
import os
import zlib
from enum import Enum
from pathlib import Path

from trtlab.errors import FileError

PathLike = str | os.PathLike[str]


class Kind(str, Enum):
    """A kind of file. It prints as a phrase that completes the sentence "The file is ..."."""

    PLAN = "a TensorRT plan"
    ONNX = "an ONNX model"
    CACHE = "a calibration cache"
    NUMPY = "a NumPy array"
    ZIP = "a zip archive (such as a PyTorch checkpoint or an .npz file)"
    PICKLE = "a Python pickle"
    GZIP = "a gzip archive"
    HDF5 = "an HDF5 file (such as a Keras model)"
    PICTURE = "an image"
    IDX = "an IDX file"
    PAGE = "a web page"
    TEXT = "text"
    BINARY = "a binary file"

    __str__ = str.__str__


_SIGNATURES: dict[Kind, bytes | tuple[bytes, ...]] = {
    Kind.PLAN: (b"ptrt", b"ftrt", b"vtrt"),
    Kind.CACHE: b"TRT-",
    Kind.NUMPY: b"\x93NUMPY",
    Kind.ZIP: b"PK\x03\x04",
    Kind.PICKLE: (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    Kind.GZIP: b"\x1f\x8b",
    Kind.HDF5: b"\x89HDF",
    Kind.PICTURE: (b"\x89PNG", b"\xff\xd8\xff"),
    Kind.IDX: b"\x00\x00\x08",
    Kind.PAGE: (b"<!DOCTYPE", b"<!doctype", b"<html"),
    Kind.TEXT: (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def plan_start(data: bytes) -> int:
    """Return the offset at which a TensorRT plan starts in `data`, which is usually 0.

    Ultralytics writes a 4-byte length and a JSON header of that length before the plan.
    """
    start = 4 + int.from_bytes(data[:4], "little")
    return start if data[4:5] == b"{" and data.startswith(_SIGNATURES[Kind.PLAN], start) else 0


def identify(data: bytes) -> Kind:
    """Return the kind of a file, based on its first bytes."""
    if plan_start(data):
        return Kind.PLAN
    for kind, signature in _SIGNATURES.items():
        if data[:64].lstrip(b"\r\n").startswith(signature):
            return kind
    # An ONNX file starts with protobuf field 1, the IR version, which is a small number.
    if len(data) > 2 and data[0] == 0x08 and data[1] < 32:
        return Kind.ONNX
    return Kind.BINARY if b"\0" in data[:4096] else Kind.TEXT


def read_bytes(path: PathLike, wanted: str, limit_mib: int | None = None) -> bytes:
    """Return the contents of a file.

    `wanted` describes the expected file in error messages, such as "an ONNX model". Raises
    FileError if the file is missing, unreadable, empty, a Git LFS pointer or over `limit_mib`.
    """
    file = Path(path)
    try:
        if file.is_dir():
            raise FileError(f"{file} is a folder. Give the path of {wanted}.")
        if limit_mib is not None and file.stat().st_size > limit_mib << 20:
            raise FileError(f"{file} is over {limit_mib} MiB, too large to be {wanted}.")
        data = file.read_bytes()
    except FileNotFoundError:
        raise FileError(f"{file} does not exist. Give the path of {wanted}.") from None
    except OSError as error:
        raise FileError(f"{file} can't be read: {error.strerror}.") from None
    return require_content(data, str(file), wanted)


def require_content(data: bytes, name: str, wanted: str) -> bytes:
    """Return `data` unchanged. Raise FileError if it is empty or is a Git LFS pointer."""
    if not data:
        raise FileError(f"{name} is empty; expected {wanted}. Write or download it again.")
    if data.startswith(b"version https://git-lfs"):
        raise FileError(
            f"{name} is a Git LFS pointer, not {wanted}. Run `git lfs pull` to fetch the real file."
        )
    return data


def decode_text(data: bytes, name: str, wanted: str, unicode_only: bool = False) -> str:
    """Decode `data` as UTF-8, UTF-16 with a byte order mark, or Windows-1252.

    Raises FileError if it is not text. `unicode_only` also rejects Windows-1252, for files whose
    tensor names must match a model's names exactly.
    """
    from bs4 import UnicodeDammit

    if (kind := identify(data.rstrip(b"\0"))) not in (Kind.TEXT, Kind.CACHE):
        raise FileError(f"{name} is {kind}, not {wanted}.")
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    is_unicode = str(decoded.original_encoding).startswith("utf")
    if decoded.contains_replacement_characters or (unicode_only and not is_unicode):
        raise FileError(f"{name} is not UTF-8 text. If it is {wanted}, save it as UTF-8.")
    return (decoded.unicode_markup or "").rstrip("\0")


def gunzip(data: bytes, name: str) -> bytes:
    """Decompress `data` if it is gzipped, or else return it. Raise FileError if it is damaged."""
    if identify(data) is not Kind.GZIP:
        return data
    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error):
        raise FileError(f"{name} is a damaged or truncated gzip file. Download it again.") from None
