"""Find the nodes to keep in FP32: those that overflow, then those that add the most error."""

from collections.abc import Collection

import numpy as np
import onnx

from trtlab.graph.activations import stream_activations
from trtlab.graph.fp16 import Fp16Converter, Kept
from trtlab.measure.evaluator import Evaluator
from trtlab.quant.precisions import FP16_MAX
from trtlab.quant.ranges import peak
from trtlab.samples.arrays import Feed
from trtlab.samples.rows import Samples
from trtlab.tune.search import Search

HEADROOM = 2
"""Values must stay this many times below FP16's limit, since other inputs may give larger ones."""

_OVERFLOW = f"values over {FP16_MAX / HEADROOM:,.0f}, too near FP16's limit or past it"
_SENSITIVE = "among the layers most sensitive to rounding"


def overflows(
    converter: Fp16Converter, samples: Samples | list[Feed], headroom: float = HEADROOM
) -> Kept:
    """Run the model in FP32, and return the nodes that write or read values too large for FP16."""
    limit, large = FP16_MAX / headroom, set()
    for name, values in stream_activations(converter.in_fp32(), samples) if samples else ():
        if not peak(values) <= limit and peak(values[np.isfinite(values)]) > limit:
            large.add(name)
    graph = converter.graph_index
    nodes = graph.before(large, _is_cast) | graph.after(large, _is_cast)
    return {
        name: _OVERFLOW for name, node in nodes.items() if node.op_type not in ("Shape", "Size")
    }


def _is_cast(node: onnx.NodeProto) -> bool:
    return node.op_type == "Cast"


def fp16_search(converter: Fp16Converter, evaluator: Evaluator) -> Search:
    """Return a Search for the nodes to keep in FP32, among those that may be FP16."""
    convertible = converter.convertible

    def convert(layers: Collection[str]) -> onnx.ModelProto:
        return converter.convert(dict.fromkeys(set(convertible) - set(layers), _SENSITIVE))

    return Search(convertible, convert, evaluator)
