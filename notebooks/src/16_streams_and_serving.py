# %% [markdown]
# # 16 · Streams and serving
#
# Your engine is fast, and you put it in a video service. Its throughput is far lower than its
# compute time promised. So you add threads, and the first request fails with
# `invalid device context`. Neither problem is in the engine. Both are in the code around it.
#
# **In 30 minutes you will:**
#
# - see why pinned memory matters, and use CUDA streams to overlap the copies with compute
# - share one engine between threads, and fix the error that everyone meets
# - account for the GPU's memory, and know when to move to a model server

# %%
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.streams import (
    Bars,
    Table,
    charts,
    figures,
    gpu_turn,
    props,
    used_memory_mib,
    working_memory_bytes,
)

trtlab.begin("16_streams_and_serving")

# %% [markdown]
# ## A model whose copies matter
#
# A digit is 3 KB, and its output is ten numbers. A network that denoises or upscales video takes a
# whole frame, and returns a whole frame. Ours is a small one of that kind: three convolutions, with
# fixed weights that colour the edges. Its frames are MNIST digits, enlarged.
#
# An **upload** is a host-to-device (H2D) copy, and a **download** is a device-to-host (D2H) copy.

# %% tags=["nbval-check-output"]
model, frames = props.edge_painter(), props.video_frames(6)
info = trtlab.describe(model)
print(*info.inputs, *info.outputs, sep="\n")
print(f"{frames[0].nbytes / 2**20:.1f} MiB is uploaded for each frame, and as much is downloaded")

# %% tags=["nbval-check-output"]
reference = trtlab.Reference(model)
expected = [reference(frame)["edges"] for frame in frames]
print(f"ONNX Runtime has painted {len(expected)} frames, to check the GPU's against.")

# %%
figures.gallery("The edge painter", {"frame": frames[0], "edges": expected[0]}, reference.source)

# %%
# %%needs gpu
import pycuda.autoprimaryctx
import pycuda.driver as cuda

trt = trtlab.tensorrt()
plan = trtlab.build(model, settings=trtlab.Settings(optimization_level=1), watch=Bars())
runtime = trt.Runtime(trtlab.logger())
engine = runtime.deserialize_cuda_engine(plan.data)
assert engine is not None
print("The engine is loaded.")

# %% [markdown]
# ## Pinned and pageable memory
#
# Lesson 02 told you to use **pinned** (page-locked) memory for the host's buffers. An ordinary
# NumPy array is **pageable**: the operating system may move it at any time, so the GPU can't access
# it directly.
#
# **Predict:** we download a frame into each kind, with `memcpy_dtoh_async`. Does the call return at
# once in both cases, as its name promises?

# %%
# %%needs gpu
stream, on_device = cuda.Stream(), cuda.to_device(frames[0])
arrays = {"pageable": np.empty_like(frames[0]), "pinned": cuda.pagelocked_empty_like(frames[0])}
medians = {}
with gpu_turn():  # on a shared GPU, wait until no other learner is timing
    for kind, array in arrays.items():
        seconds = []
        for _ in range(30):
            began = time.perf_counter()
            cuda.memcpy_dtoh_async(array, on_device, stream)
            returned = time.perf_counter()
            stream.synchronize()
            seconds.append((returned - began, time.perf_counter() - began))
        assert np.array_equal(array, frames[0])
        call_ms, copy_ms = 1000 * np.median(seconds, axis=0)
        medians |= {f"{kind}: the call returns": call_ms, f"{kind}: the copy is done": copy_ms}
charts.bars("Downloading one frame", medians, "median ms")

# %% [markdown]
# No. NVIDIA's **driver**, the software that runs the GPU, passes pageable data through a pinned
# buffer of its own, and Python waits until it has finished. With pinned memory, the GPU does the
# copy by itself. That is faster, and leaves Python free to queue more work. The rest of this lesson
# depends on it.
#
# Pinning is slow, and takes memory from other programs. So pin a few buffers once, and reuse them.
#
# ## One stream
#
# Each frame in progress needs a CUDA stream, an execution context, and input and output buffers.
# There is no standard name for that set, so we will call it a **lane**. These are the calls of
# lesson 02, with lesson 05's CUDA events between them.


