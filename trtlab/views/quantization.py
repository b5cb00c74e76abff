"""Pictures of INT8: the staircase, the two errors, a scale's bits and a cache's ranges."""

from collections.abc import Mapping

import numpy as np

from trtlab.files.arrays import Array
from trtlab.quant.arithmetic import STEPS, scale_from_hex, usable_range
from trtlab.quant.precisions import INT8
from trtlab.quant.ranges import Histogram
from trtlab.views.charts import draw_marks
from trtlab.views.picture import (
    PALE,
    PINK,
    RED,
    SERIES,
    SKY,
    SLATE,
    Picture,
    drawing,
    log_scale,
    number,
    short,
)

_MOST_NAMED = 30


def staircase(x: Array, q: Array, max_range: float) -> Picture:
    """int8 values against the floats they came from: all of them, and the few around zero."""
    alt = (
        f"A ramp from -127 to 127, flat beyond plus and minus {max_range:g}; close up, a staircase."
    )
    with drawing(alt, 2.9) as (figure, picture):
        whole, close = figure.subplots(1, 2)
        near = np.abs(x) < 3.4 * max_range / STEPS
        whole.plot(x, q, color=INT8.colour, lw=2)
        close.plot(x[near], q[near], color=INT8.colour, lw=2, drawstyle="steps-mid")
        for edge, end in ((max_range, x.max()), (-max_range, x.min())):
            whole.axvspan(edge, end, color=RED, alpha=0.12)
        whole.set(title="Outside the range: clipping", yticks=[-127, 0, 127])
        close.set_title("Inside the range: rounding")
        for axes in (whole, close):
            axes.set(xlabel="float value", ylabel="int8 value")
            axes.grid()
    return picture


def trade_off(
    histogram: Histogram, errors: Mapping[float, tuple[float, float]], max_range: float
) -> Picture:
    """A cut through real magnitudes, beside the (rounding, clipping) error of every cut."""
    rounding, clipping = np.array(list(errors.values())).T
    counts, edges = histogram.counts.reshape(-1, 16).sum(axis=1), histogram.edges[::16]
    title = f"Total error {sum(errors[max_range]):.5f}"
    alt = f"Magnitudes cut at {max_range:g}, and curves of rounding and clipping error. {title}."
    with drawing(alt, 3.1, fit=False) as (figure, picture):
        left, right = figure.subplots(1, 2)
        left.stairs(counts, edges, fill=True, color="#B8C0C8")
        left.axvspan(max_range, max(errors), color=RED, alpha=0.15)
        left.set(
            title=f"Clipped above {max_range:g}", xlabel="magnitude", ylabel="count (log scale)"
        )
        right.plot(list(errors), rounding, "--", color=SKY, label="rounding")
        right.plot(list(errors), clipping, ":", color=RED, label="clipping")
        right.plot(list(errors), rounding + clipping, color=SLATE, label="total")
        right.plot(max_range, sum(errors[max_range]), "o", color="black")
        for axes in (left, right):
            log_scale(axes, "y")
        right.set(
            title=title,
            xlabel="maxRange",
            ylabel="mean squared error",
            ylim=(rounding.min() / 2, None),
        )
        right.legend()
    return picture


