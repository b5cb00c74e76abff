"""The figures and widgets of lesson 14."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from trtlab.graph.reference import Reference
from trtlab.lessons.classifying.layers import nodes_in
from trtlab.lessons.classifying.photos import RECIPES, RIGHT, as_seen
from trtlab.lessons.classifying.resnet import class_names
from trtlab.measure.accuracy import softmax
from trtlab.quant.precisions import FP16, FP32, INT8
from trtlab.samples.arrays import Array
from trtlab.tune.sweep import Point
from trtlab.views.diagrams import LIT, arrow, blank_axes, box
from trtlab.views.panel import Panel, slider, switch
from trtlab.views.picture import (
    PALE,
    RED,
    SLATE,
    Canvas,
    Picture,
    colour_of,
    drawing,
    log_scale,
    number,
    short,
)

Types = Mapping[str, tuple[Sequence[str], Sequence[str]]]
"""For each layer's name, the precisions of its inputs and the precisions of its outputs."""


def _draw_photo(axes: Any, image: Array, caption: str) -> None:
    axes.imshow(image)
    axes.set(xticks=[], yticks=[], xlabel=caption)
    axes.spines[:].set(visible=True, color=PALE)


def _photo_grid(title: str, images: Sequence[Array], captions: Sequence[str]) -> Picture:
    alt = f"Photographs. {title}: {'; '.join(captions)}.".replace("\n", " ")
    rows, lines = math.ceil(len(images) / 5), captions[0].count("\n") + 1
    with drawing(alt, 0.4 + (1.55 + 0.18 * lines) * rows) as (figure, picture):
        figure.suptitle(title, x=0.015, ha="left", size=10.5, weight="bold")
        for index, (shown, caption) in enumerate(zip(images, captions, strict=True)):
            _draw_photo(figure.add_subplot(rows, 5, index + 1), shown, caption)
    return picture


def _labels(photos: Array, names: Sequence[str]) -> list[str]:
    """Return a short label for each photograph: its name, or its number if there are no names."""
    files = [short(name.rpartition("/")[2], 18) for name in names]
    return files or [f"number {n}" for n in range(len(photos))]


def answers(photos: Array, logits: Array, names: Sequence[str] = ()) -> Picture:
    """Draw each photograph with its file name, its predicted class and that class's probability."""
    captions = [
        f"{label}\n{short(class_names()[row.argmax()], 18)}\n{softmax(row).max():.0%}"
        for label, row in zip(_labels(photos, names), logits, strict=True)
    ]
    return _photo_grid("The top-1 class, and its probability", list(photos), captions)


def recipes(photo: Array) -> Picture:
    """Draw one photograph as the model sees it after each preprocessing recipe in RECIPES."""
    images = {name: recipe(photo[None])[0] for name, recipe in RECIPES.items()}
    captions = [f"{name}\nvalues {x.min():.1f} to {x.max():.1f}" for name, x in images.items()]
    return _photo_grid("What the model sees", [as_seen(x) for x in images.values()], captions)


