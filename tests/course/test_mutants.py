"""A checker refuses a mutant of its solution if, and only if, the mutant behaves differently.

`pytest -s` prints the counts.
"""

import _thread
import re
import threading
import warnings
from contextlib import contextmanager

import numpy as np
import pytest

from tests.course.mutants import mutants
from tests.course.other_inputs import equal, trial_of
from trtlab.course.attempts import is_blank
from trtlab.course.exercise import all_exercises
from trtlab.course.progress_file import NOT_YET, SOLVED
from trtlab.engine.capabilities import with_implied
from trtlab.engine.log import listening

# These do just what the solution does, on every input that the task allows.
DROPPED_CONVERSION = re.compile(r"(?:float|int|bool|np\.asarray)\((.*)\) => \1")
EQUIVALENT = {
    "progress.time_in_phases": {"kind == 'finish' => kind <= 'finish'"},
    "timing.median_compute_ms": {
        "'GPU Compute Time: min' => 'PU Compute Time: min'",
        "'GPU Compute Time: min' => 'GPU Compute Time: mi'",
        "'median = ' => 'edian = '",
        "'median = ' => 'median ='",
    },
    "batching.fits": {
        "zip(low, shape, high, strict=True) => zip(low, shape, high)",
        "True => False",
    },
    "profiles.cover": {"zip(*shapes, strict=True) => zip(*shapes)", "True => False"},
    "quantizing.channel_scales": {"(1, 2, 3) => (3, 2, 1)"},
    # One wide factor makes the product wide.
    "quantizing.int8_dot": {
        "a.astype(np.int32) => a",
        "b.astype(np.int32) => b",
        "np.int32 => np.int8",
        "np.int32 => np.int16",
    },
    "precision.top_k": {"np.argsort(-logits, axis=1) => np.argsort(-logits)"},
    "testing.is_close": {"got.size == 0 => got.size <= 0", "got => expected"},
}
# These return something else, which the task's words allow.
ALLOWED = {
    # The same sizes, in another container.
    "profiles.cover": {
        "tuple((min(axis) for axis in axes)) => (min(axis) for axis in axes)",
        "tuple((max(axis) for axis in axes)) => (max(axis) for axis in axes)",
    },
    # A cast to FP16 rounds everything under 65,520 to 65,504.
    "precision.overflowing": {"65504 => 65505"},
}

# Only the editions with a progress monitor build quickly enough for hundreds of mutants.
WITHOUT_GPU = [
    pytest.param(e, id=name, marks=pytest.mark.needs(*(["progress"] if e.needs else [])))
    for name, e in all_exercises().items()
    if "gpu" not in with_implied(e.needs)
]


@contextmanager
def interrupted_after(seconds):
    timer = threading.Timer(seconds, _thread.interrupt_main)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def second_opinion(found):
    """A function that tells whether an answer behaves differently from the solution."""
    trial, seeds = trial_of(found), range(12 if found.needs else 200)
    expected = [trial(np.random.default_rng(seed), found.model_answer) for seed in seeds]

    def differs(answer):
        try:
            got = (trial(np.random.default_rng(seed), answer) for seed in seeds)
            return not all(map(equal, got, expected))
        except (Exception, KeyboardInterrupt):
            return True

    return differs


@pytest.mark.parametrize("found", WITHOUT_GPU)
def test_a_mutant_is_refused_if_it_behaves_differently(found):
    refused, allowed, equivalent = [], [], []
    with warnings.catch_warnings(), listening():
        warnings.simplefilter("ignore")
        differs = second_opinion(found)
        assert not differs(found.model_answer)
        for source, change in mutants(found.solution_text).items():
            mutant = found.define(source)
            with interrupted_after(20):
                different = differs(mutant)
            with interrupted_after(20):
                verdict = found.check(mutant)
            if verdict.state == SOLVED:
                (allowed if different else equivalent).append(change)
            else:
                assert different and (verdict.state == NOT_YET or is_blank(mutant)), (
                    change,
                    verdict,
                )
                refused.append(change)
    print(
        found.name, f"{len(refused)} refused, {len(allowed)} allowed, {len(equivalent)} equivalent"
    )
    assert len(refused) >= 5
    assert set(allowed) == ALLOWED.get(found.name, set())
    others = {change for change in equivalent if not DROPPED_CONVERSION.fullmatch(change)}
    assert others == EQUIVALENT.get(found.name, set())
