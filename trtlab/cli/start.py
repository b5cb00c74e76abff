"""`trtlab start`: copy the workbook and open it in JupyterLab, or serve it to a class."""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from trtlab.builder.engine_cache import drop_exposed_engines
from trtlab.cli.install import add_jupyterlab
from trtlab.cli.output import say
from trtlab.cli.parser import Parser
from trtlab.course.syllabus import LESSONS
from trtlab.course.workbook import copy_workbook
from trtlab.errors import FileError, UsageError
from trtlab.files.cache_folder import cache_folder
from trtlab.files.text import comma_list


def add_flags(parser: Parser) -> None:
    """Add the arguments of `trtlab start` to the parser."""
    parser.add_argument(
        "folder",
        nargs="?",
        metavar="DIR",
        help="the folder to copy the lessons to; default: workbook, or /srv/trtlab with --hub",
    )
    parser.flag("--copy-only", "copy the lessons, but don't start JupyterLab")
    parser.flag("--solutions", "copy the lessons with the solution to every exercise filled in")
    parser.flag(
        "--prebuild",
        "download the lessons' models and build every lesson's engines into the cache, then exit",
    )
    parser.flag("--no-browser", "print JupyterLab's address instead of opening it in a browser")
    parser.flag(
        "--port=PORT",
        "the port for JupyterLab to listen on; default: JupyterLab's own, usually 8888, "
        "or 8000 with --hub",
        type=int,
    )
    parser.flag("--hub=FILE", "run JupyterHub for the learners listed in FILE; this needs root")
    parser.flag("--teacher=NAME", "with --hub, the teacher's user name; default: teacher")
    parser.flag(
        "--certificate=FILE",
        "with --hub, a TLS certificate; without one, the hub listens only on localhost",
    )
    parser.flag("--key=FILE", "with --hub, the certificate's private key")
    parser.flag(
        "--idle-minutes=N",
        "with --hub, stop a kernel that has been idle for N minutes; default: 30",
        type=float,
    )
    parser.flag("--no-prebuild", "with --hub, don't prepare the lessons' downloads and engines")


def _fetch_models() -> list[str]:
    """Download the lessons' pretrained models, and return the names of those that failed."""
    from trtlab.zoo.downloads import MODELS, fetch

    missing = []
    for name, model in MODELS.items():
        try:
            fetch(name)
            say(f"{model.title}: downloaded")
        except FileError as error:
            missing.append(name)
            say(f"{model.title}: {error}")
    return missing


def _prebuild() -> int:
    """Run every lesson to fill the engine cache. Return 1 if a lesson fails, or else 0.

    A model that can't be downloaded is a failure only if the TRTLAB_REQUIRE variable lists it.
    """
    from trtlab.course.prebuild import run_lesson
    from trtlab.machine.needs import require

    missing, failed = _fetch_models(), False
    require("builder")
    for lesson in LESSONS:
        print(f"{lesson.name}: ", end="", flush=True)
        error = run_lesson(lesson)
        failed |= error is not None
        say(error or "ready")
    say(f"The cache is {cache_folder()}.")
    if missing:
        say(
            f"Not downloaded: {comma_list(missing)}. The cells that need them will show recordings."
        )
    return int(failed)


def _open_lab(folder: Path, args: argparse.Namespace) -> int:
    """Run JupyterLab until it exits, and return its exit status.

    JupyterLab keeps its default security: it needs a token, and listens only on localhost.
    """
    add_jupyterlab()
    first = f"{LESSONS[0].name}.ipynb"
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{first}"]
    # By default, the server silently drops a widget's upload of more than 10 MiB.
    command.append(f"--ServerApp.tornado_settings={ {'websocket_max_message_size': 2**30} }")
    command += ["--no-browser"] if args.no_browser else []
    command += [] if args.port is None else [f"--port={args.port}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most GPU containers
        command.append("--allow-root")
    with subprocess.Popen(command, cwd=folder) as lab:
        signal.signal(signal.SIGTERM, lambda *_: lab.terminate())
        while True:
            with suppress(KeyboardInterrupt):  # JupyterLab also gets Ctrl-C, and asks to confirm
                return lab.wait()


def _run_hub(args: argparse.Namespace) -> int:
    """Create the class's accounts, prepare the lessons, and run JupyterHub until it is stopped."""
    if sys.platform != "linux":
        raise UsageError("--hub needs a Linux server.")
    from trtlab.course.hub import accounts, class_list, config
    from trtlab.course.prebuild import prebuild_once

    folder = accounts.HubFolder(Path(args.folder or "/srv/trtlab").expanduser().resolve())
    workshop = config.Workshop(
        folder,
        class_list.read_class_list(Path(args.hub)),
        class_list.user_name(args.teacher or "teacher", "--teacher"),
        8000 if args.port is None else args.port,
        30 if args.idle_minutes is None else args.idle_minutes,
        *(Path(file).absolute() if file else None for file in (args.certificate, args.key)),
    )
    config.check_settings(workshop)
    config.check_machine(folder)
    with config.only_hub(workshop):
        locked = accounts.update_accounts(folder, workshop.learners, workshop.teacher)
        say(f"Learners: {', '.join(workshop.learners)}\nTeacher: {workshop.teacher}")
        if locked:
            say(f"No longer listed, and locked: {', '.join(locked)}")
        say(f"The passwords are in {folder.passwords}.")
        status = 0 if args.no_prebuild else prebuild_once(folder.cache, again=args.prebuild)
        if args.prebuild:
            return status
        if status:
            say("Some lessons were not prepared; see above. To try again, add --prebuild.")
        say(f"Starting the hub at {workshop.url}. Press Ctrl-C to stop it.")
        config.run_hub(workshop, locked)
    return 0


def _refuse(args: argparse.Namespace, flags: str, reason: str) -> None:
    """Raise UsageError if one of these flags, which are separated by spaces, was given."""
    for flag in flags.split():
        if (value := getattr(args, flag[2:].replace("-", "_"))) is not None and value is not False:
            raise UsageError(f"{flag} {reason}.")


def run(args: argparse.Namespace) -> int:
    """Copy and open the workbook, fill the cache, or run a hub. Return the exit status."""
    if args.prebuild:
        _refuse(args, "--no-prebuild", "can't be used with --prebuild")
    if args.hub is not None:
        _refuse(args, "--copy-only --solutions", "can't be used with --hub")
        return _run_hub(args)
    _refuse(args, "--teacher --certificate --key --idle-minutes --no-prebuild", "needs --hub")
    drop_exposed_engines()
    if args.prebuild:
        return _prebuild()
    folder = Path("workbook" if args.folder is None else args.folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Name a folder for the workbook.")
    for line in copy_workbook(folder, args.solutions):
        say(line)
    say(f"The workbook is in {folder.resolve()}.")
    sys.stdout.flush()
    return 0 if args.copy_only else _open_lab(folder, args)
