"""The exercises of lesson 04."""

from trtlab.course.exercise import Exercise
from trtlab.course.judging import Case, Function, given
from trtlab.course.workbench import trt
from trtlab.engine.log import listening
from trtlab.engine.parse import parse
from trtlab.zoo.sketches import frozen_classifier


def depth(phase: str, parents: dict[str, str | None]) -> int:
    """How far to indent a phase: 0 if it has no parent, 1 if its parent has none, and so on."""
    parent = parents[phase]
    return 0 if parent is None else 1 + depth(parent, parents)


def time_in_phases(events: list[tuple[float, str, str]]) -> dict[str, float]:
    """The total seconds in each phase, from (time, "start" or "finish", name) events."""
    totals: dict[str, float] = {}
    for seconds, kind, name in events:
        totals[name] = totals.get(name, 0.0) + (seconds if kind == "finish" else -seconds)
    return totals


def stop_after(steps: int) -> "trt.IProgressMonitor":
    """A monitor that lets `steps` steps pass, and cancels the build at the next."""

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        seen = 0

        def phase_start(self, name: str, parent: str | None, num_steps: int) -> None:
            pass

        def phase_finish(self, name: str) -> None:
            pass

        def step_complete(self, name: str, step: int) -> bool:
            self.seen += 1
            return self.seen <= steps

    return Monitor()


def _monitor_case(steps: int) -> Case:
    def observe(answer: Function) -> str:
        asked = answer(steps)
        asked.phase_start("phase", None, 4)
        replies = [asked.step_complete("phase", step % 2) for step in range(4)]
        asked.phase_finish("phase")
        parsed = parse(frozen_classifier())
        config = parsed.builder.create_builder_config()
        config.builder_optimization_level = 0
        config.progress_monitor = monitor = answer(steps)  # noqa: F841 (kept alive)
        with listening():
            plan = parsed.builder.build_serialized_network(parsed.network, config)
        return (
            f"the replies {replies}, and a real build that "
            f"{'was cancelled' if plan is None else 'finished'}"
        )

    return Case(f"steps={steps:,}", observe)


_TREE = {"build": None, "optimize": "build", "time": "optimize", "write": "build"}
_EVENTS = [
    (1.0, "start", "build"),
    (1.5, "start", "time"),
    (2.5, "finish", "time"),
    (3.0, "start", "time"),
    (3.25, "finish", "time"),
    (4.0, "finish", "build"),
]


DEPTH = Exercise(
    depth,
    lambda: [given(name, _TREE) for name in _TREE],
    "Follow `parents` upwards until you reach None, counting as you go.",
    {
        "1 + depth(parent, parents) => 1": "A parent can have a parent. Keep climbing.",
        "return 0 => return 1": "A phase with no parent has depth 0.",
    },
)
TIME_IN_PHASES = Exercise(
    time_in_phases,
    lambda: [given(_EVENTS[1:3]), given(_EVENTS, called='a build in which "time" runs twice')],
    "Remember when each phase started. When it finishes, add the difference to its total.",
    {
        "totals.get => seconds  # ": "Those are the moments at which they finished. "
        "Subtract the starts.",
        '0.0) + => 0.0) * (kind == "finish") +': "A phase can run many times, and you kept only "
        "its last. Add them up.",
    },
)
STOP_AFTER = Exercise(
    stop_after,
    lambda: [_monitor_case(2), _monitor_case(10**6)],
    "Define a subclass of `trt.IProgressMonitor` inside the function, with all three methods. "
    "Count the calls to `step_complete`.",
    {
        "self.seen <= steps => None if self.seen <= steps else False": "A method with no `return` "
        "gives None, and that cancels too. Return True to go on.",
        "<= steps => > steps": "True means go on, and False means stop.",
        "self.seen <= steps => step < steps": "`step` starts again in every phase. "
        "Keep a count of your own.",
    },
    ("progress",),
)
