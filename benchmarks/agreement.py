"""`bench` against a plain loop of CUDA events, and the encoder at 1x1 against 32x128."""

import statistics

import pycuda.driver as cuda

import trtlab
from trtlab.graph.feeds import random_feed
from trtlab.lessons.batching.props import encoder
from trtlab.zoo.digit_engines import QUICK


def runner_for(*shapes: tuple[int, int]) -> trtlab.Runner:
    model = encoder()
    profile = {value.name: shapes for value in model.graph.input}
    return trtlab.Runner(trtlab.build(model, profiles=[profile], settings=QUICK))


def tokens(runner: trtlab.Runner, shape: tuple[int, int]) -> dict:
    return dict(random_feed(runner.inputs, {spec.name: shape for spec in runner.inputs}))


def bench_ms(runner: trtlab.Runner, shape: tuple[int, int]) -> float:
    return trtlab.bench(runner, tokens(runner, shape), duration_s=1).summary("compute").median


def events_ms(runner: trtlab.Runner, shape: tuple[int, int]) -> float:
    with runner.staged(tokens(runner, shape)):
        runner.upload()
        events = [cuda.Event() for _ in range(400)]
        for event in events:
            runner.context.execute_async_v3(runner.stream.handle)
            event.record(runner.stream)
        runner.stream.synchronize()
        return statistics.median(events[n + 1].time_since(events[n]) for n in range(100, 399))


if __name__ == "__main__":
    with runner_for((1, 128), (32, 128), (64, 128)) as wide, runner_for(*[(1, 1)] * 3) as tiny:
        ours, theirs = bench_ms(wide, (64, 128)), events_ms(wide, (64, 128))
        large, small = bench_ms(wide, (32, 128)), bench_ms(tiny, (1, 1))
        print(wide.source)
    print(f"64x128: bench {ours:.4f} ms, event loop {theirs:.4f} ms, {ours / theirs - 1:+.1%}")
    print(f"32x128: {large:.4f} ms; 1x1: {small:.4f} ms; {large / small:.2f} times as long")
