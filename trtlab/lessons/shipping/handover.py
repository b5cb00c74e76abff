"""Copying the standalone script `ship.py` and its tests to a folder, and showing their source."""

import ast
import textwrap
from dataclasses import dataclass
from pathlib import Path

from trtlab.course.takeaway import copy_missing
from trtlab.views.notes import Note

TAKEAWAY = Path(__file__).parent / "takeaway"
FILES = ("ship.py", "test_engine.py")


def copy_scripts(folder: Path) -> Note:
    """Copy ship.py and test_engine.py into `folder`, and return a note that says where they are.

    The folder is created if necessary. Existing files are never overwritten.
    """
    kept = copy_missing([TAKEAWAY / name for name in FILES], folder)
    return Note(f"`{FILES[0]}` and `{FILES[1]}` are in `{folder}`.{kept}", "good")


@dataclass(frozen=True)
class Listing:
    """Python source code that a notebook displays with syntax highlighting."""

    code: str

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/markdown": f"```python\n{self.code}\n```", "text/plain": self.code}


def listing(file: str, *names: str) -> Listing:
    """Return the source of the named functions in `file`, for display in a notebook.

    `file` is "ship.py" or "test_engine.py". The lesson's original is read, not your copy.
    """
    text = (TAKEAWAY / file).read_text(encoding="utf-8")
    lines = text.splitlines()
    parts = {
        node.name: "\n".join(lines[node.lineno - len(node.decorator_list) - 1 : node.end_lineno])
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef)
    }
    return Listing("\n\n\n".join(textwrap.dedent(parts[name]) for name in names))
