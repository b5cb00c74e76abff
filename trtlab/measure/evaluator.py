"""Measure how closely a converted model agrees with the original, over many samples."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from trtlab.errors import ModelError
from trtlab.graph.batching import batches, count_samples, fill_batch, fixed_batch, sample_axis
from trtlab.graph.describe import TensorSpec, describe
from trtlab.graph.reference import Reference
from trtlab.measure.accuracy import Drop, score, top1_drop
from trtlab.measure.output_error import squared_errors, unflatten
from trtlab.samples.arrays import Array, Feed
from trtlab.samples.rows import Samples

MIN_SAMPLES = 8
"""The smallest number of samples from which the uncertainty can be estimated."""
MAX_OUTPUT_BYTES = 64 << 20
"""An Evaluator stops adding samples once the original model's outputs exceed this size."""
# An output's name decides only whether it counts as class scores. It never affects the error.
_EMBEDDING = re.compile("embed|hidden|pool|feature", re.IGNORECASE)
_SCORES = re.compile("logit|score|prob", re.IGNORECASE)


@dataclass(frozen=True)
class Agreement:
    """How closely a model's outputs match the original's. A metric that doesn't apply is None."""

    error: float
    """The error of the worst output, as defined in `trtlab.measure.output_error`."""
    margin: float = 0
    """The uncertainty of `error` due to the limited number of samples: two standard errors."""
    count: int = 0
    changed: float | None = None
    """The fraction of predictions (the first output's top classes) that changed."""
    cosine: float | None = None
    """The mean cosine similarity between this model's and the original's first output."""
    top1: float | None = None
    drop: Drop | None = None
    worst_batch: int = field(default=0, repr=False)

    def __str__(self) -> str:
        parts = [f"error {self.error:.2g}" + (f" ± {self.margin:.1g}" if self.margin else "")]
        parts += [] if self.changed is None else [f"{self.changed:.1%} of answers changed"]
        parts += [] if self.cosine is None else [f"mean cosine {self.cosine:.4f}"]
        parts += [] if self.drop is None else [f"Top-1 {self.top1:.2%}, a drop of {self.drop}"]
        return ", ".join(parts)


def class_count(output: TensorSpec) -> int | None:
    """Return the number of classes if an output has one row of scores per sample, or else None."""
    sizes = [size for size in output.shape[1:] if size != 1]
    scores = len(sizes) == 1 and "float" in output.dtype and not _EMBEDDING.search(output.name)
    return sizes[0] if scores and isinstance(sizes[0], int) else None


def _predictions(name: str, output: Array) -> Array | None:
    """Return the top class of each sample or token, or None if the output is not class scores.

    A row with NaN or +infinity gives -1. An output that is not floating-point is returned as it is.
    """
    flat = output.ndim == 2 and not _EMBEDDING.search(name)
    if "float" not in output.dtype.name:
        return output
    if (flat or (output.ndim == 3 and _SCORES.search(name))) and output.shape[-1] > 1:
        return np.where((output < np.inf).all(axis=-1), output.argmax(axis=-1), -1)
    return None


def sample_cosines(actual: Array, expected: Array, feed: Feed) -> Array:
    """Return the cosine similarity between `actual` and `expected` for each sample.

    Token embeddings are averaged first, leaving out tokens where a mask input in `feed` is 0.
    """
    pair = [side.astype(np.float64) for side in (actual, expected)]
    with np.errstate(invalid="ignore", divide="ignore"):
        if expected.ndim == 3:
            count, tokens = expected.shape[:2]
            masks = (
                x for name, x in feed.items() if "mask" in name.lower() and x.shape[1:] == (tokens,)
            )
            seen = next(masks, np.ones((count, tokens)))[:count, :, None] != 0
            pair = [side.sum(axis=1, where=seen) for side in pair]
        a, b = pair
        cosines = (a * b).sum(axis=1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))
    return np.where((a == b).all(axis=1), 1, np.nan_to_num(cosines))


def _batch_errors(got: Sequence[Array], wanted: Sequence[Array], together: bool) -> list[Array]:
    """Return, for each batch, the squared error of each sample in one model output.

    With `together`, each channel's mean and variance are computed over all batches, if their shapes
    allow it.
    """
    pairs = list(zip(got, wanted, strict=True))
    fit = all(a.shape == b.shape and b.shape[1:] == wanted[0].shape[1:] for a, b in pairs)
    if not (together and fit):
        return [squared_errors(a, b) for a, b in pairs]
    errors = squared_errors(np.concatenate(got), np.concatenate(wanted))
    return np.split(errors, np.cumsum([len(y) for y in wanted])[:-1])


