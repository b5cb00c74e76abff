"""The chart of a calibration cache's ranges."""

from collections.abc import Mapping

from trtlab.quant.arithmetic import usable_range
from trtlab.views.picture import SERIES, Picture, drawing, log_scale, short

_MOST_NAMED = 30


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
