# %% [markdown]
# # 24 · Debugging with Polygraphy
#
# A colleague quantized your object detector to INT8. The engine builds with no error, and runs
# with no error. But it detects nothing at all. Somewhere among a hundred nodes, something goes
# wrong, and you need a way to find it that is better than guessing.
#
# **In 30 minutes you will:**
#
# - find out whether a fault is in the engine or in the graph, with NVIDIA's Polygraphy
# - compare a model with its reference layer by layer, and see what that does to fusion
# - reduce a failing model to a few nodes, fix it, and judge the fix by its detections
# - fold the constants of an export that TensorRT can't parse

# %%
import logging

import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.debugging import (
    Shell,
    charts,
    detections,
    diagrams,
    engine_layers,
    figures,
    models,
    pages,
)

trtlab.begin("24_debugging")

# %% [markdown]
# ## The symptom
#
# The detector finds digits on a page. (They are from MNIST, by LeCun, Cortes and Burges, CC BY-SA
# 3.0.) It takes a small copy of a 640 x 640 scan, and proposes 256 candidates. Each has a box in
# the scan's pixels, a confidence score from 0 to 1, and ten class scores. A candidate that scores
# over 0.5, and doesn't duplicate a better one, is a **detection**.
#
# Your colleague made `int8.onnx` from `fp32.onnx` with ONNX Runtime's quantizer, which adds Q/DQ
# nodes (lesson 11).

# %% tags=["nbval-check-output"]
folder = trtlab.scratch_folder()
models.write_all(folder)
int8_model = onnx.load(folder / "int8.onnx")

info = trtlab.describe(int8_model)
print(*info.inputs, *info.outputs, sep="\n")

image, _ = pages([8])
expected = trtlab.Reference(folder / "fp32.onnx")(image)
quick = trtlab.Settings(optimization_level=0)  # we need short builds, and not fast engines

# %%
# %%needs int8
with trtlab.Runner(trtlab.build(int8_model, settings=quick)) as runner:
    got = runner(image)
figures.boxes(image, {"FP32 model": expected, "INT8 engine": got})

# %% [markdown]
# ## Polygraphy
#
# **Polygraphy** is NVIDIA's command-line tool for debugging models. It runs one model on several
# **runners**, such as TensorRT and ONNX Runtime, and compares their outputs. It also edits and
# reduces ONNX graphs. To install it, run `trtlab install --tool=polygraphy`. Most of its commands
# need no GPU. We will ask four questions:

# %%
diagrams.flow(
    "From a wrong result to its cause",
    {
        "Engine or graph?": "run --trt --onnxrt",
        "Which tensor?": "run, with every tensor as an output",
        "Which nodes?": "debug reduce",
        "Is it fixed?": "count the detections",
    },
)

# %% [markdown]
# The prop `shell` runs each command in our folder, as a terminal would. Polygraphy's logs are
# long, so it prints only the lines that we need. To read a whole log, add `show=""` to a call.
#
# First save an input that shows the fault. By default Polygraphy makes random inputs, which can
# miss a fault, or show errors that real data never would.

# %%
# %%needs polygraphy
from polygraphy.json import save_json

shell = Shell(folder)
save_json([{"image": image}], str(folder / "inputs.json"))  # a list, with a dict for each run

# %% [markdown]
# We also need a measure of "close enough". Polygraphy's default requires every value to agree
# within about 0.00001, which even a good INT8 model fails at its first layer. And no single
# tolerance suits both coordinates in the hundreds and scores below 1. So we use the
# **signal-to-noise ratio (SNR)**, in decibels (dB), where the noise is the difference from the
# reference:
#
# $$\text{SNR} = 10 \log_{10} \frac{\text{mean}(\text{reference}^2)}{\text{mean}(\text{noise}^2)}$$
#
# Higher is better. At 40 dB the noise is 1% of the signal's size, at 20 dB it is 10%, and at 0 dB
# it is as large as the signal. With `--compare snr`, a tensor passes if it has at least 20 dB.
#
# ### Exercise: compute the SNR


# %%
def snr_db(reference: np.ndarray, values: np.ndarray) -> float:
    """Return the SNR of `values` in dB. The signal is `reference`, which is not all zeros.

    The arrays have the same shape, and may be int8. If they are equal, return infinity.
    """
    ...


exercise("debugging.snr_db").check(snr_db)

