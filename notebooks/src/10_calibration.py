# %% [markdown]
# # 10 · Calibration
#
# Your INT8 engine built without a warning, runs fast, and is no better than guessing. The weights
# are fine: their ranges can be read off the file. It is the activations whose ranges come from
# data, and the **calibrator**, which chooses them, believes whatever you feed it.
#
# **In 25 minutes you will:**
#
# - choose ranges in three ways, in NumPy
# - feed TensorRT's own calibrator, and compare
# - turn a cache into an INT8 engine in the way that TensorRT 11 demands
# - ruin a calibration in five ways

# %%
import numpy as np

import trtlab
from trtlab import exercise
from trtlab.lessons.calibration import (
    Bars,
    Histogram,
    Table,
    activations,
    build_for_digits,
    cache_chart,
    charts,
    figures,
    listening,
    parse_cache,
    relative_error,
    scale_weights,
)

trtlab.begin("10_calibration")
model = trtlab.DIGIT_MODEL
test, calibration = trtlab.load_digits("test"), trtlab.load_digits("calibration")
folder = trtlab.scratch_folder()

# %% [markdown]
# ## Watch the activations go by
#
# Calibration runs the FP32 model on a few hundred typical inputs. It needs no labels. Keeping
# every activation would take too much memory, so each batch is added to a **histogram** of
# magnitudes and thrown away. That is a row of **bins** between evenly spaced **edges**, with a
# count in each.

# %% tags=["nbval-check-output"]
batches = np.split(calibration.images, 10)
histograms = {name: Histogram() for name in ("image", "pool1_out", "relu3_out", "flatten_out")}
for batch in batches:
    for name, values in activations(model, batch, list(histograms)).items():
        histograms[name].add(values)

counts, edges = histograms["relu3_out"].counts, histograms["relu3_out"].edges
print(f"{len(batches)} batches of {len(batches[0])}: {counts.sum():,} values in {len(counts)} bins")

# %% [markdown]
# ## Three ways to cut
#
# **Min-max** takes the largest magnitude. It clips nothing that it saw, and one freak value can
# spoil it. **Percentile** gives up a fixed share of the values, such as one in 10,000.

# %% [markdown]
# ### Exercise: min-max


# %%
def minmax_range(batches: list[np.ndarray]) -> float:
    """The smallest maxRange that clips nothing in any batch. Their lengths may differ."""
    ...


exercise("calibration.minmax_range").check(minmax_range)

# %% [markdown]
# ### Exercise: percentile


# %%
def percentile_range(counts: np.ndarray, edges: np.ndarray, percent: float) -> float:
    """The first bin edge that has at least `percent` percent of the counts below it.

    Bin i runs from edges[i] to edges[i + 1], and `percent` is above 0.
    """
    ...


exercise("calibration.percentile_range").check(percentile_range)

# %% [markdown]
# **Entropy** tries every cut, and asks how much of the histogram's shape would be lost. For each,
# it makes two histograms:
#
# - *P* is the original, up to the cut, with all that is clipped piled into the last bin.
# - *Q* is what int8 can show: the same bins merged into 128 levels.
#
# The **KL divergence**, $\sum p \log(p/q)$, is zero when two shapes are the same, and grows as
# they differ.


# %%
def loss_of_cut(counts: np.ndarray, bins: int) -> float:
    """The KL divergence, if maxRange is put at the end of the first `bins` bins."""
    p = counts[:bins].astype(float)
    p[-1] += counts[bins:].sum()

    # Share each level's count evenly among those of its bins that had anything in them.
    level, filled = np.arange(bins) * 128 // bins, p > 0
    per_bin = np.bincount(level, counts[:bins]) / np.maximum(np.bincount(level, filled), 1)
    q = np.maximum(per_bin[level], 1e-9)

    p, q = p[filled] / p.sum(), q[filled] / q[filled].sum()
    return np.sum(p * np.log(p / q))


