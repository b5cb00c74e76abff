# %% [markdown]
# # 12 · Testing a conversion
#
# Your conversion test fails, so you loosen the tolerance until it passes. What does it prove now?
# In this lesson you rebuild a classic test from TF-TRT, TensorFlow's integration with TensorRT. You
# check its claims, and replace its tolerance with ones that you can justify.
#
# **In 25 minutes you will:**
#
# - check five claims on real engines
# - derive a tolerance for each precision
# - measure an error so that large values can't hide it
# - find the first layer at which two runs diverge

# %%
import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.testing import (
    Bars,
    Sketch,
    Table,
    charts,
    edition,
    figures,
    make_model,
    output_error,
    partition,
    props,
    refused_nodes,
    relative_error,
    run_split,
    with_outputs,
)

trtlab.begin("12_testing_conversions")

# %% [markdown]
# ## The test's network
#
# TensorFlow orders an image's axes as batch, height, width, channel (**NHWC**). ONNX's convolution
# needs the channel second (**NCHW**), so the network has two transposes.


# %% tags=["nbval-check-output"]
def classic(weights: np.ndarray, bias: np.ndarray) -> onnx.ModelProto:
    net = Sketch()  # collects ONNX nodes and their weights
    x = net.add("Transpose", "input", perm=[0, 3, 1, 2], name="nchw")
    filters = weights.T.reshape(6, 2, 1, 1)  # 1x1, from two channels to six
    x = net.add("Conv", x, filters, strides=[2, 2], auto_pad="SAME_UPPER", name="conv")
    x = net.add("Add", x, bias.reshape(1, 6, 1, 1), name="biased")
    x = net.add("Identity", net.add("Relu", x, name="relu"), name="same")
    x = net.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], name="pooled")
    net.add("Squeeze", net.add("Transpose", x, perm=[0, 2, 3, 1], name="nhwc"), name="output")
    takes, gives = {"input": ("float32", [100, 24, 24, 2])}, {"output": ("float32", [100, 6, 6, 6])}
    return make_model(net.nodes, takes, gives, net.weights)


random = np.random.default_rng(0)
batch = random.random((100, 24, 24, 2), np.float32)
weights = np.array([[1, 0.5, 4, 6, 0.5, 1], [1, 0.5, 1, 1, 0.5, 1]], np.float32)
bias = np.array([4, 1.5, 2, 3, 5, 7], np.float32)

model = classic(weights, bias)
native = trtlab.Reference(model)(batch)["output"]
print(native.shape, f"from {native.min():.1f} to {native.max():.1f}")

# %% [markdown]
# The test gives the builder 32 MiB of workspace, and calibrates INT8 on 30 copies of that one
# batch. It makes five claims:
#
# 1. FP32 **equals** the *native* result, the one without TensorRT. For us that is ONNX Runtime's.
# 2. FP16 is within a **relative tolerance (rtol)** of 0.001, which is a thousandth of each value.
# 3. INT8 is within the same tolerance.
# 4. A repeated run gives an identical result.
# 5. Collecting calibration data changes no output.
#
# **Predict:** which will hold? The next cell only defines the functions that test them.


# %%
def as_int8(graph: onnx.ModelProto) -> onnx.ModelProto:
    ranges = trtlab.calibrate(graph, np.concatenate([batch] * 30), "minmax").ranges
    return trtlab.to_qdq(graph, ranges)


def run(
    graph: onnx.ModelProto, tf32: bool = True, x: np.ndarray = batch, level: int = 0
) -> dict[str, np.ndarray]:
    """Build and run. We are not testing speed, so level 0 skips the search for fast tactics."""
    settings = trtlab.Settings(workspace_mib=32, optimization_level=level, tf32=tf32)
    with trtlab.Runner(trtlab.build(graph, settings=settings, watch=Bars())) as runner:
        return runner(x)


def trial(
    claim: str, got: np.ndarray, expected: np.ndarray, rtol: float, atol: float = 0
) -> list[str]:
    result = trtlab.compare(got, expected, rtol=rtol, atol=atol)
    assert result.max_error < 0.5  # each claim is about small differences
    return [claim, "holds" if result else "FAILS", f"{result.max_error:.2g}"]


