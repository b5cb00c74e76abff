# %% [markdown]
# # 22 · A language model
#
# You build an engine from a chat model, and call it in a loop. It works, but each word comes more
# slowly than the last. So you add a cache. Now it is fast, and it writes fluent nonsense, with no
# error. An engine computes only one step of a language model. The rest is your code.
#
# **In 30 minutes you will:**
#
# - generate text from your own prompt, and make it faster with a KV cache
# - see what a wrong position or mask does, and test for it
# - keep the cache on the GPU, with a profile each for prefill and decode, and a CUDA graph
# - know when to move to TensorRT-LLM or vLLM

# %%
import timeit
from collections.abc import Callable, Iterator

import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.decoding import (
    END,
    QUESTIONS,
    ROW,
    Bars,
    Chat,
    CudaGraph,
    Table,
    decoder,
    diagrams,
    download,
    figures,
    gpu_turn,
)

trtlab.begin("22_language_model")

# %% [markdown]
# ## One token at a time
#
# A language model, or **decoder**, reads text as **tokens**: words, or pieces of words. It returns
# a **logit** (a score) for each token that could come next. You choose one, append it to the text,
# and run the model again. This is **autoregressive generation**.

# %%
diagrams.flow(
    "One step. The engine is only the highlighted part.",
    {
        "tokenize": "turn the prompt into token ids, once",
        "attention": "starts a block: each token reads the earlier ones",
        "feed-forward": "ends a block. There are 30 blocks.",
        "logits": "score all 49,152 possible next tokens",
        "sample": "choose one, append it, and repeat",
    },
    lit=["attention", "feed-forward", "logits"],
)

# %% [markdown]
# Our model is [SmolLM2-135M-Instruct](https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct).
# It has the same design as Llama, and is small enough for a CPU, so don't trust its facts. The
# next cell downloads 271 MB, once. `decoder` then writes an ONNX graph from those weights.

# %%
download("smollm")

# %%
# %%needs smollm
chat, reference = Chat(), trtlab.Reference(decoder("float32"))
prompt = chat.prompt("Why is the sky blue?")
print(f"The prompt has {len(prompt)} tokens:", [chat.text([token]) for token in prompt])
print("\nThe model's inputs:", *reference.inputs, sep="\n  ")

# %% [markdown]
# The text around the question is the **chat template**, which the model was trained to expect.
#
# `position_ids` gives each token's place in the text. `attention_mask` has a row for each token,
# which says what it may read. A **causal mask** is a triangle: no token reads a later one. We start
# with ONNX Runtime on the CPU, and an empty `cache`.


# %%
# %%needs smollm
def no_cache(ids: list[int], seen: int = 0) -> np.ndarray:
    """Return the logits after `ids`. It ignores that an earlier call has `seen` some of them."""
    feed = {
        "input_ids": np.array(ids, np.int32),
        "position_ids": np.arange(len(ids), dtype=np.int32),
        "attention_mask": np.tri(len(ids), dtype=bool),
        "cache": np.zeros((0, *ROW), np.float32),
    }
    return reference(feed)["logits"][0]


figures.next_tokens(no_cache(prompt), chat.text, reference.source)

# %% [markdown]
# **Greedy decoding** always takes the best token. **Sampling** draws one at random, and a higher
# **temperature** makes the chances more equal. Our sampler, called **min-p**, first drops every
# token that is less than a tenth as likely as the best. `generate` is the loop: it gives a
# `step` function the text so far. We try it first on a toy step, with four tokens and fixed logits.


