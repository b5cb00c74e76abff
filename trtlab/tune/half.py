"""Converting to FP16, with samples to find what the graph alone doesn't show."""

import warnings
from collections.abc import Collection

import numpy as np
import onnx

from trtlab.files.rows import Samples
from trtlab.graph.activations import stream_activations
from trtlab.graph.batching import Data, fit_samples
from trtlab.graph.describe import model_inputs
from trtlab.graph.fp16 import HalfConverter, Kept
from trtlab.graph.load import ModelSource, load_model
from trtlab.graph.precision import precisions_in
from trtlab.graph.qdq import without_pairs
from trtlab.graph.surgery import checked
from trtlab.measure.judge import Judge
from trtlab.quant.precisions import FP16_MAX
from trtlab.quant.ranges import peak
from trtlab.tune.search import Search

HEADROOM = 2
"""Other inputs will go beyond the samples, so a tensor must fit this many times over."""
TOLERANCE = 0.01

_OVERFLOW = f"values over {FP16_MAX / HEADROOM:,.0f}, too near FP16's limit or past it"
HARMFUL = "among the most harmful on the samples"


def overflows(converter: HalfConverter, samples: Samples) -> Kept:
    """The nodes that make or read a tensor too large for FP16, found by running it in FP32."""
    limit, large = FP16_MAX / HEADROOM, set()
    for name, values in stream_activations(converter.in_fp32(), samples):
        if not peak(values) <= limit and peak(values[np.isfinite(values)]) > limit:
            large.add(name)
    wiring = converter.wiring
    nodes = wiring.before(large, _is_cast) | wiring.after(large, _is_cast)
    return {
        name: _OVERFLOW for name, node in nodes.items() if node.op_type not in ("Shape", "Size")
    }


def _is_cast(node: onnx.NodeProto) -> bool:
    return node.op_type == "Cast"


def half_search(converter: HalfConverter, samples: Samples, judge: Judge) -> Search:
    """Keep what overflows on the samples, and make ready to look among the rest."""
    converter.keep(overflows(converter, samples))
    free = converter.free

    def convert(layers: Collection[str]) -> onnx.ModelProto:
        return converter.convert(dict.fromkeys(set(free) - set(layers), HARMFUL))

    return Search(free, convert, judge)


def to_fp16(
    source: ModelSource, keep_float: Collection[str] = (), *, samples: Data | None = None
) -> onnx.ModelProto:
    """A copy of a model that computes in FP16, with the same input and output types.

    The nodes named in `keep_float` stay in FP32, and so do those that the graph shows to be unsafe,
    such as written-out norms. With `samples`, so does what overflows on them, and then as little
    more as brings the relative error within 0.01. Without them, nothing is checked.

    Raises ModelError for an unknown node's name, or a graph that can't be converted.
    """
    model = load_model(source)
    converter = HalfConverter(model, keep_float)
    if samples is not None:
        # Through Q/DQ nodes, the least rounding can move a value a whole step, and hide the rest.
        quantized = any(precision.quantized for precision in precisions_in(model))
        smooth = HalfConverter(without_pairs(model)) if quantized else converter
        # A graph that is partly half may be ruined already, and then is nothing to agree with.
        original = smooth.in_fp32() if precisions_in(model) else model
        fitted = fit_samples(samples, model_inputs(model))
        search = half_search(smooth, fitted, Judge(original, fitted))
        count = search.fewest(lambda agreement: agreement.error <= TOLERANCE)
        if count is None:
            warnings.warn(
                f"No choice of FP32 layers brings the relative error within {TOLERANCE}. In FP16 "
                f"it is {search.trial(0).error:.2g}. Build the original model instead.",
                stacklevel=2,
            )
        converter.keep(dict.fromkeys(search.kept(count or 0), HARMFUL) | smooth.kept)
    return checked(converter.convert(), model, "converted to FP16")
