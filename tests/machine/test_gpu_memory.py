"""A process's GPU memory counts no other process."""

import gc
import math
import subprocess
import sys

import pytest

from trtlab.machine.gpu import on_gpu
from trtlab.machine.gpu_memory import memory_of, parse_processes, used_memory_mib


@pytest.mark.parametrize(
    ("listed", "processes"),
    [
        ("12, [N/A]\n13, [N/A]\n", []),  # programs that only have a window
        ("No devices were found\n", []),
        ("7, 524\n", [(7, 524)]),
        ("7, 524\r\n9, 1180\r\n", [(7, 524), (9, 1180)]),
    ],
)
def test_only_processes_with_a_figure_are_listed(listed, processes):
    assert parse_processes(listed) == processes


def test_a_process_is_found_by_its_id_or_by_being_alone():
    assert memory_of(9, [(7, 524), (9, 1180)]) == 1180
    assert memory_of(9, [(31007, 524)]) == 524


@pytest.mark.parametrize("processes", [[], [(7, 524), (8, 10)], [(9, 524), (9, 10)]])
def test_another_process_is_never_taken_for_this_one(processes):
    assert math.isnan(memory_of(9, processes))


NEIGHBOUR = """
import pycuda.autoprimaryctx, pycuda.driver as cuda
held = cuda.mem_alloc(512 * 2**20)
print(flush=True)
input()
"""


@pytest.mark.needs("gpu")
def test_it_grows_by_this_process_s_allocation_and_not_by_a_neighbour_s():
    gc.collect()  # or an earlier test's engine may be freed between the two readings
    before = used_memory_mib()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", NEIGHBOUR], **pipes) as neighbour,
        on_gpu() as cuda,
    ):
        assert neighbour.stdout.readline()
        held = cuda.mem_alloc(128 * 2**20)
        grown = used_memory_mib() - before
        held.free()
        neighbour.communicate(b"\n")
    if math.isnan(grown):
        pytest.skip("this driver doesn't report each process's memory")
    assert 64 <= grown < 256
