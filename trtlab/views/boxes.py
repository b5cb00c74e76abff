"""Drawing a page of digits, and bounding boxes on it."""

from typing import Any

from matplotlib.patches import Rectangle

from trtlab.samples.arrays import Array
from trtlab.views.picture import SKY, SLATE
from trtlab.zoo.boxes import Found
from trtlab.zoo.scenes import SIDE


def draw_page(axes: Any, image: Array, title: str) -> None:
    """Draw a page of digits, an array of shape (1, SIDE, SIDE), as dark ink on white."""
    axes.imshow(image[0], cmap="gray_r", vmin=0, vmax=1, extent=(0, SIDE, SIDE, 0))
    axes.set(xticks=[], yticks=[], xlim=(0, SIDE), ylim=(SIDE, 0))
    axes.set_title(title, size=9.5, weight="normal")
    axes.spines[:].set(visible=True, color=SLATE)


def draw_boxes(axes: Any, boxes: Array, colour: str, **style: Any) -> None:
    """Draw the outline of each row of `boxes`. `style` is passed to Matplotlib's Rectangle."""
    for left, top, right, bottom in boxes:
        size = right - left, bottom - top
        axes.add_patch(Rectangle((left, top), *size, **{"fc": "none", "ec": colour, **style}))


def draw_labelled(axes: Any, found: Found) -> None:
    """Draw the box of each detection, with its label in the top left corner."""
    draw_boxes(axes, found.boxes, SKY, lw=1.4)
    tag = {"fc": SKY, "ec": "none", "pad": 1}
    for corner, label in zip(found.boxes[:, :2].clip(1, SIDE - 6), found.labels, strict=True):
        axes.text(*corner, label, size=8, weight="bold", va="top", bbox=tag)
