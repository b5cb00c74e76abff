"""The exercises of lesson 05: solutions, test cases, hints and feedback on common mistakes."""

import time
from collections.abc import Sequence
from numbers import Real
from random import Random
from typing import Any

import numpy as np

from trtlab.course.cases import Case, Function, generated, given
from trtlab.course.exercise import Exercise
from trtlab.course.tensorrt_objects import Watched, cuda, trt
from trtlab.measure.timing_lock import gpu_turn
from trtlab.runtime.runner import Runner
from trtlab.zoo.digit_data import load_digits
from trtlab.zoo.digit_engines import digit_plan


def gpu_ms(context: "trt.IExecutionContext", stream: "cuda.Stream", runs: int) -> float:
    """Call `execute_async_v3` `runs` times, and return the mean GPU time of one call in ms.

    Measure with CUDA events. The context's buffers are already set.
    """
    start, end = cuda.Event(), cuda.Event()
    start.record(stream)
    for _ in range(runs):
        context.execute_async_v3(stream.handle)
    end.record(stream)
    end.synchronize()
    return float(end.time_since(start) / runs)


def percentile(times: list[float], percent: int) -> float:
    """Return the smallest time t in the list for which at least `percent`% of the times are <= t.

    The times are in any order, and `percent` is from 1 to 100.
    """
    rank = int(np.ceil(percent * len(times) / 100))
    return sorted(times)[rank - 1]


def samples_per_second(batch_size: int, ms_a_query: float) -> float:
    """Return the throughput in samples per second, with no idle time between queries."""
    return batch_size * 1000 / ms_a_query


def median_compute_ms(log: str) -> float:
    """Return the median on the "GPU Compute Time" line of trtexec's performance summary."""
    line = next(line for line in log.splitlines() if "GPU Compute Time: min" in line)
    return float(line.split("median = ")[1].split()[0])


def _timing_case(batch: int, runs: int) -> Case:
    """Return a case that accepts a time within a factor of 10 of the true one.

    The true time is measured around the answer's own runs, so a busy GPU slows both equally.
    """

    def observe(answer: Function) -> Any:
        images = load_digits().images[:batch]
        with Runner(digit_plan()) as runner, gpu_turn(), runner.staged(images):
            runner.upload()
            gpu_ms(runner.context, runner.stream, 20)
            watched, began = Watched(runner.context, "execute_async_v3"), time.perf_counter()
            got = answer(watched, runner.stream, runs)
            runner.stream.synchronize()
            total_ms = 1000 * (time.perf_counter() - began)
        if len(watched.calls) < runs:
            return f"a time from only {len(watched.calls)} runs"
        if not isinstance(got, Real):
            return got
        ratio = float(got) / (total_ms / len(watched.calls))
        if ratio < 0:
            return "a negative time"
        return (
            "far too little time"
            if ratio < 0.1
            else "far too much time"
            if ratio > 10
            else "the GPU's time"
        )

    return Case(f"{runs} runs of {batch} digits", observe)


def _summary(median_ms: float, others: Sequence[str] = ("Latency",)) -> Case:
    """Return a case with a trtexec performance summary whose median GPU time is `median_ms`."""

    def line(title: str, ms: float) -> str:
        return (
            f"{title}: min = {ms / 2:g} ms, max = {ms * 4:g} ms, mean = {ms * 1.25:g} ms, "
            f"median = {ms:g} ms, percentile(99%) = {ms * 3:g} ms"
        )

    lines = [
        "=== Performance summary ===",
        *(line(title, median_ms + n) for n, title in enumerate(others, 1)),
        wanted := line("GPU Compute Time", median_ms),
        line("D2H Latency", median_ms / 8),
        "Total GPU Compute Time: 3 s",
    ]
    log = "".join(f"[01/02/2025-10:30:00] [I] {text}\n" for text in lines)
    return given(log, called=f"a summary of {len(lines)} lines, one of them `{wanted}`")


def _any_summary(random: Random, size: int) -> Case:
    others = ["Latency", "End-to-End Host Latency", "Enqueue Time", "H2D Latency"]
    return _summary(random.randint(1, 999) / random.choice([1, 10, 10_000]), others[:size])


def _any_times(random: Random, size: int) -> Case:
    times = [random.randint(1, 8 * size) / 4 for _ in range(random.randint(size, 4 * size))]
    just_past_a_rank = 100 * random.randrange(len(times)) // len(times) + 1
    percent = random.choice([1, 25, 50, 75, 99, 100, *[just_past_a_rank] * 4])
    # Avoid ranks that are whole numbers: there, the rounding error in a fraction such as 0.07
    # would make correct answers disagree.
    return given(times, 50 if percent % 25 and percent * len(times) % 100 == 0 else percent)


def _any_query(random: Random, size: int) -> Case:
    return given(random.randint(1, size * size), random.choice([0.03, 0.7, 3.0, 45.0, 2500.0]))


GPU_MS = Exercise(
    gpu_ms,
    lambda: [_timing_case(1000, 100), _timing_case(900, 150)],
    "Record an event, enqueue the runs, record another, and wait for it. Then `time_since`.",
    {
        "end.synchronize() =>": "The GPU hasn't reached the second event yet. "
        "Call its `.synchronize()` first.",
        " / runs =>": "That is the time of all the runs. Divide by their number.",
        "end.time_since => -end.time_since": "Ask the later event for the time since the earlier "
        "one.",
    },
    ("gpu",),
)
PERCENTILE = Exercise(
    percentile,
    lambda: [
        given([4.0, 1.0, 9.0, 2.0], 50),
        given([4.0, 1.0, 9.0, 2.0], 90),
        given([3.0, 8.0, 5.0, 1.0, 2.0], 65),
        *generated(_any_times),
    ],
    "Sort. The rank is percent / 100 of the count, rounded up, and ranks start at 1.",
    {
        "sorted(times)[rank - 1] => np.percentile(times, percent)": "NumPy interpolates, and gives "
        "a time that was never measured. trtexec picks one from the list.",
        "rank - 1 => percent * len(times) // 100": "Ranks start at 1 and indices at 0. "
        "Round the rank up, then subtract 1.",
        "sorted(times) => times": "The times are not in order. Sort them first.",
    },
)
SAMPLES_PER_SECOND = Exercise(
    samples_per_second,
    lambda: [given(32, 4.0), given(1, 0.5), *generated(_any_query, 30)],
    "How many queries fit in 1,000 ms? How many samples are in each?",
    {
        "batch_size *  =>": "That is queries per second, which trtexec calls qps. "
        "Each query is a whole batch.",
        " * 1000 =>": "That is samples per millisecond.",
    },
)
MEDIAN_COMPUTE_MS = Exercise(
    median_compute_ms,
    lambda: [_summary(1.75), _summary(12), *generated(_any_summary, 30)],
    'Find the line with "GPU Compute Time: min", then split it at "median = ".',
    {
        "GPU Compute Time: min => Latency: min": "That is the Latency line's median, which "
        "includes the copies.",
        "median =  => mean = ": "That is the mean. The median is further along the line.",
    },
)
