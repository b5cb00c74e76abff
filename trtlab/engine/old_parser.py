"""What TensorRT 8.6 silently misreads in a graph: respelt where that helps, or else warned of."""

import warnings

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtlab.engine.editions import edition
from trtlab.engine.refusal import misread, parse_error
from trtlab.errors import ModelError
from trtlab.graph.describe import opset_of
from trtlab.graph.load import copy_model
from trtlab.graph.wiring import all_graphs, all_nodes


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


def for_parser(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model as this edition should be given it. Its nodes keep their places."""
    if refused := misread(model):  # in every edition
        raise parse_error(refused)
    newest = edition().newest_opset
    if newest is None:
        return model
    if opset_of(model) > newest:
        warnings.warn(
            f"{edition()} ignores what is newer than opset {newest}, and this model's is "
            f"{opset_of(model)}. Check the engine's results.",
            stacklevel=2,
        )
        _axes_as_attributes(model := copy_model(model))
    return model
