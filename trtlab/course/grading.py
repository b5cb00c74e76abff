"""A class's progress, read from the learners' folders. None of their code is run."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trtlab.course.progress_file import FILE_NAME, NOT_YET, Entry, read_progress
from trtlab.errors import FileError
from trtlab.files.text import printable


@dataclass(frozen=True)
class Learner:
    name: str
    entries: dict[str, Entry] = field(default_factory=dict)
    problem: str | None = None

    def count(self, state: str, exercises: Sequence[str]) -> int:
        return sum(self.entries.get(name, Entry()).state == state for name in exercises)

    def stuck_on(self, exercises: Sequence[str]) -> list[str]:
        """Tried, wrong, and not solved since. One that needs a GPU is not among them."""
        return [name for name in exercises if self.entries.get(name, Entry()).state == NOT_YET]


def _names(folders: Sequence[Path]) -> list[str]:
    """Each folder's path without the parts that all of them share, at either end."""
    paths = [folder.absolute().parts for folder in folders]
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while min(map(len, paths)) > 1 and len({parts[end] for parts in paths}) == 1:
            paths = [parts[rest] for parts in paths]
    return ["/".join(parts) for parts in paths]


def _read(name: str, folder: Path) -> Learner:
    try:
        if not folder.is_dir():
            raise FileError(f"{folder} is not a folder.")
        if not (folder / FILE_NAME).is_file():
            raise FileError(f"{folder} has no {FILE_NAME}: no exercise cell was run there.")
        return Learner(name, read_progress(folder))
    except (FileError, OSError) as error:
        return Learner(name, problem=str(error))


def read_class(folders: Sequence[Path]) -> list[Learner]:
    """Every learner. A folder that can't be read is a learner with a `problem`."""
    return list(map(_read, _names(folders), folders))


def _as_text(cell: str) -> str:
    # A spreadsheet takes these for the start of a formula, and a leading digit for a number.
    text = printable(cell)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@0123456789") else text


def class_csv(learners: Sequence[Learner], exercises: Sequence[str]) -> bytes:
    """A row for each learner and a column for each exercise, marked as UTF-8 for spreadsheets."""
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(["learner", "problem", *exercises])
    for learner in learners:
        states = [
            "" if learner.problem else learner.entries.get(n, Entry()).state for n in exercises
        ]
        writer.writerow([_as_text(learner.name), _as_text(learner.problem or ""), *states])
    return stream.getvalue().encode("utf-8-sig")
