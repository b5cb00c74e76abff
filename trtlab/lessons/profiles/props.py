"""A model to give many profiles."""

import numpy as np
import onnx

from trtlab.zoo.sketches import Sketch, make_model


def row_scorer() -> onnx.ModelProto:
    """The smallest useful model with two dynamic axes: each row's sum of squares."""
    net = Sketch()
    squares = net.add("Mul", "x", "x")
    net.add("ReduceSum", squares, np.array([1], np.int64), keepdims=0, name="score")
    inputs = {"x": ("float32", ["rows", "columns"])}
    return make_model(net.nodes, inputs, {"score": ("float32", ["rows"])}, net.weights)
