# %% [markdown]
# # 08 · Quantization math
#
# An 8-bit integer, **INT8**, takes a quarter of the memory of a float, and a GPU multiplies such
# integers much faster. It also has only 256 values. To **quantize** a tensor is to squeeze it
# into those, and the whole art lies in choosing one number.
#
# **In 25 minutes you will:**
#
# - map floats to int8 and back, and predict the error
# - run a convolution in integers alone
# - write INT8 and FP16 into an ONNX graph by hand

# %%
import numpy as np
from onnx import TensorProto
from onnx.helper import make_node

import trtlab
from trtlab import exercise
from trtlab.lessons.quantizing import (
    activations,
    channel_ranges,
    charts,
    dequantize,
    figures,
    make_model,
    parse,
    quantize,
    round_trip,
    weights_of,
)

trtlab.begin("08_quantization_math")

# %% [markdown]
# ## One number: maxRange
#
# Choose the largest magnitude that you care about, **maxRange**, and lay [-maxRange, maxRange]
# over [-127, 127]. The size of one step is the **scale**.
#
# $$\text{scale} = \frac{\text{maxRange}}{127} \qquad q = \text{clip}\big(\text{round}(x /
# \text{scale}),\ -127,\ 127\big) \qquad x \approx q \times \text{scale}$$

# %%
x = np.linspace(-3, 3, 20001)
figures.staircase(x, quantize(x, max_range=2), 2)

# %% [markdown]
# There are two ways to lose. Inside the range, **rounding** moves a value by half a step at most.
# Outside it, **clipping** can lose any amount.
#
# **Predict:** with a maxRange of 127 the scale is 1. What do 0.5, 1.5, 2.5 and 300 become?

# %% tags=["nbval-check-output"]
print(quantize(np.array([0.5, 1.5, 2.5, 300, -300]), max_range=127))

# %% [markdown]
# Ties go to the **even** neighbour, so that over many values they don't all push one way.
#
# The range is **symmetric**, and that is a choice. It makes the float 0 exactly the integer 0, so
# padding and ReLU need no correction, and a product of two tensors has no extra terms. The price
# is that a tensor with no negative values wastes half its steps. A scale is a size, so it is
# always positive: zero would divide by zero, and a negative one would turn the order of values
# around.

# %% [markdown]
# ### Exercise: quantize


# %%
def to_int8(x: np.ndarray, max_range: float) -> np.ndarray:
    """Map [-max_range, max_range] onto [-127, 127], with ties to even, as an int8 array.

    Values beyond the range go to its ends, and the array keeps its shape.
    """
    ...


exercise("quantizing.to_int8").check(to_int8)

# %% [markdown]
# ## Clipping against rounding
#
# The tensors between layers are called **activations**. Here are real ones, from the digit
# model's second ReLU.
#
# **Predict:** the largest value is the only maxRange that clips nothing. Is it also the one with
# the least error?

# %%
images = trtlab.load_digits("calibration").images[:20]  # digits set aside for choosing ranges
inside = activations(trtlab.DIGIT_MODEL, images)
figures.range_panel(inside["relu2_out"])

# %% [markdown]
# Slide until the dot is at its lowest, and see how much of the histogram is then shaded. A
# wide range makes every step coarse, to spare a few large values, so the least error comes from
# clipping a little. But the curve is lopsided: too narrow costs far more than too wide. Lesson 10
# chooses a range for every tensor.

# %% [markdown]
# ### Exercise: promise a bound


# %%
def worst_error(largest: float, max_range: float) -> float:
    """The largest error that a trip to int8 and back can give a value in [-largest, largest]."""
    ...


exercise("quantizing.worst_error").check(worst_error)

# %% [markdown]
# ## Weights: a scale for each channel
#
# A convolution has one **filter** of weights for each output channel, and some filters are much
# fainter than others. With one scale for the whole tensor (**per-tensor**), a faint filter uses
# only a few of the steps. **Per-channel** scales give each its own 127.

# %%
weights = weights_of(trtlab.DIGIT_MODEL)["conv1.weight"]
weights = weights[np.argsort(channel_ranges(weights).ravel())]  # faintest filter first

errors = {}
for label, ranges in (
    ("per-tensor", np.abs(weights).max()),
    ("per-channel", channel_ranges(weights)),
):
    lost = np.abs(round_trip(weights, ranges) - weights).mean(axis=(1, 2, 3))
    errors[label] = (range(len(weights)), 100 * lost / np.abs(weights).mean(axis=(1, 2, 3)))
charts.lines(
    "Rounding the first convolution's weights", errors, "filter, faintest first", "error (%)"
)

# %% [markdown]
# With one scale, the fainter a filter, the more it tends to lose. With a scale each, all fare
# alike.

# %% [markdown]
# ### Exercise: per-channel scales


# %%
def channel_scales(weights: np.ndarray) -> np.ndarray:
    """One scale for each output channel of (out, in, height, width) weights.

    Each is the smallest that fits its channel into [-127, 127].
    """
    ...


exercise("quantizing.channel_scales").check(channel_scales)

# %% [markdown]
# ## A convolution in integers
#
# Both scales can be taken outside the sum, so the work in between is all integers:
#
# $$\sum x\,w \approx \text{scale}_x \cdot \text{scale}_w \sum q_x\, q_w$$
#
# One product can reach 127 × 127, far beyond int8, so the sum is kept in an int32
# **accumulator**.

