# %% [markdown]
# # 03 · Saving and loading
#
# Your service takes minutes to start, because it builds its engine every time. So you save the plan
# and deploy that. It works for a month, until somebody upgrades the server, and the only clue is
# `'NoneType' object has no attribute 'create_execution_context'`.
#
# **In 20 minutes you will:**
#
# - serialize an engine to a file, and run it in another process
# - measure the time that loading saves, and try a timing cache and a runtime cache
# - find out why a plan fails to deserialize

# %%
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.plans import Edition, charts, diagrams, identify, listening, parse, why_foreign

trtlab.begin("03_serialization")
folder = trtlab.scratch_folder()
model = trtlab.fix_batch(trtlab.DIGIT_MODEL, 1)
image = trtlab.load_digits().images[:1]

# %%
diagrams.flow(
    "Build once, load many times",
    {
        "ONNX model": "portable: keep this one",
        "build": "slow: by default, once for each kind of GPU and version",
        "plan file": "weights and compiled kernels",
        "load": "quick: at every start",
    },
    lit=["plan file"],
)

# %% [markdown]
# ## Serialize: save a plan
#
# To **serialize** an object is to turn it into bytes. A plan is a serialized engine, so saving it
# is just writing a file. (People name these files `.plan`, `.engine` or `.trt`. They are all the
# same thing.)

# %%
# %%needs builder
trt, logger = trtlab.tensorrt(), trtlab.logger()
parsed = parse(model)  # a prop for lesson 01's calls: builder, network, parser
config = parsed.builder.create_builder_config()
config.builder_optimization_level = 1

began = time.perf_counter()
plan = parsed.builder.build_serialized_network(parsed.network, config)
build_s = time.perf_counter() - began
if plan is None:
    raise RuntimeError("The build failed. TensorRT has logged the reason above.")

path = folder / "digits.plan"
print(f"{path.write_bytes(plan):,} bytes written")

# %% [markdown]
# ### Exercise: save without losing anything
#
# Yesterday's plan is at `path`, and your service depends on it.


# %%
def save_plan(
    builder: "trt.Builder",
    network: "trt.INetworkDefinition",
    config: "trt.IBuilderConfig",
    path: Path,
) -> bool:
    """Build the network with this config, and write its plan to `path`.

    Return True if you wrote a plan. If the build fails, leave the file unchanged and return False.
    """
    ...


exercise("plans.save_plan").check(save_plan)

# %% [markdown]
# ## Deserialize: load a plan
#
# **Predict:** is loading twice as fast as building, ten times, or a hundred times?

# %%
# %%needs gpu
runtime = trt.Runtime(logger)

began = time.perf_counter()
engine = runtime.deserialize_cuda_engine(path.read_bytes())
loaded = time.perf_counter()
context = engine.create_execution_context()
ready = time.perf_counter()

assert context is not None
times = {"build": build_s, "load the plan": loaded - began, "make a context": ready - loaded}
charts.bars("From a file to a ready engine", times, "seconds")

# %% [markdown]
# The builder has to time tactics, but the runtime only reads the result. The larger the model, the
# more time that saves. (With TensorRT-RTX, the longest bar may be the last one. The next section
# explains why.)
#
# The real test is a new process, which has no builder, no parser and no ONNX file.

# %%
# %%needs gpu
script = """
import sys, numpy, trtlab
image = trtlab.load_digits().images[:1]
with trtlab.Runner(sys.argv[1]) as runner:
    numpy.save(sys.argv[2], runner(image)["logits"])
"""
subprocess.run([sys.executable, "-c", script, path, folder / "logits.npy"], check=True)

with trtlab.Runner(path) as runner:
    here, there = runner(image)["logits"], np.load(folder / "logits.npy")
trtlab.assert_close(there, here, rtol=0, atol=0.01)
print("largest difference between the two processes:", np.abs(here - there).max())

# %% [markdown]
# ## The timing cache and the runtime cache
#
# Every time that you retrain the model, you need a new plan. A **timing cache** stores the
# builder's measurements of tactics, so that a later build of similar layers can skip them.


