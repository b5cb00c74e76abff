"""Bounding boxes: measuring their overlap, removing duplicates, and matching detections."""

from dataclasses import dataclass

import numpy as np

from trtlab.samples.arrays import Array


@dataclass(frozen=True)
class Found:
    """The detections on one page: a box, a score and a label for each.

    Index it like an array to select some of the detections.
    """

    boxes: Array
    """One row for each detection: left, top, right and bottom, in pixels."""
    scores: Array
    labels: Array

    def __getitem__(self, rows: Array | list[int] | slice) -> "Found":
        return Found(self.boxes[rows], self.scores[rows], self.labels[rows])

    def __len__(self) -> int:
        return len(self.scores)


def overlaps(these: Array, those: Array) -> Array:
    """Return the intersection over union (IoU) of each box in `these` with each box in `those`.

    The result has the shape (len(these), len(those)).
    """
    a, b = these[:, None], those[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    areas = [(x[..., 2:] - x[..., :2]).prod(-1) for x in (a, b)]
    return np.asarray(shared / (areas[0] + areas[1] - shared))


def nms(found: Found, min_score: float, max_iou: float) -> Found:
    """Run non-maximum suppression (NMS) in NumPy, and return the kept detections, best first.

    A box is kept if its score is above `min_score`, and its IoU with every better box that was kept
    is at most `max_iou`.
    """
    waiting, kept = np.argsort(-found.scores, kind="stable"), []
    waiting = waiting[found.scores[waiting] > min_score]
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        waiting = waiting[overlaps(found.boxes[[best]], found.boxes[waiting])[0] <= max_iou]
    return found[kept]


def matches(found: Found, truth: Found, least_iou: float = 0.5) -> dict[int, int]:
    """Return a dict from the index of each correct detection to the index of its true box.

    A detection is correct if it has the true box's label and an IoU of at least `least_iou`. Higher
    scores are matched first, and each true box is matched at most once.
    """
    table = overlaps(found.boxes, truth.boxes) * (found.labels[:, None] == truth.labels)
    pairs = {}
    for row in np.argsort(-found.scores):
        if table[row].max(initial=0) >= least_iou:
            pairs[int(row)] = column = int(table[row].argmax())
            table[:, column] = 0
    return pairs


def same_objects(these: Found, those: Found) -> bool:
    """Return whether two sets of detections match one to one, in any order.

    Two detections match if their labels are equal and their IoU is at least 0.7.
    """
    return len(these) == len(those) == len(matches(these, those, 0.7))
