# %% [markdown]
# # 23 · Model Optimizer
#
# You upgrade to TensorRT 11, and the script that has built your engines for years stops with
# `AttributeError: ... 'BuilderFlag' has no attribute 'FP16'`. The INT8 calibrator is gone too.
# NVIDIA's replacement for both is **Model Optimizer**, a separate tool that converts the ONNX model
# *before* the build. Here you move a real script to it, and you don't trust it until you have
# checked.
#
# **In 30 minutes you will:**
#
# - convert a real model to FP16 with AutoCast, and quantize it to INT8 and FP8
# - find out why a conversion that reports success returns NaN
# - compare the accuracy and speed of Model Optimizer's conversions and trtlab's
# - take away a script that converts, builds and checks, and needs no trtlab

# %%
import shutil
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.converting import (
    Bars,
    Evaluation,
    Terminal,
    available,
    diagrams,
    download,
    downloaded,
    figures,
    props,
    tool_python,
)

trtlab.begin("23_model_optimizer")

# %% [markdown]
# ## The model and its data
#
# Our service searches a shop's help pages. Its model, a transformer called
# [all-MiniLM-L6-v2](https://huggingface.co/Xenova/all-MiniLM-L6-v2), turns a sentence into a vector
# called an **embedding**. The search returns the answer whose embedding is nearest to the
# question's by **cosine similarity**, which is 1 if two vectors point in the same direction.
#
# We need two sets of sentences: **calibration data** to guide the conversion, and separate
# **evaluation data** to judge it. Ours were written by a language model. For real work, take a few
# hundred of each from your own users.

# %% tags=["nbval-check-output"]
print(f"{len(props.CALIBRATION)} sentences for calibration, such as:", props.CALIBRATION[2])
print(f"{len(props.ANSWERS)} questions and their answers for evaluation, such as:")
for question, answer in list(props.ANSWERS.items())[:3]:
    print(f"  {question:26}{answer}")

folder = trtlab.scratch_folder()  # for this lesson's files

# %%
download("minilm")

# %%
# %%needs minilm
shutil.copy(downloaded("minilm", "onnx/model.onnx"), folder / "model.onnx")
calibration = props.tokens_for(props.CALIBRATION)
evaluation = Evaluation(folder / "model.onnx")  # compares other models with this one
shapes = {name: x.shape for name, x in evaluation.feed.items()}
print(*(f"{name} {x.shape}: {x[0, :10]} ..." for name, x in evaluation.feed.items()), sep="\n")
figures.similarities(evaluation)

# %% [markdown]
# Each sentence is split into **tokens**, and padded to 32 of them. The **attention mask** is 1 for
# a real token and 0 for padding. Remember that mask.
#
# ## The old script
#
# This is the part of our TensorRT 10 script that builds the engine. It allows FP16 and INT8, gives
# the builder a calibrator (lesson 10), and lets it choose each layer's precision. That is called
# **weak typing**.
#
# ```python
# class Calibrator(trt.IInt8MinMaxCalibrator):  # 1
#     ...  # get_batch copies the next batch of sentences to the GPU
#
# network = builder.create_network(0)
# parser = trt.OnnxParser(network, logger)
# parser.parse_from_file("model.onnx")
# config = builder.create_builder_config()
# config.add_optimization_profile(profile)
# config.set_flag(trt.BuilderFlag.FP16)  # 2
# config.set_flag(trt.BuilderFlag.INT8)  # 3
# config.int8_calibrator = Calibrator(batches)  # 4
# plan = builder.build_serialized_network(network, config)
# ```
#
# TensorRT 11 has removed the four numbered names, and TensorRT-RTX never had them. Does your
# TensorRT have them?

# %% tags=["words-vary"]
# %%needs builder
trt = trtlab.tensorrt()
for owner, name in [
    (trt, "IInt8MinMaxCalibrator"),
    (trt.BuilderFlag, "FP16"),
    (trt.BuilderFlag, "INT8"),
    (trt.IBuilderConfig, "int8_calibrator"),
]:
    print(f"{owner.__name__}.{name}:", "still here" if hasattr(owner, name) else "missing")