# %% [markdown]
# ## Is it the engine or the graph?
#
# `polygraphy run MODEL --trt --onnxrt` builds an engine, runs it and ONNX Runtime on the same
# input, and compares them. TensorRT 8.6 needs `--int8` to accept Q/DQ nodes, and later versions
# take their types from the graph. We turn off ONNX Runtime's optimizations, because its fused INT8
# kernels overflow on some CPUs. The build can take half a minute.
#
# **Predict:** the engine detects nothing. Will this comparison pass or fail?

# %% tags=["words-vary"]
# %%needs int8 polygraphy
trt = trtlab.tensorrt()
types = "--int8" if trt.__version__.startswith("8.") else "--strongly-typed"
TRT = f"--trt {types} --builder-optimization-level 0"

log = shell(f"""
polygraphy run int8.onnx {TRT} --save-engine plain.engine \
    --onnxrt --graph-optimization-level ORT_DISABLE_ALL \
    --load-inputs inputs.json --compare snr
""")
assert log.passed

# %% [markdown]
# It passes. The scores have an SNR of `inf`, which means that they agree exactly. So TensorRT
# correctly computes the graph that we gave it, and **the graph itself is wrong**. If this had
# failed, we would suspect TensorRT or our build settings.
#
# It also shows that `PASSED` means only "agrees with this reference". Both runners had the same
# Q/DQ nodes, so they share any damage that those nodes do. To judge a *conversion*, the reference
# must be the original FP32 model.
#
# ## Layer by layer
#
# Polygraphy runs one model at a time, so we save each model's outputs to a file, and compare the
# files. `--onnx-outputs "*"` **marks** every tensor as an output. (Older guides write `mark all`.)
# Tensors are matched by name, and the first file is the reference. Since the fault is in the graph,
# ONNX Runtime can show it, and we need no GPU. When a command compares nothing, `PASSED` means only
# that it ran.
#
# **Predict:** rounding errors add up from layer to layer. Will the SNR fall gradually to 0 dB, or
# suddenly?

# %%
# %%needs polygraphy
for name in ("fp32", "int8"):
    shell(f"""
    polygraphy run {name}.onnx --onnxrt --onnx-outputs "*" \
        --load-inputs inputs.json --save-outputs {name}.json
    """)

log = shell("polygraphy run --load-outputs fp32.json int8.json --compare snr", show="Mismatched")
assert not log.passed
figures.snr_by_tensor("int8.onnx against fp32.onnx, in ONNX Runtime", log.snr_db)

# %% [markdown]
# Suddenly. The convolutions stay near 30 dB or above, which is ordinary INT8 noise. Only `scores`
# fails. Follow the scores through the model's **head**, the part that makes its outputs, and find
# each step in the chart:

# %%
diagrams.flow(
    "The path of the scores",
    {
        "/score/Conv": "a number for each candidate",
        "/Sigmoid": "maps it to between 0 and 1",
        "/head/Concat": "joins the boxes and the scores",
        "/head/Split": "separates them again, into two outputs",
    },
)

# %% [markdown]
# Everything is good until the last step, which does no arithmetic. So we know roughly where the
# fault is, but not what it is. The chart omits the outputs of the Q/DQ nodes, which FP32 lacks.
#
# ### The same in the engine
#
# When the fault *is* TensorRT's, you must look inside the engine. `--trt-outputs` marks tensors by
# name, or by a pattern. We mark the outputs of the convolutions and of the head. (With `"*"`,
# TensorRT 8.6 fails to build this Q/DQ model.)

# %% tags=["words-vary"]
# %%needs int8 polygraphy
shell(f"""
polygraphy run int8.onnx {TRT} --save-engine marked.engine \
    --trt-outputs "*/Conv_output_0" "/head/*_output_0" boxes scores classes \
    --load-inputs inputs.json --save-outputs engine.json
""")
log = shell("polygraphy run --load-outputs fp32.json engine.json --compare snr", show="Mismatched")
assert log.snr_db["scores"] < 20 < log.snr_db["/head/Concat_output_0"]
figures.snr_by_tensor("The INT8 engine against fp32.onnx", log.snr_db)

# %% [markdown]
# The engine fails in the same place. We saved both engines, so we can also ask what the marking
# did to it.
#
# **Predict:** the two engines come from the same file. Do they have the same number of layers?

# %% tags=["words-vary"]
# %%needs int8 polygraphy
counts = {}
for name in ("plain.engine", "marked.engine"):
    layers = engine_layers(trtlab.load_plan(folder / name))  # from the engine inspector
    counts[name] = len(layers)
    print(f"{name} computes the first Conv and its Relu with:")
    for layer in layers:
        if "body.0/Conv" in layer.details or "body.2/Relu" in layer.details:
            print("   ", layer.name)
