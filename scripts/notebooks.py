"""Make notebooks/*.ipynb and data/recordings/ from notebooks/src/ and from real runs.

    python -m scripts.notebooks [RUN_FOLDER ...]

A run folder is what `pytest --save-run` wrote. Each code cell takes its output from the first
folder in which that very text ran live, and otherwise keeps the output that it had.
"""

import base64
import io
import json
import sys
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from PIL import Image

from trtlab.course.needs import needs_of
from trtlab.course.syllabus import LESSONS
from trtlab.course.workbook import exercise_in
from trtlab.files.versioned import dump_stored
from trtlab.files.writing import write_whole
from trtlab.zoo.recordings import RECORDINGS, cell_key
from trtlab.zoo.shipped import NOTEBOOKS

Outputs = list[dict[str, Any]]
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
WIDGET = "application/vnd.jupyter.widget-view+json"


def from_source(name: str) -> nbformat.NotebookNode:
    notebook = jupytext.read(NOTEBOOKS / "src" / f"{name}.py", fmt="py:percent")
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for index, cell in enumerate(notebook.cells):
        cell.id = f"{name[:2]}-{index:02}"
        cell.metadata = {"tags": cell.metadata.tags} if "tags" in cell.metadata else {}
        if cell.source.startswith("diagrams.flow("):  # its code only repeats the picture's words
            cell.metadata["jupyter"] = {"source_hidden": True}
    return notebook


def _shrink(png: str) -> str:
    image = Image.open(io.BytesIO(base64.b64decode(png)))
    if image.mode == "P":
        return png
    stream = io.BytesIO()
    image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        stream, "png", optimize=True
    )
    return base64.b64encode(stream.getvalue()).decode()


def _still(outputs: Outputs) -> Outputs:
    """The outputs as they can be read with no kernel: a widget leaves only its picture."""
    kept = []
    for output in outputs:
        data = dict(output.get("data", {}))
        if data.pop(WIDGET, None) and set(data) == {"text/plain"}:
            continue
        if "image/png" in data:
            data = {"image/png": _shrink(data["image/png"]), "text/plain": data["text/plain"]}
        kept.append({**output, "data": data} if data else output)
    return kept


def live_source(outputs: Outputs) -> str | None:
    """Where a `%%needs` cell says that it ran, if it did."""
    source: str | None = (outputs or [{}])[0].get("metadata", {}).get("trtlab", {}).get("live")
    return source


def _known_outputs(name: str, runs: list[Path]) -> dict[str, Outputs]:
    found: list[tuple[str, Outputs]] = []
    for path in (folder / f"{name}.json" for folder in runs):
        if path.exists():
            found += json.loads(path.read_bytes()).items()
    if (NOTEBOOKS / f"{name}.ipynb").exists():
        cells = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells
        found += [(cell.source, cell.outputs) for cell in cells if cell.get("execution_count")]
    ran = [(text, outputs) for text, outputs in found if not needs_of(text) or live_source(outputs)]
    return {cell_key(text): outputs for text, outputs in reversed(ran)}


def publish(name: str, runs: list[Path]) -> list[str]:
    """Write one lesson and its recordings. Returns the cells that have never run."""
    notebook, known = from_source(name), _known_outputs(name, runs)
    recordings, unrun = {}, []
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate((c for c in code if not exercise_in(c.source)), start=1):
        if (key := cell_key(cell.source)) not in known:
            unrun.append(cell.id)
            continue
        outputs = _still(known[key])
        if needs_of(cell.source):
            content = [{k: v for k, v in o.items() if k != "execution_count"} for o in outputs[1:]]
            content = json.loads(json.dumps(content, sort_keys=True))  # in the notebook's order
            recordings[key] = {"source": live_source(outputs), "content": content}
        cell.execution_count = count
        cell.outputs = [
            nbformat.from_dict({**o, "execution_count": count} if "execution_count" in o else o)
            for o in outputs
        ]
    write_whole(NOTEBOOKS / f"{name}.ipynb", nbformat.writes(notebook) + "\n")
    write_whole(RECORDINGS / f"{name}.json", dump_stored({"recordings": recordings}))
    return unrun


if __name__ == "__main__":
    for lesson in LESSONS:
        if cells := publish(lesson.name, [Path(folder) for folder in sys.argv[1:]]):
            print(f"{lesson.name}: no output yet for {' '.join(cells)}")
