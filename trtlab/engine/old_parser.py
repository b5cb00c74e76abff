"""What TensorRT 8.6 silently gets wrong in a graph: respelt where that helps, or else warned of."""

import warnings

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtlab.engine.editions import edition
from trtlab.files.errors import ModelError
from trtlab.graph.describe import opset_of
from trtlab.graph.load import copy_model
from trtlab.graph.wiring import Wiring, all_graphs, all_nodes


def _axes_as_attributes(model: onnx.ModelProto) -> None:
    """From opset 18 a reduction's axes are an input. 8.6 ignores that, and reduces every axis."""
    nodes = list(all_nodes(model.graph))
    constants = {w.name: w for graph in all_graphs(model.graph) for w in graph.initializer}
    constants |= {
        n.output[0]: helper.get_attribute_value(n.attribute[0])
        for n in nodes
        if n.op_type == "Constant"
    }
    for node in nodes:
        if (
            node.op_type.startswith("Reduce")
            and node.op_type != "ReduceSum"
            and any(node.input[1:])
        ):
            if (axes := constants.get(node.input.pop())) is None:
                raise ModelError(
                    f"{edition()} would ignore the axes of {node.op_type} node {node.name!r}, "
                    "which are computed. Export with opset 17, or use a later TensorRT."
                )
            values = numpy_helper.to_array(axes) if isinstance(axes, onnx.TensorProto) else axes
            if listed := np.ravel(values).tolist():
                node.attribute.append(helper.make_attribute("axes", listed))


def _has_bare_int8_attention(model: onnx.ModelProto) -> bool:
    """Whether a model with attention has an INT8 matrix product with no bias."""
    wiring = Wiring(model)
    restored = {node.output[0] for node in wiring.nodes if node.op_type == "DequantizeLinear"}
    fixed = {*wiring.weights, *(n.output[0] for n in wiring.nodes if n.op_type == "Constant")}

    def bare(product: onnx.NodeProto) -> bool:
        readers = wiring.readers[product.output[0]]
        return not any(n.op_type == "Add" and fixed.intersection(n.input) for n in readers)

    products = [node for node in wiring.nodes if node.op_type == "MatMul"]
    attends = any(
        node.op_type == "Softmax" and wiring.readers[node.output[0]] for node in wiring.nodes
    )
    return attends and any(bare(node) for node in products if restored.issuperset(node.input))


def for_parser(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model as this edition should be given it. Its nodes keep their places."""
    newest = edition().newest_opset
    if newest is None:
        return model
    if _has_bare_int8_attention(model):
        warnings.warn(
            f"{edition()} can build a wrong INT8 engine for a transformer whose matrix products "
            "have no bias, such as T5. Check the engine's results, or use FP16.",
            stacklevel=2,
        )
    if opset_of(model) > newest:
        warnings.warn(
            f"{edition()} ignores what is newer than opset {newest}, and this model's is "
            f"{opset_of(model)}. Check the engine's results.",
            stacklevel=2,
        )
        _axes_as_attributes(model := copy_model(model))
    return model
