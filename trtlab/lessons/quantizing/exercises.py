"""The exercises of lesson 08."""

import numpy as np

from trtlab.course.exercise import Exercise
from trtlab.course.judging import given


def to_int8(x: np.ndarray, max_range: float) -> np.ndarray:
    """Map [-max_range, max_range] onto [-127, 127], with ties to even, as an int8 array."""
    steps = np.rint(x / (max_range / 127))
    return np.asarray(np.clip(steps, -127, 127), dtype=np.int8)


def worst_error(largest: float, max_range: float) -> float:
    """The largest error that a round trip can give any value from -largest to largest."""
    return max(max_range / 127 / 2, largest - max_range)


def channel_scales(weights: np.ndarray) -> np.ndarray:
    """One scale for each output channel of (out, in, height, width) weights."""
    return np.asarray(np.abs(weights).max(axis=(1, 2, 3)) / 127)


def int8_dot(a: np.ndarray, b: np.ndarray, scale_a: float, scale_b: float) -> float:
    """The float that the dot product of two int8 vectors stands for."""
    total = np.sum(a.astype(np.int32) * b.astype(np.int32))
    return float(total * scale_a * scale_b)


_WEIGHTS = np.array([[1.0, -2.54], [0.0127, 0.01], [-127, 3]]).reshape(3, 2, 1, 1)

TO_INT8 = Exercise(
    to_int8,
    lambda: [
        given(np.array([0.0, 0.9, -1.7, 100]), 127.0),
        given(np.array([1.0, 3, 5, -5]), 254.0),
        given(np.array([0.25, 1.5, -1.5]), 1.0),
    ],
    "Divide by the scale, `np.rint`, `np.clip`, and only then `.astype(np.int8)`.",
    {
        "np.rint => np.trunc": "A cast cuts the fraction off. Round first.",
        "np.rint(x => np.floor(0.5 + x": "Ties go to the even neighbour: 0.5 to 0, and 2.5 to 2. "
        "`np.rint` does that.",
        "np.clip(steps, -127, 127) => steps.astype(int)": "A value beyond the range wrapped round "
        "and changed sign. Clip before the cast.",
        "-127, 127) => -128, 127)": "The symmetric range ends at -127, not -128.",
    },
)
WORST_ERROR = Exercise(
    worst_error,
    lambda: [given(1.0, 1.27), given(10.0, 6.0), given(200.0, 254.0)],
    "Rounding is out by half a step at most. Clipping is out by whatever lies beyond the range.",
    {
        "largest - max_range => 0": "That is the worst rounding. "
        "A value beyond the range loses more.",
        " / 2 =>": "Rounding goes to the nearer step, so it is out by half a step at most.",
    },
)
CHANNEL_SCALES = Exercise(
    channel_scales,
    lambda: [
        given(_WEIGHTS, called="three filters"),
        given(_WEIGHTS[:2] * 3, called="two filters"),
    ],
    "Take the largest magnitude over every axis but the first.",
    {
        "np.abs =>": "A large negative weight needs room too. Take magnitudes first.",
        " / 127 =>": "Those are the ranges. A scale is one step: a 127th of the range.",
    },
)
INT8_DOT = Exercise(
    int8_dot,
    lambda: [
        given(np.array([1, 2], np.int8), np.array([3, 4], np.int8), 0.5, 0.1),
        given(np.array([100, -90, 127], np.int8), np.array([100, 20, 127], np.int8), 0.02, 0.01),
    ],
    "Widen both to int32, multiply and add, then multiply by both scales.",
    {
        "total =  => total = int(a @ b)  # ": "The products overflowed int8. "
        "Widen to int32 before you multiply.",
        " * scale_b =>": "Each product is in units of both scales. Multiply by the two.",
    },
)
