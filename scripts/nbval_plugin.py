"""A pytest plugin that extends nbval.

It fills in solutions, tests widgets, checks recordings, and runs each lesson in an empty folder.
"""

import json
import os
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import nbval.kernel
import pytest
from jupyter_client import KernelManager
from nbval.plugin import IPyNbCell, IPyNbFile

from scripts.outputs import WORDS_VARY, live_source, outline
from trtlab.course.notebooks import exercise_in
from trtlab.course.prebuild import kernel_config
from trtlab.course.workbook import fill_in
from trtlab.zoo.recordings import recorded_cell

_ROOT = Path(__file__).resolve().parent.parent
_scratch = tempfile.TemporaryDirectory(prefix="trtlab-tests-", ignore_cleanup_errors=True)


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the options --renew, --blanks and --save-run."""
    parser.addoption("--renew", action="store_true", help="accept outputs that have changed")
    parser.addoption(
        "--blanks",
        action="store_true",
        help="leave the exercises blank instead of filling in solutions",
    )
    parser.addoption(
        "--save-run", type=Path, metavar="DIR", help="save outputs in DIR for scripts.notebooks"
    )


def pytest_configure(config: pytest.Config) -> None:
    """Give the kernels their own sockets, this checkout and, by default, an empty cache."""
    nbval.kernel.KernelManager = lambda **options: KernelManager(config=kernel_config(), **options)
    os.environ.setdefault("TRTLAB_CACHE", str(Path(_scratch.name, "cache")))
    paths = [str(_ROOT), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if config.getoption("save_run"):  # a download's bar would be published as a line that says 0%
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"


def pytest_unconfigure() -> None:
    """Delete the temporary folders."""
    _scratch.cleanup()


def _output_texts(item: Any) -> list[str]:
    return [
        o.get("text") or o.get("data", {}).get("text/plain", "") for o in item.test_outputs or ()
    ]


def _check_recording(item: Any) -> None:
    """Assert that a cell that ran on this machine has the same output as its recording."""
    recording = recorded_cell(item.parent.path.stem, item.cell.source)
    if recording and live_source(item.test_outputs):
        exact = WORDS_VARY not in item.cell.metadata.get("tags", ())
        actual, recorded = (outline(o, exact) for o in (item.test_outputs[1:], recording.content))
        assert actual == recorded, "This cell's output differs from its recording. Record it again."


def _save(item: Any, folder: Path) -> None:
    notebook: IPyNbFile = item.parent
    notebook.saved = {**getattr(notebook, "saved", {}), item.cell.source: item.test_outputs}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{notebook.path.stem}.json").write_text(json.dumps(notebook.saved))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Run a notebook cell with its solution filled in, then check or save its outputs."""
    if not isinstance(item, IPyNbCell):
        return (yield)
    if not hasattr(item.parent, "folder"):  # so that no lesson writes into notebooks/
        item.parent.folder = tempfile.mkdtemp(prefix="wörk book ", dir=_scratch.name)
        kernel = item.parent.kernel
        set_up = f"__import__('os').chdir({item.parent.folder!r})"
        if any("figures." in cell.source for cell in item.parent.nb.cells):
            set_up += "; __import__('scripts.walk_widgets').walk_widgets.walk_every_panel()"
        reply = kernel.execute_cell_input(set_up)
        kernel.await_reply(reply, timeout=120)
    if item.config.getoption("renew"):
        item.options["check"] = False
    blanks = item.config.getoption("blanks")
    if not blanks:
        item.cell.source = fill_in(item.cell.source)
    try:
        result = yield
    except Exception:
        print(*_output_texts(item))
        raise
    texts = _output_texts(item)
    if exercise_in(item.cell.source):
        accepted = ("Not tried." if blanks else "Solved.", "Needs a GPU.", "Needs TensorRT.")
        assert any(text.startswith(accepted) for text in texts), texts
    if folder := item.config.getoption("save_run"):
        _save(item, folder)
    else:
        assert not any(text.startswith("Not run.") for text in texts), (
            "This cell has no recording. Record it on a GPU."
        )
    if not item.config.getoption("renew"):
        _check_recording(item)
    return result
