import numpy as np
import pytest

import trtlab


def test_min_max_gives_each_tensor_its_largest_magnitude(text_model):
    text = "(float[N,2] x) => (float[N,2] y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, w) }"
    model = text_model(text, w=np.float32([[2, 0], [0, -3]]))
    ranges = trtlab.calibrate(model, np.float32([[1, 4], [-0.5, 0]]), "minmax").ranges
    assert [ranges[name] for name in "xhry"] == pytest.approx([4, 12, 2, 4])


def test_entropy_on_pixels_is_near_tensorrts_0_996(digits):
    ranges = trtlab.calibrate(trtlab.DIGIT_MODEL, digits.images[:200], "entropy").ranges
    assert ranges["image"] == pytest.approx(0.996, rel=0.01)
