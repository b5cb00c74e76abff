import json
import shutil

import nbformat

from scripts import notebooks
from trtlab.zoo.recordings import RECORDINGS
from trtlab.zoo.shipped import NOTEBOOKS

LESSON = "12_testing_conversions"


def test_recordings_are_the_same_bytes_from_a_run_and_from_the_notebook(tmp_path, monkeypatch):
    shutil.copytree(NOTEBOOKS / "src", tmp_path / "src")
    for name in ("NOTEBOOKS", "RECORDINGS"):
        monkeypatch.setattr(notebooks, name, tmp_path)
    cells = nbformat.read(NOTEBOOKS / f"{LESSON}.ipynb", 4).cells
    unsorted = {  # a kernel sends an output's fields in any order
        cell.source: [dict(reversed(output.items())) for output in cell.outputs]
        for cell in cells
        if cell.get("execution_count")
    }
    run, file = tmp_path / "run", f"{LESSON}.json"
    run.mkdir()
    (run / file).write_text(json.dumps(unsorted))

    for runs in ([run], []):
        assert notebooks.publish(LESSON, runs) == []
        assert (tmp_path / file).read_bytes() == (RECORDINGS / file).read_bytes()