inner = ["nchw", "conv", "biased", "relu", "pooled", "output"]
columns = ["claim", "verdict", "largest difference"]

# %% tags=["words-vary"]
# %%needs gpu
fp32 = run(model)["output"]
watched = run(with_outputs(model, inner))  # calibrating means reading every inner tensor

trtlab.assert_close(fp32, native, rtol=0, atol=0.05)  # whatever the verdicts, it must be this close
rows = [
    trial("1. FP32 equals native", fp32, native, rtol=0),
    trial("2. FP16 within rtol 0.001", run(trtlab.to_fp16(model))["output"], native, rtol=1e-3),
    trial("4. a repeat is identical", run(model)["output"], fp32, rtol=0),
    trial("5. collecting changes nothing", watched["output"], fp32, rtol=0),
]
Table(columns, rows)

# %%
# %%needs gpu int8
row = trial("3. INT8 within rtol 0.001", run(as_int8(model))["output"], native, rtol=1e-3)
assert row[1] == "FAILS"
Table(columns, [row])

# %% [markdown]
# Claim 4 is reasonable. Claim 5 may or may not hold: making an intermediate tensor an output
# prevents the fusion of its layers, so other kernels may run. Claim 3 asks for more precision than
# INT8 has:

# %% tags=["nbval-check-output"]
print(f"one int8 step is {1 / 127:.2%} of the range, and the tolerance is {1e-3:.2%} of the value")

# %% [markdown]
# Claim 1 also depends on luck, and can change from one build to the next. GPUs from Ampere on may
# multiply FP32 values in **TF32**, which keeps only 10 bits of mantissa, as FP16 does. TF32 is
# allowed by default, and is used wherever the builder picks such a tactic. To forbid it, call
# `config.clear_flag(trt.BuilderFlag.TF32)`, which is what `Settings(tf32=False)` does.
#
# Try an ordinary matrix product. This time we let the builder search for fast tactics, first with
# the flag set and then with it cleared:

# %% tags=["words-vary"]
# %%needs gpu
net, square = Sketch(), ("float32", [256, 256])
net.add("MatMul", "input", net.noise(256, 256), name="output")
product = make_model(net.nodes, {"input": square}, {"output": square}, net.weights)
matrix = np.random.default_rng(3).random((256, 256), np.float32)

exact = trtlab.Reference(product)(matrix)["output"]
on, off = (run(product, tf32, matrix, level=1)["output"] for tf32 in (True, False))
assert all(trtlab.compare(y, exact, rtol=0, atol=0.01) for y in (on, off))
Table(
    columns,
    [trial("FP32 equals native", on, exact, 0), trial("with the flag cleared", off, exact, 0)],
)

# %% [markdown]
# Where TF32 was used, clearing the flag removes most of the difference, and sometimes all of it.
# Don't rely on an exact match, because a kernel may add its terms in another order. The flag
# changes nothing on an older GPU such as a T4, which has no TF32, or in TensorRT-RTX 1.6, which
# ignores it.
#
# ## Try it with ordinary weights
#
# The test's weights are unusually easy. FP16 represents each one exactly, and the large biases keep
# every output far from zero. **Predict:** what happens to a *relative* tolerance when an output can
# be nearly zero?

# %%
new_weights = np.random.default_rng(1).standard_normal((2, 6)).astype(np.float32)
new_bias = np.zeros(6, np.float32)
harder = classic(new_weights, new_bias)
expected = trtlab.Reference(harder)(batch)["output"]

# %% tags=["words-vary"]
# %%needs gpu
got = {"FP32": run(harder)["output"], "FP16": run(trtlab.to_fp16(harder))["output"]}
if not edition().insists_on_tf32:
    got["FP32 without TF32"] = run(harder, tf32=False)["output"]
assert all(trtlab.compare(y, expected, rtol=0, atol=0.02) for y in got.values())
Table(
    columns, [trial(f"{name} within rtol 0.001", y, expected, rtol=1e-3) for name, y in got.items()]
)

