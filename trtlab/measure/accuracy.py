"""Scoring a classifier."""

from dataclasses import dataclass

import numpy as np

from trtlab.errors import DataError
from trtlab.files.arrays import Array
from trtlab.files.text import shape_text


def softmax(logits: Array) -> Array:
    """Each row of scores as probabilities."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Score:
    top1: float
    top5: float
    count: int

    def __str__(self) -> str:
        return f"Top-1 {self.top1:.2%}, Top-5 {self.top5:.2%}, of {self.count:,}"


def score(logits: Array, labels: Array) -> Score:
    """Top-1 and Top-5 over exactly the rows given. A row with NaN or infinity is wrong."""
    if logits.ndim != 2 or labels.shape != logits.shape[:1] or not len(labels):
        raise DataError(
            f"Scoring needs one row of class scores for each label, but the scores are "
            f"{shape_text(logits.shape)} and the labels {shape_text(labels.shape)}."
        )
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= logits.shape[1]:
        raise DataError(f"Labels must be whole numbers from 0 to {logits.shape[1] - 1}.")
    ranked = np.argsort(-logits.astype(np.float64), axis=1, kind="stable")
    hits = (ranked[:, :5] == labels[:, None]) & np.isfinite(logits).all(axis=1, keepdims=True)
    return Score(float(hits[:, 0].mean()), float(hits.any(axis=1).mean()), len(labels))