# %% tags=["nbval-check-output"]
def sample(logits: np.ndarray, temperature: float, rng: np.random.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    kept = np.flatnonzero(logits >= logits.max() - temperature * np.log(np.float32(10)))
    # The largest of (score + Gumbel noise) is a draw from the softmax of the scores.
    return int(kept[(logits[kept] / temperature + rng.gumbel(size=len(kept))).argmax()])


def generate(step: Callable, prompt: list[int], most: int, temperature: float = 0) -> Iterator[int]:
    ids, seen, rng = list(prompt), 0, np.random.default_rng(0)  # another seed gives another text
    for _ in range(most):
        token = sample(step(ids, seen), temperature, rng)
        if token == END:  # the model has finished its reply
            return
        seen = len(ids)
        ids.append(token)
        yield token


for temperature in (0, 1, 3):
    draws = generate(lambda ids, seen: np.array([5.0, 4.0, -9.0, 1.0]), [], 24, temperature)
    print(f"At temperature {temperature}, it chooses the tokens", *draws)

# %% [markdown]
# **Predict:** each step gives one token. Does each step take the same time?

# %%
# %%needs smollm
slow = chat.stream(generate(no_cache, prompt, 90))
times = {"no cache": (len(prompt) + np.arange(len(slow.ids)), slow.times_ms)}
figures.token_times(times, reference.source)

# %% [markdown]
# No. Each step runs the whole text again, so the time grows with its length.
#
# ## The KV cache
#
# Almost all of that work is repeated. In attention, a token compares its **query** with the **key**
# of each token that it may read, and takes a weighted mean of their **values**. No token reads a
# later one, so its keys and values never change. Keep them in a **KV cache**, and generation has
# two phases:
#
# - **Prefill** runs the whole prompt, once, and fills the cache.
# - **Decode** runs only the newest token, which reads the others from the cache.
#
# Ours is a **static cache**: it has a fixed number of slots, which is the **context length**. Each
# slot holds one token's row of keys and values. The mask hides the slots that are not in use.


# %% tags=["nbval-check-output"]
SLOTS = 255  # with the new token, that makes 256. GPU kernels are much faster on round sizes.


def feed_for(ids: list[int], seen: int, slots: int = SLOTS) -> dict[str, np.ndarray]:
    """Return the inputs for the new tokens of `ids`. The first `seen` are already in the cache."""
    if len(ids) > slots:
        raise ValueError(f"The text has {len(ids)} tokens, but the cache has only {slots} slots.")
    tokens = len(ids) - seen
    mask = np.zeros((tokens, slots + tokens), bool)
    mask[:, :seen] = True
    mask[:, slots:] = np.tri(tokens, dtype=bool)
    return {
        "input_ids": np.array(ids[seen:], np.int32),
        "position_ids": np.arange(seen, len(ids), dtype=np.int32),
        "attention_mask": mask,
    }


steps = {"Prefill": feed_for([7, 8, 9], seen=0, slots=6), "Decode": feed_for([7, 8, 9, 5], 3, 6)}
steps["Decode again"] = feed_for([7, 8, 9, 5, 4], 4, 6)
print(*(f"{name}: input_ids {feed['input_ids']}" for name, feed in steps.items()), sep="\n")

# %%
figures.masks(steps)

# %% [markdown]
# Every decode step has the same shapes, which will matter on the GPU. The model has a second
# output, `new_rows`, which we copy into the next free slots. **Predict:** will the reply change?

# %%
# %%needs smollm
cache = np.zeros((SLOTS, *ROW), np.float32)


def run(feed: dict[str, np.ndarray], seen: int) -> np.ndarray:
    outputs = reference(feed | {"cache": cache})
    cache[seen : seen + len(outputs["new_rows"])] = outputs["new_rows"]
    return outputs["logits"][0]


def on_cpu(ids: list[int], seen: int) -> np.ndarray:
    return run(feed_for(ids, seen), seen)


fast = chat.stream(generate(on_cpu, prompt, 90))
assert fast.ids == slow.ids
times["KV cache"] = (times["no cache"][0], fast.times_ms)
figures.token_times(times, reference.source)

# %% [markdown]
# The reply is the same. The first step is the prefill, which sets the **time to first token**.
# After it, the **time per output token** is low, and no longer grows. Now try **your own prompt**:
# change the question and the temperature. This needs no GPU.

# %% tags=["words-vary"]
# %%needs smollm
question = "Write a short poem about a lighthouse."
reply = chat.stream(generate(on_cpu, chat.prompt(question), most=60, temperature=0.7))
print(f"\n{np.median(reply.times_ms):.0f} ms per token, on {reference.source}")

# %% [markdown]
# ## Break it: the wrong position
#
# Without a cache, the positions always started at 0. It is easy to leave them so, or to be off by
# one. **Predict:** which of those two mistakes raises an error? Which can you see in the text?


# %% tags=["words-vary"]
# %%needs smollm
def from_zero(ids: list[int], seen: int) -> np.ndarray:
    feed = feed_for(ids, seen)
    feed["position_ids"] -= seen
    return run(feed, seen)


def off_by_one(ids: list[int], seen: int) -> np.ndarray:
    feed = feed_for(ids, seen)
    feed["position_ids"] += 1 if seen else 0
    return run(feed, seen)


for step in (from_zero, off_by_one):
    print(f"{step.__name__}:", end=" ")
    chat.stream(generate(step, prompt, 32))

# %% [markdown]
# Neither raises an error, because the shapes are right. The second reply even looks good, so
# reading the text is not enough. Test this instead: **a step with the cache must give the same
# logits as the whole text without it.**

# %%
# %%needs smollm
text, errors = prompt + slow.ids[:1], {}
expected = no_cache(text)
for step in (on_cpu, off_by_one, from_zero):
    step(prompt, 0)  # prefill, and then one decode step
    errors[step.__name__] = np.abs(step(text, len(prompt)) - expected).max()
assert errors["on_cpu"] < 0.01 < errors["off_by_one"]
Table(["step", "largest error in a logit"], [[name, f"{e:.4f}"] for name, e in errors.items()])

# %% [markdown]
# ### Exercise: positions in a batch
#
# In a batch, shorter prompts are padded, usually on the left. Positions often go wrong there too.


# %%
def padded_positions(mask: np.ndarray) -> np.ndarray:
    """Return position_ids for a batch. In `mask`, a row has 1 for a token and 0 for padding.

    Each row's tokens count up from 0, and skip any padding, wherever it is. Padding gets 0.
    """
    ...


exercise("decoding.padded_positions").check(padded_positions)

# %% [markdown]
# ## Break it: the wrong mask
#
# We never erase the cache, because the mask hides the old rows. Suppose that a server forgets to
# reset the mask between two users. **Predict:** what does the second user get?

# %% tags=["words-vary"]
# %%needs smollm
private = chat.prompt("I am a nurse and my dog is called Biscuit. Write a poem about my dog.")
used = len(private) + len(list(generate(on_cpu, private, 48))) - 1


def stale_mask(ids: list[int], seen: int) -> np.ndarray:
    feed = feed_for(ids, seen)
    feed["attention_mask"][:, :used] = True  # still set from the first user
    return run(feed, seen)


print('The second user asks only "Write a poem.", and gets:')
reply = chat.stream(generate(stale_mask, chat.prompt("Write a poem."), 24))

# %% [markdown]
# The second user gets a poem about the first user's dog. A KV cache holds private data, and only
# the mask protects it. So test with two different prompts in a row, and not only with a new cache.
#
# ## Play: context length and precision
#
# A GPU must hold the weights, and a cache for each user. Each decode step *reads* all of that, and
# does little arithmetic with it, so a large model's speed is set by **memory bandwidth**. Find when
# the caches outgrow the weights. Then choose Llama. How can 16 users fit in Colab's 16 GB T4?

# %%
figures.memory_panel()

# %% [markdown]
# Only FP8 fits, with at most 4,096 tokens each. Lower precision saves both memory and time, which
# is why large models are usually quantized. (A T4 can store FP8, but has no FP8 arithmetic.)
#
# ### Exercise: the size of a cache
#
# Hugging Face's exports have two cache inputs for each block, such as `past_key_values.0.key`.
# Attention is split into **heads**, each with its own keys and values. For SmolLM2 in FP16:

# %% tags=["nbval-check-output"]
element = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.FLOAT16)
ROW_BYTES = 30 * 2 * 3 * 64 * element.itemsize  # blocks, key and value, heads, width
print(f"{ROW_BYTES:,} bytes per token, and {SLOTS * ROW_BYTES / 1e6:.1f} MB for {SLOTS} slots")


