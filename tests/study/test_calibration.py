import numpy as np
import pytest

import trtlab
from trtlab.files.digits import find_digits
from trtlab.files.errors import DataError, ShapeError
from trtlab.study.calibration import audit
from trtlab.study.digits import classify, digit_cache


def test_the_shipped_model_is_accurate_in_fp32_and_int8(digits):
    right = [
        (trtlab.Reference(model).run_all(digits.images)["logits"].argmax(1) == digits.labels).sum()
        for model in (trtlab.DIGIT_MODEL, trtlab.to_qdq(trtlab.DIGIT_MODEL, digit_cache().ranges))
    ]
    assert right[0] >= 980 and abs(right[0] - right[1]) <= 3
    assert audit(digit_cache(), trtlab.DIGIT_MODEL) == []


def test_the_shipped_model_scores_98_percent_on_the_public_test_set(corpus):
    public = find_digits([corpus / "mnist"])
    assert (classify(public.images).logits.argmax(1) == public.labels).mean() >= 0.98


@pytest.mark.parametrize(
    ("method", "file", "on_input", "elsewhere", "exceptions"),
    [("minmax", "minmax", 0.001, 0.001, 0), ("entropy", "entropy2", 0.01, 0.3, 1)],
)
def test_our_ranges_are_near_tensorrts(corpus, method, file, on_input, elsewhere, exceptions):
    images = find_digits([corpus / "mnist"]).images[:500]
    ours = trtlab.calibrate(corpus / "onnx/mnist-8.onnx", images, method).ranges
    theirs = trtlab.read_cache(corpus / f"calibration/mnist-8.{file}.cache").ranges
    assert len(ours) == 12
    assert ours["Input3"] == pytest.approx(theirs["Input3"], rel=on_input)
    assert sum(abs(ours[name] / theirs[name] - 1) > elsewhere for name in ours) <= exceptions


def test_float64_and_a_missing_channel_axis_are_converted(digits):
    images = digits.images[:5]
    expected = trtlab.calibrate(trtlab.DIGIT_MODEL, images, "minmax")
    assert (
        trtlab.calibrate(trtlab.DIGIT_MODEL, images[:, 0].astype(np.float64), "minmax") == expected
    )


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (np.ones((2, 28, 28), np.uint8), "divided by 255"),
        (np.ones((0, 1, 28, 28)), "no samples"),
        (np.ones((2, 1, 32, 32)), "fixed at 28"),
        (np.full((2, 1, 28, 28), np.nan), "NaN"),
        (np.full((2, 1, 28, 28), 3e38), "The model computes"),
    ],
)
def test_bad_data_is_refused(data, phrase):
    with pytest.raises((DataError, ShapeError), match=phrase):
        trtlab.calibrate(trtlab.DIGIT_MODEL, data)
