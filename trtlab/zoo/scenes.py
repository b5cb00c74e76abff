"""Generating test pages of scattered digits, with the true bounding box of each digit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from trtlab.samples.arrays import Array
from trtlab.zoo.boxes import Found
from trtlab.zoo.digit_data import Digits, load_digits
from trtlab.zoo.shipped import DATA

DETECTOR = DATA / "models" / "detector.onnx"
"""The model that finds the digits on these pages."""
SIDE, STRIDE = 128, 8
"""The side length of a page, and of one cell of the detector's grid, in pixels."""
_MIN_DISTANCE = 0.62
"""The smallest distance between two digits' centres, relative to their size. Boxes can overlap."""


@dataclass(frozen=True)
class Scene:
    """One page of digits, with the true box and the label of each."""

    image: Array
    """A float32 array of shape (1, 1, side, side), where 0 is paper and 1 is ink."""
    boxes: Array
    """One row for each digit: left, top, right and bottom, in pixels."""
    labels: Array


def scatter(digits: Digits, count: int, random: np.random.Generator, side: int = SIDE) -> Scene:
    """Return a page of `count` digits of random size and position, or fewer if they don't fit."""
    page = np.zeros((side, side), np.float32)
    centres, sizes, labels = np.empty((0, 2)), np.empty(0), list[int]()
    for _ in range(50 * count):
        if len(labels) == count:
            break
        size = int(random.integers(22, 37))
        left, top = random.integers(0, side - size + 1, 2)
        centre = np.array([left, top]) + size / 2
        if (np.abs(centres - centre).max(axis=1) < _MIN_DISTANCE * (sizes + size) / 2).any():
            continue
        chosen = random.integers(len(digits.labels))
        ink = Image.fromarray(digits.images[chosen, 0])
        patch = page[top : top + size, left : left + size]
        np.maximum(
            patch, np.asarray(ink.resize((size, size), Image.Resampling.BILINEAR)), out=patch
        )
        centres, sizes = np.vstack([centres, centre]), np.append(sizes, size)
        labels.append(digits.labels[chosen])
    half_side = sizes[:, None] * 12 / 28  # the box excludes MNIST's blank margin
    boxes = np.hstack([centres - half_side, centres + half_side]).astype(np.float32)
    return Scene(page[None, None], boxes, np.array(labels, np.int64))


def pages(counts: Sequence[int], seed: int = 0) -> tuple[Array, list[Found]]:
    """Return a batch of images with `counts[n]` test digits on page n, and their true boxes."""
    digits, random = load_digits(), np.random.default_rng(seed)
    scenes = [scatter(digits, count, random) for count in counts]
    truths = [Found(s.boxes, np.ones(len(s.labels)), s.labels) for s in scenes]
    return np.concatenate([scene.image for scene in scenes]), truths
