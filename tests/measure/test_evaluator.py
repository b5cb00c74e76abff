import numpy as np
import pytest

from trtlab.errors import ModelError
from trtlab.measure.evaluator import Evaluator
from trtlab.measure.output_error import output_error
from trtlab.zoo.small_models import pass_through

SCORES = np.array([[3, 4], [4, 3], [0, 5], [5, 0], [3, 4]], np.float32)


def test_each_measure_counts_every_sample_once():
    evaluator = Evaluator(
        pass_through(["N", 2]), {"x": SCORES}, np.array([1, 0, 1, 1, 1]), batch_size=2
    )
    found = evaluator(lambda feed: {"y": np.where(feed["x"][:, :1] == 3, [[4.0, 3.0]], feed["x"])})
    assert evaluator(None).top1 == 0.8
    assert (found.changed, found.top1, found.worst_batch) == (0.4, 0.4, 0)
    swapped = np.where(SCORES[:, :1] == 3, [[4.0, 3.0]], SCORES)
    assert found.error == pytest.approx(output_error(swapped, SCORES))
    assert found.cosine == pytest.approx((3 + 2 * 24 / 25) / 5)


def test_nan_is_a_changed_answer_and_an_infinite_error():
    found = Evaluator(pass_through(["N", 2]), {"x": SCORES})(lambda feed: {"y": feed["x"] * np.nan})
    assert (found.error, found.changed, found.cosine) == (np.inf, 1, 0)


def test_padding_is_left_out_of_an_embedding(text_model):
    model = text_model("(float[N,2,2] x, int64[N,2] mask) => (float[N,2,2] y) { y = Relu(x) }")
    evaluator = Evaluator(model, {"x": SCORES[None, :2], "mask": np.array([[1, 0]])})
    found = evaluator(lambda feed: {"y": feed["x"] * [[[1], [-9]]]})
    assert (found.cosine, found.changed) == (1, None) and found.error > 1


def test_an_original_that_outputs_nan_is_refused(text_model):
    with pytest.raises(ModelError, match=r"original.*NaN.* y\b"):
        Evaluator(text_model("(float[N,2] x) => (float[N,2] y) { y = Sqrt(x) }"), {"x": -SCORES})
