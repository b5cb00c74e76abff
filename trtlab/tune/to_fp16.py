"""`trtlab.to_fp16`: run the FP16 pipeline, and return only the converted model."""

import warnings
from collections.abc import Collection

import onnx

from trtlab.builder.profiles import exact_profile
from trtlab.builder.request import Settings
from trtlab.errors import ModelError
from trtlab.graph.batching import Data, fit_samples, fixed_batch
from trtlab.graph.describe import model_inputs
from trtlab.graph.load import ModelSource, load_model
from trtlab.tune.check_data import SampleSet
from trtlab.tune.pipeline import Pipeline


def to_fp16(
    source: ModelSource,
    keep_float: Collection[str] = (),
    *,
    samples: Data | None = None,
    settings: Settings | None = None,
) -> onnx.ModelProto:
    """Return a copy of a model that computes in FP16, with the same input and output types.

    These nodes stay in FP32: those named in `keep_float`, those that are known to be unsafe in
    FP16, those that come close to overflow, and the fewest others needed to meet the error limit.
    With `samples`, the limit is 0.01. If there is a GPU, an engine is built with `settings` and
    checked, so give the settings that you will build with. Without `samples`, generated inputs are
    run on the CPU, and the accuracy on real data is unknown.

    Raises ModelError for an unknown node name, a graph that can't be converted, or a result that
    fails its check. Warns if no node was converted, or if there are too few samples to be sure.
    """
    model = load_model(source)
    profiles, given = [], None
    if samples is not None:
        specs = model_inputs(model)
        fitted, size = fit_samples(samples, specs), fixed_batch(specs) or 16
        profiles = [exact_profile({n: (size, *x.sample_shape) for n, x in fitted.items()})]
        given = SampleSet(model, fitted, None, profiles)
    settings = settings or Settings()
    row = Pipeline(
        model, profiles, given, keep_float=keep_float, settings=settings, must_build=False
    ).fp16()
    if row.verdict.missed or row.graph is None:
        raise ModelError(f"The model can't be converted to FP16. {row.summary}")
    for note in row.notes + ([row.summary] if row.verdict.needed else []):
        warnings.warn(note, stacklevel=2)
    return row.graph