# %% [markdown]
# FP16 fails now, although its largest difference is smaller than with the first weights. For an
# output near zero, a thousandth of its value is less than FP16's rounding error. If FP32 fails too,
# the usual cause is TF32, which rounds just as coarsely.
#
# ## Derive a tolerance
#
# When the terms of a sum cancel, the result is small, but their rounding errors are not. This is
# called **cancellation**. The error scales with the *terms*, so it needs an **absolute tolerance
# (atol)**. Our inputs are at most 1. So with weights $w$ and a bias $b$, the magnitudes of an
# output's terms add up to at most $\sum|w| + |b|$.
#
# - **TF32 and FP16** round each number by at most $2^{-11}$ of its size. Allow six roundings: the
#   input, the weight, the bias, and the intermediate results.
# - **True FP32** is the same, with $2^{-24}$.
# - **INT8** changes each input by at most half a step, $1/254$, and each weight by at most $1/254$
#   of the largest weight in its filter.
#
# ReLU and max-pooling can't make an error larger.

# %% tags=["nbval-check-output"]
terms = (np.abs(new_weights).sum(axis=0) + np.abs(new_bias)).max()
from_inputs = np.abs(new_weights).sum(axis=0).max() / 254
from_weights = 2 * np.abs(new_weights).max() / 254  # two inputs, each at most 1

atol = {"FP32 without TF32": 6 * 2**-24 * terms, "FP32": 6 * 2**-11 * terms}
atol |= {"FP16": 6 * 2**-11 * terms, "INT8": from_inputs + from_weights}
print({name: f"{value:.1e}" for name, value in atol.items()})

# %% tags=["words-vary"]
# %%needs gpu
for name, y in got.items():
    trtlab.assert_close(y, expected, rtol=0, atol=atol[name])
used = {name: 100 * np.abs(y - expected).max() / atol[name] for name, y in got.items()}
charts.bars("How much of each tolerance was used", used, "largest error (% of atol)")

# %%
# %%needs gpu int8
int8 = run(as_int8(harder))["output"]
trtlab.assert_close(int8, expected, rtol=0, atol=atol["INT8"])
print(f"INT8 used {np.abs(int8 - expected).max() / atol['INT8']:.0%} of its tolerance")

# %% [markdown]
# We derived these tolerances from the number formats, and not from the results. For a deep model,
# such a worst-case bound is too loose to be useful. In that case, measure the error of a conversion
# that you trust, allow a small multiple of it, and also check the task's own metric.

# %% [markdown]
# ### Optional exercise: an error bound of your own


# %%
def int8_bound(weights: np.ndarray, input_range: float) -> float:
    """The most that rounding the input to int8 can change any output of `input @ weights`.

    `input_range` is the input's maxRange, and nothing is clipped. The weights stay in float.
    """
    ...


exercise("testing.int8_bound").check(int8_bound)

# %% [markdown]
# ## A comparison that can't be fooled
#
# `np.allclose` accepts two empty arrays. It also accepts two different shapes, if it can broadcast
# one to the other. And a test that looks for a difference over some limit accepts NaN, because NaN
# is never greater than anything. `trtlab.compare` rejects all three.

# %% tags=["nbval-check-output"]
ones = np.ones(3)
for odd, wanted in ((ones[:0], ones[:0]), (np.ones((3, 1)), ones), (ones * np.nan, ones)):
    print(trtlab.compare(odd, wanted, rtol=0, atol=0.1))

# %% [markdown]
# You can use the same check in your own pytest suite:
#
# ```python
# def test_the_engine_is_still_the_model():
#     with trtlab.Runner("model.plan") as runner:
#         got = runner(batch)
#     trtlab.assert_close(got, trtlab.Reference("model.onnx")(batch), rtol=0, atol=0.01)
# ```

# %% [markdown]
# ### Exercise: write your own


# %%
def is_close(got: np.ndarray, expected: np.ndarray, atol: float) -> bool:
    """Whether every value is within atol. NaN, a wrong shape and an empty output never are.

    A difference of exactly atol is within it, and there is no relative tolerance.
    """
    ...


