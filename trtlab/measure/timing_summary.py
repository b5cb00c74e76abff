"""Format a Timing as text, with the layout of trtexec's performance summary."""

from collections.abc import Sequence

from trtlab.files.text import shape_text
from trtlab.measure.statistics import percentile
from trtlab.measure.timing import Timing
from trtlab.measure.trtexec_logs import TITLES

PERCENTS = (90, 95, 99)


def percentiles(timing: Timing, stage: str, percents: Sequence[float]) -> dict[float, float]:
    """Return a stage's time in ms at each of the given percentiles."""
    values = [getattr(query, stage) for query in timing.queries]
    return {percent: percentile(values, percent) for percent in percents}


def format_timing(timing: Timing, percents: Sequence[float] = PERCENTS) -> str:
    """Return a Timing as text, with the layout of trtexec's performance summary."""
    lines = [timing.source]
    lines += [f"Input inference shape: {n}={shape_text(s)}" for n, s in timing.shapes.items()]
    for title, on in (("Data transfers", timing.transfers), ("CUDA Graph", timing.cuda_graph)):
        lines.append(f"{title}: {'Enabled' if on else 'Disabled'}")
    lines += ["=== Performance summary ===", f"Throughput: {timing.throughput_qps:.6g} qps"]
    for stage, title in TITLES.items():
        s = timing.summary(stage)
        values = {"min": s.min, "max": s.max, "mean": s.mean, "median": s.median}
        values |= {
            f"percentile({p:g}%)": ms for p, ms in percentiles(timing, stage, percents).items()
        }
        lines.append(f"{title}: " + ", ".join(f"{n} = {v:.4g} ms" for n, v in values.items()))
    query_ms, batch = timing.summary("latency").median, timing.batch_size
    lines.append(
        f"{len(timing.queries):,} queries of batch {batch} on profile {timing.profile}: "
        f"{query_ms:.4g} ms per query, {query_ms / batch:.4g} ms per sample, "
        f"{timing.throughput_qps * batch:,.0f} samples per second"
    )
    return "\n".join(lines)
