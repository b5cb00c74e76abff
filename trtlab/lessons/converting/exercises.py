"""The exercises of lesson 23: solutions, test cases, hints and feedback on common mistakes."""

from collections.abc import Mapping
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtlab.course.cases import Case, Function, any_values, generated, given
from trtlab.course.exercise import Exercise
from trtlab.zoo.small_models import make_model


def calibration_arrays(
    graph: onnx.GraphProto, batches: list[dict[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Join a calibrator's batches along the first axis, into one array for each input of `graph`.

    Each array must have its input's type. Leave out any array that is not one of the inputs.
    """
    import onnx

    arrays = {}
    for value in graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        arrays[value.name] = np.concatenate([batch[value.name] for batch in batches]).astype(dtype)
    return arrays


def failing_rows(got: np.ndarray, expected: np.ndarray, limit: float) -> list[int]:
    """Return, in order, the rows whose cosine similarity to `expected`'s row is below `limit`.

    The rows are not normalized. A row of `got` also fails if it is all zeros, or has a NaN or inf.
    """
    lengths = np.linalg.norm(got, axis=1) * np.linalg.norm(expected, axis=1)
    with np.errstate(invalid="ignore"):
        cosines = (got * expected).sum(axis=1) / lengths
    return [row for row, cosine in enumerate(cosines) if not cosine >= limit]


def clamp_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make the tensors of the float32 Constant nodes fit in FP16, and return the model.

    Replace each value above 65,504 by 10,000, and each value below -65,504 by -10,000. Change no
    other value, type or shape. A Constant node that has no `value` attribute stays as it is.
    """
    from onnx import TensorProto, numpy_helper

    for node in model.graph.node:
        for attribute in node.attribute:
            if node.op_type == "Constant" and attribute.t.data_type == TensorProto.FLOAT:
                values = numpy_helper.to_array(attribute.t).copy()
                values[values > 65504] = 10_000
                values[values < -65504] = -10_000
                attribute.t.CopyFrom(numpy_helper.from_array(values))
    return model


def _describe(arrays: object) -> object:
    """Return each array's type and values, so that a wrong type is a wrong result."""
    if not isinstance(arrays, Mapping):
        return arrays
    return {
        name: f"{x.dtype} {x.tolist()}" if isinstance(x, np.ndarray) else x
        for name, x in arrays.items()
    }


def _batches_case(inputs: dict[str, str], batches: list[dict[str, np.ndarray]]) -> Case:
    def observe(answer: Function) -> object:
        declared = {name: (dtype, ("batch", 2)) for name, dtype in inputs.items()}
        copies = [{name: x.copy() for name, x in batch.items()} for batch in batches]
        return _describe(answer(make_model([], declared, {}).graph, copies))

    takes = ", ".join(f"{name} ({dtype})" for name, dtype in inputs.items())
    holds = ", ".join(f"{name} ({x.dtype})" for name, x in batches[0].items())
    sizes = [len(next(iter(batch.values()))) for batch in batches]
    return Case(f"a graph that takes {takes}, and batches of {sizes} rows with {holds}", observe)


def _batches_cases() -> list[Case]:
    def batches(sizes: list[int], **types: str) -> list[dict[str, np.ndarray]]:
        return [
            {
                name: np.reshape(random.sample(range(99), 2 * size), (size, 2)).astype(dtype)
                for name, dtype in types.items()
            }
            for size in sizes
        ]

    random = Random(0)
    return [
        _batches_case({"ids": "int64"}, batches([1, 1], ids="int64")),
        _batches_case({"ids": "int64"}, batches([2, 2, 1], ids="int32")),
        _batches_case({"image": "float32"}, batches([2], label="int64", image="float64")),
        _batches_case(
            {"x": "float16", "mask": "bool", "ids": "int32"},
            batches([1, 3], ids="int64", extra="int32", x="float32", mask="int32"),
        ),
    ]


def _any_rows(random: Random, size: int) -> Case:
    width = random.randint(2, 5)
    expected = any_values(random, size, width)
    expected[:, 0] = np.abs(expected).max() / 2 or 1
    noise = np.reshape([random.gauss(0, 0.3) for _ in range(expected.size)], expected.shape)
    got = (expected + noise * expected[:, :1]) * random.choice([0.01, 1, 50])
    for row in got:
        if (fault := random.randrange(10)) == 0:
            row[:] = 0
        elif fault == 1:
            row[random.randrange(width)] = random.choice([np.nan, np.inf, -np.inf])
        elif fault == 2:
            row *= -1
    return given(got, expected, random.choice([0.5, 0.9, 0.95, 0.99]))


def _constants_case(description: str, *nodes: tuple[str, dict[str, Any]]) -> Case:
    """Return a case with a model of these nodes, each given as its operator and its attributes."""

    def stored(attribute: onnx.AttributeProto) -> str:
        value = helper.get_attribute_value(attribute)
        if not isinstance(value, onnx.TensorProto):
            return f"{attribute.name}={value}"
        array = numpy_helper.to_array(value)
        return f"{array.dtype} {array.tolist()}"

    def observe(answer: Function) -> object:
        made = [
            helper.make_node(op, [] if op == "Constant" else ["x"], [f"y{n}"], **attributes)
            for n, (op, attributes) in enumerate(nodes)
        ]
        result = answer(make_model(made, {"x": ("int64", [1])}, {}))
        if not isinstance(result, onnx.ModelProto):
            return result
        return [stored(attribute) for node in result.graph.node for attribute in node.attribute]

    return Case(description, observe)


def _constants_cases() -> list[Case]:
    def holding(values: Any, dtype: str = "float32", op: str = "Constant") -> tuple[str, Any]:
        return op, {"value": numpy_helper.from_array(np.array(values, dtype))}

    edges = [[65504, 65504.5, -65504, -65504.5], [20_000, -20_000, np.inf, -np.inf]]
    return [
        _constants_case("a Constant of -3.4e38", holding(-3.4e38)),
        _constants_case("Constants of [1e9, 0.5] and [-1e9]", holding([1e9, 0.5]), holding([-1e9])),
        _constants_case(f"a Constant of {edges}", holding(edges)),
        _constants_case(
            "an int64 Constant of [2147483647], which ends a Slice, and a float64 one of [1e9]",
            holding([2**31 - 1], "int64"),
            holding([1e9], "float64"),
        ),
        _constants_case(
            "a Constant with `value_int`, a Cast, a ConstantOfShape of [1e9], and a Constant of []",
            ("Constant", {"value_int": 70_000}),
            ("Cast", {"to": 1}),
            holding([1e9], op="ConstantOfShape"),
            holding([]),
        ),
    ]


CALIBRATION_ARRAYS = Exercise(
    calibration_arrays,
    _batches_cases,
    "Loop over `graph.input`. For each name, collect that array from every batch, and use "
    "`np.concatenate` and `astype`.",
    {
        ".astype(dtype) =>": "ONNX Runtime refuses an array of another type than the input's. "
        "Convert each array with `astype`.",
        "in batches]) => in batches[:1]])": "That is only the first batch. Join all of them.",
        "arrays = {} => arrays = {n: np.vstack([b[n] for b in batches]) for n in batches[0]}": (
            "Model Optimizer refuses a file with an extra array. Take the names from the graph."
        ),
    },
)
FAILING_ROWS = Exercise(
    failing_rows,
    lambda: [
        given(np.array([[1.0, 0], [1, 0]]), np.array([[1.0, 0], [0, 1]]), 0.99),
        given(np.array([[30.0, 0], [0.3, 0.4]]), np.array([[3.0, 4], [3, 4]]), 0.9),
        given(np.array([[np.nan, 1], [0, 1], [0, 0], [np.inf, 1]]), np.ones((4, 2)), 0.5),
        given(np.array([[2.0, 0], [2, 1]]), np.array([[1.0, 0], [1, 0]]), 1.0),
        *generated(_any_rows),
    ],
    "The cosine is the sum of the two rows' products, divided by both of their lengths. Every "
    "comparison with NaN is false, so ask which rows pass, and return the others.",
    {
        "not cosine >= limit => cosine < limit": "`NaN < limit` is false, so this check passes a "
        "broken model. Write `not cosine >= limit`.",
        " / lengths =>": "Divide by both rows' lengths, from `np.linalg.norm(x, axis=1)`.",
        ">= limit => > limit": "A cosine equal to `limit` is not below it, so that row passes.",
    },
)
CLAMP_CONSTANTS = Exercise(
    clamp_constants,
    _constants_cases,
    "Look at each attribute of each Constant node, and test `attribute.t.data_type`. Edit a copy "
    "of `to_array(attribute.t)`, and put it back with `attribute.t.CopyFrom(from_array(values))`.",
    {
        "== TensorProto.FLOAT => in (1, 7, 11)": "Change only the float32 tensors. A huge integer "
        "often means 'to the end' in a Slice.",
        "from_array(values) => from_array(np.asarray(values.clip(-1e4, 1e4)))": "A value such as "
        "20,000 fits in FP16, so keep it. Replace only those beyond 65,504.",
        "values[values > 65504] = 10_000 => pass": "Large positive values overflow too.",
        "65504] => 65503.9]": "FP16 can hold 65,504 and -65,504 themselves, so keep them.",
        'node.op_type == "Constant" and  =>': "Change only the nodes whose `op_type` is Constant.",
        "from_array(values) => from_array(values.astype(np.float16))": "Keep the tensor in "
        "float32, as the rest of the graph is. Model Optimizer will convert it.",
    },
)
