"""Tests that the error measure detects real errors, and ignores harmless differences."""

import numpy as np
import pytest

from trtlab.measure.output_error import output_error
from trtlab.tune.budget import FLOAT_LIMIT, QUANTIZED_LIMIT


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def rounded(x):
    return x.astype(np.float16).astype(np.float32)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_pixel_boxes_do_not_hide_lost_scores_along_any_axis(order):
    random = np.random.default_rng(0)
    expected = random.uniform(0, 640, (32, 5, 400))
    expected[:, 4] = np.where(random.random((32, 400)) < 0.002, 0.9, 0.002)
    lost = expected.copy()
    lost[:, 4] = 0
    assert output_error(lost.transpose(order), expected.transpose(order)) > 0.5
    assert output_error(rounded(expected).transpose(order), expected.transpose(order)) < 0.005


@pytest.mark.parametrize("mask", [-1e4, -1e9, -np.inf])
@pytest.mark.parametrize("for_each_sample", [False, True])
def test_a_masked_class_hides_nothing(mask, for_each_sample):
    logits = 3 * normal(200, 10)
    masked = np.arange(10) == (np.arange(200)[:, None] % 10 if for_each_sample else 9)
    expected, noisy = (
        np.where(masked, mask, x) for x in (logits, logits + 3 * normal(200, 10, seed=1))
    )
    assert output_error(noisy, expected) > 2 * QUANTIZED_LIMIT
    assert output_error(np.where(masked, mask, rounded(logits)), expected) < 0.001
    assert output_error(logits, expected) > 0.9  # the mask itself is lost


@pytest.mark.parametrize("offset", [-70, 500])
def test_an_offset_in_logits_hides_nothing(offset):
    logits, noise = normal(200, 10), 0.5 * normal(200, 10, seed=1)
    plain = output_error(logits + noise, logits)
    assert output_error(logits + noise + offset, logits + offset) > 0.9 * plain > QUANTIZED_LIMIT


@pytest.mark.parametrize("shape", [(200, 2), (20, 30, 2), (20, 3, 4, 2)])
def test_a_large_column_does_not_hide_a_small_one(shape):
    expected = normal(*shape) * [1e5, 1e-3]
    assert output_error(expected * [1, 0], expected) > 0.5
    assert output_error(expected * 1.001, expected) < 0.003


def test_a_near_tie_counts_for_less_than_a_confident_answer():
    def swapped(lead):
        expected = np.tile(8 * np.eye(10), (10, 1))
        expected[0, 1] = 8 - lead
        got = expected.copy()
        got[0, :2] = got[0, 1::-1]
        return output_error(got, expected)

    assert swapped(0.01) < 0.001 and swapped(8) > 0.09


def test_rounding_passes_on_a_constant_output_and_on_a_single_sample():
    for expected in (np.full((50, 3), 7.001), normal(1, 10), normal(1, 1), np.zeros((4, 4))):
        assert output_error(rounded(expected), expected) < FLOAT_LIMIT / 10


def test_integers_count_by_the_fraction_that_differ():
    assert output_error(np.int32([[1, 2], [3, 1000]]), np.int64([[1, 2], [3, 1001]])) == 0.25


@pytest.mark.parametrize("got", [[1, np.nan], [1, np.inf], [1, 2, 3], [[1, 2]]])
def test_nan_infinity_and_a_wrong_shape_are_an_infinite_error(got):
    assert output_error(np.array(got), np.array([1.0, 2])) == np.inf
