# %% [markdown]
# # 25 · Triton
#
# Your engine is efficient at batch 32, but your callers send one sentence each. So you put it in
# NVIDIA's Triton Inference Server, which can gather their requests into batches. The first request
# fails with `unexpected shape for input`. You fix that, and the service works. But although you
# set `max_batch_size: 32`, it is no faster than before.
#
# **In 30 minutes you will:**
#
# - write a model repository and its `config.pbtxt`, and start a real Triton server
# - make the most common mistake with `max_batch_size` and `dims`, and fix it
# - turn on dynamic batching, and read the batch sizes from the server's own statistics
# - choose a queue delay from measured throughput and p99 latency

# %%
import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.serving import (
    Bars,
    Server,
    charts,
    diagrams,
    download,
    figures,
    measure,
    props,
    start_triton,
    stop_triton,
    track,
)

trtlab.begin("25_triton")

# %% [markdown]
# ## What Triton does
#
# [Triton](https://github.com/triton-inference-server/server) is an **inference server**: a program
# that loads models, and runs them for clients on the network. (It is unrelated to the Triton
# language for GPU kernels, which `pip install triton` gives you.)

# %%
diagrams.flow(
    "A request's way through Triton",
    {
        "clients": "each sends a request by HTTP or gRPC, and waits",
        "queue": "one for each model",
        "scheduler": "takes one request at a time, or makes a batch of several",
        "backend": "the code that runs one kind of model",
        "engine": "runs the batch",
    },
    lit=["scheduler"],
)

# %% [markdown]
# In production, Triton runs in NVIDIA's container. We use the same server from NVIDIA's
# `nvidia-pytriton` wheel, which takes 150 MB and needs no Docker. To install it, run this in a
# terminal, in trtlab's environment:
#
# ```
# trtlab install --tool=triton
# ```
#
# It needs Linux on x86-64 with glibc 2.35 (Ubuntu 22.04) or later, and Python 3.13 or earlier.
# Without it, the cells show recordings, and the widget and the exercises still work.
#
# ## The model repository
#
# We will serve the search box of a shop's help pages. The model is
# [MiniLM](https://huggingface.co/Xenova/all-MiniLM-L6-v2), a 90 MB download. It turns a sentence of
# up to 32 **tokens** (pieces of words) into an **embedding**: a vector that is similar for
# sentences with similar meanings.
#
# Triton reads its models from a **model repository**, which is a folder like this:
#
# ```
# models/
#   embedder/           the model's name
#     config.pbtxt      its inputs, its outputs, and how to schedule its requests
#     1/                version 1
#       model.onnx      the model's files; we add model.plan later
#       model.py
# ```
#
# The next cells make that folder, and save the model in it. They also run 32 customers' questions
# in ONNX Runtime, so that we can check the server's replies.

# %%
download("minilm")

# %% tags=["nbval-check-output"]
repository = trtlab.scratch_folder()
version = repository / "embedder" / "1"
version.mkdir(parents=True)
print("Created", version.relative_to(repository).as_posix())

# %%
# %%needs minilm
model, tokens = props.embedder(), props.tokens_for(props.QUESTIONS)
onnx.save(model, version / "model.onnx")
expected = trtlab.Reference(model)(tokens)["embedding"]  # to check the server's replies
info = trtlab.describe(model)
print(*info.inputs, *info.outputs, sep="\n")
print(f"{props.QUESTIONS[0]!r} is {tokens[0, :10]} ...")

# %% [markdown]
# ## The backend
#
# A **backend** is the part of Triton that runs one kind of model. The container has a TensorRT
# backend, which needs only the plan; its configuration is at the end of this lesson. Our wheel has
# only the **Python backend**, so we write the class that runs the model. It uses the engine if it
# finds a plan. **Until we build one, and on a machine with no GPU, it uses ONNX Runtime on the
# CPU.** Each chart says which it was.
#
# Look at `execute`. Triton gives it a *list* of requests, and doesn't join their tensors. To gain
# anything from a batch, it must join them, run the model once, and split the result. For an engine,
# it also pads the batch to a power of two, because TensorRT-RTX compiles kernels for each shape.