# %%
def bytes_a_token(model: onnx.ModelProto) -> int:
    """How many bytes one token adds to the KV cache of an exported model, at batch size 1.

    The cache is every input whose name starts with "past". Each has its own element type, and the
    shape (batch, heads, tokens, width). Its batch and tokens axes may be dynamic or fixed.
    """
    ...


exercise("decoding.bytes_a_token").check(bytes_a_token)

# %% [markdown]
# ## On the GPU: a profile for each phase
#
# Prefill has any number of tokens, and decode has exactly one. The best kernels for those differ,
# so the engine gets two optimization profiles, as in [lesson 07](07_profile_generation.ipynb).
# We use FP16, but the graph keeps its normalization layers in FP32: they square activations of
# over 20,000, and FP16 ends at 65,504.
#
# The build can take a minute. It needs TensorRT 10, 11 or RTX, so these cells list `progress`,
# which 8.6 lacks.


# %%
# %%needs gpu progress smollm
def shapes(tokens: int) -> dict[str, tuple[int, ...]]:
    feed = feed_for([0] * tokens, 0)
    return {name: array.shape for name, array in feed.items()} | {"cache": (SLOTS, *ROW)}


profiles = [  # (min, opt, max) tokens, for prefill and for decode
    {name: [shapes(n)[name] for n in counts] for name in shapes(1)}
    for counts in [(1, 64, SLOTS), (1, 1, 1)]
]
plan = trtlab.build(decoder("float16"), profiles=profiles, watch=Bars())
print(f"The plan has {len(plan.data) / 1e6:.0f} MB.")

