"""The whole study of one model: each precision built, checked, timed and judged."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import onnx

from trtlab.engine.build import Settings, Watcher, resolve_profiles
from trtlab.engine.capabilities import why_unmet
from trtlab.engine.editions import live_source
from trtlab.engine.parse import refusals
from trtlab.engine.profiles import Profile, ShapeRange, Shapes
from trtlab.engine.runner import Runner
from trtlab.engine.store import build
from trtlab.files.arrays import Array, Feed
from trtlab.files.errors import DataError, ModelError, TrtlabError, UsageError
from trtlab.files.text import shape_text
from trtlab.graph.describe import ModelInfo, describe, precisions_in
from trtlab.graph.feeds import Inputs, count_samples, fit_samples, fixed_batch, random_feed
from trtlab.graph.fp16 import to_fp16
from trtlab.graph.load import ModelSource, load_model
from trtlab.graph.qdq import to_qdq
from trtlab.graph.reference import Reference
from trtlab.measure.accuracy import score
from trtlab.measure.comparison import relative_error
from trtlab.study.calibration import calibrate
from trtlab.study.digits import PRECISIONS, needs_of
from trtlab.study.sweeps import Point, sweep

MOST_CALIBRATED, MOST_JUDGED = 500, 2000


@dataclass(frozen=True)
class Budget:
    latency_ms: float | None = None
    """For the 99th percentile of a query, copies included."""
    error: float = 0.05
    """For the outputs' relative error against ONNX Runtime."""
    top1_drop_points: float = 0.5

    def __post_init__(self) -> None:
        if not all(
            x is None or x >= 0 for x in (self.latency_ms, self.error, self.top1_drop_points)
        ):
            raise UsageError("A budget must be a number, 0 or more.")


@dataclass
class Row:
    """One precision. What wasn't measured is None."""

    precision: str
    converted: bool = False
    failure: str | None = None
    notes: list[str] = field(default_factory=list)
    plan_bytes: int | None = None
    error: float | None = None
    top1: float | None = None
    measured_by: str | None = None
    points: tuple[Point, ...] = ()


@dataclass
class Report:
    info: ModelInfo
    profile: Profile
    budget: Budget
    settings: Settings
    source: str = "no TensorRT"
    notes: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    calibration_samples: int = 0
    reference_top1: float | None = None
    rows: list[Row] = field(default_factory=list)

    def accurate(self, row: Row) -> bool:
        if row.failure or row.error is None or not row.error <= self.budget.error:
            return False
        if row.top1 is None or self.reference_top1 is None:
            return True
        return round(100 * (self.reference_top1 - row.top1), 6) <= self.budget.top1_drop_points

    @property
    def choice(self) -> tuple[Row, Point] | None:
        """The highest measured throughput within every budget."""
        limit = self.budget.latency_ms
        allowed = [
            (row, point)
            for row in filter(self.accurate, self.rows)
            for point in row.points
            if limit is None or point.p99_ms <= limit
        ]
        return max(allowed, key=lambda pair: pair[1].samples_per_s, default=None)


@dataclass(frozen=True)
class _Samples:
    calibration: Feed
    judged: Feed
    labels: Array | None
    real: bool


def _batch_range(info: ModelInfo, exact: Profile) -> Profile:
    """From one sample up to the given shapes, if the first axis is a batch axis that can vary."""
    firsts = {span.max[:1] for span in exact.values()}
    if fixed_batch(info.inputs) is not None or len(firsts) != 1 or firsts == {()}:
        return exact
    return {name: ShapeRange((1, *s.max[1:]), s.max, s.max) for name, s in exact.items()}


def _batch_sizes(profile: Profile) -> list[int]:
    span = next(iter(profile.values()))
    low, high = span.min[0], span.max[0]
    return sorted({*(2**n for n in range(high.bit_length()) if 2**n >= low), high})


