"""`trtlab build`, and the flags that `bench` shares with it."""

import argparse
import re

from trtlab.cli import convert
from trtlab.cli.data import given_samples
from trtlab.cli.output import say
from trtlab.cli.parser import Parser
from trtlab.cli.shapes import add_shape_flags, given_profiles, given_shapes
from trtlab.engine.build import resolve_profiles
from trtlab.engine.builder import Settings
from trtlab.engine.capabilities import require
from trtlab.engine.plan_cache import build
from trtlab.engine.plans import Plan, origin_path
from trtlab.engine.profiles import Shape, check_profile, choose_profile, exact_profile
from trtlab.errors import UsageError
from trtlab.files.writing import check_writable
from trtlab.graph.describe import TensorSpec, model_inputs
from trtlab.graph.load import load_model
from trtlab.tune.samples import MOST_JUDGED, at_random
from trtlab.views.terminal import build_bars

_MIB = {"": 1, "b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10}


def add_builder_flags(parser: Parser) -> None:
    parser.flag("--workspace=MIB", "the most scratch memory a layer may use")
    parser.flag("--memPoolSize=workspace:SIZE", "the same, in MiB or with B, K, M or G")
    parser.flag(
        "--builderOptimizationLevel=N", "0 builds fastest, and 5 searches longest", type=int
    )


def add_flags(parser: Parser) -> None:
    parser.flag("--onnx=FILE", "the model")
    parser.flag("--saveEngine=FILE", "where to write the plan")
    add_shape_flags(parser)
    convert.add_flags(parser)
    add_builder_flags(parser)
    parser.flag("--timingCacheFile=FILE", "read and update this timing cache")
    parser.flag("--useDLACore=N", "build for a DLA core", type=int)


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


def whole_shapes(shapes: dict[str, Shape], specs: tuple[TensorSpec, ...]) -> dict[str, Shape]:
    """The given shapes, checked, with those of the fixed inputs."""
    return {name: span.opt for name, span in check_profile(exact_profile(shapes), specs).items()}


def build_from_flags(
    args: argparse.Namespace, need: str = "builder"
) -> tuple[Plan, list[str], bool]:
    """Check every flag, then that the machine meets `need`, and only then build.

    Returns the plan, what there is to say of its conversion, and whether it passed its check.
    """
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
            check_writable(path, args.onnx, args.calib, args.timingCacheFile, args.data)
    whole, _ = given_samples(args, model, {name: span.opt for name, span in profiles[0].items()})
    samples = None if whole is None else at_random(whole, slice(MOST_JUDGED))
    if samples:
        require(need)  # before the long part
    converted = convert.convert(model, args, samples)
    require(need)
    with build_bars() as watch:
        plan = build(converted, profiles=profiles, settings=settings, cache=False, watch=watch)
    if args.saveEngine:
        plan.save(args.saveEngine)
    lines, passed = convert.check(model, converted, plan, samples, args.maxError)
    return plan, convert.kept_lines(converted) + lines, passed


def run(args: argparse.Namespace) -> int:
    if not args.onnx:
        raise UsageError("Name the model: trtlab build --onnx=model.onnx --saveEngine=model.plan")
    plan, lines, passed = build_from_flags(args)
    say(plan.origin)
    where = f"saved to {args.saveEngine}" if args.saveEngine else "not saved: add --saveEngine=FILE"
    say(f"plan       {len(plan.data):,} bytes, {where}")
    for line in lines:
        say(line)
    return int(not passed)
