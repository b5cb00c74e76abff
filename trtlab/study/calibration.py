"""From a model and samples to a calibration cache, and from a cache back to the model."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from trtlab.engine.editions import edition
from trtlab.files.arrays import Feed
from trtlab.files.errors import UnavailableError
from trtlab.graph.activations import activation_names, collect_histograms
from trtlab.graph.feeds import Inputs
from trtlab.graph.load import ModelSource, load_model
from trtlab.graph.surgery import modernize
from trtlab.quant.audit import audit_names, audit_scales
from trtlab.quant.cache import CalibrationCache, cache_from_ranges, make_header
from trtlab.quant.ranges import Histogram, choose_range


def _header(method: str) -> str:
    # TensorRT ignores a cache whose header names another version or another calibrator.
    algorithm = "MinMaxCalibration" if method == "minmax" else "EntropyCalibration2"
    with suppress(UnavailableError):
        if "calibrator" in edition().needs_offered:
            return make_header(algorithm, edition().version)
    return make_header(algorithm)


def calibrate(
    model: ModelSource,
    samples: Inputs,
    method: str = "entropy",
    *,
    percent: float = 99.99,
    batch_size: int = 50,
    track: Callable[[list[Feed]], Iterable[Feed]] = iter,
) -> CalibrationCache:
    """A range for every activation, by "minmax", "percentile" or "entropy". It needs no GPU."""
    choose_range(Histogram(), method, percent)  # refuse a bad method before the long part
    graph = modernize(model)
    histograms = collect_histograms(graph, samples, batch_size, track=track)
    ranges = {name: choose_range(h, method, percent) for name, h in histograms.items()}
    if method != "minmax":
        for node in graph.graph.node:  # max-pooling only picks values, so it keeps their scale
            if node.op_type == "MaxPool" and node.input[0] in ranges:
                ranges[node.output[0]] = ranges[node.input[0]]
    return cache_from_ranges(ranges, _header(method))


def audit(cache: CalibrationCache, model: ModelSource | None = None) -> list[str]:
    """Warnings about a cache's scales and, given a model, about the names that don't match."""
    if model is None:
        return audit_scales(cache)
    loaded = load_model(model)
    others = [name for node in loaded.graph.node for name in (*node.input, *node.output)]
    return audit_scales(cache) + audit_names(cache, activation_names(loaded), others)