# %%
# %%needs gpu
class Lane:
    def __init__(self, engine: "trt.ICudaEngine") -> None:
        self.stream = cuda.Stream()
        self.context = engine.create_execution_context()
        self.host, self.device = {}, {}
        for name in ("frame", "edges"):
            shape = tuple(engine.get_tensor_shape(name))
            self.host[name] = cuda.pagelocked_zeros(shape, np.float32)
            self.device[name] = cuda.mem_alloc(self.host[name].nbytes)
            assert self.context.set_tensor_address(name, int(self.device[name]))

    def enqueue(self) -> list:
        """Queue one trip, and don't wait. Returns the four events around its three stages."""
        events = [cuda.Event() for _ in range(4)]
        events[0].record(self.stream)
        cuda.memcpy_htod_async(self.device["frame"], self.host["frame"], self.stream)
        events[1].record(self.stream)
        assert self.context.execute_async_v3(self.stream.handle)
        events[2].record(self.stream)
        cuda.memcpy_dtoh_async(self.host["edges"], self.device["edges"], self.stream)
        events[3].record(self.stream)
        return events


# %% [markdown]
# Now give frames to the lanes in **round-robin** order, as you would deal cards. The loop waits
# only for the lane that it is about to reuse. The other lanes keep working.


# %%
# %%needs gpu
def deal(lanes: list[Lane], count: int) -> np.ndarray:
    """Run `count` frames. Returns a row for each: the times of its four events, in ms."""
    trips = []
    for n in range(count):
        lane = lanes[n % len(lanes)]
        lane.stream.synchronize()  # a service would now take its result, and put in a new frame
        trips.append(lane.enqueue())
    for lane in lanes:
        lane.stream.synchronize()
    return np.array([[event.time_since(trips[0][0]) for event in trip] for trip in trips])


# %%
# %%needs gpu
first = Lane(engine)
first.host["frame"][...] = frames[0]
with gpu_turn():  # the quickest of 20 tries, which leaves out the warm-up
    alone = min((deal([first], 8) for _ in range(20)), key=np.max)

trtlab.assert_close(first.host["edges"], expected[0], rtol=0, atol=0.05)
print(f"The engine computes for {np.diff(alone)[:, 1].sum() / alone.max():.0%} of the time.")
figures.timelines({1: alone})

# %% [markdown]
# That explains the low throughput. A stream does one thing at a time, so nothing is computed during
# a copy. Yet copies don't use the GPU's cores. They have hardware of their own, the **copy
# engines** (which are unrelated to TensorRT's engines). A large GPU can upload, compute and
# download at the same time.
#
# ## Several streams
#
# Work in *different* streams may overlap, so let us make more lanes. They share the engine, whose
# weights are read-only. But each has its own execution context, because a context holds the
# activations between the layers, and two frames would overwrite each other's.
#
# **Predict:** look at the three stages above. Will three lanes be three times as fast?

# %%
# %%needs gpu
lanes = [Lane(engine) for _ in range(4)]
for lane, frame in zip(lanes, frames, strict=False):
    lane.host["frame"][...] = frame
with gpu_turn():
    together = min((deal(lanes[:3], 8) for _ in range(20)), key=np.max)

for lane, edges in zip(lanes[:3], expected, strict=False):  # each lane must have its own answer
    trtlab.assert_close(lane.host["edges"], edges, rtol=0, atol=0.05)
figures.timelines({1: alone, 3: together})

# %% [markdown]
# They are faster, but not three times as fast. That would need three equal stages that never slow
# each other down. Look at one moment in the lower chart: while one frame is computed, another is
# being copied. The bars are longer, because the time between two events includes waiting for the
# hardware, or sharing it with another lane.
#
# **Predict:** there are only three stages. Can a fourth lane raise the throughput? And what happens
# to each frame's latency?

# %%
# %%needs gpu
rows = []
with gpu_turn():
    for count in (1, 2, 3, 4):
        times = min((deal(lanes[:count], 100) for _ in range(3)), key=np.max)
        latency_ms = np.median(times[:, 3] - times[:, 0])
        rows.append([count, f"{1000 * len(times) / times.max():,.0f}", f"{latency_ms:.2f}"])

trtlab.assert_close(lanes[3].host["edges"], expected[3], rtol=0, atol=0.05)
Table(["lanes", "frames per second", "a frame's latency (ms)"], rows)

# %% [markdown]
# In our recording, the fourth lane still helps. Three lanes would be enough if each were always
# working on a stage, but they aren't. Look at the gaps in the chart above: after a download, a lane
# is idle until Python has queued its next frame. An extra lane has work ready during those gaps.
# Once the slowest stage is always busy, more lanes only make a longer queue. So measure on your own
# GPU, and stop adding lanes when the throughput stops rising.
#
# No frame gets its result sooner. Overlap improves throughput, and usually makes latency worse.
#
# We left out one stage: copying each new frame into the pinned array. That can take NumPy longer
# than the upload takes, so have your video decoder write there directly.
#
# ### Exercise: upload a quarter of the bytes
#
# It is even better to copy less. `uint8` pixels are a quarter of the size of floats, and TensorRT
# accepts a `uint8` input if it goes straight into a `Cast`. So move the conversion into the ONNX
# graph. You will need these:
#
# - `onnx.helper.make_node(op_type, inputs, outputs)`, which takes lists of tensor names. A `Cast`
#   also takes `to=onnx.TensorProto.FLOAT`.
# - `onnx.numpy_helper.from_array(array, name)`, which makes a constant for `graph.initializer`.
# - `model.graph.node.insert(index, node)`, and an input's `name` and `type.tensor_type.elem_type`.


