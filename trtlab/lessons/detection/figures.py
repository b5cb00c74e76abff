"""The figures of lesson 19: bounding boxes drawn on pages of digits."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from trtlab.samples.arrays import Array
from trtlab.views.boxes import draw_boxes, draw_labelled, draw_page
from trtlab.views.panel import Panel, slider
from trtlab.views.picture import RED, SKY, SLATE, Picture, drawing
from trtlab.zoo.boxes import Found, matches, nms, overlaps
from trtlab.zoo.scenes import SIDE, STRIDE


def _box_count_text(count: int) -> str:
    return "1 box" if count == 1 else f"{count} boxes"


def _draw_candidates(axes: Any, candidates: Found, min_score: float) -> None:
    """Draw the grid, and a dot and a box for each cell whose score is above `min_score`."""
    lines, cells = range(0, SIDE, STRIDE), np.flatnonzero(candidates.scores > min_score)
    axes.hlines(lines, 0, SIDE, SLATE, lw=0.4, alpha=0.25)
    axes.vlines(lines, 0, SIDE, SLATE, lw=0.4, alpha=0.25)
    draw_boxes(axes, candidates.boxes[cells], SKY, lw=0.8)
    row, column = np.divmod(cells, len(lines))
    axes.plot(
        (column + 0.5) * STRIDE, (row + 0.5) * STRIDE, "o", ms=4.5, c=SKY, mec="white", mew=0.6
    )


def _set_heading(figure: Any, title: str) -> None:
    figure.suptitle(title, x=0.015, ha="left", size=10.5, weight="bold")


def _side_by_side(
    title: str, images: Array, counts: Sequence[int], mark: Callable[[Any, int], None]
) -> Picture:
    """Draw the pages in a row, calling `mark(axes, n)` to draw the boxes of page n."""
    words = [_box_count_text(count) for count in counts]
    with drawing(f"{title}. Pages of digits, with {', '.join(words)}.", 3.2) as (figure, picture):
        _set_heading(figure, title)
        for n, axes in enumerate(figure.subplots(1, len(images), squeeze=False)[0]):
            draw_page(axes, images[n], f"page {n}: {words[n]}")
            mark(axes, n)
    return picture


def proposals(images: Array, candidates: Sequence[Found], min_score: float) -> Picture:
    """Draw the pages side by side, with each candidate box that scores above `min_score`.

    A dot marks the grid cell that predicted the box.
    """
    title = f"Each dot is a cell whose box scores over {min_score}"
    counts = [(found.scores > min_score).sum() for found in candidates]
    return _side_by_side(
        title, images, counts, lambda axes, n: _draw_candidates(axes, candidates[n], min_score)
    )


def pages(title: str, images: Array, found: Sequence[Found]) -> Picture:
    """Draw the pages side by side, with the box and the label of each detection in `found`."""
    counts = [len(boxes) for boxes in found]
    return _side_by_side(title, images, counts, lambda axes, n: draw_labelled(axes, found[n]))


def iou_examples(pairs: Mapping[str, Sequence[Sequence[float]]]) -> Picture:
    """Draw each named pair of boxes with its intersection shaded, and its IoU as the title."""
    title = "IoU: the shaded area, divided by the total area that the two boxes cover"
    ious = {name: overlaps(np.array(pair), np.array(pair))[0, 1] for name, pair in pairs.items()}
    captions = [f"{name}: {iou:.2f}" for name, iou in ious.items()]
    with drawing(f"{title}. {', '.join(captions)}.", 2.2) as (figure, picture):
        _set_heading(figure, title)
        panels = figure.subplots(1, len(pairs), sharex=True, sharey=True)
        for axes, pair, caption in zip(panels, pairs.values(), captions, strict=True):
            both = np.array(pair)
            start, end = both[:, :2].max(0), both[:, 2:].min(0)
            if (start < end).all():
                draw_boxes(axes, np.hstack([start, end])[None], "none", fc=SKY)
            draw_boxes(axes, both, SLATE, lw=1.4)
            axes.autoscale_view()
            axes.set(aspect=1, xlabel="x (pixels)")
            axes.set_title(caption, size=9.5, weight="normal")
        panels[0].set_ylabel("y (pixels)")
        panels[0].invert_yaxis()
    return picture


def threshold_panel(image: Array, candidates: Found, truth: Found) -> Panel:
    """Return a widget with sliders for the score and IoU thresholds of non-maximum suppression.

    It filters `candidates`, and compares the result with `truth` to show which boxes are correct,
    which are false, and which digits are missed.
    """

    def draw(min_score: float, max_iou: float) -> Picture:
        kept = nms(candidates, min_score, max_iou)
        pairs = matches(kept, truth)
        right = np.isin(np.arange(len(kept)), list(pairs))
        missed = np.delete(truth.boxes, list(pairs.values()), axis=0)
        before = f"{_box_count_text((candidates.scores > min_score).sum())} scored over {min_score}"
        after = f"after NMS: {len(pairs)} correct, {(~right).sum()} false, {len(missed)} missed"
        key = "blue: correct    orange: false positive or duplicate    dashed: missed digit"
        alt = f"A page of {len(truth)} digits, twice. {before}; {after}."
        with drawing(alt, 4.2, key, fit=False) as (figure, picture):
            figure.subplots_adjust(0.02, 0.06, 0.98, 0.92, 0.04)
            left, axes = figure.subplots(1, 2)
            draw_page(left, image, before)
            _draw_candidates(left, candidates, min_score)
            draw_page(axes, image, after)
            draw_boxes(axes, kept.boxes[~right], RED, lw=1)
            draw_labelled(axes, kept[right])
            draw_boxes(axes, missed, "black", lw=1.4, ls="--")
        return picture

    return Panel(
        draw,
        min_score=slider("min_score", [0, 0.0001, 0.01, 0.1, 0.5, 0.8, 0.9, 0.95, 0.99], 0.5),
        max_iou=slider("max_iou", [0.0, 0.05, 0.1, 0.2, 0.45, 0.7, 0.8, 0.9, 1.0], 0.45),
    )