levelled = np.concatenate([counts[1:2], counts[1:]])  # bin 0 cut down to the height of bin 1
cuts = np.arange(128, 2049, 16)
losses = {
    label: (edges[cuts], [loss_of_cut(c, bins) for bins in cuts])
    for label, c in (("as counted", counts), ("zero bin levelled", levelled))
}
charts.lines("The loss of each cut of relu3_out", losses, "maxRange", "KL divergence", log="y")

# %% [markdown]
# The lowest point of a curve is its best cut. As counted, that is absurdly low. A ReLU's output
# is mostly exact zeros, and the divergence charges for smearing that spike over a level's bins,
# though int8 holds zero perfectly. Level the spike, and the loss falls until little is clipped,
# then flattens out.
#
# trtlab levels it too. There can be other spikes: wherever the paper is blank, a convolution
# gives just its bias, over and over. To be safe from those, trtlab never clips more than one
# value in 2,000.

# %% [markdown]
# ### Exercise: the divergence


# %%
def divergence(p: np.ndarray, q: np.ndarray) -> float:
    """KL(P || Q) of two histograms of counts, in natural logarithms. q > 0 wherever p > 0."""
    ...


exercise("calibration.divergence").check(divergence)

# %% [markdown]
# Now see all three cuts. **Predict:** on which tensor will they agree?

# %%
figures.threshold_panel(histograms)

# %% [markdown]
# They agree on the image, which has no thin tail to cut: many pixels are solid ink.
#
# `trtlab.calibrate` does this for every tensor, a few layers at a time, and gives a cache like
# those of lesson 09. It leaves out a tensor that holds infinity, as a transformer's mask may: no
# range could cover it. And it gives a MaxPool's output the range of its *input*, so that the two
# share a scale, as in lesson 09. That is why `pool1_out` has one entropy cut in the widget above,
# and another in the cache.

# %% tags=["nbval-check-output"]
ours = trtlab.calibrate(model, calibration.images, "entropy")
ours.save(folder / "digits.cache")
print(len(ours.ranges), "tensors, and the image's range is", round(ours.ranges["image"], 1))
print("pool1_out has relu2_out's range:", ours.ranges["pool1_out"] == ours.ranges["relu2_out"])

# %% [markdown]
# ## TensorRT's own calibrator
#
# Up to version 10, the builder can calibrate for you. That way has been deprecated since 10.1, but
# you will meet it in much existing code. You write a class that hands it batches in GPU memory.

# %%
# %%needs gpu calibrator
import pycuda.autoprimaryctx  # noqa: F401 (as in lesson 02)
import pycuda.driver as cuda

trt = trtlab.tensorrt()


class Calibrator(trt.IInt8EntropyCalibrator2):
    def __init__(self, cache: bytes | None = None) -> None:
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.cache, self.served = cache, 0
        self.memory = cuda.mem_alloc(batches[0].nbytes)

    def get_batch_size(self) -> int:
        return 1  # the real batch size is in the calibration profile

    def get_batch(self, names: list[str]) -> list[int] | None:
        if self.served == len(batches):
            return None  # no more data
        cuda.memcpy_htod(self.memory, np.ascontiguousarray(batches[self.served], np.float32))
        self.served += 1
        return [int(self.memory)]

    def read_calibration_cache(self) -> bytes | None:
        return self.cache

    def write_calibration_cache(self, cache: memoryview) -> None:
        self.cache = bytes(cache)


# %% [markdown]
# A dynamic model also needs a **calibration profile**, which says what shape those batches have.
# TensorRT gets only an address from you, and can't tell.


# %%
# %%needs gpu calibrator
def build_calibrated(calibrator: Calibrator) -> "trt.IHostMemory":
    builder = trt.Builder(trtlab.logger())
    network = builder.create_network(trtlab.network_flags(typed=False))  # the builder picks types
    parser = trt.OnnxParser(network, trtlab.logger())
    assert parser.parse_from_file(str(model))

    profile = builder.create_optimization_profile()
    profile.set_shape("image", *[batches[0].shape] * 3)
    config = builder.create_builder_config()
    config.builder_optimization_level = 1
    config.add_optimization_profile(profile)
    config.set_calibration_profile(profile)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = calibrator
    return builder.build_serialized_network(network, config)


