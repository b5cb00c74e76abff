# %% [markdown]
# # 15 · Transformers
#
# "It's fine in FP32, and nonsense in FP16." There is no error and no NaN, and the engine is fast.
# In lesson 11 we had to alter a model to make it overflow. Google's T5 overflows just as it was
# published.
#
# **In 30 minutes you will:**
#
# - break a real transformer with FP16, and find the activation that overflows
# - fix it with mixed precision, and make TensorRT keep the chosen layers in FP32
# - mask the padding with a constant that FP16 can hold
# - if you like, see why outliers make INT8 difficult for a transformer

# %%
import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.transformers import (
    Bars,
    activations,
    charts,
    diagrams,
    download,
    figures,
    kept_by_reason,
    props,
    quantized_inputs,
    relative_error,
    softmax,
)

trtlab.begin("15_transformers")

# %% [markdown]
# ## A real encoder
#
# A **transformer** turns each token, or piece of a word, into a vector called an **embedding**.
# Then a chain of **blocks**, all with the same structure, refines the vectors. A block never
# replaces a vector: it *adds* to it. That running sum is the **residual stream**. (It has nothing
# to do with a CUDA stream.)

# %%
diagrams.flow(
    "One block. T5-small's encoder has six, b0 to b5.",
    {
        "norm1": "RMSNorm: scale each vector to a standard size",
        "attend": "attention: each token reads the others",
        "add1": "add that to the stream",
        "norm2": "RMSNorm again",
        "feed": "feed-forward: two matrix products",
        "add2": "add that to the stream",
    },
    lit=["add1", "add2"],
)

# %% [markdown]
# The model is [T5-small](https://huggingface.co/google-t5/t5-small), by Raffel and others (Apache
# 2.0). We use its encoder, the half that reads the text. Its inputs are each token's number in the
# vocabulary, and an **attention mask**. Short sentences are padded to a common length, and the
# mask is 1 for a real token and 0 for padding. The next cell downloads 240 MB, once. If the
# download fails, the cells show recordings.

# %%
download("t5")

# %%
# %%needs t5
t5, tokens = props.t5_encoder(), props.tokens_for("t5", props.SENTENCES[:8])
expected = trtlab.Reference(t5)(tokens)["vectors"]
print(props.SENTENCES[0], *(f"{name}: {x[0, :12]} ..." for name, x in tokens.items()), sep="\n")
print(f"8 sentences, each padded to 32 tokens, give vectors of shape {expected.shape}")

# %% [markdown]
# ## Break it
#
# `blunt_fp16` converts every node to FP16, as a naive converter does. `trtlab.Reference` rounds
# each FP16 tensor as a GPU does, so you don't need a GPU yet. **Predict:** will the vectors be
# slightly wrong, NaN, or neither?

# %%
# %%needs t5
ruined = props.blunt_fp16(t5)
got = trtlab.Reference(ruined)(tokens)["vectors"]
assert relative_error(got, expected) > 0.9
print(f"relative error {relative_error(got, expected):.2f}, with {np.isnan(got).sum()} NaNs")
# The third sentence, which has 17 real tokens:
figures.vectors({"FP32": expected[2, :17], "FP16": got[2, :17]}, "ONNX Runtime, CPU")

# %% [markdown]
# Neither: whole tokens have turned to zeros. A test that looks only for NaN would pass this model.
#
# ## Find the overflow
#
# As in lesson 11, run the *FP32* graph, and look for **activations** (the tensors between the
# nodes) that FP16 can't hold. We leave out the masked attention scores, which are huge on purpose.
# The section on masks explains them.

# %%
# %%needs t5
peaks = {name: np.abs(x).max() for name, x in activations(t5, tokens).items()}
peaks = {name: peak for name, peak in peaks.items() if not name.endswith("masked")}
too_large = [name for name, peak in peaks.items() if peak > 65504]
assert too_large[0] == "b0.norm1.square"
print(f"{len(too_large)} of {len(peaks)} tensors are too large. The first is {too_large[0]}.")
figures.peaks_in_order(peaks)

