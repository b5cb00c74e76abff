"""Second opinions on the exercises of lesson 25."""

import numpy as np

from tests.course.mutants import mutants
from tests.course.other_inputs import pick, whole
from trtlab.lessons.serving.exercises import WRITE_CONFIG


def accepts(max_batch_size, dims, shape):
    """By listing the sizes that each axis allows."""
    allowed = [range(10**6) if size == -1 else [size] for size in dims]
    if max_batch_size:
        allowed.insert(0, range(1, max_batch_size + 1))
    return len(allowed) == len(shape) and all(map(lambda sizes, n: n in sizes, allowed, shape))


def mean_batch_size(before, after):
    """By listing every batch."""
    batches = [size for size in after for _ in range(before.get(size, 0), after[size])]
    return np.mean(batches or [0.0])


def write_config(x, y, max_batch_size, delay_ms):
    """With repeated fields instead of lists, and with fields that the task doesn't ask for."""
    lines = ["name: 'm'", "instance_group { count: 1 }", "backend: 'python'  # a comment"]
    for side, name, shape in [("output", "y", y), ("input", "x", x)]:
        dims = " ".join(f"dims: {size}" for size in shape[max_batch_size > 0 :])
        lines.append(f"{side}: {{ {dims} name: '{name}' data_type: TYPE_FP32 }}")
    if max_batch_size > 0:
        delay = f"max_queue_delay_microseconds: {delay_ms * 1000:.0f}" if delay_ms else ""
        lines += [f"max_batch_size: {max_batch_size}", f"dynamic_batching {{{delay}}}"]
    return "\n".join(lines)


def _request(rng):
    dims = [pick(rng, -1, -1, 1, 2) for _ in range(whole(rng, 1, 2))]
    return whole(rng, 0, 2), dims, [pick(rng, 0, 1, 1, 2, 2, 3) for _ in range(whole(rng, 1, 3))]


def _readings(rng):
    before = {int(size): whole(rng, 1, 5) for size in rng.integers(1, 7, whole(rng, 0, 3))}
    after = dict(before)
    for size in rng.integers(1, 7, whole(rng, 0, 4)).tolist():
        after[size] = after.get(size, 0) + 1
    return before, after


def _config(rng):
    x, y = ([-1, *(pick(rng, -1, 2, 9) for _ in range(whole(rng, 1, 2)))] for _ in "xy")
    return x, y, whole(rng, 0, 3), whole(rng, 0, 20) / 4


def _changes_only_spaces(source):
    arguments = [-1, 2], [-1, 3], 4, 0.5
    try:
        got = WRITE_CONFIG.define(source)(*arguments)
        solution = WRITE_CONFIG.model_answer(*arguments)
        return got != solution and "".join(got.split()) == "".join(solution.split())
    except (TypeError, AttributeError, NameError):
        return False


_MUTANTS = mutants(WRITE_CONFIG.solution_text)
ALLOWED = {"write_config": {_MUTANTS[source] for source in filter(_changes_only_spaces, _MUTANTS)}}
EQUIVALENT = {
    "accepts": {
        "(-1, n) => (n, -1)",
        "zip(dims, shape, strict=False) => zip(dims, shape)",
        "False => True",
    }
}
INPUTS = {"accepts": _request, "mean_batch_size": _readings, "write_config": _config}
