"""The exercises of lesson 25: solutions, test cases, hints and feedback on common mistakes."""

import textwrap
from collections import Counter
from random import Random
from typing import Any

from trtlab.course.cases import Case, Function, generated, given
from trtlab.course.exercise import Exercise
from trtlab.files.text import comma_list
from trtlab.lessons.serving.pbtxt import DATA_TYPES, parse_config

FITS = "a configuration that fits the model"


def accepts(max_batch_size: int, dims: list[int], shape: list[int]) -> bool:
    """Return whether Triton accepts a request of this shape, for an input with these `dims`.

    If `max_batch_size` is above 0, the shape starts with a batch axis of size 1 to that number.
    Its other axes must match `dims`, one for one. In `dims`, -1 matches any size.
    """
    if max_batch_size > 0:
        if not 1 <= shape[0] <= max_batch_size:
            return False
        shape = shape[1:]
    return len(shape) == len(dims) and all(d in (-1, n) for d, n in zip(dims, shape, strict=False))


def mean_batch_size(before: dict[int, int], after: dict[int, int]) -> float:
    """Return the mean size of the batches that ran between two readings of Triton's statistics.

    Each reading maps a batch size to the number of such batches since the server started. A size
    that has not run yet is missing. Return 0 if no batch ran between the readings.
    """
    new = {size: count - before.get(size, 0) for size, count in after.items()}
    batches = sum(new.values())
    return sum(size * count for size, count in new.items()) / batches if batches else 0


def write_config(x: list[int], y: list[int], max_batch_size: int, delay_ms: float) -> str:
    """Return config.pbtxt for the Python backend, with the FP32 input "x" and FP32 output "y".

    `x` and `y` are the model's whole shapes, with -1 for a dynamic axis. If `max_batch_size` is
    above 0, their first axis is the batch: turn on the dynamic batcher, with this queue delay in
    ms. If it is 0, the model has no batch axis, and must have no batcher.
    """
    first = 1 if max_batch_size else 0
    text = f"""
        backend: "python"
        max_batch_size: {max_batch_size}
        input [{{ name: "x", data_type: TYPE_FP32, dims: {x[first:]} }}]
        output [{{ name: "y", data_type: TYPE_FP32, dims: {y[first:]} }}]
    """
    if max_batch_size:
        text += f"dynamic_batching {{ max_queue_delay_microseconds: {round(1000 * delay_ms)} }}"
    return text


def _settings_in(text: str) -> list[str]:
    """Return a phrase for each setting that is judged. Raises ValueError for unreadable text."""
    parsed = parse_config(text)
    found = [f"backend {parsed.backend!r}", f"max_batch_size {parsed.max_batch_size}"]
    for side in ("input", "output"):
        for tensor in getattr(parsed, side):
            kind = dict(enumerate(DATA_TYPES)).get(tensor.data_type, tensor.data_type)
            found.append(f"the {side} {tensor.name!r} of {kind} and dims {list(tensor.dims)}")
    batcher = parsed.dynamic_batching
    if any(not 0 < size <= parsed.max_batch_size for size in batcher.preferred_batch_size):
        found.append("a preferred_batch_size that is out of range")
    delay = f"a queue delay of {batcher.max_queue_delay_microseconds} microseconds"
    return [*found, delay if parsed.HasField("dynamic_batching") else "no dynamic batcher"]


def judge_config(text: Any, right: str) -> str:
    """Return in words how a config.pbtxt differs from the right one, or else FITS."""
    if not isinstance(text, str):
        return f"{type(text).__name__}, which is not text"
    try:
        got, wanted = Counter(_settings_in(text)), Counter(_settings_in(right))
    except ValueError as error:
        why = textwrap.shorten(str(error).rpartition("': ")[2], 200).rstrip(".")
        return f"text that can't be parsed with the fields that this lesson uses: {why}"
    differences = {"with": got - wanted, "without": wanted - got}
    listed = [f"{word} {comma_list(found)}" for word, found in differences.items() if found]
    return f"a configuration {', and '.join(listed)}" if listed else FITS


def _config_case(x: list[int], y: list[int], max_batch_size: int, delay_ms: float) -> Case:
    def observe(answer: Function) -> str:
        right = write_config(x, y, max_batch_size, delay_ms)
        return judge_config(answer(list(x), list(y), max_batch_size, delay_ms), right)

    return Case(f"{x=}, {y=}, {max_batch_size=}, {delay_ms=}", observe)


