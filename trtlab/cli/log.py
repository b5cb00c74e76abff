"""`trtlab log`."""

import argparse
from dataclasses import asdict

from trtlab.cli.output import say, say_json, stage_key
from trtlab.cli.parser import Parser
from trtlab.measure.logs import TITLES, Run, explain_run, read_log


def add_flags(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="what trtexec printed")
    parser.flag("--json", "print JSON, for programs")


def _as_json(found: Run) -> dict[str, object]:
    fields = asdict(found)
    times = fields.pop("times_ms")
    return {**fields, **{stage_key(s): times.get(s) for s in TITLES}, "notes": found.notes()}


def run(args: argparse.Namespace) -> None:
    runs = read_log(args.file)
    if args.json:
        say_json(runs=list(map(_as_json, runs)))
    else:
        say("\n\n".join(f"Run {n} of {len(runs)}\n{explain_run(r)}" for n, r in enumerate(runs, 1)))
