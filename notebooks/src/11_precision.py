# %% [markdown]
# # 11 · Choosing a precision
#
# "Just turn on INT8, it's four times faster." Sometimes it is no faster at all. Sometimes FP16
# returns NaN. And sometimes the accuracy that you measured is wrong in all three precisions. In
# this lesson you base the choice on measurements.
#
# **In 20 minutes you will:**
#
# - compare the accuracy, latency and size of FP32, FP16 and INT8
# - check with the engine inspector that an INT8 engine really runs in INT8
# - find the layer that is most sensitive to quantization
# - find an FP16 overflow, and fix it with mixed precision
# - find the bug that made NVIDIA's own sample report 75% accuracy

# %%
from collections.abc import Callable

import numpy as np

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.precision import (
    Bars,
    Table,
    activations,
    blunt_fp16,
    build_for_digits,
    charts,
    digit_cache,
    digit_model,
    digit_runs,
    engine_layers,
    figures,
    gallery,
    kept_in_fp32,
    quantized_inputs,
    relative_error,
    scale_weights,
    short,
    softmax,
)

trtlab.begin("11_precision")
test, model = trtlab.load_digits(), trtlab.DIGIT_MODEL

# %% [markdown]
# ## Accuracy, latency and size
#
# **Top-1** accuracy is the fraction of digits whose label has the highest score. **Top-5** accuracy
# is the fraction whose label is among the five highest.
#
# **Predict:** how much faster is INT8 at batch 256? And at batch 1? On a GPU, the first run builds
# three engines.

# %%
runs = digit_runs(["fp32", "fp16", "int8"], Bars())
assert all(run.score.top1 > 0.97 for run in runs.values())
figures.precision_panel(runs)

# %% [markdown]
# Move the slider to batch 1. There the GPU spends most of its time waiting for kernels to launch,
# so faster arithmetic gains little. INT8 also has extra work, to quantize and dequantize. The same
# is true of a model with few channels, at any batch size.
#
# With 1,000 digits, one digit is 0.1 percentage points of accuracy. A difference of one or two
# digits is only chance.

# %% [markdown]
# ### Optional exercise: Top-k


# %%
def top_k(logits: np.ndarray, labels: np.ndarray, k: int) -> float:
    """The fraction of rows whose label is among their k highest scores."""
    ...


exercise("precision.top_k").check(top_k)

# %% [markdown]
# ## Is it really INT8?
#
# A layer whose range is missing stays in float, and the engine still builds. To find out what was
# built, ask the **engine inspector**. It reports only the layers' names, unless the build had
# `config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED`, which `trtlab.build` always sets.
# We build for one batch size, because TensorRT 8.6 can't report the types until it knows the
# shapes.

# %% tags=["words-vary"]
# %%needs gpu int8
import json

trt = trtlab.tensorrt()
quick = trtlab.Settings(optimization_level=1)
plan = trtlab.build(digit_model("int8"), {"image": (256, 1, 28, 28)}, settings=quick, watch=Bars())

with trtlab.Runner(plan) as runner:
    assert (runner(test.images[:256])["logits"].argmax(axis=1) == test.labels[:256]).mean() > 0.97
    inspector = runner.engine.create_engine_inspector()
    report = inspector.get_engine_information(trt.LayerInformationFormat.JSON)
    del inspector  # it must not outlive its engine

