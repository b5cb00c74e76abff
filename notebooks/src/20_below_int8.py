# %% [markdown]
# # 20 · Below INT8
#
# A model with 8 billion weights takes 16 GB in FP16, and your GPU has 12 GB. Its download page also
# offers BF16, FP8 and INT4. Which will fit? How much accuracy does each lose? And why do people who
# choose the smallest often find that it runs *slower*? A close look at the bits answers all three
# questions.
#
# **In 30 minutes you will:**
#
# - work out BF16, FP8 and INT4 bit by bit
# - measure the quantization error of each on a real layer's weights
# - build and time them, and see where they are no faster
# - learn which GPUs support each, and when to use other tools

# %%
import ml_dtypes  # gives NumPy the types that it lacks
import numpy as np
import onnx
from onnx.helper import make_node

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.formats import (
    available,
    charts,
    download,
    downloaded,
    figures,
    make_model,
    product,
    relative_error,
    round_trip,
    weights_of,
)

trtlab.begin("20_below_int8")

# %% [markdown]
# ## A float, bit by bit
#
# A floating-point number has three fields. The **sign** is one bit. The **exponent** selects a
# power of two, and the **mantissa** selects one of the evenly spaced steps between that power and
# the next. So more exponent bits give a wider **dynamic range**, and more mantissa bits give more
# **precision**. Each format divides its bits between the two in its own way.

# %%
figures.layouts(-3.3)

# %% [markdown]
# With $E$ bits of exponent and $M$ bits of mantissa, read each field as an integer. Then
#
# $$\text{value} = (-1)^{\text{sign}} \times \Big(1 + \frac{\text{mantissa}}{2^M}\Big) \times
# 2^{\,\text{exponent} - \text{bias}} \qquad \text{bias} = 2^{E-1} - 1$$
#
# The **exponent bias** lets the power be negative. Here is the picture's **BF16** row, whose bias
# is 127:

# %% tags=["nbval-check-output"]
code = 0b1_10000000_1010011
sign, exponent, mantissa = code >> 15, (code >> 7) & 0b11111111, code & 0b1111111
print(f"sign {sign}, exponent {exponent}, mantissa {mantissa}")
print("by hand:  ", (-1) ** sign * (1 + mantissa / 2**7) * 2.0 ** (exponent - 127))
print("ml_dtypes:", float(np.uint16(code).view(ml_dtypes.bfloat16)))

# %% [markdown]
# An exponent field of 0 is special. The "1 +" is dropped, and the power is the same as for a field
# of 1. These **subnormal** values go down to zero in even steps.
#
# TensorRT's **FP8** is the variant called **E4M3**: $E = 4$ and $M = 3$. It has no infinity. Seven
# ones after the sign bit mean NaN, and the code just below that is the largest value, 448.
#
# ### Exercise: decode an FP8 byte


# %%
def fp8_value(code: int) -> float:
    """Return the value of an E4M3 byte, 0 to 255. The value may be subnormal, but is not NaN."""
    ...


exercise("formats.fp8_value").check(fp8_value)

# %% [markdown]
# To convert a number to one of these formats, we round it as in lesson 08, except that the step
# size depends on the number. A few lines do that for any format, if we ignore overflow. We compare
# them with ml_dtypes on 100,000 values.

# %% tags=["nbval-check-output"]
BITS = {"fp16": (5, 10), "bf16": (8, 7), "fp8": (4, 3)}  # of exponent, and of mantissa


def nearest(x: np.ndarray, name: str) -> np.ndarray:
    bias, mantissa_bits = 2 ** (BITS[name][0] - 1) - 1, BITS[name][1]
    power = np.frexp(x)[1] - 1  # floor(log2 |x|)
    power = np.maximum(power, 1 - bias)  # the subnormals share the lowest power
    step = np.ldexp(np.float32(1), power - mantissa_bits)  # 2 ** (power - mantissa_bits)
    return np.rint(x / step) * step


