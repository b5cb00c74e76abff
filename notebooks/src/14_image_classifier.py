# %% [markdown]
# # 14 · An image classifier
#
# Two complaints fill the forums. "My model lost accuracy in TensorRT." And "my INT8 engine is no
# faster than FP16." The first is often a preprocessing mistake, which has nothing to do with
# TensorRT. The second often comes from the placement of a few Q/DQ nodes. Here you meet both, on a
# real network and real photographs.
#
# **In 30 minutes you will:**
#
# - take ResNet-18 from photographs to an engine
# - preprocess its input in four wrong ways, none of which raises an error
# - use the profiler and the engine inspector to get each layer's time and precision
# - find out why an INT8 engine is slow, and fix it

# %%
import json

import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.classifying import (
    PHOTOS,
    RECIPES,
    Bars,
    Table,
    charts,
    diagrams,
    download,
    figures,
    fill_batch,
    gpu_turn,
    hasty_qdq,
    nodes_in,
    photo_names,
    read_photos,
    relative_error,
    resnet18,
    sweep,
    time_layers,
    type_of,
)

trtlab.begin("14_image_classifier")

# %% [markdown]
# ## A real model
#
# **ResNet-18** sorts photographs into the 1,000 classes of the ImageNet data set. We use the
# weights and class names of [timm](https://huggingface.co/timm/resnet18.a1_in1k), by Ross Wightman
# (Apache 2.0). The weights are downloaded once.

# %%
download("resnet18")

# %%
# %%needs resnet18
model = resnet18()
info = trtlab.describe(model)
print(*info.inputs, *info.outputs, info.operators, sep="\n")

# %% [markdown]
# A convolution's output is a stack of **feature maps**, one for each channel. `GlobalAveragePool`
# averages each of the last feature maps into one number. The node to watch is `Add`. The network is
# a chain of eight **residual blocks**, each of which adds its own input to the result of two
# convolutions. The path that skips the convolutions is the **skip connection**, or **shortcut**.
#
# ## Preprocessing: from a photograph to a tensor
#
# Our photographs come from scikit-image. The astronaut (NASA) and the rocket (SpaceX) are in the
# public domain. The cameraman (Lav Varshney), the cat (Stefan van der Walt) and the coffee (Rachel
# Michetti) are CC0.

# %% tags=["nbval-check-output"]
folder = PHOTOS  # or a folder of your own JPEG and PNG files, such as "~/Pictures/pets"
photos, files = read_photos(folder), photo_names(folder)  # at most the first 32
print(*files)
print(photos.shape, photos.dtype)

# %% [markdown]
# That is not yet what the model takes. The steps in between are the **preprocessing**, and they
# must be the same as in training. An ONNX file doesn't record them: look on the model's page, or
# in its training code.

# %%
diagrams.flow(
    "This model's preprocessing",
    {
        "resize": "and crop the centre to 224x224",
        "RGB": "red first, then green and blue",
        "0 to 1": "divide by 255",
        "normalize": "subtract each channel's mean, divide by its std",
        "channels first": "transpose from NHWC to NCHW",
    },
    lit=["0 to 1", "normalize", "channels first"],
)

# %% [markdown]
# ### Exercise: prepare the input
#
# The first two steps are already done. `photos` holds N photographs of height H and width W, with C
# = 3 colour channels. That layout is called **NHWC**, and the model takes **NCHW**. For ImageNet
# the mean is (0.485, 0.456, 0.406), and the standard deviation, `std`, is (0.229, 0.224, 0.225).


