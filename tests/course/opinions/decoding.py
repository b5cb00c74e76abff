"""Second opinions on the exercises of lesson 22."""

import numpy as np

from tests.course.other_inputs import dims, pick, whole, word
from trtlab.builder.parse import parse
from trtlab.course.tensorrt_objects import shapes_in
from trtlab.graph.describe import describe
from trtlab.lessons.decoding.exercises import exported


def padded_positions(mask):
    positions = np.zeros(mask.shape, np.int32)
    for row, real in zip(positions, mask == 1, strict=True):
        row[real] = range(real.sum())
    return positions


def bytes_a_token(model):
    caches = [spec for spec in describe(model).inputs if spec.name[:4] == "past"]
    return sum(np.zeros(spec.shape[1::2], spec.dtype).nbytes for spec in caches)


def decode_profile(builder, network, slots):
    """By filling in the dynamic axes."""
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        length = slots if len(tensor.shape) == 4 else {"attention_mask": slots + 1}.get(tensor.name)
        sizes = iter([1, length or 1])
        shape = tuple(next(sizes) if size < 0 else size for size in tensor.shape)
        profile.set_shape(tensor.name, min=shape, opt=shape, max=shape)
    return profile


def _any_export(rng, types, sizes):
    inputs = {"attention_mask": ("int32", ["b", "all"]), word(rng): ("int32", ["b", "new"])}
    for n in range(whole(rng, 1, 4)):
        heads, width = dims(rng, 2, 40)
        shape = [pick(rng, "b", *sizes), heads, pick(rng, "old", *sizes), width]
        inputs[f"past{n}{word(rng)}"] = pick(rng, *types), shape
    return exported(inputs)


def _on_a_network(rng, function):
    parsed = parse(model := _any_export(rng, ["float32"], []))
    profile = function(parsed.builder, parsed.network, whole(rng, 2, 900))
    return [shapes_in(profile, value.name) for value in model.graph.input]


EQUIVALENT = {name: {"'past' => 'pas'"} for name in ("bytes_a_token", "decode_profile")}
INPUTS = {
    "padded_positions": lambda rng: (rng.integers(0, 2, dims(rng, 2, 7)),),
    "bytes_a_token": lambda rng: (_any_export(rng, ["float32", "float16", "int8"], [2, 7]),),
    "decode_profile": _on_a_network,
}
