"""Converting to INT8 from samples, by whichever calibration method suits the model."""

import functools

import onnx

from trtlab.files.rows import Samples
from trtlab.graph.qdq import Int8Converter
from trtlab.graph.surgery import modernize
from trtlab.measure.judge import Judge
from trtlab.quant.ranges import METHODS
from trtlab.tune.histograms import collect_histograms, ranges_from
from trtlab.tune.search import Search


def int8_searches(model: onnx.ModelProto, samples: Samples, judge: Judge) -> dict[str, Search]:
    """A search for each method, all from one pass over the calibration samples."""
    converter, modern = Int8Converter(model), modernize(model)
    converter.require_layers()  # before the long part
    histograms = collect_histograms(modern, samples)
    needed = {*converter.layers.values()}
    needed |= {node.input[0] for node in modern.graph.node if node.op_type == "MaxPool"}
    histograms = {name: histogram for name, histogram in histograms.items() if name in needed}
    searches = {}
    for method in METHODS:
        ranges = ranges_from(histograms, modern, method)
        convert = functools.partial(converter.convert, ranges)
        searches[method] = Search(converter.usable(ranges), convert, judge)
    return searches
