"""A histogram of query times, with a percentile that slides."""

from collections.abc import Mapping, Sequence

import numpy as np

from trtlab.measure.statistics import percentile
from trtlab.views.charts import Numbers, draw_marks
from trtlab.views.panel import Panel, slider
from trtlab.views.picture import Picture, drawing, log_scale, number


def histogram(
    title: str,
    values: Numbers,
    label: str,
    marks: Mapping[str, float],
    source: str = "",
    fit: bool = True,
) -> Picture:
    """How often each value occurs, on a log scale, with a line at each mark."""
    listed = ", ".join(f"{name} at {number(value)}" for name, value in marks.items())
    alt = f"{title}. A histogram of {label}, with {listed}."
    with drawing(alt, 2.9, source, fit) as (figure, picture):
        axes = figure.subplots()
        axes.stairs(*np.histogram(values, 100), fill=True, color="#B8C0C8")
        log_scale(axes, "y")
        draw_marks(axes, marks)
        axes.set(title=title, xlabel=label, ylabel="count (log scale)")
    return picture


def percentile_panel(times_ms: Sequence[float], source: str) -> Panel:
    """Slide a percentile along a histogram of query times."""

    def draw(percent: float) -> Picture:
        marks = {"mean": float(np.mean(times_ms)), f"p{percent:g}": percentile(times_ms, percent)}
        title = f"{len(times_ms):,} runs of the same query"
        return histogram(title, times_ms, "latency (ms)", marks, source, fit=False)

    return Panel(draw, percent=slider("percentile", (10, 50, 90, 95, 99, 99.9, 100), 99))
