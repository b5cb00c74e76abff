"""SmolLM2-135M-Instruct as an ONNX graph with a KV cache, written from its published weights.

A decoding step is a chain of tiny kernels, so its time depends mostly on how many there are. The
graph is arranged so that TensorRT needs few of them.
"""

from collections.abc import Mapping

import ml_dtypes  # noqa: F401 (it lets NumPy read the BF16 weights)
import numpy as np
import onnx

from trtlab.samples.arrays import Array
from trtlab.zoo.pretrained import downloaded
from trtlab.zoo.small_models import Sketch, make_model

BLOCKS, HEADS, KV_HEADS, HEAD_WIDTH = 30, 9, 3, 64
GROUP = HEADS // KV_HEADS
"""The number of query heads that share each key and value head."""
ROW = (BLOCKS * 2 * KV_HEADS, HEAD_WIDTH)
"""The shape of one token's row in the cache: each block's key heads, then its value heads."""
POSITIONS, ROPE_BASE, EPSILON = 8192, 100_000, 1e-5
_MASKED = -30_000
"""Added to a hidden token's attention score. The sum still fits in FP16."""
_HEADROOM = 16
"""Divides the products that come before their norm. They reach 57,000, near FP16's limit."""


def load_weights() -> dict[str, Array]:
    """Return the BF16 weights by name. Raises UnavailableError if they are not downloaded."""
    from safetensors import safe_open

    with safe_open(downloaded("smollm", "model.safetensors"), "numpy") as stored:
        return {name: stored.get_tensor(name) for name in list(stored.keys())}


def _ints(*values: int) -> Array:
    return np.array(values, np.int64)


def _regroup(weight: Array) -> Array:
    """Reorder the query heads in a matrix's rows, from (KV head, member) to (member, KV head)."""
    return weight.reshape(KV_HEADS, GROUP, HEAD_WIDTH, -1).swapaxes(0, 1).reshape(weight.shape)