# %%
def accept_bytes(model: onnx.ModelProto) -> None:
    """Edit a model whose only input is float32, from 0 to 1, so that it takes bytes from 0 to 255.

    Its only input must then be "pixels": uint8, with the same shape. Its results must not change.
    Each node must come after the nodes that produce its inputs.
    """
    ...


exercise("streams.accept_bytes").check(accept_bytes)

# %% [markdown]
# ## Play
#
# This is a simulation, not a measurement. Each stage handles one frame at a time, and takes as long
# as you say. Set all three stages to 2 ms, and compare three lanes with four. Then set `idle`, the
# gap after each of a lane's frames, to 2 ms, and compare them again. Finally, set compute to 32 ms,
# as for a large network. Is overlap still worth the trouble?

# %%
figures.schedule_panel()

# %% [markdown]
# ### Optional exercise: the highest possible throughput
#
# Assume that a lane is never idle between its frames.


# %%
def ms_a_frame(stages_ms: list[float], lanes: int) -> float:
    """The mean time from one finished frame to the next, in a long run on this many lanes.

    Each stage works on one frame at a time. Each lane holds one frame, through all the stages.
    """
    ...


exercise("streams.ms_a_frame").check(ms_a_frame)

# %% [markdown]
# ### Break it: skip the wait
#
# **Predict:** on a busy lane, we enqueue one caller's frame, and put a second caller's in the
# buffer as soon as `enqueue` returns. What does the first caller get?

# %%
# %%needs gpu
for _ in range(200):  # make the lane busy
    first.enqueue()

first.host["frame"][...] = frames[1]  # caller 1's
first.enqueue()
first.host["frame"][...] = frames[2]  # caller 2's, too soon
first.stream.synchronize()

got = first.host["edges"].copy()
assert np.abs(got - expected[1]).max() > 0.5
shown = {"caller 1 sent": frames[1], "caller 2 sent": frames[2], "caller 1 got": got}
figures.gallery("No error is raised", shown)

# %% [markdown]
# Caller 1 got caller 2's result. The stream held only the buffer's *address*, and by the time the
# upload ran, the second frame was there. This is a **race condition**. On an idle lane the upload
# may run first, so the bug can pass your tests and appear under load. Don't touch a lane's buffers
# from `enqueue` until `synchronize` returns.
#
# ## Threads
#
# A web server gives its requests to **worker threads**, which run concurrently in one process. An
# execution context is not **thread-safe**, and two threads on one lane would mix up frames as we
# just did. So the rule is **one engine, and a lane for each thread**. Here is a worker. We call it
# directly, and then run it on a new thread.


# %%
# %%needs gpu
def serve(requests: list[np.ndarray]) -> list[np.ndarray]:
    lane, replies = Lane(engine), []
    for frame in requests:
        lane.host["frame"][...] = frame
        lane.enqueue()
        lane.stream.synchronize()
        replies.append(lane.host["edges"].copy())
    return replies


trtlab.assert_close(serve(frames[:1])[0], expected[0], rtol=0, atol=0.05)
print("On this thread it works. On another:")
with trtlab.expect_error(cuda.LogicError), ThreadPoolExecutor(1) as pool:
    pool.submit(serve, frames[:1]).result()

# %% [markdown]
# This error is not about TensorRT's execution context. It is about the **CUDA context**, which
# holds the process's state and memory on the GPU. Each thread has a stack of CUDA contexts, and
# pycuda uses the one on top, the **current** one. Importing `autoprimaryctx` pushed the primary
# context on the importing thread only. A new thread's stack is empty, so its `cuda.Stream()`
# failed.
#
# Forums often suggest calling `make_context()` in each thread. That creates a new CUDA context, in
# which our engine is not valid. Push the context that you already have, and **pop it in a
# `finally`**. If a thread ends with a context still pushed, pycuda aborts the whole process.

# %%
# %%needs gpu
cuda_context = pycuda.autoprimaryctx.context


def serve_on_any_thread(requests: list[np.ndarray]) -> list[np.ndarray]:
    cuda_context.push()
    try:
        return serve(requests)
    finally:
        cuda_context.pop()


with ThreadPoolExecutor(3) as pool:
    jobs = [pool.submit(serve_on_any_thread, frames[n::3] * 4) for n in range(3)]
    for n, job in enumerate(jobs):
        for reply, edges in zip(job.result(), expected[n::3] * 4, strict=True):
            trtlab.assert_close(reply, edges, rtol=0, atol=0.05)
        print(f"worker {n}: {len(job.result())} replies, each to the right frame")