listed = json.loads(report, strict=False)["Layers"]  # 8.6 leaves control characters in the JSON
middle = listed[len(listed) // 2]
print(json.dumps({key: middle[key] for key in ("Name", "Inputs", "Outputs")}, indent=2))

# %% [markdown]
# That is one layer. Each input and output has a data type, under a key such as `"Format/Datatype"`.
# `engine_layers` makes the same calls, and picks out the types of every layer:

# %% tags=["words-vary"]
# %%needs gpu int8
layers = engine_layers(plan)
print(sum(layer.reads == "int8" for layer in layers), "of", len(layers), "layers read int8")
Table(["layer", "reads", "writes"], [[short(x.name, 64), x.reads, x.writes] for x in layers])

# %% [markdown]
# If all went well, the Q/DQ nodes have been fused into their neighbours, and the activations stay
# in int8 from one layer to the next. The builder decides this, so it differs between GPUs. A return
# to float in the middle of the list is the first place to look for lost speed. Recent versions may
# name a fused layer after only one of its nodes, and list the others in the layer's `"Metadata"`.
#
# You can find a missing Q/DQ pair even before the build, in the parsed network. Here is where each
# input of `conv3` comes from:

# %% tags=["words-vary"]
# %%needs builder
trt = trtlab.tensorrt()
builder = trt.Builder(trtlab.logger())
network = builder.create_network(trtlab.network_flags())
parser = trt.OnnxParser(network, trtlab.logger())
assert parser.parse(digit_model("int8").SerializeToString())

parsed = [network.get_layer(index) for index in range(network.num_layers)]
producers = {layer.get_output(0).name: layer for layer in parsed}
conv3 = next(layer for layer in parsed if layer.name == "conv3")
for index, role in enumerate(["activations", "weights"]):
    name = conv3.get_input(index).name
    print(f"input {index} ({role}) is {name}, from a {producers[name].type.name} layer")

# %% [markdown]
# ### Exercise: which convolutions are quantized?


# %%
def quantized_convolutions(network: "trt.INetworkDefinition") -> list[str]:
    """The names of the convolution layers that can run in INT8, in the network's order.

    Both input 0 (the activations) and input 1 (the weights) must be outputs of DEQUANTIZE layers.
    A convolution with plain float weights may have only one input.
    """
    ...


exercise("precision.quantized_convolutions").check(quantized_convolutions)

# %% [markdown]
# ## Which predictions changed?
#
# The accuracy can stay the same while predictions change. These are the digits on which the FP32
# and INT8 graphs disagree, followed by those whose two best FP32 scores are closest.

# %%
fp32 = trtlab.Reference(model).run_all(test.images)["logits"]
int8 = trtlab.Reference(digit_model("int8")).run_all(test.images)["logits"]

changed = fp32.argmax(axis=1) != int8.argmax(axis=1)
best, second = np.sort(fp32, axis=1)[:, :-3:-1].T
shown = np.lexsort((best - second, ~changed))[:12]
captions = [f"{fp32[i].argmax()} → {int8[i].argmax()}\nis {test.labels[i]}" for i in shown]
title = f"FP32 → INT8: {changed.sum()} of {len(changed):,} changed class"
gallery(title, test.images[shown], captions, "ONNX Runtime, CPU")

# %% [markdown]
# Each caption gives the FP32 prediction, the INT8 prediction and the label. Quantization changes
# only the near-ties, and it can make them right as well as wrong.
#
# So a count of changed predictions is too strict: a near-tie that flips is no great loss. It is
# also too coarse, since you need many digits to see even one change. A better measure is how much
# probability moved to other classes. Statisticians call this the **total variation distance**.
# **Predict:** how much moves when a near-tie flips? And when a confident answer changes?


# %% tags=["nbval-check-output"]
def moved(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each row of logits, the share of probability that went to other classes."""
    return np.abs(softmax(after) - softmax(before)).sum(axis=-1) / 2


near_tie, confident = np.array([5.0, 4.9, 0.0]), np.array([9.0, 1.0, 0.0])
print(f"a near-tie flips:           {moved(near_tie, near_tie[[1, 0, 2]]):.2f}")
print(f"a confident answer changes: {moved(confident, confident[[1, 0, 2]]):.2f}")
print(f"every logit rises by 70:    {moved(confident, confident + 70):.2f}")

# %%
print(f"INT8's root mean square, over all digits: {np.sqrt(np.mean(moved(fp32, int8) ** 2)):.3f}")

# %% [markdown]
# `trtlab build` uses that last number to judge a classifier when it has no labels. By default, it
# allows INT8 up to 0.12. Lesson 12 explains the other half of its measure, which suits outputs of
# any kind.
#
# ## Sensitivity analysis: which layer loses the accuracy?
#
# When INT8 costs too much accuracy, a few layers usually cause most of the error. Quantize one
# layer at a time, and measure the relative error of the logits.

# %% tags=["nbval-check-output"]
names = list(quantized_inputs(model))
print(names)


# %%
def error_percent(keep_float: list[str]) -> float:
    graph = trtlab.to_qdq(model, digit_cache().ranges, keep_float)
    logits = trtlab.Reference(graph).run_all(test.images[:200])["logits"]
    return 100 * relative_error(logits, fp32[:200])


alone = {name: error_percent([other for other in names if other != name]) for name in names}
worst = max(alone, key=alone.get)

errors = {f"only {name}": error for name, error in alone.items()}
errors |= {"all five": error_percent([]), f"all but {worst}": error_percent([worst])}
assert errors[f"all but {worst}"] < errors["all five"]
charts.bars(
    "Which layers are quantized", errors, "relative error of the logits (%)", "ONNX Runtime, CPU"
)

# %% [markdown]
# Most of the error comes from `conv3`. Its input is `pool1_out`, which entropy calibration clipped
# the most in lesson 09's chart. So one fix is a wider range for that tensor. The other, shown in
# the last bar, is to leave out the layer's Q/DQ pairs, which keeps it in float. That costs speed,
# so time the result again. Lesson 13's study does this whole search for you.
#
# ## An FP16 overflow
#
# The largest FP16 value is 65,504, and nothing in FP32 training keeps activations below that. Here
# is a model that gives the same FP32 outputs as ours, but has very large activations between its
# layers.


# %%
def with_large_activations(graph: object, gain: float) -> object:
    """Multiply the weights of conv2 and conv3 by `gain`, and divide those of conv4 and dense."""
    up = {"conv2.weight": gain, "conv2.bias": gain, "conv3.weight": gain, "conv3.bias": gain**2}
    down = {"conv4.weight": 1 / gain, "conv4.bias": gain, "dense.weight": 1 / gain}
    return scale_weights(graph, up | down)


large, sample = with_large_activations(model, 128), test.images[:50]
trtlab.assert_close(trtlab.Reference(large)(sample), fp32[:50], rtol=0, atol=1e-3)

# %% [markdown]
# The assertion passed, so in FP32 this model is as accurate as before. Now we convert every node to
# FP16, as a simple converter does. A careful person tries that graph in ONNX Runtime before
# building it. **Predict:** will that show any problem?

# %%
import onnxruntime


def tell(where: str, logits: np.ndarray) -> int:
    right = np.isfinite(logits).all(axis=1) & (logits.argmax(axis=1) == test.labels[:50])
    print(f"{where}: {right.sum()} of 50 read correctly, {np.isnan(logits).sum()} NaNs")
    return right.sum()


half = blunt_fp16(large)
session = onnxruntime.InferenceSession(half.SerializeToString())
tell("ONNX Runtime by itself", session.run(None, {"image": sample})[0])

reference = trtlab.Reference(half)
assert tell(reference.source, reference(sample)["logits"]) < 25

# %% [markdown]
# The same graph gives two different results. On most CPUs, ONNX Runtime silently computes an FP16
# graph in FP32, which hides an overflow. `trtlab.Reference` makes it round every FP16 tensor. A
# value over the limit then becomes infinity, and the next layer computes infinity minus infinity,
# which is NaN. Which of the two results does the GPU give?

# %% tags=["words-vary"]
# %%needs gpu
plan = build_for_digits(half, Bars())
with trtlab.Runner(plan) as runner:
    tell(runner.source, runner(sample)["logits"])

# %% [markdown]
# The GPU overflows too, unless its builder happened to keep exactly those tensors in FP32. That
# would be luck, and the next build might not repeat it.
#
# NaN spreads to every later layer, so the output can't tell you where it began. Instead, look in
# the *FP32* activations for values that FP16 can't represent.

# %%
peaks = {name: np.abs(values).max() for name, values in activations(large, sample).items()}
peaks["FP16's limit"] = 65504
charts.bars(
    "FP32 activations", peaks, "largest magnitude (log scale)", "ONNX Runtime, CPU", log=True
)

# %% tags=["nbval-check-output"]
print([name for name, peak in peaks.items() if peak > 65504])

# %% [markdown]
# ### Exercise: find the overflow


# %%
def overflowing(activations: dict[str, np.ndarray]) -> list[str]:
    """The names of the tensors that have a value too large for FP16, in the dict's order."""
    ...


exercise("precision.overflowing").check(overflowing)

# %% [markdown]
# ## Mixed precision
#
# The fix is **mixed precision**: keep a few nodes in FP32, as an *island* in the FP16 graph. The
# island must include each node that *writes* one of the large tensors, and each node that *reads*
# one. **Predict:** the layers run in the order `conv3`, `relu3`, `conv4`, `relu4`. How many of them
# must stay in FP32?

# %% tags=["nbval-check-output"]
for kept in (["conv3"], ["conv3", "relu3"], ["conv3", "relu3", "conv4"]):
    logits = trtlab.Reference(blunt_fp16(large, keep_float=kept))(sample)["logits"]
    print(kept, "works" if trtlab.compare(logits, fp32[:50], rtol=0, atol=0.2) else "fails")

# %% [markdown]
# Three. The output of `conv4` is small. But if `conv4` runs in FP16, its input is first cast to
# FP16, and that cast overflows.
#
# `trtlab.to_fp16` finds these nodes itself, and checks the result. It stores the reason for each
# one in the graph. On a GPU, the check builds an engine, so give it the settings that you will
# build with.

# %% tags=["nbval-check-output"]
quick = trtlab.Settings(optimization_level=1)
cured = trtlab.to_fp16(large, samples=trtlab.load_digits("calibration").images, settings=quick)
for node, reason in kept_in_fp32(cured).items():
    print(f"{node}: {reason}")

# %% tags=["words-vary"]
# %%needs gpu
with trtlab.Runner(build_for_digits(cured, Bars())) as runner:
    logits = runner(sample)["logits"]
trtlab.assert_close(logits, fp32[:50], rtol=0, atol=0.2)
assert tell(runner.source, logits) >= 48

# %% [markdown]
# `to_fp16` keeps a tensor in FP32 if its values exceed half of FP16's limit, because future inputs
# may give larger activations than your samples do. With no samples, it generates **probe inputs**:
# small values, pixels up to 255, padded masks and token ids. They find most overflows, but they
# can't tell you the accuracy on real data. Give real samples when you can.
#
# In the graph, an island is just a `Cast` to FP32 before the nodes and a `Cast` back after them.
# Whether TensorRT obeys those casts depends on how you create the network:
#
# - A **strongly typed** network always obeys them. In TensorRT 10, create it with the flag
#   `STRONGLY_TYPED`. In 11 and TensorRT-RTX, every network is strongly typed.
# - A **weakly typed** network, the only kind in 8.6, treats them as hints once `BuilderFlag.FP16`
#   is set. There you must also set `layer.precision = trt.float32` on each layer of the island, and
#   the flag `OBEY_PRECISION_CONSTRAINTS`. `trtlab.build` does that where it is needed.
#
# You will see `layer.precision` and `layer.set_output_type` in many guides. Both are deprecated
# from 10.12, where they warn, and 11 has removed them. In new code, use casts and strong typing.
#
# ### Exercise: mixed precision in a network
#
# `network.add_cast(tensor, dtype)` adds a cast layer, and returns that layer.


# %%
def in_fp32(
    network: "trt.INetworkDefinition",
    x: "trt.ITensor",
    add_layers: Callable[["trt.ITensor"], "trt.ITensor"],
) -> "trt.ITensor":
    """Make some layers compute in FP32, and return their result in the type that `x` has.

    `add_layers(tensor)` adds those layers to the network, and returns their output. Call it once.
    """
    ...


exercise("precision.in_fp32").check(in_fp32)

# %% [markdown]
# ## The 0.75 puzzle
#
# Users of NVIDIA's INT8 sample once reported a Top-1 of 0.7487 and a Top-5 of exactly 0.75, in all
# three precisions. The scoring function below has the same bug. It skips the first batches, which
# the sample had used for calibration.


# %% tags=["nbval-check-output"]
def scorer(
    logits: np.ndarray, k: int, batch_size: int = 25, skip: int = 10, batches: int = 40
) -> float:
    hits, batch = 0, 0
    while batch < skip:
        batch += 1
    while batch < batches:
        rows = slice(batch * batch_size, (batch + 1) * batch_size)
        best = np.argsort(-logits[rows], axis=1)[:, :k]
        hits += (best == test.labels[rows, None]).sum()
        batch += 1
    return hits / (batches * batch_size)


perfect = np.eye(10)[test.labels]
print(f"our model's Top-5: {scorer(fp32, 5):.2f}")
print(f"a perfect model's Top-1: {scorer(perfect, 1):.2f}")

# %% [markdown]
# There are three clues: the precision made no difference, the number is suspiciously round, and a
# perfect model gets it too. How many images does the loop score? How many does it divide by? The
# answer follows the optional exercise.

# %% [markdown]
# ### Optional exercise: a scorer that you can trust


# %%
def fair_score(right: np.ndarray, batch_size: int, skip: int, batches: int) -> float:
    """Skip `skip` batches, then score up to `batches` more. `right` has a bool for each image.

    Return the fraction of the scored images that are right. The last batch may be short.
    """
    ...


exercise("precision.fair_score").check(fair_score)

# %% [markdown]
# The answer to the puzzle: skipping used up 10 of the loop's 40 iterations, so it scored 30
# batches and divided by 40. Nothing was wrong with the model.
#
# ## Key points
#
# - Try FP16 first, and check it on real data. Choose INT8 if you measure a gain at *your* batch
#   size.
# - Check the layers' types with the engine inspector, and look at the predictions that changed. A
#   near-tie that flips matters little.
# - Find a sensitive layer by quantizing one layer at a time. Find an FP16 overflow by looking at
#   the FP32 activations.
# - Fix an overflow with mixed precision: keep FP32 from the node that writes the large tensor to
#   the last node that reads it. Use casts in a strongly typed network.
# - Test the scoring code too, by giving it a perfect model.
# - In a terminal: `trtlab mnist --score`, and `trtlab build --onnx=M --fp16 --data=D`

# %% [markdown]
# Previous: [10 Calibration](10_calibration.ipynb) ·
# Next: [12 Testing a conversion](12_testing_conversions.ipynb) ·
# [Course map](00_start_here.ipynb)
