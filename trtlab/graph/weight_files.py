"""A model's weights, and the files that hold them if they are not inside the ONNX file.

Protobuf can't serialize more than 2 GiB. So the weights of a larger model stay in their files,
where TensorRT and ONNX Runtime read them, and the loaded model records where those files are.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import TensorProto, external_data_helper

from trtlab.errors import FileError, ModelError
from trtlab.files.overwrite_guard import all_tensors
from trtlab.graph.traversal import all_graphs, dtype_name

MAX_BYTES = 2**31
PATH_KEY = "trtlab.loaded_from"
"""The metadata entry that holds a model's path, while its weights stay in their files."""
_SMALL_BYTES = 2**14
"""Tensors up to this size are always loaded, because they may hold shapes, axes or zero points."""


def stored_tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    """Yield the initializers and the tensors of Constant nodes, in every subgraph too."""
    for graph in all_graphs(model.graph):
        yield from graph.initializer
        constants = (node for node in graph.node if node.op_type == "Constant")
        yield from (a.t for node in constants for a in node.attribute if a.HasField("t"))


def _external_tensors(model: onnx.ModelProto) -> Iterator[TensorProto]:
    return filter(external_data_helper.uses_external_data, all_tensors(model))


def _size_bytes(tensor: TensorProto) -> int:
    """Return the size of a tensor's values in a file. Types below 8 bits share their bytes."""
    bits = re.search(r"\d+", dtype_name(tensor.data_type))  # as in "int4" or "float8_e5m2"
    return (math.prod(tensor.dims) * (int(bits[0]) if bits else 8) + 7) // 8


def _is_large(model: onnx.ModelProto) -> bool:
    return sum(map(_size_bytes, stored_tensors(model))) >= MAX_BYTES


def refuse_large(model: onnx.ModelProto) -> None:
    """Raise ModelError if a model's weights are too large for trtlab to change its graph."""
    if _is_large(model):
        raise ModelError(
            "This needs a changed copy of the model, which trtlab can't make for weights over "
            "2 GiB. Such a model can only be built as it is. To convert it, use NVIDIA Model "
            "Optimizer: run `python -m modelopt.onnx.autocast --onnx_path model.onnx`, or call "
            "`modelopt.onnx.autocast.convert_to_mixed_precision` in Python. Lesson 23 shows how."
        )


def source_path(model: onnx.ModelProto) -> Path:
    """Return the path that the names of a model's weight files are relative to.

    For a model that trtlab didn't load, this is a name in the current folder.
    """
    return Path(next((p.value for p in model.metadata_props if p.key == PATH_KEY), "model.onnx"))


def weight_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    """Return the files that hold the weights of the model at `path`, without reading them.

    Raises FileError if a file is missing, is too short, or is outside the model's folder.
    """
    files: dict[Path, None] = {}
    for tensor in _external_tensors(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = Path(str(entries.get("location"))), entries.get("offset", "0")
        if location.anchor or ".." in location.parts:
            raise FileError(
                f"{path} stores its weights in {location}, which is outside its folder. "
                "Save the model again, with the weights beside it."
            )
        if not (file := path.parent / location).is_file():
            raise FileError(
                f"{path} stores its weights in {location}, which is missing. "
                "Copy that file into the model's folder."
            )
        if not offset.isdecimal() or file.stat().st_size < int(offset) + _size_bytes(tensor):
            raise _damaged(tensor, path)
        files[file] = None
    return list(files)


def _damaged(tensor: TensorProto, path: Path) -> FileError:
    return FileError(
        f"The weights {tensor.name} of {path} are truncated or damaged. Copy the model "
        "and any weights file again (with `git lfs pull`, if they come from Git LFS)."
    )


def load_weights(model: onnx.ModelProto, path: Path, only_small: bool) -> None:
    """Read the external weights of the model at `path` into `model`, and check all its weights.

    Only small tensors are read if `only_small` is true, or if the model is over 2 GiB. Raises
    FileError if any weights are missing or damaged.
    """
    for entry in [entry for entry in model.metadata_props if entry.key == PATH_KEY]:
        model.metadata_props.remove(entry)  # a file must not choose where its weights are read
    stay_in_files = weight_files(model, path) and (only_small or _is_large(model))
    try:
        if stay_in_files:
            model.metadata_props.add(key=PATH_KEY, value=str(path.absolute()))
            for tensor in _external_tensors(model):
                if _size_bytes(tensor) <= _SMALL_BYTES:
                    external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
                    tensor.ClearField("data_location")  # older versions of onnx leave these set
                    tensor.ClearField("external_data")
        else:
            external_data_helper.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise FileError(
            f"The external weights of {path} can't be read: {error} Copy them again."
        ) from None
    for tensor in model.graph.initializer:
        try:
            if tensor.HasField("raw_data"):
                onnx.numpy_helper.to_array(tensor)
        except (ValueError, KeyError, TypeError):
            raise _damaged(tensor, path) from None