# %% tags=["nbval-check-output"]
MODEL_PY = """
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils
import trtlab

class TritonPythonModel:
    def initialize(self, args):
        plan, onnx = (Path(__file__).with_name(name) for name in ("model.plan", "model.onnx"))
        self.run = trtlab.Runner(plan) if plan.exists() else trtlab.Reference(onnx)
        # An engine's first run at a new shape can be slow. So use few shapes, and warm them up.
        self.sizes = [1, 2, 4, 8, 16, 32] if plan.exists() else []
        for size in self.sizes:
            self.run(np.ones((size, 32), np.int32))
        print("Running on", self.run.source)

    def execute(self, requests):
        parts = [np.from_dlpack(pb_utils.get_input_tensor_by_name(r, "tokens")) for r in requests]
        batch = np.concatenate(parts)
        size = next((size for size in self.sizes if size >= len(batch)), len(batch))
        rows = self.run(np.resize(batch, (size, 32)))["embedding"]  # one run, with padding rows
        responses, start = [], 0
        for part in parts:  # one response for each request, in the same order
            output = pb_utils.Tensor.from_dlpack("embedding", rows[start : start + len(part)])
            responses.append(pb_utils.InferenceResponse([output]))
            start += len(part)
        return responses
"""
(version / "model.py").write_text(MODEL_PY)
print("Wrote model.py")

# %% [markdown]
# Most examples use `tensor.as_numpy()` and `pb_utils.Tensor(name, array)`. This Triton (2.51) was
# built for NumPy 1. With NumPy 2, the first returns wrong values with no error, and the second
# fails. So we pass the tensors by **DLPack**, a standard for sharing arrays between libraries.
#
# ## Write config.pbtxt, and break it
#
# The **model configuration** is in protobuf's text format. Here is a natural first attempt. It
# copies the model's shapes, with -1 for the dynamic batch axis. (The 32 in `dims` counts tokens.
# The one in `max_batch_size` counts sentences.) The `instance_group` asks for one copy of the
# model. `KIND_CPU` means only that Triton doesn't choose a GPU for it: our code does.

# %% tags=["nbval-check-output"]
FIRST_TRY = """
backend: "python"
max_batch_size: 32
input [{ name: "tokens", data_type: TYPE_INT32, dims: [-1, 32] }]
output [{ name: "embedding", data_type: TYPE_FP32, dims: [-1, 384] }]
instance_group [{ count: 1, kind: KIND_CPU }]
"""


def serve(config: str) -> Server:
    """Write config.pbtxt, and start Triton. This stops the server that was started before."""
    (repository / "embedder" / "config.pbtxt").write_text(config)
    return start_triton(repository)


# %% [markdown]
# `start_triton` runs this command, with a few more flags, and waits until the model is ready:
#
# ```
# tritonserver --model-repository=models --http-address=127.0.0.1 --http-port=A_FREE_PORT \
#     --allow-grpc=false --allow-metrics=false
# ```
#
# By default, Triton listens on *every* network interface, and asks for no password. With these
# flags, only programs on this machine can reach it, though other users' programs count too. Our
# server stops when this kernel does.
#
# A client needs no special library. A request is JSON that gives each input's name, type, shape and
# values.


# %%
def call(server: Server, path: str, body: dict | None = None) -> dict:
    """GET a path, or POST a body to it. Unlike urllib, http.client never uses a proxy."""
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        reply = json.load(connection.getresponse())
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply


def embed(server: Server, rows: np.ndarray) -> np.ndarray:
    tensor = {"name": "tokens", "datatype": "INT32", "shape": rows.shape, "data": rows.tolist()}
    (output,) = call(server, "/v2/models/embedder/infer", {"inputs": [tensor]})["outputs"]
    return np.float32(output["data"]).reshape(output["shape"])


# %% [markdown]
# **Predict:** we send one sentence, of shape `[1, 32]`. Does it match `dims: [-1, 32]`?

# %%
# %%needs triton minilm
server = serve(FIRST_TRY)
print("Triton", call(server, "/v2")["version"], "is ready. The model's input is:")
print(call(server, "/v2/models/embedder")["inputs"])

