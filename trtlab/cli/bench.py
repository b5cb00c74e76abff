"""`trtlab bench`."""

import argparse
import json
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict

from trtlab.cli import build, convert
from trtlab.cli.output import say, say_json, stage_key
from trtlab.cli.parser import Parser
from trtlab.cli.shapes import given_shapes, refuse_implicit_batch
from trtlab.engine.plans import Plan, load_plan
from trtlab.engine.profiles import Profile, Shape, choose_profile, require_inside
from trtlab.engine.runner import Runner
from trtlab.errors import UsageError
from trtlab.files.text import printable
from trtlab.files.writing import check_writable, write_whole
from trtlab.graph.describe import TensorSpec
from trtlab.graph.feeds import random_feed
from trtlab.measure.summary import format_timing
from trtlab.measure.timing import STAGES, bench

_BUILD_ONLY = (
    "saveEngine",
    *convert.FLAGS,
    "workspace",
    "memPoolSize",
    "builderOptimizationLevel",
    "timingCacheFile",
    "useDLACore",
)


def add_flags(parser: Parser) -> None:
    parser.flag("--loadEngine=FILE", "a plan; or give --onnx and build's flags")
    build.add_flags(parser)
    parser.flag("--useProfile=N", "default: the one that fits the shapes", type=int)
    parser.flag("--warmUp=MS", "default: 200", type=float, default=200)
    parser.flag("--duration=S", "default: 3", type=float, default=3)
    parser.flag("--iterations=N", "at least this many; default: 10", type=int, default=10)
    parser.flag("--useCudaGraph", "replay the compute as a CUDA graph")
    parser.flag("--noDataTransfers", "leave out the copies")
    parser.flag("--exportTimes=FILE", "write each query's times as JSON")
    parser.flag("--json", "print JSON, for programs")


def _check_flags(args: argparse.Namespace) -> None:
    if bool(args.loadEngine) == bool(args.onnx):
        raise UsageError("Give either --loadEngine=model.plan or --onnx=model.onnx.")
    given = [flag for flag, _ in args.ranges]
    given += [
        f for f in _BUILD_ONLY if getattr(args, f) is not None and getattr(args, f) is not False
    ]
    if args.loadEngine and given:
        raise UsageError(
            f"--{given[0]} can't change a plan that is already built. Use it with --onnx; "
            "to choose the shape that runs, use --shapes."
        )
    if args.exportTimes:
        check_writable(
            args.exportTimes, args.loadEngine, args.onnx, args.calib, args.saveEngine, args.data
        )


def _shapes_to_run(
    args: argparse.Namespace, specs: tuple[TensorSpec, ...], profiles: Sequence[Profile]
) -> dict[str, Shape]:
    """What was asked for. An input may go unsaid only if other flags or its range settle it."""
    refuse_implicit_batch(args, specs)
    index = args.useProfile or 0
    profile = profiles[index] if 0 <= index < len(profiles) else {}
    chosen = len(profiles) == 1 or args.useProfile is not None
    settled = {n: s.opt for n, s in profile.items() if args.onnx or (chosen and s.min == s.max)}
    if not profile:
        require_inside(profiles, index, {})
    shapes = build.whole_shapes({**settled, **given_shapes(args)}, specs)
    if args.useProfile is None:
        choose_profile(profiles, shapes)
    else:
        require_inside(profiles, index, shapes)
    return shapes


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    if args.loadEngine:
        plan, passed = load_plan(args.loadEngine), True
    else:
        plan, lines, passed = build.build_from_flags(args, "gpu")
        for line in lines:
            print(printable(line), file=sys.stderr)
    _time(plan, args)
    return int(not passed)


def _time(plan: Plan, args: argparse.Namespace) -> None:
    if plan.origin:  # a wrong shape is worth hearing of even where there is no GPU
        _shapes_to_run(args, plan.origin.inputs, plan.origin.profiles)
    with Runner(plan) as runner:
        timing = bench(
            runner,
            random_feed(runner.inputs, _shapes_to_run(args, runner.inputs, runner.profiles)),
            warm_up_ms=args.warmUp,
            duration_s=args.duration,
            iterations=args.iterations,
            cuda_graph=args.useCudaGraph,
            transfers=not args.noDataTransfers,
            profile=args.useProfile,
        )
    if args.exportTimes:
        rows = ",\n".join(json.dumps(query.as_trtexec()) for query in timing.queries)
        write_whole(args.exportTimes, f"[\n{rows}\n]\n")
    if not args.json:
        say(format_timing(timing))
        for warning in timing.warnings:
            warnings.warn(warning, stacklevel=1)
        return
    query_ms = timing.summary("latency").median
    say_json(
        source=timing.source,
        shapes=timing.shapes,
        profile=timing.profile,
        queries=len(timing.queries),
        throughput_qps=timing.throughput_qps,
        ms_per_query=query_ms,
        ms_per_sample=query_ms / timing.batch_size,
        **{stage_key(stage): asdict(timing.summary(stage)) for stage in STAGES},
        warnings=timing.warnings,
    )