# %% [markdown]
# What remains is **strong typing**: each layer runs in the type that the ONNX graph gives it. If
# you only delete those four lines, the script works, but it builds an FP32 engine. The choice of
# precision has to move out of the builder, and into a step of its own.

# %%
diagrams.flow(
    "The new script. The builder no longer chooses a precision.",
    {
        "model.onnx": "FP32, with calibration data in a file",
        "convert": "Model Optimizer adds Cast or Q/DQ nodes, on the CPU",
        "build": "strongly typed, with no flags and no calibrator",
        "check": "the engine against model.onnx, on evaluation data",
    },
    lit=["convert", "check"],
)

# %% [markdown]
# ## Install Model Optimizer
#
# In a terminal, run `trtlab install --tool=modelopt`. It runs
# `pip install "nvidia-modelopt[onnx]==0.49.*"` in a virtual environment of its own, because Model
# Optimizer requires an older version of `onnx` than trtlab installs. It needs Python 3.11 or later,
# and about **6 GB** of disk, mostly for PyTorch and CUDA libraries. Without it, its cells are
# recordings, and the exercises still work. If you install it now, carry on from here: you needn't
# restart the kernel.
#
# The prop `Terminal` runs each command with that environment's Python. In a real terminal, you
# would type the same command on one line. Model Optimizer needs no GPU. In place of a calibrator,
# it takes a file with one array for each input.

# %%
# %%needs minilm modelopt
terminal = Terminal(tool_python("modelopt"), folder)
np.savez(folder / "calibration.npz", **calibration)
print(*(f"{name}: {x.dtype} {x.shape}" for name, x in calibration.items()), sep="\n")

# %% [markdown]
# ### Exercise: from a calibrator's batches to one file
#
# Your old calibrator's batches may hold labels too, and INT32 where the model takes INT64. Each
# item of `graph.input` has a `name`. Its NumPy type is
# `onnx.helper.tensor_dtype_to_np_dtype(item.type.tensor_type.elem_type)`.