with trtlab.expect_error(RuntimeError):
    embed(server, tokens[:1])

# %% [markdown]
# The model loaded with no complaint, but its input has *three* axes. When `max_batch_size` is above
# 0, Triton adds the batch axis itself, so **`dims` must leave it out**.
#
# | `max_batch_size` | `dims` | A request's shape | Result |
# |:--|:--|:--|:--|
# | 32 | `[-1, 32]` | 1 to 32 rows × any size × 32 tokens | our mistake: one axis too many |
# | 32 | `[32]` | 1 to 32 rows × 32 tokens | Triton can make batches |
# | 0 | `[-1, 32]` | any number of rows × 32 tokens | it works, but Triton can't make batches |
#
# The error message suggests the last row. That removes the error, but also the batching that we
# came for. Use the middle row, and try a real search. You can change the question.

# %% tags=["nbval-check-output"]
CONFIG = FIRST_TRY.replace("[-1, 32]", "[32]").replace("[-1, 384]", "[384]")
print(CONFIG.strip())

# %%
# %%needs triton minilm
server = serve(CONFIG)
trtlab.assert_close(embed(server, tokens), expected, rtol=0, atol=0.01)

question = "My parcel hasn't arrived"
pages = embed(server, props.tokens_for(props.HELP_PAGES))
(asked,) = embed(server, props.tokens_for([question]))
scores = dict(zip(props.HELP_PAGES, pages @ asked, strict=True))
charts.bars(question, scores, "cosine similarity", f"Served by Triton. {server.source}")

# %% [markdown]
# The best page has no word in common with the question. The service works.
#
# ### Exercise: which requests fit?


# %%
def accepts(max_batch_size: int, dims: list[int], shape: list[int]) -> bool:
    """Return whether Triton accepts a request of this shape, for an input with these `dims`.

    If `max_batch_size` is above 0, the shape starts with a batch axis of size 1 to that number.
    Its other axes must match `dims`, one for one. In `dims`, -1 matches any size.
    """
    ...


exercise("serving.accepts").check(accepts)

# %% [markdown]
# ## Dynamic batching
#
# The answers are right, so now make them fast. We build an engine, and put its plan in the
# repository. **Predict:** how much longer does it take for 32 sentences than for one?

# %%
# %%needs gpu minilm
stop_triton()  # so that no server shares the GPU with this timing
profile = {"tokens": ((1, 32), (16, 32), (32, 32))}  # min, opt and max, as in lesson 06
settings = trtlab.Settings(optimization_level=1)
plan = trtlab.build(model, profiles=[profile], settings=settings, watch=Bars())
plan.save(version / "model.plan")

with trtlab.Runner(plan) as runner:
    timings = {n: trtlab.bench(runner, tokens[:n], duration_s=0.2) for n in (1, 8, 32)}
times = {f"batch {n}": timing.summary("compute").median for n, timing in timings.items()}
charts.bars("The engine alone, with no server", times, "GPU compute (ms)")

# %% [markdown]
# Far less than 32 times as long. One short sentence leaves most of the GPU idle, so a server should
# run its clients' sentences together. Does ours?
#
# Now 32 threads act as 32 clients, and send 320 requests of one sentence each. Triton counts the
# batches that it runs, and reports them at its **statistics endpoint**. We try our configuration,
# and then the same with one more line. (With no GPU, the caption above the chart still names the
# installed TensorRT. The footer below it says what really ran the model.)
#
# **Predict:** our configuration says `max_batch_size: 32`. How large will its batches be?

# %%
# %%needs triton minilm builder
counted = {}
for line in ("", "dynamic_batching {}"):
    server = serve(CONFIG + line)
    with ThreadPoolExecutor(32) as pool:
        jobs = [pool.submit(embed, server, row[None]) for row in np.tile(tokens, (10, 1))]
    replies = np.concatenate([job.result() for job in jobs])
    trtlab.assert_close(replies, np.tile(expected, (10, 1)), rtol=0, atol=0.01)  # each got its own

    (stats,) = call(server, "/v2/models/embedder/stats")["model_stats"]
    sizes = {x["batch_size"]: x["compute_infer"]["count"] for x in stats["batch_stats"]}
    counted[line or "our configuration"] = sizes