class _Writer(Sketch):
    """Writes the nodes of a decoder. The rotary tables and the mask are shared by all blocks."""

    def __init__(self, dtype: str) -> None:
        super().__init__()
        self.dtype = dtype
        self.new_rows: list[str] = []
        rates = float(ROPE_BASE) ** -np.linspace(0, 1, HEAD_WIDTH // 2, endpoint=False)
        angles = np.arange(POSITIONS)[:, None, None] * rates
        cos, sin = np.cos(angles), np.sin(angles)
        self.cos = self.add("Gather", np.dstack([cos, cos]).astype(dtype), "position_ids")
        self.sin = self.add("Gather", np.dstack([-sin, sin]).astype(dtype), "position_ids")
        shown, hidden = np.array([[[0]], [[_MASKED]]], dtype)
        mask = self.add("Unsqueeze", self.add("Where", "attention_mask", shown, hidden), _ints(1))
        mask = self.add("Flatten", self.add("Concat", *[mask] * GROUP, axis=1), axis=2)
        self.mask = self.add("Unsqueeze", mask, _ints(0, 1))

    def cut(self, x: str, start: int, end: int, axis: int = 1) -> str:
        return self.add("Slice", x, _ints(start), _ints(end), _ints(axis))

    def cast(self, x: str, dtype: str, name: str = "") -> str:
        to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add("Cast", x, to=to, name=name)

    def linear(self, x: str, *weights: Array) -> str:
        """Multiply by several matrices in one product, whose results are side by side."""
        return self.add("Gemm", x, np.vstack(weights).astype(self.dtype), transB=1)

    def root_mean_square(self, x: str) -> str:
        """Add the divisor of an RMSNorm. `x` must be FP32, because the squares overflow FP16."""
        mean = self.add("ReduceMean", self.add("Mul", x, x), axes=[1])
        return self.add("Sqrt", self.add("Add", mean, np.array([[EPSILON]], np.float32)))

    def norm(self, x: str, gain: Array) -> str:
        x = self.cast(x, "float32")
        normed = self.add("Div", x, self.root_mean_square(x))
        return self.cast(self.add("Mul", normed, gain[None].astype(np.float32)), self.dtype)

    def rotate(self, x: str) -> str:
        """Add the rotary position embedding (RoPE) of a (tokens, heads, width) tensor."""
        half = HEAD_WIDTH // 2
        halves = self.cut(x, half, HEAD_WIDTH, axis=2), self.cut(x, 0, half, axis=2)
        swapped = self.add("Mul", self.add("Concat", *halves, axis=2), self.sin)
        return self.add("Add", self.add("Mul", x, self.cos), swapped)

    def attend(self, x: str, block: int, q: Array, k: Array, v: Array, o: Array) -> str:
        """Add a block's attention over the cache and the new tokens."""
        qkv = self.linear(x, _regroup(q) / np.sqrt(HEAD_WIDTH), k, v)
        qkv = self.add("Reshape", qkv, _ints(-1, HEADS + 2 * KV_HEADS, HEAD_WIDTH))
        qk = self.rotate(self.cut(qkv, 0, HEADS + KV_HEADS))
        keys = self.cut(qk, HEADS, HEADS + KV_HEADS)
        values = self.cut(qkv, HEADS + KV_HEADS, HEADS + 2 * KV_HEADS)
        self.new_rows += [keys, values]
        old = self.cut("cache", block * 2 * KV_HEADS, (block + 1) * 2 * KV_HEADS)
        rows = self.add("Concat", old, self.add("Concat", keys, values, axis=1), axis=0)

        def by_head(x: str, *last_axes: int) -> str:
            x = self.add("Reshape", x, _ints(1, -1, KV_HEADS, HEAD_WIDTH))
            return self.add("Transpose", x, perm=[0, 2, *last_axes])

        # The queries of a group are treated as extra tokens, so no key or value is repeated.
        queries = by_head(self.cut(qk, 0, HEADS), 1, 3)
        scores = self.add("MatMul", queries, by_head(self.cut(rows, 0, KV_HEADS), 3, 1))
        scores = self.cast(self.add("Add", scores, self.mask), "float32")
        shares = self.cast(self.add("Softmax", scores, axis=3), self.dtype)
        mixed = self.add("MatMul", shares, by_head(self.cut(rows, KV_HEADS, 2 * KV_HEADS), 1, 3))
        mixed = self.add("Transpose", mixed, perm=[0, 2, 1, 3])
        mixed = self.add("Reshape", mixed, _ints(-1, HEADS * HEAD_WIDTH))
        return self.linear(mixed, _regroup(o.T).T)

    def feed_forward(self, x: str, gain: Array, gate: Array, up: Array, down: Array) -> str:
        """Add a block's second RMSNorm and its feed-forward layers.

        The norm divides after the product, and not before, so it shares the activation's kernel.
        """
        both = self.cast(self.linear(x, np.vstack([gate, up]) * gain / _HEADROOM), "float32")
        root = self.root_mean_square(self.cast(x, "float32"))
        scale = self.add("Div", np.array([[_HEADROOM]], np.float32), root)
        size = len(gate)
        gates, ups = (self.add("Mul", self.cut(both, n, n + size), scale) for n in (0, size))
        silu = self.add("Mul", gates, self.add("Sigmoid", gates))
        return self.linear(self.cast(self.add("Mul", silu, ups), self.dtype), down)


def decoder(dtype: str, weights: Mapping[str, Array] | None = None) -> onnx.ModelProto:
    """Return the model, with weights and a cache of `dtype`, which is "float32" or "float16".

    It takes new tokens, their positions, a mask and a cache with any number of slots. It returns
    the logits after the last token, and the new tokens' rows for the cache. `weights` replaces the
    published weights, and may have fewer blocks.
    """
    weights = weights or load_weights()
    net, embeddings = _Writer(dtype), weights["model.embed_tokens.weight"]
    net.weights["embeddings"] = embeddings.astype(dtype)
    x = net.add("Gather", "embeddings", "input_ids")
    blocks = sum(name.endswith("q_proj.weight") for name in weights)
    for block in range(blocks):
        prefix = f"model.layers.{block}."
        own = {n.split(".")[-2]: w.astype(np.float32) for n, w in weights.items() if prefix in n}
        normed = net.norm(x, own["input_layernorm"])
        x = net.add("Add", x, net.attend(normed, block, *(own[f"{n}_proj"] for n in "qkvo")))
        names = "post_attention_layernorm", "gate_proj", "up_proj", "down_proj"
        x = net.add("Add", x, net.feed_forward(x, *(own[name] for name in names)))
    last = net.norm(net.cut(x, -1, 2**31 - 1, axis=0), weights["model.norm.weight"])
    net.cast(net.add("Gemm", last, "embeddings", transB=1), "float32", name="logits")
    net.add("Concat", *net.new_rows, axis=1, name="new_rows")
    row = blocks * 2 * KV_HEADS, HEAD_WIDTH
    return make_model(
        net.nodes,
        {
            "input_ids": ("int32", ["tokens"]),
            "position_ids": ("int32", ["tokens"]),
            "attention_mask": ("bool", ["tokens", "slots_and_tokens"]),
            "cache": (dtype, ["slots", *row]),
        },
        {"logits": ("float32", [1, len(embeddings)]), "new_rows": (dtype, ["tokens", *row])},
        net.weights,
    )