# %% [markdown]
# In T5-small, the residual stream fits in FP16, and every overflow is in a normalization layer, or
# **norm**. T5 uses **RMSNorm**, which divides a token's vector by the root of its mean square, and
# 256 squared is already above 65,504. BERT's **LayerNorm** squares its input too. This graph writes
# RMSNorm as several separate nodes, so a naive converter sees only ordinary arithmetic. Here are
# the steps, in NumPy.


# %% tags=["nbval-check-output"]
def norm(x: np.ndarray) -> dict[str, np.ndarray]:
    square = x * x
    mean = square.mean()
    root = np.sqrt(mean + 1e-6)  # this epsilon, added by the node "nudge", keeps the root above 0
    return {"input": x, "square": square, "mean": mean, "root": root, "divide": x / root}


with np.errstate(over="ignore"):
    for step, values in norm(np.float16([3, -20, 300])).items():
        print(f"{step:>6}: {np.ravel(values).tolist()}")

# %% [markdown]
# There are the zeros: any number divided by infinity is 0. One large activation erases its whole
# token, and the infinity never appears in the norm's output. Lower the largest value with the
# slider. Does the result improve gradually?

# %%
figures.norm_panel(norm)

# %% [markdown]
# No: it is accurate at 255, and all zeros at 256. Nothing warns you that an overflow is near.

# %% tags=["nbval-check-output"]
with np.errstate(over="ignore"):
    print("255 and 256, squared in FP16:", *np.square(np.float16([255, 256])).tolist())

# %% [markdown]
# ### Exercise: an RMSNorm that doesn't overflow


# %%
def safe_norm(x: np.ndarray) -> np.ndarray:
    """Divide each row of a 2-D FP16 array by the root of its mean square, and return FP16.

    The values may be as large or as small as FP16 allows. No row is all zeros, so add no epsilon.
    """
    ...


exercise("transformers.safe_norm").check(safe_norm)

# %% [markdown]
# ## Fix it with mixed precision
#
# In a graph, the same fix is called **mixed precision**: most nodes run in FP16, and a few stay in
# FP32, with casts around them. We call such a group of FP32 nodes an **island**. The node that
# writes a tensor is its **producer**, and the nodes that read it are its **consumers**.
#
# ### Optional exercise: choose the nodes to keep in FP32
#
# Recall lesson 11's rule. Is it enough to keep the producer of a large tensor in FP32?


# %%
def island(reads: dict[str, list[str]], too_large: set[str]) -> list[str]:
    """The nodes that must stay in FP32 for the tensors in `too_large`, in the order of `reads`.

    `reads` gives the tensors that each node reads. A node has one output, with the node's name.
    """
    ...


exercise("transformers.island").check(island)

# %% [markdown]
# ### Three candidates
#
# We try three sets of FP32 nodes: the producers of the large tensors, their producers and
# consumers, and every node of every norm. We test on our eight sentences, and on a new one that we
# didn't use to choose the nodes. **Predict:** which is the smallest set that you could ship?

# %%
# %%needs t5
islands = {
    "producers": too_large,  # here a node has the same name as its output
    "producers and consumers": props.makers_and_readers(t5, too_large),
    "whole norms": [node.name for node in t5.graph.node if "norm" in node.name],
}
new = props.tokens_for("t5", ["translate English to German: The house is wonderful."])
trials = {
    "our eight": (tokens, expected),
    "the new one": (new, trtlab.Reference(t5)(new)["vectors"]),
}

errors = {}
for name, kept in islands.items():
    reference = trtlab.Reference(props.blunt_fp16(t5, keep_float=kept))
    for text, (feed, right) in trials.items():
        errors[name, text] = relative_error(reference(feed)["vectors"], right)
del reference  # it holds a copy of the weights

assert errors["producers and consumers", "our eight"] < 0.01
assert all(errors["whole norms", text] < 0.01 for text in trials)
figures.island_errors(errors, islands)

# %% [markdown]
# Keeping the producers and consumers fixes the sentences that we looked at. But the new sentence
# has larger activations, and it overflows in means that stayed under the limit before. Most other
# sentences would pass, yet this one is not unusual: T5 was trained on prompts like it. So use
# samples to find *where* the problem is, and then keep every norm entirely in FP32.
#
# `trtlab.to_fp16` does that by default. It recognizes RMSNorm and LayerNorm that are written as
# separate nodes. It keeps fewer nodes than we did, because a norm's last node only multiplies by a
# weight, which is safe. The matrix products, which do nearly all of the work, still run in FP16.

