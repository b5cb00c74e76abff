"""`trtlab build`, and the flags that `bench` shares with it."""

import argparse
import re
import warnings

from trtlab.cli import convert, running
from trtlab.cli.data import given_samples
from trtlab.cli.output import say
from trtlab.cli.parser import Parser
from trtlab.cli.shapes import add_shape_flags, given_profiles, given_shapes, whole_shapes
from trtlab.engine.build import resolve_profiles
from trtlab.engine.builder import Settings
from trtlab.engine.capabilities import require, why_unmet
from trtlab.engine.log import verbose
from trtlab.engine.plan_cache import build
from trtlab.engine.plans import Plan, origin_path
from trtlab.engine.profiles import choose_profile
from trtlab.engine.weak_typing import CONSTRAINTS
from trtlab.errors import UnavailableError, UsageError
from trtlab.files.writing import check_outputs
from trtlab.graph.describe import model_inputs
from trtlab.graph.load import load_model
from trtlab.tune.samples import MOST_JUDGED, at_random
from trtlab.views.terminal import build_bars

FLAGS = (
    *("saveEngine", *convert.FLAGS, "noTF32", "precisionConstraints", "workspace", "memPoolSize"),
    *("builderOptimizationLevel", "timingCacheFile"),
)
"""Those that act only on a build, apart from the ranges."""
_MIB = {"": 1, "b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}


def add_builder_flags(parser: Parser) -> None:
    parser.flag("--workspace=MIB", "the most scratch memory a layer may use")
    parser.flag("--memPoolSize=workspace:SIZE", "the same, in MiB or with B, K, M or G")
    parser.flag(
        "--builderOptimizationLevel=N", "0 builds fastest, and 5 searches longest", type=int
    )


def add_shared_flags(parser: Parser) -> None:
    parser.flag("--onnx=FILE", "the model")
    parser.flag("--saveEngine=FILE", "where to write the plan")
    add_shape_flags(parser)
    convert.add_flags(parser)
    parser.flag("--noTF32", "multiply FP32 with all its digits")
    parser.add_argument(
        "--precisionConstraints", choices=CONSTRAINTS, help="for TensorRT 8.6; default: obey"
    )
    add_builder_flags(parser)
    parser.flag("--timingCacheFile=FILE", "read and update this timing cache")
    parser.flag("--useDLACore=N", "build for a DLA core, and run on it", type=int)
    parser.flag("--verbose", "print all of TensorRT's log")
    running.add_flags(parser)
    parser.know_trtexec()


def add_flags(parser: Parser) -> None:
    parser.flag("--loadEngine=FILE", argparse.SUPPRESS)
    parser.set_defaults(json=False)
    add_shared_flags(parser)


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
            f"{text} is not a size for the workspace, the only pool that trtlab limits. "
            "Write --workspace=4096 or --memPoolSize=workspace:4G"
        )
    return float(found[1]) * _MIB[found[2] or found[3] or ""]


def _settings(args: argparse.Namespace) -> Settings:
    return Settings(
        workspace_mib(args),
        args.builderOptimizationLevel,
        args.timingCacheFile,
        args.useDLACore,
        tf32=not args.noTF32,
        precision_constraints=args.precisionConstraints or "obey",
    )


def build_from_flags(
    args: argparse.Namespace, timed: bool, need: str = "builder"
) -> tuple[Plan, list[str], bool]:
    """Check every flag, then that the machine meets `need`, and only then build.

    Returns the plan, what there is to say of its conversion, and whether it passed its check.
    """
    model = load_model(args.onnx)
    specs = model_inputs(model)
    profiles = resolve_profiles(model, None, given_profiles(args, specs))
    tuned = {name: span.opt for name, span in profiles[0].items()}
    if timed:
        running.shapes_to_run(args, specs, profiles)
    elif shapes := given_shapes(args):
        choose_profile(profiles, whole_shapes({**tuned, **shapes}, specs))
    settings = _settings(args)
    outputs = [args.saveEngine, args.saveEngine and origin_path(args.saveEngine)]
    outputs += [getattr(args, flag) for flag in ("timingCacheFile", *running.EXPORT_FLAGS)]
    check_outputs(outputs, args.onnx, args.calib, args.data)
    whole, _ = given_samples(args, model, tuned)
    samples = None if whole is None else at_random(whole, slice(MOST_JUDGED))
    if samples:
        require(need)  # before the long part
    notes = convert.settle_precision(model, args)
    converted = convert.convert(model, args, samples)
    require(need)
    with build_bars() as watch:
        plan = build(converted, profiles=profiles, settings=settings, cache=False, watch=watch)
    if args.saveEngine:
        plan.save(args.saveEngine)
    lines, passed = convert.check(model, converted, plan, samples, args.maxError, args.useDLACore)
    return plan, notes + convert.kept_lines(converted) + lines, passed


def _run_if_possible(plan: Plan, args: argparse.Namespace, timed: bool) -> None:
    """With no GPU the plan is still worth having. But a file that was asked for must be written."""
    asked = running.given(args, running.LAYER_FLAGS + (running.TIMING_FLAGS if timed else ()))
    if not asked:
        return
    if not (reason := why_unmet("gpu")):
        running.run(plan, args, timed)
        return
    message = f"The plan is built, but it can't run here for {' '.join(asked)}. {reason}"
    if set(asked) & set(running.given(args, running.EXPORT_FLAGS)):
        raise UnavailableError(message)
    warnings.warn(message, stacklevel=1)


def build_and_tell(args: argparse.Namespace, timed: bool) -> int:
    with verbose(args.verbose):
        plan, lines, passed = build_from_flags(args, timed)
        say(plan.origin)
        saved = args.saveEngine
        where = f"saved to {saved}" if saved else "not saved: add --saveEngine=FILE"
        say("\n".join([f"plan       {len(plan.data):,} bytes, {where}", *lines]))
        _run_if_possible(plan, args, timed)
    return int(not passed)


def run(args: argparse.Namespace) -> int:
    if args.loadEngine:
        raise UsageError("--loadEngine builds nothing. Give these flags to `trtlab bench`.")
    if not args.onnx:
        raise UsageError("Name the model: trtlab build --onnx=model.onnx --saveEngine=model.plan")
    running.check_flags(args)
    timed = bool(running.given(args, running.TIMING_FLAGS)) and not args.skipInference
    return build_and_tell(args, timed)