class Evaluator:
    """Stores the original model's outputs for some samples, and compares other models with them.

    `samples` are split into batches of `batch_size`. A list of input dicts is not split, and each
    dict is measured separately. Raises ModelError if ONNX Runtime can't run the original on the
    samples, or if its outputs contain NaN.
    """

    def __init__(
        self,
        original: onnx.ModelProto,
        samples: Samples | list[Feed],
        labels: Array | None = None,
        batch_size: int | None = None,
    ) -> None:
        self._original, self._info, self.samples = original, describe(original), samples
        self._size: int | None = None
        self._batches: list[Samples]
        if isinstance(samples, Mapping):
            size = fixed_batch(self._info.inputs) or batch_size or min(count_samples(samples), 16)
            self._size, self._batches = size, list(batches(samples, size))
        else:
            self._batches = list(samples)
        self._expected: list[Feed] = []
        self.count = size_bytes = 0
        for _, outputs in self._results(Reference(original)):
            if with_nan := [name for name, y in outputs.items() if (y != y).any()]:
                raise ModelError(
                    f"The original model outputs NaN in {with_nan[0]} for these samples, so "
                    "it can't be used as a reference. Check the samples and the model."
                )
            self.count += self._count(self._batches[len(self._expected)]) or 1
            self._expected.append(outputs)
            size_bytes += sum(y.nbytes for y in outputs.values())
            if self._size and size_bytes > MAX_OUTPUT_BYTES and self.count >= MIN_SAMPLES:
                break
        del self._batches[len(self._expected) :]
        self._labels = None if labels is None else labels[: self.count]

    @staticmethod
    def _count(batch: Samples) -> int | None:
        """Return the number of samples in a batch, or None if its inputs' first axes differ."""
        first, *others = {x.shape[:1] for x in batch.values()} or {()}
        return first[0] if first and not others else None

    def _results(
        self, run: Callable[[Feed], Feed], min_batch: int = 0
    ) -> Iterator[tuple[Feed, Feed]]:
        """Run each batch, and yield its inputs and outputs. Outputs have the sample axis first."""
        for batch in self._batches:
            count = self._count(batch)
            size = count and max(self._size or count, min_batch)
            feed = fill_batch(batch, size) if size else {n: np.asarray(x) for n, x in batch.items()}
            outputs, trimmed = run(feed), {}
            for spec in self._info.outputs:
                y = outputs[spec.name]
                if not isinstance(y, np.ndarray):
                    raise ModelError(
                        f"Output {spec.name} is not a tensor. TensorRT supports only tensors."
                    )
                y = unflatten(y, size or 1)
                axis = sample_axis(spec, y.shape, self._info.inputs, size) if size else None
                y = np.atleast_1d(y) if axis is None else np.moveaxis(y, axis, 0)[:count].copy()
                trimmed[spec.name] = y[:, :, 0, 0] if y.shape[2:] == (1, 1) else y
            yield feed, trimmed

    def __call__(self, run: Callable[[Feed], Feed] | None, min_batch: int = 0) -> Agreement:
        """Run the samples through `run`, and compare its outputs with the original model's.

        `run` is a Runner, a Reference, or None for the original model itself. Each batch is padded
        to `min_batch` samples, for an engine that has a minimum batch size.
        """
        first = self._info.outputs[0].name
        own: list[tuple[Feed, Feed]] = [({}, outputs) for outputs in self._expected]
        results: list[Feed] = []
        changed, cosines = [], []
        for feed, got in self._results(run, min_batch) if run else own:
            actual, expected = got[first], self._expected[len(results)][first]
            results.append(got)
            if actual.shape != expected.shape or not expected.size:
                continue
            if (before := _predictions(first, expected)) is not None:
                changed.append(np.ravel(_predictions(first, actual) != before))
            vectors = expected.ndim in (2, 3) and expected.shape[-1] > 1
            if vectors and "float" in expected.dtype.name:
                cosines.append(sample_cosines(actual, expected, feed))

        outputs = {n: ([r[n] for r in results], [e[n] for e in self._expected]) for n in results[0]}
        by_output = (_batch_errors(*pair, bool(self._size)) for pair in outputs.values())
        by_batch = max(by_output, key=lambda parts: float(np.concatenate(parts).mean()))
        squares = np.concatenate(by_batch)
        error, margin = math.sqrt(squares.mean()), 0.0
        if 0 < error < math.inf and len(squares) > 1:
            margin = math.sqrt(error**2 + 2 * squares.std(ddof=1) / len(squares) ** 0.5) - error
        top1 = drop = None
        if self._labels is not None:
            scores, original = map(np.concatenate, outputs[first])
            top1 = score(scores, self._labels).top1
            drop = top1_drop(scores, original, self._labels, only_output=len(outputs) == 1)
        return Agreement(
            error,
            margin,
            self.count,
            float(np.concatenate(changed).mean()) if changed else None,
            float(np.concatenate(cosines).mean()) if cosines else None,
            top1,
            drop,
            int(np.argmax([part.sum() for part in by_batch])),
        )

    def of_one_batch(self, index: int) -> "Evaluator":
        """Return a faster Evaluator that uses only one batch, for ranking candidate models."""
        batch = self._batches[index]
        if self._size:
            return Evaluator(self._original, batch, batch_size=self._size)
        return Evaluator(self._original, [{name: np.asarray(x) for name, x in batch.items()}])