# %%
# %%needs gpu
def timed_build(cached: bytes) -> tuple[float, bytes]:
    config = parsed.builder.create_builder_config()
    config.builder_optimization_level = 1
    with listening() as log:  # collects TensorRT's remarks about the cache, instead of printing
        cache = config.create_timing_cache(cached)
        config.set_timing_cache(cache, ignore_mismatch=False)
        began = time.perf_counter()
        built = parsed.builder.build_serialized_network(parsed.network, config)
        assert built is not None, f"The build failed.{log.quote()}"
        return time.perf_counter() - began, bytes(cache.serialize())


cold_s, cached = timed_build(b"")
warm_s, _ = timed_build(cached)
charts.bars("Building twice", {"empty cache": cold_s, "filled cache": warm_s}, "seconds")

# %% [markdown]
# To keep the cache between runs, write the bytes of `cache.serialize()` to a file. The command
# `trtlab build` does that with the flag `--timingCacheFile`, and so does `trtexec`, NVIDIA's own
# command-line tool.
#
# TensorRT-RTX times no tactics, so its timing cache does nothing. It compiles its kernels **just in
# time** (JIT), when you create an execution context, and can store them in a **runtime cache**.


# %%
# %%needs gpu runtime_cache
def timed_context(cached: bytes) -> tuple[float, bytes]:
    engine = runtime.deserialize_cuda_engine(path.read_bytes())
    runtime_config = engine.create_runtime_config()
    cache = runtime_config.create_runtime_cache()
    if cached:
        assert cache.deserialize(cached)
    runtime_config.set_runtime_cache(cache)
    began = time.perf_counter()
    assert engine.create_execution_context(runtime_config) is not None
    return time.perf_counter() - began, bytes(cache.serialize())


cold_s, kernels = timed_context(b"")
warm_s, _ = timed_context(kernels)
charts.bars("Making a context twice", {"empty cache": cold_s, "filled cache": warm_s}, "seconds")

# %% [markdown]
# ## Break it: three plans that fail to load
#
# One file was truncated during a copy, and one is really an ONNX file. The third has another
# edition's **magic tag**, the four bytes with which a plan begins. Each time, the call returns
# `None`, and the reason is only in the log.

