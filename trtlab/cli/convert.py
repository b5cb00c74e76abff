"""`build`'s precision flags: convert the graph, say what was kept, and check the result."""

import argparse
import warnings
from collections.abc import Sequence

import onnx

from trtlab.cli.data import add_data_flags
from trtlab.cli.parser import Parser
from trtlab.engine.capabilities import needs_of, why_unmet
from trtlab.engine.dla import weakly_typed
from trtlab.engine.editions import edition
from trtlab.engine.plans import Plan
from trtlab.engine.profiles import Profile
from trtlab.engine.runner import Runner
from trtlab.errors import UsageError
from trtlab.files.rows import Samples
from trtlab.files.text import listing
from trtlab.graph.batching import count_samples, take
from trtlab.graph.describe import describe
from trtlab.graph.fp16 import kept_by_reason
from trtlab.graph.precision import precisions_in
from trtlab.graph.qdq import to_qdq
from trtlab.graph.reference import Reference
from trtlab.measure.judge import Judge
from trtlab.quant.audit import audit_scales
from trtlab.quant.cache import read_cache
from trtlab.quant.precisions import INT8
from trtlab.tune.calibration import calibrate
from trtlab.tune.half import TOLERANCE, to_fp16
from trtlab.tune.samples import MOST_CALIBRATED

_CONVERTING = ("best", "fp16", "int8", "calib", "keepFloat")
FLAGS = (*_CONVERTING, "stronglyTyped", "data", "mean", "std", "maxError")
_QUANTIZED_TOLERANCE = 0.1


def add_flags(parser: Parser) -> None:
    parser.flag("--fp16", "convert the graph to FP16")
    parser.flag("--int8", "add Q/DQ nodes, with ranges from --calib or --data")
    parser.flag("--best", "FP16, and INT8 too if there are ranges for it")
    parser.flag("--stronglyTyped", "build the model's own types, and convert nothing")
    parser.flag("--calib=FILE", "a calibration cache")
    parser.flag("--keepFloat=NODES", "nodes to leave in FP32, as a,b,c", action="append")
    add_data_flags(parser)
    parser.flag(
        "--maxError=E",
        "the most relative error on --data; default: 0.01, or 0.1 if quantized",
        type=float,
    )


def _keep_types(args: argparse.Namespace) -> None:
    if dropped := [flag for flag in _CONVERTING if getattr(args, flag)]:
        warnings.warn(
            f"--stronglyTyped builds the model's own types, so --{' --'.join(dropped)} is dropped, "
            "as in trtexec. To convert the model, leave out --stronglyTyped.",
            stacklevel=1,
        )
        vars(args).update(dict.fromkeys(dropped))
    if weakly_typed(args.useDLACore):
        warnings.warn(
            f"{edition()} can't make this network strongly typed. trtlab pins its layers' "
            "precision instead, as --precisionConstraints says.",
            stacklevel=1,
        )


def _choose_best(model: onnx.ModelProto, args: argparse.Namespace) -> str:
    args.fp16 = True
    if any(precision.quantized for precision in precisions_in(model)):
        return "FP16 around the model's own Q/DQ nodes"
    if not args.int8 and not edition().builds(INT8):
        args.calib = None
        return f"FP16, since {edition()} can't build INT8"
    if not (args.int8 or args.calib or args.data):
        return "FP16, since INT8 needs ranges: add --data or --calib"
    args.int8 = True
    return "INT8, with FP16 for the rest. `trtlab report` says whether INT8 pays"


def settle_precision(model: onnx.ModelProto, args: argparse.Namespace) -> list[str]:
    """Turn --stronglyTyped and --best into the plain flags. Returns what there is to say."""
    if args.stronglyTyped:
        _keep_types(args)
    return [f"--best     means {_choose_best(model, args)}."] if args.best else []


def _ranges(
    model: onnx.ModelProto, args: argparse.Namespace, samples: Samples | None
) -> dict[str, float]:
    if args.calib:
        cache = read_cache(args.calib)
        for warning in audit_scales(cache):
            warnings.warn(warning, stacklevel=1)
        return dict(cache.ranges)
    if samples is None:
        raise UsageError(
            "--int8 needs a range for each tensor. Add --data; or make them with `trtlab calibrate "
            f"--onnx={args.onnx} --data=samples.npy --output=model.cache`, then add "
            "--calib=model.cache"
        )
    return dict(calibrate(model, take(samples, slice(MOST_CALIBRATED))).ranges)


def convert(
    model: onnx.ModelProto, args: argparse.Namespace, samples: Samples | None
) -> onnx.ModelProto:
    if args.calib and not args.int8:
        raise UsageError(f"--calib is for INT8. Write --int8 --calib={args.calib}")
    if args.keepFloat and not (args.fp16 or args.int8):
        raise UsageError("--keepFloat is for a conversion. Add --fp16 or --int8.")
    if args.maxError is not None and (samples is None or not args.maxError >= 0):
        raise UsageError("--maxError is a number, 0 or more, and needs --data to measure it on.")
    names = {node.name for node in model.graph.node}  # which may hold commas
    lists = [[text] if text in names else text.split(",") for text in args.keepFloat or ()]
    keep = [name if name in names else name.strip() for found in lists for name in found if name]
    if args.int8 and (args.calib or INT8 not in precisions_in(model)):
        model = to_qdq(model, _ranges(model, args, samples), keep)
    elif keep and not args.fp16:
        raise UsageError("The model is INT8 already, so --keepFloat can't act. Use the FP32 one.")
    return to_fp16(model, keep, samples=samples) if args.fp16 else model


def kept_lines(converted: onnx.ModelProto) -> list[str]:
    """What stays in FP32 and why, a line for each reason."""
    reasons = kept_by_reason(converted)
    return [f"in FP32    {reason}: {listing(names, 4)}" for reason, names in reasons.items()]


def _engine_batch(profiles: Sequence[Profile], samples: Samples) -> int | None:
    """A batch size at which some profile takes these samples."""
    for profile in profiles:
        first = next(iter(profile.values()))
        size = min(max(min(count_samples(samples), 16), first.min[0]), first.max[0])
        if not any(profile[name].excess((size, *rows.shape[1:])) for name, rows in samples.items()):
            return size
    return None


def check(
    original: onnx.ModelProto,
    converted: onnx.ModelProto,
    plan: Plan,
    samples: Samples | None,
    max_error: float | None,
    dla_core: int | None = None,
) -> tuple[list[str], bool]:
    """Compare the engine, or its graph if it can't run here, with the original.

    Returns the lines to print, and whether it passed.
    """
    if samples is None:
        unchecked = "checked    nothing was checked. Add --data to compare it with the original."
        return [] if converted is original else [unchecked], True
    size = _engine_batch(plan.origin.profiles if plan.origin else (), samples)
    judge = Judge(original, samples, batch_size=size)
    runs_here = not any(map(why_unmet, needs_of(describe(converted).precision)))
    if size and runs_here:
        with Runner(plan, dla_core=dla_core) as runner:
            found, source = judge(runner), runner.source
    else:
        why = "no profile takes the samples' shape" if runs_here else "it can't run here"
        reference = Reference(converted)
        found, source = judge(reference), f"{reference.source}; not the engine, since {why}"
    usual = (
        _QUANTIZED_TOLERANCE if any(p.quantized for p in precisions_in(converted)) else TOLERANCE
    )
    limit = usual if max_error is None else max_error
    lines = [f"checked    {found}, on {judge.count:,} samples ({source})"]
    if found.error > limit:
        lines.append(f"FAILED     the error is over {limit:g}. `trtlab report` looks for a cure.")
    return lines, found.error <= limit
