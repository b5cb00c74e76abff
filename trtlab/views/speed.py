"""Latency and throughput against batch size, and the precisions side by side."""

from collections.abc import Mapping, Sequence

from trtlab.quant.precisions import FP32
from trtlab.study.sweeps import DigitRun
from trtlab.tune.sweep import Point
from trtlab.views.charts import draw_bars
from trtlab.views.notes import Table
from trtlab.views.picture import Canvas, Picture, colour_of, log_scale, number

_QUANTITIES = {
    "latency_ms": "latency (ms a query)",
    "samples_per_s": "throughput (samples a second)",
}


def sources(runs: Mapping[str, DigitRun]) -> str:
    """Where each precision's numbers came from, a line for each place."""
    places: dict[str, list[str]] = {}
    for precision, run in runs.items():
        places.setdefault(run.source, []).append(precision.upper())
    return "\n".join(f"{', '.join(names)}: {place}" for place, names in places.items())


class Curves:
    """Latency and throughput against batch size, for each precision."""

    def __init__(self, sweeps: Mapping[str, Sequence[Point]], source: str) -> None:
        self._canvas, self._names = Canvas(3.3, source), ", ".join(sweeps).upper()
        self._rings = []
        with self._canvas.editing() as figure:
            self._axes = figure.subplots(1, 2)
            for axes, (key, label) in zip(self._axes, _QUANTITIES.items(), strict=True):
                for precision, points in sweeps.items():
                    x, y = [p.batch for p in points], [getattr(p, key) for p in points]
                    axes.plot(
                        x,
                        y,
                        "o-",
                        ms=3,
                        color=colour_of(precision),
                        label=precision.upper(),
                    )
                self._rings += axes.plot([], [], "o", ms=11, mfc="none", mec="black", mew=1.5)
                log_scale(axes, "x", 4)
                axes.yaxis.set_major_formatter(lambda value, _: number(value))
                axes.locator_params(axis="y", nbins=4)
                axes.set(xlabel="batch size", ylabel=label, ylim=(0, None))
                axes.grid()
            axes.legend(loc="upper left")

    def picture(self, chosen: tuple[str, Point] | None = None) -> Picture:
        """The curves, with a ring around the chosen precision's point."""
        titles = ["Latency", "Throughput"]
        if chosen:
            name, point = chosen
            titles = [
                f"{name.upper()}, batch {point.batch}: {number(point.latency_ms)} ms a query",
                f"{number(point.samples_per_s)} samples a second",
            ]
            for ring, key in zip(self._rings, _QUANTITIES, strict=True):
                ring.set_data([point.batch], [getattr(point, key)])
        with self._canvas.editing():
            shown = [axes.set_title(t, y=1) for axes, t in zip(self._axes, titles, strict=True)]
        alt = f"Latency and throughput against batch size, for {self._names}. {'; '.join(titles)}."
        return Picture(alt, self._canvas.png([*self._rings, *shown]))


def precision_table(runs: Mapping[str, DigitRun], batch: int) -> Table:
    header = ["precision", "Top-1", "Top-5", f"ms a batch of {batch}", "ms an image", "plan (MiB)"]
    rows = [
        [
            name.upper(),
            f"{run.score.top1:.2%}",
            f"{run.score.top5:.2%}",
            f"{run.at(batch).compute_ms:.3f}",
            f"{run.at(batch).compute_ms / batch:.5f}",
            f"{run.plan_bytes / 2**20:.2f}",
        ]
        for name, run in runs.items()
    ]
    count = next(iter(runs.values())).score.count
    return Table(header, rows, f"{count:,} digits; times are GPU compute.\n{sources(runs)}")


class PrecisionBars:
    """Time and mistakes for each precision."""

    def __init__(self, runs: Mapping[str, DigitRun]) -> None:
        self._runs, self._canvas = runs, Canvas(2.5, sources(runs))
        self._wrong = {
            n.upper(): round((1 - r.score.top1) * r.score.count) for n, r in runs.items()
        }
        with self._canvas.editing() as figure:
            self._left, self._right = figure.subplots(1, 2, width_ratios=(3, 2))
            draw_bars(self._left, dict.fromkeys(self._wrong, 1), "GPU compute (ms a batch)")
            draw_bars(
                self._right, self._wrong, f"mistakes in {runs[FP32.name].score.count:,} digits"
            )

    def picture(self, batch: int, chosen: str) -> Picture:
        """The bars at one batch size, with the chosen precision set against FP32."""
        runs = self._runs
        times = {name: run.at(batch).compute_ms for name, run in runs.items()}
        title = f"{chosen.upper()} at batch {batch}"
        if (
            runs[chosen].source == runs[FP32.name].source
        ):  # a ratio across two GPUs would mean nothing
            title += f": {times[FP32.name] / times[chosen]:.2f}x FP32's speed"
        with self._canvas.editing():
            drawn = zip(
                times.items(),
                self._left.patches,
                self._left.texts,
                self._right.patches,
                strict=True,
            )
            for (name, ms), bar, label, other in drawn:
                bar.set_width(ms)
                label.set_text(number(ms))
                label.xy = (ms, label.xy[1])
                for patch in (bar, other):
                    patch.set_alpha(1 if name == chosen else 0.45)
            self._left.set_xlim(0, 1.2 * max(times.values()))
            self._left.set_title(title, y=1)
            self._right.set_title(f"Top-1 {runs[chosen].score.top1:.1%}", y=1)
        listed = ", ".join(f"{name.upper()} {number(ms)} ms" for name, ms in times.items())
        return Picture(f"{title}. Times: {listed}. Mistakes: {self._wrong}.", self._canvas.png())