def _any_config(random: Random, size: int) -> Case:
    most = random.choice([0, 1, 2, 8 * size])
    x, y = (
        [-1] * (most > 0) + random.choices([-1, 1, 3, 64], k=random.randint(1, 3)) for _ in "xy"
    )
    return _config_case(x, y, most, random.choice([0, 0.25, 1.5, 2.0, size]))


def _any_request(random: Random, size: int) -> Case:
    most = random.choice([0, 0, 1, 2, size])
    dims = random.choices([-1, 1, 2, 3], k=random.randint(1, 3))
    shape = [random.randint(1, 4) if n == -1 else n for n in dims]
    if random.random() < 0.3:
        shape[random.randrange(len(shape))] += random.choice([1, -1])
    if random.random() < (0.85 if most else 0.15):
        shape.insert(0, random.choice([0, 1, 1, most, most, most + 1]))
    return given(most, dims, shape + [1] * (random.random() < 0.1))


def _any_readings(random: Random, size: int) -> Case:
    sizes = random.sample(range(1, 33), min(size, 6))
    before = {n: random.randint(1, 9) for n in sizes if random.random() < 0.6}
    after = {n: before.get(n, 0) + random.choice([0, 1, 2, 7]) for n in sorted(sizes)}
    return given(before, {n: count for n, count in after.items() if count})


ACCEPTS = Exercise(
    accepts,
    lambda: [
        given(8, [32], [1, 32]),
        given(8, [-1, 32], [1, 32]),
        given(8, [32], [9, 32]),
        given(0, [-1, 32], [9, 32]),
        given(8, [32], [0, 32]),
        given(0, [-1], [0]),
        *generated(_any_request),
    ],
    "If `max_batch_size` is above 0, check `shape[0]`, and then remove it. Compare the lengths of "
    "what is left and `dims`, before you compare their sizes.",
    {
        "shape = shape[1:] => pass": "`dims` leaves out the batch axis. Remove it from the shape "
        "before you compare them.",
        "len(shape) == len(dims) and  => ": "`zip` stops at the end of the shorter list. The "
        "number of axes must match too.",
        "1 <= shape[0] <= max_batch_size => 1 <= shape[0]": "A request can't have more rows than "
        "`max_batch_size`. Triton doesn't split it.",
        "1 <= shape[0] <= => shape[0] <=": "Triton refuses a batch of 0 rows.",
        "d in (-1, n) => d == n": "In `dims`, -1 matches any size.",
    },
)
MEAN_BATCH_SIZE = Exercise(
    mean_batch_size,
    lambda: [
        given({}, {2: 3, 10: 1}),
        given({1: 50}, {1: 50, 8: 2}),
        given({1: 50, 8: 2}, {1: 51, 8: 5}),
        given({4: 3}, {4: 3}),
        given({}, {}),
        *generated(_any_readings),
    ],
    "For each size in `after`, subtract its count in `before`. Then divide the number of rows in "
    "those batches by the number of batches.",
    {
        "count - before.get(size, 0) => count": "The counts start with the server, so they include "
        "the earlier batches. Subtract `before`.",
        "before.get(size, 0) => before[size]": "A size that had not run yet is missing from "
        "`before`.",
        " if batches else 0 => ": "If no batch ran, return 0.",
    },
)
WRITE_CONFIG = Exercise(
    write_config,
    lambda: [
        _config_case([-1, 3, 224, 224], [-1, 1000], 8, 2),
        _config_case([-1, -1], [-1, -1, 384], 32, 0.5),
        _config_case([-1, 4], [100, 6], 0, 2),
        *generated(_any_config, 40),
    ],
    "Start from the lesson's `CONFIG`. In an f-string, write `{{` and `}}` for braces. A Python "
    "list prints just as `dims` needs it.",
    {
        "1 if max_batch_size else 0 => 0": "With `max_batch_size` above 0, leave the batch axis "
        "out of `dims`.",
        "1 if max_batch_size else 0 => 1": "With `max_batch_size: 0`, `dims` is the whole shape.",
        "round(1000 * delay_ms) => 1000 * delay_ms": "The delay must be an integer, with no "
        "decimal point.",
        "round(1000 * delay_ms) => round(delay_ms)": "Triton's delay is in microseconds.",
        "if max_batch_size:\n => if True:\n": "A model with no batch axis can't use the batcher.",
    },
)
