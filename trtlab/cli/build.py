"""`trtlab build`, and the flags that `bench` shares with it."""

import argparse
import re
import warnings

import onnx

from trtlab.cli.output import say
from trtlab.cli.shapes import add_shape_flags, given_profiles, given_shapes
from trtlab.engine.build import Settings, resolve_profiles
from trtlab.engine.capabilities import require
from trtlab.engine.plans import Plan, origin_path
from trtlab.engine.profiles import Shape, check_profile, choose_profile, exact_profile
from trtlab.engine.store import build
from trtlab.files.errors import UsageError
from trtlab.files.writing import check_writable
from trtlab.graph.describe import TensorSpec, model_inputs, precisions_in
from trtlab.graph.fp16 import to_fp16
from trtlab.graph.load import load_model
from trtlab.graph.qdq import to_qdq
from trtlab.quant.audit import audit_scales
from trtlab.quant.cache import read_cache
from trtlab.views.terminal import build_bars

_MIB = {"": 1, "b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}


def add_builder_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workspace", metavar="MIB", help="the most scratch memory a layer may use"
    )
    parser.add_argument(
        "--memPoolSize", metavar="workspace:SIZE", help="the same, in MiB or with B, K, M or G"
    )
    parser.add_argument(
        "--builderOptimizationLevel",
        type=int,
        metavar="N",
        help="0 builds fastest, and 5 searches longest",
    )


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--onnx", metavar="FILE", help="the model")
    parser.add_argument("--saveEngine", metavar="FILE", help="where to write the plan")
    add_shape_flags(parser)
    parser.add_argument("--fp16", action="store_true", help="convert the graph to FP16")
    parser.add_argument(
        "--int8", action="store_true", help="add Q/DQ nodes, with ranges from --calib"
    )
    parser.add_argument("--calib", metavar="FILE", help="a calibration cache")
    add_builder_flags(parser)
    parser.add_argument(
        "--timingCacheFile", metavar="FILE", help="read and update this timing cache"
    )
    parser.add_argument("--useDLACore", type=int, metavar="N", help="build for a DLA core")


def workspace_mib(args: argparse.Namespace) -> float | None:
    if args.workspace is not None and args.memPoolSize is not None:
        raise UsageError("--workspace and --memPoolSize set the same limit. Give one.")
    if args.workspace is None and args.memPoolSize is None:
        return None
    text = args.memPoolSize if args.workspace is None else f"workspace:{args.workspace}"
    found = re.fullmatch(
        r"workspace:\s*(\d+\.?\d*)\s*(?:([kmg])(?:i?b)?|(b))?,?", text.strip().lower()
    )
    if not found:
        raise UsageError(
            f"{text} is not a workspace size. Write --workspace=4096 or --memPoolSize=workspace:4G"
        )
    return float(found[1]) * _MIB[found[2] or found[3] or ""]


def _convert(model: onnx.ModelProto, args: argparse.Namespace) -> onnx.ModelProto:
    if args.calib and not args.int8:
        raise UsageError(f"--calib is for INT8. Write --int8 --calib={args.calib}")
    if not args.int8:
        return to_fp16(model) if args.fp16 else model
    if args.fp16:
        warnings.warn(
            "With --int8, --fp16 changes nothing: unquantized layers keep their type.", stacklevel=1
        )
    if "int8" in precisions_in(model) and not args.calib:
        return model
    if not args.calib:
        raise UsageError(
            "--int8 needs a range for each tensor. Make them with `trtlab calibrate "
            f"--onnx={args.onnx} --data=samples.npy --output=model.cache`, then add "
            "--calib=model.cache"
        )
    cache = read_cache(args.calib)
    for warning in audit_scales(cache):
        warnings.warn(warning, stacklevel=1)
    return to_qdq(model, cache.ranges)


def whole_shapes(shapes: dict[str, Shape], specs: tuple[TensorSpec, ...]) -> dict[str, Shape]:
    """The given shapes, checked, with those of the fixed inputs."""
    return {name: span.opt for name, span in check_profile(exact_profile(shapes), specs).items()}


def build_from_flags(args: argparse.Namespace, need: str = "builder") -> Plan:
    """Check every flag, then that the machine meets `need`, and only then build."""
    model = load_model(args.onnx)
    specs = model_inputs(model)
    profiles = resolve_profiles(model, None, given_profiles(args, specs))
    if shapes := given_shapes(args):
        tuned = {name: span.opt for name, span in profiles[0].items()}
        choose_profile(profiles, whole_shapes({**tuned, **shapes}, specs))
    settings = Settings(
        workspace_mib(args), args.builderOptimizationLevel, args.timingCacheFile, args.useDLACore
    )
    if args.saveEngine:
        for path in (args.saveEngine, origin_path(args.saveEngine)):
            check_writable(path, args.onnx, args.calib, args.timingCacheFile)
    converted = _convert(model, args)
    require(need)
    with build_bars() as watch:
        plan = build(converted, profiles=profiles, settings=settings, cache=False, watch=watch)
    if args.saveEngine:
        plan.save(args.saveEngine)
    return plan


def run(args: argparse.Namespace) -> None:
    if not args.onnx:
        raise UsageError("Name the model: trtlab build --onnx=model.onnx --saveEngine=model.plan")
    plan = build_from_flags(args)
    say(plan.origin)
    where = f"saved to {args.saveEngine}" if args.saveEngine else "not saved: add --saveEngine=FILE"
    say(f"plan       {len(plan.data):,} bytes, {where}")