# %%
# %%needs gpu calibrator
calibrator = Calibrator()
with listening():  # it warns of each tensor that has no range, such as shapes
    assert build_calibrated(calibrator) is not None
assert calibrator.served == 10

theirs = {
    name: r for name, r in parse_cache(calibrator.cache).ranges.items() if name in ours.ranges
}
cache_chart("Entropy ranges", {"trtlab": ours.ranges, "TensorRT": theirs})

# %% [markdown]
# NVIDIA has not published its exact method, so the two don't match everywhere. What counts is the
# accuracy that comes out.
#
# **Predict:** if `read_calibration_cache` returns *our* file, how many batches does TensorRT ask
# for?

# %%
# %%needs gpu calibrator
calibrator = Calibrator(cache=(folder / "digits.cache").read_bytes())
with listening():
    plan = trtlab.Plan(bytes(build_calibrated(calibrator)))

with trtlab.Runner(plan) as runner:
    top1 = (runner.run_all(test.images, 50)["logits"].argmax(axis=1) == test.labels).mean()
assert calibrator.served == 0 and top1 > 0.97
print(f"{calibrator.served} batches asked for, and {top1:.1%} of the test digits read correctly")

# %% [markdown]
# None. Given a cache that it accepts, TensorRT never looks at your data. That saves time, and is
# also a trap, as you will see. What decides is the cache's first line:

# %%
# %%needs gpu calibrator
header, _, scales = (folder / "digits.cache").read_text().partition("\n")
others = {
    "another version": "TRT-7203-EntropyCalibration2",
    "another algorithm": header.replace("EntropyCalibration2", "MinMaxCalibration"),
}
for label, other in others.items():
    calibrator = Calibrator(cache=f"{other}\n{scales}".encode())
    with listening():
        assert build_calibrated(calibrator) is not None
    print(f"a cache from {label}: {calibrator.served} batches asked for")

# %% [markdown]
# A cache from another algorithm is skipped, and TensorRT calibrates afresh. One from another
# version may go either way: TensorRT skips it if it finds it incompatible, but 8.6 takes this one.
# So after an upgrade, count the batches that it asks for.

# %% [markdown]
# ### Exercise: set up the config


# %%
def ask_for_int8(
    builder: "trt.Builder",
    config: "trt.IBuilderConfig",
    calibrator: "trt.IInt8Calibrator",
    batch: int,
) -> None:
    """Set the config to calibrate the digit model with batches of `batch` digits.

    It needs INT8, the calibrator, and a calibration profile: "image" is (batch, 1, 28, 28).
    """
    ...


exercise("calibration.ask_for_int8").check(ask_for_int8)

# %% [markdown]
# ## From any cache to Q/DQ
#
# TensorRT 11 and TensorRT-RTX have no calibrators and no INT8 flag. There the ranges go into the
# graph, as the Q/DQ pairs of lesson 08. That works in every edition, and any cache will do, even
# one from years ago.

# %% tags=["nbval-check-output"]
qdq = trtlab.to_qdq(model, trtlab.read_cache(folder / "digits.cache").ranges)
print(trtlab.describe(qdq).operators)

# %% [markdown]
# Ten pairs: one for the input and one for the weights of each of five layers. Build it, save it,
# and load it again.

# %%
# %%needs gpu int8
build_for_digits(qdq, Bars()).save(folder / "int8.plan")
with trtlab.Runner(folder / "int8.plan") as runner:
    top1 = (runner.run_all(test.images)["logits"].argmax(axis=1) == test.labels).mean()
assert top1 > 0.97
print(f"{top1:.1%} of the test digits read correctly")

# %% [markdown]
# ## Which method?
#
# A Q/DQ graph also runs in ONNX Runtime, so we can try many calibrations without a build. We
# watch the share of digits read correctly, and also the **relative error**: the size of the
# change in the logits, as a fraction of their own size.
#
# **Predict:** entropy is the cleverest, and the usual choice. Does it win?