values = np.geomspace(1e-9, 448, 100_000).astype(np.float32)
types = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp8": ml_dtypes.float8_e4m3fn}
for name, dtype in types.items():
    theirs = values.astype(dtype).astype(np.float32)
    print(name, "agrees on every value:", np.array_equal(nearest(values, name), theirs))

# %% [markdown]
# **Predict:** FP16 and BF16 both have 16 bits. Which can hold 70,000? Which can tell 257 from 256?
# Move the slider to each of them. Each tick is a value that the format can represent, and the dot
# is the nearest one.

# %%
figures.number_line_panel()

# %% [markdown]
# Only BF16 reaches 70,000, and only FP16 holds 257. BF16 is the top half of an FP32. It has the
# same dynamic range, so lesson 11's overflow doesn't happen, but its steps are eight times as large
# as FP16's. FP8 has just eight steps from each power of two to the next.
#
# ### Break it
#
# FP8 is a floating-point format. Can we simply cast to it, as we do to FP16?

# %% tags=["nbval-check-output"]
small, large = np.float32([0.0002, 0.0005, 0.0009]), np.float32([100, 300, 500])
for tensor in (small, large):
    print(tensor, "becomes", tensor.astype(ml_dtypes.float8_e4m3fn).astype(np.float32))

# %% [markdown]
# The small values **underflowed** to zero, 500 **overflowed** to NaN, and there was no warning. So
# FP8 needs a scale, as INT8 does. The scale maps maxRange to 448, and larger values are clipped.
# For activations, you find maxRange by calibration, as in lesson 10.


# %% tags=["nbval-check-output"]
def fp8_trip(x: np.ndarray, max_range: float) -> np.ndarray:
    scale = float(np.float16(max_range / 448))  # an FP16 graph keeps its scales in FP16
    return nearest(np.clip(x / scale, -448, 448), "fp8") * scale


for tensor in (small, large):
    print(tensor, "becomes", *(f"{value:.3g}" for value in fp8_trip(tensor, float(tensor.max()))))

# %% [markdown]
# With a scale for each, both tensors survive, with some rounding error. A scale shifts the dynamic
# range, but it can't make it wider.
#
# ### Exercise: quantize to FP8 in ONNX
#
# In a graph, FP8 is a Q/DQ pair, as INT8 is. The type of the zero point selects the format, so
# make it a 0 of the type `ml_dtypes.float8_e4m3fn`. Create the nodes with `make_node`, and the
# initializers with `onnx.numpy_helper.from_array(array, name)`.


# %%
def add_fp8_qdq(model: onnx.ModelProto, max_range: float) -> onnx.ModelProto:
    """Add an FP8 Q/DQ pair from the input "x" to the output "y", and return the model.

    The graph has no nodes yet. x and y are FP16, so the scale must be too. It must map `max_range`
    to FP8's largest value. The scale and the zero point can be scalar initializers.
    """
    ...


exercise("formats.add_fp8_qdq").check(add_fp8_qdq)

# %% [markdown]
# ## INT4, with block quantization
#
# Four bits hold the integers -8 to 7. We use -7 to 7, to stay symmetric. With so few steps, one
# large weight would make the steps too coarse for all the weights that share its scale. So **block
# quantization**, also called group quantization, splits each column of weights into **blocks**, and
# gives each block its own scale.
#
# Our layer is the digit model's `conv4`, arranged as a matrix with a column for each filter.


