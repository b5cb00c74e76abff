"""The exercises of lesson 22: solutions, test cases, hints and feedback on common mistakes."""

from random import Random
from typing import Any

import numpy as np
import onnx

from trtlab.builder.parse import parse
from trtlab.course.cases import Case, Function, generated, given
from trtlab.course.exercise import Exercise
from trtlab.course.tensorrt_objects import shapes_in, trt
from trtlab.machine.log import listening
from trtlab.zoo.small_models import Declared, Sketch, make_model


def padded_positions(mask: np.ndarray) -> np.ndarray:
    """Return position_ids for a batch. In `mask`, a row has 1 for a token and 0 for padding.

    Each row's tokens count up from 0, and skip any padding, wherever it is. Padding gets 0.
    """
    return (mask.cumsum(axis=1) - 1) * mask  # type: ignore[no-any-return]


def bytes_a_token(model: onnx.ModelProto) -> int:
    """How many bytes one token adds to the KV cache of an exported model, at batch size 1.

    The cache is every input whose name starts with "past". Each has its own element type, and the
    shape (batch, heads, tokens, width). Its batch and tokens axes may be dynamic or fixed.
    """
    import onnx

    total = 0
    for value in model.graph.input:
        if value.name.startswith("past"):
            tensor = value.type.tensor_type
            _, heads, _, width = (axis.dim_value for axis in tensor.shape.dim)
            total += heads * width * onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
    return total


def decode_profile(
    builder: "trt.Builder", network: "trt.INetworkDefinition", slots: int
) -> "trt.IOptimizationProfile":
    """Return a profile with min = opt = max, for one new token of one user, and a static cache.

    "attention_mask" is (batch, slots + tokens). An input whose name starts with "past" is (batch,
    heads, slots, width): read its heads and width from the network. Any other is (batch, tokens).
    """
    profile = builder.create_optimization_profile()
    for index in range(network.num_inputs):
        tensor = network.get_input(index)
        shape = [1, slots + 1 if tensor.name == "attention_mask" else 1]
        if tensor.name.startswith("past"):
            shape = [1, tensor.shape[1], slots, tensor.shape[3]]
        profile.set_shape(tensor.name, shape, shape, shape)
    return profile


def exported(inputs: Declared) -> onnx.ModelProto:
    """Return a model that has these inputs, as an exported decoder would, and only copies them."""
    net = Sketch()
    outputs = {net.add("Identity", name): declared for name, declared in inputs.items()}
    return make_model(net.nodes, inputs, outputs)


def _any_mask(random: Random, size: int) -> Case:
    rows = [random.choices([0, 1, 1], k=size) for _ in range(random.randint(1, 3))]
    return given(np.array(rows))


def _cache_case(blocks: list[tuple[str, int, int]], batch: int | str, tokens: int | str) -> Case:
    """Return a case with a key and a value input for each block's (type, heads, width)."""
    inputs: dict[str, Any] = {"input_ids": ("int64", [batch, "new"])}
    for block, (dtype, heads, width) in enumerate(blocks):
        for part in ("key", "value"):
            inputs[f"past_key_values.{block}.{part}"] = dtype, [batch, heads, tokens, width]
    inputs["mask_of_past"] = "float32", [batch, 1, "new", 16]
    listed = " and ".join(f"{dtype} {(batch, h, tokens, w)}" for dtype, h, w in blocks)
    return given(
        exported(inputs),
        called=f'a model with "input_ids", "mask_of_past", and a key and a value input of {listed}',
    )


def _profile_case(others: list[str], caches: dict[str, tuple[int, int]], slots: int) -> Case:
    """Return a case on a parsed network. `caches` gives each cache input's heads and width."""
    inputs: dict[str, Any] = {name: ("int32", ["batch", f"{name}_length"]) for name in others}
    inputs |= {name: ("float32", ["batch", h, "slots", w]) for name, (h, w) in caches.items()}
    parsed = parse(exported(inputs))

    def observe(answer: Function) -> Any:
        with listening():
            profile = answer(parsed.builder, parsed.network, slots)
        if not isinstance(profile, trt.IOptimizationProfile):
            return profile
        ranges = {name: shapes_in(profile, name) for name in inputs}
        return {name: r[0] if len(set(r)) == 1 else r for name, r in ranges.items()}

    listed = [*others, *(f"{name} (-1, {h}, -1, {w})" for name, (h, w) in caches.items())]
    return Case(f"slots={slots} and the inputs {', '.join(listed)}", observe)


PADDED_POSITIONS = Exercise(
    padded_positions,
    lambda: [
        given(np.array([[1, 1, 1, 1], [0, 0, 1, 1]])),
        given(np.array([[1, 1, 0, 0], [0, 1, 0, 1]])),
        *generated(_any_mask),
    ],
    "A running sum along each row, `cumsum`, counts the tokens so far. Then deal with the padding.",
    {
        "(mask.cumsum(axis=1) - 1) => np.arange(mask.shape[1])": "That counts the padding too. A "
        "row's first token has position 0, wherever it is.",
        " - 1) => )": "Positions start at 0, not at 1.",
        " * mask => ": "Padding must get 0. A position of -1 is outside the model's table.",
        "axis=1 => axis=0": "Count along each row, which is axis 1.",
    },
)
BYTES_A_TOKEN = Exercise(
    bytes_a_token,
    lambda: [
        _cache_case([("float16", 3, 64)], "batch", "tokens"),
        _cache_case([("float32", 8, 128)], "batch", "tokens"),
        _cache_case([("float16", 2, 32)], 4, 512),
        _cache_case([("float16", 4, 16), ("int8", 5, 80)], 1, "tokens"),
    ],
    "For each input, `type.tensor_type` has `elem_type` and `shape.dim`. An axis's size is its "
    "`dim_value`. Add up heads x width x the bytes of one element.",
    {
        "onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize => 2": "Not every cache "
        "is FP16. Use each input's `elem_type`.",
        "total += => total += 2 *": "Keys and values are separate inputs here, so don't double.",
        "total += => total =": "Add up all of the cache's inputs.",
        'value.name.startswith("past") => "past" in value.name': 'The name must start with "past".',
    },
)
DECODE_PROFILE = Exercise(
    decode_profile,
    lambda: [
        _profile_case(["input_ids", "attention_mask"], {"past.key": (3, 64)}, 512),
        _profile_case(
            ["attention_mask", "adapter_ids", "position_ids"],
            {"past_k": (8, 96), "past_v": (2, 32)},
            100,
        ),
    ],
    "Loop over `network.get_input(index)`, up to `network.num_inputs`. Choose a shape by the "
    "tensor's `name`, and give it to `profile.set_shape` three times.",
    {
        "slots + 1 => slots": "The mask covers the cache and the new token, so it is one longer.",
        "slots, tensor => 1, tensor": "A static cache always has all of its slots.",
        "tensor.shape[1], slots, tensor.shape[3] => 3, slots, 64": "Models differ. Read the heads "
        "and the width from `tensor.shape`.",
    },
    ("builder",),
)