# %% tags=["nbval-check-output"]
image, w_ranges = images[:1], channel_ranges(weights)
x_scale, w_scales = np.float32(1 / 127), (w_ranges / 127).ravel()

q_image = quantize(image, max_range=1).astype(np.int32)
q_weights = quantize(weights, w_ranges).astype(np.int32)
patches = np.lib.stride_tricks.sliding_window_view(q_image[0, 0], (3, 3))  # each 3x3 patch

sums = np.einsum("yxij,cij->cyx", patches, q_weights[:, 0])  # every patch times every filter
by_integers = sums * x_scale * w_scales[:, None, None]
print(sums.dtype, sums.shape, "and too large for int8:", np.abs(sums).max() > 127)

# %% [markdown]
# ### Exercise: one integer dot product


# %%
def int8_dot(a: np.ndarray, b: np.ndarray, scale_a: float, scale_b: float) -> float:
    """The float that the dot product of two int8 vectors stands for."""
    ...


exercise("quantizing.int8_dot").check(int8_dot)

# %% [markdown]
# ## Say it in ONNX
#
# A graph asks for INT8 with a **Q/DQ pair**: `QuantizeLinear` goes to int8, and
# `DequantizeLinear` comes straight back. Read literally, that only adds error. But when all that
# a layer reads comes from such pairs, TensorRT runs the integer version that you just wrote.

# %% tags=["nbval-check-output"]
nodes = [
    make_node("QuantizeLinear", ["x", "x_scale", "x_zero"], ["x_q"]),
    make_node("DequantizeLinear", ["x_q", "x_scale", "x_zero"], ["x_dq"]),
    make_node("QuantizeLinear", ["w", "w_scale", "w_zero"], ["w_q"], axis=0),
    make_node("DequantizeLinear", ["w_q", "w_scale", "w_zero"], ["w_dq"], axis=0),
    make_node("Conv", ["x_dq", "w_dq"], ["y"], kernel_shape=[3, 3]),
]
constants = {"w": weights, "x_scale": x_scale, "w_scale": w_scales}
constants |= {"x_zero": np.int8(0), "w_zero": np.zeros(len(weights), np.int8)}
takes, gives = {"x": ("float32", image.shape)}, {"y": ("float32", (1, *sums.shape))}
qdq = make_model(nodes, takes, gives, constants)

by_graph = trtlab.Reference(qdq)(image)["y"][0]
print("the same as our integers:", trtlab.compare(by_graph, by_integers, rtol=0, atol=1e-4).passed)

# %% [markdown]
# ONNX differs from our formula in one place: it **saturates**, or clips, at -128. Only a value
# below -maxRange can tell.

# %% tags=["nbval-check-output"]
below = np.full(image.shape, -5, np.float32)
print("ONNX:", trtlab.Reference(qdq, also=["x_q"])(below)["x_q"].min())
print("ours:", quantize(below, max_range=1).min())

# %% [markdown]
# ### Break it
#
# The third input of each node is the **zero point**: the integer that stands for 0.0. Other
# runtimes shift it, to use all 256 values on a positive tensor. Hand such a model to TensorRT:

# %% tags=["words-vary"]
# %%needs builder
parse(qdq)  # the three calls of lesson 01
with trtlab.expect_error():
    parse(make_model(nodes, takes, gives, constants | {"x_zero": np.int8(-128)}))

# %% [markdown]
# ## FP16
#
# FP16 needs no scale from you. Like any float, each value carries its own: a power of two, called
# its **exponent**. In a graph it is a `Cast` on the way in, and another on the way out.

# %% tags=["nbval-check-output"]
from onnx.reference import ReferenceEvaluator  # ONNX Runtime would optimize the two casts away

casts = [
    make_node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
    make_node("Cast", ["half"], ["y"], to=TensorProto.FLOAT),
]
half = make_model(casts, {"x": ("float32", [6])}, {"y": ("float32", [6])})

values = np.array([0.1, 1.0004, 2049, 65504, 70000, 1e-8], np.float32)
with np.errstate(over="ignore"):
    (kept,) = ReferenceEvaluator(half).run(None, {"x": values})
for before, after in zip(values, kept, strict=True):
    print(f"{before:>8g} becomes {after:g}")

# %% [markdown]
# FP16 keeps about three decimal digits, and ends at 65,504. So the two formats fail differently:
# INT8's error is the same size everywhere, and FP16's grows with the value.

# %%
x = np.geomspace(0.01, 10, 1500).astype(np.float32)
worst = {
    "INT8, maxRange 10": np.abs(dequantize(quantize(x, 10), 10) - x),
    "FP16": np.abs(x.astype(np.float16) - x),
}
series = {name: (x[25::50], error.reshape(-1, 50).max(axis=1)) for name, error in worst.items()}
charts.lines("What a round trip loses", series, "value", "largest error nearby", log="xy")

# %% [markdown]
# ## Key points
#
# - scale = maxRange / 127. Divide, round to even, clip.
# - A wider range clips less and rounds more.
# - Activations get one scale, weights get one for each channel, and sums are int32.
# - Precision is written in the graph: Q/DQ pairs with zero point 0, or casts. `trtlab.to_qdq` and
#   `trtlab.to_fp16` write them for a whole model.

# %% [markdown]
# Previous: [07 Profiles from traffic](07_profile_generation.ipynb) ·
# Next: [09 Reading a calibration cache](09_calibration_cache.ipynb) ·
# [Course map](00_start_here.ipynb)
