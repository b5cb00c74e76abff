"""The processes that compute on the GPU, and the memory that each uses, from nvidia-smi."""

import math
import os
import re
import subprocess

from trtlab.machine.gpu import primary_context

Processes = list[tuple[int, int]]
"""The ID of each process, and its GPU memory in MiB."""


def parse_processes(listed: str) -> Processes:
    """Return the processes in nvidia-smi's CSV list of "pid, used_memory".

    Only lines with two numbers count. On Windows, nvidia-smi also lists every program that has a
    window, and reports no memory for any process.
    """
    return [(int(pid), int(mib)) for pid, mib in re.findall(r"(?m)^(\d+), (\d+)\s*$", listed)]


def gpu_processes() -> Processes:
    """Return the compute processes on this GPU, including this one. It is empty if unknown."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"
    try:
        command = ["nvidia-smi", f"--id={gpu}", *query]
        listed = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return parse_processes(listed)


def memory_of(pid: int, processes: Processes) -> float:
    """Return the MiB that a process on the GPU uses, or NaN if the list doesn't show which it is.

    In a container, the driver may list a process under another ID. If it is alone, that is clear.
    """
    own = [mib for listed, mib in processes if listed == pid or len(processes) == 1]
    return float(own[0]) if len(own) == 1 else math.nan


def used_memory_mib() -> float:
    """Return the GPU memory that this process uses, in MiB, or NaN if the driver doesn't say."""
    primary_context()  # so that this process is in the list
    return memory_of(os.getpid(), gpu_processes())
