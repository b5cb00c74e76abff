"""How many lessons `make test-gpu` runs at once."""

import pytest

from scripts.gpu_workers import workers


@pytest.mark.parametrize(
    ("cores", "free_gib", "count"),
    [(2, 78, 1), (8, 78, 4), (16, 14.5, 2), (64, 139, 8), (1, 0.5, 1)],
)
def test_the_scarcer_of_cores_and_gpu_memory_sets_the_count(cores, free_gib, count):
    assert workers(cores, free_gib) == count