exercise("testing.is_close").check(is_close)

# %% [markdown]
# ## Large values hide small ones
#
# For a deep model we measure the error, and the usual measure is lesson 10's relative error. Try it
# on an object detector. Each row of its output has four coordinates in pixels, and a score from 0
# to 1. A bad conversion has set every score to 0, so nothing is ever detected. **Predict** its
# relative error.

# %% tags=["nbval-check-output"]
original = np.random.default_rng(4).random((500, 5)) * [640, 640, 640, 640, 1]
broken = original * [1, 1, 1, 1, 0]
print(f"relative error: {relative_error(broken, original):.4f}")

# %% [markdown]
# That would pass almost any test, because the coordinates dominate a sum over the whole output. So
# measure the error of each column, or **channel**, separately. We take its root-mean-square error,
# and divide by the channel's standard deviation. This is a **normalized RMSE**. Unlike the
# channel's size, its standard deviation doesn't grow with a constant offset, so an offset can't
# hide an error either.

# %%
by_channel = np.sqrt(np.mean((broken - original) ** 2, axis=0)) / original.std(axis=0)
named = dict(zip(["left", "top", "right", "bottom", "score"], by_channel, strict=True))
charts.bars("The same detector, channel by channel", named, "error / standard deviation")

# %% [markdown]
# An error of 1 is as bad as always answering with the channel's mean. The detector's scores are
# worse than that.
#
# This is the **error** that `trtlab build` and `trtlab report` check. They average the channels'
# errors in a way that gives most weight to the worst. They can't know your layout, so they try each
# axis as the channel axis. And they report lesson 11's total variation distance instead, if that is
# larger. Here are three broken outputs, each of which hides its error in a different way.

# %% tags=["nbval-check-output"]
logits, noise = np.random.default_rng(5).standard_normal((2, 500, 10))
mask = np.array([0] * 9 + [-10_000])  # a class that has been ruled out
outputs = {
    "scores beside pixels": (broken, original),
    "noisy logits, all near -70": (logits + noise - 70, logits - 70),
    "noisy logits, one class masked": (logits + noise + mask, logits + mask),
}
rows = [[n, f"{relative_error(*p):.4f}", f"{output_error(*p):.2f}"] for n, p in outputs.items()]
Table(["a broken output", "relative error", "error by channel"], rows)

# %% [markdown]
# ## Find the first layer that diverges
#
# Now a test fails, and by far more than a rounding error. We have planted a fault: somebody's
# converter stored the biases in reverse order. Pretend that you don't know that.
#
# The method is a **layer-by-layer comparison**. Make the intermediate tensors outputs too, run both
# models, and compare the tensors in execution order. For the original, `trtlab.Reference(model,
# also=names)` returns them. For the engine, we append them to the ONNX model's `graph.output`.

# %%
faulty = classic(weights, bias[::-1].copy())
truth = trtlab.Reference(model, also=inner[:-1])(batch)

# %%
# %%needs gpu
suspect = run(with_outputs(faulty, inner))
gaps = {name: np.abs(suspect[name] - truth[name]).max() for name in inner}
assert next(name for name, gap in gaps.items() if gap > 0.1) == "biased"
charts.bars("The engine against the original model", gaps, "largest difference")

# %% [markdown]
# The runs diverge at `biased`, the first long bar. The later tensors only inherit that error, so
# the fault is in the node that writes `biased`. NVIDIA's Polygraphy automates this method:
# `polygraphy run model.onnx --trt --onnxrt --trt-outputs "*" --onnx-outputs "*"`.
# [Lesson 24](24_debugging.ipynb) teaches it.
#
# Remember claim 5, though. Extra outputs change which layers are fused, so a fault in a fused
# kernel can disappear when you look for it. If it does, mark only a few tensors at a time.
#
# In TensorRT's own API, `network.mark_output` makes any tensor an output of the engine. Call it
# after parsing, and before the build:

