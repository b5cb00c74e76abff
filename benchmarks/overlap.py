"""Copies overlapped with compute: lesson 16's lanes against one stream, all with pinned memory.

python -m benchmarks.overlap

It fails unless three lanes give 1.3 times one stream's throughput. Frames start in pinned memory.
"""

import statistics
import sys
from typing import Any

import numpy as np

import trtlab
from trtlab.course.prebuild import code_of
from trtlab.lessons.streams.props import edge_painter, video_frames
from trtlab.machine.gpu import cuda, on_gpu
from trtlab.measure.timing_lock import gpu_turn

FRAMES, ROUNDS, TARGET = 300, 5, 1.3


def lessons_own() -> tuple[Any, Any]:
    """`Lane` and `deal`, from the lesson's cells, so that we time the code that learners see."""
    names: dict[str, Any] = {"np": np, "cuda": cuda()}
    for cell in code_of("16_streams_and_serving", solutions=False):
        if "class Lane" in cell or "def deal" in cell:
            exec(cell.replace("%%needs", "#"), names)
    return names["Lane"], names["deal"]


def lane_rates(engine: Any, frames: list[np.ndarray]) -> dict[int, float]:
    """The median frames per second for each number of lanes, whose answers are checked."""
    new_lane, deal = lessons_own()
    lanes = [new_lane(engine) for _ in frames]
    for lane, frame in zip(lanes, frames, strict=True):
        lane.host["frame"][...] = frame
    deal(lanes, FRAMES)
    counts = range(1, len(lanes) + 1)
    rounds = [{n: deal(lanes[:n], FRAMES).max() for n in counts} for _ in range(ROUNDS)]
    reference = trtlab.Reference(edge_painter())
    for lane, frame in zip(lanes, frames, strict=True):
        trtlab.assert_close(lane.host["edges"], reference(frame)["edges"], rtol=0, atol=0.05)
    return {n: 1000 * FRAMES / statistics.median(ms[n] for ms in rounds) for n in counts}


def main() -> int:
    plan = trtlab.build(edge_painter(), settings=trtlab.Settings(optimization_level=1))
    frames = video_frames(4)
    with gpu_turn(), on_gpu(), trtlab.Runner(plan) as runner:
        timing = trtlab.bench(runner, frames[0], duration_s=1)
        rates = lane_rates(runner.engine, frames)
    print(timing.source)
    print(", ".join(f"{s} {timing.summary(s).median:.3f} ms" for s in ("h2d", "compute", "d2h")))
    # One lane waits for Python between frames, and `bench` doesn't. The faster is the one to beat.
    one_stream = max(timing.throughput_qps, rates[1])
    print(f"one stream, kept full: {timing.throughput_qps:,.0f} frames per second")
    for lanes, rate in rates.items():
        print(f"lanes: {lanes}: {rate:,.0f} frames per second, {rate / one_stream:.2f} times")
    return int(rates[3] < TARGET * one_stream)


if __name__ == "__main__":
    sys.exit(main())
