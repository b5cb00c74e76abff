"""The error of one model output, which trtlab uses to evaluate every conversion.

The error is mainly the larger of two measures, and is never less than the plain relative error:

- Channel error: each channel's error, divided by that channel's standard deviation, so that an
  offset or a larger channel can't hide it. The errors are cubed before they are averaged, so the
  worst channels count most.
- Moved probability: the fraction of probability that moves to other classes. It is almost 1 if a
  confident prediction changes, and almost 0 for a near-tie. This matters most for class scores, so
  their channel error is divided by 3.

The output's name is not used. Instead, each axis after the first is tried as the channel axis.

This file needs only NumPy, because lesson 23 gives it to the learner with migrate.py. Lesson 21's
ship.py has a copy of these functions, and a test checks that the two are identical.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def channel_error(got: Array, expected: Array, used: Array) -> tuple[Array, bool]:
    """Return each sample's squared error, with each channel scaled by its own variance.

    Also returns whether the channels have similar scales. The arrays are samples x channels x
    positions, and hold 0 where `used` is false.
    """
    count = used.sum(axis=(0, 2)).clip(1)
    mean = expected.sum(axis=(0, 2)) / count
    variance = ((expected - mean[:, None]) ** 2).sum(axis=(0, 2), where=used) / (count - 1).clip(1)
    # A channel that is constant, or has too few values to show how it varies, goes by its size.
    variance += np.where((variance > 1e-12 * mean**2) & (count >= 8), 0, mean**2)
    variance = np.where(variance > 0, variance, variance.max() or 1e-60)
    # Trained models have a few dead channels, whose tiny values mean nothing.
    variance = variance.clip(min(1e-8, 1e-6 * np.quantile(variance, 0.1, method="lower")))
    # Among scores from 0 to 1, one that always stays near 0 only says "no", and matters less.
    peak = expected.max(axis=(0, 2))
    score = (expected.min(axis=(0, 2)) >= 0) & (peak > 0) & (peak <= 1)
    weight = np.where(score, peak / peak.max(where=score, initial=1e-30), 1).clip(1e-30) ** 2
    variance /= weight

    squares = ((got - expected) ** 2).sum(axis=2) * len(got) / count / variance
    errors = np.sqrt(squares.mean(axis=0))
    total = ((errors**3).sum() / weight.sum()) ** (2 / 3)
    shares = squares @ errors  # each sample's part in the total
    return total * shares / (shares.mean() or 1), variance.max() < 100**2 * variance.min()


def moved_probability(got: Array, expected: Array, used: Array) -> tuple[Array, bool]:
    """Return, for each sample, the squared share of probability that moved to other classes.

    Also returns whether the values look like class scores: each sample has a clear top class, and
    it is not always the same one. The arrays are samples x classes x positions, and hold 0 where
    `used` is false.
    """
    if expected.min() < 0 or not np.allclose(expected.sum(axis=1), 1, atol=1e-3):  # apply softmax
        best = expected.max(axis=1, keepdims=True, where=used, initial=-1e60)
        mean = expected.sum(axis=1, keepdims=True) / used.sum(axis=1, keepdims=True).clip(1)
        scale = ((best - mean) / 15).clip(1)  # bring values such as pixels to the scale of logits
        logits = (np.where(used, x / scale, -1e60) for x in (got, expected))
        powers = (np.exp(x - x.max(axis=1, keepdims=True)) for x in logits)
        got, expected = (x / x.sum(axis=1, keepdims=True) for x in powers)
    moved = np.abs(got - expected).sum(axis=1) / 2
    clear = expected.max(axis=1).mean() - expected.mean(axis=(0, 2)).max()
    return (moved**2).mean(axis=1), clear > 0.35


def squared_errors(got: Array, expected: Array) -> Array:
    """Return a squared error for each sample along the first axis of an output.

    The square root of their mean is the error of the whole output. For integers and booleans, that
    error is the share of values that differ. It is infinite for a wrong shape, and for NaN or
    infinity where `expected` has none.
    """
    got, expected = np.atleast_1d(got, expected)
    rows = len(expected)
    if got.shape != expected.shape or not expected.size:
        return np.full(rows or 1, 0 if got.shape == expected.shape else np.inf)
    if expected.dtype.kind in "iub":
        changed = (got != expected).reshape(rows, -1).mean(axis=1)
        return np.asarray(changed * changed.mean())
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    used = np.isfinite(expected)
    if (broken := np.where(used, ~np.isfinite(got), got != expected)).any():
        return np.where(broken.reshape(rows, -1).any(axis=1), np.inf, 0)

    # Values far below all the others, such as -10,000, are masks. They need only keep their size.
    low = used & (expected < -900)
    rest = np.abs(expected).max(where=used & ~low, initial=-np.inf)
    masks = low & (0 <= 10 * rest < -expected.max(where=low, initial=-np.inf))
    drift = np.divide(got, expected, out=np.ones(got.shape), where=masks) - 1
    found = [(drift**2).reshape(rows, -1).max(axis=1)]
    used &= ~masks

    got, expected = np.where(used, got, 0), np.where(used, expected, 0)
    # The error is never less than the plain relative error.
    power = (expected**2).mean() or 1e-60
    found.append(((got - expected) ** 2).reshape(rows, -1).mean(axis=1) / power)
    by_channel, similar, classes = [], True, False
    for axis in [n for n in range(1, got.ndim) if got.shape[n] > 1] or [0]:
        channels = got.shape[axis] if axis else 1
        turned = (np.moveaxis(x, axis, min(axis, 1)) for x in (got, expected, used))
        cut = [x.reshape(rows, channels, -1) for x in turned]
        (errors, alike), (moved, clear) = channel_error(*cut), moved_probability(*cut)
        by_channel.append(errors)
        found.append(moved)
        similar, classes = similar and alike, classes or clear
    found += [errors / 3**2 if classes and similar else errors for errors in by_channel]
    return np.asarray(max(found, key=np.mean))


def unflatten(output: Array, batch: int) -> Array:
    """Return an output with its batch axis restored, if the model merged that with the next axis.

    skl2onnx, for example, returns N samples of K targets as N*K x 1, which would hide the targets.
    """
    if batch < 2 or output.size < 2 or batch in output.shape or len(output) % batch:
        return output
    return output.reshape(batch, -1, *(size for size in output.shape[1:] if size > 1))


def output_error(got: Array, expected: Array) -> float:
    """Return the error of one output, whose samples lie along the first axis."""
    return float(np.sqrt(squared_errors(got, expected).mean()))