# %%
# %%needs t5
cured = trtlab.to_fp16(t5)
for reason, nodes in kept_by_reason(cured).items():
    print(f"{len(nodes)} of {len(t5.graph.node)} nodes kept: {reason}")
got = trtlab.Reference(cured)(tokens)["vectors"]
assert relative_error(got, expected) < 0.01
figures.vectors({"FP32": expected[2, :17], "FP16 with islands": got[2, :17]}, "ONNX Runtime, CPU")

# %% [markdown]
# Keeping the norms is not enough for every model, even a small one. In flan-t5-small, the residual
# stream itself passes 200,000 on ordinary text, so with only the norms in FP32 the output is NaN.
# That is why `to_fp16` also runs the model on generated inputs, and keeps in FP32 every tensor that
# comes near overflow. Pass real inputs as `samples=` when you can. BF16, in
# [lesson 20](20_below_int8.ipynb), is another solution, because it has the same range as FP32.
#
# ## On the GPU
#
# Does an engine agree with the CPU, and how much of FP16's speed remains? We repeat our sentences
# to make a batch of 128. The first run builds three engines. (TensorRT-RTX has no FP32 matrix
# product on Turing GPUs such as the T4. Use standard TensorRT there.)


# %%
def repeated(x: np.ndarray) -> np.ndarray:
    return np.concatenate([x] * 16)


def on_gpu(graph: object, feed: dict[str, np.ndarray]) -> tuple[np.ndarray, float]:
    """An engine's output for eight sentences, and its milliseconds for 128."""
    batch = {name: repeated(x) for name, x in feed.items()}
    shapes = {name: x.shape for name, x in batch.items()}
    quick = trtlab.Settings(optimization_level=1)
    with trtlab.Runner(trtlab.build(graph, shapes, settings=quick, watch=Bars())) as runner:
        (output,) = runner(batch).values()
        return output[:8], trtlab.bench(runner, batch, duration_s=0.2).summary("compute").median


# %%
# %%needs t5 gpu
ms = {}
for name, graph in {"FP32": t5, "blunt FP16": ruined, "FP16 with islands": cured}.items():
    got, ms[name] = on_gpu(graph, tokens)
    print(f"{name:>17}: relative error {relative_error(got, expected):.4f}")
assert relative_error(got, expected) < 0.01
print(f"With its islands, FP16 has {ms['FP32'] / ms['FP16 with islands']:.1f} times FP32's speed.")

# %% [markdown]
# ### Precision constraints, in older code
#
# A `STRONGLY_TYPED` network takes each layer's precision from the graph's casts, so lesson 02's
# calls are all that you need. Older code gives the builder the *FP32* graph and sets
# `BuilderFlag.FP16`, which lets it run any layer in FP16. There you need **precision constraints**:
# you set the precision of each layer that must stay in FP32 (you **pin** it), and tell the builder
# to obey.
#
# Only TensorRT 8.6 and 10 have these calls, and from 10.12 they give deprecation warnings. The same
# two editions have calibrators, which is why the next cell's first line asks for `calibrator`.

# %% tags=["words-vary"]
# %%needs t5 calibrator
trt, logger = trtlab.tensorrt(), trtlab.logger()
builder = trt.Builder(logger)
network = builder.create_network(trtlab.network_flags(typed=False))
parser = trt.OnnxParser(network, logger)
assert parser.parse(trtlab.fix_batch(t5, 8).SerializeToString())

config = builder.create_builder_config()
config.builder_optimization_level = 1
config.set_flag(trt.BuilderFlag.FP16)
config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)  # or the builder may ignore the pins
for index in range(network.num_layers):
    layer = network.get_layer(index)
    if layer.name in islands["whole norms"]:  # a layer has its node's name
        layer.precision = trt.float32  # what it computes in
        layer.set_output_type(0, trt.float32)  # and what it writes

