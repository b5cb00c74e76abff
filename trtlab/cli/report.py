"""`trtlab report`."""

import argparse
import sys

from trtlab.cli.build import add_builder_flags, workspace_mib
from trtlab.cli.output import say
from trtlab.cli.shapes import given_shapes
from trtlab.engine.build import Settings
from trtlab.files.arrays import Array, read_arrays
from trtlab.files.errors import DataError
from trtlab.files.writing import check_writable, write_whole
from trtlab.study.report import Budget, study_model
from trtlab.views.page import build_commands, precision_rows, report_page, verdict
from trtlab.views.terminal import build_bars


def add_flags(parser: argparse.ArgumentParser) -> None:
    default = Budget()
    parser.add_argument("--onnx", required=True, metavar="FILE", help="the model")
    parser.add_argument("--output", required=True, metavar="FILE", help="the HTML page to write")
    parser.add_argument("--shapes", help="each dynamic input at the largest batch worth trying")
    parser.add_argument(
        "--data", metavar="FILE", help=".npy, .npz or IDX, with samples along the first axis"
    )
    parser.add_argument("--labels", metavar="FILE", help="a class number for each sample")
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
    add_builder_flags(parser)


def _read_labels(path: str) -> Array:
    arrays = list(read_arrays(path).values())
    if len(arrays) != 1:
        raise DataError(f"{path} holds {len(arrays)} arrays. Save the labels alone.")
    return arrays[0]


def run(args: argparse.Namespace) -> int:
    check_writable(args.output, args.onnx, args.data, args.labels)
    with build_bars() as watch:
        report = study_model(
            args.onnx,
            given_shapes(args),
            read_arrays(args.data) if args.data else None,
            _read_labels(args.labels) if args.labels else None,
            budget=Budget(args.maxLatency, args.maxError, args.maxTop1Drop),
            settings=Settings(workspace_mib(args), args.builderOptimizationLevel),
            watch=watch,
            say=lambda line: print(line, file=sys.stderr),
        )
    write_whole(args.output, report_page(report, args.onnx, args.data or ""))
    say(f"{precision_rows(report)}\n{verdict(report)}")
    if report.choice:
        say(build_commands(report, report.choice[0], args.onnx, args.data or ""))
    say(f"Wrote {args.output}.")
    return int(report.choice is None and any(row.points for row in report.rows))
