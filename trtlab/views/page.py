"""A report as one self-contained HTML page."""

import shlex

from trtlab.engine.profiles import shapes_flag
from trtlab.study.report import Report, Row
from trtlab.views import charts, speed
from trtlab.views.notes import Note, Table, escape
from trtlab.views.picture import Picture, number

_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:860px;margin:2em auto;padding:0 "
    "1em;color:#1c2833}"
    "table{border-collapse:collapse}td,th{border-bottom:1px solid #dde}section{margin:.7em 0}"
    "pre{background:#f3f5f7;padding:1em;white-space:pre-wrap;overflow-wrap:anywhere}"
)


def build_commands(report: Report, row: Row, model_path: str, data_path: str) -> str:
    """The commands that make the plan which the report measured."""
    commands = []
    build = ["trtlab", "build", f"--onnx={model_path}", "--saveEngine=model.plan"]
    if row.converted and row.precision == "int8":
        data = [f"--data={data_path}", f"--samples={report.calibration_samples}"]
        commands.append(
            ["trtlab", "calibrate", f"--onnx={model_path}", *data, "--output=model.cache"]
        )
        build += ["--int8", "--calib=model.cache"]
    elif row.converted:
        build.append("--fp16")
    if any(spec.dynamic for spec in report.info.inputs):
        for index, flag in enumerate(("minShapes", "optShapes", "maxShapes")):
            build.append(shapes_flag(flag, {n: span[index] for n, span in report.profile.items()}))
    if (level := report.settings.optimization_level) is not None:
        build.append(f"--builderOptimizationLevel={level}")
    if (workspace := report.settings.workspace_mib) is not None:
        build.append(f"--workspace={workspace:g}")
    return "\n".join(map(shlex.join, [*commands, build]))


def verdict(report: Report) -> Note:
    if report.choice:
        row, point = report.choice
        return Note(
            f"{row.precision.upper()} at batch {point.batch}: "
            f"{number(point.samples_per_s)} samples a "
            f"second, with a p99 latency of {number(point.p99_ms)} ms.",
            "good",
            "Recommended:",
        )
    ran = any(row.points for row in report.rows)
    why = "Nothing that was measured meets the budgets." if ran else "No engine was run."
    return Note(why, "warn", "No recommendation.")


def precision_rows(report: Report) -> Table:
    def status(row: Row) -> str:
        if row.failure:
            return f"failed: {row.failure}"
        if not row.points:
            return "built, not run" if row.plan_bytes else "not built"
        if row.error is None:
            return "ran; accuracy unknown"
        return "ran; accurate enough" if report.accurate(row) else "ran; over the error budget"

    rows = [
        [
            row.precision.upper(),
            " ".join([status(row), *row.notes]),
            "-" if row.plan_bytes is None else f"{row.plan_bytes / 2**20:.2f}",
            "-" if row.error is None else f"{row.error:.2g}",
            "-" if row.top1 is None else f"{row.top1:.2%}",
            row.measured_by or "-",
        ]
        for row in report.rows
    ]
    top1 = "" if report.reference_top1 is None else f", whose Top-1 is {report.reference_top1:.2%}"
    header = ["precision", "result", "plan (MiB)", "relative error", "Top-1", "checked in"]
    return Table(header, rows, f"Errors are against the original model in ONNX Runtime{top1}.")


def report_charts(report: Report) -> list[Picture]:
    pictures = []
    if sweeps := {row.precision: row.points for row in report.rows if row.points}:
        chosen = (report.choice[0].precision, report.choice[1]) if report.choice else None
        pictures.append(speed.Curves(sweeps, f"{report.source}, live").picture(chosen))
    if sizes := {r.precision.upper(): r.plan_bytes / 2**20 for r in report.rows if r.plan_bytes}:
        pictures.append(charts.bars("Plan size", sizes, "MiB", f"{report.source}, live"))
    return pictures


def report_page(report: Report, model_path: str, data_path: str = "data.npz") -> str:
    budget = report.budget
    latency = "none" if budget.latency_ms is None else f"{budget.latency_ms:g} ms at p99"
    budgets = (
        f"Budgets: latency {latency}; relative error {budget.error:g}; with labels, "
        f"{budget.top1_drop_points:g} points of Top-1."
    )
    commonest = dict(sorted(report.info.operators.items(), key=lambda pair: -pair[1])[:15])
    parts = [f"<h1>TensorRT report: {escape(model_path)}</h1>", verdict(report).as_html()]
    if report.choice:
        parts.append(
            f"<pre>{escape(build_commands(report, report.choice[0], model_path, data_path))}</pre>"
        )
    parts += [Note(text).as_html() for text in (budgets, *report.notes)]
    if report.refused:
        parts += [
            "<h2>What TensorRT refuses</h2>",
            *(Note(r, "bad").as_html() for r in report.refused),
        ]
    parts += ["<h2>Precisions</h2>", precision_rows(report).as_html()]
    parts += [picture.as_html() for picture in report_charts(report)]
    if timed := [(row, point) for row in report.rows for point in row.points]:
        header = ["precision", "batch", "median (ms)", "p99 (ms)", "samples a second"]
        rows = [
            [r.precision.upper(), p.batch, *map(number, (p.latency_ms, p.p99_ms, p.samples_per_s))]
            for r, p in timed
        ]
        parts.append(Table(header, rows, "Latency is upload, compute and download.").as_html())
    parts += ["<h2>The model</h2>", f"<pre>{escape(report.info)}</pre>"]
    parts.append(charts.bars("Its commonest operators", commonest, "nodes").as_html())
    body = "\n".join(f"<section>{part}</section>" for part in parts)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(model_path)}</title><style>{_STYLE}</style></head>\n<body>\n{body}\n</body></html>\n"
    )