charts.bars("Marking outputs changes the engine", counts, "layers after fusion")

# %% [markdown]
# No. In our recording, one layer of the plain engine does both jobs, and the marked engine needs
# several. A fused kernel never writes its intermediate tensors to memory. To give you one of them,
# TensorRT must split that fusion, and it may then choose other kernels and precisions. So **the
# engine that you inspect is not the engine that failed**. If a fault disappears when you mark
# outputs, suspect a fused kernel. Then mark only a few tensors at a time, or use the next tool,
# which marks no extra tensors.
#
# ## Reduce the model
#
# `polygraphy debug reduce` searches for the smallest part of a model that still fails. It cuts the
# graph, saves the piece as `polygraphy_debug.onnx`, and runs a **check command** that you supply.
# It uses **bisection**: each step halves the range in which the cut can be. First it moves the
# piece's end, and then its start.
#
# A piece may start at any tensor, so the check needs real values for all of them. We have those in
# `int8.json`, and `data merge` turns them into inputs. And the piece may end at a tensor that the
# FP32 model doesn't have, so our check makes its own reference: the same piece, with its Q/DQ pairs
# bypassed.

# %%
# %%needs polygraphy
(folder / "check.py").write_text("""
import sys
import numpy as np, onnx, trtlab
from polygraphy.json import load_json

# 1. Run the piece as it is, on saved values.
piece, saved = onnx.load("polygraphy_debug.onnx"), load_json("layerwise.json")[0]
feed = {tensor.name: saved[tensor.name] for tensor in piece.graph.input}
quantized = trtlab.Reference(piece)(feed)

# 2. Bypass each Q/DQ pair: pass on the tensor as it was before the rounding.
unrounded = {n.output[0]: n.input[0] for n in piece.graph.node if n.op_type == "QuantizeLinear"}
for node in piece.graph.node:
    if node.op_type == "DequantizeLinear" and node.input[0] in unrounded:
        node.CopyFrom(onnx.helper.make_node("Identity", [unrounded[node.input[0]]], node.output))

# 3. Run it again, and report the fault if any output has less than 20 dB.
for name, values in trtlab.Reference(piece)(feed).items():
    signal = values.astype(float)
    if np.linalg.norm(quantized[name] - signal) > 0.1 * np.linalg.norm(signal):
        sys.exit(3)
""")
shell("polygraphy data merge inputs.json int8.json -o layerwise.json")

# %% [markdown]
# By default any nonzero exit status counts as the fault, so a check that crashes would mislead the
# search. With `--fail-code 3`, only our own status counts. This cell takes about 20 seconds.
#
# **Predict:** `int8.onnx` has 106 nodes. About how many checks will two bisections need?

# %%
# %%needs polygraphy
log = shell("""
polygraphy debug reduce int8.onnx -o reduced.onnx --load-inputs inputs.json \
    --fail-code 3 --check python check.py
""")
figures.reduction(log, int8_model)

# %% [markdown]
# Seven for each, because 2⁷ is 128. A model of 10,000 nodes would need only twice as many. The
# final `PASSED` means that the search has finished. A piece keeps only the nodes that its output
# depends on, so five of the last seven remain:

# %%
# %%needs polygraphy
wanted = r"Node \d|Values|^ {8}[\d\[]"  # the lines about nodes and constants
log = shell("polygraphy inspect model reduced.onnx --show layers weights", show=wanted)
assert "5 Node(s)" in log.text

# %% [markdown]
# ## The cause
#
# Five nodes are few enough to read. The first rounds the `Concat`'s output to INT8, and its scale
# is the first number above. Remember that the scale is the size of one INT8 step (lesson 08).
#
# **Predict:** what does a step of that size do to a score of 0.96?

# %% tags=["nbval-check-output"]
stored = {tensor.name: tensor for tensor in int8_model.graph.initializer}
scale = onnx.numpy_helper.to_array(stored["/head/Concat_output_0_scale"])

print(f"one step is {scale:.1f}")
for name in ("boxes", "scores"):
    largest = expected[name].max()
    print(f"the largest of {name}: {largest:.3g} becomes {np.round(largest / scale) * scale:.3g}")