# %%
# %%needs gpu
good = path.read_bytes()
other_tag = b"vtrt" if good.startswith(b"ftrt") else b"ftrt"
broken = {
    "cut short": good[: len(good) // 2],
    "an ONNX file": model.SerializeToString(),
    "another edition": other_tag + good[4:],
}
for fault, data in broken.items():
    print(f"{fault}:", file=sys.stderr)
    assert runtime.deserialize_cuda_engine(data) is None

# %% [markdown]
# The exact words depend on the edition. These are the usual ones:
#
# | The log says | It means | Do this |
# |:--|:--|:--|
# | `size == blobSize` | the file is truncated | copy it again |
# | `magicTag` | it is not a plan, or is from a very different TensorRT | check the path, then build again |
# | `version tag`, `not compatible with this version` | another TensorRT version built it | build again with this version |
# | `incompatible device`, `compute` | it was built for another kind of GPU | build again on this GPU |
#
# ### Version and hardware compatibility
#
# By default, a plan works with only one version of TensorRT and one kind of GPU. You can ask the
# builder for a more portable plan, at some cost in size or speed. In this table, Turing and Ampere
# are two generations of NVIDIA GPUs, and Ampere is the newer. A Jetson is a small computer with a
# built-in GPU.
#
# | Setting | The plan also loads on | Limits |
# |:--|:--|:--|
# | the builder flag `VERSION_COMPATIBLE` | later versions, within limits: from 10 to 11, but not from 8.6 to 11 | The plan includes a copy of TensorRT's *lean runtime*, which adds about 100 MiB. With pip, that is a separate package, such as `tensorrt-lean-cu13`. To load the plan, set `runtime.engine_host_code_allowed = True`. |
# | `config.hardware_compatibility_level` set to `AMPERE_PLUS` | Ampere and later GPUs | It can't be built on a Turing GPU, such as a T4, or on a Jetson. |
# | the same, set to `SAME_COMPUTE_CAPABILITY` | GPUs with the same compute capability (architecture version) | It works on a T4, but needs a recent TensorRT 10, or 11. |
#
# By default, a TensorRT-RTX plan runs on any of that edition's GPUs from Ampere on.
#
# ### Exercise: fail with a clear error
#
# Check for `None` at once, before it causes a confusing error in a later line.


# %%
def load_engine(runtime: "trt.Runtime", path: Path) -> "trt.ICudaEngine":
    """The engine in a plan file. Raise ValueError if the plan can't be loaded."""
    ...


exercise("plans.load_engine").check(load_engine)

# %% [markdown]
# ## Record where a plan came from
#
# The three errors in the log above didn't say what built the plan, or for which GPU. So store that
# metadata yourself. `trtlab.Plan.save` writes the plan unchanged, and a small JSON file beside it,
# which trtlab calls the **origin file**. It holds the TensorRT version, the GPU, the input shapes
# that the plan accepts (its *profile*, see lesson 06), and a **checksum**: a short fingerprint of
# the plan's bytes.

# %% tags=["words-vary"]
# %%needs builder
saved = folder / "saved.plan"
trtlab.build(model, settings=trtlab.Settings(optimization_level=1)).save(saved)
print(trtlab.load_plan(saved).origin)
print("checksum  ", json.loads(Path(f"{saved}.json").read_text())["sha256"])

# %% [markdown]
# With that file, an error message can name its cause. First we pretend that the plan came from an
# old server, and then we truncate it.

# %% tags=["words-vary"]
# %%needs builder
from dataclasses import replace

origin = trtlab.build(model, settings=trtlab.Settings(optimization_level=1)).origin
old_origin = replace(origin, edition=Edition("tensorrt", "8.2.3"))
print(why_foreign(old_origin))

saved.write_bytes(saved.read_bytes()[:5000])
with trtlab.expect_error():
    trtlab.load_plan(saved)

# %% [markdown]
# Even with no origin file and no GPU, the first bytes of a file show what it is. In a terminal,
# `trtlab inspect FILE` makes this check for you.

# %% tags=["nbval-check-output"]
for data in (model.SerializeToString(), b"<!DOCTYPE html><title>404 Not Found", b"PK\x03\x04"):
    print(identify(data))

# %% [markdown]
# A damaged file can still have the right length, but it won't have the right checksum. If one
# letter changes, the whole checksum changes:

# %% tags=["nbval-check-output"]
import hashlib

for data in (b"a plan", b"a plen"):
    print(hashlib.sha256(data).hexdigest()[:32], data)

# %% [markdown]
# ### Exercise: check a download


# %%
def is_intact(data: bytes, origin: dict[str, str]) -> bool:
    """Whether these bytes have the SHA-256 checksum that origin["sha256"] gives in hex."""
    ...


exercise("plans.is_intact").check(is_intact)

# %% [markdown]
# ## Load only plans that you trust
#
# A plan contains compiled code, so loading it is like running a program. trtlab rejects a download
# that is really a sign-in page, as below. It can't detect a malicious plan.

# %% tags=["nbval-check-output"]
(folder / "download.plan").write_text("<!DOCTYPE html><title>Sign in</title>")
try:
    trtlab.load_plan(folder / "download.plan")
except trtlab.TrtlabError as error:
    print(str(error).replace(str(folder / "download.plan"), "download.plan"))

# %% [markdown]
# A checksum protects you only from accidents: anyone who can change the plan can also change the
# file beside it. If a stranger offers you a plan, ask for the ONNX model and build your own.
#
# ## Key points
#
# - Build and serialize once, and deserialize at every start. Keep the ONNX model, because you will
#   need to build again.
# - `deserialize_cuda_engine` returns `None` on failure. Check for it, and read the log.
# - By default, a plan needs the same TensorRT version and the same kind of GPU that built it.
# - A timing cache shortens builds. TensorRT-RTX's runtime cache shortens start-up.
# - `trtlab build --onnx=M --saveEngine=P` saves a plan, and `trtlab inspect P` says where it came
#   from.

# %% [markdown]
# Previous: [02 Build and run](02_build_and_run.ipynb) ·
# Next: [04 Watching a build](04_progress_monitor.ipynb) ·
# [Course map](00_start_here.ipynb)
