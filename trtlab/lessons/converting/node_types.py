"""Read the precision of each node from a converted graph."""

import onnx

from trtlab.graph.traversal import dtype_name
from trtlab.quant.precisions import Precision, precision_of


def node_precisions(model: onnx.ModelProto) -> dict[str, Precision]:
    """Return the precision that each node asks for, by node name.

    A node is INT8 or FP8 if all of its inputs come from DequantizeLinear nodes of that type.
    Otherwise it has its first output's type. A node whose type is unknown is left out.
    """
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {x.name: x.type.tensor_type.elem_type for x in (*graph.value_info, *graph.output)}
    types |= {x.name: x.data_type for x in graph.initializer}
    dequantized = {
        node.output[0]: types[node.input[0]]
        for node in graph.node
        if node.op_type == "DequantizeLinear"
    }
    found = {}
    for node in graph.node:
        quantized = node.input and all(name in dequantized for name in node.input)
        if code := dequantized[node.input[0]] if quantized else types.get(node.output[0]):
            found[node.name] = precision_of(dtype_name(code))
    return found
