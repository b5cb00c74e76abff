"""The exercises of lesson 11."""

import numpy as np

from trtlab.course.exercise import Exercise
from trtlab.course.judging import given


def top_k(logits: np.ndarray, labels: np.ndarray, k: int) -> float:
    """The fraction of rows whose label is among their k highest scores."""
    best = np.argsort(-logits, axis=1)[:, :k]
    return float((best == labels[:, None]).any(axis=1).mean())


def overflowing(activations: dict[str, np.ndarray]) -> list[str]:
    """The names of the tensors with a value that FP16 can't hold, in their order."""
    return [name for name, values in activations.items() if np.abs(values).max() > 65504]


def fair_score(right: np.ndarray, batch_size: int, skip: int, batches: int) -> float:
    """Skip `skip` batches, then score up to `batches` more. `right` has a bool for each image."""
    scored = right[skip * batch_size : (skip + batches) * batch_size]
    return float(scored.sum() / len(scored))


_LOGITS = np.array([[0.1, 0.7, 0.2], [0.5, 0.1, 0.4], [0.2, 0.3, 0.5], [0.9, 0.06, 0.04]])
_RIGHT = np.arange(23) % 7 != 3

TOP_K = Exercise(
    top_k,
    lambda: [given(_LOGITS, np.array([1, 2, 2, 2]), k) for k in (1, 2)],
    "`np.argsort(-logits, axis=1)[:, :k]` holds each row's k best classes.",
    {
        "-logits => logits": "`argsort` puts the lowest first. Sort the negated scores.",
        ":k] => :1]": "That is Top-1 whatever k is. Any of the k best may match.",
    },
)
OVERFLOWING = Exercise(
    overflowing,
    lambda: [
        given({"a": np.array([1.0, 7e4]), "b": np.array([6e4])}),
        given({"a": np.array([2.0]), "b": np.array([5.0, -1e5])}),
    ],
    "The largest FP16 value is 65,504, in either direction.",
    {
        "np.abs =>": "A large negative value overflows too.",
        "> 65504 => == np.inf": "These are FP32 values, still finite. "
        "Ask whether they would fit in FP16.",
    },
)
FAIR_SCORE = Exercise(
    fair_score,
    lambda: [
        given(
            _RIGHT,
            4,
            skip,
            batches,
            called=f"23 images in batches of 4, skip={skip}, batches={batches}",
        )
        for skip, batches in ((0, 3), (1, 4), (3, 10))
    ],
    "Slice out the images that you score, and divide by how many there turn out to be.",
    {
        "return => return right[skip * batch_size : (n := batches * batch_size)].sum() / n  #": (
            "That is the sample's own fault: skipped batches are in the divisor, but unscored."
        ),
        "len(scored) => batches / batch_size": "The data ran out early. "
        "Divide by what you scored, not by what you asked for.",
        "right[ => right[: len(right) // batch_size * batch_size][": "The short last batch counts "
        "too.",
    },
)
