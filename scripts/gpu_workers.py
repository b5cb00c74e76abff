"""A pytest plugin: `-n auto` runs as many lessons at once as cores and GPU memory allow."""

import os

import pytest

from trtlab.machine.gpu import on_gpu
from trtlab.machine.needs import why_unmet

LESSON_GIB = 5
"""The GPU memory that the largest lesson needs."""
MOST_WORKERS = 8
"""Builders share the GPU to time their kernels, so more than this slow each other down."""


def workers(cores: int, free_gib: float) -> int:
    """Return how many lessons to run at once. Each gets two cores, and there is at least one."""
    return max(1, min(cores // 2, int(free_gib // LESSON_GIB), MOST_WORKERS))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers() -> int | None:
    """Count the GPU memory that is free now, since another job may be using the GPU."""
    if why_unmet("gpu"):
        return None
    with on_gpu() as driver:
        free, _ = driver.mem_get_info()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return workers(cores or 1, free / 2**30)
