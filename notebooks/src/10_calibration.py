# %% [markdown]
# # 10 · Calibration
#
# Your INT8 engine built without a warning and runs fast, but its answers are no better than
# guesses. The weights are fine, because their ranges can be read from the file. The ranges of the
# activations have to come from data, and the **calibrator**, which chooses them, trusts whatever
# data you give it.
#
# **In 25 minutes you will:**
#
# - choose activation ranges by min-max, percentile and entropy calibration, in NumPy
# - feed TensorRT's own calibrator, and compare its ranges with ours
# - turn a calibration cache into Q/DQ nodes, as TensorRT 11 requires
# - break a calibration in five ways

# %%
import numpy as np
import onnx

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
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
# ## Collect histograms of the activations
#
# Quantizing a trained model, with no further training, is called **post-training quantization
# (PTQ)**. Its main step is **calibration**, which runs the FP32 model on a few hundred typical
# inputs. It needs no labels.
#
# Keeping every activation would take too much memory. So we add each batch to a **histogram** of
# magnitudes, and then discard it. A histogram is a row of **bins** between evenly spaced **edges**,
# with a count in each bin. (To read the activations of your own model, use `trtlab.Reference(model,
# also=names)`.)

# %% tags=["nbval-check-output"]
batches = np.split(calibration.images, 10)
histograms = {name: Histogram() for name in ("image", "pool1_out", "relu3_out", "flatten_out")}
for batch in batches:
    for name, values in activations(model, batch, list(histograms)).items():
        histograms[name].add(values)

counts, edges = histograms["relu3_out"].counts, histograms["relu3_out"].edges
print(f"{len(batches)} batches of {len(batches[0])}: {counts.sum():,} values in {len(counts)} bins")

# %% [markdown]
# ## Three calibration methods
#
# Each method chooses a **clipping threshold**, which becomes the tensor's maxRange.
#
# **Min-max** calibration takes the largest magnitude. It clips nothing that it saw, but a single
# **outlier**, a value far larger than the rest, makes every step too coarse. **Percentile**
# calibration clips a fixed fraction of the values, such as one in 10,000.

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
# **Entropy** calibration tries every threshold, and measures how much the distribution of the
# values would change. For each threshold, it makes two histograms:
#
# - *P* is the original up to the threshold, with all the clipped values added to the last bin.
# - *Q* is what int8 can represent: the same bins, merged into 128 levels.
#
# The **KL divergence**, $\sum p \log(p/q)$, is zero when two distributions are the same, and grows
# as they differ.


# %%
def divergence_at(counts: np.ndarray, bins: int) -> float:
    """The KL divergence, if maxRange is put at the end of the first `bins` bins."""
    p = counts[:bins].astype(float)
    p[-1] += counts[bins:].sum()

    # Share each level's count evenly among those of its bins that had anything in them.
    level, filled = np.arange(bins) * 128 // bins, p > 0
    per_bin = np.bincount(level, counts[:bins]) / np.maximum(np.bincount(level, filled), 1)
    q = np.maximum(per_bin[level], 1e-9)

    p, q = p[filled] / p.sum(), q[filled] / q[filled].sum()
    return np.sum(p * np.log(p / q))


levelled = np.concatenate([counts[1:2], counts[1:]])  # bin 0 gets the count of bin 1
ends = np.arange(128, 2049, 16)
losses = {
    label: (edges[ends], [divergence_at(c, bins) for bins in ends])
    for label, c in (("raw histogram", counts), ("without the spike at 0", levelled))
}
charts.lines("Each threshold for relu3_out", losses, "maxRange", "KL divergence", log="y")

# %% [markdown]
# The lowest point of a curve is its best threshold. For the raw histogram, that is absurdly low. A
# ReLU's output is mostly exact zeros, which make a spike in the first bin. The divergence penalizes
# spreading that spike over all the bins of a level, although int8 represents zero exactly. Without
# the spike, the divergence falls until little is clipped, and then stays flat.
#
# trtlab removes this spike too. There can be others: wherever the image is blank, a convolution
# outputs just its bias, over and over. To guard against those, trtlab's entropy method never clips
# more than one value in 2,000.

# %% [markdown]
# ### Optional exercise: the KL divergence


# %%
def divergence(p: np.ndarray, q: np.ndarray) -> float:
    """KL(P || Q) of two histograms of counts, in natural logarithms. q > 0 wherever p > 0."""
    ...


exercise("calibration.divergence").check(divergence)

# %% [markdown]
# Now compare the three thresholds. In the notebook, a slider selects the tensor. **Predict:** on
# which of the four tensors will they agree?

# %%
figures.threshold_panel(histograms)

# %% [markdown]
# They agree on `image`. Its histogram has no thin tail to clip, because many pixels are solid ink.
#
# `trtlab.calibrate` does this for every tensor, a few layers at a time, and returns a calibration
# cache like those of lesson 09. It leaves out any tensor that contains infinity, as a transformer's
# attention mask may, since no range could cover it. It also gives a MaxPool's output the range of
# its *input*, so that the two share a scale, as in lesson 09. That is why the entropy threshold of
# `pool1_out` in the widget above is not the one in the cache.

