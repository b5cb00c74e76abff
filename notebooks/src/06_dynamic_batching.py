# %% [markdown]
# # 06 · Dynamic batching
#
# In [a thread on TensorRT's issue tracker](https://github.com/NVIDIA/TensorRT/issues/976), a user
# built an engine for BERT, a text model, and timed it at 7 ms. Then they built one with dynamic
# shapes, got 20 ms, and spent a month asking why. Dynamic shapes were not to blame. You are about
# to make the same mistake, and find it much sooner.
#
# **In 25 minutes you will:**
#
# - write an optimization profile, and run one engine with dynamic shapes at many batch sizes
# - choose a batch size from its latency and throughput
# - meet the "1x1 trap": a benchmark that runs a far smaller shape than you think
# - give a dynamic batch size to a model that was exported with a fixed one

# %%
import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.batching import (
    Bars,
    Table,
    charts,
    diagrams,
    digit_runs,
    figures,
    frozen_classifier,
    parse,
    props,
    random_feed,
    simulate,
    track,
    working_memory_bytes,
)

trtlab.begin("06_dynamic_batching")
test = trtlab.load_digits()
quick = trtlab.Settings(optimization_level=1)

# %% [markdown]
# ## Optimization profiles: min, opt and max
#
# In TensorRT, the batch is just the first axis of a tensor. This is called **explicit batch**. Old
# guides that set `max_batch_size` describe implicit batch, a mode that has been removed.
#
# An input has a **dynamic shape** if the size of some axis is not known until run time. But the
# builder needs real sizes to time its tactics. So you give it three shapes for each dynamic input,
# which together are an **optimization profile**. Without one, the build fails with `no
# optimization profile has been defined`.

# %%
diagrams.flow(
    "An optimization profile",
    {
        "min": "the smallest shape that the engine accepts",
        "opt": "the shape that tactics are timed on: use the most common one",
        "max": "the largest shape: memory is reserved for it",
    },
    lit=["opt"],
)

# %%
# %%needs builder
trt = trtlab.tensorrt()
parsed = parse(trtlab.DIGIT_MODEL)  # the three calls of lesson 01
config = parsed.builder.create_builder_config()
config.builder_optimization_level = 1

profile = parsed.builder.create_optimization_profile()
profile.set_shape("image", min=(1, 1, 28, 28), opt=(8, 1, 28, 28), max=(64, 1, 28, 28))
config.add_optimization_profile(profile)

plan = parsed.builder.build_serialized_network(parsed.network, config)
assert plan is not None, "The build failed. TensorRT has logged the reason above."

# %% [markdown]
# Before each run, you tell the execution context the input's shape. It then computes the output's
# shape, which tells you how large the output buffer must be.
#
# **Predict:** what happens with a batch of 65?

# %%
# %%needs gpu
import pycuda.autoprimaryctx  # noqa: F401 (as in lesson 02)
import pycuda.driver as cuda

runtime = trt.Runtime(trtlab.logger())
engine = runtime.deserialize_cuda_engine(plan)
context = engine.create_execution_context()

for batch in (1, 8, 64, 65):
    accepted = context.set_input_shape("image", (batch, 1, 28, 28))
    assert accepted == (batch <= 64)
    print(f"batch {batch}: {accepted}, and logits is {context.get_tensor_shape('logits')}")

# %% [markdown]
# There is no exception. The call returns `False` and logs an error, and the context keeps its
# previous shape. Remember that.
#
# Now run the engine, with the same copies and calls as in lesson 02. Only two things are new. The
# buffers are allocated once, for the profile's max shape. And each run sets its input shape, and
# copies only the rows that it uses.

# %%
# %%needs gpu
stream = cuda.Stream()
host = {
    "image": cuda.pagelocked_zeros((64, 1, 28, 28), np.float32),
    "logits": cuda.pagelocked_zeros((64, 10), np.float32),
}
device = {name: cuda.mem_alloc(array.nbytes) for name, array in host.items()}
for name, memory in device.items():
    assert context.set_tensor_address(name, int(memory))

