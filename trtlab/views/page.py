"""A report as one self-contained HTML page."""

from trtlab.files.text import listing
from trtlab.graph.fp16 import kept_by_reason
from trtlab.tune.findings import Report
from trtlab.views import charts, speed
from trtlab.views.notes import Note, Table, escape
from trtlab.views.picture import Picture, number
from trtlab.views.trade import trade_chart
from trtlab.views.verdict import build_command, method_rows, precision_rows, verdict

__all__ = ["precision_rows", "report_charts", "report_page", "verdict"]

_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:860px;margin:2em auto;padding:0 "
    "1em;color:#1c2833}"
    "table{border-collapse:collapse}td,th{border-bottom:1px solid #dde}"
    "section{margin:.7em 0;overflow-x:auto}"
    "pre{background:#f3f5f7;padding:1em;white-space:pre-wrap;overflow-wrap:anywhere}"
)


def report_charts(report: Report) -> list[Picture]:
    pictures = [
        trade_chart(row.precision, row.trade, report.budget, report.reference_top1)
        for row in report.rows
        if row.trade
    ]
    if sweeps := {row.precision: row.points for row in report.rows if row.points}:
        chosen = (report.choice[0].precision, report.choice[1]) if report.choice else None
        pictures.append(speed.Curves(sweeps, f"{report.source}, live").picture(chosen))
    if sizes := {r.precision.upper(): r.plan_bytes / 2**20 for r in report.rows if r.plan_bytes}:
        pictures.append(charts.bars("Plan size", sizes, "MiB", f"{report.source}, live"))
    return pictures


def _next_step(report: Report, model_path: str, graph_path: str | None) -> list[str]:
    if not (row := report.candidate):
        return []
    path = (graph_path or "graph.onnx") if row.converted else model_path
    lead = (
        "Build it with:"
        if report.choice
        else f"To try {row.precision.upper()} as it was checked here:"
    )
    if row.converted and not graph_path:
        lead = f'First save the graph, by `onnx.save(report.graph, "{path}")`. {lead}'
    return [Note(lead).as_html(), f"<pre>{escape(build_command(report, path))}</pre>"]


def _kept(report: Report) -> list[str]:
    """Every layer that a conversion left wider than the rest."""
    rows = []
    for row in report.rows:
        reasons = {}
        if row.kept and row.methods:
            reasons["not quantized: among the most harmful"] = list(row.kept)
        if row.converted and row.graph:
            reasons |= {f"FP32: {why}": names for why, names in kept_by_reason(row.graph).items()}
        rows += [
            [row.precision.upper(), why, len(names), listing(names, 6)]
            for why, names in reasons.items()
        ]
    table = Table(["in", "why", "layers", "names"], rows)
    return ["<h2>Layers kept in float</h2>", table.as_html()] if rows else []


def report_page(
    report: Report, model_path: str, data_path: str = "", *, graph_path: str | None = None
) -> str:
    """The page. `graph_path` is where `report.graph` has been saved, if it has."""
    budget = report.budget
    latency = "none" if budget.latency_ms is None else f"{budget.latency_ms:g} ms at p99"
    budgets = (
        f"Budgets: latency {latency}; relative error {budget.error:g}; with labels, "
        f"{budget.top1_drop_points:g} points of Top-1"
        + ("." if budget.cosine is None else f"; a cosine of {budget.cosine:g}.")
        + (f" Data: {data_path}" if data_path else "")
    )
    commonest = dict(sorted(report.info.operators.items(), key=lambda pair: -pair[1])[:15])
    parts = [f"<h1>TensorRT report: {escape(model_path)}</h1>", verdict(report).as_html()]
    parts += _next_step(report, model_path, graph_path)
    parts += [Note(text).as_html() for text in (budgets, *report.notes)]
    if report.refused:
        parts += [
            "<h2>What TensorRT refuses</h2>",
            *(Note(r, "bad").as_html() for r in report.refused),
        ]
    parts += ["<h2>Precisions</h2>", precision_rows(report).as_html()]
    parts += [method_rows(row).as_html() for row in report.rows if row.methods]
    parts += [picture.as_html() for picture in report_charts(report)]
    if timed := [(row, point) for row in report.rows for point in row.points]:
        header = ["precision", "batch", "median (ms)", "p99 (ms)", "samples a second"]
        rows = [
            [r.precision.upper(), p.batch, *map(number, (p.latency_ms, p.p99_ms, p.samples_per_s))]
            for r, p in timed
        ]
        parts.append(Table(header, rows, "Latency is upload, compute and download.").as_html())
    parts += _kept(report)
    parts += ["<h2>The model</h2>", f"<pre>{escape(report.info)}</pre>"]
    parts.append(charts.bars("Its commonest operators", commonest, "nodes").as_html())
    body = "\n".join(f"<section>{part}</section>" for part in parts)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(model_path)}</title><style>{_STYLE}</style></head>\n<body>\n{body}\n</body></html>\n"
    )
