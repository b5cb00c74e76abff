# %% [markdown]
# # 09 · Reading a calibration cache
#
# To **calibrate** a model is to choose a maxRange for each of its tensors. TensorRT saves its
# choices in a **calibration cache**, and sooner or later you will open one and find `data:
# 3c008912`. Search for what that means, and a well-known answer will tell you something plausible
# and wrong.
#
# **In 20 minutes you will:**
#
# - decode the hex by hand
# - settle a dispute about it, on evidence
# - chart, compare and audit any cache, yours included

# %%
import struct

import numpy as np

import trtlab
from trtlab import exercise
from trtlab.lessons.cache import (
    Table,
    audit,
    cache_chart,
    cache_from_ranges,
    calibrate_in_tensorrt,
    charts,
    figures,
    pass_through,
    quantize,
)

trtlab.begin("09_calibration_cache")

# %% tags=["nbval-check-output"]
text = """\
TRT-6001-EntropyCalibration2
data: 3c008912
conv1: 3c88edfc
pool1: 3c88edfc
"""
header, *lines = text.splitlines()
print(header.split("-"), *lines, sep="\n")

# %% [markdown]
# This is the start of a cache for a digit classifier. The first line says that TensorRT 6.0.1
# wrote it, with the method called *entropy 2*. Each other line is a tensor's name and eight hex
# digits.
#
# ## From hex to a number
#
# Eight hex digits are 32 bits, and these are the bits of a float32: one for the **sign**, eight
# for the **exponent**, and 23 for the **mantissa**, which holds the digits.
#
# $$\pm\left(1 + \frac{\text{mantissa}}{2^{23}}\right) \times 2^{\text{exponent} - 127}$$
#
# Edit the box. **Predict** first: what will `3c808912` be? And `bc008912`? And `7f800000`? (An
# exponent of 255 is kept for infinity, and for **NaN**, "not a number".)

# %%
figures.bits_panel("3c008912")

# %% tags=["nbval-check-output"]
bits = int("3c008912", 16)
exponent, mantissa = (bits >> 23) & 0xFF, bits & 0x7FFFFF
print("by hand:  ", (1 + mantissa / 2**23) * 2.0 ** (exponent - 127))

(scale,) = struct.unpack(">f", bytes.fromhex("3c008912"))  # ">": big-endian, the top byte first
print("by struct:", scale)

# %% [markdown]
# ## The dispute
#
# That number is the tensor's scale. The widget went on to claim that maxRange = 127 × scale. The
# well-known answer says maxRange = 1 / scale. Don't take our word for it.

# %% tags=["nbval-check-output"]
print(f"127 x scale = {127 * scale:.3f}")
print(f"  1 / scale = {1 / scale:.1f}")

# %% [markdown]
# Awkward. If the pixels ran from 0 to 1, the first is just right. If they were bytes centred on
# zero, from -127.5 to 127.5, the second is just right! This input can't settle it, since a range
# of 1 makes 1 / scale come out near 127, which looks just as natural.
#
# So design a better experiment. **Predict:** if we make the pixels ten times larger, what should
# the number in the cache do, under each theory? Then we ask TensorRT itself, on a network of one
# layer. (The helper runs TensorRT's calibrator, which you will write out in lesson 10.)

# %%
# %%needs gpu calibrator
pixels, rows = trtlab.load_digits("calibration").images[:50], []
for largest in (1, 10, 255):
    found = calibrate_in_tensorrt(pass_through(pixels.shape), [{"x": pixels * largest}])
    step = found.scales["x"]
    assert abs(127 * step / largest - 1) < 0.02
    rows.append([largest, found.hexes["x"], f"{127 * step:.4g}", f"{1 / step:.4g}"])
Table(["largest pixel", "TensorRT wrote", "127 x scale", "1 / scale"], rows)

# %% [markdown]
# One column follows the data, and the other shrinks as the data grows. **maxRange = 127 ×
# scale.**
#
# Here is what believing the other one costs. With a range of 127.5, one step is about 1, the
# whole distance from paper to ink:

# %%
pixels = trtlab.load_digits("calibration").images[:50]
levels = {
    "range = 127 x scale": len(np.unique(quantize(pixels, 127 * scale))),
    "range = 1 / scale": len(np.unique(quantize(pixels, 1 / scale))),
}
charts.bars("Shades of grey that survive", levels, "distinct int8 values")

