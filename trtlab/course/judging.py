"""Running a learner's function on cases, and telling which known mistake it makes."""

import copy
import dis
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Function = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """`observe` calls an answer, and returns what should be the same for every right one."""

    description: str
    observe: Callable[[Function], Any]


@dataclass(frozen=True)
class Raised:
    kind: str
    message: str


def brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.size > 12:
            return f"a {value.dtype} array of shape {value.shape}"
        return " ".join(np.array2string(value, precision=5, separator=", ").split())
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 160 else f"{text[:157]}..."


def given(*arguments: Any, called: str = "") -> Case:
    """The case of calling an answer with these arguments."""
    description = called or ", ".join(map(brief, arguments))
    return Case(description, lambda answer: answer(*copy.deepcopy(arguments)))


def is_blank(answer: Function) -> bool:
    """Whether a function's body is still only `...` or `pass`, with or without a docstring."""
    if not hasattr(answer, "__code__"):
        return False
    idle = ("RESUME", "NOP", "RETURN_VALUE")
    return all(
        step.opname in idle or (step.opname.endswith("_CONST") and step.argval is None)
        for step in dis.get_instructions(answer)
    )


def outcome(case: Case, answer: Function) -> Any:
    try:
        return case.observe(answer)
    except Exception as error:
        own = getattr(getattr(answer, "__code__", None), "co_filename", None)
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == own]
        place = f" (at `{frames[-1].line}`)" if frames and frames[-1].line else ""
        return Raised(type(error).__name__, f"{str(error)[:300]}{place}")


def _same_array(got: Any, expected: Any) -> bool:
    if not isinstance(got, np.ndarray) or got.shape != expected.shape:
        return False
    # The width matters for the types that an engine reads; any wider one is just a number.
    strict = expected.dtype in (np.int8, np.float16, np.float32)
    if got.dtype != expected.dtype if strict else got.dtype.kind not in "biuf":
        return False
    return bool(np.allclose(got, expected, rtol=1e-4, atol=1e-9, equal_nan=True))


def same(got: Any, expected: Any) -> bool:
    """Equal, but for float rounding and the difference between a list and a tuple."""
    if isinstance(expected, Raised):
        return isinstance(got, Raised) and got.kind == expected.kind
    if isinstance(expected, np.ndarray):
        return _same_array(got, expected)
    if isinstance(expected, Mapping):
        alike = isinstance(got, Mapping) and set(got) == set(expected)
        return alike and all(same(got[key], value) for key, value in expected.items())
    if isinstance(got, np.ndarray):
        got = got.tolist()
    if isinstance(expected, list | tuple):
        alike = isinstance(got, Sequence) and not isinstance(got, str) and len(got) == len(expected)
        return alike and all(map(same, got, expected))
    if isinstance(expected, float | np.floating):
        number = isinstance(got, int | float | np.number)
        return number and bool(np.isclose(got, expected, rtol=1e-4, atol=0, equal_nan=True))
    return not isinstance(got, list | tuple) and bool(got == expected)


def _diagnose(
    answer: Function,
    failed: Case,
    got: Any,
    cases: Sequence[Case],
    mistakes: Mapping[str, Function],
) -> str | None:
    """Of the mistakes that fail this case in the same way, the one most like the answer overall."""

    def likeness(explanation: str) -> int:
        return sum(same(outcome(c, answer), outcome(c, mistakes[explanation])) for c in cases)

    suspects = [text for text, mistake in mistakes.items() if same(got, outcome(failed, mistake))]
    return max(suspects, key=likeness) if len(suspects) > 1 else next(iter(suspects), None)


def find_fault(
    answer: Function, solution: Function, cases: Sequence[Case], mistakes: Mapping[str, Function]
) -> str | None:
    """What is wrong with the answer, in words for the learner, or None if nothing is."""
    for case in cases:
        got, expected = outcome(case, answer), case.observe(solution)
        if same(got, expected):
            continue
        raised = isinstance(got, Raised)
        did = f"your code raised {got.kind}: {got.message}" if raised else f"you got {brief(got)}"
        if explanation := _diagnose(answer, case, got, cases, mistakes):
            return f"For {case.description}, {did}. {explanation}"
        if got is None:
            return f"For {case.description}, {did}. Is a `return` missing?"
        if isinstance(expected, np.ndarray) and getattr(got, "dtype", None) != expected.dtype:
            did += "" if raised else f", of type {getattr(got, 'dtype', type(got).__name__)}"
            return (
                f"For {case.description}, {did}. Expected {brief(expected)}, as {expected.dtype}."
            )
        if brief(got) == brief(expected):
            error = (
                np.abs(np.subtract(got, expected, dtype=float)).max()
                if isinstance(got, np.ndarray)
                else None
            )
            off = f" by up to {error:.3g}" if error else ""
            return f"For {case.description}, {did}, but its values are off{off}."
        return f"For {case.description}, {did}. Expected {brief(expected)}."
    return None
