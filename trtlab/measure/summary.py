"""A timing as text, laid out like trtexec's own summary."""

from trtlab.files.text import shape_text
from trtlab.measure.logs import TITLES
from trtlab.measure.timing import Timing


def format_timing(timing: Timing) -> str:
    lines = [timing.source]
    lines += [f"Input inference shape: {n}={shape_text(s)}" for n, s in timing.shapes.items()]
    lines += ["=== Performance summary ===", f"Throughput: {timing.throughput_qps:.6g} qps"]
    for stage, title in TITLES.items():
        s = timing.summary(stage)
        values = {"min": s.min, "max": s.max, "mean": s.mean, "median": s.median}
        values |= {"percentile(90%)": s.p90, "percentile(95%)": s.p95, "percentile(99%)": s.p99}
        lines.append(f"{title}: " + ", ".join(f"{n} = {v:.4g} ms" for n, v in values.items()))
    query_ms, batch = timing.summary("latency").median, timing.batch_size
    lines.append(
        f"{len(timing.queries):,} queries of batch {batch} on profile {timing.profile}: "
        f"{query_ms:.4g} ms a query, {query_ms / batch:.4g} ms a sample, "
        f"{timing.throughput_qps * batch:,.0f} samples a second"
    )
    return "\n".join(lines)
