"""Run a command as a learner would type it, and return its log."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from trtlab.errors import TrtlabError, UsageError

_LOG_PREFIX = re.compile(r"^\d{4}-\d\d-\d\d [\d:,]+ - \[modelopt\]\[onnx\] - ")
_PACKAGE_FOLDER = re.compile(r"^.*[/\\](?=modelopt[/\\]\S+\.py:\d)")


@dataclass(frozen=True)
class Log:
    """The lines that a command wrote, without timestamps and installation folders."""

    lines: list[str]

    def show(self, *texts: str, most: int = 8) -> None:
        """Print the first `most` lines that contain any of `texts`, and count the others."""
        found = [line for line in self.lines if any(text in line for text in texts)]
        print(*found[:most], sep="\n")
        if found[most:]:
            print(f"... and {len(found) - most} more")


@dataclass(frozen=True)
class Terminal:
    """Runs `python ...` commands in `folder`, with the interpreter `python`. No shell is used."""

    python: Path
    folder: Path

    def run(self, command: str, *more: str | Path) -> Log:
        """Run a command, which may span several lines, and wait for it to end.

        `more` holds further arguments, such as paths, which need no quoting.
        Raises TrtlabError, with the end of the log, if the command fails.
        """
        program, *arguments = shlex.split(command) or [""]
        if program != "python":
            raise UsageError("The command must start with `python`.")
        variables = dict(os.environ)
        if self.python != Path(sys.executable):
            variables.pop("PYTHONPATH", None)  # it names the kernel's packages
        done = subprocess.run(
            [self.python, *arguments, *more],
            cwd=self.folder,
            env=variables | {"PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        lines = [_PACKAGE_FOLDER.sub("", _LOG_PREFIX.sub("", x)) for x in done.stdout.splitlines()]
        if done.returncode:
            ending = "\n".join(lines[-12:])
            raise TrtlabError(f"The command failed with exit status {done.returncode}:\n{ending}")
        return Log(lines)
