"""The whole study of one model: each precision made accurate, built, checked and timed."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import onnx

from trtlab.engine.build import Watcher, resolve_profiles
from trtlab.engine.builder import Settings
from trtlab.engine.capabilities import needs_of, why_unmet
from trtlab.engine.editions import live_source
from trtlab.engine.parse import refusals
from trtlab.engine.plan_cache import build
from trtlab.engine.profiles import Profile, ShapeRange, Shapes
from trtlab.engine.runner import Runner
from trtlab.errors import DataError, ModelError, TrtlabError, UnavailableError
from trtlab.files.arrays import Array
from trtlab.graph.batching import Data, count_samples, fixed_batch
from trtlab.graph.describe import ModelInfo, describe
from trtlab.graph.fp16 import HalfConverter, Kept, kept_in_fp32
from trtlab.graph.load import ModelSource, load_model
from trtlab.graph.reference import Reference
from trtlab.graph.surgery import checked
from trtlab.measure.judge import Agreement, Judge
from trtlab.quant.precisions import CONVERTIBLE, FP16, FP32
from trtlab.tune.findings import Budget, Report, Row, Trade
from trtlab.tune.half import half_search
from trtlab.tune.int8 import int8_searches
from trtlab.tune.samples import Draw, draw
from trtlab.tune.search import Search
from trtlab.tune.sweep import sweep

_MOST_BUILDS = 4
"""For one precision. An engine rounds a little unlike the CPU, so it can miss what the CPU met."""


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


@dataclass
class _Study:
    report: Report
    model: onnx.ModelProto
    samples: Draw
    watch: Watcher | None
    judge: Judge | None = None
    unsafe: Kept = field(default_factory=dict)
    """What FP16 had to keep in FP32. The float layers of the INT8 graph keep it too."""

    def run_reference(self) -> None:
        report, samples = self.report, self.samples
        size = min(_batch_sizes(report.profile)[-1], 16)
        try:
            self.judge = Judge(self.model, samples.judged, samples.labels, size)
        except ModelError as error:
            report.notes.append(f"There is nothing to check an engine against. {error}")
            return
        own = self.judge.own
        report.reference_top1 = own.top1
        if report.budget.cosine is not None and own.cosine is None:
            raise DataError("A cosine needs a first output with a vector for each sample or token.")
        if samples.real:
            report.notes.append(
                f"Drawn at random from the whole set, {report.calibration_samples:,} samples "
                f"calibrate, and {self.judge.count:,} others judge every precision."
            )
        if own.top1 is not None and own.top1 < 0.2:
            report.notes.append(
                f"The original model's Top-1 is only {own.top1:.1%}. Check that the labels count "
                "the classes as it does, and that the data is prepared as in its training."
            )

    def meets(self, found: Agreement) -> bool:
        return self.report.budget.allows(found, self.report.reference_top1)

    def measure(self, row: Row, graph: onnx.ModelProto, judged: bool = True) -> None:
        """Judge a graph on the GPU if it can run there, and otherwise on the CPU."""
        report, judge = self.report, self.judge if judged else None
        row.graph, row.converted = graph, graph is not self.model
        runs_here = not any(map(why_unmet, needs_of(row.precision)))
        # A narrow graph compared with itself would only look perfect.
        if judge and not runs_here and (row.converted or row.precision == FP32.name):
            reference = Reference(graph)
            row.record(judge(reference) if row.converted else judge.own, reference.source)
        if why_unmet("builder"):
            return
        try:
            plan = build(
                graph, profiles=[report.profile], settings=report.settings, watch=self.watch
            )
        except UnavailableError as error:
            warnings.warn(str(error), stacklevel=1)
            return
        row.plan_bytes = len(plan.data)
        if runs_here:
            with Runner(plan) as runner:
                if judge:
                    row.record(judge(runner), runner.source)
                row.points = sweep(runner, self.samples.judged, _batch_sizes(report.profile), 0.1)

    def settle(
        self, row: Row, search: Search, finish: Callable[[onnx.ModelProto], onnx.ModelProto]
    ) -> None:
        """Keep the worst layers in float until the budget is met, by the engine if one runs."""
        count = search.fewest(self.meets)
        for attempt in range(_MOST_BUILDS):
            # If only keeping every layer would do, this precision is shown as it is.
            hopeless = count is None or (count and count == len(search.ranking))
            if hopeless and attempt:
                break
            chosen = 0 if hopeless else count or 0
            graph = finish(search.graph(chosen))
            self.measure(row, checked(graph, self.model, f"converted to {row.precision.upper()}"))
            if hopeless or self.report.accurate(row) or attempt == _MOST_BUILDS - 1:
                break
            if (
                row.points
                and (row.error or 0) > 3 * (expected := search.trial(chosen).error) + 0.01
            ):
                message = (
                    f"The engine is far from its graph, whose error on the CPU is {expected:.2g}."
                )
                warnings.warn(f"{message} Try another edition of TensorRT.", stacklevel=1)
                break
            count = search.fewest(self.meets, at_least=chosen + 2**attempt)
        if len(search.trials) > 1:
            steps = {len(search.kept(n)): found for n, found in sorted(search.trials.items())}
            row.trade = Trade(tuple(search.ranking), steps, tuple(search.kept(chosen)))

    def study_fp16(self, row: Row) -> None:
        converter = HalfConverter(self.model)
        if self.judge is None:
            return self.measure(row, converter.convert())
        search = half_search(converter, self.samples.calibration, self.judge)
        self.unsafe = converter.kept
        self.settle(row, search, lambda graph: graph)
        self.unsafe = kept_in_fp32(row.graph or self.model) or {}

    def study_int8(self, row: Row) -> None:
        if self.judge is None:
            raise ModelError(
                "INT8 needs ranges, and ONNX Runtime can't run the model to find them."
            )

        def finish(quantized: onnx.ModelProto) -> onnx.ModelProto:
            return HalfConverter(quantized).convert(self.unsafe)

        searches = int8_searches(self.model, self.samples.calibration, self.judge)
        if not self.samples.real:
            return self.measure(row, finish(next(iter(searches.values())).graph(0)), judged=False)
        tried = {method: search.trial(0) for method, search in searches.items()}
        row.methods = dict(sorted(tried.items(), key=lambda p: (not self.meets(p[1]), p[1].error)))
        self.settle(row, searches[next(iter(row.methods))], finish)

    def fill(self, row: Row) -> None:
        if row.precision == self.report.info.precision:
            self.measure(row, self.model)
        elif row.precision == FP16.name:
            self.study_fp16(row)
        else:
            self.study_int8(row)


def study_model(
    model: ModelSource,
    shapes: Shapes | None = None,
    data: Data | None = None,
    labels: Array | None = None,
    *,
    budget: Budget | None = None,
    settings: Settings | None = None,
    watch: Watcher | None = None,
    say: Callable[[str], object] = lambda _: None,
) -> Report:
    """Make a model accurate enough in FP32, FP16 and INT8, and time each if there is a GPU.

    `shapes` gives each dynamic input at the largest batch worth trying. `data` has samples along
    its first axis, and `labels` a class for each. The report's `choice` is the fastest precision
    and batch size within the `budget`, and its `graph` is the model to build.

    Data that doesn't fit raises a TrtlabError. A precision that fails says why in its row.
    """
    loaded = load_model(model)
    info = describe(loaded)
    profile = _batch_range(info, resolve_profiles(loaded, shapes, ())[0])
    report = Report(info, profile, budget or Budget(), settings or Settings())
    samples = draw(info.inputs, {name: span.max for name, span in profile.items()}, data, labels)
    study = _Study(report, loaded, samples, watch)
    if samples.real:
        report.calibration_samples = count_samples(samples.calibration)
    else:
        report.notes.append(
            "No data was given: the inputs are random, and INT8's accuracy unknown."
        )
    if reason := why_unmet("builder"):
        report.notes.append(f"No engine was built. {reason}")
    else:
        report.source = live_source()
        report.refused = [refusal.reason for refusal in refusals(loaded)]
    if reason := why_unmet("gpu"):
        report.notes.append(f"No engine was run, so nothing is timed or recommended. {reason}")
    study.run_reference()
    precisions = [precision.name for precision in CONVERTIBLE]
    if info.precision != FP32.name:
        report.notes.append(
            "The model sets its own precision, so it is studied only as it is. Its engine is "
            "compared with this graph: what the precision cost can't be told without the FP32 one."
        )
        precisions = [info.precision]
    for precision in precisions:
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
