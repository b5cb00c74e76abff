"""What nbval lacks, as a pytest plugin: solutions, widgets, recordings and a clean folder."""

import json
import os
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from nbval.plugin import IPyNbCell, IPyNbFile

from trtlab.course.progress_file import NOT_TRIED, SOLVED, UNAVAILABLE
from trtlab.course.workbook import exercise_in, fill_in

_ROOT = Path(__file__).resolve().parent.parent
_scratch = tempfile.TemporaryDirectory(prefix="trtlab-tests-", ignore_cleanup_errors=True)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--renew", action="store_true", help="accept changed outputs of tagged cells")
    parser.addoption(
        "--blanks", action="store_true", help="leave the exercises as learners get them"
    )
    parser.addoption(
        "--save-run", type=Path, metavar="DIR", help="keep outputs for scripts.notebooks"
    )


def pytest_configure() -> None:
    os.environ["TRTLAB_WALK_WIDGETS"] = "1"
    os.environ.setdefault("TRTLAB_CACHE", str(Path(_scratch.name, "cache")))  # a cold one
    paths = [str(_ROOT), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def pytest_unconfigure() -> None:
    _scratch.cleanup()


def _remarks(item: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for output in item.test_outputs:
        found |= output.get("metadata", {}).get("trtlab", {})
    return found


def _save(item: Any, folder: Path) -> None:
    notebook: IPyNbFile = item.parent
    notebook.saved = {**getattr(notebook, "saved", {}), item.cell.source: item.test_outputs}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{notebook.path.stem}.json").write_text(json.dumps(notebook.saved))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if not isinstance(item, IPyNbCell):
        return (yield)
    if not hasattr(item.parent, "folder"):  # so that no lesson writes into notebooks/
        item.parent.folder = tempfile.mkdtemp(prefix="wörk book ", dir=_scratch.name)
        kernel = item.parent.kernel
        move = kernel.execute_cell_input(f"__import__('os').chdir({item.parent.folder!r})")
        kernel.await_reply(move, timeout=120)
    if item.config.getoption("renew"):
        item.options["check"] = False
    blanks = item.config.getoption("blanks")
    if not blanks:
        item.cell.source = fill_in(item.cell.source)
    try:
        result = yield
    except Exception:
        print(
            *(
                output.get("text") or output.get("data", {}).get("text/plain", "")
                for output in item.test_outputs or ()
            )
        )
        raise
    remarks = _remarks(item)
    if exercise_in(item.cell.source):
        allowed = (NOT_TRIED if blanks else SOLVED, UNAVAILABLE)
        assert remarks.get("verdict") in allowed, item.test_outputs
    if folder := item.config.getoption("save_run"):
        _save(item, folder)
    else:
        assert not remarks.get("unrecorded"), "This cell has no recording. Run it on a GPU."
    return result
