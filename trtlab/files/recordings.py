"""What real GPU runs produced, for machines that can't run the same thing."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trtlab.files.errors import UnavailableError
from trtlab.files.locations import DATA
from trtlab.files.stored import read_stored

RECORDINGS = DATA / "recordings"


@dataclass(frozen=True)
class Recording:
    source: str
    """Where it ran, such as "TensorRT 8.6.0, NVIDIA H200"."""
    content: Any

    @property
    def label(self) -> str:
        return f"recorded: {self.source}"


def cell_key(text: str) -> str:
    """A cell's recording is filed under its text, so edited code never shows an old output."""
    return hashlib.sha256(text.replace("\r\n", "\n").strip().encode()).hexdigest()[:16]


def read_recordings(path: Path) -> dict[str, Recording]:
    if not path.exists():
        return {}
    stored = read_stored(path, "a file of recordings", "Install trtlab again.", recordings=dict)
    return {key: Recording(**entry) for key, entry in stored["recordings"].items()}


def recorded_cell(lesson: str, text: str) -> Recording | None:
    return read_recordings(RECORDINGS / f"{lesson}.json").get(cell_key(text))


def recorded_measurement(name: str) -> Recording:
    found = read_recordings(RECORDINGS / "measurements.json").get(name)
    if found is None:
        raise UnavailableError(f"Measuring {name} needs a GPU, and no recording of it is shipped.")
    return found