# %% [markdown]
# ### Exercise: the decode profile of an exported model


# %%
def decode_profile(
    builder: "trt.Builder", network: "trt.INetworkDefinition", slots: int
) -> "trt.IOptimizationProfile":
    """Return a profile with min = opt = max, for one new token of one user, and a static cache.

    "attention_mask" is (batch, slots + tokens). An input whose name starts with "past" is (batch,
    heads, slots, width): read its heads and width from the network. Any other is (batch, tokens).
    """
    ...


exercise("decoding.decode_profile").check(decode_profile)

# %% [markdown]
# ## Keep the cache on the GPU
#
# To upload the cache for every token would waste much of the gain. So it gets GPU memory and no
# host array. Each phase has its own execution context, and both get the same addresses.
# TensorRT-RTX compiles its kernels here, which takes a while.

# %%
# %%needs gpu progress smollm
import pycuda.autoprimaryctx  # noqa: F401 (joins TensorRT's CUDA context, as in lesson 02)
import pycuda.driver as cuda

trt = trtlab.tensorrt()
runtime = trt.Runtime(trtlab.logger())
engine, stream = runtime.deserialize_cuda_engine(plan.data), cuda.Stream()

largest = feed_for([0] * SLOTS, 0) | {"logits": np.zeros(49152, np.float32)}
host = {name: cuda.pagelocked_zeros(x.size, x.dtype) for name, x in largest.items()}
device = {name: cuda.mem_alloc(array.nbytes) for name, array in host.items()}
for name in ("cache", "new_rows"):  # start with zeros: a mask can't hide a NaN
    device[name] = cuda.to_device(np.zeros((SLOTS, *ROW), np.float16))

prefill, decode = engine.create_execution_context(), engine.create_execution_context()
for index, context in enumerate([prefill, decode]):
    assert context.set_optimization_profile_async(index, stream.handle)
    for name, shape in shapes(1).items():
        assert context.set_input_shape(name, shape)
    for name, memory in device.items():
        assert context.set_tensor_address(name, int(memory))
print("Only on the GPU:", *sorted(device.keys() - host.keys()))

# %% [markdown]
# A step uploads three small inputs, and downloads the logits. The new rows go into their slots by
# a device-to-device copy. `feed_for` has checked that they fit, because CUDA may not notice.


# %% tags=["words-vary"]
# %%needs gpu progress smollm
def enqueue(context: "trt.IExecutionContext") -> None:
    for name in ("input_ids", "position_ids", "attention_mask"):
        size = trt.volume(context.get_tensor_shape(name))
        cuda.memcpy_htod_async(device[name], host[name][:size], stream)
    assert context.execute_async_v3(stream.handle)
    cuda.memcpy_dtoh_async(host["logits"], device["logits"], stream)


def on_gpu(ids: list[int], seen: int, launch: Callable = lambda: enqueue(decode)) -> np.ndarray:
    feed, tokens = feed_for(ids, seen), len(ids) - seen
    for name, array in feed.items():
        host[name][: array.size] = array.ravel()
    if tokens == 1:
        launch()
    else:
        assert all(prefill.set_input_shape(name, array.shape) for name, array in feed.items())
        enqueue(prefill)
    free_slot = int(device["cache"]) + seen * ROW_BYTES
    cuda.memcpy_dtod_async(free_slot, device["new_rows"], tokens * ROW_BYTES, stream)
    stream.synchronize()
    return host["logits"]  # valid until the next step


reply = chat.stream(generate(on_gpu, prompt, 40))

# %% [markdown]
# ## A CUDA graph for decode
#
# A decode step launches hundreds of kernels, and each has very little to do. A CUDA graph replays
# them all with one call, but it fixes every shape and address. In our decode step, only the buffers'
# *contents* change. The exception is the copy to the next slot, so that stays outside the graph.
# `CudaGraph` makes the calls of [lesson 05](05_measuring.ipynb).
#
# **Predict:** with no cache, will eight times the text take eight times as long on a GPU?

