"""Give the learner copies of scripts that they can keep and edit."""

from collections.abc import Iterable
from pathlib import Path

from trtlab.files.writing import explain_write


def copy_missing(scripts: Iterable[Path], folder: Path) -> str:
    """Copy files into `folder`, which is created if necessary, but never overwrite one.

    Returns text to append to a note: a remark on each file that was kept and differs from ours.
    """
    kept = ""
    for script in scripts:
        path, ours = folder / script.name, script.read_bytes()
        with explain_write(path):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                with path.open("xb") as file:
                    file.write(ours)
            except FileExistsError:
                if path.read_bytes() != ours:
                    kept += f" Your own `{path.name}` was kept. Rename it to get the lesson's."
    return kept
