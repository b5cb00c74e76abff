"""Run Polygraphy's commands from a notebook, and print the important lines of their logs."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from trtlab.errors import TrtlabError, UnavailableError, UsageError
from trtlab.machine.editions import edition
from trtlab.zoo.lesson_needs import why_unavailable

# The `polygraphy` script may not be on the PATH, or may belong to another Python.
_POLYGRAPHY = "import sys; from polygraphy.tools import main; sys.exit(main())"
_PROGRAMS = {"polygraphy": [sys.executable, "-c", _POLYGRAPHY], "python": [sys.executable]}
_RESULTS = "Comparing Output|SNR:|Finished reducing|Total Nodes|Saving input"
_VERDICT = r"^\[[IE]\] (PASSED|FAILED) \| Runtime"
_DETAILS = r" \| Runtime: .*| \(dtype=.*"
_WIDTH, _ERROR_LINES = 110, 12


@dataclass(frozen=True)
class Log:
    """The whole output of one command, and whether its exit status was 0."""

    text: str = field(repr=False)
    passed: bool

    @property
    def snr_db(self) -> dict[str, float]:
        """The signal-to-noise ratio of each tensor that `--compare snr` compared, by name."""
        found = re.findall(r"Comparing Output: '(.*?)' .*\n.*SNR: (\S+) dB", self.text)
        return {name: float(value) for name, value in found}

    def _ipython_display_(self) -> None:
        """Show nothing, because the important lines have already been printed."""


def _environment() -> dict[str, str]:
    settings = {
        "POLYGRAPHY_AUTOINSTALL_DEPS": "0",
        "PYTHONIOENCODING": "utf-8",
        "PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path),
        "NO_COLOR": "1",
    }
    if not why_unavailable("builder"):
        settings["POLYGRAPHY_USE_TENSORRT_RTX"] = str(int(edition().rtx))
    return {**os.environ, **settings}


def _failure(text: str, status: int) -> TrtlabError:
    """Return the error for a command that could not finish its work."""
    if "Could not find the CUDA runtime library" in text:
        return UnavailableError(
            "Polygraphy needs the CUDA runtime library to run an engine. Run "
            f"`{sys.executable} -m trtlab install --tool=polygraphy`, which adds it."
        )
    lines = [line for line in text.splitlines() if line.strip() and not re.match(_VERDICT, line)]
    ending = "\n".join(lines[-_ERROR_LINES:])
    return TrtlabError(f"The command exited with status {status}. Its log ends:\n{ending}")


@dataclass(frozen=True)
class Shell:
    """Runs `polygraphy` commands in a folder, with this kernel's Python and TensorRT."""

    folder: Path

    def __call__(self, command: str, show: str = _RESULTS) -> Log:
        """Print a command, run it, and print its verdict and the lines that match `show`.

        Long lines are shortened. With `show=""`, the whole log is printed as it is. A comparison
        that fails is a result. Any other failure raises TrtlabError.
        """
        words = shlex.split(command)
        if words[:1] != ["polygraphy"]:
            raise UsageError("This runs only commands that start with `polygraphy`.")
        # Python has joined the continued lines, and only their indentation shows where.
        print("$", " \\\n    ".join(re.split(r"\s{2,}", command.strip())), flush=True)
        # An interrupted `debug reduce` leaves this file, and the next one would refuse to start.
        (self.folder / "polygraphy_debug.onnx").unlink(missing_ok=True)
        arguments = [
            part
            for before, word in zip(["--check", *words], words, strict=False)
            for part in (_PROGRAMS.get(word, [word]) if before == "--check" else [word])
        ]
        done = subprocess.run(
            arguments,
            cwd=self.folder,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        text = re.sub(r"\x1b\[[\d;]*m", "", done.stdout)
        if done.returncode and "Accuracy Summary" not in text:
            raise _failure(text, done.returncode)
        for line in text.splitlines():
            if not show:
                print(line)
            elif re.search(show, line) or re.match(_VERDICT, line):
                line = re.sub(_DETAILS, "", line)
                print(line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}...")
        return Log(text, done.returncode == 0)
