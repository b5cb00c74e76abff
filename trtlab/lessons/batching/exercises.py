"""The exercises of lesson 06."""

from trtlab.course.exercise import Exercise
from trtlab.course.judging import Case, Function, given
from trtlab.course.workbench import new_builder, trt
from trtlab.engine.log import listening


def add_profile(
    builder: "trt.Builder", config: "trt.IBuilderConfig", usual: int, most: int
) -> "trt.IOptimizationProfile":
    """Add, and return, a profile that takes 1 to `most` digits and is tuned for `usual`."""
    profile = builder.create_optimization_profile()
    profile.set_shape("image", (1, 1, 28, 28), (usual, 1, 28, 28), (most, 1, 28, 28))
    config.add_optimization_profile(profile)
    return profile


def fits(shape: tuple[int, ...], low: tuple[int, ...], high: tuple[int, ...]) -> bool:
    """Whether a profile from `low` to `high` takes this shape. All have as many axes."""
    return all(a <= size <= b for a, size, b in zip(low, shape, high, strict=True))


def best_batch(latency_ms: dict[int, float], budget_ms: float) -> int | None:
    """The batch size with the most samples a second within the budget, or None if none is."""
    allowed = [batch for batch, ms in latency_ms.items() if ms <= budget_ms]
    return max(allowed, key=lambda batch: batch / latency_ms[batch], default=None)


def _profile_case(usual: int, most: int) -> Case:
    def observe(answer: Function) -> str | None:
        builder, config = new_builder()
        with listening():
            profile = answer(builder, config, usual, most)
        if profile is None:
            return None
        shapes = ", ".join(str(tuple(shape)) for shape in profile.get_shape("image"))
        return f"{shapes}, and a config that has {config.num_optimization_profiles}"

    return Case(f"usual={usual}, most={most}", observe)


_CURVE = {1: 1.0, 8: 1.6, 32: 4.0, 64: 9.0, 128: 30.0}

ADD_PROFILE = Exercise(
    add_profile,
    lambda: [_profile_case(8, 64), _profile_case(32, 100)],
    '`profile.set_shape("image", min, opt, max)` takes three shapes like (1, 1, 28, 28).',
    {
        "config.add_ => # ": "The profile is right, but the builder will never see it. "
        "Add it to the config.",
        "(usual, 1 => (most, 1": "The middle shape is the one that TensorRT tunes for. "
        "It should be the usual one.",
    },
    ("builder",),
)
FITS = Exercise(
    fits,
    lambda: [
        given(shape, (1, 16), (32, 128))
        for shape in ((8, 64), (32, 128), (8, 256), (8, 4), (33, 16))
    ],
    "Every axis must lie in its own range, ends included. `zip` the three tuples.",
    {
        "return  => return low <= shape <= high  # ": "Python compares tuples like words, so the "
        "first axis decided. Check each axis.",
        "a <= size => size": "A profile has a minimum as well as a maximum.",
        "<= => <": "The minimum and the maximum are themselves allowed.",
    },
)
BEST_BATCH = Exercise(
    best_batch,
    lambda: [given(_CURVE, budget) for budget in (2.0, 4.0, 50.0, 0.5)],
    "Keep the batches within the budget, then compare batch / latency.",
    {
        " / latency_ms[batch] =>": "The largest batch that fits isn't always the fastest. "
        "Compare batch / latency.",
        "batch / latency_ms => -latency_ms": "That has the lowest latency, but not the highest "
        "throughput.",
    },
)
