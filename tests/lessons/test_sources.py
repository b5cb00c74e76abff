"""The frame that every lesson keeps to, and the things that nbval can't see."""

import ast
import builtins
import re
import symtable

import nbformat
import pytest

from scripts.notebooks import from_source, live_source
from trtlab.course.exercise import all_exercises, exercise, exercises_of
from trtlab.course.needs import needs_of
from trtlab.course.syllabus import LESSONS
from trtlab.course.workbook import exercise_in, fill_in
from trtlab.engine.capabilities import with_implied
from trtlab.zoo.recordings import RECORDINGS, cell_key, read_recordings
from trtlab.zoo.shipped import NOTEBOOKS

each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.name)


def shipped(lesson):
    return nbformat.read(NOTEBOOKS / f"{lesson.name}.ipynb", 4)


def code_cells(lesson):
    return [cell for cell in shipped(lesson).cells if cell.cell_type == "code"]


def test_the_course_has_its_size(root):
    assert len(all_exercises()) >= 45
    assert sum(lesson.minutes for lesson in LESSONS) <= 300
    assert sorted(p.stem for p in NOTEBOOKS.glob("*.ipynb")) == [lesson.name for lesson in LESSONS]
    files = [p for folder in ("data", "notebooks", "docs") for p in (root / folder).rglob("*")]
    assert sum(p.stat().st_size for p in files) < 9 * 2**20


@each_lesson
def test_the_notebook_is_its_source(lesson):
    nbformat.validate(shipped(lesson))
    left, right = (
        [(c.cell_type, c.source, c.metadata) for c in n.cells]
        for n in (shipped(lesson), from_source(lesson.name))
    )
    assert left == right, "Run `make notebooks`."


@each_lesson
def test_every_cell_has_a_real_output_and_every_need_a_recording(lesson):
    cells = [cell for cell in code_cells(lesson) if not exercise_in(cell.source)]
    assert all(cell.execution_count for cell in cells)
    needy = [cell for cell in cells if needs_of(cell.source)]
    assert all(live_source(cell.outputs) for cell in needy)
    assert set(read_recordings(RECORDINGS / f"{lesson.name}.json")) == {
        cell_key(c.source) for c in needy
    }


@each_lesson
def test_it_has_pictures_with_alt_text_and_no_dead_widgets(lesson):
    shown = [output.get("data", {}) for cell in code_cells(lesson) for output in cell.outputs]
    pictures = [data for data in shown if "image/png" in data]
    assert pictures and all(len(data["text/plain"]) > 30 for data in pictures)
    assert not any("widget" in kind for data in shown for kind in data)


@each_lesson
def test_the_frame(lesson):
    cells, index = shipped(lesson).cells, LESSONS.index(lesson)
    assert f"In {lesson.minutes} minutes" in cells[0].source
    assert f'trtlab.begin("{lesson.name}")' in cells[1].source
    assert "## Key points" in cells[-2].source
    assert all(
        f"({other.name}.ipynb)" in cells[-1].source
        for other in LESSONS[max(index - 1, 0) : index + 2]
        if other != lesson
    )
    links = re.findall(r"\]\((\w+\.ipynb)\)", "".join(cell.source for cell in cells))
    assert all((NOTEBOOKS / link).exists() for link in links)
    assert sum("nbval-check-output" in cell.metadata.get("tags", []) for cell in cells) >= 3
    assert max(cell.source.count("\n") for cell in code_cells(lesson)) < 36


@each_lesson
def test_every_gpu_cell_asserts(lesson):
    cells = [
        c.source for c in code_cells(lesson) if "gpu" in with_implied(needs_of(c.source) or ())
    ]
    only_defines = ("\nclass Calibrator",)
    assert [
        c for c in cells if not any(s in c for s in ("assert", "expect_error", *only_defines))
    ] == []


@each_lesson
def test_its_exercises_are_all_there_with_their_solutions_signatures(lesson):
    cells = {name: c.source for c in code_cells(lesson) if (name := exercise_in(c.source))}
    assert set(cells) == {found.name for found in exercises_of(lesson)} and len(cells) >= 3
    for name, source in cells.items():
        blank, solved = (ast.parse(text).body[0] for text in (source, fill_in(source)))
        assert ast.dump(blank.args) == ast.dump(solved.args), name
        assert ast.get_docstring(blank) == ast.get_docstring(solved), name
    if lesson.name[:2] in ("01", "02", "03", "04", "05", "06", "07", "10"):
        assert any(found.needs for found in exercises_of(lesson))


def globals_in(table):
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for child in table.get_children():
        yield from globals_in(child)


@each_lesson
def test_no_cell_leans_on_an_exercise_or_on_a_need_that_it_does_not_share(lesson):
    defined = {name: [set()] for name in dir(builtins)}
    for cell in code_cells(lesson):
        name = exercise_in(cell.source)
        needs = with_implied(exercise(name).needs if name else needs_of(cell.source) or ())
        table = symtable.symtable(fill_in(cell.source).replace("%%needs", "#"), "cell", "exec")
        own = {s.get_name() for s in table.get_symbols() if s.is_local()}
        for used in set(globals_in(table)) - own:
            assert any(theirs <= needs for theirs in defined.get(used, [])), f"{used} in {cell.id}"
        for made in () if name else own:
            defined.setdefault(made, []).append(needs)