# %%
# %%needs gpu progress cuda_graph smollm
graph = CudaGraph(stream, lambda: enqueue(decode))


def with_graph(ids: list[int], seen: int) -> np.ndarray:
    return on_gpu(ids, seen, graph.launch)


def fastest_ms(step: Callable, length: int, seen: int) -> float:
    ids = (prompt * SLOTS)[:length]
    return 1000 * min(timeit.repeat(lambda: step(ids, seen), number=1, repeat=100))


lengths = np.linspace(32, SLOTS, 6, dtype=int).tolist()
with gpu_turn():  # on a shared GPU, wait until no other learner is timing
    gpu_times = {
        "no cache": (lengths, [fastest_ms(on_gpu, n, 0) for n in lengths]),
        "KV cache": (lengths, [fastest_ms(on_gpu, n, n - 1) for n in lengths]),
        "KV cache, CUDA graph": (lengths, [fastest_ms(with_graph, n, n - 1) for n in lengths]),
    }
figures.token_times(gpu_times, "FP16, with the copies and Python. The fastest of 100 steps.")

# %% [markdown]
# Not in our recording: a large GPU has cores to spare for so small a model, and some lengths suit
# its kernels better than others. With the cache, the line is flat, because each step reads every
# slot, in use or not. The CUDA graph then removes most of the launch overhead.
#
# ## Is it right?
#
# FP16 changes the logits a little. If the two best tokens nearly tie, that can swap them, and then
# the rest of the text differs too, though nothing is wrong. So give the engine FP32's tokens,
# whatever it chooses itself, and compare each step. This is called **teacher forcing**.

# %%
# %%needs gpu progress cuda_graph smollm
rows = []
for question in QUESTIONS:
    ids, seen, same, worst = chat.prompt(question), 0, 0, 0.0
    for _ in range(48):
        expected, got = on_cpu(ids, seen), with_graph(ids, seen)
        assert expected.max() - expected[got.argmax()] < 0.25  # FP32's choice, or a near tie
        same += got.argmax() == expected.argmax()
        worst = max(worst, np.abs(got - expected).max())
        ids, seen = [*ids, int(expected.argmax())], len(ids)
    rows.append([question, f"{same} of 48", f"{worst:.2f}"])
Table(["prompt", "same token as FP32", "largest error in a logit"], rows)

# %% [markdown]
# Any step that differs is a near tie, or the assert would fail. Now ask your own question.

# %% tags=["words-vary"]
# %%needs gpu progress cuda_graph smollm
question = "Explain in three sentences what a GPU is."
with gpu_turn():
    reply = chat.stream(generate(with_graph, chat.prompt(question), most=150, temperature=0.7))
print(f"\n{1000 / np.median(reply.times_ms):,.0f} tokens per second, with sampling")

# %% [markdown]
# ## When to use TensorRT-LLM or vLLM
#
# Your own loop suits a small decoder inside one program, with one user at a time: speech
# recognition, translation, or an assistant on a device. To serve a large model to many users, use
# [TensorRT-LLM](https://github.com/NVIDIA/TensorRT-LLM) or [vLLM](https://docs.vllm.ai). Both load
# a Hugging Face model directly. Since version 1.3, TensorRT-LLM runs on PyTorch, with no engine.
#
# | The limit of our loop | What they have |
# |:--|:--|
# | Each step reads all the weights for one user. | **continuous** or **in-flight batching**: users join and leave a batch at any step |
# | A static cache takes its full size, even for a short text. | a **paged KV cache**, which grows in small blocks |
# | Each prompt is run from its start. | **prefix caching**, which reuses the rows of a shared start |
# | The model must fit on one GPU. | **tensor parallelism**, and quantized weights and caches |

# %% [markdown]
# ## Key points
#
# - An engine computes one step. The loop, the sampling and the KV cache are your code.
# - With a KV cache, prefill runs the prompt once, and each decode step runs one token.
# - A wrong position or mask raises no error. Compare the logits with a run that has no cache.
# - Keep the cache on the GPU, and give each phase an optimization profile. A static cache gives
#   decode fixed shapes, so it can use a CUDA graph.
# - For many users or a large model, use TensorRT-LLM or vLLM.

# %% [markdown]
# Previous: [21 Shipping](21_shipping.ipynb) ·
# Next: [23 Model Optimizer](23_model_optimizer.ipynb) ·
# [Course map](00_start_here.ipynb)
