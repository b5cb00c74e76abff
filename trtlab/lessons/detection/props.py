"""The digit detector, its test pages, and the post-processing nodes that lesson 19 adds to it."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from trtlab.samples.arrays import Array
from trtlab.zoo.boxes import nms as nms
from trtlab.zoo.scenes import DETECTOR, pages as pages
from trtlab.zoo.small_models import Sketch, make_model

PADDED = ("top_boxes", "top_scores", "top_labels", "count")


def after_detector(net: Sketch, outputs: Sequence[str]) -> onnx.ModelProto:
    """Return the detector with the nodes of `net` appended, and with `outputs` as its outputs.

    The new nodes can read the detector's tensors "boxes", "scores" and "labels".
    """
    model, added = onnx.load(DETECTOR), make_model(net.nodes, {}, {}, net.weights).graph
    model.graph.node.extend(added.node)
    model.graph.initializer.extend(added.initializer)
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    known = {value.name: value for value in (*inferred.value_info, *inferred.output)}
    del model.graph.output[:]
    for name in outputs:
        first = known[name].type.tensor_type.shape.dim[0]
        first.dim_param = "batch" if name in PADDED else "found"
        model.graph.output.append(known[name])
    return model


def _add_top_k(net: Sketch, scores: str, count: int, name: str) -> tuple[str, str]:
    """Add a TopK node, and return the names of its outputs: the top scores and their indices.

    The node is made by hand because `Sketch.add` supports only one output.
    """
    net.weights[f"{name}.k"] = np.array([count], np.int64)
    outputs = name, f"{name}_at"
    net.nodes.append(helper.make_node("TopK", [scores, f"{name}.k"], outputs, f"{name}_node"))
    return outputs


def _axis(n: int) -> Array:
    return np.array([n], np.int64)


def _padded_model(net: Sketch, places: str) -> onnx.ModelProto:
    """Return the detector with the outputs in PADDED, given the indices of "top_scores".

    The added nodes gather the boxes and labels at `places`, and count the scores above 0.
    """
    rows = net.add("Unsqueeze", places, _axis(2))
    net.add("GatherND", "boxes", rows, batch_dims=1, name="top_boxes")
    net.add("GatherND", "labels", rows, batch_dims=1, name="top_labels")
    real = net.add("Greater", "top_scores", np.zeros(1, np.float32))
    ones = net.add("Cast", real, to=TensorProto.INT32)
    net.add("ReduceSum", ones, _axis(1), keepdims=0, name="count")
    return after_detector(net, PADDED)


def keep_top(net: Sketch, scores: str, rows: int) -> onnx.ModelProto:
    """Return the detector, followed by `net` and a TopK that keeps `rows` boxes for each page.

    `scores` names the tensor to rank the boxes by. The outputs are "top_boxes", "top_scores",
    "top_labels" and "count". The count is the number of scores above 0; later rows are padding.
    """
    return _padded_model(net, _add_top_k(net, scores, rows, "top_scores")[1])


def _add_iou_table(net: Sketch) -> str:
    """Add nodes for the IoU of every pair of boxes on a page, and return their output's name."""
    edges = [net.add("Gather", "boxes", _axis(n), axis=2) for n in range(4)]
    transposed = [net.add("Transpose", edge, perm=[0, 2, 1]) for edge in edges]
    starts = [net.add("Max", edges[n], transposed[n]) for n in (0, 1)]
    ends = [net.add("Min", edges[n], transposed[n]) for n in (2, 3)]
    shared = net.add("Mul", *(net.add("Relu", net.add("Sub", ends[n], starts[n])) for n in (0, 1)))
    area = net.add("Mul", *(net.add("Sub", edges[n + 2], edges[n]) for n in (0, 1)))
    both = net.add("Add", area, net.add("Transpose", area, perm=[0, 2, 1]))
    return net.add("Div", shared, net.add("Sub", both, shared))


def unrolled_nms(rows: int, min_score: float, max_iou: float) -> onnx.ModelProto:
    """Return the detector with NMS written as ordinary nodes, without NonMaxSuppression.

    The loop of `nms` is unrolled into `rows` rounds. Each round takes the best remaining box, and
    sets the scores of the boxes that overlap it by more than `max_iou` to 0. The outputs are padded
    to `rows` boxes for each page, as in `keep_top`.
    """
    net = Sketch()
    apart = net.add("Not", net.add("Greater", _add_iou_table(net), np.array([max_iou], np.float32)))
    keep_mask = net.add("Cast", apart, to=TensorProto.FLOAT)
    passed = net.add("Greater", "scores", np.array([min_score], np.float32))
    waiting = net.add("Mul", "scores", net.add("Cast", passed, to=TensorProto.FLOAT))
    rounds = []
    for n in range(rows):
        rounds.append(_add_top_k(net, waiting, 1, f"best{n}"))
        if n < rows - 1:
            # A box overlaps itself, so this also sets the best box's own score to 0.
            others = net.add("GatherND", keep_mask, rounds[-1][1], batch_dims=1)
            waiting = net.add("Mul", waiting, others)
    scores, places = zip(*rounds, strict=True)
    net.add("Concat", *scores, axis=1, name="top_scores")
    return _padded_model(net, net.add("Concat", *places, axis=1))
