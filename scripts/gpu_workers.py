"""A pytest plugin: `-n auto` runs as many lessons at once as cores and memory allow."""

import os

import psutil
import pytest

from trtlab.errors import GpuError, UnavailableError
from trtlab.machine.gpu import on_gpu

GPU_GIB = 5
"""The GPU memory that the largest lesson needs."""
HOST_GIB = 8
"""The host memory that a worker and its kernel need, when each has loaded TensorRT's builder."""
MOST_WORKERS = 8
"""Builders share the GPU to time their kernels, so more than this slow each other down."""


def workers(cores: int, gpu_gib: float, host_gib: float) -> int:
    """Return how many lessons fit in this free memory, with two cores each. It is at least one."""
    return max(1, int(min(cores // 2, gpu_gib // GPU_GIB, host_gib // HOST_GIB, MOST_WORKERS)))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers() -> int | None:
    """Count the memory that is free now, since another job may be using the machine.

    This asks only CUDA. No worker starts until it returns, and loading TensorRT's builder is slow.
    """
    try:
        with on_gpu() as driver:
            gpu_bytes, _ = driver.mem_get_info()
    except (UnavailableError, GpuError):
        return None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return workers(cores or 1, gpu_bytes / 2**30, psutil.virtual_memory().available / 2**30)
