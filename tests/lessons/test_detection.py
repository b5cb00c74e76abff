"""Lesson 19's detector, and its ways of thinning boxes."""

import numpy as np
import pytest

import trtlab
from trtlab.lessons.detection import Found, Sketch, props, same_objects
from trtlab.lessons.detection.exercises import make_allocator
from trtlab.machine.gpu import cuda, on_gpu
from trtlab.zoo.boxes import matches


@pytest.fixture(scope="module")
def pages():
    images, truths = props.pages(list(range(13)) * 3, seed=1)
    raw = trtlab.Reference(props.DETECTOR)(images)
    return images, truths, [Found(*page) for page in zip(*raw.values(), strict=True)]


def onnx_nms(min_score, max_iou):
    net = Sketch()
    scores = net.add("Unsqueeze", "scores", np.int64([1]))
    limits = np.int64([256]), np.float32([max_iou]), np.float32([min_score])
    selected = net.add("NonMaxSuppression", "boxes", scores, *limits, name="selected")
    return props.after_detector(net, [selected])


def test_the_detector_finds_test_digits_and_each_several_times(pages):
    _, truths, candidates = pages
    kept = [props.nms(found, 0.5, 0.45) for found in candidates]
    right, digits = sum(map(len, map(matches, kept, truths))), sum(map(len, truths))
    assert right > 0.93 * max(digits, sum(map(len, kept)))
    assert sum((found.scores > 0.5).sum() for found in candidates) > 3 * digits


@pytest.mark.parametrize(("min_score", "max_iou"), [(0.5, 0.45), (0.1, 0.05), (0.8, 0.9)])
def test_by_hand_and_unrolled_keep_what_the_onnx_operator_keeps(pages, min_score, max_iou):
    images, _, candidates = pages
    selected = trtlab.Reference(onnx_nms(min_score, max_iou))(images)["selected"]
    unrolled = trtlab.Reference(props.unrolled_nms(8, min_score, max_iou))(images)
    for page, found in enumerate(candidates):
        expected = found[selected[selected[:, 0] == page, 2]]
        assert np.array_equal(props.nms(found, min_score, max_iou).boxes, expected.boxes)
        count = unrolled["count"][page]
        assert count == min(len(expected), 8)
        np.testing.assert_allclose(
            unrolled["top_boxes"][page, :count], expected.boxes[:8], atol=1e-3
        )
        assert np.array_equal(unrolled["top_labels"][page, :count], expected.labels[:8])


def test_the_same_objects_may_come_in_any_order_but_each_once(pages):
    truth = pages[1][3]
    assert same_objects(truth[[2, 0, 1]], truth) and same_objects(truth[:0], truth[:0])
    moved = Found(truth.boxes + 6, truth.scores, truth.labels)
    misread = Found(truth.boxes, truth.scores, truth.labels + 1)
    for other in (truth[[0, 1, 1]], truth[:2], truth[:0], moved, misread):
        assert not same_objects(other, truth) and not same_objects(truth, other)


@pytest.mark.needs("nms")
def test_the_exercises_allocator_serves_a_real_engine():
    images, _ = props.pages([0, 12, 1, 0])
    profile = {"image": [(batch, 1, 128, 128) for batch in (1, 3, 3)]}
    quick = trtlab.Settings(optimization_level=1)
    plan = trtlab.build(onnx_nms(0.5, 0.45), profiles=[profile], settings=quick)
    blocks, shapes = [], {}

    def allocate(size):
        blocks.append(cuda().mem_alloc(size))
        return int(blocks[-1])

    allocator = make_allocator(allocate, shapes)
    with trtlab.Runner(plan) as runner, on_gpu():
        for image in images[:, None]:
            expected = trtlab.Reference(onnx_nms(0.5, 0.45))(image)["selected"]
            with runner.staged(image):
                assert runner.context.set_output_allocator("selected", allocator)
                runner.upload()
                runner.compute()
            assert shapes == {"selected": expected.shape}
        assert len(blocks) <= 2
        for block in blocks:
            block.free()
