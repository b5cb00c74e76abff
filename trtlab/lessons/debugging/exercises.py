"""The exercises of lesson 24: solutions, test cases, hints and feedback on common mistakes."""

from collections.abc import Mapping, Sequence
from random import Random

import numpy as np
import onnx
from onnx import helper

from trtlab.course.cases import Case, any_shape, any_values, generated, given
from trtlab.course.exercise import Exercise
from trtlab.zoo.small_models import make_model


def snr_db(reference: np.ndarray, values: np.ndarray) -> float:
    """Return the SNR of `values` in dB. The signal is `reference`, which is not all zeros.

    The arrays have the same shape, and may be int8. If they are equal, return infinity.
    """
    signal = reference.astype(np.float64)
    noise_power = np.mean((values - signal) ** 2)
    if noise_power == 0:
        return np.inf
    return float(10 * np.log10(np.mean(signal**2) / noise_power))


def coarse_tensors(model: onnx.ModelProto, max_step: float) -> list[str]:
    """Return the names of the activations that a QuantizeLinear rounds in steps above `max_step`.

    That node's first two inputs are the tensor and its scale, an initializer. Leave out the
    weights: they are initializers too, and may have a scale for each channel. Any order will do.
    """
    from onnx import numpy_helper

    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    names = []
    for node in model.graph.node:
        if node.op_type != "QuantizeLinear" or node.input[0] in stored:
            continue
        if stored[node.input[1]].max() > max_step:
            names.append(node.input[0])
    return names


def post_processing(model: onnx.ModelProto) -> list[str]:
    """Return the names of the nodes that are not a Conv, and whose results never reach a Conv.

    A result may reach a Conv through other nodes. Each node comes after those that it reads from.
    The names may be in any order.
    """
    needed_by_conv: set[str] = set()
    names = []
    for node in reversed(model.graph.node):
        if node.op_type == "Conv" or needed_by_conv.intersection(node.output):
            needed_by_conv.update(node.input)
        else:
            names.append(node.name)
    return names


def _same_names(got: object, expected: list[str], *_: object) -> bool:
    if not isinstance(got, list | tuple | set | frozenset):
        return False
    return all(isinstance(name, str) for name in got) and set(got) == set(expected)


def _any_pair(random: Random, size: int) -> Case:
    shape = any_shape(random, size)
    reference, noise = any_values(random, *shape), any_values(random, *shape)
    reference.flat[0] = reference.flat[0] or 1
    return given(reference, reference + noise * random.choice([0, 2**-6, 0.125, 1, 4]))


def _scales_case(scales: Mapping[str, Sequence[float]], max_step: float) -> Case:
    """Return a case whose model has a Q/DQ pair for each tensor. Those with two scales are weights.

    A tensor whose name ends in "bias" is a weight with one scale.
    """
    nodes, stored, inputs, outputs = [], {}, {}, {}
    for n, (name, steps) in enumerate(scales.items()):
        stored[f"s{n}"] = np.array(steps, np.float32).squeeze()
        if len(steps) > 1 or name.endswith("bias"):
            stored[name] = np.ones((1, 2), np.float32)
        else:
            inputs[name] = "float32", [1, 2]
        outputs[f"y{n}"] = "float32", [1, 2]
        stored[f"z{n}"] = np.zeros_like(stored[f"s{n}"], np.int8)
        shared = [f"s{n}", f"z{n}"]
        nodes += [
            helper.make_node("QuantizeLinear", [name, *shared], [f"q{n}"], f"quantize{n}"),
            helper.make_node("DequantizeLinear", [f"q{n}", *shared], [f"r{n}"], f"dequantize{n}"),
            helper.make_node("Relu", [f"r{n}"], [f"y{n}"], f"relu{n}"),
        ]
    listed = ", ".join(
        f"{name}{' (a weight)' * (name in stored)} {' and '.join(map(str, steps))}"
        for name, steps in scales.items()
    )
    model = make_model(nodes, inputs, outputs, stored)
    return given(model, max_step, called=f"{max_step=}, and the scales {listed}")


def _any_scales(random: Random, size: int) -> Case:
    steps = [2**-7, 0.125, 0.5, 1.0, 5.5]
    kinds = random.choices(["relu", "concat", "kernel", "bias"], k=min(size, 6))
    scales = {
        f"layer{n}.{kind}": random.choices(steps, k=1 + (kind == "kernel"))
        for n, kind in enumerate(kinds)
    }
    return _scales_case(scales, random.choice(steps))