def recipe_panel(reference: Reference, photos: Array, names: Sequence[str] = ()) -> Panel:
    """Return a widget that shows the top five classes for a chosen photograph and preprocessing.

    `reference` runs the classifier, `photos` is from `read_photos`, and `names` from `photo_names`.
    """
    labels = _labels(photos, names)

    def draw(photo: int, recipe: str) -> Picture:
        right, image = (RECIPES[name](photos[photo][None]) for name in (RIGHT, recipe))
        wanted, got = (softmax(reference(x)["logits"][0]) for x in (right, image))
        best = np.argsort(-got)[:5]
        classes = [class_names()[index] for index in best]
        verdict = "the same answer" if best[0] == wanted.argmax() else "another answer"
        title = f"{recipe}: {classes[0]}" + ("" if recipe == RIGHT else f", {verdict}")
        alt = f"Photograph, with bars for its top five classes. {title}, at {got.max():.0%}."
        with drawing(alt, 2.7, reference.source, fit=False) as (figure, picture):
            caption = f"{labels[photo]},\nas the model sees it"
            _draw_photo(figure.add_axes((0.01, 0.2, 0.24, 0.71)), as_seen(image[0]), caption)
            axes, rows = figure.add_axes((0.45, 0.25, 0.52, 0.62)), np.arange(5)
            for shift, chances, name, colour in (
                (-0.2, got, recipe, RED),
                (0.2, wanted, RIGHT, SLATE),
            ):
                if colour == SLATE or recipe != RIGHT:
                    axes.barh(
                        rows + shift * (recipe != RIGHT),
                        chances[best],
                        0.4,
                        color=colour,
                        label=name,
                    )
            axes.set_yticks(rows, [short(name, 22) for name in classes])
            axes.set(title=title, xlim=(0, 1), ylim=(4.6, -0.6), xlabel="probability")
            axes.legend(loc="lower right")
        return picture

    photo = slider("photograph", range(len(photos)), len(photos) // 2)
    return Panel(draw, photo=photo, recipe=switch(list(RECIPES), "BGR", upper=False))


def layer_bars(title: str, times_ms: Mapping[str, float]) -> Picture:
    """Draw a bar for each layer's share of the total time, in the order of `times_ms`."""
    total = sum(times_ms.values())
    shares = [(nodes_in(name), 100 * ms / total) for name, ms in times_ms.items() if ms > 0]
    alt = f"{title}. Bars of each layer's share: " + ", ".join(f"{n} {s:.0f}%" for n, s in shares)
    with drawing(alt, 1 + 0.18 * len(shares)) as (figure, picture):
        axes, rows = figure.subplots(), range(len(shares))
        bars = axes.barh(rows, [share for _, share in shares], 0.7, color=colour_of(title))
        axes.bar_label(bars, fmt="%.1f", padding=3, size=8)
        axes.set_yticks(rows, [name for name, _ in shares], size=8)
        axes.set(title=title, xlabel="share of the time (%)", ylim=(len(shares) - 0.4, -0.6))
    return picture


def _draw_residual_block(axes: Any, top: float, title: str, hasty: bool) -> None:
    """Draw one residual block from left to right, with its shortcut underneath."""
    y, low = top + 0.62, top + 1.2
    steps = {0.55: "input", 1.8: "Q/DQ", 3.3: "conv1, relu1", 4.8: "Q/DQ", 6.05: "conv2"}
    steps |= {7.3: "Q/DQ"} if hasty else {}
    steps |= {8.55: "add", 9.8: "relu2"}
    axes.text(0.1, top + 0.12, title, weight="bold", va="center")
    edge = None
    for x, name in [*steps.items(), *([] if hasty else [(7.3, "Q/DQ")])]:
        width, on_shortcut = 1.4 if "," in name else 0.9, x not in steps
        level = low if on_shortcut else y
        box(axes, x, level, width, 0.4, LIT if name == "Q/DQ" else PALE)
        axes.text(
            x, level, name, ha="center", va="center", size=9, weight="bold" if x == 7.3 else None
        )
        if edge and not on_shortcut:
            arrow(axes, (edge, y), (x - width / 2, y))
        edge = x + width / 2
    axes.plot([0.55, 0.55, 8.55], [y + 0.2, low, low], color=SLATE, lw=1, zorder=0)
    arrow(axes, (8.55, low), (8.55, y + 0.2))
    axes.text(3.3, low + 0.06, "the shortcut", ha="center", va="top", size=8.5, color=SLATE)


def two_placements() -> Picture:
    """Draw a residual block twice, to compare two positions for the Q/DQ pair before its Add.

    In the first, the pair is on the convolution's branch. In the second, it is on the shortcut.
    """
    alt = (
        "Two residual blocks, with a Q/DQ pair before each convolution. In the hasty one a third "
        "pair stands between conv2 and add. In the careful one it stands on the shortcut."
    )
    with drawing(alt, 3.1) as (figure, picture):
        axes = blank_axes(figure, 10.4, 3.2, "")
        _draw_residual_block(
            axes, 0, "Hasty: the last pair is on the convolution's branch", hasty=True
        )
        _draw_residual_block(axes, 1.65, "Careful: it is on the shortcut", hasty=False)
    return picture


def strips(engines: Mapping[str, tuple[Mapping[str, float], Types]]) -> Picture:
    """Draw each engine as a row of layers, sized by time and coloured by output precision.

    `engines` maps a name to two dicts by layer name: the times in ms, and the precisions of the
    inputs and outputs.
    """
    counts = {name: sum(ms > 0 for ms in times.values()) for name, (times, _) in engines.items()}
    listed = ", ".join(
        f"{name} has {counts[name]} layers in {number(sum(times.values()))} ms"
        for name, (times, _) in engines.items()
    )
    alt = f"A strip of layers for each engine, coloured by the precision written: {listed}."
    with drawing(alt, 1.4 + 0.5 * len(engines)) as (figure, picture):
        axes = figure.subplots()
        for row, (times, types) in enumerate(engines.values()):
            widths = list(times.values())
            written = [next(iter(types.get(name, ((), ()))[1]), "other") for name in times]
            colours = [colour_of(precision) for precision in written]
            axes.barh(
                row, widths, 0.7, np.cumsum([0, *widths[:-1]]), color=colours, ec="white", lw=0.6
            )
        axes.set_yticks(range(len(engines)), [f"{name}\n{n} layers" for name, n in counts.items()])
        axes.invert_yaxis()
        axes.set(title="Every layer, end to end", xlabel="time under the profiler (ms)")
        keys = [Patch(color=p.colour, label=f"writes {p}") for p in (FP32, FP16, INT8)]
        axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3)
    return picture


