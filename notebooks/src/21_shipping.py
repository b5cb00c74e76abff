# %% [markdown]
# # 21 · Shipping
#
# Your engine works in this notebook. But the production server has no notebook, and it shouldn't
# need a course's package. Next month there will be new weights, and next year a new GPU. And one
# day the outputs will be wrong, with nothing in the log.
#
# **In 30 minutes you will:**
#
# - get a script that builds, validates and runs an engine without trtlab, and tests for it
# - refit an engine with new weights, without building it again
# - diagnose three broken deployments
#
# An optional last section shows how to build a plan that loads on other GPUs and TensorRT versions.

# %%
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.shipping import (
    FLOAT_LIMIT,
    QUANTIZED_LIMIT,
    Deployment,
    Table,
    activations,
    broken_deployments,
    charts,
    copy_scripts,
    diagrams,
    error,
    figures,
    gallery,
    listening,
    listing,
    mirror_reader,
    parse,
    practice_deployment,  # noqa: F401 (for the exercise `diagnose`)
    weights_of,
)

trtlab.begin("21_shipping")
test, model = trtlab.load_digits(), trtlab.DIGIT_MODEL

# %% [markdown]
# ## A script to keep
#
# This cell puts two files in a folder beside the notebook. You can change them as you like: running
# the cell again never overwrites them.

# %% tags=["nbval-check-output"]
copy_scripts(Path("my_engine"))

# %%
diagrams.flow(
    "What ship.py does with a model",
    {
        "samples": "batches of real inputs: a typical one, the smallest and the largest",
        "build": "a plan for those shapes, still only in memory",
        "check": "the engine against the original model, on every sample",
        "plan file": "written only if the check passes",
    },
    lit=["check"],
)

# %% [markdown]
# The highlighted step is a **release gate**: a validation that every release must pass. You have
# written the other steps before, so just skim them. `build` repeats lessons 01, 02 and 06. It takes
# its optimization profile from the samples, so the shapes that you test are the shapes that the
# engine accepts. (`Arrays` is a dict of arrays, by name.)

# %%
listing("ship.py", "build")

# %% [markdown]
# (`obey_types`, in the same file, sets the precision flags and constraints that TensorRT 8.6 needs,
# as lesson 11 described.) An `Engine` deserializes a plan, as in lesson 03. Before each run, it
# rejects an input with a wrong name, type or shape, which TensorRT could otherwise misread
# silently.

# %%
listing("ship.py", "prepare")

# %% [markdown]
# Then it copies the inputs, runs the engine and copies the outputs, as in lesson 02. It allocates
# its buffers on every call, which is simple and always gives the right size. A busy server would
# reuse its buffers, and use pinned host memory.

# %%
listing("ship.py", "__call__")

# %% [markdown]
# The gate runs the **original** model in ONNX Runtime, and not the FP16 or INT8 graph that you
# built from. A broken graph and its engine would agree perfectly.
#
# The error is the one that `trtlab build` checks. It compares each channel's error with that
# channel's standard deviation, as in lesson 12. If lesson 11's total variation distance is larger,
# it reports that instead. `squared_errors`, in the same file, computes it for each sample.

# %%
listing("ship.py", "reference", "error")

# %% [markdown]
# ### Choosing the tolerance
#
# Here is that error for two correct conversions of our model, and for three broken ones that have
# each lost a bias. **Predict:** is there a tolerance that passes both correct models and fails all
# three broken ones?

# %%
figures.tolerance_panel()

# %% [markdown]
# There is none. INT8's normal quantization error is larger than the error of the mildest bug. So
# use a separate tolerance for each precision, and for INT8, check the task's own metric too, such
# as top-1 accuracy.
#
# By default, `ship.py` allows 0.01, or 0.12 if the graph that you pass as `--onnx` is quantized.
# Both would let the mildest bug through. So measure a correct engine on your own GPU, where the
# error may be larger than here, and set `--tolerance` a little above that.
#
# ## Run it without trtlab
#
# We set up a project in a scratch folder: the script, the original model, an FP16 copy of it, and
# three sample batches. To imitate the server, we start each process with a `trtlab.py` first on its
# path, which stops the process if anything imports it.

# %% tags=["nbval-check-output"]
folder, blocker = trtlab.scratch_folder(), trtlab.scratch_folder()
copy_scripts(folder)
onnx.save(onnx.load(model), folder / "model.onnx")
onnx.save(trtlab.to_fp16(model), folder / "fp16.onnx")
(folder / "samples").mkdir()
for size in (1, 8, 64):
    np.savez(folder / f"samples/{size}.npz", image=test.images[size : 2 * size])