# %%
images, labels = test.images[:300], test.labels[:300]
expected = trtlab.Reference(model).run_all(images)["logits"]


def judge(graph: object, ranges: dict[str, float]) -> list[str]:
    logits = trtlab.Reference(trtlab.to_qdq(graph, ranges)).run_all(images)["logits"]
    right = (logits.argmax(axis=1) == labels).mean()
    return [f"{ranges['image']:.3g}", f"{relative_error(logits, expected):.1%}", f"{right:.1%}"]


columns = ["calibrated", "image's range", "relative error", "read correctly"]
rows = [
    [f"by {method}", *judge(model, trtlab.calibrate(model, calibration.images, method).ranges)]
    for method in ("minmax", "percentile", "entropy")
]
Table(columns, rows, "ONNX Runtime, CPU")

# %% [markdown]
# Not here. This model has no freak values, so clipping buys little, and the large activations
# that it cuts off were the ones that mattered. In a model with rare, huge values, min-max is the
# one that suffers. No method is best for every model, so try all three, as lesson 13's study does.
# We keep entropy, since its larger error gives us something to track down in lesson 11.
#
# ## Break it
#
# Now keep the method, and spoil the data. **Predict:** which of these will hurt most?

# %%
data = {
    "on a single picture": calibration.images[:1],
    "on pictures of 1 only": calibration.images[calibration.labels == 1],
    "on pixels from 0 to 255": calibration.images[:100] * 255,
}
rows = [["on 500 mixed pictures", *judge(model, ours.ranges)]]
rows += [[k, *judge(model, trtlab.calibrate(model, v).ranges)] for k, v in data.items()]
Table(columns, rows, "ONNX Runtime, CPU")

# %% [markdown]
# Too few samples, or too narrow a choice, show in the error well before they show in the score of
# a task this easy. The wrong **preprocessing**, the steps that turn a raw picture into the
# model's input, is fatal: calibrate on exactly what the engine will be fed.
#
# The fourth way is to copy float64 values into a buffer that TensorRT reads as float32. This is
# what it would see:

# %% tags=["nbval-check-output"]
pixels = np.array([51, 128, 255]) / 255  # dividing integers gives float64
print("you meant:", *(f"{value:.3g}" for value in pixels))
print("it reads: ", *(f"{value:.3g}" for value in pixels.view(np.float32)))

# %% [markdown]
# The fifth is the **stale cache**. You saw that TensorRT asks for no data when it accepts a cache. So
# after retraining, the old file is still used, since the names still match. To stand in for
# retraining, we make one layer 30 times louder and the next 30 times quieter, which leaves the
# FP32 answers as they were.

# %%
retrained = scale_weights(model, {"conv3.weight": 30, "conv3.bias": 30, "conv4.weight": 1 / 30})
fresh = trtlab.calibrate(retrained, calibration.images[:100])
rows = [
    ["for the old model", *judge(retrained, ours.ranges)],
    ["for this model", *judge(retrained, fresh.ranges)],
]
Table(columns, rows, "ONNX Runtime, CPU")

# %% [markdown]
# The old range clips most of what the louder layer says, and nothing warned us.
#
# ## Key points
#
# - Calibrate on a few hundred varied inputs, prepared exactly as in production.
# - Min-max clips nothing, percentile clips a fixed share, and entropy keeps the shape. Try each.
# - A cache that TensorRT accepts overrides your data. Delete it when the model or the
#   preprocessing changes.
# - In a terminal: `trtlab calibrate --onnx=M --data=D --output=C`, then `trtlab build --onnx=M
#   --int8 --fp16 --calib=C`. `D` may be a folder of pictures, and `--fp16` is for the layers that
#   aren't quantized.

# %% [markdown]
# Previous: [09 Reading a calibration cache](09_calibration_cache.ipynb) ·
# Next: [11 Choosing a precision](11_precision.ipynb) ·
# [Course map](00_start_here.ipynb)
