"""Freezing a model's batch axis, and setting a frozen one free."""

from typing import Any

import numpy as np
import onnx
import onnx_graphsurgeon as gs

from trtlab.files.errors import ModelError, ShapeError
from trtlab.graph.describe import model_inputs
from trtlab.graph.feeds import fixed_batch, random_feed
from trtlab.graph.load import ModelSource, copy_model, load_model
from trtlab.graph.reference import Reference
from trtlab.graph.surgery import close_graph, open_graph


def fix_batch(source: ModelSource, size: int) -> onnx.ModelProto:
    """A copy that takes exactly `size` samples."""
    model = copy_model(source)
    specs = model_inputs(model)
    if size < 1:
        raise ShapeError(f"A batch needs at least one sample, not {size}.")
    if (frozen := fixed_batch(specs)) not in (None, size):
        raise ShapeError(f"The batch is already fixed at {frozen}. Use free_batch first.")
    names = {spec.name for spec in specs}
    batch_axes = {spec.shape[0] for spec in specs if spec.shape}
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        for index, axis in enumerate(value.type.tensor_type.shape.dim):
            if axis.dim_param in batch_axes or (index == 0 and value.name in names):
                axis.dim_value = size
    return model


def _free_reshape(node: Any, frozen: int) -> None:
    target = node.inputs[1]
    if isinstance(target, gs.Constant) and target.values.size and target.values[0] == frozen:
        shape = target.values.copy()
        shape[0] = 0 if -1 in shape else -1  # 0 copies the input's size; -1 takes what is left
        node.inputs[1] = gs.Constant(f"{node.outputs[0].name}.shape", shape)
        node.attrs.pop("allowzero", None)


def _check_same(original: onnx.ModelProto, freed: onnx.ModelProto, frozen: int) -> None:
    specs = model_inputs(original)
    shapes = {
        s.name: (3 * frozen, *(n if isinstance(n, int) else 8 for n in s.shape[1:])) for s in specs
    }
    samples = random_feed(specs, shapes)
    expected = Reference(original).run_all(samples)
    cure = "Export it again with a dynamic batch axis."
    try:
        got = Reference(freed)(samples)
    except ModelError as error:
        raise ModelError(f"The batch size is built into this model. {cure} {error}") from None
    for name, values in expected.items():
        tolerance = 1e-4 * float(np.abs(values.astype(np.float64)).max(initial=1e-30))
        if got[name].shape != values.shape or not np.allclose(got[name], values, 0, tolerance):
            raise ModelError(
                f"With a free batch axis, {name} no longer has the same values. {cure}"
            )


def free_batch(source: ModelSource) -> onnx.ModelProto:
    """A copy that takes any batch size, checked against the original on random inputs."""
    original = load_model(source)
    specs = model_inputs(original)
    frozen = fixed_batch(specs)
    if frozen is None:
        return original
    if any(spec.shape[:1] != (frozen,) for spec in specs):
        raise ModelError("The inputs don't share a first axis, so there is no batch axis to free.")
    graph = open_graph(original)
    for node in graph.nodes:
        if node.op == "Reshape":
            _free_reshape(node, frozen)
    edges = {tensor.name for tensor in (*graph.inputs, *graph.outputs)}
    for name, tensor in graph.tensors().items():
        if isinstance(tensor, gs.Variable):
            tensor.shape = ["batch", *tensor.shape[1:]] if name in edges and tensor.shape else None
    freed = close_graph(graph, like=original)
    _check_same(original, freed, frozen)
    return freed
