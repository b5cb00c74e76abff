# %% [markdown]
# # 07 · Profiles from traffic
#
# Lesson 06 assumed that you know your min, opt and max shapes. Often nobody does. But you do have
# real requests, your **traffic**, and you can generate the optimization profiles from their
# shapes.
#
# **In 20 minutes you will:**
#
# - collect the input shapes of some requests
# - turn them into optimization profiles in two ways, and build one engine with multiple profiles
# - select a profile at run time, and see what happens to a shape that no profile allows

# %%
import itertools
from collections.abc import Iterator

import numpy as np

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.profiles import (
    Table,
    covering_profile,
    figures,
    parse,
    profile_per_shape,
    props,
    track,
    used_memory_mib,
    working_memory_bytes,
)

trtlab.begin("07_profile_generation")

# %% [markdown]
# ## Collect the shapes
#
# Our model adds up the squares in each row of a matrix of any size. An **input function** is a
# generator that yields examples of the model's inputs. We keep only their shapes.
#
# When you have finished the lesson, come back and put your own shapes in the first line of the next
# cell. Write each as a tuple. They can have any number of axes, as long as all have the same
# number.

# %% tags=["nbval-check-output"]
shapes = [(2, 4), (3, 9), (64, 128), (3, 9)]
model = props.row_scorer(axes=len(shapes[0]))


def input_function() -> Iterator[dict[str, np.ndarray]]:
    for shape in shapes:
        yield {"x": np.ones(shape, np.float32)}


seen = [{name: array.shape for name, array in feed.items()} for feed in input_function()]
print(seen)

# %% [markdown]
# ## Two ways to cover the shapes
#
# You can make **one profile for each shape**, with min = opt = max. Each profile gets tactics that
# are tuned for exactly that shape, but no other shape can run.

# %% tags=["nbval-check-output"]
exact = profile_per_shape(seen)
for index, profile in enumerate(exact):
    print(index, profile["x"])

# %% [markdown]
# Or you can make **one range**: a single profile that covers all the shapes, with the most common
# one as opt. It is quicker to build, and it also allows the shapes in between.

# %% tags=["nbval-check-output"]
covering = covering_profile(seen)
print(covering["x"], "with opt", covering["x"].opt)

# %% [markdown]
# **Predict:** which of the two allows 16x32? Which allows 1x4? In the notebook, try those shapes
# with the sliders.

# %%
figures.routing_panel({"one for each shape": exact, "one range": [covering]}, seen)

# %% [markdown]
# Only the range allows 16x32, and neither allows 1x4. A shape must be between the profile's min
# and max on every axis, and a range that is made from samples ends where the samples end.

# %% [markdown]
# ### Exercise: the narrowest range


