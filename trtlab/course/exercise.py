"""Exercises: check, hint and solution."""

import importlib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from IPython.display import Markdown

from trtlab.course import session
from trtlab.course.judging import Case, Function, find_fault, is_blank
from trtlab.course.progress_file import NOT_TRIED, NOT_YET, SOLVED, UNAVAILABLE, note_progress
from trtlab.course.syllabus import LESSONS, Lesson
from trtlab.engine.capabilities import available, why_unmet, with_implied
from trtlab.errors import UsageError
from trtlab.files.text import did_you_mean
from trtlab.views.notes import Note


@dataclass(frozen=True)
class Verdict:
    state: str
    note: Note

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return self.note._repr_mimebundle_()


@dataclass(frozen=True)
class Exercise:
    model_answer: Function
    cases: Callable[[], Sequence[Case]]
    clue: str
    slips: Mapping[str, str]
    """Plausible mistakes and their explanations. Each is an edit of the solution: "old => new"."""
    needs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.model_answer.__module__.split('.')[-2]}.{self.model_answer.__name__}"

    @property
    def solution_text(self) -> str:
        return re.sub(r"  # type: .*", "", inspect.getsource(self.model_answer)).rstrip()

    @property
    def mistakes(self) -> dict[str, Function]:
        edits = {why: re.split(" => ?", edit) for edit, why in self.slips.items()}
        return {why: self.define(self.solution_text.replace(a, b)) for why, (a, b) in edits.items()}

    def define(self, source: str) -> Function:
        """The function that `source` defines in the solution's place."""
        exec(source, names := dict(self.model_answer.__globals__))
        return cast(Function, names[self.model_answer.__name__])

    def _judge(self, answer: Function) -> Verdict:
        if not callable(answer):
            raise UsageError(
                f"Pass the function itself, uncalled: .check({self.model_answer.__name__})"
            )
        if not available(*self.needs):
            title = "Needs a GPU." if "gpu" in with_implied(self.needs) else "Needs TensorRT."
            why = next(filter(None, map(why_unmet, self.needs)))
            words = (
                "It is neither solved nor failed. Write it anyway, then compare with "
                f"`.solution()`. {why}"
            )
            return Verdict(UNAVAILABLE, Note(words, "plain", title))
        if is_blank(answer):
            words = "Replace the `...` with your code, and run the cell again."
            return Verdict(NOT_TRIED, Note(words, "plain", "Not tried."))
        cases = self.cases()
        if fault := find_fault(answer, self.model_answer, cases, self.mistakes):
            return Verdict(NOT_YET, Note(fault, "warn", "Not yet."))
        return Verdict(SOLVED, Note(f"Right in all {len(cases)} cases.", "good", "Solved."))

    def _note(self, event: str) -> None:
        if session.folder:
            note_progress(session.folder, self.name, event)

    def check(self, answer: Function) -> Verdict:
        """Try the function on several cases, and say what is wrong with it, if anything."""
        verdict = self._judge(answer)
        self._note(verdict.state)
        return verdict

    def hint(self) -> Note:
        self._note("hint")
        return Note(self.clue, "plain", "Hint:")

    def solution(self) -> Markdown:
        self._note("solution")
        return Markdown(f"```python\n{self.solution_text}\n```")


def exercises_of(lesson: Lesson) -> list[Exercise]:
    module = importlib.import_module(f"trtlab.lessons.{lesson.topic}.exercises")
    return [value for value in vars(module).values() if isinstance(value, Exercise)]


def all_exercises() -> dict[str, Exercise]:
    return {found.name: found for lesson in LESSONS for found in exercises_of(lesson)}


def exercise(name: str) -> Exercise:
    """The exercise of a name such as "cache.max_range", with `check`, `hint` and `solution`.

    Raises UsageError if there is none.
    """
    own = (lesson for lesson in LESSONS if name.startswith(f"{lesson.topic}."))
    known = {found.name: found for lesson in own for found in exercises_of(lesson)}
    if name not in known:
        raise UsageError(f"There is no exercise {name!r}.{did_you_mean(name, all_exercises())}")
    return known[name]
