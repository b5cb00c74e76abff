"""What a study of a model found, and what follows from it."""

from dataclasses import dataclass, field

import onnx

from trtlab.engine.builder import Settings
from trtlab.engine.profiles import Profile
from trtlab.errors import UsageError
from trtlab.graph.describe import ModelInfo
from trtlab.measure.judge import Agreement
from trtlab.tune.search import Harm
from trtlab.tune.sweep import Point

WORTHWHILE = 1.03
"""A narrower precision must be this much faster to be chosen. Less is within the timing's noise."""


@dataclass(frozen=True)
class Budget:
    """What a deployment can afford. A precision must keep to all of these."""

    latency_ms: float | None = None
    """For the 99th percentile of a query, copies included."""
    error: float = 0.05
    """For the outputs' relative error against ONNX Runtime."""
    top1_drop_points: float = 0.5
    cosine: float | None = field(default=None, repr=False)
    """The least mean cosine between an embedding and the original's."""

    def __post_init__(self) -> None:
        limits = (self.latency_ms, self.error, self.top1_drop_points, self.cosine)
        if not all(x is None or x >= 0 for x in limits):
            raise UsageError("A budget must be a number, 0 or more.")
        if (self.cosine or 0) > 1:
            raise UsageError(f"A cosine is at most 1, not {self.cosine}.")

    def allows(self, found: Agreement, original_top1: float | None) -> bool:
        drop = 0.0 if found.top1 is None or original_top1 is None else original_top1 - found.top1
        return (
            found.error <= self.error
            and round(100 * drop, 6) <= self.top1_drop_points
            and (self.cosine is None or (found.cosine or 0) >= self.cosine)
        )


@dataclass(frozen=True)
class Trade:
    """Accuracy bought by keeping the most harmful layers in float, as measured on the CPU."""

    ranking: tuple[Harm, ...]
    steps: dict[int, Agreement]
    """By the number of layers kept."""
    kept: tuple[str, ...]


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
    changed: float | None = None
    cosine: float | None = None
    methods: dict[str, Agreement] = field(default_factory=dict)
    """Each calibration method with every layer quantized, the chosen one first."""
    trade: Trade | None = None
    graph: onnx.ModelProto | None = field(default=None, repr=False)

    @property
    def kept(self) -> tuple[str, ...]:
        """The layers that the search kept in float."""
        return self.trade.kept if self.trade else ()

    def record(self, found: Agreement, source: str) -> None:
        self.error, self.changed, self.cosine = found.error, found.changed, found.cosine
        self.top1, self.measured_by = found.top1, source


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
    """The widest precision first."""

    def accurate(self, row: Row) -> bool:
        if row.failure or row.error is None:
            return False
        found = Agreement(row.error, row.changed, row.cosine, row.top1)
        return self.budget.allows(found, self.reference_top1)

    def fastest(self, row: Row) -> Point | None:
        """A precision's highest throughput within the latency budget."""
        limit = self.budget.latency_ms
        allowed = [point for point in row.points if limit is None or point.p99_ms <= limit]
        return max(allowed, key=lambda point: point.samples_per_s, default=None)

    @property
    def choice(self) -> tuple[Row, Point] | None:
        """The highest measured throughput within every budget. A near tie goes to the wider."""
        best = None
        for row in filter(self.accurate, self.rows):
            point = self.fastest(row)
            if point and (not best or point.samples_per_s > WORTHWHILE * best[1].samples_per_s):
                best = row, point
        return best

    @property
    def candidate(self) -> Row | None:
        """The recommended row or, if no engine ran, the narrowest that is accurate enough."""
        if any(row.points for row in self.rows):
            return self.choice[0] if self.choice else None
        accurate = list(filter(self.accurate, reversed(self.rows)))
        return next(iter([row for row in accurate if row.plan_bytes] or accurate), None)

    @property
    def graph(self) -> onnx.ModelProto | None:
        """The candidate's model, exactly as it was measured."""
        return self.candidate.graph if self.candidate else None
