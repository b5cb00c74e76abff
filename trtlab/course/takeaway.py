"""Give the learner a copy of a script that they can keep and edit."""

from pathlib import Path

from trtlab.files.writing import explain_write


def copy_if_missing(script: Path, folder: Path) -> bool:
    """Copy a file into `folder`, which is created if necessary, but never overwrite one.

    Returns False if a different file of that name was already there, and was kept.
    """
    path, ours = folder / script.name, script.read_bytes()
    with explain_write(path):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(ours)
        except FileExistsError:
            return path.read_bytes() == ours
    return True