stand_in = (blocker / "trtlab").with_suffix(".py")
stand_in.write_text("raise SystemExit('There is no trtlab on this server.')")
paths = os.pathsep.join(filter(None, [str(blocker), os.environ.get("PYTHONPATH")]))
server = os.environ | {"PYTHONPATH": paths}


def python(words: str) -> int:
    command = [sys.executable, *words.split()]
    done = subprocess.run(command, cwd=folder, env=server, capture_output=True, text=True)
    print(f"$ python {words}\n{done.stdout}{done.stderr}exit status {done.returncode}")
    return done.returncode


assert python("-m trtlab") != 0

# %% [markdown]
# A program's **exit status** is the number that it returns when it ends, and 0 means success. Now
# we build, check and run. The typical sample goes first, because the engine is optimized for its
# shape.

# %% tags=["words-vary"]
# %%needs gpu
server["SHIP_TENSORRT"] = trtlab.tensorrt().__name__  # the edition that this notebook uses
samples = "samples/8.npz samples/1.npz samples/64.npz"
build = f"ship.py build model.plan {samples} --onnx fp16.onnx --reference model.onnx --level 1"
assert python(build) == 0

(folder / "answers.npz").unlink(missing_ok=True)
assert python("ship.py run model.plan samples/8.npz --output answers.npz") == 0
read = np.load(folder / "answers.npz")["logits"].argmax(axis=1)
assert (read == test.labels[8:16]).sum() >= 7
print("It read", read, "and the labels are", test.labels[8:16])

# %% [markdown]
# ### Break it
#
# The model has been retrained to read mirrored digits, and somebody forgot to build the engine
# again. The old plan still loads, and its outputs have the right shape. Only the gate can detect
# the problem.

# %%
retrained = mirror_reader()
onnx.save(retrained, folder / "retrained.onnx")

# %% tags=["words-vary"]
# %%needs gpu
assert python("ship.py check model.plan samples/8.npz --reference retrained.onnx") == 1

# %% [markdown]
# **Continuous integration (CI)** is a service that runs your tests after every change, and stops
# the release if an exit status is not 0. The second file, `test_engine.py`, is for CI. Its last
# test checks that the gate itself can fail.

# %%
listing("test_engine.py", "test_it_agrees_with_the_original", "test_the_tolerance_can_fail")

# %% [markdown]
# ### For your own model
#
# 1. Copy your model into `my_engine`, as `model.onnx`.
# 2. Create `my_engine/samples`. Save three batches of real inputs there, as `typical.npz`,
#    `smallest.npz` and `largest.npz`. Use `np.savez(path, image=batch)`, with your own input's name
#    in place of `image`.
# 3. Set `TOLERANCE` in `test_engine.py`, and install pytest with `pip install pytest`.
# 4. Run these commands in `my_engine`, on the kind of GPU that you deploy on. Have your CI do the
#    same.
#
# ```
# python ship.py build model.plan samples/typical.npz samples/smallest.npz samples/largest.npz --onnx model.onnx --reference model.onnx
# python -m pytest
# ```
#
# That builds the model in its own precision. For FP16, first run
# `onnx.save(trtlab.to_fp16("my_engine/model.onnx"), "my_engine/fp16.onnx")` in this notebook. Then
# use `--onnx fp16.onnx`, and keep `--reference model.onnx`.
#
# ## Refitting: new weights without a build
#
# The retrained model has the same layers, so the builder would only repeat its search for kernels.
# To **refit** an engine is to replace its weights and keep its kernels. You must allow that when
# you build, with `config.set_flag(trt.BuilderFlag.REFIT)`. (The prop `parse` creates the builder,
# network and parser of lesson 01.)
#
# NVIDIA documents refitting for TensorRT-RTX too. It failed in our one test, of version 1.6.1 on a
# Hopper GPU, so on TensorRT-RTX the refit cells show recordings.


# %%
# %%needs gpu
def build_with(flag: str = "", gpus: str = "") -> tuple[trtlab.Plan | None, float]:
    """A plan for 12 digits, or None, and the seconds that it took."""
    trt, parsed = trtlab.tensorrt(), parse(trtlab.fix_batch(model, 12))
    config = parsed.builder.create_builder_config()
    config.builder_optimization_level = 1
    if flag:
        config.set_flag(getattr(trt.BuilderFlag, flag))
    if gpus:
        config.hardware_compatibility_level = getattr(trt.HardwareCompatibilityLevel, gpus)
    began = time.perf_counter()
    plan = parsed.builder.build_serialized_network(parsed.network, config)
    return None if plan is None else trtlab.Plan(bytes(plan)), time.perf_counter() - began