# %% [markdown]
# The `Concat` puts coordinates and scores into one tensor, and **one tensor has one scale**. The
# calibration chose a scale that fits the coordinates, some of which lie beyond the page's edge.
# Every score is less than half of that step, so every score rounds to 0. More calibration data
# would not help, because the range is correct.
#
# Look again at step 4 of the reduction. That piece ended just after this Q/DQ pair, where the
# scores were already lost, and it *passed*. The coordinates are hundreds of times larger, so they
# decide the SNR of any tensor that holds both. People often meet this fault when they quantize
# YOLO, a popular detector whose head ends in such a `Concat`.
#
# ### Play
#
# Here the boxes and scores share one scale, and you choose the unit of the coordinates. At 1, they
# are fractions of the page. **Predict:** as you move the slider down from 640, when do the
# detections return? Are their scores usable then?

# %%
figures.shared_scale_panel(image, expected)

# %% [markdown]
# They return at 128, but every score there is either 0 or about 1.1, so NMS, the step that removes
# duplicates, can't tell which box is best. The scores are accurate only when both parts have
# similar ranges. So one fix is to export the model with normalized coordinates.
#
# ### Exercise: find the coarse scales
#
# Now that you know this fault, you can look for it in any Q/DQ model without running it.
# `onnx.numpy_helper.to_array` reads an initializer's values.


# %%
def coarse_tensors(model: onnx.ModelProto, max_step: float) -> list[str]:
    """Return the names of the activations that a QuantizeLinear rounds in steps above `max_step`.

    That node's first two inputs are the tensor and its scale, an initializer. Leave out the
    weights: they are initializers too, and may have a scale for each channel. Any order will do.
    """
    ...


exercise("debugging.coarse_tensors").check(coarse_tensors)

# %% [markdown]
# ## Fix it, and judge by detections
#
# The other fix needs no new export: leave those nodes in floating point. They do almost none of the
# model's work, so INT8 gained nothing there. We repeat your colleague's call, with one more
# argument. The `Split` must be excluded too, because it has Q/DQ pairs with the same scale.

# %% tags=["nbval-check-output"]
from onnxruntime.quantization import quantize_static

logging.getLogger().setLevel(logging.ERROR)  # hide its advice to preprocess the model
quantize_static(
    folder / "fp32.onnx",
    folder / "fixed.onnx",
    models.CalibrationPages(),
    per_channel=True,
    extra_options=models.FOR_TENSORRT,  # symmetric ranges, and float weights and biases
    nodes_to_exclude=["/head/Concat", "/head/Split"],
)
for name in ("int8.onnx", "fixed.onnx"):
    operators = [node.op_type for node in onnx.load(folder / name).graph.node]
    print(f"{name} has {operators.count('QuantizeLinear')} Q/DQ pairs")

# %% [markdown]
# An SNR helps you to find a fault, but we have just seen a tensor with a high SNR and no usable
# scores. So judge the fix by the model's task. We count a detection as correct if it has the right
# digit and overlaps the true box well, on 48 pages that the calibration didn't use.

# %%
tallies = {}
for name in ("fp32", "int8", "fixed"):
    tallies[name] = detections.count(trtlab.Reference(folder / f"{name}.onnx"))
    print(f"In ONNX Runtime, {name}.onnx {tallies[name]}")
assert tallies["int8"].recall == 0 and tallies["fixed"].recall > tallies["fp32"].recall - 0.01

# %%
# %%needs int8
with trtlab.Runner(trtlab.build(folder / "fixed.onnx", settings=quick)) as runner:
    tally, got = detections.count(runner), runner(image)
print(f"The fixed INT8 engine {tally}")
assert tally.recall > tallies["fp32"].recall - 0.02
figures.boxes(image, {"FP32 model": expected, "fixed INT8 engine": got})

# %% [markdown]
# The detections are back. The coordinates are still rounded before the `Concat`, in steps of about
# five pixels, which would matter for small objects. The usual rule is therefore to exclude all the
# **post-processing**: every node after the last convolutions.
#
# ### Exercise: list the nodes to exclude


# %%
def post_processing(model: onnx.ModelProto) -> list[str]:
    """Return the names of the nodes that are not a Conv, and whose results never reach a Conv.

    A result may reach a Conv through other nodes. Each node comes after those that it reads from.
    The names may be in any order.
    """
    ...


exercise("debugging.post_processing").check(post_processing)

# %% [markdown]
# ## An export that won't parse
#
# The other common problem comes before any engine exists. Suppose that the detector's PyTorch code
# has a scripted function that cuts a wide image into tiles:
#
# ```python
# if image.size(3) > 128:
#     image = torch.cat(image.split(128, dim=3))
# ```
#
# The exporter writes an `If` node, with a subgraph for each branch. `export.onnx` has those nodes.
#
# **Predict:** its input is always 128 pixels wide, so that branch never runs. Does its content
# matter to TensorRT?