for batch in (3, 7):
    assert context.set_input_shape("image", (batch, 1, 28, 28))
    host["image"][:batch] = test.images[:batch]
    cuda.memcpy_htod_async(device["image"], host["image"][:batch], stream)
    assert context.execute_async_v3(stream.handle)
    cuda.memcpy_dtoh_async(host["logits"][:batch], device["logits"], stream)
    stream.synchronize()

    digits = host["logits"][:batch].argmax(axis=1)
    assert (digits == test.labels[:batch]).all()
    print(f"a batch of {batch} reads", digits)

# %% [markdown]
# One engine ran two batch sizes, with no new build. From here on, `trtlab.Runner` makes those
# calls.

# %% [markdown]
# ### Exercise: write a profile


# %%
def add_profile(
    builder: "trt.Builder", config: "trt.IBuilderConfig", usual: int, most: int
) -> "trt.IOptimizationProfile":
    """Create a profile for batches of 1 to `most` digits, with `usual` digits as its opt.

    The input is called "image", and a batch of n digits has the shape (n, 1, 28, 28).
    Add the profile to the config. Return the profile object itself, not its index.
    """
    ...


exercise("batching.add_profile").check(add_profile)

# %% [markdown]
# ## Batch size: latency against throughput
#
# **Predict:** from batch 1 to batch 16, does the latency grow 16 times? And does the throughput
# keep growing for ever?

# %%
runs = digit_runs(["fp32", "fp16"], Bars())
figures.batch_panel(runs)

# %% [markdown]
# At small batch sizes most of the GPU is idle, so extra samples add almost no latency. Once the
# GPU is **saturated** (fully used), the latency grows in proportion to the batch size, and the
# throughput levels off. (Each tick on the batch axis is four times the previous one.) Notice too
# the batch size at which FP16 becomes clearly faster.

# %% [markdown]
# ### Exercise: the best batch size for a latency budget


# %%
def best_batch(latency_ms: dict[int, float], budget_ms: float) -> int | None:
    """Return the batch size with the highest throughput whose latency is within the budget.

    Throughput is samples per second. A latency equal to the budget is within it. Return None if
    every batch size is too slow.
    """
    ...


exercise("batching.best_batch").check(best_batch)

# %% [markdown]
# ## The 1x1 trap
#
# Text models have two dynamic axes. One is the batch size. The other is the **sequence length**:
# the number of tokens, or pieces of words. This **encoder** is one layer of BERT, with random
# weights.

# %% tags=["nbval-check-output"]
encoder = props.encoder(layers=1)
inputs = trtlab.describe(encoder).inputs
print(*inputs, sep="\n")

# %% [markdown]
# If you give `trtexec` no shapes, it sets every dynamic axis to 1. Its warning is easy to miss in a
# long log: `Automatically overriding shape to: 1x1`. Let us build that engine, ask it for 32
# sequences of 128 tokens, and ignore what `set_input_shape` returns. (`staged` prepares the
# buffers, and `compute` calls `execute_async_v3`.)


# %%
def tokens(batch: int, length: int) -> dict[str, np.ndarray]:
    return random_feed(inputs, {spec.name: (batch, length) for spec in inputs})


def encoder_plan(*shapes: tuple[int, int], settings: trtlab.Settings = quick) -> trtlab.Plan:
    """A plan whose three inputs all have this (min, opt, max)."""
    profiles = [{spec.name: shapes for spec in inputs}]
    return trtlab.build(encoder, profiles=profiles, settings=settings, watch=Bars())


# %%
# %%needs gpu
careless = trtlab.Runner(encoder_plan((1, 1), (1, 1), (1, 1)))
with careless.staged(tokens(1, 1)):
    careless.context.set_input_shape("input_ids", (32, 128))  # it fails, and we don't check
    careless.compute()  # and it runs anyway
trapped = trtlab.bench(careless, tokens(1, 1), duration_s=0.2)

with trtlab.Runner(encoder_plan((1, 128), (32, 128), (64, 128))) as runner:
    honest = trtlab.bench(runner, tokens(32, 128), duration_s=0.2)

times = {
    f"really ran {t.shapes['input_ids']}": t.summary("compute").median for t in (trapped, honest)
}
charts.bars('Two engines "at 32x128"', times, "GPU compute (ms)")

# %% [markdown]
# The fast engine processed one token instead of 4,096. The user's 7 ms engine had been built with
# no shapes too, so it also ran only one token.
#
# trtlab raises an error for both mistakes: building with no shapes, and running a shape that is
# outside the profile.

