"""The exercises of lesson 05."""

import numpy as np

from trtlab.course.exercise import Exercise
from trtlab.course.judging import Case, Function, given
from trtlab.course.workbench import Watched, cuda, trt
from trtlab.engine.runner import Runner
from trtlab.engine.turns import gpu_turn
from trtlab.zoo.digit_data import load_digits
from trtlab.zoo.digit_engines import digit_plan


def gpu_ms(context: "trt.IExecutionContext", stream: "cuda.Stream", runs: int) -> float:
    """The mean GPU time of one `execute_async_v3`, over `runs` of them, by CUDA events."""
    start, end = cuda.Event(), cuda.Event()
    start.record(stream)
    for _ in range(runs):
        context.execute_async_v3(stream.handle)
    end.record(stream)
    end.synchronize()
    return float(end.time_since(start) / runs)


def percentile(times: list[float], percent: int) -> float:
    """The smallest of the times that at least `percent` percent of them don't exceed."""
    rank = int(np.ceil(percent * len(times) / 100))
    return sorted(times)[rank - 1]


def samples_per_second(batch_size: int, ms_a_query: float) -> float:
    """The throughput, if queries run back to back."""
    return batch_size * 1000 / ms_a_query


def median_compute_ms(log: str) -> float:
    """The median on the "GPU Compute Time" line of a performance summary."""
    line = next(line for line in log.splitlines() if "GPU Compute Time: min" in line)
    return float(line.split("median = ")[1].split()[0])


def _timing_case(batch: int, runs: int) -> Case:
    def observe(answer: Function) -> str:
        images = load_digits().images[:batch]
        with gpu_turn(), Runner(digit_plan()) as runner, runner.staged(images):
            runner.upload()
            gpu_ms(runner.context, runner.stream, 20)
            got = answer(
                watched := Watched(runner.context, "execute_async_v3"), runner.stream, runs
            )
            if len(watched.calls) < runs:
                return f"a time from only {len(watched.calls)} runs"
            ratio = got / gpu_ms(runner.context, runner.stream, runs)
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


def _summary(latency: float, compute: float) -> str:
    def line(title: str, ms: float) -> str:
        return f"[I] {title}: min = {ms - 0.5} ms, mean = {ms + 0.25} ms, median = {ms} ms"

    return (
        f"{line('Latency', latency)}\n{line('GPU Compute Time', compute)}\n[I] Total GPU "
        "Compute Time: 3 s"
    )


GPU_MS = Exercise(
    gpu_ms,
    lambda: [_timing_case(1000, 100), _timing_case(800, 150)],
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
    ],
    "Sort. The rank is percent / 100 of the count, rounded up, and ranks start at 1.",
    {
        "sorted(times)[rank - 1] => np.percentile(times, percent)": "NumPy interpolates, and gives "
        "a time that never happened. trtexec picks a real one.",
        "rank - 1 => percent * len(times) // 100": "Ranks start at 1 and indices at 0. "
        "Round the rank up, then subtract 1.",
    },
)
SAMPLES_PER_SECOND = Exercise(
    samples_per_second,
    lambda: [given(32, 4.0), given(1, 0.5)],
    "How many queries fit in 1,000 ms? How many samples are in each?",
    {
        "batch_size *  =>": "That is queries a second, which trtexec calls qps. "
        "Each query is a whole batch.",
        " * 1000 =>": "That is samples a millisecond.",
    },
)
MEDIAN_COMPUTE_MS = Exercise(
    median_compute_ms,
    lambda: [
        given(_summary(2.5, 1.75), called="a made-up summary"),
        given(_summary(12.0, 10.5), called="another"),
    ],
    'Find the line with "GPU Compute Time: min", then split it at "median = ".',
    {
        "GPU Compute Time: min => Latency: min": "That is the Latency line's median, which "
        "includes the copies.",
        "median =  => mean = ": "That is the mean. The median is further along the line.",
    },
)