# %%
def cover(shapes: list[tuple[int, ...]]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the (min, max) shapes of the narrowest profile that allows all of these shapes."""
    ...


exercise("profiles.cover").check(cover)

# %% [markdown]
# ## One engine with multiple profiles
#
# You can add any number of profiles to a builder config. `add_optimization_profile` returns each
# one's index, counting from 0.

# %%
# %%needs builder
trt = trtlab.tensorrt()
parsed = parse(model)  # the three calls of lesson 01
config = parsed.builder.create_builder_config()
for ranges in exact:
    profile = parsed.builder.create_optimization_profile()
    profile.set_shape("x", *ranges["x"])
    print("added profile", config.add_optimization_profile(profile))

plan = parsed.builder.build_serialized_network(parsed.network, config)
assert plan is not None, "The build failed. TensorRT has logged the reason above."

# %% [markdown]
# ### Exercise: one profile for each shape


# %%
def add_profiles(
    builder: "trt.Builder", config: "trt.IBuilderConfig", shapes: list[tuple[int, ...]]
) -> None:
    """For each distinct shape of the input "x", add one profile with min = opt = max."""
    ...


exercise("profiles.add_profiles").check(add_profiles)

# %% [markdown]
# ## Select a profile at run time
#
# TensorRT does not select a profile for you. An execution context starts on profile 0, and stays
# on it until you call `set_optimization_profile_async`. **Predict:** does it reject a shape that
# belongs to another profile?

# %% tags=["words-vary"]
# %%needs gpu
import pycuda.autoprimaryctx  # noqa: F401 (joins TensorRT's CUDA context, as in lesson 02)
import pycuda.driver as cuda

runtime = trt.Runtime(trtlab.logger())
engine = runtime.deserialize_cuda_engine(plan)
context, stream = engine.create_execution_context(), cuda.Stream()

allowed = engine.get_tensor_profile_shape("x", context.active_optimization_profile)
last, shape = len(exact) - 1, exact[-1]["x"].opt
print("profile 0 allows", allowed[0], "to", allowed[2])
print(f"set_input_shape({shape}) there returns", context.set_input_shape("x", shape))

assert context.set_optimization_profile_async(last, stream.handle)
assert context.set_input_shape("x", shape)
stream.synchronize()
print(f"on profile {last}, the output's shape is", context.get_tensor_shape("score"))

# %% [markdown]
# Notice that `set_input_shape` may return `True` on the wrong profile. Some editions only check
# that *one of* the profiles allows the shape, so `True` doesn't prove that you selected the right
# one. `trtlab.Runner` reads the engine's profiles with `get_tensor_profile_shape`, and selects one
# for each query. Switching profiles takes time, so a busy server keeps one execution context for
# each profile.

# %%
# %%needs gpu
runner = trtlab.Runner(trtlab.Plan(bytes(plan)))
for feed in input_function():
    score = runner(feed)["score"]
    assert np.allclose(score, (feed["x"] ** 2).sum(axis=-1))
    print(feed["x"].shape, "ran on profile", runner.profile)

# %% [markdown]
# ### Break it: a shape outside every profile

# %%
# %%needs gpu
rows, *rest = max(shapes)
with trtlab.expect_error():
    runner(np.ones((rows + 1, *rest), np.float32))
runner.close()

# %% [markdown]
# The profiles are compiled into the plan, so the only way to change them is to build again. A
# range always needs all three of min, opt and max. To avoid a rebuild, leave a margin around the
# shapes that you saw, or pad each input up to a shape that the engine allows.

# %% [markdown]
# ### Exercise: buckets with no gaps
#
# For text models, a common compromise is **bucketing**. You divide the sequence lengths into a few
# ranges, such as 1 to 16 and 17 to 64, and give each range its own profile. Every length up to the
# largest then has a profile that is tuned near it.


# %%
def add_buckets(
    builder: "trt.Builder", config: "trt.IBuilderConfig", limits: list[int]
) -> list[int]:
    """Add one profile for each limit, so that every length up to the last is in exactly one.

    The input "x" has the shape (1, length). The limits increase, and each is both the opt and the
    max length of its profile. Add the profiles in that order, starting at length 1. Return their
    indices in the config, which may already have other profiles.
    """
    ...


exercise("profiles.add_buckets").check(add_buckets)

# %% [markdown]
# ## Why not separate engines?
#
# **Predict:** we compare one engine that has three profiles with three engines that have one each,
# for the digit model. Which needs less disk space? Which needs less GPU memory?

# %%
# %%needs gpu
test, sizes = trtlab.load_digits(), (1, 32, 256)
profiles = profile_per_shape({"image": test.images[:n].shape} for n in sizes)
quick = trtlab.Settings(optimization_level=1)


def cost_in_mib(engines: list[list]) -> list[str]:
    """The disk and the GPU memory for these engines, each given as its list of profiles."""
    plans = [trtlab.build(trtlab.DIGIT_MODEL, profiles=p, settings=quick) for p in engines]
    for _ in range(2):  # the first round also loads kernels, which stay loaded
        before_mib = used_memory_mib()
        runners = [trtlab.Runner(plan) for plan in plans]
        for runner, n in zip(itertools.cycle(runners), sizes):
            assert runner(test.images[:n])["logits"][0].argmax() == test.labels[0]
        held_mib = used_memory_mib() - before_mib
        activations = sum(working_memory_bytes(runner.engine) for runner in runners)
        for runner in runners:
            runner.close()
    on_disk = sum(len(plan.data) for plan in plans)
    return [f"{on_disk / 2**20:.1f}", f"{activations / 2**20:.1f}", f"{held_mib:.0f}"]


ways = {"one engine": [profiles], "three engines": [[profile] for profile in profiles]}
rows = [[way, *cost_in_mib(ways[way])] for way in track(list(ways), "Building")]
Table(["batches of 1, 32 and 256", "plans (MiB)", "activations (MiB)", "GPU memory (MiB)"], rows)

# %% [markdown]
# Profiles can share the weights, if their tactics store them in the same layout. They also share
# one execution context's memory for activations, because only one profile is active at a time. How
# much that saves depends on the model and the edition, which is why we measured it.
#
# The activations are TensorRT's own figure, `engine.device_memory_size_v2`. The last column is the
# growth of this process's GPU memory, as `nvidia-smi` reports it, so other programs don't affect
# it. It is `nan` if the driver doesn't report each process, as on Windows and in some containers.
#
# ## Optional: the best k profiles
#
# Real traffic has too many shapes for one profile each, and they are too spread out for one range.
# The compromise is to use *k* ranges. To choose them, we define a request's **waste** as the
# number of elements that it would take to pad it to its profile's max shape. We sort the shapes by
# size, and split them into the *k* groups with the least total waste.
#
# The cell makes up 200 requests. To use your own, set `traffic` to a list of shapes, such as `[(1,
# 12), (8, 128)]`. For a model with several inputs, write each request as a dict, such as `{"ids":
# (1, 12), "mask": (1, 12)}`.

# %%
random = np.random.default_rng(0)
kinds = [((2, 8), 120), ((8, 32), 60), ((48, 128), 20)]  # (typical shape, requests)
traffic = [
    {"x": tuple(int(size * random.choice([0.5, 0.75, 1, 1.5])) for size in shape)}
    for shape, count in kinds
    for _ in range(count)
]
figures.waste_panel(traffic)

# %% [markdown]
# In the notebook, move the slider to find the *k* after which the waste stops falling quickly. Each
# extra profile takes about as long to build as the first. There are now also gaps between the
# ranges, and the engine refuses any shape in a gap.

# %% [markdown]
# ### Optional exercise: select a profile for a batch


# %%
def choose(batch: int, profiles: list[tuple[int, int, int]]) -> int | None:
    """Return the index of the profile that allows `batch` and has the nearest opt, or None.

    Each profile is (min, opt, max). It allows every batch size from min to max, both included.
    """
    ...


exercise("profiles.choose").check(choose)

# %% [markdown]
# ## Key points
#
# - Generate your optimization profiles from the shapes of real requests, and then add a margin.
# - One engine can have multiple profiles. You select one with `set_optimization_profile_async`.
# - Profiles can't be added or changed after the build.
# - In a terminal: `trtlab build --onnx=M --profile=0 --optShapes=... --profile=1 --optShapes=...`

# %% [markdown]
# Previous: [06 Dynamic batching](06_dynamic_batching.ipynb) ·
# Next: [08 Quantization math](08_quantization_math.ipynb) ·
# [Course map](00_start_here.ipynb)
