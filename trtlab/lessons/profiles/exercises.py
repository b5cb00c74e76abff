"""The exercises of lesson 07."""

from typing import Any

from trtlab.course.exercise import Exercise
from trtlab.course.judging import Case, Function, given
from trtlab.course.workbench import Watched, new_builder, trt


def cover(shapes: list[tuple[int, ...]]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The (min, max) of the narrowest profile that takes all of these shapes."""
    axes = list(zip(*shapes, strict=True))
    return tuple(min(axis) for axis in axes), tuple(max(axis) for axis in axes)


def add_profiles(
    builder: "trt.Builder", config: "trt.IBuilderConfig", shapes: list[tuple[int, ...]]
) -> None:
    """Add one exact profile for input "x" for each distinct shape."""
    for shape in dict.fromkeys(shapes):
        profile = builder.create_optimization_profile()
        profile.set_shape("x", shape, shape, shape)
        config.add_optimization_profile(profile)


def choose(batch: int, profiles: list[tuple[int, int, int]]) -> int | None:
    """The index of the (min, opt, max) that takes `batch` with the nearest opt, or None."""
    able = [index for index, (low, _, high) in enumerate(profiles) if low <= batch <= high]
    return min(able, key=lambda index: abs(profiles[index][1] - batch), default=None)


def _profiles_case(shapes: list[tuple[int, ...]]) -> Case:
    def observe(answer: Function) -> list[Any]:
        builder, config = new_builder()
        answer(builder, watched := Watched(config, "add_optimization_profile"), list(shapes))
        ranges = [tuple(map(tuple, profile.get_shape("x"))) for (profile,) in watched.calls]
        return sorted((span[0] if len(set(span)) == 1 else span for span in ranges), key=str)

    return Case(str(shapes), observe)


_RANGES = [(1, 1, 64), (8, 32, 64), (100, 100, 256)]

COVER = Exercise(
    cover,
    lambda: [given([(2, 4), (3, 9), (64, 128)]), given([(2, 50), (16, 8), (4, 100)])],
    "Treat each axis by itself. `zip(*shapes)` gives you the sizes of one axis at a time.",
    {
        "return  => return min(shapes), max(shapes)  # ": "`min` and `max` pick whole tuples by "
        "their first axis. The corners of the range need not be shapes that you saw.",
        "min(axis) => 1": "That takes them all, but it isn't the narrowest. "
        "Start from the smallest seen.",
    },
)
ADD_PROFILES = Exercise(
    add_profiles,
    lambda: [_profiles_case([(2, 4), (3, 9)]), _profiles_case([(8, 8), (2, 4), (8, 8)])],
    "For each distinct shape: create a profile, set min, opt and max to it, and add it.",
    {
        "dict.fromkeys(shapes) => shapes": "A repeated shape needs no second profile, and each one "
        "costs build time.",
        "dict.fromkeys(shapes) => shapes[-1:]": "Only the last shape got in. "
        "Create and add a profile inside the loop.",
    },
    ("builder",),
)
CHOOSE = Exercise(
    choose,
    lambda: [given(batch, _RANGES) for batch in (2, 40, 200, 80)],
    "First keep the profiles whose range holds the batch. Only then compare their opts.",
    {
        "abs(profiles[index][1] - batch) => index": "That profile takes it, but another is tuned "
        "nearer to it.",
        " if low <= batch <= high =>": "The nearest opt is no use if the batch is outside that "
        "profile's range.",
    },
)
