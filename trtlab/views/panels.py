"""The lessons' widgets."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trtlab.engine.profiles import Profile, Shapes, choose_profile, covering_profile
from trtlab.files.arrays import Array
from trtlab.files.digits import load_digits
from trtlab.files.errors import FileError, ShapeError
from trtlab.graph.load import ModelSource
from trtlab.measure.statistics import percentile
from trtlab.quant.arithmetic import split_error
from trtlab.quant.cache import CalibrationCache, parse_cache
from trtlab.quant.ranges import METHODS, Histogram, choose_range
from trtlab.study.calibration import audit
from trtlab.study.sweeps import BATCH_SIZES, SHOWN_DIGITS, DigitRun
from trtlab.study.traffic import least_waste_groups, waste
from trtlab.views import charts, diagrams, digits, quantization, speed
from trtlab.views.notes import Note
from trtlab.views.panel import Panel, View, slider, switch, text_box, upload
from trtlab.views.picture import Picture, number

Runs = Mapping[str, DigitRun]


def digit_panel(runs: Runs) -> Panel:
    """Choose a digit, a batch size and a precision; see the answer and the time."""
    images, chart = load_digits().images, digits.PredictionChart()

    def draw(digit: int, batch: int, precision: str) -> Picture:
        run = runs[precision]
        note = f"; a batch of {batch} takes {number(run.at(batch).latency_ms)} ms"
        return chart.picture(
            images[digit], np.array(run.logits[digit]), run.source, precision, note
        )

    digit, batch = slider("test image", range(SHOWN_DIGITS)), slider("batch size", BATCH_SIZES)
    return Panel(draw, digit=digit, batch=batch, precision=switch(list(runs)))


def batch_panel(runs: Runs) -> Panel:
    """Move a ring along the latency and throughput curves."""
    curves = speed.Curves({name: run.points for name, run in runs.items()}, speed.sources(runs))

    def draw(batch: int, precision: str) -> Picture:
        return curves.picture((precision, runs[precision].at(batch)))

    return Panel(draw, batch=slider("batch size", BATCH_SIZES, 64), precision=switch(list(runs)))


def precision_panel(runs: Runs) -> Panel:
    """Accuracy, time and size of each precision at one batch size."""
    bars = speed.PrecisionBars(runs)

    def draw(batch: int, precision: str) -> list[View]:
        return [bars.picture(batch, precision), speed.precision_table(runs, batch)]

    return Panel(
        draw,
        batch=slider("batch size", BATCH_SIZES, 256),
        precision=switch(list(runs), list(runs)[-1]),
    )


def percentile_panel(times_ms: Sequence[float], source: str) -> Panel:
    """Slide a percentile along a histogram of query times."""

    def draw(percent: float) -> Picture:
        marks = {"mean": float(np.mean(times_ms)), f"p{percent:g}": percentile(times_ms, percent)}
        title = f"{len(times_ms):,} runs of the same query"
        return charts.histogram(title, times_ms, "latency (ms)", marks, source, fit=False)

    return Panel(draw, percent=slider("percentile", (10, 50, 90, 95, 99, 99.9, 100), 99))


def routing_panel(choices: Mapping[str, Sequence[Profile]], seen: Sequence[Shapes]) -> Panel:
    """Ask for a shape, and see which profile takes it."""
    (name,) = seen[0]

    def draw(rows: int, columns: int, plan: str) -> list[View]:
        try:
            title = f"goes to profile {choose_profile(choices[plan], {name: (rows, columns)})}"
            why: list[View] = []
        except ShapeError as error:
            title, why = "is refused", [Note(str(error), "bad")]
        shapes = [shapes[name] for shapes in seen]
        return [
            diagrams.profile_map(
                f"{rows}x{columns} {title}", choices[plan], shapes, (rows, columns)
            ),
            *why,
        ]

    rows = slider("rows", (1, 2, 3, 16, 64, 128), 3)
    columns = slider("columns", (2, 4, 9, 32, 128, 256), 9)
    return Panel(draw, rows=rows, columns=columns, plan=switch(list(choices), upper=False))


def waste_panel(traffic: Sequence[Shapes]) -> Panel:
    """Allow more profiles, and see the waste fall."""
    shapes = [next(iter(request.values())) for request in traffic]
    groups = {k: least_waste_groups(traffic, k) for k in range(1, 6)}
    wasted = {k: sum(map(waste, found)) / len(traffic) for k, found in groups.items()}

    def draw(k: int) -> Picture:
        title = f"k = {k}: {number(wasted[k])} elements wasted a request"
        return diagrams.profile_map(title, [covering_profile(g) for g in groups[k]], shapes)

    return Panel(draw, k=slider("profiles", list(groups), 3))


def range_panel(values: Array) -> Panel:
    """Slide maxRange over real activations, trading clipping against rounding."""
    histogram = Histogram()
    histogram.add(values)
    cuts = sorted({float(f"{histogram.largest * n / 10:.2g}") for n in (*range(1, 13), 15, 20)})
    errors = {cut: split_error(values, cut) for cut in cuts}

    def draw(max_range: float) -> Picture:
        return quantization.trade_off(histogram, errors, max_range)

    return Panel(draw, max_range=slider("maxRange", cuts, cuts[3]))


def bits_panel(text: str) -> Panel:
    """Edit a hex scale, and see its bits decoded."""

    def draw(text: str) -> View:
        if not re.fullmatch(r"(0x)?[0-9a-f]{1,8}", text.strip().lower()):
            return Note("Type one to eight hex digits: 0 to 9 and a to f.", "warn")
        return quantization.bits(text.strip())

    return Panel(draw, text=text_box("hex", text))


def cache_panel(example: CalibrationCache, model: ModelSource | None = None) -> Panel:
    """Upload a cache to chart and audit it, against `model` if one is given."""

    def draw(files: Sequence[Any]) -> list[View]:
        name = files[-1]["name"] if files else "the example"
        try:
            cache = parse_cache(bytes(files[-1]["content"]), name) if files else example
        except FileError as error:
            return [Note(str(error), "bad")]
        kind = "ONNX Runtime's table" if cache.from_onnx_runtime else cache.header or "no header"
        found: list[View] = [Note(text, "warn") for text in audit(cache, model)]
        return [
            Note(f"{name}: {len(cache.hexes):,} tensors, {kind}"),
            quantization.cache_chart(f"Ranges in {name}", {name: cache.ranges}),
            *(found or [Note("The audit found nothing doubtful.", "good")]),
        ]

    return Panel(draw, files=upload("Upload a cache"))


def threshold_panel(histograms: Mapping[str, Histogram]) -> Panel:
    """Choose a tensor and a percentile, and see where the three methods cut."""

    def draw(tensor: str, percent: float) -> Picture:
        marks = {method: choose_range(histograms[tensor], method, percent) for method in METHODS}
        return quantization.thresholds(tensor, histograms[tensor], marks)

    names = list(histograms)
    tensor = slider("tensor", names, names[len(names) // 2])
    return Panel(
        draw, tensor=tensor, percent=slider("percentile", (99, 99.9, 99.99, 99.999), 99.99)
    )
