"""Filling the engine cache before a class, by running every lesson once."""

import tempfile

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from trtlab.course.syllabus import Lesson
from trtlab.course.workbook import shipped_notebook, source_of


def run_lesson(lesson: Lesson) -> str | None:
    """Run it with its solutions, in a folder of its own. Returns the error, if there is one."""
    notebook = shipped_notebook(lesson.name, solutions=True)
    for cell in notebook["cells"]:
        cell["source"] = source_of(cell)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            NotebookClient(
                nbformat.from_dict(notebook), resources={"metadata": {"path": folder}}
            ).execute()
        except CellExecutionError as error:
            return f"{error.ename}: {error.evalue}"
        except DeadKernelError:
            return "The kernel died."
    return None