# %% tags=["nbval-check-output"]
ours = trtlab.calibrate(model, calibration.images, "entropy")
ours.save(folder / "digits.cache")
print(len(ours.ranges), "tensors, and the image's range is", round(ours.ranges["image"], 1))
print("pool1_out has relu2_out's range:", ours.ranges["pool1_out"] == ours.ranges["relu2_out"])

# %% [markdown]
# ## TensorRT's own calibrator
#
# Up to version 10, the builder can calibrate for you. This is called **implicit quantization**. It
# has been deprecated since 10.1, so its calls may warn, but you will meet it in much existing code.
# You write a class that gives the builder batches in GPU memory.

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
# A model with dynamic shapes also needs a **calibration profile**, which says what shape those
# batches have. Your class returns only an address, so TensorRT has no other way to know.


# %%
# %%needs gpu calibrator
def build_calibrated(calibrator: Calibrator) -> "trt.IHostMemory":
    builder = trt.Builder(trtlab.logger())
    network = builder.create_network(trtlab.network_flags(typed=False))  # the builder picks types
    parser = trt.OnnxParser(network, trtlab.logger())
    with listening() as log:  # collects TensorRT's messages, instead of printing them
        assert parser.parse_from_file(str(model)), log.quote()

    profile = builder.create_optimization_profile()
    profile.set_shape("image", *[batches[0].shape] * 3)
    config = builder.create_builder_config()
    config.builder_optimization_level = 1
    config.add_optimization_profile(profile)
    config.set_calibration_profile(profile)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = calibrator
    with listening() as log:  # it warns of each tensor that has no range, such as shapes
        plan = builder.build_serialized_network(network, config)
    assert plan is not None, f"The build failed.{log.quote()}"
    return plan


# %%
# %%needs gpu calibrator
calibrator = Calibrator()
build_calibrated(calibrator)
assert calibrator.served == 10

theirs = {
    name: r for name, r in parse_cache(calibrator.cache).ranges.items() if name in ours.ranges
}
cache_chart("Entropy ranges", {"trtlab": ours.ranges, "TensorRT": theirs})

# %% [markdown]
# NVIDIA has not published its exact method, so the two sets of ranges don't match everywhere. What
# matters is the accuracy of the engine.
#
# **Predict:** if `read_calibration_cache` returns *our* file, how many batches does TensorRT ask
# for?

# %%
# %%needs gpu calibrator
calibrator = Calibrator(cache=(folder / "digits.cache").read_bytes())
plan = trtlab.Plan(bytes(build_calibrated(calibrator)))

with trtlab.Runner(plan) as runner:
    top1 = (runner.run_all(test.images, 50)["logits"].argmax(axis=1) == test.labels).mean()
assert calibrator.served == 0 and top1 > 0.97
print(f"{calibrator.served} batches asked for, and {top1:.1%} of the test digits read correctly")

# %% [markdown]
# None. When TensorRT accepts a cache, it never looks at your data. That saves time, but it is also
# a trap, as you will see. The cache's first line decides whether it is accepted:

# %%
# %%needs gpu calibrator
header, _, scales = (folder / "digits.cache").read_text().partition("\n")
others = {
    "another version": "TRT-7203-EntropyCalibration2",
    "another algorithm": header.replace("EntropyCalibration2", "MinMaxCalibration"),
}
for label, other in others.items():
    calibrator = Calibrator(cache=f"{other}\n{scales}".encode())
    build_calibrated(calibrator)
    print(f"a cache from {label}: {calibrator.served} batches asked for")

# %% [markdown]
# TensorRT ignores a cache from another algorithm, and calibrates again. It ignores a cache from
# another version only if it finds the two incompatible, and 8.6 accepts this one. So after an
# upgrade, count the batches that it asks for.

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
# ## Explicit quantization: from a cache to Q/DQ
#
# TensorRT 11 and TensorRT-RTX have no calibrators and no INT8 flag. They support only **explicit
# quantization**, in which the ranges are stored in the graph, as the Q/DQ pairs of lesson 08. That
# works in every edition, and you can take the ranges from any cache, even one that is years old.

# %% tags=["nbval-check-output"]
qdq = trtlab.to_qdq(model, trtlab.read_cache(folder / "digits.cache").ranges)
print(trtlab.describe(qdq).operators)

# %% [markdown]
# There are ten pairs: each of the four `Conv` nodes and the `Gemm` has one for its input and one
# for its weights. Build the engine, save it, and load it again.

# %%
# %%needs gpu int8
build_for_digits(qdq, Bars()).save(folder / "int8.plan")
with trtlab.Runner(folder / "int8.plan") as runner:
    top1 = (runner.run_all(test.images)["logits"].argmax(axis=1) == test.labels).mean()
assert top1 > 0.97
print(f"{top1:.1%} of the test digits read correctly")

