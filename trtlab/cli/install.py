"""`trtlab install`: install the TensorRT and pycuda packages that match this machine's GPU."""

import argparse
import importlib.util
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from trtlab.cli.output import say
from trtlab.cli.parser import Parser
from trtlab.errors import UnavailableError
from trtlab.machine.installing import install_step
from trtlab.machine.packages import Step, choose_packages
from trtlab.machine.system import this_machine
from trtlab.zoo.tools import TOOLS, install_tool

_FAILED = Path(sys.prefix, "trtlab-failed.txt")


def add_flags(parser: Parser) -> None:
    """Add the arguments of `trtlab install` to the parser."""
    parser.flag("--dry-run", "list the packages that would be installed, but install nothing")
    parser.flag(
        "--cuda=N",
        "install for CUDA version N (12 or 13), for example to build a container image with "
        "no GPU; default: the version that the driver supports",
        type=int,
        choices=(12, 13),
    )
    parser.flag("--no-retry", "skip the packages that failed to install the last time")
    parser.flag(
        "--tool=NAME",
        f"install a tool for Part III instead: {', '.join(TOOLS)}",
        choices=TOOLS,
    )


def add_jupyterlab() -> None:
    """Install JupyterLab if it is missing.

    It is not installed with trtlab, because Colab and editors run the lessons without it.
    """
    if not importlib.util.find_spec("jupyterlab"):
        say("Installing JupyterLab, which is needed only once. To skip this, use --copy-only.")
        install_step(Step("jupyterlab>=4.1"))


def _install_all(steps: tuple[Step, ...], retry: bool) -> list[str]:
    """Run every installation step, even if some fail, and return a message for each failure."""
    skipped = [] if retry or not _FAILED.exists() else _FAILED.read_text("utf-8").splitlines()
    errors = {}
    for number, step in enumerate(steps, 1):
        if step.package in skipped:
            errors[step.package] = f"{step.package} failed to install the last time."
            continue
        say(f"\n[{number}/{len(steps)}] {step}")
        try:
            install_step(step)
        except UnavailableError as error:
            errors[step.package] = str(error)
    with suppress(OSError):
        _FAILED.write_text("\n".join(errors), "utf-8")
    again = f"To try again, run `{sys.executable} -m trtlab install`."
    return [f"{error} {again}" for error in errors.values()]


def run(args: argparse.Namespace) -> int:
    """Install the GPU packages or a tool. Return 1 if something is still missing, or else 0."""
    if args.tool:
        say(f"For {TOOLS[args.tool].title}: {' '.join(TOOLS[args.tool].pip_arguments)}")
        if not args.dry_run:
            install_tool(args.tool)
            say("It is installed.")
        return 0
    machine = this_machine()
    machine = replace(machine, cuda=args.cuda or machine.cuda)
    choice = choose_packages(machine)
    if machine.cuda is None and not choice.steps:
        say("There is no NVIDIA GPU here, so there is nothing more to install.")
        return 0
    problems = list(choice.gaps)
    if choice.steps:
        say("For this machine:" + "".join(f"\n  {step}" for step in choice.steps))
        if not args.dry_run:
            problems = _install_all(choice.steps, retry=not args.no_retry) + problems
    for problem in problems:
        say(f"\n{problem}")
    if problems:
        say("\nEvery lesson still works: a cell that can't run here shows a recorded result.")
    elif not (args.dry_run and choice.steps):
        say("The packages are installed. Run `trtlab doctor` to test them.")
    return int(bool(problems))