built = builder.build_serialized_network(network, config)
assert built is not None, "The build failed. TensorRT has logged the reason above."
with trtlab.Runner(trtlab.Plan(bytes(built))) as runner:
    got = runner({x.name: tokens[x.name].astype(x.dtype) for x in runner.inputs})["vectors"]
del parser, network, built  # they hold a copy of the weights
assert relative_error(got, expected) < 0.01
print(f"pinned by hand: relative error {relative_error(got, expected):.4f}")

# %% [markdown]
# Our recording has TensorRT 8.6's warnings. They are harmless here, as the small error shows.
# Lesson 01 explained the one about INT64. A **subnormal** weight is so near zero, under 0.00006,
# that FP16 holds it with fewer digits. The one weight that would overflow is the attention mask's
# constant, which is our next topic.
#
# ### Exercise: find a tensor's layers in a TensorRT network
#
# We chose the layers by their names. In your own model the names may mean nothing, and you start
# from the tensors that overflow. A layer has `num_inputs` and `get_input(n)`, and `num_outputs` and
# `get_output(n)`. These give `ITensor` objects, and the parser names them after the ONNX tensors.


# %%
def layers_using(network: "trt.INetworkDefinition", tensors: set[str]) -> list[str]:
    """The names, in the network's order, of the layers that read or write any of `tensors`.

    `tensors` holds tensors' names. An optional input that a layer doesn't use is None.
    """
    ...


exercise("transformers.layers_using").check(layers_using)

# %% [markdown]
# ## Attention masks
#
# In **attention**, each token gives every token a score. A **softmax** turns a token's scores into
# **attention weights**: it takes `exp` of each, and divides by their sum. The token then reads a
# weighted average of the tokens. Padding must get a weight of 0, so the attention mask is used to
# push its scores far below the rest.
#
# Many exports add `(1 - mask) * lowest`, where `lowest` is the most negative FP32 number.
# **Predict:** in FP16, which weights does that break: the two real tokens', or the padding's?

# %% tags=["nbval-check-output"]
scores, mask = np.float16([2, 1, 0, 3]), np.float16([1, 1, 0, 0])

with np.errstate(over="ignore", invalid="ignore"):
    for lowest in (0, -3.4e38, -10_000):
        masked = scores + (1 - mask) * np.float16(lowest)
        print(f"{lowest:>8g}: scores", *masked.tolist(), end=", ")
        print("weights", *(f"{weight:.2f}" for weight in softmax(masked)))

# %% [markdown]
# The first row has no masking, and padding takes most of the attention. In the second, `lowest` has
# overflowed to minus infinity. The *real* tokens multiply it by 0, which gives NaN, and softmax
# spreads the NaN to every weight. -10,000 masks the padding just as well, and fits in FP16.
# `trtlab.to_fp16` makes that change.
#
# A simpler mistake happens in any precision: filling `attention_mask` with ones, just to get the
# engine to run.

# %%
# %%needs t5
real = tokens["attention_mask"] == 1
got = trtlab.Reference(t5)(tokens | {"attention_mask": np.ones_like(real, np.int64)})["vectors"]
assert relative_error(got[real], expected[real]) > 0.1
print(f"the real tokens' relative error: {relative_error(got[real], expected[real]):.1f}")

# %% [markdown]
# ### Exercise: find the weight that overflows
#
# TensorRT's warning, above, counted one weight that would overflow in FP16, but didn't name it. An
# ONNX graph stores its weights in `graph.initializer`. Each has a `name` and a `data_type`, such
# as `onnx.TensorProto.FLOAT`, and `onnx.numpy_helper.to_array` returns its values. (In your own
# models, look in the `Constant` nodes too.)


# %%
def overflowing_weights(graph: onnx.GraphProto) -> list[str]:
    """The names, in order, of the float32 initializers with any value beyond FP16's range.

    That range is from -65,504 to 65,504, and includes both. An initializer may be empty.
    """
    ...


exercise("transformers.overflowing_weights").check(overflowing_weights)

# %% [markdown]
# ### Optional exercise: mask the padding


