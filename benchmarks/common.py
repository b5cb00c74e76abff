"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable


def median_ms(call: Callable[[], object], runs: int, warm_up: int = 0) -> float:
    """The median wall-clock time of a call."""
    times = []
    for _ in range(warm_up + runs):
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[warm_up:])
