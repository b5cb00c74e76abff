"""Filling the engine cache before a class, by running every lesson once."""

import tempfile

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from trtlab.course.syllabus import Lesson
from trtlab.course.workbook import shipped_notebook, source_of


def execute(lesson: str, *more_cells: str) -> nbformat.NotebookNode:
    """Run a lesson with its solutions, in a folder of its own, and then any further cells."""
    cells = shipped_notebook(lesson, solutions=True)["cells"]
    code = [source_of(cell) for cell in cells if cell["cell_type"] == "code"]
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(source) for source in (*code, *more_cells)]
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()


def run_lesson(lesson: Lesson) -> str | None:
    """The error that ends the lesson, if there is one."""
    try:
        execute(lesson.name)
    except CellExecutionError as error:
        return f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        return "The kernel died."
    return None