def speed_panel(sweeps: Mapping[str, Sequence[Point]]) -> Panel:
    """Return a widget that shows an engine's compute time, copy time and speedup over FP16.

    `sweeps` maps each engine's name to its timings. One name must be "FP16", and all the engines
    must have been timed at the same batch sizes.
    """
    names, sizes = list(sweeps), [point.batch for point in sweeps["FP16"]]
    canvas = Canvas(3.2)
    with canvas.editing() as figure:
        left, right = figure.subplots(1, 2)
        figure.subplots_adjust(left=0.13, top=0.87)
        computing = left.barh(names, 1, 0.6, color=[colour_of(name) for name in names])
        copying = left.barh(names, 1, 0.6, color=PALE, ec=SLATE, lw=0.5)
        left.set(xlabel="ms per query: compute, then copies (grey)", ylim=(len(names) - 0.5, -0.5))
        for name, points in sweeps.items():
            rates = [point.batch / point.compute_ms for point in points]
            style = "o:" if "hasty" in name else "o-"
            right.plot(sizes, rates, style, ms=3, color=colour_of(name), label=name)
        [ring] = right.plot([], [], "o", ms=11, mfc="none", mec="black", mew=1.5)
        log_scale(right, "x", 2)
        right.set(xlabel="batch size", ylabel="photographs a ms of compute", ylim=(0, None))
        right.grid()
        right.legend(loc="upper left")

    def draw(batch: int, engine: str) -> Picture:
        at = {name: points[sizes.index(batch)] for name, points in sweeps.items()}
        chosen, base = at[engine], at["FP16"]
        title = (
            f"{engine} at batch {batch}: {base.compute_ms / chosen.compute_ms:.2f}x FP16's speed, "
            f"and {base.latency_ms / chosen.latency_ms:.2f}x with the copies"
        )
        with canvas.editing() as figure:
            for (name, point), bar, copies in zip(at.items(), computing, copying, strict=True):
                bar.set(width=point.compute_ms, alpha=1 if name == engine else 0.5)
                copies.set(x=point.compute_ms, width=point.latency_ms - point.compute_ms)
            left.set_xlim(0, 1.05 * max(point.latency_ms for point in at.values()))
            ring.set_data([batch], [batch / chosen.compute_ms])
            figure.suptitle(title, x=0.015, ha="left", size=10.5, weight="bold")
        listed = ", ".join(f"{name} {number(point.compute_ms)} ms" for name, point in at.items())
        return Picture(f"{title}. Compute: {listed}.", canvas.png())

    batch = slider("batch size", sizes, sizes[-1])
    return Panel(draw, batch=batch, engine=switch(names, names[-1], upper=False))
