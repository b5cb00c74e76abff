"""A server that gathers requests into batches, simulated on measured latencies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trtlab.errors import UsageError
from trtlab.measure.statistics import percentile
from trtlab.tune.sweep import Point


@dataclass(frozen=True)
class Service:
    requests_per_s: float
    p99_ms: float
    mean_batch: float


def simulate(
    points: Sequence[Point], arrivals_per_s: float, delay_ms: float, max_batch: int = 256
) -> Service:
    """20,000 random arrivals. A batch leaves when full, or when its oldest has waited enough."""
    if arrivals_per_s <= 0 or delay_ms < 0 or not 1 <= max_batch <= points[-1].batch:
        raise UsageError("Give a positive rate, a delay of 0 or more, and a measured batch size.")
    arrived = np.cumsum(np.random.default_rng(0).exponential(1000 / arrivals_per_s, 20_000))
    sizes, times = [p.batch for p in points], [p.latency_ms for p in points]
    latency_ms = np.interp(np.arange(max_batch + 1), sizes, times)
    finished = np.empty_like(arrived)
    first, free_at, count = 0, 0.0, 0
    while first < len(arrived):
        full_at = arrived[first + max_batch - 1] if first + max_batch <= len(arrived) else np.inf
        leaves = max(free_at, min(full_at, arrived[first] + delay_ms))
        last = min(first + max_batch, int(np.searchsorted(arrived, leaves, side="right")))
        finished[first:last] = free_at = leaves + latency_ms[last - first]
        first, count = last, count + 1
    waits = (finished - arrived).tolist()
    return Service(1000 * len(arrived) / free_at, percentile(waits, 99), len(arrived) / count)