# %%
with trtlab.expect_error():
    trtlab.build(encoder)

# %%
# %%needs gpu
with trtlab.expect_error():
    careless(tokens(32, 128))
careless.close()

# %% [markdown]
# ### Exercise: a profile for any network
#
# One profile must cover all the dynamic inputs, and this encoder has three. You can read them from
# the network: `network.get_input(i)`, for each `i` below `network.num_inputs`, returns a tensor
# with a `.name` and a `.shape`. In that shape, a dynamic axis is -1.


# %%
def profile_for(
    builder: "trt.Builder", network: "trt.INetworkDefinition", sizes: tuple[int, int, int]
) -> "trt.IOptimizationProfile":
    """Create and return a profile that has shapes for every dynamic input of the network.

    `sizes` is the (min, opt, max) of every dynamic axis. A fixed axis keeps its size.
    """
    ...


exercise("batching.profile_for").check(profile_for)

# %% [markdown]
# ## Does opt matter?
#
# That user went on to try five profiles, which we name by their min, opt and max batch sizes. Let
# us do the same, with 128 tokens. The first time, this cell builds four more engines. (On 1-1-64,
# TensorRT 8.6 often hits an intermittent internal error. If it does, `trtlab.build` prints a
# warning and builds again.)
#
# **Predict:** which engines will refuse a batch of 1, or of 32? Will the engine that is tuned for
# 1 be slower at 32?

# %%
# %%needs gpu
table = {}
for batches in track([(1, 1, 1), (1, 1, 64), (1, 8, 64), (1, 32, 64), (32, 32, 32)], "Engine"):
    row = table["-".join(map(str, batches))] = {}
    with trtlab.Runner(encoder_plan(*((batch, 128) for batch in batches))) as runner:
        for batch in (1, 32):
            try:
                timing = trtlab.bench(runner, tokens(batch, 128), duration_s=0.2)
                row[str(batch)] = timing.summary("compute").median
            except trtlab.TrtlabError:
                row[str(batch)] = None

assert sum(ms is None for row in table.values() for ms in row.values()) == 2
figures.grid("GPU compute", table, "profile: min-opt-max", "batch that ran", "ms")

# %% [markdown]
# Read down each column. At each batch size, the fastest engines are those whose opt is nearest to
# it. An engine with a very different opt can be much slower, so opt does matter. The width of the
# range matters less: compare 1-32-64 with 32-32-32. (With TensorRT-RTX, opt matters much less,
# because it compiles kernels at run time for the shapes that really arrive.)
#
# ## Making a fixed batch size dynamic
#
# If a model was exported with a fixed (static) batch size, the best fix is to export it again with
# a dynamic axis. When you can't, it is tempting to just give the input's first axis a name.
# **Predict:** is that enough?

# %%
frozen = frozen_classifier()
renamed = frozen_classifier()
renamed.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"

with trtlab.expect_error():
    trtlab.Reference(renamed)(test.images[:4])

# %% [markdown]
# No. The `1` is also in the target shape of a `Reshape` node, and in the output's shape.
# `trtlab.free_batch` changes all three. In a `Reshape`, -1 means "compute this size from the
# number of elements".

# %% tags=["nbval-check-output"]
freed = trtlab.free_batch(frozen)
for model in (frozen, freed):
    (shape,) = (w for w in model.graph.initializer if w.data_type == onnx.TensorProto.INT64)
    info = trtlab.describe(model)
    print(info.inputs[0], "| Reshape to", onnx.numpy_helper.to_array(shape), "|", info.outputs[0])

# %% [markdown]
# An edit like this can fail silently, by mixing different samples together. So compare one batch
# of four with four separate runs of the original model. (`free_batch` has already made this check,
# on random inputs.)

# %% tags=["nbval-check-output"]
one_by_one = trtlab.Reference(frozen).run_all(test.images[:4])
together = trtlab.Reference(freed)(test.images[:4])
print("the same:", trtlab.compare(together, one_by_one, rtol=0, atol=1e-4).passed)

# %% [markdown]
# ### Exercise: edit the graph yourself
#
# A constant such as the target shape is an **initializer** in `model.graph.initializer`, and a
# node refers to it by name. `onnx.numpy_helper.to_array(initializer)` reads it as a read-only
# array, and `onnx.numpy_helper.from_array(array, name)` makes a new one. To overwrite an ONNX
# object with another, call `old.CopyFrom(new)`.