def _graph_case(*lines: str) -> Case:
    """Return a case whose model has a node for each line, such as "a b = Split x"."""
    nodes, read = [], set()
    for n, line in enumerate(lines):
        made, (op, *inputs) = (side.split() for side in line.split("="))
        read.update(inputs)
        nodes.append(helper.make_node(op, inputs + ["w"] * (op == "Conv"), made, f"node{n}"))
    image = "float32", (1, 1, 4, 4)
    outputs = {name: image for node in nodes for name in node.output if name not in read}
    model = make_model(nodes, {"x": image}, outputs, {"w": np.ones((1, 1, 1, 1), np.float32)})
    listed = "; ".join(f"node{n}: {line}" for n, line in enumerate(lines))
    return given(model, called=f"the model ({listed})")


def _any_graph(random: Random, size: int) -> Case:
    tensors, lines = ["x"], []
    for n in range(min(size, 8)):
        op = random.choice(["Conv", "Conv", "Relu", "Sigmoid", "Add", "Split"])
        made = [f"t{n}", f"u{n}"][: 1 + (op == "Split")]
        inputs = random.choices(tensors[-3:], k=1 + (op == "Add"))
        lines.append(" ".join([*made, "=", op, *inputs]))
        tensors += made
    return _graph_case(*lines)


SNR_DB = Exercise(
    snr_db,
    lambda: [
        given(np.array([10.0, 10.0]), np.array([11.0, 9.0])),
        given(np.array([3.0, 4.0]), np.array([0.0, 0.0])),
        given(np.array([1.0, 2.0]), np.array([1.0, 2.0])),
        given(np.array([100, -100], np.int8), np.array([-100, -90], np.int8)),
        *generated(_any_pair),
    ],
    "Convert to float first. The noise is `values - reference`, and a power is a mean of squares.",
    {
        "10 * => 20 *": "The factor is 20 for a ratio of amplitudes. These are powers, which are "
        "already squared, so it is 10.",
        "np.log10 => np.log": "Decibels use the logarithm to base 10, `np.log10`.",
        "np.mean(signal**2) => np.mean(values**2.0)": "The signal is the reference, and not the "
        "values that are being tested.",
        ".astype(np.float64) =>": "Differences and squares overflow in int8. Convert to float "
        "first.",
        "return np.inf => return 0.0": "With no noise the ratio is infinite. 0 dB means that the "
        "noise is as large as the signal.",
    },
)
COARSE_TENSORS = Exercise(
    coarse_tensors,
    lambda: [
        _scales_case({"features": [0.125], "joined": [5.5]}, 1.0),
        _scales_case({"boxes": [1.0], "joined": [5.5], "scores": [2.0]}, 1.0),
        _scales_case({"joined": [5.5], "kernel": [2.0, 3.0], "bias": [4.0]}, 1.0),
        *generated(_any_scales, 40),
    ],
    "Make a dict of `model.graph.initializer` by name. A QuantizeLinear's `node.input[0]` is the "
    "tensor, and `node.input[1]` is the name of its scale.",
    {
        " or node.input[0] in stored =>": "That includes weights. Skip a node whose first "
        "input is an initializer.",
        "> max_step => >= max_step": "A step that equals `max_step` is not above it.",
        ("(node.input[0]) => (node.name)", "(node.input[0]) => (node.output[0])"): (
            "Return the name of the tensor that is rounded, which is the node's first input."
        ),
        '"QuantizeLinear" or => "DequantizeLinear" or': "A DequantizeLinear reads the integers. "
        "The rounding is done by the QuantizeLinear before it.",
    },
    agree=_same_names,
)
POST_PROCESSING = Exercise(
    post_processing,
    lambda: [
        _graph_case("a = Conv x", "b = Relu a", "c = Conv b", "d = Sigmoid c"),
        _graph_case("a = Relu x", "b = Sigmoid a", "c = Conv b", "d = Relu c", "e = Add d b"),
        _graph_case("a = Conv x", "b = Sigmoid a", "c = Conv x", "d = Add b c"),
        _graph_case("a b = Split x", "c = Sigmoid a", "d = Conv b"),
        _graph_case("a = Relu x", "b = Sigmoid x", "c = Add a b", "d = Conv c"),
        *generated(_any_graph, 60),
    ],
    "Go through the nodes from last to first, and keep a set of the tensors that reach a Conv. "
    "If a node is a Conv or writes one of them, add its inputs to the set.",
    {
        "needed_by_conv.update(node.input) => needed_by_conv.update(node.input[:9 * "
        '(node.op_type == "Conv")])': "A result can also reach a Conv through other nodes. "
        "Follow the inputs of those nodes too.",
        "needed_by_conv.intersection(node.output) => needed_by_conv": "That returns only the nodes "
        "after the last Conv in the list. Another branch may have had its last Conv earlier.",
        "(node.output) => (node.output[:1])": "A node such as Split has several outputs, and any "
        "of them may reach a Conv.",
        "(node.input) => (node.input[:1])": "Follow every input of a node, and not only its first.",
        "names.append(node.name) => names.extend(node.output)": "Return the names of the nodes, "
        "and not of their outputs.",
    },
    agree=_same_names,
)