assert list(counted["our configuration"]) == [1]
figures.batch_sizes(counted, server.source)

# %% [markdown]
# On the left, every batch had one row. `max_batch_size` only *allows* batches: the default
# scheduler still runs one request at a time. The line `dynamic_batching {}` replaces it with the
# **dynamic batcher**. Whenever the model is free, the batcher takes the requests that are waiting,
# up to `max_batch_size` rows, and runs them together. The clients don't change at all. (On a fast
# GPU, these batches stay small, because Python threads send too slowly to build up a queue.)
#
# ### Exercise: read the statistics
#
# The counts never reset. To see what a server is doing *now*, read them twice.


# %%
def mean_batch_size(before: dict[int, int], after: dict[int, int]) -> float:
    """Return the mean size of the batches that ran between two readings of Triton's statistics.

    Each reading maps a batch size to the number of such batches since the server started. A size
    that has not run yet is missing. Return 0 if no batch ran between the readings.
    """
    ...


exercise("serving.mean_batch_size").check(mean_batch_size)

# %% [markdown]
# ## The queue delay
#
# The batcher can also *wait* for more requests before it runs a batch that isn't full. The longest
# wait is the **queue delay**, `max_queue_delay_microseconds`. Its default is 0.
#
# To choose it we need a load test, and Python threads that parse JSON would be slower than the
# server. `measure` keeps its connections open, sends tensors as bytes, warms up, and checks every
# reply. Each of its clients sends a new request as soon as its last one is answered. It reports the
# **p99 latency**, which 99% of the requests meet.
#
# **Predict:** will a longer delay raise the throughput for 32 clients? And for 8?


# %%
def config_with(delay_us: int | None) -> str:
    """Our configuration with this queue delay, or with no dynamic batcher for None."""
    batcher = f"dynamic_batching {{ max_queue_delay_microseconds: {delay_us} }}"
    return CONFIG if delay_us is None else CONFIG + batcher


loads = []  # the results, for the chart and the widget

# %%
# %%needs triton minilm builder
loads.clear()
for delay_us in track([None, 0, 500, 2000, 8000], "Server"):  # this takes about a minute
    server = serve(config_with(delay_us))
    loads += [measure(server, "embedder", tokens, expected, clients) for clients in (1, 8, 32)]
stop_triton()

rates = {load.delay_ms: load.requests_per_s for load in loads if load.clients == 32}
print(f"32 clients, no batcher: {rates[None]:,.0f} requests per second")
print(f"32 clients, a delay of 0: {rates[0]:,.0f}, or {rates[0] / rates[None]:.1f} times as many")
figures.against_delay(loads)

# %% [markdown]
# The crosses at "off" are the results with no batcher. On a GPU, you should see three things:
#
# - **The large gain comes from turning the batcher on.** With 32 clients, it needs no delay at all:
#   requests pile up while the model is busy. The p99 latency *falls* too, because a request no
#   longer waits for 31 other runs.
# - **With 32 clients, a long delay adds little waiting.** They soon fill a batch, and a full batch
#   runs at once. Don't expect a steady rise, though. In our recording, 0.5 ms is too short to fill
#   a batch, and is worse than 0.
# - **With fewer clients, a long delay is harmful.** Eight can never fill a batch of 32. They are
#   all waiting for their replies, while the batcher waits for requests that can't come.
#
# On a CPU, the gain is small and the lines are noisy. One sentence already keeps a few cores busy,
# so a batch saves little. The widget below has a GPU's results too.
#
# So start with a delay of 0. Raise it only while the throughput rises and the p99 latency stays
# within your budget, and test at your *quietest* traffic as well as your busiest. Our tests are
# very short, so one point can be far off. Measure a real service for minutes.
#
# ## Play
#
# The widget shows one load test at a time. Its right side splits a request's latency into stages.
# If your own run used a CPU, choose "recorded on a GPU" for these questions.
#
# 1. With 32 clients and no batcher, where does a request spend its time?
# 2. Set 8 clients and 0 ms. Why is the mean batch size about 4, and not 8?
# 3. Set 1 client, and raise the delay. What does that client get in return?