# %%
def make_batch_dynamic(model: onnx.ModelProto) -> onnx.ModelProto:
    """Edit a model that has a fixed batch size so that it accepts any, and return the model.

    Name the first axis of every input and output "batch". Then fix every Reshape: its target
    shape is an initializer of positive sizes, and the first of them is the old batch size.
    """
    ...


exercise("batching.make_batch_dynamic").check(make_batch_dynamic)

# %% [markdown]
# ## Optional: does a larger workspace help?
#
# That user also tried a larger **workspace**, which you set with `config.set_memory_pool_limit`.
# It is an upper limit, and not a speed setting. If it is too low, the builder excludes tactics,
# and fails when none is left. Once it is high enough, raising it changes nothing.
#
# We try 1 MiB, 1,024 MiB and no limit. The cell also prints the **device memory** that an
# execution context really needs for its activations and scratch space, which it calls working
# memory.

# %% tags=["words-vary"]
# %%needs gpu
shapes = (1, 128), (32, 128), (64, 128)
for limit in (1, 1024, None):
    settings = trtlab.Settings(workspace_mib=limit, optimization_level=1)
    try:
        limited = encoder_plan(*shapes, settings=settings)
    except trtlab.TrtlabError as error:
        assert limit == 1, error
        print(f"limit {limit}: {error}\n")
        continue
    with trtlab.Runner(limited) as runner:
        ms = trtlab.bench(runner, tokens(32, 128), duration_s=0.2).summary("compute").median
        used_mib = working_memory_bytes(runner.engine) / 2**20
    print(f"limit {limit or 'none'}: {ms:.2f} ms, with {used_mib:.0f} MiB of working memory")

# %% [markdown]
# ## Optional: dynamic batching in an inference server
#
# In an inference server such as NVIDIA's Triton, **dynamic batching** means something else. The
# server holds single requests for a moment, and then runs them as one batch. Here is a simulated
# queue that uses the latencies measured above. Requests arrive three times as fast as the engine
# can serve them at batch 1. ([Lesson 25](25_triton.ipynb) measures a real server.)

# %%
points = runs["fp32"].points
load = 3 * points[0].samples_per_s
rows = [("no batching", simulate(points, load, 0, max_batch=1))]
rows += [(f"wait up to {ms} ms", simulate(points, load, ms)) for ms in (0, 0.5, 1, 2, 5)]

Table(
    ["policy", "mean batch", "requests per second", "p99 (ms)"],
    [[k, f"{s.mean_batch:.1f}", f"{s.requests_per_s:,.0f}", f"{s.p99_ms:,.2f}"] for k, s in rows],
    f"Simulated, for {load:,.0f} requests per second. Latencies: {runs['fp32'].source}.",
)

# %% [markdown]
# Without batching, the queue grows without limit. Batching only the requests that are already
# waiting is enough to keep up. Waiting longer makes larger batches, which leaves the GPU more
# spare capacity, but it adds to every request's latency. [Lesson 16](16_streams_and_serving.ipynb)
# has more on serving.

# %% [markdown]
# ### Optional exercise: is a shape inside the profile?


# %%
def fits(shape: tuple[int, ...], low: tuple[int, ...], high: tuple[int, ...]) -> bool:
    """Return whether a profile with min `low` and max `high` allows this shape.

    All three have the same number of axes.
    """
    ...


exercise("batching.fits").check(fits)

# %% [markdown]
# ## Key points
#
# - An input with a dynamic shape needs an optimization profile. Make opt your most common shape.
# - Check what `set_input_shape` returns, and report the shape that really ran.
# - As the batch grows, throughput levels off but latency keeps rising. Choose the batch size with
#   the highest throughput within your latency budget.
# - A fixed batch size can be in a model's inputs, its outputs and its `Reshape` nodes.
# - In a terminal: `trtlab build --onnx=M --minShapes=... --optShapes=... --maxShapes=...`

# %% [markdown]
# Previous: [05 Measuring honestly](05_measuring.ipynb) ·
# Next: [07 Profiles from traffic](07_profile_generation.ipynb) ·
# [Course map](00_start_here.ipynb)