# %% [markdown]
# Python's global interpreter lock (GIL) lets only one thread run at a time, but a thread releases
# it while it waits in `synchronize`. So the workers' streams overlap, as our lanes did. A real
# worker creates its lane once, and keeps it. If the shapes are dynamic, TensorRT 8.6 also needs an
# optimization profile for each context in use: add the same profile several times, and select one
# as in lesson 07.
#
# `trtlab.Runner` pushes and pops for you, so any thread may call it. But it is a single lane, so
# its calls run one at a time.
#
# ### Exercise: work on any thread


# %%
def with_context(cuda_context: "cuda.Context", work: Callable[[], object]) -> object:
    """Return `work()`, called once with `cuda_context` current on this thread.

    Leave the thread as you found it, even if `work` raises. Its error must reach the caller.
    """
    ...


exercise("streams.with_context").check(with_context)

# %% [markdown]
# ## Where the memory goes
#
# Each lane costs GPU memory. **Predict:** which takes the most here: the weights, a lane's two
# buffers, or its execution context? To help you, here are the sizes of the weights and of one
# activation.

# %% tags=["nbval-check-output"]
print(f"weights: {sum(len(w.raw_data) for w in model.graph.initializer) / 2**20:.2f} MiB")
print(f"16 channels of 720x1280 floats: {16 * 720 * 1280 * 4 / 2**20:.0f} MiB")

# %%
# %%needs gpu
mib = {
    "once: the engine (about its plan's size)": len(plan.data) / 2**20,
    "each lane: buffers": sum(array.nbytes for array in first.host.values()) / 2**20,
    # This is engine.device_memory_size_v2, or in TensorRT 8.6, engine.device_memory_size.
    "each lane: execution context": working_memory_bytes(engine) / 2**20,
}
assert mib["each lane: execution context"] > mib["once: the engine (about its plan's size)"]
print(f"The driver counts {used_memory_mib():,.0f} MiB for this process.")
charts.bars("GPU memory that we can account for", mib, "MiB")

# %% [markdown]
# With large images, the context's activation memory is larger than the weights. In a language model
# it is often the reverse. A context is sized for its profile's *max* shape, so a max that is larger
# than you need wastes memory in every lane.
#
# The driver's count, which `nvidia-smi` shows too, is larger than the sum of these bars. It
# includes the CUDA context and the libraries' code: commonly hundreds of MiB, in *each process*. So
# four threads need much less memory than four processes, which share nothing. (The count is `nan`
# if the driver doesn't report it for each process, as on Windows and in some containers.)
#
# ### Optional exercise: how many lanes fit?


# %%
def lanes_that_fit(free_mib: int, engine_mib: int, context_mib: int, buffers_mib: int) -> int:
    """How many lanes fit in `free_mib`, with the engine that they share. It may be 0."""
    ...


exercise("streams.lanes_that_fit").check(lanes_that_fit)

# %% [markdown]
# ## When to move on to Triton
#
# For one model inside one program, what you have written is enough. NVIDIA's open-source
# [Triton Inference Server](https://github.com/triton-inference-server/server) loads plans and
# serves them over the network. Move to it when you need one of these:
#
# | You are about to write | Triton has |
# |:--|:--|
# | a pool of lanes, on one GPU or several | `instance_group`, in the model's configuration |
# | a queue that gathers requests into batches (lesson 06) | `dynamic_batching` |
# | a way to swap models without stopping | a model repository, with versions |
# | endpoints, health checks and latency counters | HTTP, gRPC and Prometheus metrics |
#
# Build the plan with the TensorRT version that your Triton includes (lesson 03). Remember that a
# server adds a copy: sending frames this large through a socket can take longer than the engine
# does. In [lesson 25](25_triton.ipynb), you start a Triton server and tune it.
#
# ## Key points
#
# - Only pinned memory makes a copy truly asynchronous. Don't touch a buffer until you have
#   synchronized its stream.
# - Several CUDA streams overlap copies with compute. That raises the throughput, up to the limit of
#   the slowest stage, but doesn't reduce latency. Measure how many streams you need.
# - Share the engine. Give each thread its own execution context, stream and buffers.
# - On a new thread, push the primary CUDA context, and pop it in a `finally`.
# - Each process needs memory for the CUDA context and the weights. Each execution context needs
#   memory for its activations and buffers.

# %% [markdown]
# Previous: [15 Transformers](15_transformers.ipynb) ·
# Next: [17 PyTorch](17_pytorch.ipynb) ·
# [Course map](00_start_here.ipynb)
