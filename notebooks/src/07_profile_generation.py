# %% [markdown]
# # 07 · Profiles from traffic
#
# Lesson 06 assumed that you know your min, opt and max. Often nobody does. But you do have real
# inputs, and their shapes can write the profiles for you.
#
# **In 20 minutes you will:**
#
# - collect the shapes that an input function yields
# - turn them into profiles in two ways, and build one engine with several
# - choose a profile for each input, and meet a shape that nobody saw

# %%
import itertools
from collections.abc import Iterator

import numpy as np

import trtlab
from trtlab import exercise
from trtlab.lessons.profiles import (
    Table,
    covering_profile,
    figures,
    parse,
    profile_per_shape,
    props,
    track,
    used_memory_mib,
)

trtlab.begin("07_profile_generation")

# %% [markdown]
# ## Collect the shapes
#
# Our model adds up the squares in each row of a matrix of any size. An **input function** yields
# examples of what it will be given. We keep only their shapes. Once you have been through the
# lesson, come back and put in shapes of your own, with any number of axes.

# %% tags=["nbval-check-output"]
shapes = [(2, 4), (3, 9), (64, 128), (3, 9)]
model = props.row_scorer(axes=len(shapes[0]))


def input_function() -> Iterator[dict[str, np.ndarray]]:
    for shape in shapes:
        yield {"x": np.ones(shape, np.float32)}


seen = [{name: array.shape for name, array in feed.items()} for feed in input_function()]
print(seen)

# %% [markdown]
# ## Two ways to cover them
#
# You can make **one profile for each shape**, with min = opt = max. Each gets tactics tuned for
# just that shape, and nothing else will run.

# %% tags=["nbval-check-output"]
exact = profile_per_shape(seen)
for index, profile in enumerate(exact):
    print(index, profile["x"])

# %% [markdown]
# Or you can make **one range** that covers them all, tuned for the commonest. It is quicker to
# build, and it takes the shapes in between.

# %% tags=["nbval-check-output"]
covering = covering_profile(seen)
print(covering["x"], "with opt", covering["x"].opt)

# %% [markdown]
# **Predict:** which of the two takes 16x32? Which takes 1x4? Then try them.

# %%
figures.routing_panel({"one for each shape": exact, "one range": [covering]}, seen)

# %% [markdown]
# Only the range takes 16x32, and neither takes 1x4. A profile must hold the shape on every axis,
# and a range made from samples ends where the samples end.

# %% [markdown]
# ### Exercise: the narrowest range


# %%
def cover(shapes: list[tuple[int, ...]]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The (min, max) of the narrowest profile that takes all of these shapes."""
    ...


exercise("profiles.cover").check(cover)

# %% [markdown]
# ## One engine, several profiles
#
# A config takes any number of profiles, numbered in the order in which you add them.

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
assert plan is not None

# %% [markdown]
# ### Exercise: one profile for each shape


# %%
def add_profiles(
    builder: "trt.Builder", config: "trt.IBuilderConfig", shapes: list[tuple[int, ...]]
) -> None:
    """Add one exact profile for input "x" for each distinct shape."""
    ...


exercise("profiles.add_profiles").check(add_profiles)

# %% [markdown]
# ## Choose at run time
#
# TensorRT does not pick a profile for you. A context starts on profile 0, and stays there until
# you move it. **Predict:** does it object to a shape that belongs to another profile?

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
# Notice that `set_input_shape` may return `True` on the wrong profile. Some editions are content
# if *any* profile takes the shape, so it is no test of whether you have chosen the right one.
# `trtlab.Runner` asks the engine for its profiles, with `get_tensor_profile_shape`, and makes
# that choice for each input. Switching has a cost, so a busy server keeps one context for each
# profile.

# %%
# %%needs gpu
runner = trtlab.Runner(trtlab.Plan(bytes(plan)))
for feed in input_function():
    score = runner(feed)["score"]
    assert np.allclose(score, (feed["x"] ** 2).sum(axis=-1))
    print(feed["x"].shape, "ran on profile", runner.profile)

# %% [markdown]
# ### Break it: a shape that nobody saw

# %%
# %%needs gpu
rows, *rest = max(shapes)
with trtlab.expect_error():
    runner(np.ones((rows + 1, *rest), np.float32))
runner.close()

# %% [markdown]
# The profiles are compiled into the plan. The only cure is another build, so leave a margin
# around what you saw, or pad each input up to a shape that you have.

# %% [markdown]
# ### Exercise: route a batch


# %%
def choose(batch: int, profiles: list[tuple[int, int, int]]) -> int | None:
    """The index of the (min, opt, max) that takes `batch` with the nearest opt, or None.

    A profile takes every batch from its min to its max, both included.
    """
    ...


exercise("profiles.choose").check(choose)

# %% [markdown]
# ## Why not separate engines?
#
# **Predict:** one digit engine with three profiles, against three engines with one each. Which
# needs less disk? Which needs less GPU memory?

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
        for runner in runners:
            runner.close()
    return [f"{sum(len(plan.data) for plan in plans) / 2**20:.1f}", f"{held_mib:.0f}"]


ways = {"one engine": [profiles], "three engines": [[profile] for profile in profiles]}
rows = [[way, *cost_in_mib(ways[way])] for way in track(list(ways), "Building")]
Table(["batches of 1, 32 and 256", "plans (MiB)", "GPU memory (MiB)"], rows)

# %% [markdown]
# Profiles can share weights, when their tactics store them in the same layout, and one context's
# working memory serves whichever profile is active. How much that saves depends on the model and
# the edition, which is why we measured.
#
# The driver counts the memory of the whole GPU, and we took the difference of two readings. If you
# share the GPU, what others take or give back between them lands in your figure too, which can even
# come out negative. Trust it once two runs of the cell agree.
#
# ## Optional: the best k profiles
#
# Real traffic has too many shapes for one profile each, and is too spread out for one range. In
# between, choose *k* ranges. We count a request's **waste** as the elements by which it falls
# short of its profile's max, order the shapes by size, and cut them into the *k* runs that waste
# least. We make up 200 requests here; a list of your own does as well.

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
# Find the *k* after which the waste stops falling quickly. Each further profile costs about as
# much build time as the first, and there are now gaps between the ranges, where shapes are
# refused.
#
# ## Key points
#
# - Let real inputs write your profiles, then add a margin.
# - One engine can hold several profiles. You choose, with `set_optimization_profile_async`.
# - Profiles can't be added after the build.
# - In a terminal: `trtlab build --onnx=M --profile=0 --optShapes=... --profile=1 --optShapes=...`

# %% [markdown]
# Previous: [06 Dynamic batching](06_dynamic_batching.ipynb) ·
# Next: [08 Quantization math](08_quantization_math.ipynb) ·
# [Course map](00_start_here.ipynb)
