# %% [markdown]
# # 00 · Start here
#
# You have a trained model, and it is too slow. TensorRT is NVIDIA's compiler for **inference**,
# which means running a trained model. It optimizes your model for one GPU, and gives you a faster
# version that computes the same answers, or nearly the same. Most of this workbook is about
# checking those two words: *faster* and *same*.
#
# **In 10 minutes you will:**
#
# - classify a handwritten digit with a real model
# - learn which cells your machine can run, and what the others show
# - solve three exercises that check themselves
#
# You need some Python and NumPy, and no GPU. In Jupyter, run each cell with **Shift+Enter**. If you
# are reading this as a web page, the outputs were recorded in an earlier run, and the exercises and
# widgets work only in the notebook.

# %%
import numpy as np

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
from trtlab.lessons.start import (
    Bars,
    classify,
    course_map,
    diagrams,
    gallery,
    machine_table,
    prediction,
)

trtlab.begin("00_start_here")

# %% [markdown]
# Every lesson starts with a cell like that one. It imports two kinds of name:
#
# | Name | What it is | In your own code |
# |:--|:--|:--|
# | `trtlab.NAME`, such as `trtlab.build` | trtlab's reusable API | Use it if you like. The manual's page "The Python API" lists every name. |
# | a name from `trtlab.lessons`, such as `gallery` | a **prop**: a chart, an example model or a shortcut for one lesson | Don't use it. Make the TensorRT calls that the lessons show. |
#
# TensorRT's own calls start with `trt.`, or are methods of objects such as `builder` and `engine`.
# You will make them by hand, so that you can also work without trtlab.
#
# ## A first digit
#
# Here are some of the digits that we will use throughout. They come from MNIST, a classic data set
# of handwriting. They are from its test set, so the model was not trained on them.

# %%
test = trtlab.load_digits("test")
gallery("Twelve test digits and their labels", test.images, test.labels)

# %% tags=["nbval-check-output"]
print(test.images.shape, test.images.dtype, "from", test.images.min(), "to", test.images.max())

# %% [markdown]
# The four axes are image, colour channel, row and column. An array like this is called a
# **tensor**, and a group of images that go through the model together is a **batch**.
#
# Let the model classify the first image. It gives ten scores, called **logits**, one for each
# digit. The chart shows them as probabilities. ("FP32" in its title means ordinary 32-bit floats.)
# On a GPU, the first run takes a few seconds, because TensorRT has to compile the model.

# %%
answer = classify(test.images[:1], watch=Bars())
assert answer.logits.argmax() == test.labels[0]
prediction(test.images[0], answer.logits, answer.source)

# %% [markdown]
# The small print under the chart says what computed this result. If it names *TensorRT* and a GPU,
# the model was compiled for that GPU and ran on it. If it names *ONNX Runtime*, another library for
# running models, the model ran on a CPU instead.
#
# The next diagram shows TensorRT's workflow. It starts from **ONNX**, a file format for models that
# PyTorch, TensorFlow and other frameworks can export. (Jupyter hides the code of a cell that only
# draws a diagram. Run it like any other.)

# %%
diagrams.flow(
    "From a trained model to an answer",
    {
        "ONNX model": "layers and weights, in a portable file",
        "network": "TensorRT's own copy of them",
        "plan": "compiled for your GPU, as bytes",
        "engine": "the plan, loaded onto the GPU",
        "answer": "ten logits for each digit",
    },
    lit=["network", "plan", "engine"],
)

# %% [markdown]
# Lessons 01 to 04 take those steps one at a time, and you will write each call yourself.
#
# ## What your machine can run
#
# TensorRT has several **editions**: versions 8.6, 10 and 11, and TensorRT-RTX, a smaller one that
# can compile even with no GPU. No edition has every feature, and not every machine has a GPU. So
# some cells state what they **need**.
#
# This table describes the machine on which its cell ran, so run it to see your own. Later lessons
# explain the new words in it.

# %%
machine_table()

# %% [markdown]
# A cell lists its needs on its first line, after `%%needs`. If your machine meets them, the cell
# runs normally, which the table calls *live*. If not, it shows the output that was *recorded* on a
# machine that meets them, under a banner that says so. No GPU is ever simulated.

# %%
# %%needs gpu
scores = classify(test.images).logits
right = (scores.argmax(axis=1) == test.labels).sum()
assert right >= 980
print(f"{right} of {len(test.labels)} digits read correctly")

# %% [markdown]
# ## How exercises work
#
# Replace the `...` with your code and run the cell. The checker tries your function on many test
# cases, and shows you the simplest one that fails. If it recognizes your mistake, it explains it.
# Try getting this one wrong first: return `logits.max(axis=1)`.


# %%
def best_digits(logits: np.ndarray) -> np.ndarray:
    """The position of the highest score in each row."""
    ...


exercise("start.best_digits").check(best_digits)

# %% [markdown]
# Under a "Not yet", you can open a hint, and under the hint, the solution. You can also ask for
# either before you try. No later cell depends on your answer, so you can always move on.

# %%
exercise("start.best_digits").hint()

# %%
# Remove the # from the next line to see the solution.
# exercise("start.best_digits").solution()

# %% [markdown]
# ### Your turn
#
# An engine doesn't check its input. It reads raw bytes, so their type and shape must be exactly
# what it expects. These are the digit model's input and output:

# %% tags=["nbval-check-output"]
info = trtlab.describe(trtlab.DIGIT_MODEL)
print(*info.inputs, *info.outputs, sep="\n")


# %%
def prepare(picture: np.ndarray) -> np.ndarray:
    """A 28x28 picture of bytes as the model takes it: 1x1x28x28, float32, from 0 to 1.

    Return a NumPy array, in which the byte 255 has become 1.
    """
    ...


exercise("start.prepare").check(prepare)

# %% [markdown]
# You will often ask whether a faster model is still as good. For a classifier, the usual measure is
# **accuracy**: how often its guess equals the label. Here are the first ten labels:

# %% tags=["nbval-check-output"]
print(test.labels[:10])


# %%
def accuracy(guesses: np.ndarray, labels: np.ndarray) -> float:
    """The fraction of the guesses that are right."""
    ...


exercise("start.accuracy").check(accuracy)

# %% [markdown]
# ## The course
#
# Take Part I in order. It uses the digit model, and needs no internet connection. Part II covers
# real applications, and Part III a language model and NVIDIA's other tools. Take those in any
# order. Some of them download a model, or need a tool that one command installs.
#
# Your progress is saved in `progress.json`, beside the lessons. Run this cell again at any time to
# update the marks. Each lesson runs on its own, so you can also jump to the one that you need
# today. When you come back another day, start from a lesson's first cell: Jupyter keeps the cells'
# outputs, but not their variables.

# %%
course_map()

# %% [markdown]
# ## Key points
#
# - TensorRT compiles a model into a plan for your GPU, and loads the plan as an engine.
# - A result says what computed it. A cell that your machine can't run shows a recorded output.
# - `trtlab.NAME` is the reusable API. Names from `trtlab.lessons` are props for one lesson.
# - An exercise has `.check(...)`, `.hint()` and `.solution()`.

# %% [markdown]
# Next: [01 Importing ONNX](01_onnx_import.ipynb)
