"""The data that a conversion is checked on: the user's samples, or synthetic probe inputs."""

import functools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from trtlab.builder.profiles import Profile, ValueRange
from trtlab.errors import DataError, ModelError
from trtlab.graph import batching
from trtlab.graph.describe import ModelInfo, describe
from trtlab.graph.editing import simplify
from trtlab.graph.feeds import random_feed
from trtlab.graph.load import copy_model
from trtlab.graph.probes import guessed_shapes, probe_feeds, sets_a_size
from trtlab.graph.reference import Reference
from trtlab.measure.evaluator import Evaluator
from trtlab.measure.output_error import output_error
from trtlab.samples.arrays import Array, Feed
from trtlab.samples.labels import as_classes
from trtlab.samples.rows import Samples, cached_on_disk

MAX_GUIDING, MAX_HELD_OUT, MAX_LABELLED = 500, 2000, 10_000
_VALUES_PER_BATCH = 1_250_000
_UNSTABLE_ERROR = 0.005
"""A generated input is skipped if rounding it to FP16 gives the original this much error."""
_TF32_ERROR = 0.025
"""A generated input is skipped if rounding the weights to TF32 gives this much error."""


def _shape_values(profile: Profile) -> dict[str, tuple[int, ...]]:
    """Return the opt values of each shape input in a profile."""
    return {name: span.opt for name, span in profile.items() if isinstance(span, ValueRange)}


