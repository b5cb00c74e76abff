"""The figures of lesson 24: detections, errors layer by layer, and the steps of a reduction."""

import re
from collections.abc import Mapping

import numpy as np
import onnx

from trtlab.lessons.debugging.detections import MIN_SCORE, decode
from trtlab.lessons.debugging.models import ZOOM
from trtlab.lessons.debugging.shell import Log
from trtlab.quant.arithmetic import round_trip
from trtlab.samples.arrays import Array
from trtlab.views.boxes import draw_labelled, draw_page
from trtlab.views.charts import draw_bars
from trtlab.views.panel import Panel, slider
from trtlab.views.picture import RED, SKY, SLATE, Picture, colour_of, drawing, number
from trtlab.zoo.scenes import SIDE

Outputs = Mapping[str, Array]
MIN_SNR_DB = 20
"""Polygraphy's default threshold for `--compare snr`."""


def boxes(image: Array, outputs: Mapping[str, Outputs]) -> Picture:
    """Draw one page several times, each with the detections in one named set of outputs."""
    found = {name: decode(values) for name, values in outputs.items()}
    titles = [f"{name}: {len(kept)} detections" for name, kept in found.items()]
    with drawing(f"A page of digits. {'; '.join(titles)}.", 3.3) as (figure, picture):
        panels = figure.subplots(1, len(found), squeeze=False)[0]
        for axes, title, kept in zip(panels, titles, found.values(), strict=True):
            draw_page(axes, image[0], title)
            draw_labelled(axes, kept)
    return picture


def snr_by_tensor(title: str, snr_db: Mapping[str, float]) -> Picture:
    """Draw a bar for the SNR of each tensor, and mark the tensors that are below the threshold."""
    failed = [name for name, value in snr_db.items() if not value >= MIN_SNR_DB]
    alt = f"{title}. The SNR of {len(snr_db)} tensors. Below {MIN_SNR_DB} dB: {failed or 'none'}."
    with drawing(alt, 1.1 + 0.19 * len(snr_db)) as (figure, picture):
        axes = figure.subplots()
        colours = [RED if name in failed else SKY for name in snr_db]
        draw_bars(axes, snr_db, f"SNR (dB); the dashed line is at {MIN_SNR_DB} dB", colours)
        axes.axvline(MIN_SNR_DB, color=SLATE, ls="--", lw=1)
        axes.margins(y=0.01)
        axes.set_title(title)
        for label, name in zip(axes.get_yticklabels(), snr_db, strict=True):
            label.set(size=8.5, **({"color": RED, "weight": "bold"} if name in failed else {}))
    return picture


def reduction_steps(log: Log, model: onnx.ModelProto) -> list[tuple[int, int, bool]]:
    """Return (first node, last node, passed) for each cut in the log of `debug reduce`."""
    pattern = (
        r"Iteration \d+ \| Approx.*?Marking model (\w+): \[Variable \((.*?)\): "
        r".*?(PASSED|FAILED) \| Iteration"
    )
    nodes, steps = list(enumerate(model.graph.node, 1)), []
    end = len(nodes)
    for side, tensor, verdict in re.findall(pattern, log.text, re.DOTALL):
        if side == "outputs":
            first, last = 1, next(n for n, node in nodes if tensor in node.output)
            end = min(end, last) if verdict == "FAILED" else end
        else:
            first, last = next(n for n, node in nodes if tensor in node.input), end
        steps.append((first, last, verdict == "PASSED"))
    return steps


def reduction(log: Log, model: onnx.ModelProto) -> Picture:
    """Draw the part of `model` that each step of `debug reduce` kept, and whether it failed."""
    steps = reduction_steps(log, model)
    title = "Each step of debug reduce checks one piece of the model"
    pieces = [f"{a} to {b} {'passes' if passed else 'fails'}" for a, b, passed in steps]
    with drawing(f"{title}. Nodes {', '.join(pieces)}.", 1.2 + 0.2 * len(steps)) as made:
        figure, picture = made
        axes = figure.subplots()
        for row, (first, last, passed) in enumerate(steps, 1):
            axes.barh(row, last - first + 1, 0.65, first - 0.5, color=SKY if passed else RED)
            axes.text(last + 1.5, row, "passes" if passed else "fails", va="center", size=8.5)
        axes.set(xlabel="the nodes of int8.onnx, in order", ylabel="step", title=title)
        axes.set(yticks=range(1, len(steps) + 1), ylim=(len(steps) + 0.7, 0.3))
        axes.set_xlim(0, 1.1 * len(model.graph.node))
    return picture


def shared_scale_panel(image: Array, outputs: Outputs) -> Panel:
    """Return a widget that rounds the FP32 boxes and scores to INT8 with one scale for both.

    Its slider sets the unit of the coordinates, as the length of the page's side.
    """

    def draw(side: int) -> Picture:
        unit = side / (ZOOM * SIDE)
        coordinates, scores = outputs["boxes"] * unit, outputs["scores"]
        max_range = max(np.abs(coordinates).max(), scores.max())
        rounded = round_trip(scores, max_range)
        kept = decode(
            {**outputs, "boxes": round_trip(coordinates, max_range) / unit, "scores": rounded}
        )
        step = f"One INT8 step is {number(max_range / 127)}"
        alt = f"{step}. The highest score is {rounded.max():.2f}, and {len(kept)} boxes are kept."
        with drawing(alt, 3.7, "FP32 outputs, rounded in NumPy", fit=False) as (figure, picture):
            left, right = figure.subplots(1, 2)
            ramp = np.linspace(0, 1, 500)
            left.plot(ramp, round_trip(ramp, max_range), color=SLATE, lw=0.8)
            left.plot(scores.ravel(), rounded.ravel(), "o", ms=4, color=colour_of("int8"))
            left.axhline(MIN_SCORE, color=SLATE, ls="--", lw=1)
            left.text(0, MIN_SCORE + 0.03, "score threshold", size=8.5, color=SLATE)
            left.set(xlabel="score before Q/DQ", ylabel="score after Q/DQ", title=step)
            left.set_ylim(-0.08, 1.3)
            draw_page(right, image[0], f"{len(kept)} detections")
            draw_labelled(right, kept)
        return picture

    return Panel(draw, side=slider("side of the page", [1, 8, 32, 64, 128, 256, 640], 640))
