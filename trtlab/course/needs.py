"""`%%needs`: a cell runs where its needs are met, and shows a real run's output elsewhere.

This is an input transformer. A cell magic would have to call `run_cell`, which hides a failure
from the tools that execute notebooks.
"""

import base64
import sys
from dataclasses import dataclass
from typing import Any

from IPython.display import display
from markupsafe import escape

from trtlab.engine.capabilities import available, why_unmet
from trtlab.engine.editions import live_source
from trtlab.errors import UsageError
from trtlab.views.notes import Note
from trtlab.views.picture import Picture
from trtlab.zoo.recordings import cell_key, recorded_cell, retired_cells

MAGIC = "%%needs"


def needs_of(text: str) -> list[str] | None:
    """The needs on a cell's first line, or None for an ordinary cell."""
    words = text.lstrip().partition("\n")[0].partition("#")[0].replace(",", " ").split()
    return words[1:] if words[:1] == [MAGIC] else None


def announce() -> None:
    """Say where the cell is about to run. Recordings take their source from this line."""
    text = f"{live_source()}, live"
    data = {"text/html": f'<small style="opacity:.7">{escape(text)}</small>', "text/plain": text}
    display(data, raw=True, metadata={"trtlab": {"live": live_source()}})


def _show(output: dict[str, Any]) -> None:
    if output["output_type"] == "stream":
        print(output["text"], end="", file=getattr(sys, output["name"]), flush=True)
    elif "image/png" in output["data"]:
        display(
            Picture(output["data"]["text/plain"], base64.b64decode(output["data"]["image/png"]))
        )
    else:
        display(output["data"], raw=True)


def replay(lesson: str, text: str, unmet: list[str]) -> None:
    recording = recorded_cell(lesson, text)
    lack = "This machine lacks " + " and ".join(f"`{need}`" for need in unmet)
    if recording is None:
        if cell_key(text) in retired_cells(lesson):
            cause = "The lesson has a newer version, which `trtlab start` adds to your workbook."
        else:
            cause = "It was edited."
        words = f"{lack}, and this cell has no recording. {cause} {why_unmet(unmet[0])}"
        display(Note(words, "warn", "Not run."))
        return
    if not recording.content:
        display(Note(f"{lack}. Where the cell runs, it prints nothing.", "warn", "Skipped."))
        return
    display(Note(f"{lack}, so this is from {recording.source}.", "warn", "Recorded."))
    for output in recording.content:
        _show(output)


@dataclass(frozen=True)
class NeedsTransformer:
    lesson: str
    # It asks the GPU, so IPython mustn't call it just to see whether a cell is complete.
    has_side_effects = True

    def __call__(self, lines: list[str]) -> list[str]:
        text = "".join(lines).lstrip()
        needs = needs_of(text)
        if needs is None:
            return lines
        if not needs:
            raise UsageError(f"Say what the cell needs, as in `{MAGIC} gpu`.")
        module = f"__import__('importlib').import_module({__name__!r})"
        if available(*needs):
            return [f"{module}.announce()\n", *text.splitlines(keepends=True)[1:]]
        unmet = [need for need in needs if why_unmet(need)]
        return [f"{module}.replay({self.lesson!r}, {text!r}, {unmet!r})\n"]