# %%
figures.load_panel(loads)

# %% [markdown]
# <details><summary>Answers</summary>
#
# 1. In the queue, behind the other clients. A faster network would not help.
# 2. The clients take turns. While one group's batch runs, the others' requests arrive, and they
#    become the next batch. A short delay joins the two groups.
# 3. Nothing. Its batches still have one row, and each request waits for the whole delay.
#
# </details>
#
# On a fast GPU, a large batch spends much longer in the backend than the engine alone needs. The
# Python backend does some work for every request, which batching can't remove.
#
# ### Exercise: write a configuration


# %%
def write_config(x: list[int], y: list[int], max_batch_size: int, delay_ms: float) -> str:
    """Return config.pbtxt for the Python backend, with the FP32 input "x" and FP32 output "y".

    `x` and `y` are the model's whole shapes, with -1 for a dynamic axis. If `max_batch_size` is
    above 0, their first axis is the batch: turn on the dynamic batcher, with this queue delay in
    ms. If it is 0, the model has no batch axis, and must have no batcher.
    """
    ...


exercise("serving.write_config").check(write_config)

# %% [markdown]
# ## In production: the TensorRT backend
#
# In NVIDIA's container you need no `model.py`. The TensorRT backend loads `1/model.plan`, and joins
# and splits the requests itself, in C++. **We have not run this configuration**, because our wheel
# lacks that backend. But Triton reads and validates a configuration before it looks for the
# backend, so the real server can check it. We give it a misspelt copy first, to see that it does.

# %%
TENSORRT_CONFIG = """
backend: "tensorrt"
max_batch_size: 32  # at most the batch size of the profile's max shape
input [{ name: "tokens", data_type: TYPE_INT32, dims: [32] }]
output [{ name: "embedding", data_type: TYPE_FP32, dims: [384] }]
instance_group [{ count: 2, kind: KIND_GPU }]  # two execution contexts on each GPU
dynamic_batching {}
"""

# %%
# %%needs triton
for config in (TENSORRT_CONFIG.replace("dynamic_batching", "dynamic_batch"), TENSORRT_CONFIG):
    with trtlab.expect_error():
        serve(config)

# %% [markdown]
# The first error is the misspelling. The second says that only the backend is missing, so the
# configuration fits Triton's schema. The backend would go on to compare it with the plan. Before
# you deploy, check these:
#
# - Build the plan with the container's TensorRT version, on the kind of GPU that will serve it
#   (lesson 03). A plan from TensorRT-RTX doesn't load in TensorRT.
# - Build it with a dynamic batch axis, from 1 to at least `max_batch_size` (lesson 06). Otherwise
#   you get an error such as `configuration specified max-batch 32 but TensorRT engine only
#   supports max-batch 1`.
# - Triton can fill in missing settings from a plan, and may then turn on the batcher by itself. We
#   switched that off, with `--disable-auto-complete-config`. `/v2/models/NAME/config` shows what
#   it really uses.
# - Put authentication and TLS in front of the server, and use a current release.
#
# Use NVIDIA's own clients too. The `tritonclient` package replaces our `call` and `embed`, for HTTP
# and gRPC. `perf_analyzer` replaces `measure`, and can also send requests at a fixed rate, as
# independent users do. Install them in another environment, because they can downgrade this one's
# packages.
#
# ```
# perf_analyzer -m embedder --concurrency-range 1:32:4 --percentile 99
# ```
#
# ## Key points
#
# - Triton serves a model repository: a folder for each model, with `config.pbtxt` and numbered
#   versions. By default it listens on every network interface, with no password.
# - If `max_batch_size` is above 0, leave the batch axis out of `dims`.
# - `max_batch_size` only allows batches. `dynamic_batching {}` makes them from separate requests.
#   Check the real batch sizes at the statistics endpoint.
# - Under load, the dynamic batcher can raise the throughput and lower the p99 latency together.
# - A queue delay adds latency whenever a batch doesn't fill. Start at 0, and measure.
#
# That is the end of the course.

# %% [markdown]
# Previous: [24 Debugging with Polygraphy](24_debugging.ipynb) ·
# [Course map](00_start_here.ipynb)
