"""The exercises of lesson 12."""

import numpy as np

from trtlab.course.exercise import Exercise
from trtlab.course.judging import given


def int8_bound(weights: np.ndarray, input_range: float) -> float:
    """The most that rounding the input to int8 can change any output of `input @ weights`."""
    half_step = input_range / 127 / 2
    return float(half_step * np.abs(weights).sum(axis=0).max())


def is_close(got: np.ndarray, expected: np.ndarray, atol: float) -> bool:
    """Whether every value is within atol. NaN, a wrong shape and an empty output never are."""
    if got.shape != expected.shape or got.size == 0:
        return False
    return bool(np.all(np.abs(got - expected) <= atol))


def first_to_part(
    ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray], atol: float
) -> str | None:
    """The first tensor of `ours` that `theirs` also has and that differs by over atol."""
    for name, values in ours.items():
        if name in theirs and not np.all(np.abs(values - theirs[name]) <= atol):
            return name
    return None


def _run(**values: float) -> dict[str, np.ndarray]:
    return {name: np.array([value]) for name, value in values.items()}


_ONES = np.ones(3)

INT8_BOUND = Exercise(
    int8_bound,
    lambda: [
        given(np.array([[1.0, 4], [1, 2]]), 1.27),
        given(np.array([[3.0, 1], [-5, 1], [1, 1]]), 254.0),
    ],
    "Each input is out by half a step at most, and is multiplied by a weight. In the worst case "
    "all of a column's errors push the same way.",
    {
        "np.abs =>": "Errors can have either sign, so a negative weight doesn't cancel a positive "
        "one.",
        ".sum(axis=0) =>": "Every input adds its error to an output, not only the one with the "
        "largest weight.",
        " / 2 =>": "Rounding is out by half a step at most.",
    },
)
IS_CLOSE = Exercise(
    is_close,
    lambda: [
        given(_ONES + 0.05, _ONES, 0.1),
        given(_ONES - 0.2, _ONES, 0.1),
        given(np.array([1, np.nan, 1]), _ONES, 0.1),
        given(np.ones((3, 1)), _ONES, 0.1),
        given(np.ones(0), np.ones(0), 0.1),
    ],
    "Check the shapes and the size first. Then ask that all are close, not that none is far.",
    {
        "return bool => return not np.any(np.abs(got - expected) > atol)  # ": "NaN is never "
        "greater than anything, so a test for far values lets it by.",
        "got.shape != expected.shape or  =>": "NumPy broadcast the two shapes together. "
        "Compare them first.",
        " or got.size == 0 =>": "All of nothing is close, and proves nothing. "
        "Refuse an empty output.",
    },
)
FIRST_TO_PART = Exercise(
    first_to_part,
    lambda: [
        given(
            _run(a=1, b=2, c=3),
            _run(a=1, b=2.5, c=9),
            0.1,
            called="runs that part at b, and more at c",
        ),
        given(_run(a=1, b=2), _run(a=1.01, b=2), 0.1, called="runs that agree within atol"),
        given(_run(a=1, b=2, c=3), _run(a=1, c=4), 0.1, called="a run that has no b"),
    ],
    "Walk `ours` in order, skip the names that `theirs` lacks, and return at the first miss.",
    {
        "ours.items() => reversed(ours.items())": "Errors grow as they travel. "
        "The fault is where they start.",
        "<= atol => == 0": "Two sound runs differ a little. Allow atol.",
        "name in theirs and  =>": "Fusion makes some tensors vanish. "
        "Skip those that only one run has.",
    },
)
