"""The way into and out of ONNX GraphSurgeon, which the rewriting passes share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import onnx_graphsurgeon as gs

from trtlab.files.errors import ModelError
from trtlab.files.text import did_you_mean
from trtlab.graph.describe import opset_of
from trtlab.graph.load import ModelSource, copy_model

gs.logger.G_LOGGER.severity = gs.logger.G_LOGGER.ERROR

OPSET = 13
"""The first opset with per-channel Q/DQ."""


@contextmanager
def explain_failure(doing: str) -> Iterator[None]:
    """ONNX's tools raise many unrelated types of error at a graph that they can't handle."""
    try:
        yield
    except Exception as error:
        raise ModelError(
            f"The model can't be {doing}: {error} Check it with onnx.checker, or export it again "
            f"with opset {OPSET} or later."
        ) from None


def modernize(source: ModelSource) -> onnx.ModelProto:
    """A copy at opset 13 or later, whose weights are not listed as inputs."""
    model = copy_model(source)
    if opset_of(model) < OPSET:
        with explain_failure(f"converted from opset {opset_of(model)}"):
            model = onnx.version_converter.convert_version(model, OPSET)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 7)
    return model


def open_graph(source: ModelSource) -> Any:
    """An editable graph, in which everything computed from constants alone is a constant."""
    model = modernize(source)
    with explain_failure("edited"):
        graph = gs.import_onnx(onnx.shape_inference.infer_shapes(model)).toposort()
        graph.fold_constants(fold_shapes=False, error_ok=True)
        return graph.cleanup()


def close_graph(graph: Any, like: onnx.ModelProto) -> onnx.ModelProto:
    """The edited graph as a model that whatever read `like` can read."""
    model: onnx.ModelProto = gs.export_onnx(graph.cleanup().toposort())
    model.ir_version = max(like.ir_version, 7)
    return model


def name_nodes(model: onnx.ModelProto, must_have: Collection[str] = ()) -> None:
    """Give each nameless node the name of its output, and check that `must_have` all exist."""
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    names = [node.name for node in model.graph.node]
    for name in must_have:
        if name not in names:
            raise ModelError(f"The model has no node named {name!r}.{did_you_mean(name, names)}")