# %%
def hide_padding(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The attention scores, with -10,000 in place of each score for a padding token.

    In sentence s, `scores[s, a, b]` is token a's score for token b. `mask[s, b]` is 0 for padding.
    """
    ...


exercise("transformers.hide_padding").check(hide_padding)

# %% [markdown]
# ## Optional: outliers and INT8
#
# [all-MiniLM-L6-v2](https://huggingface.co/Xenova/all-MiniLM-L6-v2), by Sentence Transformers
# (Apache 2.0, 90 MB), is a transformer that is widely used for search. Of the activations that INT8
# would quantize, we draw the one with the largest range. A **channel** is one position in the
# vector, across all tokens.

# %%
download("minilm")

# %%
# %%needs minilm
minilm = props.minilm()
seen, unseen = (props.tokens_for("minilm", props.SENTENCES[n : n + 8]) for n in (0, 8))
inputs = activations(minilm, seen, list(quantized_inputs(minilm).values()))
min_max = {name: np.abs(x).max() for name, x in inputs.items()}
widest = max(min_max, key=min_max.get)
figures.outliers(widest, inputs[widest][seen["attention_mask"] == 1])

# %% [markdown]
# Those few huge values are **outliers**. The whole tensor shares one scale, so they make the
# quantization steps coarse for all the other values. **Predict:** will it help to clip them, as
# lesson 10's percentile calibration did? We test on eight other sentences, and measure the
# **cosine similarity** between each sentence's embedding and its FP32 one. It is 1 if the two
# point in the same direction. (For real work, use a few hundred sentences.)

# %%
# %%needs minilm
clipped = {name: np.percentile(np.abs(x), 99.9) for name, x in inputs.items()}
graphs = {
    "FP16": trtlab.to_fp16(minilm),
    "INT8, min-max": trtlab.to_fp16(trtlab.to_qdq(minilm, min_max)),  # the other layers in FP16
    "INT8, clipped": trtlab.to_fp16(trtlab.to_qdq(minilm, clipped)),
}
(original,), cosines = trtlab.Reference(minilm)(unseen).values(), {}
for name, graph in graphs.items():
    (got,) = trtlab.Reference(graph)(unseen).values()
    cosines[name] = props.sentence_cosine(got, original, unseen["attention_mask"])
    print(f"{name:>13}: cosine {cosines[name]:.3f}")
assert cosines["FP16"] > cosines["INT8, min-max"] > cosines["INT8, clipped"]

# %% [markdown]
# Clipping is worse: these outliers are not noise, and the model relies on them. So INT8 costs some
# accuracy either way. Is it faster?

# %%
# %%needs minilm gpu int8
times = {}
for name in ("FP16", "INT8, min-max"):
    got, times[name] = on_gpu(graphs[name], unseen)
    assert props.sentence_cosine(got, original, unseen["attention_mask"]) > 0.95
charts.bars("MiniLM, 128 sentences of 32 tokens", times, "GPU compute (ms)")

# %% [markdown]
# On a large GPU, FP16 may well be faster. Only the matrix products with weights run in INT8. The
# norms, softmaxes and additions between them don't, so the activations are converted again and
# again, and MiniLM's products are too small to save that much time. With a wider model or a smaller
# GPU, INT8 may win: `trtlab report` measures yours. For large models, NVIDIA's Model Optimizer has
# SmoothQuant, which scales the outlier channels down, and their weights up to match.
#
# ## Key points
#
# - An FP16 overflow doesn't always give NaN. RMSNorm turns it into zeros, so compare the values.
# - Look for it in the FP32 activations: first in the squares of RMSNorm and LayerNorm, and then in
#   the residual stream, which can overflow even in a small model.
# - Use mixed precision: keep every norm entirely in FP32. Test on text that you didn't use to
#   choose the FP32 nodes.
# - With `BuilderFlag.FP16`, set those layers' precision, and set `OBEY_PRECISION_CONSTRAINTS`.
# - Pass the real attention mask, and mask padding with a constant that FP16 can hold.
# - Outliers reduce a transformer's accuracy in INT8. Check that INT8 is faster than FP16 first.

# %% [markdown]
# Previous: [14 An image classifier](14_image_classifier.ipynb) ·
# Next: [16 Streams and serving](16_streams_and_serving.ipynb) ·
# [Course map](00_start_here.ipynb)