# %% tags=["words-vary"]
# %%needs builder
trt = trtlab.tensorrt()


def parse(name: str) -> bool:
    builder = trt.Builder(trtlab.logger())
    network = builder.create_network(trtlab.network_flags())
    quiet = trt.Logger(trt.Logger.INTERNAL_ERROR)  # we print the parser's error ourselves
    parser = trt.OnnxParser(network, quiet)
    parsed = parser.parse((folder / name).read_bytes())
    print(f"{name} parses." if parsed else f"{name} is refused. {parser.get_error(0)}")
    return parsed


assert not parse("export.onnx")

# %% [markdown]
# It does. The parser reads both branches. This one keeps its tiles in an ONNX sequence, which is a
# list of tensors, and TensorRT doesn't support sequences. (Version 8.6 reports that as a missing
# plugin.)
#
# But the condition depends only on the input's width, which is fixed. **Constant folding** computes
# in advance everything that doesn't depend on the input's values. Once the condition is a constant,
# the `If` can be replaced with the one branch that runs.

# %%
# %%needs polygraphy
shell("polygraphy surgeon sanitize export.onnx --fold-constants -o folded.onnx")

for name in ("export.onnx", "folded.onnx"):
    first = [node.op_type for node in onnx.load(folder / name).graph.node[:5]]
    print(f"{name} starts with", ", ".join(first))
before, after = (trtlab.Reference(folder / name)(image) for name in ("export.onnx", "folded.onnx"))
trtlab.assert_close(after["scores"], before["scores"], rtol=0, atol=1e-5)

# %%
# %%needs builder polygraphy
assert parse("folded.onnx")

# %% [markdown]
# Folding can also help when TensorRT says that an input "must be an initializer", or that an `If`'s
# branches "must have the same shape". It can't remove an `If` whose condition depends on a dynamic
# axis. Then make that axis static, as with `--override-input-shapes image:[1,1,128,128]`, or change
# the code.
#
# ## On your own model
#
# Run these in a terminal, with your own `model.onnx`. With TensorRT-RTX, first set the environment
# variable `POLYGRAPHY_USE_TENSORRT_RTX=1`. Save real inputs as we did, with `save_json`.
#
# ```bash
# # 1. Fold the constants. Try this first on any model that won't parse or build.
# polygraphy surgeon sanitize model.onnx --fold-constants -o folded.onnx
#
# # 2. Engine or graph? After each --trt, add the flags that you build with, such as
# #    --strongly-typed. For a Q/DQ model, also turn off ONNX Runtime's optimizations.
# polygraphy run folded.onnx --trt --onnxrt --load-inputs inputs.json --compare snr
#
# # 3. If the engine is wrong: save the reference's tensors, and reduce the model.
# polygraphy run folded.onnx --onnxrt --onnx-outputs "*" --load-inputs inputs.json \
#     --save-outputs reference.json
# polygraphy data merge inputs.json reference.json -o layerwise.json
# polygraphy debug reduce folded.onnx -o reduced.onnx --load-inputs inputs.json \
#     --fail-regex "Mismatched outputs" --check polygraphy run polygraphy_debug.onnx \
#     --trt --onnxrt --load-inputs layerwise.json --compare snr
#
# # 4. If a converted graph is wrong: compare it with the original, layer by layer.
# polygraphy run converted.onnx --onnxrt --onnx-outputs "*" --load-inputs inputs.json \
#     --save-outputs converted.json
# polygraphy run --load-outputs reference.json converted.json --compare snr
# ```
#
# Step 4 uses `reference.json` from step 3. ONNX Runtime computes most FP16 nodes in FP32, so it can
# miss an overflow that step 2 finds. If your model has dynamic shapes, make them static in step 1.
# A reduced model is also the best attachment for a bug report to NVIDIA.
#
# ## Key points
#
# - First separate the engine from the graph, with `polygraphy run --trt --onnxrt` on real inputs.
#   To judge a conversion, compare it with the FP32 model's saved outputs.
# - A layer-by-layer comparison shows where the error jumps. But marking outputs changes fusion, and
#   large values can hide the damage to small ones.
# - `debug reduce` bisects a model down to a few failing nodes. Its check must detect your fault,
#   and no other.
# - One tensor has one INT8 scale. Keep a detector's post-processing in floating point, and judge it
#   by its detections.
# - If an export won't parse, try constant folding first.

# %% [markdown]
# Previous: [23 Model Optimizer](23_model_optimizer.ipynb) ·
# Next: [25 Triton](25_triton.ipynb) ·
# [Course map](00_start_here.ipynb)
