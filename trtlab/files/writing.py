"""Writing files whole or not at all."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from trtlab.errors import FileError
from trtlab.files.reading import PathLike


@contextmanager
def explain_write(path: Path) -> Iterator[None]:
    """Turn the operating system's refusal to write into one message."""
    try:
        yield
    except OSError as error:
        raise FileError(
            f"{path} can't be written: {error.strerror}. Choose another place, or free this one."
        ) from None


def check_writable(path: PathLike, *sources: PathLike | None) -> None:
    """Fail before long work, not after it, if its result can't or shouldn't be saved here."""
    file = Path(path)
    if file.is_dir():
        raise FileError(f"{file} is a folder. Give a file name, such as {file / 'result'}.")
    for source in sources:
        if source and file.exists() and Path(source).exists() and file.samefile(source):
            raise FileError(f"{file} is also an input, and would be lost. Choose another name.")
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FileError(f"{file} can't be written: {folder} is not a folder that you can write to.")


def write_together(files: Mapping[Path, bytes]) -> None:
    """Write every file under a draft name, and only then give each its real one."""
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}.part") for path in files}
    try:
        for path, draft in drafts.items():
            with explain_write(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with draft.open("wb") as stream:
                    stream.write(files[path])
                    stream.flush()
                    os.fsync(stream.fileno())
        for path, draft in drafts.items():
            with explain_write(path):
                draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def write_whole(path: PathLike, data: bytes | str) -> None:
    """Replace a file in one step: a reader sees the old contents or the new, never a part."""
    write_together({Path(path): data.encode() if isinstance(data, str) else data})


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only process working on `path`. The lock dies with its holder, even a killed one."""
    from filelock import FileLock

    lock = FileLock(path.with_name(f".{path.name}.lock"), mode=0o666)
    with explain_write(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    try:
        for draft in path.parent.glob(f".{path.name}*.part"):  # left by a killed writer
            with suppress(OSError):
                draft.unlink()
        yield
    finally:
        lock.release()
