"""Convert a model, build its engine, and check the result before a plan is saved.

`trtlab build`, `bench --onnx`, `report`, `study_model` and `to_fp16` all use this pipeline.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import onnx

from trtlab.builder.build import build
from trtlab.builder.job import Watcher
from trtlab.builder.profiles import Profile, ValueRange
from trtlab.builder.request import Settings
from trtlab.errors import DataError, TrtlabError, UsageError
from trtlab.graph.describe import describe
from trtlab.graph.editing import checked
from trtlab.graph.fp16 import Fp16Converter, Kept, kept_by_reason, kept_in_fp32
from trtlab.graph.precision import precisions_in
from trtlab.graph.qdq import Int8Converter, without_qdq
from trtlab.graph.reference import Reference
from trtlab.machine.needs import needs_to_run, why_unmet
from trtlab.measure.evaluator import Agreement, Evaluator
from trtlab.quant.precisions import FP16, INT8, joined
from trtlab.runtime.runner import Runner
from trtlab.tune.budget import Budget, Verdict
from trtlab.tune.check_data import Probes, SampleSet
from trtlab.tune.fp16_search import fp16_search, overflows
from trtlab.tune.int8_search import Ranges, int8_search, ranges_by_method
from trtlab.tune.results import Basis, Row, Tradeoff
from trtlab.tune.search import Search

_MAX_BUILDS = 5
"""The most builds in one search. An engine can fail an accuracy limit that the CPU met."""
_PROBE_FACTOR = 5
"""Multiplies the default error limit for generated inputs, which only detect a broken graph."""

_Finish = Callable[[onnx.ModelProto], onnx.ModelProto]


def _check_reference(model: onnx.ModelProto, reference: onnx.ModelProto) -> None:
    if precisions_in(reference):
        raise UsageError("The reference model must be FP32. Give the original, unconverted model.")
    ours, theirs = (
        ([(s.name, s.dtype) for s in info.inputs], [s.name for s in info.outputs])
        for info in (describe(model), describe(reference))
    )
    if ours != theirs:
        raise UsageError(
            "The reference must have the same inputs, input types and outputs as the model. "
            f"The model has {ours}, and the reference has {theirs}."
        )


@dataclass
class Pipeline:
    """Converts one model to FP16 or INT8, and checks the accuracy of the result.

    `check`, `fp16` and `int8` each return a Row, which holds the results for one precision. With a
    GPU and `profiles`, an engine is built and checked. Otherwise the graph is checked on the CPU.
    Without `samples`, generated inputs are used. `reference` is the FP32 original of a model that
    is already FP16 or quantized. Nodes in `keep_float` are never converted. If `must_build` is
    false, a graph that TensorRT can't build is checked on the CPU.
    """

    model: onnx.ModelProto
    profiles: Sequence[Profile] = ()
    samples: SampleSet | None = None
    reference: onnx.ModelProto | None = None
    keep_float: Collection[str] = ()
    budget: Budget = field(default_factory=Budget)
    settings: Settings = field(default_factory=Settings)
    watch: Watcher | None = None
    cache: bool = True
    must_build: bool = True

    def __post_init__(self) -> None:
        if self.reference is not None:
            if self.samples is None:
                raise UsageError(
                    "Comparing with a reference model needs data. Add --data (`data=` in Python)."
                )
            _check_reference(self.model, self.reference)
        self._original = self.reference or self.model
        self._precisions = precisions_in(self.model)
        self._quantized = any(precision.quantized for precision in self._precisions)
        self._evaluators: dict[tuple[int, int], Evaluator] = {}
        self._fp16_searches: dict[Evaluator, Search] = {}

    # Evaluators and limits

    @functools.cached_property
    def _probes(self) -> Probes:
        return Probes(self._original, next(iter(self.profiles), None))

    def _evaluator(self, start: int, stop: int) -> Evaluator:
        assert self.samples
        if (start, stop) not in self._evaluators:
            evaluator = self._evaluators[start, stop] = self.samples.evaluator(
                self._original, start, stop
            )
            if self.budget.cosine is not None and evaluator(None).cosine is None:
                raise DataError(
                    "A cosine similarity limit needs the first output to be a vector per sample."
                )
        return self._evaluators[start, stop]

    @property
    def guide(self) -> Evaluator | None:
        """The Evaluator that is used to choose which layers to keep in float.

        It uses the calibration samples or, if there are no samples, generated inputs.
        """
        return self._evaluator(0, self.samples.guiding) if self.samples else self._probes.evaluator

    @property
    def held_out(self) -> Evaluator | None:
        """The Evaluator for the final check, or None if no samples are left for it.

        Its samples were not used to calibrate, or to choose the layers to keep in float.
        """
        if self.samples and self.samples.count > self.samples.guiding:
            return self._evaluator(self.samples.guiding, self.samples.count)
        return None

    def _limit(self, quantized: bool) -> float:
        unscaled = self.samples or self.budget.error is not None
        return self.budget.error_limit(quantized) * (1 if unscaled else _PROBE_FACTOR)

    def _meets(self, found: Agreement, limit: float) -> bool:
        """Return whether the accuracy `found` is good enough to keep no more layers in float.

        A margin is added to the measured error, since other samples may give a larger one.
        """
        margin = found.margin if self.samples else 0
        return not self.budget.verdict(replace(found, error=found.error + margin), limit).missed

    # Building and checking

    def build(self, row: Row) -> None:
        """Build the model `row.graph`, and store its plan in `row.plan`, unless one is there."""
        if row.plan is None and row.graph is not None:
            row.plan = build(
                row.graph,
                profiles=self.profiles,
                settings=self.settings,
                cache=self.cache,
                watch=self.watch,
            )

    @contextmanager
    def _measuring(
        self, row: Row, graph: onnx.ModelProto
    ) -> Iterator[Callable[[Evaluator], Agreement]]:
        """Set `row.graph`, and yield a function that measures that graph's accuracy.

        The function runs a TensorRT engine if possible, and otherwise ONNX Runtime on the CPU.
        """
        row.graph, row.plan, row.converted = graph, None, graph is not self.model
        profile, runner = (self.samples or self._probes).profile, None
        try:
            if profile and not any(map(why_unmet, needs_to_run(row.precision))):
                self.build(row)
                runner = row.plan and Runner(row.plan, dla_core=self.settings.dla_core)
        except TrtlabError:
            if self.must_build:
                raise
        row.engine_checked = runner is not None
        if runner and profile:
            spans = [span for span in profile.values() if not isinstance(span, ValueRange)]
            min_batch = min((span.min[0] if span.min else 0 for span in spans), default=0)
            row.measured_by = runner.source
            with runner:
                yield lambda evaluator: evaluator(runner, min_batch)
        else:
            run = None if graph is self._original else Reference(graph)
            row.measured_by = run.source if run else Reference.source
            yield lambda evaluator: evaluator(run)

    def _record(self, row: Row, found: Agreement, basis: Basis) -> None:
        """Store the measured accuracy `found` in `row`, with whether it meets the budget.

        `basis` says which data it was measured on. If there is no FP32 original to compare with,
        the check only shows whether the engine matches the graph that it was built from.
        """
        if self._precisions and self.reference is None:
            row.found, row.basis = Agreement(found.error), Basis.OWN_GRAPH
            row.verdict = Verdict(Budget().verdict(row.found, row.limit).missed)
            return
        verdict = self.budget.verdict(found, row.limit)
        if not self.samples:
            basis, verdict = Basis.PROBES, Verdict(verdict.missed)
        elif basis is Basis.GUIDING and not verdict.missed:  # a pass needs held-out samples
            verdict = Verdict(needed=max(verdict.needed, found.count))
        row.found, row.basis, row.verdict = found, basis, verdict

    def check(self, graph: onnx.ModelProto, held_out: bool = False) -> Row:
        """Check the accuracy of a graph without converting it, and return the results.

        With `held_out`, the samples that were used to calibrate are left out, if there are others.
        """
        precisions = self._precisions if graph is self.model else precisions_in(graph)
        row = Row(joined(precisions), graph is not self.model, graph=graph)
        row.limit = self._limit(any(precision.quantized for precision in precisions))
        evaluator = self.held_out if held_out else None
        evaluator = evaluator or (
            self._evaluator(0, self.samples.count) if self.samples else self.guide
        )
        if evaluator is None:
            row.notes.append(f"Nothing was checked. {self._probes.problem}")
            return row
        with self._measuring(row, graph) as measure:
            self._record(row, measure(evaluator), Basis.HELD_OUT)
        return row if precisions else self._with_tf32_note(row)

    def _with_tf32_note(self, row: Row) -> Row:
        """Add a note about TF32 to an FP32 model's results, if its engine failed the check."""
        if row.verdict.missed and row.engine_checked and self.settings.tf32:
            row.notes.append(
                "Even the FP32 engine is over the limit. By default it multiplies in TF32, which "
                "has no more digits than FP16. Add --noTF32 to `build`, or raise --maxError. "
                "In Python, use `Settings(tf32=False)`, or raise the `error` of the `Budget`."
            )
        return row

    def _search(
        self, row: Row, search: Search, finish: _Finish, held_out: Evaluator | None
    ) -> bool:
        """Keep the most sensitive layers in float until the limits are met, then check the result.

        Returns whether the limits were met on the samples that were used to choose those layers.
        """
        meets = functools.partial(self._meets, limit=row.limit)
        count = search.fewest_to_keep(meets)
        for builds_left in reversed(range(_MAX_BUILDS)):
            with self._measuring(row, finish(search.graph(count or 0))) as measure:
                found = measure(search.evaluator)
                if count is not None and builds_left and not meets(found):
                    goal = row.limit / max(found.error, row.limit, 1e-30)
                    if more := search.more_to_keep(count, goal if builds_left > 1 else 0):
                        count = more
                        continue
                self._record(row, found, Basis.GUIDING)
                guided = replace(row)
                if held_out:
                    self._record(row, measure(held_out), Basis.HELD_OUT)
                if (
                    guided.verdict.missed and not row.verdict.missed
                ):  # a failure on either set counts
                    self._record(row, found, Basis.GUIDING)
                break
        if len(search.results) > 1:
            steps = {len(search.kept(n)): found for n, found in sorted(search.results.items())}
            passing = frozenset(n for n, found in steps.items() if meets(found))
            row.trade = Tradeoff(
                tuple(search.ranking), steps, tuple(search.kept(count or 0)), passing
            )
        return not guided.verdict.missed

    def _search_and_check(
        self, row: Row, prepare: Callable[[Evaluator], tuple[Search, _Finish]]
    ) -> Row:
        """Choose the layers to keep in float using some samples, and check on the others.

        If only that last check fails, or an FP16 node overflows on those other samples, the layers
        are chosen again using all the samples.
        """
        assert self.guide
        passed = self._search(row, *prepare(self.guide), self.held_out)
        if passed and (row.verdict.missed or self._overflows_when_held_out(row)):
            assert self.samples
            first, start = replace(row), self.samples.guiding
            self._search(row, *prepare(self._evaluator(start, start + self.samples.count)), None)
            return first if row.verdict.missed and first.verdict.missed else row
        return row

    def _overflows_when_held_out(self, row: Row) -> bool:
        """Return whether a node that may be FP16 exceeds FP16's range on the held-out samples.

        Correct outputs don't rule that out. One engine may compute those nodes in a fused FP32
        kernel, where another engine of the same graph overflows.
        """
        if self.held_out is None or row.graph is None or FP16 not in precisions_in(row.graph):
            return False
        converter = self._fp16_converter
        large = overflows(converter, self.held_out.samples, headroom=1)
        return not large.keys().isdisjoint(converter.convertible)

    # The conversions

    @functools.cached_property
    def _fp16_converter(self) -> Fp16Converter:
        converter = Fp16Converter(self.model, self.keep_float)
        if self.reference is None and self._precisions and not self._quantized:
            # A graph that is partly FP16 may already overflow, so compare with its FP32 version.
            self._original = converter.in_fp32()
        if not self.samples:
            converter.keep(overflows(converter, self._probes.feeds))
        return converter

    def _fp16_search(self, evaluator: Evaluator) -> Search:
        if evaluator not in self._fp16_searches:
            if self.samples:
                self._fp16_converter.keep(overflows(self._fp16_converter, evaluator.samples))
            self._fp16_searches[evaluator] = fp16_search(self._fp16_converter, evaluator)
        return self._fp16_searches[evaluator]

    def _unsafe_in_fp16(self, evaluator: Evaluator | None = None) -> Kept:
        """Return the nodes that must stay in FP32 for an FP16 model to be accurate, with reasons.

        They are found on the CPU. An INT8 model keeps the same nodes in FP32.
        """
        converter = self._fp16_converter
        if (evaluator := evaluator or self.guide) is None:
            return converter.kept
        search = self._fp16_search(evaluator)
        count = search.fewest_to_keep(functools.partial(self._meets, limit=self._limit(False)))
        return kept_in_fp32(search.graph(count or 0)) or {}

    def fp16(self) -> Row:
        """Convert the model to FP16, except for the nodes that are unsafe in it, and check it."""

        def finish(graph: onnx.ModelProto) -> onnx.ModelProto:
            return checked(graph, self.model, "converted to FP16")

        if self._quantized:
            # With Q/DQ nodes, a tiny rounding error can change a value by a whole quantization
            # step. So the search runs on the graph without them.
            converter = Fp16Converter(self.model, self.keep_float)
            unquantized = replace(self, model=without_qdq(self.model), reference=None)
            return self.check(
                finish(converter.convert(unquantized._unsafe_in_fp16())), held_out=True
            )
        converter = self._fp16_converter
        if self.guide is None:
            row = replace(self.check(finish(converter.convert())), precision=FP16.name)
        else:
            row = Row(FP16.name, limit=self._limit(False))
            row = self._search_and_check(
                row, lambda evaluator: (self._fp16_search(evaluator), finish)
            )
        if row.graph and not precisions_in(row.graph):
            reasons = "; ".join(kept_by_reason(row.graph)) or "no node has an FP16 form"
            row.notes.append(f"The graph is FP32, since no node can run in FP16: {reasons}.")
            row.is_option = False
            return self._with_tf32_note(row)
        return row

    def int8(self, ranges: Ranges | None = None, half: bool = True) -> Row:
        """Quantize the model with `ranges`, or with the best calibration method, and check it.

        If `half` is true, the other layers are converted to FP16. With neither ranges nor samples,
        the ranges come from generated inputs, and the result is useful only for timing.
        """
        converter = Int8Converter(self.model, self.keep_float)
        if not self.samples:  # probes say nothing about ranges, so only FP16 can be checked
            used = ranges
            if used is None:
                used = ranges_by_method(self.model, converter, self._probes.feeds[:1])["minmax"]
            graph = converter.convert(used, converter.usable(used))
            graph = checked(graph, self.model, "quantized")
            if ranges is None:
                graph = Fp16Converter(graph).convert(self._unsafe_in_fp16())
            row = replace(self, model=graph).fp16() if half and ranges else Row("", graph=graph)
            return replace(row, precision=INT8.name, converted=True, is_option=ranges is not None)
        row = Row(INT8.name, limit=self._limit(True))
        if ranges is None:
            choices = ranges_by_method(self.model, converter, self.samples.calibration)
        else:
            choices = {"": ranges}

        def prepare(evaluator: Evaluator) -> tuple[Search, _Finish]:
            searches = {name: int8_search(converter, r, evaluator) for name, r in choices.items()}
            tried = [(name, search.measure(0)) for name, search in searches.items()]
            tried.sort(key=lambda pair: (not self._meets(pair[1], row.limit), pair[1].error))
            row.methods = dict(tried) if ranges is None else {}
            unsafe = self._unsafe_in_fp16(evaluator) if half else {}

            def finish(graph: onnx.ModelProto) -> onnx.ModelProto:
                graph = Fp16Converter(graph, self.keep_float).convert(unsafe) if half else graph
                return checked(graph, self.model, "quantized")

            return searches[tried[0][0]], finish

        return self._search_and_check(row, prepare)
