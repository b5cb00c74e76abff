"""Latency and throughput against batch size, and the precisions side by side."""

from collections.abc import Mapping, Sequence

from trtlab.study.sweeps import DigitRun, Point
from trtlab.views.charts import draw_bars
from trtlab.views.notes import Table
from trtlab.views.picture import PRECISION_COLOURS, Picture, drawing, log_scale, number


def sources(runs: Mapping[str, DigitRun]) -> str:
    """Where each precision's numbers came from, a line for each place."""
    places: dict[str, list[str]] = {}
    for precision, run in runs.items():
        places.setdefault(run.source, []).append(precision.upper())
    return "\n".join(f"{', '.join(names)}: {place}" for place, names in places.items())


def curves(
    sweeps: Mapping[str, Sequence[Point]], source: str, chosen: tuple[str, Point] | None = None
) -> Picture:
    """Latency and throughput against batch size for each precision, with one point ringed."""
    titles = ["Latency", "Throughput"]
    if chosen:
        name, point = chosen
        titles = [
            f"{name.upper()}, batch {point.batch}: {number(point.latency_ms)} ms a query",
            f"{number(point.samples_per_s)} samples a second",
        ]
    alt = (
        f"Latency and throughput against batch size, for {', '.join(sweeps)}. {'; '.join(titles)}."
    )
    with drawing(alt, 3.3, source, fit=False) as (figure, picture):
        quantities = {
            "latency_ms": "latency (ms a query)",
            "samples_per_s": "throughput (samples a second)",
        }
        for axes, title, (key, label) in zip(
            figure.subplots(1, 2), titles, quantities.items(), strict=True
        ):
            for precision, points in sweeps.items():
                faded = chosen is not None and precision != chosen[0]
                x, y = [p.batch for p in points], [getattr(p, key) for p in points]
                colour = PRECISION_COLOURS[precision]
                axes.plot(
                    x,
                    y,
                    "o-",
                    ms=3,
                    color=colour,
                    alpha=0.45 if faded else 1,
                    label=precision.upper(),
                )
            if chosen:
                axes.plot(
                    point.batch, getattr(point, key), "o", ms=11, mfc="none", mec="black", mew=1.5
                )
            log_scale(axes, "x", 4)
            axes.yaxis.set_major_formatter(lambda value, _: number(value))
            axes.locator_params(axis="y", nbins=4)
            axes.set(title=title, xlabel="batch size", ylabel=label, ylim=(0, None))
            axes.grid()
        axes.legend(loc="upper left")
    return picture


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


def precision_bars(runs: Mapping[str, DigitRun], batch: int, chosen: str) -> Picture:
    """Time and mistakes for each precision, with the chosen one set against FP32."""
    times = {name.upper(): run.at(batch).compute_ms for name, run in runs.items()}
    wrong = {n.upper(): round((1 - r.score.top1) * r.score.count) for n, r in runs.items()}
    title = f"{chosen.upper()} at batch {batch}"
    if runs[chosen].source == runs["fp32"].source:  # a ratio across two GPUs would mean nothing
        title += f": {times['FP32'] / times[chosen.upper()]:.2f}x FP32's speed"
    colours = [PRECISION_COLOURS[name] + ("" if name == chosen else "70") for name in runs]
    with drawing(
        f"{title}. Times in ms: {times}. Mistakes: {wrong}.", 2.5, sources(runs), fit=False
    ) as (figure, picture):
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        draw_bars(left, times, "GPU compute (ms a batch)", colours)
        draw_bars(right, wrong, f"mistakes in {runs[chosen].score.count:,} digits", colours)
        left.set_title(title)
        right.set_title(f"Top-1 {runs[chosen].score.top1:.1%}")
    return picture