# %% [markdown]
# ### Exercise: read the ranges back
#
# When somebody gives you a Q/DQ model, no cache comes with it. You can still check its calibration,
# because the scales are in the graph. `onnx.numpy_helper.to_array` turns an initializer into an
# array.


# %%
def qdq_ranges(model: onnx.ModelProto) -> dict[str, float]:
    """The maxRange of each activation that a QuantizeLinear node reads, by the tensor's name.

    The node's second input is its scale, which is an initializer. Leave out the weights, which are
    initializers too.
    """
    ...


exercise("calibration.qdq_ranges").check(qdq_ranges)

# %% [markdown]
# ## Which method?
#
# A Q/DQ graph also runs in ONNX Runtime, so we can try many calibrations without a build. We
# measure the accuracy, which is the fraction of digits that are read correctly. We also measure the
# **relative error**: the size (L2 norm) of the change in the logits, divided by the size of the
# logits themselves.
#
# **Predict:** entropy is the most sophisticated method, and the usual choice. Does it win?

# %%
images, labels = test.images[:300], test.labels[:300]
expected = trtlab.Reference(model).run_all(images)["logits"]


def judge(graph: object, ranges: dict[str, float]) -> list[str]:
    logits = trtlab.Reference(trtlab.to_qdq(graph, ranges)).run_all(images)["logits"]
    right = (logits.argmax(axis=1) == labels).mean()
    return [f"{ranges['image']:.3g}", f"{relative_error(logits, expected):.1%}", f"{right:.1%}"]


columns = ["calibrated", "image's range", "relative error", "accuracy"]
rows = [
    [f"by {method}", *judge(model, trtlab.calibrate(model, calibration.images, method).ranges)]
    for method in ("minmax", "percentile", "entropy")
]
Table(columns, rows, "ONNX Runtime, CPU")

# %% [markdown]
# Not here. This model has no extreme outliers, so clipping gains little, and the large activations
# that it clips are the ones that matter. In a model with rare, huge outliers, min-max does worst.
# No method is best for every model, so try all three, as lesson 13's study does. If none is
# accurate enough, the next steps are mixed precision (lesson 11) and **quantization-aware training
# (QAT)**, which fine-tunes the model with its Q/DQ pairs in place.
#
# We keep entropy, since its larger error gives us something to track down in lesson 11.
#
# ## Break it
#
# Now keep the method, and give it bad calibration data. **Predict:** which will hurt most: a single
# picture, pictures of only one digit, or pixels from 0 to 255?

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
# With too few samples, or samples that are not representative, the error grows. The accuracy
# doesn't move yet, because this task is so easy. The wrong **preprocessing**, the steps that turn a
# raw picture into the model's input, destroys the model. Calibrate on exactly the kind of input
# that the engine will receive.
#
# The fourth mistake is to copy float64 values into a buffer that TensorRT reads as float32. This is
# what it would see:

# %% tags=["nbval-check-output"]
pixels = np.array([51, 128, 255]) / 255  # dividing integers gives float64
print("you meant:", *(f"{value:.3g}" for value in pixels))
print("it reads: ", *(f"{value:.3g}" for value in pixels.view(np.float32)))

# %% [markdown]
# The fifth is a **stale calibration cache**. You saw that TensorRT asks for no data when it accepts
# a cache. So after you retrain a model, it still uses the old file, since the tensor names still
# match. To simulate retraining, we multiply one layer's weights by 30 and divide the next layer's
# by 30. The activations between them become 30 times larger, and the FP32 outputs stay the same.

# %%
retrained = scale_weights(model, {"conv3.weight": 30, "conv3.bias": 30, "conv4.weight": 1 / 30})
fresh = trtlab.calibrate(retrained, calibration.images[:100])
rows = [
    ["for the old model", *judge(retrained, ours.ranges)],
    ["for this model", *judge(retrained, fresh.ranges)],
]
Table(columns, rows, "ONNX Runtime, CPU")

# %% [markdown]
# The old range clips most of the larger activations, and nothing warned us.
#
# ## Key points
#
# - PTQ takes the ranges of the activations from calibration data. Use a few hundred representative
#   inputs, preprocessed exactly as in production.
# - Min-max clips nothing, and is sensitive to outliers. Percentile clips a fixed fraction. Entropy
#   minimizes the KL divergence. Try all three.
# - Calibrators (implicit quantization) are gone from TensorRT 11. Q/DQ pairs (explicit
#   quantization) work in every edition.
# - A cache that TensorRT accepts overrides your data. Delete it when the model or the preprocessing
#   changes.
# - In a terminal: `trtlab calibrate --onnx=M --data=D --output=C`, then `trtlab build --onnx=M
#   --int8 --fp16 --calib=C`. `D` may be a folder of pictures, and `--fp16` is for the layers that
#   aren't quantized.

# %% [markdown]
# Previous: [09 Reading a calibration cache](09_calibration_cache.ipynb) ·
# Next: [11 Choosing a precision](11_precision.ipynb) ·
# [Course map](00_start_here.ipynb)
