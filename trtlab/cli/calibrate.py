"""`trtlab calibrate`."""

import argparse
import warnings
from pathlib import Path

from trtlab.cli.data import add_data_flags, given_samples
from trtlab.cli.output import say
from trtlab.cli.parser import Parser
from trtlab.cli.shapes import given_shapes
from trtlab.errors import UsageError
from trtlab.files.writing import check_writable
from trtlab.graph.batching import count_samples, shuffled, take
from trtlab.graph.load import load_model
from trtlab.quant.audit import audit_scales
from trtlab.quant.ranges import METHODS
from trtlab.tune.calibration import calibrate
from trtlab.views.terminal import track


def add_flags(parser: Parser) -> None:
    parser.flag("--onnx=FILE", "the FP32 model", required=True)
    add_data_flags(parser, required=True)
    parser.flag("--shapes=SHAPES", "the pictures' size, if the model leaves it open")
    parser.flag("--output=FILE", "the cache to write", required=True)
    parser.add_argument("--method", choices=METHODS, default="entropy", help="default: entropy")
    parser.flag("--percentile=P", "for --method=percentile; default: 99.99", type=float)
    parser.flag("--samples=N", "use only a file's first N samples, or N of a folder's", type=int)
    parser.flag(
        "--batchSize=N", "the most samples to run at once; default: 50", type=int, default=50
    )


def run(args: argparse.Namespace) -> None:
    if args.percentile is not None and args.method != "percentile":
        raise UsageError("--percentile needs --method=percentile.")
    if args.samples is not None and args.samples < 1:
        raise UsageError(f"--samples is at least 1, not {args.samples}.")
    model = load_model(args.onnx)
    whole = given_samples(args, model, given_shapes(args))[0] or {}
    # A folder's first pictures are all of one class.
    mixed = args.samples and Path(args.data).is_dir()
    samples = take(
        whole, shuffled(count_samples(whole))[: args.samples] if mixed else slice(args.samples)
    )
    check_writable(args.output, args.onnx, args.data)
    cache = calibrate(
        model,
        samples,
        args.method,
        percent=99.99 if args.percentile is None else args.percentile,
        batch_size=args.batchSize,
        track=lambda batches: track(batches, "Calibrating"),
    )
    cache.save(args.output)
    for warning in audit_scales(cache):
        warnings.warn(warning, stacklevel=1)
    say(
        f"Wrote {len(cache.hexes):,} {args.method} ranges, from "
        f"{count_samples(samples):,} samples, to {args.output}."
    )
