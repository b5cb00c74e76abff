"""Charts of latency and throughput against batch size, for several precisions."""

from collections.abc import Mapping, Sequence

from trtlab.tune.sweep import Point
from trtlab.views.picture import Canvas, Picture, colour_of, log_scale, number
from trtlab.zoo.digit_sweeps import DigitRun

_QUANTITIES = {
    "latency_ms": "latency (ms per query)",
    "samples_per_s": "throughput (samples per second)",
}


def sources(runs: Mapping[str, DigitRun]) -> str:
    """Return a caption that says where each precision was measured, with one line per source."""
    by_source: dict[str, list[str]] = {}
    for precision, run in runs.items():
        by_source.setdefault(run.source, []).append(precision.upper())
    return "\n".join(f"{', '.join(names)}: {source}" for source, names in by_source.items())


class Curves:
    """A reusable chart of latency and throughput against batch size, with a line per precision."""

    def __init__(self, sweeps: Mapping[str, Sequence[Point]], source: str) -> None:
        self._canvas, self._names = Canvas(3.3, source), ", ".join(sweeps).upper()
        self._rings = []
        with self._canvas.editing() as figure:
            self._axes = figure.subplots(1, 2)
            for axes, (key, label) in zip(self._axes, _QUANTITIES.items(), strict=True):
                for precision, points in sweeps.items():
                    x, y = [p.batch for p in points], [getattr(p, key) for p in points]
                    axes.plot(x, y, "o-", ms=3, color=colour_of(precision), label=precision.upper())
                self._rings += axes.plot([], [], "o", ms=11, mfc="none", mec="black", mew=1.5)
                log_scale(axes, "x", 4)
                axes.yaxis.set_major_formatter(lambda value, _: number(value))
                axes.locator_params(axis="y", nbins=4)
                axes.set(xlabel="batch size", ylabel=label, ylim=(0, None))
                axes.grid()
            axes.legend(loc="upper left")

    def picture(self, chosen: tuple[str, Point] | None = None) -> Picture:
        """Return the chart of latency and throughput against batch size.

        `chosen` is a precision and its timing at one batch size. If given, that point is circled.
        """
        titles = ["Latency", "Throughput"]
        if chosen:
            name, point = chosen
            titles = [
                f"{name.upper()}, batch {point.batch}: {number(point.latency_ms)} ms per query",
                f"{number(point.samples_per_s)} samples per second",
            ]
            for ring, key in zip(self._rings, _QUANTITIES, strict=True):
                ring.set_data([point.batch], [getattr(point, key)])
        with self._canvas.editing():
            shown = [axes.set_title(t, y=1) for axes, t in zip(self._axes, titles, strict=True)]
        alt = f"Latency and throughput against batch size, for {self._names}. {'; '.join(titles)}."
        return Picture(alt, self._canvas.png([*self._rings, *shown]))
