"""`trtlab report`."""

import argparse
import sys
from pathlib import Path

from trtlab.cli.build import add_builder_flags, workspace_mib
from trtlab.cli.data import add_data_flags, given_samples
from trtlab.cli.output import say
from trtlab.cli.shapes import given_shapes
from trtlab.engine.build import Settings
from trtlab.files.errors import UsageError
from trtlab.files.writing import check_writable, write_together
from trtlab.graph.load import load_model, model_bytes
from trtlab.study.report import study_model
from trtlab.tune.findings import Budget
from trtlab.views.page import report_page
from trtlab.views.terminal import build_bars
from trtlab.views.verdict import build_command, precision_rows, verdict


def add_flags(parser: argparse.ArgumentParser) -> None:
    default = Budget()
    parser.add_argument("--onnx", required=True, metavar="FILE", help="the model")
    parser.add_argument("--output", required=True, metavar="FILE", help="the HTML page to write")
    parser.add_argument("--shapes", help="each dynamic input at the largest batch worth trying")
    parser.add_argument(
        "--saveOnnx", metavar="FILE", help="for the chosen graph; default: beside the page"
    )
    add_data_flags(parser)
    parser.add_argument("--labels", metavar="FILE", help="an array or a CSV file of classes")
    parser.add_argument(
        "--maxLatency", type=float, metavar="MS", help="budget for a query's p99 latency"
    )
    parser.add_argument(
        "--maxError",
        type=float,
        default=default.error,
        metavar="E",
        help="budget for relative error; default: %(default)s",
    )
    parser.add_argument(
        "--maxTop1Drop",
        type=float,
        default=default.top1_drop_points,
        metavar="POINTS",
        help="budget for lost Top-1; default: %(default)s",
    )
    parser.add_argument(
        "--minCosine", type=float, metavar="C", help="budget for the embeddings' mean cosine"
    )
    add_builder_flags(parser)


def run(args: argparse.Namespace) -> int:
    page = Path(args.output)
    saved = Path(args.saveOnnx or page.parent / f"{page.stem}.graph.onnx")
    for path in (page, saved):
        check_writable(path, args.onnx, args.data, args.labels)
    if page.resolve() == saved.resolve():
        raise UsageError("--output and --saveOnnx name the same file. Give each its own.")
    budget = Budget(args.maxLatency, args.maxError, args.maxTop1Drop, args.minCosine)
    model, shapes = load_model(args.onnx), given_shapes(args)
    with build_bars() as watch:
        report = study_model(
            model,
            shapes,
            *given_samples(args, model, shapes),
            budget=budget,
            settings=Settings(workspace_mib(args), args.builderOptimizationLevel),
            watch=watch,
            say=lambda line: print(line, file=sys.stderr),
        )
    files = {page: report_page(report, args.onnx, args.data or "", graph_path=str(saved)).encode()}
    if (row := report.candidate) and row.graph and (row.converted or args.saveOnnx):
        files[saved] = model_bytes(row.graph)
    write_together(files)
    say("\n".join([*report.notes, str(precision_rows(report)), str(verdict(report))]))
    if row:
        if not report.choice:
            say(f"To try {row.precision.upper()} as it was checked here:")
        say(build_command(report, str(saved) if saved in files else args.onnx))
    say(f"Wrote {' and '.join(map(str, files))}.")
    return int(report.choice is None and any(row.points for row in report.rows))
