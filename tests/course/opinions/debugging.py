"""Second opinions on the exercises of lesson 24."""

import math

import numpy as np
import onnx_graphsurgeon as gs
from onnx import helper

from tests.course.other_inputs import pick, whole
from trtlab.zoo.small_models import Sketch, make_model


def snr_db(reference, values):
    signal, noise = (np.linalg.norm(x) for x in (reference * 1.0, reference * 1.0 - values))
    return 20 * math.log10(signal / noise) if noise else math.inf


def coarse_tensors(model, max_step):
    nodes = [node for node in gs.import_onnx(model).nodes if node.op == "QuantizeLinear"]
    pairs = [node.inputs[:2] for node in nodes if isinstance(node.inputs[0], gs.Variable)]
    return sorted(tensor.name for tensor, scale in pairs if float(scale.values) > max_step)


def post_processing(model):
    def reaches_conv(node):
        readers = [reader for tensor in node.outputs for reader in tensor.outputs]
        return node.op == "Conv" or any(map(reaches_conv, readers))

    return [node.name for node in gs.import_onnx(model).nodes if not reaches_conv(node)]


def _two_arrays(rng):
    reference = rng.integers(1, 120, (2, 5))
    values = reference - rng.integers(0, pick(rng, 1, 3, 100), (2, 5))
    dtype = pick(rng, np.int8, np.float32)
    return reference.astype(dtype), values.astype(dtype)


def _quantized(rng):
    net, x = Sketch(), "x"
    for _ in range(whole(rng, 1, 5)):
        for tensor, shape in ((x, ()), (np.ones((2, 2), np.float32), pick(rng, (), (2,)))):
            scale = np.asarray(rng.integers(1, 6, shape) / 2, np.float32)
            shared = scale, np.zeros(shape, np.int8)
            after = net.add("DequantizeLinear", net.add("QuantizeLinear", tensor, *shared), *shared)
            x = net.add("Relu", after) if tensor is x else net.add("MatMul", x, after)
    shape = "float32", [2, 2]
    return make_model(net.nodes, {"x": shape}, {x: shape}, net.weights), whole(rng, 0, 5) / 2


def _branching(rng):
    tensors, nodes = ["x"], []
    for n in range(whole(rng, 1, 10)):
        op = pick(rng, "Conv", "Tanh", "Add", "Split")
        inputs = [pick(rng, *tensors) for _ in range(1 + (op in ("Add", "Conv")))]
        outputs = [f"{letter}{n}" for letter in "ab"[: 1 + (op == "Split")]]
        nodes.append(helper.make_node(op, inputs, outputs, f"{op}_{n}"))
        tensors += outputs
    shape = "float32", [1, 1, 2, 2]
    return (make_model(nodes, {"x": shape}, {tensors[-1]: shape}),)


INPUTS = {"snr_db": _two_arrays, "coarse_tensors": _quantized, "post_processing": _branching}
EQUIVALENT = {
    "snr_db": {  # NumPy's division by 0 also gives infinity
        "if noise_power == 0: return np.inf => pass",
        "noise_power == 0 => noise_power <= 0",
        "0 => -1",
    },
    "coarse_tensors": {  # an activation has one scale
        "stored[node.input[1]].max() => stored[node.input[1]]",
        "stored[node.input[1]].max => stored[node.input[1]].min",
    },
}
ALLOWED = {"snr_db": {"np.float64 => np.float32"}}