# %%
# %%needs refit
refittable, build_s = build_with(flag="REFIT")
runner = trtlab.Runner(refittable)

mirrored = test.images[:12, :, :, ::-1].copy()
before = runner(mirrored)["logits"].argmax(axis=1)
assert runner.engine.refittable and (before != test.labels[:12]).any()
gallery("The old weights, on mirror writing", mirrored, before, runner.source)

# %% [markdown]
# The refitter knows each weight by the name of its initializer in the ONNX file. Not all of our
# weights have changed:

# %% tags=["nbval-check-output"]
old, new = weights_of(model), weights_of(retrained)
changed = ["conv1.weight", "conv2.weight", "conv3.weight", "conv4.weight", "dense.weight"]
print("unchanged:", [name for name in old if np.array_equal(old[name], new[name])])

# %% [markdown]
# **Predict:** is it enough to give a `Refitter` the five that did change?

# %% tags=["words-vary"]
# %%needs refit
trt = trtlab.tensorrt()
refitter = trt.Refitter(runner.engine, trtlab.logger())
for name in changed:
    assert refitter.set_named_weights(name, trt.Weights(new[name]))  # not copied yet: keep `new`

missing = refitter.get_missing_weights()
print("still missing:", sorted(missing))
if missing:
    assert not refitter.refit_cuda_engine()

# %% [markdown]
# In our recording, it is not enough. The builder may have combined a layer's weights and bias, and
# then it needs both to combine them again. That depends on the engine, so always call
# `get_missing_weights`. A failed refit raises no exception. It logs an error and returns `False`,
# and if you ignored that, you would keep serving the old model.

# %%
# %%needs refit
began = time.perf_counter()
for name in (*changed, *missing):
    assert refitter.set_named_weights(name, trt.Weights(new[name]))
assert refitter.refit_cuda_engine()  # never while the engine is running
refit_s = time.perf_counter() - began

after = runner(mirrored)
assert error(after, trtlab.Reference(retrained)(mirrored)) < 0.01  # the gate, again
gallery("The same engine, refitted", mirrored, after["logits"].argmax(axis=1), runner.source)

# %%
# %%needs refit
with trtlab.Runner(trtlab.Plan(bytes(runner.engine.serialize()))) as reloaded:
    assert error(reloaded(mirrored), after) < 0.001
charts.bars("Two ways to new weights", {"build": build_s, "refit": refit_s}, "seconds")

# %% [markdown]
# A refit changes the engine in memory, but not its file. We got the new plan from
# `engine.serialize()`. From TensorRT 10 on, `trt.OnnxParserRefitter` can take all the weights from
# an ONNX file for you.
#
# A refittable engine may use other kernels, so measure its latency and its error again. For
# example, TensorRT 11.3 is reported to drop the bias of a `Gemm` when `REFIT` is set. In our model,
# that is the mildest bug of the tolerance chart, which a tolerance of 0.01 doesn't catch.
#
# ### Exercise: refit, or build again?
#
# A refitter sees only weights. If the new model also has another stride or activation function, the
# refit succeeds, and the engine is silently wrong. So compare the two ONNX models first. You can
# compare ONNX objects, and lists of them, with `==`.


# %%
def can_refit(old: onnx.ModelProto, new: onnx.ModelProto) -> bool:
    """Return whether an engine that was built from `old` can be refitted to compute `new`.

    The graphs' nodes, inputs and outputs must be equal. Their initializers, in any order, must have
    the same names, shapes and types. An INT64 initializer, such as a Reshape's shape, must also
    have the same values. Ignore all other differences.
    """
    ...


exercise("shipping.can_refit").check(can_refit)

# %% [markdown]
# ## Three broken deployments
#
# Three teams deployed the digit model, and each is getting complaints. Every build succeeded, and
# no log shows an error. Each deployment has one bug, of a kind that you met in an earlier lesson.
# You don't need a GPU to find it.
#
# The table shows how many of 50 digits each server gets right. It also shows what `ship.py`'s gate
# would have said, with its default tolerances, on samples that the team saved during training.