# %% [markdown]
# ### Exercise: decode
#
# TensorRT drops leading zeros, so a scale of zero is written as just `0`.


# %%
def max_range(hex_scale: str) -> float:
    """The maxRange that a cache's hex value stands for. Leading zeros may be missing."""
    ...


exercise("cache.max_range").check(max_range)

# %% [markdown]
# ### Exercise: and back again


# %%
def cache_line(name: str, max_range: float) -> str:
    """The line that TensorRT would write, such as "image: 3c010204", without its line end."""
    ...


exercise("cache.cache_line").check(cache_line)

# %% [markdown]
# ## Why do conv1 and pool1 share a value?
#
# Max-pooling, which halves a picture's size, only picks the largest of some values, and
# quantizing never changes which is largest. So the two can happen in either order:


# %% tags=["nbval-check-output"]
def pool(x: np.ndarray) -> np.ndarray:
    return x.reshape(-1, 14, 2, 14, 2).max(axis=(2, 4))


print(np.array_equal(pool(quantize(pixels, 0.8)), quantize(pool(pixels), 0.8)))

# %% [markdown]
# With one scale on both sides, the pooling layer works on the int8 values as they are, and adds
# no error of its own.
#
# ## A whole cache
#
# Real names are messier than `conv1`: you will meet `onnx::Conv_1`, `input:0` and `(Unnamed
# Layer* 3) [Shuffle]_output`, the last being a layer that the parser made.

# %% [markdown]
# ### Exercise: split a line


# %%
def split_line(line: str) -> tuple[str, str]:
    """A line's tensor name and its hex, with no spaces or line end around either."""
    ...


exercise("cache.split_line").check(split_line)

# %% [markdown]
# Here are two caches for our digit model, made with two methods from the next lesson. Compare
# caches like this whenever a new one does worse than an old one.

# %%
calibration = trtlab.load_digits("calibration").images[:100]
caches = {m: trtlab.calibrate(trtlab.DIGIT_MODEL, calibration, m) for m in ("minmax", "entropy")}
cache_chart("Two caches for one model", {m: c.ranges for m, c in caches.items()})

# %% [markdown]
# The two agree on the image. Inside the model, entropy cuts lower, and lowest of all at
# `relu2_out` and `pool1_out`. Remember those two for lesson 11.
#
# ## Break it
#
# A cache is matched to a model by tensor name alone, and nothing in it says which model it is
# for. For a tensor that it lacks, TensorRT only warns, `Missing scale and zero-point`, and leaves
# that layer in float. Let us do to ours what life does: a renamed tensor, one that was all zeros,
# an overflow, and one absurd value.

# %% tags=["nbval-check-output"]
ranges = caches["entropy"].ranges
ranges["input.1"] = ranges.pop("image")
ranges |= {"relu1_out": 0.0, "conv3_out": float("inf"), "logits": 3e9}
print(*audit(cache_from_ranges(ranges), trtlab.DIGIT_MODEL), sep="\n")

# %% [markdown]
# ### Exercise: keep bad scales out


# %%
def unusable(scales: dict[str, float]) -> list[str]:
    """The names whose scale can't go into a Q/DQ node, in their order.

    A Q/DQ node takes any finite scale above zero.
    """
    ...


exercise("cache.unusable").check(unusable)

# %% [markdown]
# ## Your own cache
#
# Upload one of yours: TensorRT's, or ONNX Runtime's `calibration.cache` or `calibration.json`.
# Those two store the range itself, in decimal, so don't multiply them by 127. To check its names
# too, give your model's path as `model=`.
#
# A cache may be up to 64 MiB. A Jupyter that `trtlab start` didn't open drops any upload over 10
# MiB: there, put `trtlab.read_cache(path)` in place of our cache.

# %%
figures.cache_panel(caches["entropy"], model=None)

# %% [markdown]
# ## Key points
#
# - Each hex value is a big-endian float32, and it is the scale.
# - maxRange = 127 × scale. Test a claim on a case where its rivals disagree.
# - A cache knows tensors only by name. Audit it whenever the model changes.
# - In a terminal: `trtlab cache FILE --onnx=MODEL`

# %% [markdown]
# Previous: [08 Quantization math](08_quantization_math.ipynb) ·
# Next: [10 Calibration](10_calibration.ipynb) ·
# [Course map](00_start_here.ipynb)
