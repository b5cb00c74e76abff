"""Fill the engine cache before a class, by running every lesson once."""

import hashlib
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from traitlets.config import Config

from trtlab.builder.engine_cache import ALL_PUBLIC
from trtlab.course.notebooks import source_of
from trtlab.course.syllabus import LESSONS, Lesson
from trtlab.course.workbook import learner_notebook


def code_of(lesson: str, solutions: bool) -> list[str]:
    """Return the source of each code cell in a lesson, with exercises solved if `solutions`."""
    cells = learner_notebook(lesson, solutions)["cells"]
    return [source_of(cell) for cell in cells if cell["cell_type"] == "code"]


def kernel_config() -> Config:
    """Return the settings for one new kernel, which may start at the same time as others.

    Jupyter chooses a kernel's TCP ports seconds before the kernel binds them, so two kernels can
    get the same port. On Linux, sockets with a unique name replace the ports.
    """
    sockets = {"transport": "ipc", "ip": f"@trtlab-{uuid.uuid4().hex}"}
    return Config(KernelManager=sockets if sys.platform == "linux" else {})


def execute(code: Iterable[str], **variables: str) -> nbformat.NotebookNode:
    """Run code cells in a new kernel and a temporary folder, and return the executed notebook.

    `variables` are extra environment variables. Raises CellExecutionError if a cell fails.
    """
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in code])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        resources = {"metadata": {"path": folder}}
        client = NotebookClient(notebook, resources=resources, config=kernel_config())
        client.extra_arguments = ["--log-level=ERROR"]  # or each kernel prints a start-up warning
        return client.execute(env={**os.environ, **variables})


def run_lesson(lesson: Lesson) -> str | None:
    """Run a lesson with its solutions, and store its engines in the shared cache.

    Returns the message of the error that stopped the lesson, or None if it finished.
    """
    try:
        execute(code_of(lesson.name, solutions=True), **{ALL_PUBLIC: "1"})
    except CellExecutionError as error:
        return f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        return "The Jupyter kernel stopped unexpectedly."
    return None


def prebuild_once(cache: Path, again: bool = False) -> int:
    """Run `trtlab start --prebuild` for a cache folder, and return its exit status.

    Unless `again` is true, do nothing if it has run with the same lessons, trtlab and TensorRT.
    """
    packages = (f"{found.name} {found.version}" for found in metadata.distributions())
    versions = sorted({text for text in packages if text.startswith(("tensorrt", "trtlab"))})
    facts = versions, [code_of(lesson.name, solutions=False) for lesson in LESSONS]
    done = cache / f"prebuilt-{hashlib.sha256(str(facts).encode()).hexdigest()[:16]}"
    if done.exists() and not again:
        return 0
    # A separate process releases its GPU memory when it ends.
    command = [sys.executable, "-I", "-m", "trtlab", "start", "--prebuild"]
    status = subprocess.run(command, env={**os.environ, "TRTLAB_CACHE": str(cache)}).returncode
    if status in (0, 1):  # every lesson was tried
        done.touch()
    return status
