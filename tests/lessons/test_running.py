"""Lessons in conditions that the main nbval run doesn't cover, and proof that it can fail."""

import shutil
import sys

import nbformat
import pytest

from trtlab.course.needs_magic import needs_of_cell
from trtlab.course.prebuild import code_of, execute
from trtlab.course.syllabus import LESSONS
from trtlab.machine.editions import live_source
from trtlab.zoo.downloads import MODELS

NBVAL = ("-m", "pytest", "-qx", "--nbval-lax", "--nbval-current-env", "-p", "no:cacheprovider")


@pytest.mark.scheduled
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.name)
def test_every_cell_survives_being_run_twice(lesson):
    code = code_of(lesson.name, solutions=False)
    notebook = execute(source for source in code for _ in range(2))
    assert notebook.cells[-1].execution_count == 2 * len(code)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems use TCP ports")
def test_kernels_that_start_together_do_not_compete_for_ports(tmp_path, python):
    code = (
        "import ipykernel; assert ipykernel.get_connection_info(unpack=True)['transport'] == 'ipc'"
    )
    notebook = execute([code])
    nbformat.write(notebook, tmp_path / "sockets.ipynb")
    result = python(*NBVAL, "-p", "scripts.nbval_plugin", cwd=tmp_path)
    assert result.status == 0 and "1 passed" in result.out, result.out


def downloads(lesson):
    cells = code_of(lesson.name, solutions=False)
    return any(
        'download("' in cell or MODELS.keys() & set(needs_of_cell(cell) or ()) for cell in cells
    )


def test_only_the_documented_lessons_download():
    downloading = [lesson.name[:2] for lesson in LESSONS if downloads(lesson)]
    assert downloading == ["14", "15", "20", "22", "23", "25"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "14_image_classifier",
        pytest.param("15_transformers", marks=pytest.mark.scheduled),
        "20_below_int8",
        pytest.param("22_language_model", marks=pytest.mark.scheduled),
        pytest.param(
            "23_model_optimizer", marks=[pytest.mark.scheduled, pytest.mark.needs("modelopt")]
        ),
        pytest.param("25_triton", marks=pytest.mark.needs("triton")),
    ],
)
def test_the_cells_of_a_downloaded_model_run_live(root, python, tmp_path, name):
    path = f"notebooks/{name}.ipynb"
    save = f"--save-run={tmp_path}"
    result = python(*NBVAL, path, save, cwd=root, TRTLAB_REQUIRE=",".join(MODELS))
    assert result.status == 0, result.out
    outputs = (tmp_path / f"{name}.json").read_text()
    assert '"Not run.' not in outputs, "a cell has no recording"  # --save-run allows that
    assert "?B/s" not in outputs, "a download's bar was saved"


FAULTS = {
    "a wrong scale formula": (
        "trtlab/quant/arithmetic.py",
        "np.float32) / np.float32(STEPS)",
        "np.float32) / np.float32(128)",
        "08_quantization_math",
        "Cell outputs differ",
    ),
    "an exception in a widget callback": (
        "trtlab/lessons/timing/figures.py",
        'f"p{percent:g}"',
        'f"p{percent / (100 - percent):g}"',
        "05_measuring",
        "ZeroDivisionError",
    ),
    "a recording that is out of date": (
        "data/recordings/01_onnx_import.json",
        "With its weights beside it",
        "With its weights in hand",
        "01_onnx_import",
        "Record it again",
    ),
    "a runner that returns stale output": (
        "trtlab/runtime/runner.py",
        "        self.compute()\n        self.download()\n",
        "        self.download()\n        self.compute()\n",
        "00_start_here",
        "AssertionError",
    ),
}


NEEDS = {
    "a recording that is out of date": ["builder"],
    "a runner that returns stale output": ["gpu"],
}


@pytest.mark.parametrize(
    "fault", [pytest.param(f, marks=pytest.mark.needs(*NEEDS.get(f, ()))) for f in FAULTS]
)
def test_a_planted_fault_turns_nbval_red(root, tmp_path, python, fault):
    file, right, wrong, lesson, symptom = FAULTS[fault]
    for folder in ("trtlab", "scripts", "data", "notebooks"):
        shutil.copytree(root / folder, tmp_path / folder)
    for name in ("conftest.py", "pyproject.toml"):
        shutil.copy(root / name, tmp_path)
    text = (tmp_path / file).read_text(encoding="utf-8")
    assert text.count(right) == 1
    (tmp_path / file).write_text(text.replace(right, wrong), encoding="utf-8")
    edition = {} if fault in NEEDS else {"TRTLAB_TENSORRT": "none"}  # a builder is slow to load
    result = python(*NBVAL, f"notebooks/{lesson}.ipynb", cwd=tmp_path, **edition)
    assert result.status == 1 and symptom in result.out, result.out


@pytest.mark.needs("builder")
def test_a_failure_says_where_it_was_and_keeps_the_notebook(tmp_path, python):
    stale = [nbformat.v4.new_output("stream", text="from an earlier run")]
    sources = ("print(6 * 7)", "1 / 0", "print('never run')")
    cells = [nbformat.v4.new_code_cell(s, outputs=stale, execution_count=1) for s in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "99_broken.ipynb")
    flags = ("-p", "scripts.failure_report", "--junitxml=junit.xml")
    assert python(*NBVAL, *flags, cwd=tmp_path).status == 1
    report = (tmp_path / "junit.xml").read_text(encoding="utf-8")
    for fact in ("Lesson 99_broken", "cell 1", live_source(), "ZeroDivisionError"):
        assert fact in report
    kept = nbformat.read(tmp_path / "build/failed/99_broken.ipynb", 4)
    nbformat.validate(kept)
    first, second, third = (cell.outputs for cell in kept.cells)
    assert (first[0].text, second[0].ename, third) == ("42\n", "ZeroDivisionError", [])