def _prepare(report: Report, data: Inputs | None, labels: Array | None) -> _Samples:
    shapes = {name: span.max for name, span in report.profile.items()}
    if not shapes or len({shape[:1] for shape in shapes.values()}) != 1 or () in shapes.values():
        raise ModelError(
            "The report needs inputs that share a first axis, to count samples along. "
            "`trtlab build` and `trtlab bench` take this model as it is."
        )
    if data is None:
        if labels is not None:
            raise DataError("Labels were given without the data that they label.")
        report.notes.append(
            "No data was given: the inputs are random, and INT8's accuracy unknown."
        )
        feed = random_feed(report.info.inputs, shapes)
        return _Samples(feed, feed, None, real=False)
    feed = fit_samples(data, report.info.inputs)
    count = count_samples(feed)
    for name, array in feed.items():
        if array.shape[1:] != shapes[name][1:]:
            raise DataError(
                f"Each sample of {name} is {shape_text(array.shape[1:])}, but the shapes ask for "
                f"{shape_text(shapes[name][1:])}. Make them agree."
            )
    if count < 2:
        raise DataError("The report needs at least two samples: half calibrate, and half judge.")
    if labels is not None and labels.shape != (count,):
        raise DataError(f"There are {count:,} samples, but {shape_text(labels.shape)} labels.")
    cut = report.calibration_samples = min(count // 2, MOST_CALIBRATED)
    judged = slice(cut, cut + MOST_JUDGED)
    report.notes.append(
        f"The first {cut:,} samples calibrate INT8, and the next "
        f"{min(count - cut, MOST_JUDGED):,} judge every precision."
    )
    return _Samples(
        {name: array[:cut] for name, array in feed.items()},
        {name: array[judged] for name, array in feed.items()},
        None if labels is None else labels[judged],
        real=True,
    )


@dataclass
class _Study:
    report: Report
    model: onnx.ModelProto
    samples: _Samples
    watch: Watcher | None
    expected: Feed | None = None

    @property
    def batch(self) -> int:
        return _batch_sizes(self.report.profile)[-1]

    def run_reference(self) -> None:
        try:
            self.expected = Reference(self.model).run_all(self.samples.judged, min(self.batch, 50))
        except ModelError as error:
            self.report.notes.append(f"There is nothing to check an engine against. {error}")
        if self.expected and self.samples.labels is not None:
            logits = next(iter(self.expected.values()))
            self.report.reference_top1 = score(logits, self.samples.labels).top1

    def convert(self, precision: str) -> onnx.ModelProto:
        if precision == "fp32" or precisions_in(self.model):
            return self.model
        if precision == "fp16":
            return to_fp16(self.model)
        return to_qdq(self.model, calibrate(self.model, self.samples.calibration).ranges)

    def judge(self, row: Row, outputs: Feed, source: str) -> None:
        if self.expected is None or (row.precision == "int8" and not self.samples.real):
            return
        row.error = max(relative_error(outputs[n], values) for n, values in self.expected.items())
        row.measured_by = source
        if self.samples.labels is not None:
            row.top1 = score(outputs[next(iter(self.expected))], self.samples.labels).top1

    def fill(self, row: Row) -> None:
        graph = self.convert(row.precision)
        row.converted = graph is not self.model
        runs_here = not any(map(why_unmet, needs_of(row.precision)))
        if not runs_here and row.precision == "int8" and row.converted:
            outputs = Reference(graph).run_all(self.samples.judged, min(self.batch, 50))
            self.judge(row, outputs, f"{Reference.source}, on the Q/DQ graph")
        if why_unmet("builder"):
            return
        report = self.report
        plan = build(graph, profiles=[report.profile], settings=report.settings, watch=self.watch)
        row.plan_bytes = len(plan.data)
        if runs_here:
            with Runner(plan) as runner:
                self.judge(row, runner.run_all(self.samples.judged, self.batch), runner.source)
                row.points = sweep(runner, self.samples.judged, _batch_sizes(report.profile), 0.1)


def study_model(
    model: ModelSource,
    shapes: Shapes | None = None,
    data: Inputs | None = None,
    labels: Array | None = None,
    *,
    budget: Budget | None = None,
    settings: Settings | None = None,
    watch: Watcher | None = None,
    say: Callable[[str], object] = lambda _: None,
) -> Report:
    """Study a model. `shapes` gives each dynamic input at the largest batch worth trying."""
    loaded = load_model(model)
    info = describe(loaded)
    profile = _batch_range(info, resolve_profiles(loaded, shapes, ())[0])
    report = Report(info, profile, budget or Budget(), settings or Settings())
    study = _Study(report, loaded, _prepare(report, data, labels), watch)
    if reason := why_unmet("builder"):
        report.notes.append(f"No engine was built. {reason}")
    else:
        report.source = live_source()
        report.refused = [refusal.reason for refusal in refusals(loaded)]
    if reason := why_unmet("gpu"):
        report.notes.append(f"No engine was run, so nothing is timed or recommended. {reason}")
    study.run_reference()
    if own := precisions_in(loaded):
        report.notes.append("The model sets its own precision, so it is studied only as it is.")
    for precision in [max(own)] if own else PRECISIONS:
        say(f"Studying {precision.upper()}")
        report.rows.append(row := Row(precision))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                study.fill(row)
            except TrtlabError as error:
                row.failure = str(error)
        row.notes = list(dict.fromkeys(str(w.message) for w in caught if w.category is UserWarning))
    return report
