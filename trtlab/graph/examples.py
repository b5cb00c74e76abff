"""Small models that the lessons make at run time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtlab.files.arrays import Array

Declared = Mapping[str, tuple[str, Sequence[int | str]]]
"""A (dtype, shape) for each tensor, by name."""


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Declared,
    outputs: Declared,
    weights: Mapping[str, Array] | None = None,
    opset: int = 17,
) -> onnx.ModelProto:
    """A model from its nodes, in a file version that every TensorRT from 8.6 on can read."""

    def declare(tensors: Declared) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in tensors.items()
        ]

    stored = [numpy_helper.from_array(np.asarray(w), name) for name, w in (weights or {}).items()]
    graph = helper.make_graph(nodes, "example", declare(inputs), declare(outputs), stored)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="trtlab")


class Sketch:
    """Collects nodes and weights, and names them."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, Array] = {}
        self._random = np.random.default_rng(0)

    def add(self, op: str, *inputs: str | Array, name: str = "", **attributes: Any) -> str:
        """Add a node and return its output's name. An array among the inputs becomes a weight."""
        name = name or f"{op.lower()}{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{name}.{n}" for n, x in enumerate(inputs)]
        self.weights |= {n: x for n, x in zip(names, inputs, strict=True) if not isinstance(x, str)}
        self.nodes.append(helper.make_node(op, names, [name], name=f"{name}_node", **attributes))
        return name

    def noise(self, *shape: int) -> Array:
        """Random weights, scaled so that a product with them keeps its size."""
        return np.asarray(self._random.standard_normal(shape) / np.sqrt(shape[0]), np.float32)


def encoder(layers: int = 2, width: int = 768, heads: int = 12) -> onnx.ModelProto:
    """A model with BERT's inputs and BERT's kinds of layer, and random weights."""
    net = Sketch()

    def dense(x: str, before: int, after: int) -> str:
        return net.add("MatMul", x, net.noise(before, after))

    def normalize(x: str, shortcut: str) -> str:
        gain, shift = np.ones(width, np.float32), np.zeros(width, np.float32)
        return net.add("LayerNormalization", net.add("Add", x, shortcut), gain, shift, axis=-1)

    def split_heads(x: str, order: list[int]) -> str:
        shape = np.array([0, 0, heads, width // heads], np.int64)
        return net.add("Transpose", net.add("Reshape", dense(x, width, width), shape), perm=order)

    words = net.add("Gather", net.noise(1000, width), "input_ids")
    x = normalize(words, net.add("Gather", net.noise(2, width), "token_type_ids"))
    visible = net.add("Cast", "attention_mask", to=onnx.TensorProto.FLOAT)
    hidden = net.add("Mul", net.add("Sub", visible, np.array(1, "f4")), np.array(1e4, "f4"))
    mask = net.add("Unsqueeze", hidden, np.array([1, 2], np.int64))
    for _ in range(layers):
        scores = net.add("MatMul", split_heads(x, [0, 2, 1, 3]), split_heads(x, [0, 2, 3, 1]))
        scores = net.add("Mul", scores, np.array((width // heads) ** -0.5, "f4"))
        attention = net.add("Softmax", net.add("Add", scores, mask), axis=-1)
        mixed = net.add("MatMul", attention, split_heads(x, [0, 2, 1, 3]))
        mixed = net.add("Transpose", mixed, perm=[0, 2, 1, 3])
        mixed = net.add("Reshape", mixed, np.array([0, 0, width], np.int64))
        x = normalize(dense(mixed, width, width), x)
        x = normalize(dense(net.add("Relu", dense(x, width, 4 * width)), 4 * width, width), x)
    net.add("MatMul", x, net.noise(width, 2), name="logits")
    tokens = ("int64", ["batch", "sequence"])
    inputs = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), tokens)
    outputs: Declared = {"logits": ("float32", ["batch", "sequence", 2])}
    return make_model(net.nodes, inputs, outputs, net.weights)


def row_scorer() -> onnx.ModelProto:
    """The smallest useful model with two dynamic axes: each row's sum of squares."""
    net = Sketch()
    squares = net.add("Mul", "x", "x")
    net.add("ReduceSum", squares, np.array([1], np.int64), keepdims=0, name="score")
    inputs = {"x": ("float32", ["rows", "columns"])}
    return make_model(net.nodes, inputs, {"score": ("float32", ["rows"])}, net.weights)


def squared_relu() -> onnx.ModelProto:
    """A model with a home-made operator, which no TensorRT knows."""
    nodes = [
        helper.make_node("Add", ["x", "bias"], ["shifted"], name="shift"),
        helper.make_node(
            "SquaredRelu", ["shifted"], ["y"], name="activation", domain="com.example"
        ),
    ]
    row = ("float32", [1, 4])
    model = make_model(nodes, {"x": row}, {"y": row}, {"bias": np.ones(4, np.float32)})
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    return model


def frozen_classifier() -> onnx.ModelProto:
    """A model as an exporter traces it at batch 1: the 1 is in its input, output and Reshape."""
    net = Sketch()
    features = net.add("Conv", "image", net.noise(4, 1, 4, 4), strides=[4, 4], name="features")
    flat = net.add("Reshape", net.add("Relu", features), np.array([1, 196], np.int64), name="flat")
    net.add("MatMul", flat, net.noise(196, 10), name="logits")
    inputs, outputs = {"image": ("float32", [1, 1, 28, 28])}, {"logits": ("float32", [1, 10])}
    return make_model(net.nodes, inputs, outputs, net.weights)


def with_determinants() -> onnx.ModelProto:
    """A chain broken twice by Det, a standard operator that TensorRT lacks."""
    net = Sketch()
    x = net.add("Relu", net.add("MatMul", "x", net.noise(256, 256)))
    x = net.add("Det", net.add("Reshape", x, np.array([64, 64, 2, 2], np.int64)))
    x = net.add("Det", net.add("Reshape", x, np.array([64, 16, 2, 2], np.int64)))
    x = net.add("Tanh", net.add("MatMul", x, net.noise(16, 256)))
    net.add("MatMul", x, net.noise(256, 10), name="y")
    inputs, outputs = {"x": ("float32", [64, 256])}, {"y": ("float32", [64, 10])}
    return make_model(net.nodes, inputs, outputs, net.weights)


def pass_through(shape: Sequence[int | str]) -> onnx.ModelProto:
    """One ReLU from x to y."""
    node = helper.make_node("Relu", ["x"], ["y"])
    return make_model([node], {"x": ("float32", shape)}, {"y": ("float32", shape)})
