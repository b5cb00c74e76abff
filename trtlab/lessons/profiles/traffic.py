"""Choosing a few profiles for the shapes that really arrive."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from trtlab.engine.profiles import Profile, ShapeRange, Shapes, exact_profile
from trtlab.errors import ShapeError, UsageError


def _size(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes.values())


def _size_at_max(group: Sequence[Shapes]) -> int:
    return _size({name: span.max for name, span in covering_profile(group).items()})


def waste(group: Sequence[Shapes]) -> int:
    """Elements by which each request falls short of its profile's max, summed.

    It stands for how far the tactics and the memory of a profile are from what a request needs.
    """
    largest = _size_at_max(group)
    return sum(largest - _size(shapes) for shapes in group)


def least_waste_groups(observed: Iterable[Shapes], k: int) -> list[list[Shapes]]:
    """Order the distinct shapes by size, and cut them into the k runs that waste least."""
    counts = Counter(tuple((n, tuple(s)) for n, s in shapes.items()) for shapes in observed)
    if k < 1 or not counts:
        raise UsageError("Choosing profiles needs at least one shape, and k of at least 1.")
    distinct = sorted(counts, key=lambda key: _size(dict(key)))

    @functools.cache
    def cost(start: int, stop: int) -> int:
        largest = _size_at_max([dict(key) for key in distinct[start:stop]])
        return sum(counts[key] * (largest - _size(dict(key))) for key in distinct[start:stop])

    @functools.cache
    def best(stop: int, runs: int) -> tuple[int, tuple[int, ...]]:
        if runs == 1:
            return cost(0, stop), (0, stop)
        options = ((best(cut, runs - 1), cut) for cut in range(runs - 1, stop))
        return min((total + cost(cut, stop), (*cuts, stop)) for (total, cuts), cut in options)

    _, cuts = best(len(distinct), min(k, len(distinct)))
    return [
        [dict(key) for key in distinct[start:stop] for _ in range(counts[key])]
        for start, stop in itertools.pairwise(cuts)
    ]


def profile_per_shape(observed: Iterable[Shapes]) -> list[Profile]:
    """One exact profile for each distinct set of shapes, in order of first sight."""
    profiles: list[Profile] = []
    for shapes in observed:
        if (profile := exact_profile(shapes)) not in profiles:
            profiles.append(profile)
    return profiles


def covering_profile(observed: Iterable[Shapes]) -> Profile:
    """The narrowest single profile that takes all that was seen, tuned for the commonest."""
    seen = [tuple((name, tuple(s)) for name, s in sorted(shapes.items())) for shapes in observed]
    if len({tuple((name, len(s)) for name, s in shapes) for shapes in seen}) != 1:
        raise ShapeError(
            "A profile needs at least one observation, all of the same inputs and ranks."
        )
    profile = {}
    for name, commonest in Counter(seen).most_common(1)[0][0]:
        axes = list(zip(*(dict(shapes)[name] for shapes in seen), strict=True))
        profile[name] = ShapeRange(tuple(map(min, axes)), commonest, tuple(map(max, axes)))
    return profile
