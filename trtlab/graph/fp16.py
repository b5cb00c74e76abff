"""FP16 as a property of the graph: half-precision weights, with casts at the edges."""

import warnings
from collections.abc import Collection

import onnx
import onnx_graphsurgeon as gs

from trtlab.files.errors import ModelError
from trtlab.graph.describe import precisions_in
from trtlab.graph.load import ModelSource, load_model
from trtlab.graph.surgery import close_graph, explain_failure, modernize, name_nodes

FP16_MAX = 65504.0


def to_fp16(source: ModelSource, keep_float: Collection[str] = ()) -> onnx.ModelProto:
    """A model that computes in FP16, but for the nodes in `keep_float`. Its I/O types stay."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    original = load_model(source)
    if "int8" in precisions_in(original):
        raise ModelError("The model is already quantized. Build it as it is, without FP16.")
    if "fp16" in precisions_in(original):
        return original
    model = modernize(original)
    name_nodes(model, must_have=keep_float)
    with warnings.catch_warnings(), explain_failure("converted to FP16"):
        warnings.simplefilter("ignore")
        half = convert_float_to_float16(
            model,
            keep_io_types=True,
            node_block_list=list(keep_float),
        )
        # The converter appends its casts at the end; TensorRT wants the nodes in running order.
        return close_graph(gs.import_onnx(half), like=original)
