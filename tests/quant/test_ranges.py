import numpy as np
import pytest
from hypothesis import given, strategies as st

from trtlab.quant.ranges import METHODS, Histogram, choose_range, divergences


def histogram_of(*batches):
    histogram = Histogram()
    for batch in batches:
        histogram.add(np.asarray(batch, np.float32))
    return histogram


@given(st.lists(st.lists(st.floats(-(2.0**100), 2.0**100, width=32)), min_size=1, max_size=4))
def test_streaming_loses_no_value_and_no_method_exceeds_the_largest(batches):
    histogram, values = histogram_of(*batches), [abs(v) for batch in batches for v in batch]
    assert histogram.counts.sum() == len(values)
    assert choose_range(histogram, "minmax") == max(values, default=0)
    assert all(0 <= choose_range(histogram, method) <= histogram.largest for method in METHODS)


def test_a_growing_range_gives_the_percentile_of_all_the_data():
    batches = [np.random.default_rng(n).normal(0, 3**n, 20_000) for n in range(4)]
    expected = np.percentile(np.abs(np.concatenate(batches)), 99)
    assert choose_range(histogram_of(*batches), "percentile", 99) == pytest.approx(
        expected, rel=0.005
    )


def test_the_running_sums_agree_with_the_definition():
    counts = np.random.default_rng(0).integers(0, 50, 2048)
    for bins in (300, 1111, 2048):
        counts[bins - 1] = 7
        p = counts[:bins].astype(float)
        p[-1] += counts[bins:].sum()
        q = np.zeros(bins)
        for level in range(128):
            members = (np.arange(bins) * 128 // bins == level) & (counts[:bins] > 0)
            q[members] = counts[:bins][members].mean() if members.any() else 0
        p, q = p[p > 0] / p.sum(), q[p > 0] / q.sum()
        assert divergences(counts)[bins - 128] == pytest.approx(np.sum(p * np.log(p / q)))


def test_entropy_clips_an_outlier_but_does_not_collapse_on_spikes():
    bulk = np.random.default_rng(0).normal(0, 1, 200_000)
    assert 2.5 < choose_range(histogram_of(bulk, [40], np.zeros(10**6)), "entropy") < 8
    assert choose_range(histogram_of(bulk, np.full(10**6, 0.1)), "entropy") > 2