# %%
deployments, rows = broken_deployments(), []
for name, d in deployments.items():
    deployed, original = trtlab.Reference(d.graph), trtlab.Reference(d.model)
    logits = deployed(d.served)["logits"]
    right = np.isfinite(logits).all(axis=1) & (logits.argmax(1) == test.labels[:50])
    precision, tolerance = ("INT8", QUANTIZED_LIMIT) if d.ranges else ("FP16", FLOAT_LIMIT)
    found = error(deployed(d.trained), original(d.trained))
    gate = "passes" if found <= tolerance else "fails"
    rows.append([name, precision, right.sum(), f"{found:.2g}", f"{tolerance:g}", gate])
header = ["deployment", "precision", "correct, of 50", "error", "tolerance", "the gate"]
Table(header, rows, "ONNX Runtime, CPU")

# %% [markdown]
# The gate would have stopped A and B. But C passes, with about the same error as a correct INT8
# model, and yet it gets most digits wrong. **Predict:** what can be wrong with a server whose
# engine agrees with the model?
#
# Each team has sent you everything that it has:
#
# | Field | Contents |
# |:--|:--|
# | `.model` | the FP32 model, as it was last trained |
# | `.graph` | the FP16 or INT8 graph that they built the engine from |
# | `.ranges` | each tensor's maxRange in their calibration cache; empty for FP16 |
# | `.trained`, `.served` | the same 50 digits, as the training code preprocesses them, and as the server does |
#
# For each deployment, write down a cause, and the first tensor that shows it. Use the widget's
# three views, or the cell below it. A tensor's **peak** is its largest absolute value. (The prop
# `activations` returns every tensor of a model. For your own model, use
# `trtlab.Reference(model, also=names)`.)

# %%
figures.deployment_panel(deployments)

# %%
suspect = deployments["A"]  # change this, and ask whatever you like
tensors = activations(suspect.model, suspect.served)
print(trtlab.describe(suspect.graph).operators)
print({name: round(float(np.abs(values).max()), 1) for name, values in tensors.items()})

# %% [markdown]
# ### Exercise: the diagnosis
#
# Write down your three answers before you read on. Now turn your reasoning into code. The checker
# tries it on 40 small deployments that you haven't seen, some healthy and some with two bugs, and
# then on A, B and C. When it passes, call it on those three. Does it agree with what you wrote
# down?


# %%
def diagnose(deployment: Deployment) -> tuple[str, str] | None:
    """Return (cause, the first tensor that shows it), or None if the deployment is healthy.

    Check first for "preprocessing": the two sets of inputs differ. Its tensor is "image".
    "overflow" is for FP16 only: a tensor's peak is above 65,504. "stale cache" is for INT8 only:
    a peak is over 4 times its range, or under a quarter of it. Take the peaks from the FP32 model.
    """
    ...


exercise("shipping.diagnose").check(diagnose)

# %% [markdown]
# You already know the three fixes:
#
# - A preprocessing mismatch, also called **training-serving skew**: preprocess the server's inputs
#   with the training code itself.
# - A stale calibration cache: calibrate again after every retraining.
# - FP16 overflow: use mixed precision, and keep the nodes that overflow in FP32.
#   `trtlab.to_fp16(model, samples=samples)` finds them.
#
# None of the three bugs was in TensorRT, and that is typical.
#
# ## Optional: two more exercises
#
# ### Exercise: choose a tolerance with a margin on both sides


# %%
def choose_tolerance(sound: list[float], faulty: list[float]) -> float | None:
    """Return the geometric mean of the largest good error and the smallest bad one.

    `sound` has the errors of correct engines, and `faulty` has those of broken engines. Return None
    if no tolerance passes all of the correct engines and none of the broken ones.
    """
    ...


exercise("shipping.choose_tolerance").check(choose_tolerance)

# %% [markdown]
# ### Exercise: find the weights that changed


# %%
def changed_weights(old: dict[str, np.ndarray], new: dict[str, np.ndarray]) -> list[str] | None:
    """Return the names of the weights whose values differ at all, in the order of `old`.

    Return None if a refit is impossible, because the two differ in a name, a shape or a type.
    """
    ...


exercise("shipping.changed_weights").check(changed_weights)