def bits(text: str) -> Picture:
    """The 32 bits of a hex scale, and the arithmetic from them to the maxRange."""
    word, scale = int(text, 16), scale_from_hex(text)
    sign, exponent, mantissa = word >> 31, word >> 23 & 0xFF, word & 0x7FFFFF
    lead, power = (1, exponent - 127) if exponent else (0, -126)
    product = f"{'-' if sign else '+'}{lead + mantissa / 2**23:.6f} x 2^{power}"
    sums = f"scale = {product} = {scale:.6g}" if exponent < 255 else f"exponent 255 means {scale}"
    result = f"{sums}        maxRange = 127 x scale = {STEPS * scale:.5g}"
    with drawing(f"The bits of {word:08x}. {result}", 1.9, fit=False) as (figure, picture):
        axes = figure.add_axes((0.02, 0.02, 0.96, 0.96), xlim=(-0.5, 32.5), ylim=(0, 4.4))
        axes.axis("off")
        axes.bar(np.arange(32) + 0.5, 0.8, 0.92, 2.4, color=[PINK] + [SKY] * 8 + [PALE] * 23)
        for index, bit in enumerate(f"{word:032b}"):
            axes.text(index + 0.5, 2.78, bit, ha="center", va="center", family="monospace")
        for index, digit in enumerate(f"{word:08x}"):
            axes.text(
                4 * index + 2, 3.6, digit, ha="center", size=14, family="monospace", weight="bold"
            )
            axes.plot([4 * index + 0.2, 4 * index + 3.8], [3.4, 3.4], color=SLATE, lw=1)
        for x, label in (
            (0.5, "sign"),
            (5, f"exponent: {exponent}"),
            (20.5, f"mantissa: {mantissa:,} / 2^23"),
        ):
            axes.text(x, 1.85, label, ha="center", color=SLATE)
        axes.text(16, 0.6, result, ha="center", weight="bold")
    return picture


def cache_chart(title: str, caches: Mapping[str, Mapping[str, float]]) -> Picture:
    """The maxRange of each tensor, in one cache or several. Many tensors become a cloud of dots."""
    names = list(dict.fromkeys(name for ranges in caches.values() for name in ranges))
    position = {name: index for index, name in enumerate(names)}
    usable = {c: {n: v for n, v in r.items() if usable_range(v)} for c, r in caches.items()}
    left_out = sum(len(caches[c]) - len(usable[c]) for c in caches)
    source = f"Not drawn: {left_out:,} zero, negative or infinite." if left_out else ""
    named = len(names) <= _MOST_NAMED
    alt = f"{title}. The maxRange of {len(names):,} tensors, on a log scale."
    with drawing(alt, 1.4 + 0.22 * len(names) if named else 3.4, source) as (figure, picture):
        axes = figure.subplots()
        for index, (label, ranges) in enumerate(usable.items()):
            points = list(ranges.values()), [position[name] for name in ranges]
            size = 6 if named else 3 if len(names) < 2000 else 1
            x, y = points if named else points[::-1]
            axes.plot(x, y, "oxs^"[index % 4], ms=size, color=SERIES[index % 5], label=short(label))
        if any(usable.values()):
            log_scale(axes, "x" if named else "y", 10 if _spread(usable) > 300 else 2)
        if named:
            axes.set_yticks(range(len(names)), [short(name) for name in names])
            axes.set(xlabel="maxRange (log scale)", ylim=(len(names) - 0.5, -0.5))
        else:
            axes.set(xlabel="tensor, in the file's order", ylabel="maxRange (log scale)")
        axes.grid()
        axes.set_title(short(title, 70))
        if len(caches) > 1:
            figure.legend(loc="outside right upper")
    return picture


def _spread(caches: Mapping[str, Mapping[str, float]]) -> float:
    values = [value for ranges in caches.values() for value in ranges.values()]
    return max(values) / min(values)


def thresholds(name: str, histogram: Histogram, marks: Mapping[str, float]) -> Picture:
    """A tensor's histogram, with a line where each method would cut it."""
    listed = ", ".join(f"{method} at {number(value)}" for method, value in marks.items())
    with drawing(f"The magnitudes of {name}, cut by {listed}.", 3.0, fit=False) as (
        figure,
        picture,
    ):
        axes = figure.subplots()
        counts = histogram.counts.reshape(-1, 8).sum(axis=1)
        axes.stairs(counts, histogram.edges[::8], fill=True, color="#B8C0C8")
        log_scale(axes, "y")
        draw_marks(axes, marks)
        axes.set(
            title=f"Where to cut {short(name)}", xlabel="magnitude", ylabel="count (log scale)"
        )
    return picture