# %%
def calibration_arrays(
    graph: onnx.GraphProto, batches: list[dict[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Join a calibrator's batches along the first axis, into one array for each input of `graph`.

    Each array must have its input's type. Leave out any array that is not one of the inputs.
    """
    ...


exercise("converting.calibration_arrays").check(calibration_arrays)

# %% [markdown]
# ## FP16, with AutoCast
#
# **AutoCast** replaces `BuilderFlag.FP16`. It converts a graph to **mixed precision**: most nodes
# in FP16, and the risky ones in FP32. `--keep_io_types` leaves the model's inputs and outputs as
# they were, so the code that runs the engine doesn't change. Each command takes 10 to 40 seconds.
#
# To check a converted model, `evaluation.on_cpu` runs it on our 32 questions and 32 answers. It
# takes the cosine similarity between each sentence's new embedding and its *FP32* one, so 1 means
# no change.
#
# **Predict:** the old flag needed no data, so we give AutoCast none. How near to 1 will the cosine
# be?

# %%
# %%needs minilm modelopt
log = terminal.run("""
    python -m modelopt.onnx.autocast --onnx_path model.onnx --output_path no_data.onnx
        --keep_io_types
""")
log.show("Converted")
print(score := evaluation.on_cpu(folder / "no_data.onnx"))
assert np.isnan(score.mean)

# %% [markdown]
# The command succeeded, and every embedding is NaN. There was one clue, in the middle of its log:

# %%
# %%needs minilm modelopt
log.show("overflow")
model = onnx.load(folder / "model.onnx")
(constant,) = [node.attribute[0].t for node in model.graph.node if node.name == "/Constant_1"]
print("The mask's constant is", onnx.numpy_helper.to_array(constant))

# %% [markdown]
# In a transformer, each token gives every other token an **attention score**. Like many others,
# MiniLM hides its padding by adding `(1 - mask) * constant` to those scores. The constant is the
# most negative FP32 number, which FP16 can't hold. The old builder replaced it by the nearest FP16
# value, and only warned. AutoCast has turned it into minus infinity.

# %% tags=["nbval-check-output"]
mask = np.float16([1, 1, 0])  # two real tokens, and one of padding
with np.errstate(over="ignore", invalid="ignore"):
    for value in (-3.4e38, -10_000):
        added = (1 - mask) * np.float16(value)
        print(f"{value:8g} is {float(np.float16(value)):6g} in FP16, and adds", added.tolist())

# %% [markdown]
# For a real token, 0 times infinity is NaN, and it spreads to the whole sentence. Why did AutoCast
# miss that? It runs the model, and keeps a node in FP32 if its inputs or outputs go above
# `--data_max`, which is 512 by default. With no data, it makes up random inputs, with a mask of all
# ones. That input has no padding, so the product was always 0. Now give it real sentences:

# %%
# %%needs minilm modelopt
log = terminal.run("""
    python -m modelopt.onnx.autocast --onnx_path model.onnx --output_path fp16.onnx
        --keep_io_types --calibration_data calibration.npz
""")
log.show("node /Mul:", "Converted")
print(score := evaluation.on_cpu(folder / "fp16.onnx"))
assert score.mean > 0.999
figures.precision_map(folder, {"no data": "no_data.onnx", "real data": "fp16.onnx"})

# %% [markdown]
# MiniLM is a chain of six **blocks** with the same structure, and each column above is one node.
# With real data, AutoCast saw the huge values, and kept the mask's path in FP32. It keeps the
# square in each normalization layer (**norm**) in FP32 either way, because that often overflows.
# You can keep more nodes with `--nodes_to_exclude` or `--op_types_to_exclude`.
#
# ### Exercise: a check that NaN can't pass
#
# A careless test would have passed our first model. Write a better one. Each row is one embedding.
# The cosine similarity of two rows is their dot product, divided by both of their lengths.


# %%
def failing_rows(got: np.ndarray, expected: np.ndarray, limit: float) -> list[int]:
    """Return, in order, the rows whose cosine similarity to `expected`'s row is below `limit`.

    The rows are not normalized. A row of `got` also fails if it is all zeros, or has a NaN or inf.
    """
    ...


exercise("converting.failing_rows").check(failing_rows)

# %% [markdown]
# ## INT8 and FP8
#
# A second command replaces the calibrator. It runs the model on your data, and writes the scales
# into Q/DQ nodes (lesson 08). By default it also converts the rest of the graph to FP16, but
# *without* AutoCast's test of the values. So the mask overflows again, even with real data. In
# INT8, the Q/DQ nodes then turn each NaN into an ordinary number, so the cosine is near 0 with no
# NaN to warn you.
#
# The best fix is in the original model. We edit the `constant` that we found above, because -10,000
# hides the padding just as well.

# %%
# %%needs minilm modelopt
constant.CopyFrom(onnx.numpy_helper.from_array(np.array(-10_000, np.float32)))
onnx.save(model, folder / "clamped.onnx")
print(score := evaluation.on_cpu(folder / "clamped.onnx"))
assert score.mean > 0.99999

# %% [markdown]
# Now we quantize to INT8, and to **FP8**, an 8-bit floating-point format. These are the flags:
#
# | Flag | Meaning |
# |:--|:--|
# | `--calibration_data_path` | Without it, the calibration uses **random numbers**. |
# | `--calibration_shapes` | The shape of one calibration batch. The file is split into such batches. |
# | `--calibration_method` | `max` is min-max calibration, like our old calibrator. The default is `entropy`. |
# | `--calibration_eps` | Where ONNX Runtime runs the calibration: its **execution provider (EP)**. |
# | `--op_types_to_quantize`, `--disable_mha_qdq` | Quantize only matrix products, and not the two inside multi-head attention (MHA). |
# | `--high_precision_dtype` | The type of the other nodes. The default, `fp16`, makes the scales FP16 too. TensorRT 8.6 can't read those, so we ask for `fp32` with INT8. |
#
# **Predict:** both formats have 8 bits, and both get Q/DQ nodes in the same places. Will they be
# equally accurate? The next cell takes about a minute.

# %%
# %%needs minilm modelopt
QUANTIZE = """
    python -m modelopt.onnx.quantization --onnx_path clamped.onnx
        --calibration_data_path calibration.npz
        --calibration_shapes input_ids:16x32,attention_mask:16x32,token_type_ids:16x32
        --calibration_method max --calibration_eps cpu
        --op_types_to_quantize MatMul --disable_mha_qdq
"""
terminal.run(QUANTIZE + "--quantize_mode int8 --output_path int8.onnx --high_precision_dtype fp32")
terminal.run(QUANTIZE + "--quantize_mode fp8 --output_path fp8.onnx")

files = {"INT8": "int8.onnx", "FP8": "fp8.onnx"}
figures.precision_map(folder, files)

# %%
# %%needs minilm modelopt
scores = {name: evaluation.on_cpu(folder / file) for name, file in files.items()}
assert scores["FP8"].mean > scores["INT8"].mean
figures.cosines(scores)

# %% [markdown]
# FP8 is much nearer to the original. A transformer's activations have **outliers**: a few values
# that are far larger than the rest. One scale has to cover them all. INT8's steps are all the same
# size, so the small values round to zero. FP8's steps get finer near zero.

# %% tags=["nbval-check-output"]
x = np.float32([0.05, -0.1, 0.3, 40])  # the last is an outlier
as_int8 = np.rint(x / (40 / 127)) * (40 / 127)
as_fp8 = (x / (40 / 448)).astype(ml_dtypes.float8_e4m3fn).astype(np.float32) * (40 / 448)
for name, values in {"FP32": x, "INT8": as_int8, "FP8": as_fp8}.items():
    print(f"{name:4}", *(f"{value:7.3f}" for value in values))

# %% [markdown]
# That is also why we chose the nodes. By default, Model Optimizer quantizes the **residual
# additions** too, which carry the outliers from each block of the model to the next. FP8 hardly
# notices, but INT8's mean cosine falls to about 0.87. To see that, delete the
# `--op_types_to_quantize` line, and run that cell and the next again. Put the line back and run
# them once more before you go on.
#
# ### Play
#
# What do these cosines mean for a customer? Type your own question, press Enter, and try each
# model. This cell is a widget if Model Optimizer is installed.

# %%
# %%needs minilm modelopt
floats = {"FP32": "model.onnx", "FP16, no data": "no_data.onnx", "FP16": "fp16.onnx"}
figures.search_panel(folder, floats | files)

# %% [markdown]
# ### Exercise: fix any model's constants
#
# We knew our constant's name. Now find such constants in any model. A Constant node usually has one
# attribute, named `value`, and `attribute.t` is its tensor. That has a `data_type`, such as
# `onnx.TensorProto.FLOAT`. `onnx.numpy_helper.to_array` returns its values, which may be read-only.


# %%
def clamp_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make the tensors of the float32 Constant nodes fit in FP16, and return the model.

    Replace each value above 65,504 by 10,000, and each value below -65,504 by -10,000. Change no
    other value, type or shape. A Constant node that has no `value` attribute stays as it is.
    """
    ...


exercise("converting.clamp_constants").check(clamp_constants)

# %% [markdown]
# ## Which engine is best?
#
# So far we have used only the CPU. Now we build engines from Model Optimizer's graphs, and from
# trtlab's own conversions. `trtlab.build` takes both, even on the weakly typed TensorRT 8.6. Each
# engine is checked against the original, and timed on our batch of 64 sentences. The table has INT8
# rows only if your TensorRT can run INT8. The first run may take a few minutes.
#
# **Predict:** will INT8 be the fastest?


# %%
# %%needs minilm modelopt gpu
def measure(plan: trtlab.Plan) -> figures.Result:
    with trtlab.Runner(plan) as runner:
        feed = {x.name: evaluation.feed[x.name].astype(x.dtype) for x in runner.inputs}
        score = evaluation.score(runner(feed))
        timing = trtlab.bench(runner, feed, duration_s=0.3, cuda_graph=available("cuda_graph"))
    return figures.Result(score, timing.summary("compute").median, len(plan.data))


# %% tags=["words-vary"]
# %%needs minilm modelopt gpu
original = folder / "model.onnx"
graphs = {"FP32": original, "FP16, Model Optimizer": folder / "fp16.onnx"}
graphs["FP16, trtlab"] = trtlab.to_fp16(original)
if available("int8"):  # both use min-max on the same data, and leave the other nodes in FP32
    graphs["INT8, Model Optimizer"] = folder / "int8.onnx"
    ranges = trtlab.calibrate(original, calibration, "minmax").ranges
    graphs["INT8, trtlab"] = trtlab.to_qdq(original, ranges)

quick = trtlab.Settings(optimization_level=1)
results = {}
for name, graph in graphs.items():
    results[name] = measure(trtlab.build(graph, shapes, settings=quick, watch=Bars()))
    assert results[name].score.mean > (0.8 if name.startswith("INT8") else 0.999), name
figures.results_table(results)

# %% [markdown]
# Both FP16 engines give the original's answers, and both INT8 engines lose a little accuracy. In
# our recording, INT8 is slower than the best FP16 engine. MiniLM's matrix products are small, so
# they save little time, and quantizing their inputs is extra work.
#
# One row of our recording is odd: Model Optimizer's FP16 engine is as large and as slow as FP32.
# That comes from TensorRT 8.6. `trtlab.build` tells it to keep the graph's FP32 nodes in FP32, and
# a weakly typed builder is free to do the same with the others. The next table is from a strongly
# typed one.
#
# ### FP8, and the new build by hand
#
# Here is the build for TensorRT 11. It is the old one, with one flag added and four lines removed.
# The same calls work on TensorRT 10 and TensorRT-RTX, so you can move your script before you
# upgrade. FP8 also needs a GPU of the Ada generation or later, such as an L4, an RTX 40 or an H100.

# %%
# %%needs minilm modelopt fp8
trt = trtlab.tensorrt()
logger = trt.Logger(trt.Logger.ERROR)
builder = trt.Builder(logger)
network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
parser = trt.OnnxParser(network, logger)
assert parser.parse_from_file(str(folder / "fp8.onnx"))  # the file decides the precision

profile = builder.create_optimization_profile()
for name, shape in shapes.items():
    profile.set_shape(name, shape, shape, shape)
config = builder.create_builder_config()
config.builder_optimization_level = 1
config.add_optimization_profile(profile)
plan = builder.build_serialized_network(network, config)
assert plan is not None, "The build failed. See TensorRT's log above."

fp8 = measure(trtlab.Plan(bytes(plan)))
assert fp8.score.mean > 0.98
not_int8 = {name: result for name, result in results.items() if "INT8" not in name}
figures.results_table(not_int8 | {"FP8, Model Optimizer": fp8})

# %% [markdown]
# With strong typing, the two FP16 engines are about equally fast. AutoCast's plan is larger,
# because it keeps the table of token vectors in FP32: the token numbers that index it are above
# `--data_max`.
#
# FP8 is accurate and has the smallest plan, but in our recording it is slower than FP16. NVIDIA
# doesn't list that GPU for TensorRT-RTX, so this is not FP8 at its best: measure on the GPU that
# you will use. With these results, we would ship FP16.
#
# ## A script to keep
#
# `migrate.py` does all the steps for your own model: it converts, builds strongly typed for the
# shapes of your evaluation data, runs the engine, and compares its outputs with ONNX Runtime's. It
# saves the plan only if they agree. A relative error alone can't show that: if a detector loses all
# its scores, its much larger box coordinates hide the change. So the script also applies lesson 12's
# measure of error, from a second file. Neither file imports trtlab. This cell puts both beside the
# notebook, and never overwrites your own copies.

# %%
props.copy_script(Path("my_engine"))

# %% [markdown]
# It needs TensorRT 10 or later, or TensorRT-RTX. Those are also the editions that have a progress
# monitor, which is why the next cell asks for `progress`.

# %%
# %%needs minilm modelopt gpu progress
np.savez(folder / "evaluation.npz", **evaluation.feed)
props.copy_script(folder)
command = "python migrate.py model.onnx calibration.npz evaluation.npz --precision fp16"
where = ["--modelopt-python", tool_python("modelopt"), "--tensorrt", trtlab.tensorrt().__name__]
Terminal(Path(sys.executable), folder).run(command, *where).show("relative error", "Saved")

# %% [markdown]
# For INT8 or FP8, give it `clamped.onnx` and a larger `--tolerance`, or replace its `check` with
# your task's own measure. Flags after `--` go to Model Optimizer. If your program runs in Model
# Optimizer's environment, you can call it from Python instead:
#
# ```python
# from modelopt.onnx.autocast import convert_to_mixed_precision
# from modelopt.onnx.quantization import quantize
#
# fp16 = convert_to_mixed_precision("model.onnx", calibration_data="calibration.npz", keep_io_types=True)
# onnx.save(fp16, "fp16.onnx")
# quantize("clamped.onnx", "fp8", dict(np.load("calibration.npz")), "max", output_path="fp8.onnx")
# ```
#
# ## Optional: models over 2 GiB
#
# An ONNX file can't be larger than 2 GiB, so a larger model keeps its weights in a second file, as
# **external data**. trtlab can't convert such a model, but Model Optimizer can. Here is that
# layout, with the small digit model:

# %% tags=["nbval-check-output"]
split = trtlab.scratch_folder() / "digits.onnx"
digits = onnx.load(trtlab.DIGIT_MODEL)
onnx.save(digits, split, save_as_external_data=True, location="digits.onnx_data")
for path in sorted(split.parent.iterdir()):
    print(f"{path.name:17}{path.stat().st_size / 1000:6.0f} kB")

# %% [markdown]
# Model Optimizer 0.49's source code gives these rules. We have tried them only on small models.
#
# - Keep the two files in one folder, and give every tool the `.onnx` file's **path**. TensorRT's
#   parser finds the weights with `parse_from_file`.
# - AutoCast needs no flag. If its result is over 2 GiB too, it writes `OUTPUT.onnx_data` beside
#   `OUTPUT.onnx`. (In Python, you save the result yourself, as in the cell above.)
# - Give the quantizer `--use_external_data_format`, and it writes such a pair of files too.
# - Both load all the weights into memory, and make copies of them. If the calibration's activations
#   don't fit as well, add `--calibrate_per_node`.
#
# ## Key points
#
# - TensorRT 11 is strongly typed. AutoCast replaces `BuilderFlag.FP16`, and
#   `modelopt.onnx.quantization` replaces the calibrator. Both run before the build, with no GPU.
# - Always give them real calibration data, even for FP16. Without it, they use random inputs.
# - A successful conversion proves nothing. Compare it with the original on separate evaluation
#   data, with a check that NaN fails.
# - The quantizer converts the other nodes to FP16 without testing their values. Fix any huge mask
#   constant first.
# - FP8 handles outliers far better than INT8. For INT8, choose the nodes to quantize.
# - Fewer bits are not always faster. Time each engine against FP16.

# %% [markdown]
# Previous: [22 A language model](22_language_model.ipynb) ·
# Next: [24 Debugging with Polygraphy](24_debugging.ipynb) ·
# [Course map](00_start_here.ipynb)
