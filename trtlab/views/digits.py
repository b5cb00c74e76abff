"""Pictures of digits and of what the model made of them."""

from collections.abc import Sequence

import numpy as np

from trtlab.files.arrays import Array
from trtlab.measure.accuracy import softmax
from trtlab.views.picture import PRECISION_COLOURS, Picture, drawing


def gallery(title: str, images: Array, captions: Sequence[object], source: str = "") -> Picture:
    """Up to twelve digits in a row, each over its caption."""
    texts = [str(caption) for caption in captions[:12]]
    alt = f"{title}. Handwritten digits, captioned {', '.join(texts) or 'nothing: there are none'}."
    with drawing(alt, 1.6, source) as (figure, picture):
        figure.suptitle(title, x=0.015, ha="left", size=10.5, weight="bold")
        for index, text in enumerate(texts):
            axes = figure.add_subplot(1, 12, index + 1)
            axes.imshow(images[index, 0], cmap="gray_r")
            axes.set(xticks=[], yticks=[], xlabel=text)
            axes.spines[:].set_visible(False)
    return picture


def prediction(
    image: Array, logits: Array, source: str, precision: str = "fp32", note: str = ""
) -> Picture:
    """One digit beside its ten probabilities."""
    chances = softmax(np.asarray(logits, np.float64).ravel())
    title = f"{precision.upper()} reads a {chances.argmax()}{note}"
    alt = f"A handwritten digit and ten bars. {title}, with probability {chances.max():.4f}."
    with drawing(alt, 2.7, source, fit=False) as (figure, picture):
        left, right = figure.subplots(1, 2, width_ratios=(1, 3))
        figure.subplots_adjust(left=0.02)
        left.imshow(np.squeeze(image), cmap="gray_r")
        left.set(xticks=[], yticks=[], xlabel="28 x 28 pixels")
        left.spines[:].set_visible(True)
        drawn = right.bar(range(10), chances, color=PRECISION_COLOURS[precision])
        right.bar_label(drawn, [f"{p:.3f}" for p in chances], padding=2, size=8)
        right.set(
            title=title, xticks=range(10), xlabel="digit", ylabel="probability", ylim=(0, 1.15)
        )
    return picture