def _batch_size(
    info: ModelInfo, shapes: Mapping[str, Sequence[int]], profile: Profile, maximum: int = 16
) -> int:
    """Return a batch size that is small enough for the CPU, and fits the profile after padding."""
    values = sum(math.prod(shape[1:]) for shape in shapes.values())
    size = min(max(_VALUES_PER_BATCH // max(values, 1), 1), maximum)
    if span := next(iter(profile.values()), None):
        # A batch can be padded only if the padding can be removed from every output.
        names = {spec.shape[0] for spec in info.inputs if isinstance(spec.shape[0], str)}
        by_sample = all(names.intersection(spec.shape) for spec in info.outputs)
        size = min(size if by_sample else max(size, span.min[0]), span.max[0])
    return size


class SampleSet:
    """A user's samples, shuffled and split in two.

    The first `self.guiding` samples are used to calibrate, and to choose the layers to keep in
    float. The others are held out to evaluate the result. `profile` is the first of `profiles` that
    accepts the samples, or None. Raises DataError or ShapeError if the samples or labels don't fit
    the model.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        data: batching.Data,
        labels: Array | None,
        profiles: Sequence[Profile],
    ) -> None:
        info = describe(model)
        if scalar := next((spec.name for spec in info.inputs if not spec.shape), None):
            raise DataError(f"Input {scalar} is a scalar, so it has no axis to hold samples.")
        shape_inputs = _shape_values(profiles[0] if profiles else {})
        names = (spec.name for spec in info.inputs)
        if sizes := next((n for n in names if n in shape_inputs or sets_a_size(model, n)), None):
            raise DataError(
                f"The values of input {sizes} decide a shape, so it can't be split into samples. "
                "Make it a constant when you export the model."
            )
        whole = batching.fit_samples(data, info.inputs)
        count = batching.count_samples(whole)
        if labels is not None and len(labels := as_classes(labels, "The labels")) != count:
            raise DataError(f"There are {count:,} samples, but {len(labels):,} labels.")
        self.guiding = min(max(count // 2, 1), MAX_GUIDING)
        maximum = self.guiding + (MAX_HELD_OUT if labels is None else MAX_LABELLED)
        chosen = batching.shuffled(count)[:maximum]
        self.samples: Samples = {name: cached_on_disk(rows[chosen]) for name, rows in whole.items()}
        self.labels = None if labels is None else labels[chosen]
        self.count = len(chosen)
        for batch in batching.batches(self.samples, 16):  # to report a bad sample early
            batching.fill_batch(batch)

        def accepts(profile: Profile) -> bool:
            sizes = {n: (s.min[0], *whole[n].sample_shape) for n, s in profile.items()}
            return not any(span.excess(sizes[name]) for name, span in profile.items())

        self.profile = next(filter(accepts, profiles), None)
        shapes = {name: rows.shape for name, rows in whole.items()}
        self._batch_size = _batch_size(info, shapes, self.profile or {})

    @property
    def calibration(self) -> Samples:
        """The samples that are used to calibrate, and to choose the layers to keep in float."""
        return batching.take(self.samples, slice(self.guiding))

    def evaluator(self, original: onnx.ModelProto, start: int, stop: int) -> Evaluator:
        """Return an Evaluator that compares models with `original` on samples `start` to `stop`.

        An index past the last sample wraps around to the first.
        """
        which = np.arange(start, stop) % self.count
        labels = None if self.labels is None else self.labels[which]
        size = self._batch_size if self.profile else min(self._batch_size, len(which))
        return Evaluator(original, batching.take(self.samples, which), labels, size)


def _worst_error(got: Feed, expected: Feed) -> float:
    return max(output_error(got[name], y) for name, y in expected.items())


def _in_tf32(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy whose weight matrices are rounded to TF32: FP16's digits, and FP32's range."""
    rounded = copy_model(model)
    for tensor in rounded.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            digits, exponents = np.frexp(onnx.numpy_helper.to_array(tensor))
            values = np.ldexp(digits.astype(np.float16).astype(np.float32), exponents)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return rounded


class Probes:
    """Generated inputs for checking a model when the user gives no data.

    Their shapes are the optimization profile's opt shapes, or are guessed.
    """

    def __init__(self, model: onnx.ModelProto, profile: Profile | None) -> None:
        self._model, self.profile = model, profile
        self.problem = ""
        """The reason that the generated inputs can't be used, or "" if none is known."""

    def _shapes(self) -> list[dict[str, tuple[int, ...]]]:
        info = describe(self._model)
        typical = {name: span.opt for name, span in (self.profile or {}).items()}
        candidates = [typical] if self.profile else list(guessed_shapes(info.inputs))
        for shapes in candidates:
            shared = len({shape[:1] for shape in shapes.values()}) == 1 and all(shapes.values())
            if (
                shared
                and not _shape_values(self.profile or {})
                and batching.fixed_batch(info.inputs) is None
            ):
                size = _batch_size(info, shapes, self.profile or {}, maximum=4)
                shapes |= {name: (size, *shape[1:]) for name, shape in shapes.items()}
        return candidates

    @functools.cached_property
    def _results(self) -> list[tuple[Feed, bool]] | None:
        """A list of (generated input, is_stable), for the inputs on which the model gives no NaN.

        An input is stable if rounding it to FP16 hardly changes the outputs. The list is empty if
        ONNX Runtime can't load the model. The result is None if the model fails on every input.
        """
        try:
            run, folded = Reference(self._model), simplify(self._model)
        except ModelError as error:
            self.problem = str(error)
            return []

        def try_probe(feed: Feed) -> list[tuple[Feed, bool]]:
            with suppress(ModelError):
                outputs = run(feed)
                if not all(isinstance(y, np.ndarray) and (y == y).all() for y in outputs.values()):
                    return []
                if not any(y.size for y in outputs.values()):
                    return []  # empty outputs would pass any check
                floats = {n: x for n, x in feed.items() if x.dtype == np.float32}
                again = run({**feed, **{n: x.astype("f2").astype("f4") for n, x in floats.items()}})
                return [(feed, _worst_error(again, outputs) < _UNSTABLE_ERROR)]
            return []

        values = _shape_values(self.profile or {})
        specs = [replace(spec, shape_input=True) for spec in run.inputs if spec.name in values]
        fixed = random_feed(specs, values)  # every probe has the same values in its shape inputs
        for shapes in self._shapes():
            shapes |= {name: x.shape for name, x in fixed.items()}
            feeds = probe_feeds(folded, shapes)
            found = [result for feed in feeds for result in try_probe({**feed, **fixed})]
            if found := found or try_probe({**random_feed(run.inputs, shapes), **fixed}):
                return found
        self.problem = (
            "The original model fails, or gives NaN or nothing, on every generated input."
        )
        return None

    @property
    def feeds(self) -> list[Feed]:
        """The generated inputs that are used to find FP16 overflows.

        The list is empty if ONNX Runtime can't load the model. Raises DataError if the model loads,
        but fails or gives NaN on all of them.
        """
        if self._results is None:
            raise DataError(
                f"{self.problem} Real samples are needed to convert the model safely. "
                "Give them with --data, or with `samples=` in Python."
            )
        return [feed for feed, _ in self._results]

    @functools.cached_property
    def evaluator(self) -> Evaluator | None:
        """An Evaluator that compares models with the original on generated inputs, or None.

        It uses only inputs whose outputs hardly change when the input is rounded to FP16.
        """
        stable = [feed for feed, is_stable in self._results or () if is_stable]
        if self._results and not stable:
            self.problem = "The outputs are random, or change when the inputs are rounded to FP16."
        if not stable:
            return None
        # Some probes are so unlike real data that even an FP32 engine fails on them, since it
        # multiplies in TF32. They are left out, as long as others remain.
        expected = list(map(Reference(self._model), stable))
        got = map(Reference(_in_tf32(self._model)), stable)
        results = zip(stable, map(_worst_error, got, expected), strict=True)
        return Evaluator(self._model, [feed for feed, e in results if e < _TF32_ERROR] or stable)