# %%
def prepare(photos: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """From N x H x W x 3 bytes to a model's N x 3 x H x W float32 input.

    `mean` and `std` have a value for each channel, and apply to pixels from 0 to 1.
    """
    ...


exercise("classifying.prepare").check(prepare)

# %% [markdown]
# `RECIPES["as trained"]` does the same. As always, we run ONNX Runtime first, as the reference.

# %%
# %%needs resnet18
images = RECIPES["as trained"](photos)
reference = trtlab.Reference(model)
expected = reference(images)["logits"]
figures.answers(photos, expected, files)

# %% [markdown]
# Three of our five photographs get a good answer. ImageNet has no class for an astronaut, and the
# towers around the rocket fool the model. Those mistakes are the model's own. An engine's job is to
# agree with the reference, even where the reference is wrong. Here is an FP16 engine, for batches
# of 1 to 64.

# %%
# %%needs gpu resnet18
shapes = {"image": [(1, 3, 224, 224), (64, 3, 224, 224), (64, 3, 224, 224)]}  # min, opt, max


def build(graph: object) -> trtlab.Plan:
    quick = trtlab.Settings(optimization_level=1)
    return trtlab.build(graph, profiles=[shapes], settings=quick, watch=Bars())


plans = {"FP16": build(trtlab.to_fp16(model))}
with trtlab.Runner(plans["FP16"]) as runner:
    error = relative_error(runner(images)["logits"], expected)
assert error < 0.01
print(f"The FP16 engine's logits are {error:.2%} off the reference's.")

# %% [markdown]
# ## "TensorRT is inaccurate"
#
# When a model is deployed, its preprocessing is usually rewritten. Four mistakes are common:
#
# - **BGR.** OpenCV reads a picture with blue first.
# - **No mean or std.** The pixels stay between 0 and 1.
# - **0 to 255.** The bytes are only cast to float.
# - **Reshaped.** The code uses `reshape` in place of `transpose`.
#
# Each gives the right shape and type, so none of them raises an error.

# %% tags=["nbval-check-output"]
for name, recipe in RECIPES.items():
    print(f"{name:15}", recipe(photos).shape, recipe(photos).dtype)

# %% [markdown]
# To catch one, print the tensor's range. Then undo the *correct* steps, and look at the image.

# %%
figures.recipes(photos[len(photos) // 2])

# %% [markdown]
# **Predict:** which mistakes will change the answer for the cat? And which would you least like to
# have in production? If the model was downloaded, the next cell is a widget in which you can try
# each.

# %%
# %%needs resnet18
figures.recipe_panel(reference, photos, files)

# %% [markdown]
# "0 to 255" and "reshaped" give nonsense, so you would find them in a minute. The other two are
# more dangerous, because a blue cat is still a cat. Easy photographs pass, and only the difficult
# ones go wrong. We ran this model on 500 photographs with ImageNet labels. Top-1 accuracy was 85%
# with the correct preprocessing, 73% with BGR, and 78% with no mean or std. The manual's
# performance page has the method.
#
# Now compare the error from each mistake with the error from FP16.

# %%
# %%needs resnet18
slips = {name: recipe(photos) for name, recipe in RECIPES.items() if name != "as trained"}
logits = {"FP16, as trained": trtlab.Reference(trtlab.to_fp16(model))(images)["logits"]}
logits |= {name: reference(tensor)["logits"] for name, tensor in slips.items()}
errors = {name: 100 * relative_error(got, expected) for name, got in logits.items()}
charts.bars("The error in the logits", errors, "relative error (%, log scale)", log=True)

# %% [markdown]
# Even the mildest mistake does far more harm than FP16. So before you blame the engine, give
# **exactly the same tensor** to it and to the reference. Here the engine gets BGR, as it might in
# production.

# %%
# %%needs gpu resnet18
with trtlab.Runner(plans["FP16"]) as runner:
    got = runner(slips["BGR"])["logits"]
same_tensor = relative_error(got, reference(slips["BGR"])["logits"])
assert same_tensor < 0.01
print(f"against the reference on the same photographs: {relative_error(got, expected):.2%} off")
print(f"against the reference on the same tensor:      {same_tensor:.2%} off")

# %% [markdown]
# On the same tensor they agree, so the engine is correct, and the bug is in the preprocessing. In
# your own work, save the input tensor from both programs with `np.save`, and compare those first.
#
# ## The profiler: where does the time go?
#
# A **profiler** is an object of yours that TensorRT calls after each run, once for every layer.
# Subclass `trt.IProfiler`, and assign an instance to the execution context's `profiler`.

# %% tags=["words-vary"]
# %%needs gpu resnet18
trt = trtlab.tensorrt()


class Stopwatch(trt.IProfiler):
    def __init__(self) -> None:
        trt.IProfiler.__init__(self)  # the C++ half must be set up too
        self.reports = []

    def report_layer_time(self, layer_name: str, ms: float) -> None:
        self.reports.append((layer_name, ms))


batch, stopwatch = fill_batch({"image": images}, 64), Stopwatch()  # the photographs, repeated
with gpu_turn(), trtlab.Runner(plans["FP16"]) as runner:
    runner(batch)  # a warm-up
    runner.context.profiler = stopwatch
    for _ in range(20):
        runner(batch)

print(len(stopwatch.reports), "reports from 20 runs. The first few:")
for name, ms in stopwatch.reports[:6]:
    print(f"{ms:8.3f} ms  {name[:80]}")

# %% [markdown]
# Timing each layer slows the run, and a profiler can't be removed from a context. So give it a
# context of its own, and measure the total latency with `trtlab.bench`.

# %% [markdown]
# ### Optional exercise: one time for each layer


# %%
def median_times(reports: list[tuple[str, float]]) -> dict[str, float]:
    """Each layer's median time, from the (name, ms) reports of any number of runs."""
    ...


exercise("classifying.median_times").check(median_times)

# %% [markdown]
# ### The time of each layer
#
# The next cell runs a profiler like `Stopwatch`, takes each layer's median time, and draws its
# share of the total. The blocks are named `layer1.0`, `layer1.1`, `layer2.0` and so on.
# **Predict:** the last two hold most of the weights. Do they take most of the time?

# %% tags=["words-vary"]
# %%needs gpu resnet18
times = time_layers(plans["FP16"], batch)
figures.layer_bars("FP16, 64 photographs", times)

# %% [markdown]
# No. A late layer has many weights but tiny feature maps, and an early layer has few weights but
# large maps. In our recording no `add` has a bar of its own: it is **fused** into one kernel with
# the convolution before it and the ReLU after it. Newer editions may name such a layer after only
# one of its nodes, or start its name with `__myl_`. (A `downsample` is a small convolution on the
# shortcut, in a block that shrinks the feature maps. A cast or a reformat only changes a tensor's
# type or layout.)
#
# ## Q/DQ placement: an INT8 engine that is no faster
#
# We use post-training quantization (PTQ), and calibrate as in lesson 10. Five photographs are
# enough for timing. For real use, take hundreds, with the correct preprocessing. Then we make two
# Q/DQ graphs from the same ranges, which we call *hasty* and *careful*. Both quantize every
# convolution. They differ only in which input of each `add` has a Q/DQ pair.

# %%
figures.two_placements()

# %%
# %%needs resnet18
ranges = trtlab.calibrate(model, images, "minmax").ranges
graphs = {"INT8 hasty": hasty_qdq(model, ranges), "INT8 careful": trtlab.to_qdq(model, ranges)}
for name, graph in graphs.items():
    error = relative_error(trtlab.Reference(graph)(images)["logits"], expected)
    print(f"{name}: {error:.1%} off the FP32 logits")

# %% [markdown]
# Their errors are similar, so an accuracy test won't tell them apart. **Predict:** will their
# speeds be similar too?

# %%
# %%needs gpu int8 resnet18
plans |= {name: build(graph) for name, graph in graphs.items()}
compute_ms = {}
for name in ("FP16", *graphs):
    with trtlab.Runner(plans[name]) as runner:
        assert relative_error(runner(images)["logits"], expected) < 0.15
        compute_ms[name] = trtlab.bench(runner, batch, duration_s=0.3).summary("compute").median
charts.bars("64 photographs", compute_ms, "GPU compute (median ms)")

# %% [markdown]
# No: the hasty engine is much slower than the careful one. On some GPUs it is even slower than
# FP16. Why?
#
# ### The engine inspector
#
# The profiler says how long a layer takes. The **engine inspector** says what the layer is: its
# kernel, and the type of each tensor. It gives those details only if the engine was built with
# `ProfilingVerbosity.DETAILED`, which `trtlab.build` sets. It also needs actual shapes. This engine
# has a dynamic batch, so we give the inspector a context whose shapes are set. `type_of` and
# `nodes_in` only shorten the report's text for our table.


# %% tags=["words-vary"]
# %%needs gpu int8 resnet18
def inspect(runner: trtlab.Runner) -> list[dict]:
    """The inspector's entry for each layer."""
    runner(batch)  # this sets the context's shapes
    inspector = runner.engine.create_engine_inspector()
    inspector.execution_context = runner.context
    report = inspector.get_engine_information(trt.LayerInformationFormat.JSON)
    return json.loads(report, strict=False)["Layers"]


types, rows = {name: {} for name in compute_ms}, []
for name in compute_ms:
    with trtlab.Runner(plans[name]) as runner:
        layers = inspect(runner)
    for layer in layers:
        reads, writes = ([*map(type_of, layer[side])] for side in ("Inputs", "Outputs"))
        types[name][layer["Name"]] = reads, writes
        if name in graphs and "layer1.1." in nodes_in(layer):
            rows.append([name, nodes_in(layer), ", ".join(reads), ", ".join(writes)])
assert all(any("int8" in reads for reads, _ in types[name].values()) for name in graphs)
Table(["engine", "layer", "reads", "writes"], rows, "The second residual block, in each engine.")

# %% [markdown]
# In our recording, the careful engine runs `conv2`, `add` and `relu2` as one kernel, which reads
# int8 and writes int8. In the hasty one there is a Q/DQ pair between `conv2` and `add`. The pair
# requires a rounding at exactly that point, which prevents the fusion. And the shortcut has no
# pair, so it must arrive as FP32, which is four times as many bytes.
#
# On TensorRT 10, 11 and RTX, a layer's name may hold only one of its fused nodes, or none. The full
# list is in the entry's `"Metadata"`, which `nodes_in` reads too. A node can be shared between two
# kernels.
#
# To see what the placement costs, we draw each layer as wide as its time, in the colour of its
# output's type.

# %% tags=["words-vary"]
# %%needs gpu int8 resnet18
engines = {name: (time_layers(plans[name], batch), types[name]) for name in types}
assert all(times.keys() & layers.keys() for times, layers in engines.values())
figures.strips(engines)

# %% [markdown]
# The hasty engine's convolutions are fast. It loses its time between them, converting from int8 to
# FP32 and back in every block. The rule is: **put Q/DQ pairs on a layer's inputs, including the
# shortcut, and none between nodes that should be fused.** `trtlab.to_qdq` follows it, and so does
# Model Optimizer, NVIDIA's own quantization tool. A quantizer that was written for another runtime
# may not.
#
# ### Exercise: check the placement in an ONNX graph
#
# You can find this problem before you build. An `Add` can be fused into a convolution only if it
# reads that convolution's output directly. Each node in `graph.node` has a `name`, an `op_type`,
# and lists of tensor names in `input` and `output`. When it is solved, try your function on
# `graphs["INT8 hasty"].graph` and on the careful graph.


# %%
def unfused_adds(graph: onnx.GraphProto) -> list[str]:
    """The names, in the graph's order, of the Add nodes that read no Conv node's output directly.

    A node's name may differ from the name of its output.
    """
    ...


exercise("classifying.unfused_adds").check(unfused_adds)

# %% [markdown]
# ### Optional exercise: find where an engine leaves INT8
#
# A good INT8 engine converts from int8 only once or twice, near its end. On a GPU, try your
# function on `types["INT8 hasty"]`.


# %%
def leaving_int8(layers: dict[str, tuple[list[str], list[str]]]) -> list[str]:
    """The names, in order, of the layers that read any "int8" tensor and write any other type.

    `layers` maps a layer's name to a list of its input types and a list of its output types.
    """
    ...


exercise("classifying.leaving_int8").check(leaving_int8)

# %% [markdown]
# ## Play: batch size and throughput
#
# One more build adds FP32. On the right, compare the engines at batch 1 and at batch 64. Is INT8
# worth its error for one photograph at a time? On the left, the grey part of each bar is the time
# for the copies to and from the GPU.
#
# With a GPU, the chart has a slider for the batch size. Without one, you see a recording, whose
# left half is for batch 64.

# %% tags=["words-vary"]
# %%needs gpu resnet18
sweeps = {}
for name, plan in {"FP32": build(model), **plans}.items():
    with trtlab.Runner(plan) as runner:
        assert relative_error(runner(images)["logits"], expected) < 0.15
        sweeps[name] = sweep(runner, batch, [1, 2, 4, 8, 16, 32, 64])
figures.speed_panel(sweeps)

# %% [markdown]
# The input is float32 in every precision, so the copies never get shorter. The faster the engine,
# the more they matter. [Lesson 16](16_streams_and_serving.ipynb) overlaps them with the compute,
# and sends bytes in place of floats.

# %% tags=["nbval-check-output"]
prepared = RECIPES["as trained"](photos)
print(f"A photograph is {photos[0].nbytes:,} bytes as read, and {prepared[0].nbytes:,} as sent.")

# %% [markdown]
# ## Key points
#
# - Preprocessing is part of the model, but not of its file. A mistake in it raises no error.
# - Give the engine and the reference the same tensor. If they agree, check the preprocessing.
# - `IProfiler` gives each layer's time. The engine inspector gives its types and its fused nodes.
# - INT8 is fast only while the activations stay in int8. Quantize the skip connections, and put no
#   Q/DQ pair between nodes that should be fused.
# - For a folder of photographs, `trtlab.read_samples` and `trtlab report` take a mean and a std.

# %% [markdown]
# Previous: [13 Your own model](13_your_own_model.ipynb) ·
# Next: [15 Transformers](15_transformers.ipynb) ·
# [Course map](00_start_here.ipynb)
