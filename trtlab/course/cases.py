"""The cases that an answer is tried on: written out, or generated from a fixed seed."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

Function = Callable[..., Any]

_SIZES = (1, 2, 3, 4, 2, 3, 5, 6, 12, 30)


@dataclass(frozen=True)
class Case:
    """`observe` calls an answer, and returns what should be the same for every right one."""

    description: str
    """If it is empty, the arguments describe the case."""
    observe: Callable[[Function], Any]
    arguments: tuple[Any, ...] = ()


def given(*arguments: Any, called: str = "") -> Case:
    """The case of calling an answer with these arguments."""
    return Case(called, lambda answer: answer(*copy.deepcopy(arguments)), arguments)


def _count(value: Any) -> int:
    if isinstance(value, Mapping):
        return _count(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_count, value))
    return len(value) if isinstance(value, str | bytes) else int(getattr(value, "size", 1))


def generated(draw: Callable[[Random, int], Case], count: int = 100) -> list[Case]:
    """Cases from `draw(random, size)`, the smallest first. They are the same on every call."""
    random = Random(0)
    cases = [draw(random, _SIZES[n % len(_SIZES)]) for n in range(count)]
    return sorted(cases, key=lambda case: (_count(case.arguments), len(case.description)))


def any_shape(random: Random, size: int) -> list[int]:
    """One to three axes, one of which has this size."""
    shape = [size, *random.choices([1, 2, 3], k=random.choice([0, 0, 1, 2]))]
    return random.sample(shape, len(shape))


def any_values(random: Random, *shape: int) -> np.ndarray:
    """Floats of either sign or both, with ties and zeros. Their sums and differences are exact."""
    low, high = random.choice([(-9, 9), (-9, 9), (-9, 0), (0, 9)])
    steps = random.choices(range(low, high + 1), k=math.prod(shape))
    return np.asarray(np.reshape(steps, shape) * random.choice([0.125, 0.5, 1.0, 100.0]))


def any_scores(random: Random, rows: int, classes: int) -> np.ndarray:
    """Logits of either sign or both, with no tie in a row."""
    low = random.choice([-3 * classes, -classes, 0])
    scores = [random.sample(range(low, low + 3 * classes), classes) for _ in range(rows)]
    return np.asarray(np.array(scores) / 4)


def any_names(random: Random, count: int) -> list[str]:
    """Distinct names, in no order."""
    numbers = random.sample(range(count + 10), count)
    return [f"{random.choice(['add', 'conv', 'relu'])}{number}" for number in numbers]