# %% tags=["words-vary"]
# %%needs builder
trt = trtlab.tensorrt()
builder = trt.Builder(trtlab.logger())
network = builder.create_network(trtlab.network_flags())
parser = trt.OnnxParser(network, trtlab.logger())
assert parser.parse(faulty.SerializeToString())

network.mark_output(network.get_layer(0).get_output(0))
print("outputs:", [network.get_output(index).name for index in range(network.num_outputs)])

# %% [markdown]
# ### Exercise: mark intermediate tensors as outputs
#
# A network can't look up a tensor by its name, so you have to search its layers.


# %%
def mark_outputs(network: "trt.INetworkDefinition", names: list[str]) -> None:
    """Make the tensors with these names outputs of the network, and keep its existing outputs.

    Each of the tensors is an output of a layer. A layer can have more than one.
    """
    ...


exercise("testing.mark_outputs").check(mark_outputs)

# %% [markdown]
# ### Exercise: find the first tensor that diverges


# %%
def first_to_part(
    ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray], atol: float
) -> str | None:
    """The name of the first tensor of `ours` at which the two runs diverge, or None.

    A tensor diverges if any value differs by more than atol, or is NaN in either run. Skip the
    tensors that `theirs` lacks. The others have the same shape in both runs.
    """
    ...


exercise("testing.first_to_part").check(first_to_part)

# %% [markdown]
# ## Optional: when TensorRT refuses an operator
#
# TF-TRT didn't give up at an unsupported operator. It **partitioned** the graph into segments,
# gave TensorRT those with at least `minimum_segment_size` nodes, and ran the rest itself. We can
# do the same, with ONNX Runtime as the fallback. Our example uses `Det`, a matrix's determinant,
# which TensorRT doesn't support. Each switch between the two needs a transfer from the CPU to the
# GPU, or back, which the figures call a **crossing**. They also count the transfers of the model's
# input and output. To remove such an operator instead, see
# [lesson 18](18_unsupported_operators.ipynb).

# %%
# %%needs builder
from IPython.display import display

mixed = props.with_determinants()
operators, refused = [node.op_type for node in mixed.graph.node], refused_nodes(mixed)
splits = {size: partition(len(operators), refused, size) for size in (1, 3)}
for size, segments in splits.items():
    where = [segment.in_tensorrt for segment in segments for _ in segment.nodes]
    display(figures.segments(f"minimum_segment_size = {size}", operators, where, refused))

# %%
# %%needs gpu
x = np.random.default_rng(2).random((64, 256), np.float32)
rows = []
for size, segments in splits.items():
    outputs, times = run_split(mixed, segments, x, trtlab.Settings(optimization_level=1))
    trtlab.assert_close(outputs, trtlab.Reference(mixed)(x), rtol=0, atol=0.05)
    for t in times:
        names = ", ".join(operators[n] for n in t.segment.nodes)
        place, crossing = ("GPU", f"{t.crossing_ms:.3f}") if t.segment.in_tensorrt else ("CPU", "-")
        rows.append([size, names, place, f"{t.total_ms - t.crossing_ms:.3f}", crossing])
Table(["minimum size", "segment", "runs on", "computing (ms)", "crossing, both ways (ms)"], rows)

# %% [markdown]
# Each transfer to the GPU and back takes time, however little work is done there. Here the
# determinants on the CPU take much longer than the transfers. But a segment of one `Reshape` can
# never save the time that its transfers cost, and the minimum size exists to prevent such segments.
#
# ## Key points
#
# - Don't test floats for equality, except between two runs of one engine.
# - Derive a tolerance from the number format, and use atol wherever outputs can be near zero.
# - NaN, a wrong shape and an empty output must never pass.
# - Normalize each channel's error by its own standard deviation, or large values will hide the
#   errors in small ones.
# - To find a fault, mark intermediate tensors as outputs, and look for the first one that diverges.

# %% [markdown]
# Previous: [11 Choosing a precision](11_precision.ipynb) ·
# Next: [13 Your own model](13_your_own_model.ipynb) ·
# [Course map](00_start_here.ipynb)
