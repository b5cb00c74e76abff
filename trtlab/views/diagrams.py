"""Boxes and arrows: pipelines, graphs and profiles."""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from matplotlib.patches import FancyBboxPatch, Rectangle

from trtlab.engine.profiles import Profile
from trtlab.views.picture import PALE, RED, SERIES, SLATE, Picture, drawing, log_scale, short

_LIT = "#D3EAF8"


def _blank(figure: Any, width: float, height: float, title: str) -> Any:
    axes = figure.subplots()
    axes.set(xlim=(0, width), ylim=(height, 0), title=title)
    axes.axis("off")
    return axes


def _box(axes: Any, x: float, y: float, width: float, height: float, colour: str) -> None:
    corner = (x - width / 2, y - height / 2)
    axes.add_patch(
        FancyBboxPatch(corner, width, height, "square,pad=0", fc=colour, ec=SLATE, lw=0.8)
    )


def _arrow(axes: Any, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": SLATE, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=style)


def flow(title: str, steps: Mapping[str, str], lit: Sequence[str] = ()) -> Picture:
    """Steps from left to right, each with a few words under it. Those in `lit` stand out."""
    alt = f"{title}: " + ", then ".join(f"{name} ({words})" for name, words in steps.items()) + "."
    wrapped = [
        textwrap.fill(words, 92 // len(steps), break_long_words=False) for words in steps.values()
    ]
    height = 0.62 + 0.17 * max(text.count("\n") + 1 for text in wrapped)
    with drawing(alt, height + 0.45) as (figure, picture):
        axes = _blank(figure, len(steps), height, title)
        for index, (name, words) in enumerate(zip(steps, wrapped, strict=True)):
            _box(axes, index + 0.5, 0.28, 0.84, 0.44, _LIT if name in lit else PALE)
            axes.text(index + 0.5, 0.28, name, ha="center", va="center", weight="bold", size=9)
            axes.text(index + 0.5, 0.58, words, ha="center", va="top", size=8.5, color=SLATE)
            if index:
                _arrow(axes, (index - 0.08, 0.28), (index + 0.08, 0.28))
    return picture


def side_by_side(
    title: str,
    columns: Mapping[str, Sequence[str]],
    links: Sequence[tuple[int, int]] = (),
    source: str = "",
) -> Picture:
    """Two lists of layers in running order. Each link joins a left index to a right index."""
    (left, right), tallest = columns.values(), max(map(len, columns.values()))
    alt = f"{title}. " + " ".join(f"{name}: {', '.join(items)}." for name, items in columns.items())

    def height_of(index: int, items: Sequence[str]) -> float:
        return 1.2 + (index + 0.5) * tallest / len(items)

    with drawing(alt, 0.9 + 0.26 * tallest, source) as (figure, picture):
        axes = _blank(figure, 1, tallest + 1.3, title)
        for side, (name, items) in enumerate(columns.items()):
            x, width = ((0.17, 0.32), (0.73, 0.52))[side]
            axes.text(x, 0.6, f"{name} ({len(items)})", ha="center", va="center", weight="bold")
            for index, item in enumerate(items):
                y = height_of(index, items)
                _box(axes, x, y, width, 0.78, (PALE, _LIT)[side])
                axes.text(x, y, short(item, (34, 56)[side]), ha="center", va="center", size=8.5)
        for a, b in links:
            axes.plot([0.33, 0.47], [height_of(a, left), height_of(b, right)], color=SLATE, lw=0.9)
    return picture


def segments(
    label: str, operators: Sequence[str], in_tensorrt: Sequence[bool], refused: Collection[int]
) -> Picture:
    """A chain of nodes on two levels: TensorRT above, and ONNX Runtime below."""
    crossings = sum(
        a != b for a, b in zip([False, *in_tensorrt], [*in_tensorrt, False], strict=True)
    )
    title = f"{label}: {sum(in_tensorrt)} nodes in TensorRT, and {crossings} crossings"
    with drawing(f"{title}: {', '.join(operators)}.", 2.0, "Red: refused by the parser.") as (
        figure,
        picture,
    ):
        axes = _blank(figure, len(operators) + 1.6, 2, title)
        axes.text(0, 0.5, "TensorRT\n(GPU)", va="center", weight="bold", size=9)
        axes.text(0, 1.5, "ONNX Runtime\n(CPU)", va="center", weight="bold", size=9)
        levels = [0.5 if up else 1.5 for up in in_tensorrt]
        for index, (operator, y) in enumerate(zip(operators, levels, strict=True)):
            x = index + 2.1
            _box(axes, x, y, 0.82, 0.5, _LIT if in_tensorrt[index] else PALE)
            axes.text(
                x,
                y,
                operator,
                ha="center",
                va="center",
                size=8,
                color=RED if index in refused else "black",
            )
            if index:
                _arrow(axes, (x - 0.59, levels[index - 1]), (x - 0.41, y))
    return picture


def profile_map(
    title: str,
    profiles: Sequence[Profile],
    seen: Sequence[Sequence[int]],
    asked: Sequence[int] | None = None,
) -> Picture:
    """The profiles of a two-axis input as rectangles, over the shapes that were seen."""
    spans = [next(iter(profile.values())) for profile in profiles]
    alt = f"{title}. Profiles: {'; '.join(map(str, spans))}."
    with drawing(alt, 3.2, fit=False) as (figure, picture):
        axes = figure.subplots()
        figure.subplots_adjust(right=0.66)
        for index, span in enumerate(spans):
            (y, x), (top, right) = (n / 1.12 for n in span.min), (n * 1.12 for n in span.max)
            colour, label = SERIES[(index + 1) % 5], f"profile {index}: {span}"
            axes.add_patch(
                Rectangle((x, y), right - x, top - y, fc=f"{colour}30", ec=colour, label=label)
            )
        rows, columns = zip(*set(map(tuple, seen)), strict=True)
        axes.plot(columns, rows, ".", color=SLATE, label="seen")
        if asked:
            axes.plot(asked[1], asked[0], "ko", ms=19, mfc="none", mew=1.5, label="asked for")
        log_scale(axes, "x", 2)
        log_scale(axes, "y", 2)
        axes.set(
            title=title,
            xlabel="columns (axis 1)",
            ylabel="rows (axis 0)",
            xlim=(1.5, 360),
            ylim=(0.7, 180),
        )
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8.5, markerscale=0.6)
    return picture
