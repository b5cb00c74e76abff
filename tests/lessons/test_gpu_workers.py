"""How many lessons `make test-gpu` runs at once."""

import pytest

from scripts.gpu_workers import workers


@pytest.mark.parametrize(
    ("cores", "gpu_gib", "host_gib", "count"),
    [
        (2, 78, 120, 1),
        (8, 78, 120, 4),
        (16, 14.5, 120, 2),
        (16, 78, 30.5, 3),
        (64, 139, 500, 8),
        (1, 0.5, 2, 1),
    ],
)
def test_the_scarcest_of_cores_and_memories_sets_the_count(cores, gpu_gib, host_gib, count):
    assert workers(cores, gpu_gib, host_gib) == count