# %% tags=["nbval-check-output"]
def to_int4(w: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    blocks = w.reshape(-1, block, w.shape[1])  # (blocks in a column, block, columns)
    scales = (np.abs(blocks).max(axis=1) / 7).clip(min=1e-7).astype(np.float16)  # never 0
    steps = np.rint(blocks / scales[:, None]).clip(-7, 7)
    return steps.astype(np.int8).reshape(w.shape), scales


def int4_trip(w: np.ndarray, block: int) -> np.ndarray:
    steps, scales = to_int4(w, block)
    return steps * scales.astype(np.float32).repeat(block, axis=0)


layer = weights_of(trtlab.DIGIT_MODEL)["conv4.weight"].reshape(128, -1).T
steps, scales = to_int4(layer, block=128)
print("weights", steps.shape, "and scales", scales.shape)
print("the first column begins", steps[:8, 0])

# %%
figures.block_panel(layer, int4_trip)

# %% [markdown]
# The grey lines are each block's 15 levels. Make the blocks smaller: the levels move closer
# together where the weights are small, and the error falls. But each scale costs 16 bits, so with
# blocks of 4, this is really an 8-bit format. Blocks of 64 or 128 are usual, and TensorRT may
# refuse other sizes.
#
# With blocks of 128, the model that we began with takes 4.1 GB. In FP8 it takes 8 GB, which also
# fits. In BF16 it still takes 16 GB.
#
# ## The quantization error of real weights
#
# **Predict:** FP8 and INT8 both have 8 bits. With one scale for the whole layer (per-tensor
# quantization), which has the smaller error?


# %%
def losses(w: np.ndarray) -> dict[str, float]:
    largest = float(np.abs(w).max())
    trips = {
        "FP16": nearest(w, "fp16"),
        "BF16": nearest(w, "bf16"),
        "INT8, one scale": round_trip(w, largest),
        "INT8, a scale a column": round_trip(w, np.abs(w).max(axis=0)),
        "FP8, one scale": fp8_trip(w, largest),
        "INT4, one scale": int4_trip(w.reshape(-1, 1), w.size).reshape(w.shape),
        "INT4, a scale a column": int4_trip(w, len(w)),
        "INT4, blocks of 128": int4_trip(w, 128),
    }
    print(f"The largest weight is {largest / w.std():.0f} standard deviations from zero.")
    return {name: 100 * relative_error(kept, w) for name, kept in trips.items()}


charts.bars("The digit model's conv4", losses(layer), "relative error of the weights (%)", "NumPy")

# %% [markdown]
# INT8 does. These weights all have a similar size, so FP8 spends bits on a dynamic range that they
# don't use. A transformer (lesson 15) is different: it has **outliers**, a few values that are far
# larger than the rest. Here is a layer of Google's T5-small (Apache 2.0), which is a download of
# about 240 MB.

# %%
download("t5")

# %%
# %%needs t5
from safetensors import safe_open

with safe_open(downloaded("t5", "model.safetensors"), "np") as file:
    lost = losses(file.get_tensor("encoder.block.1.layer.1.DenseReluDense.wo.weight").T)
assert lost["FP8, one scale"] < lost["INT8, one scale"] and lost["INT4, one scale"] > 80
charts.bars("A layer of T5-small", lost, "relative error of the weights (%)", "NumPy")

# %% [markdown]
# With one scale, FP8 now wins. Its error has hardly changed, because a float's step size follows
# the size of the value. But INT8 with a scale for each column, which is lesson 08's per-channel
# quantization, is still better. FP8's real advantage is for activations, which get only one scale
# for each tensor.
#
# An integer format's step size is set by the largest value that shares its scale. With one scale,
# INT4 rounds nearly all of this layer to zero. With blocks, an outlier harms only its own block.
# Even then, INT4 has the largest error here, so check the whole *model's* outputs before you trust
# it.
#
# BF16's error of zero is not a mistake. T5's published weights are BF16 values that are stored as
# FP32. So BF16 loses nothing, and FP16 loses almost nothing.
#
# ## INT4 in TensorRT
#
# As always, the graph sets the precision. INT4 is used for **weight-only quantization**: the
# weights are stored in INT4, a single `DequantizeLinear` converts them to FP16 inside the kernel,
# and the multiplication is in FP16. TensorRT supports it for matrix multiplications, but not for
# convolutions.
#
# (The prop `make_model` only calls `make_graph` and `make_model` from `onnx.helper`.)

# %% tags=["nbval-check-output"]
nodes = [
    make_node("DequantizeLinear", ["steps", "scales"], ["w"], axis=0, block_size=128),
    make_node("MatMul", ["x", "w"], ["y"]),
]
stored = {"steps": steps.astype(ml_dtypes.int4), "scales": scales}
takes, gives = {"x": ("float16", (16, 1152))}, {"y": ("float16", (16, 128))}
graph = make_model(nodes, takes, gives, stored, opset=21)  # the first opset with INT4 and blocks
print("its first four bytes:", list(graph.graph.initializer[0].raw_data[:4]))
print("and the first row's: ", steps[0, :8])

# %% [markdown]
# Those four bytes hold those eight values, two in each byte. The build sets no precision flag,
# because in a strongly typed network (lesson 01), the graph's types decide. These formats need
# TensorRT 10 or later, or TensorRT-RTX.

# %%
# %%needs int4
trt, logger = trtlab.tensorrt(), trtlab.logger()
builder = trt.Builder(logger)
network = builder.create_network(trtlab.network_flags())  # STRONGLY_TYPED
parser = trt.OnnxParser(network, logger)
assert parser.parse(graph.SerializeToString())
plan = builder.build_serialized_network(network, builder.create_builder_config())
assert plan is not None, "The build failed. TensorRT has logged the reason above."

patches = np.random.default_rng(0).standard_normal((16, 1152)).astype(np.float16)
with trtlab.Runner(trtlab.Plan(bytes(plan))) as runner:
    got = runner(patches)["y"]
gap = relative_error(got, patches @ int4_trip(layer, 128))
assert gap < 0.01
print(f"The engine is {relative_error(got, patches @ layer):.1%} from the original layer,")
print(f"and {gap:.2%} from our INT4 by hand.")

# %% [markdown]
# The engine agrees with our NumPy version. So the error comes from the format, and you can predict
# it without a GPU. The prop `product` writes such a graph in each of the four formats:

# %% tags=["nbval-check-output"]
for name in ("fp16", "bf16", "fp8", "int4"):
    print(f"{name}:", ", ".join(node.op_type for node in product(name, layer, rows=1).graph.node))

# %% [markdown]
# ## Is it faster?
#
# That depends first on the GPU's generation. This table is from NVIDIA's support matrices for
# [TensorRT-RTX](https://docs.nvidia.com/deeplearning/tensorrt-rtx/latest/getting-started/support-matrix.html)
# and [Model Optimizer](https://nvidia.github.io/Model-Optimizer/guides/0_support_matrix.html). FP4
# is a 4-bit float, E2M1, with a scale for each small block.
#
# | Generation | For example | BF16 | INT4 weights | FP8 | FP4 |
# |:--|:--|:--|:--|:--|:--|
# | Turing | T4, RTX 20 series | no | no | no | no |
# | Ampere | A100, RTX 30 series | yes | yes | no | no |
# | Ada and Hopper | L4, RTX 40 series, H100 | yes | yes | yes | no |
# | Blackwell | B200, RTX 50 series | yes | yes | yes | yes |
#
# It also depends on the layer's bottleneck. With one row of input, as when a language model
# generates one token, each weight is read from memory and used once. The layer is then
# **memory-bound**. With thousands of rows, each weight is used thousands of times, and the layer is
# **compute-bound**.
#
# **Predict:** INT4 reads a quarter as many bytes as FP16, and does the same arithmetic. In which
# case can it be faster?
#
# We time one layer of 8,192 × 8,192 weights, a size that large language models have. Each engine
# must first agree with our NumPy version. A format that your GPU doesn't support is left out.


# %%
def by_hand(name: str, x: np.ndarray, w: np.ndarray) -> np.ndarray:
    if name == "int4":
        return nearest(x, "fp16") @ int4_trip(w, 128)
    if name == "fp8":  # both sides are quantized; none of our inputs reaches 7
        return fp8_trip(nearest(x, "fp16"), 7) @ fp8_trip(w, float(np.abs(w).max()))
    return nearest(x, name) @ nearest(w, name)


# %% tags=["words-vary"]
# %%needs bf16
random = np.random.default_rng(0)
x = random.standard_normal((2048, 8192), np.float32)
w = random.standard_normal((8192, 8192), np.float32) / 90  # so that y is about as large as x
exact, results = x[:1] @ w, []

for name in ["fp16", *filter(available, ["bf16", "fp8", "int4"])]:
    expected = by_hand(name, x[:1], w)
    for rows in (1, 2048):
        built = trtlab.build(product(name, w, rows, x_range=7), cache=False)  # too large to keep
        batch = x[:rows].astype(ml_dtypes.bfloat16 if name == "bf16" else np.float16)
        with trtlab.Runner(built) as runner:
            y = runner(batch)["y"][:1].astype(np.float32)
            assert relative_error(y, expected) < 0.01, f"{name} is not what we worked out"
            timing = trtlab.bench(runner, batch, duration_s=0.3, transfers=False)
        ms, error = timing.summary("compute").median, relative_error(y, exact)
        results.append(figures.Result(name, rows, ms, len(built.data), error))

figures.verdicts(results, timing.source)

# %% [markdown]
# The error is measured against the same product in FP32. The last column counts a speedup of under
# 10% as no gain. You can rely on the smaller plan, but not on a speedup:
#
# - **BF16** moves as many bytes as FP16, through the same hardware. Choose it for its dynamic
#   range.
# - **INT4** can be faster only when the layer is memory-bound. Dequantizing is extra work, so with
#   many rows it may be slower.
# - **FP8** halves the bytes, and the hardware can multiply it twice as fast. But the input must be
#   quantized first, and your TensorRT must have a good kernel for your GPU. NVIDIA doesn't list
#   Hopper for TensorRT-RTX, so our recording on an H100 doesn't show FP8 at its best.
#
# ### Why FP16 can be less accurate than BF16
#
# Look at FP16's two errors. In our recording, it is far more accurate than BF16 with one row, as
# its three extra mantissa bits promise. With 2,048 rows it is slightly *less* accurate than BF16,
# although we measured the same first row both times.
#
# Each output is a sum of 8,192 products. The running total is called the **accumulator**, and it
# has a type of its own. **Tensor Cores**, the GPU's units for matrix multiplication, always
# accumulate BF16 products in FP32. For FP16, TensorRT may choose a kernel with an FP16
# accumulator, which rounds the total after every 16 products.
#
# **Predict:** each of those 512 roundings is tiny. How much do they add up to?


# %% tags=["nbval-check-output"]
def accumulate(x: np.ndarray, w: np.ndarray, name: str, accumulator: type) -> np.ndarray:
    x, w, total = nearest(x, name), nearest(w, name), np.zeros(w.shape[1], accumulator)
    for k in range(0, len(w), 16):
        total = (total + x[k : k + 16] @ w[k : k + 16]).astype(accumulator)
    return nearest(total.astype(np.float32), name)


rng = np.random.default_rng(0)
row = rng.standard_normal(8192, np.float32)
columns = rng.standard_normal((8192, 1024), np.float32) / 90  # an eighth of the layer is enough
for name, accumulator in [("fp16", np.float32), ("fp16", np.float16), ("bf16", np.float32)]:
    off_by = relative_error(accumulate(row, columns, name, accumulator), row @ columns)
    print(f"{name} with a {accumulator.__name__} accumulator: error {off_by:.2%}")

# %% [markdown]
# Those are very close to the errors that we recorded on the GPU: 0.04% and 0.34% for FP16, and
# 0.29% for BF16. That is strong evidence that the engine for 2,048 rows had an FP16 accumulator,
# and the engine for one row did not. The builder chooses a kernel for each shape, and your GPU may
# get other kernels.
#
# ### Exercise: ask for FP32 accumulation
#
# In a strongly typed network, you ask for an FP32 accumulator with casts around the multiplication.
# TensorRT can fuse them into one kernel that still reads FP16. You need two calls, each of which
# returns a layer whose result is `layer.get_output(0)`:
#
# - `network.add_cast(tensor, dtype)`, with `trt.float32` or `trt.float16`
# - `network.add_matrix_multiply(a, op, b, op)`, where `op` is `trt.MatrixOperation.NONE` for an
#   input that is not transposed

# %%
# %%needs builder
trt = trtlab.tensorrt()


# %%
def add_accurate_matmul(
    network: "trt.INetworkDefinition", x: "trt.ITensor", w: "trt.ITensor"
) -> "trt.ITensor":
    """Add the layers for x @ w with FP32 accumulation, and return the result as an FP16 tensor.

    x and w are FP16. Cast both to FP32, multiply them, and cast the product back.
    """
    ...


exercise("formats.add_accurate_matmul").check(add_accurate_matmul)

# %% [markdown]
# ## When to use other tools
#
# We rounded each weight of one layer to its nearest level. That is the simplest form of
# **post-training quantization (PTQ)**. For a whole model, use NVIDIA's tools:
#
# | You have | Use |
# |:--|:--|
# | a model to quantize to FP8, INT4 or FP4 | [Model Optimizer](https://github.com/NVIDIA/Model-Optimizer). It calibrates and writes the Q/DQ nodes. Its activation-aware weight quantization (AWQ) protects the weights that matter most to the output. `trtlab.build` accepts its ONNX files unchanged. |
# | too much accuracy lost after PTQ | Model Optimizer's **quantization-aware training (QAT)**, which continues training with the rounding in place |
# | a large language model (LLM) that generates text | [TensorRT-LLM](https://github.com/NVIDIA/TensorRT-LLM). It keeps the work for earlier tokens in a KV cache, batches requests as they arrive, and has its own kernels for these formats. |
#
# ## Optional: how INT4 is stored
#
# ### Exercise: pack two values into a byte
#
# Memory is addressed in whole bytes, so ONNX and TensorRT pack INT4 values in pairs. A negative
# value is stored as itself plus 16, which is called **two's complement**: -1 is `1111`. Afterwards,
# try your function on `steps[0, :8].tolist()`. It should give the four bytes that we printed above.


# %%
def pack_int4(values: list[int]) -> list[int]:
    """Return the bytes, each 0 to 255, that store these values, each -8 to 7.

    The first value of a pair takes the low four bits. An unpaired last value is paired with 0.
    """
    ...


exercise("formats.pack_int4").check(pack_int4)

# %% [markdown]
# ### Exercise: will it fit?
#
# Afterwards, check the 4.1 GB of our first model, as 80,000 rows of 100,000 weights in blocks of
# 128.


# %%
def int4_bytes(rows: int, columns: int, block: int) -> int:
    """Return the size in bytes of a packed INT4 matrix and its FP16 scales. `columns` is even.

    Each column is split into blocks of `block` rows, with one scale each. The last may be shorter.
    """
    ...


exercise("formats.int4_bytes").check(int4_bytes)

# %% [markdown]
# ## Key points
#
# - Exponent bits give dynamic range, and mantissa bits give precision. Choose BF16 for range, and
#   not for speed.
# - FP8 needs a scale, as INT8 does, but is far less sensitive to outliers. It needs an Ada GPU or
#   later.
# - INT4 is weight-only block quantization. It saves memory, but saves time only in a memory-bound
#   layer.
# - A long sum loses accuracy in an FP16 accumulator. Casts around the multiplication ask for FP32.
# - You can compute a format's quantization error without a GPU. You must measure its speed, at your
#   own batch size.

# %% [markdown]
# Previous: [19 Detection](19_detection.ipynb) ·
# Next: [21 Shipping](21_shipping.ipynb) ·
# [Course map](00_start_here.ipynb)
