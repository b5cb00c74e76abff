"""Second opinions on the exercises of lesson 23."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.course.other_inputs import pick
from trtlab.zoo.small_models import make_model


class ComparedByNodes(str):
    """Passes a model's graph to an answer, and is equal to another with the same nodes.

    It is a str because `equal` leaves strings to their own `==`.
    """

    def __new__(cls, model):
        self = super().__new__(cls)
        self.graph = model.graph
        return self

    def __eq__(self, other):
        return self.graph.node == other.graph.node


def calibration_arrays(graph, batches):
    types = {x.name: x.type.tensor_type.elem_type for x in graph.input}
    return {
        name: np.array(
            [row for batch in batches for row in batch[name]],
            helper.tensor_dtype_to_np_dtype(types[name]),
        )
        for name in batches[0]
        if name in types
    }


def failing_rows(got, expected, limit):
    def passes(a, b):
        if not (np.isfinite(a).all() and a.any()):
            return False
        return a @ b / math.sqrt((a @ a) * (b @ b)) >= limit

    return np.flatnonzero([not passes(a, b) for a, b in zip(got, expected, strict=True)])


def clamp_constants(model):
    """With a new model, and tensors that store their values as a list."""
    fixed = onnx.load_from_string(model.SerializeToString())
    for node in fixed.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            x = numpy_helper.to_array(tensor := node.attribute[0].t)
            if x.dtype == np.float32:
                values = np.where(abs(x) > 65504, np.sign(x) * 1e4, x).ravel().tolist()
                tensor.CopyFrom(helper.make_tensor("new", tensor.data_type, x.shape, values))
    return fixed


def _batches(rng):
    inputs = {name: (pick(rng, "int64", "float32", "int8"), ["n", 3]) for name in "ab"}
    sizes = rng.integers(1, 4, rng.integers(1, 4))
    batches = [{name: rng.integers(0, 9, (size, 3)) for name in "cba"} for size in sizes]
    return make_model([], inputs, {}).graph, batches


def _rows(rng):
    expected = rng.normal(size=(6, 3))
    got = (expected + rng.normal(size=(6, 3)) * 0.4) * pick(rng, 0.1, 7)
    got[rng.integers(6)] = pick(rng, 0, np.nan, np.inf)
    got[0], expected[0] = (0, 4, 0), (0, 2, 0)
    return got, expected, pick(rng, 0.3, 0.9, 1.0)


def _constants(rng):
    def node():
        values = rng.choice([1, 3e4, 65504, 65504.25, 65505, 1e9], 3) * rng.choice([-1, 1], 3)
        tensor = numpy_helper.from_array(values.astype(pick(rng, "float32", "float32", "int64")))
        return helper.make_node(pick(rng, "Constant", "Constant", "Other"), [], ["y"], value=tensor)

    listed = helper.make_node("Constant", [], ["z"], value_ints=[70_000])
    return (ComparedByNodes(make_model([listed, *(node() for _ in range(4))], {}, {})),)


INPUTS = {"calibration_arrays": _batches, "failing_rows": _rows, "clamp_constants": _constants}
EQUIVALENT = {
    "failing_rows": {"np.errstate(invalid='ignore') => np.errstate()"},
    # No operator that sorts before Constant has a tensor as an attribute.
    "clamp_constants": {"node.op_type == 'Constant' => node.op_type <= 'Constant'"},
}