# %% [markdown]
# ## Optional: hardware and version compatibility
#
# By default, a plan loads only on the kind of GPU and the version of TensorRT that built it. If you
# can't build where you deploy, these settings of the builder config relax that.
#
# | Setting | The plan also loads | Limits and costs |
# |:--|:--|:--|
# | `hardware_compatibility_level` of `AMPERE_PLUS` | on other GPUs, from Ampere (the A100 and RTX 30 series) on | It may be slower. It can't be built on Turing, such as Colab's T4. |
# | `hardware_compatibility_level` of `SAME_COMPUTE_CAPABILITY` | on other GPUs with the same compute capability, from Turing on | It may be slower. TensorRT 8.6 and early releases of 10 don't have it. |
# | the flag `VERSION_COMPATIBLE` | in the later versions that NVIDIA lists (10's plans in 11, but not 8's), and never in earlier ones | It may be slower. The plan contains a copy of the **lean runtime**, about 100 MiB. |
#
# The lean runtime is a small version of TensorRT that can only run engines. To build such a plan,
# you must install it: it is a separate pip package, such as `tensorrt-lean-cu13`. If you have many
# plans, set `EXCLUDE_LEAN_RUNTIME` after `VERSION_COMPATIBLE`, and deploy one copy of the runtime
# for all of them.
#
# - **TensorRT-RTX** ignores `hardware_compatibility_level`. By default, its plans load on all its
#   GPUs from Ampere on, but never in another version.
# - **A Jetson** supports neither hardware compatibility level, so build on the Jetson that you
#   deploy on. If you want to use its deep learning accelerator (**DLA**), check your version:
#   TensorRT 10.8 to 11.3 don't support the DLA, and 11.4.1 supports it again on the AGX Orin.
#
# ### Exercise: set the builder flags

# %%
# %%needs builder
trt = trtlab.tensorrt()


# %%
def set_release_flags(
    config: "trt.IBuilderConfig", refit: bool, later_versions: bool, embed_runtime: bool
) -> None:
    """Set the builder flags for a release. Set no other flag, and keep those that are already set.

    If `refit`, the engine must be refittable. If `later_versions`, the plan must load in later
    versions of TensorRT. Such a plan must leave out the lean runtime, unless `embed_runtime`.
    """
    ...


exercise("shipping.set_release_flags").check(set_release_flags)

# %% [markdown]
# ### What compatibility costs
#
# The last cell builds three plans and compares them. On a T4 or a Jetson, TensorRT refuses to build
# the `AMPERE_PLUS` one.

# %% tags=["words-vary"]
# %%needs gpu
digits, rows = test.images[:12], []
for options in ({}, {"gpus": "AMPERE_PLUS"}, {"flag": "VERSION_COMPATIBLE"}):
    with listening() as log:
        plan, seconds = build_with(**options)
    size = f"{len(plan.data) / 2**20:.1f}" if plan else "not built"
    rows.append([*(options.values() or ["the default"]), size, f"{seconds:.1f}"])
    if not plan:
        print(f"{rows[-1][0]} was not built.{log.quote()}")
    if plan and "flag" not in options:
        with trtlab.Runner(plan) as portable:
            assert error(portable(digits), trtlab.Reference(model)(digits)) < 0.01
Table(["built with", "plan (MiB)", "build (s)"], rows)

# %% [markdown]
# If a row says "not built", the error above the table gives the reason. We had no lean
# runtime for the two editions that we ran, 8.6 and TensorRT-RTX, so we have never loaded a
# version-compatible plan. NVIDIA's guide says to set `runtime.engine_host_code_allowed = True`
# first, because such a plan contains code for the CPU. Do that only for a plan that you trust.
# `ship.py` doesn't set it.
#
# One machine can't prove that a plan loads on another. Run `ship.py check` on each kind of machine
# that you deploy to, and keep the ONNX model, so that you can always build again.

# %% [markdown]
# ## Key points
#
# - Release a plan only after validating it against the original model, with a tolerance that a
#   broken engine would fail.
# - That gate doesn't test your preprocessing. Also send a few labelled inputs through the real
#   server.
# - New weights for the same graph need only a refit. Call `get_missing_weights`, and validate the
#   result.
# - Hardware and version compatibility can cost speed and size. If you can, build on the GPU and the
#   version that you deploy.
# - When the outputs are wrong, check the input first. Then look for the first tensor that is out of
#   range.
#
# That is the end of Part II. Take `my_engine` with you. Part III moves on to a language model, and
# to NVIDIA's other tools.

# %% [markdown]
# Previous: [20 Below INT8](20_below_int8.ipynb) ·
# Next: [22 A language model](22_language_model.ipynb)
