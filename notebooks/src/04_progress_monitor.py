# %% [markdown]
# # 04 · Watching a build
#
# The build has printed nothing for twenty minutes. Is it nearly done, or stuck? You press Ctrl-C,
# and nothing happens either. From version 10, TensorRT will tell you where it is, and stop if you
# ask properly.
#
# **In 20 minutes you will:**
#
# - write a progress monitor
# - draw where a build's time goes
# - cancel a build, from code and from a button

# %%
import time

import trtlab
from trtlab import exercise
from trtlab.lessons.progress import (
    Bars,
    BuildJob,
    Progress,
    bars_text,
    charts,
    diagrams,
    figures,
    parse,
)

trtlab.begin("04_progress_monitor")
model = trtlab.fix_batch(trtlab.DIGIT_MODEL, 1)

# %%
diagrams.flow(
    "The builder calls you, three ways",
    {
        "phase_start": "a phase begins, maybe inside another, and says how many steps it has",
        "step_complete": "a step is done; you return True to go on, or False to stop",
        "phase_finish": "the phase is over, whether or not all its steps ran",
    },
    lit=["step_complete"],
)

# %% [markdown]
# ## Write a monitor
#
# A build is a tree of **phases**, each made of **steps**. To hear of them, subclass
# `IProgressMonitor` and put an instance in the config. The builder waits for each call to return,
# and may make thousands, so a slow method slows the whole build. Ours only take notes.

# %%
# %%needs progress
trt = trtlab.tensorrt()


class Recorder(trt.IProgressMonitor):
    def __init__(self) -> None:
        trt.IProgressMonitor.__init__(self)  # the C++ half of the object needs this
        self.events, self.parents = [], {}

    def phase_start(self, name: str, parent: str | None, num_steps: int) -> None:
        self.parents[name] = parent
        self.events.append((time.perf_counter(), "start", name))

    def step_complete(self, name: str, step: int) -> bool:
        return True

    def phase_finish(self, name: str) -> None:
        self.events.append((time.perf_counter(), "finish", name))


# %% tags=["words-vary"]
# %%needs progress
def build_with(monitor: "trt.IProgressMonitor") -> "trt.IHostMemory | None":
    parsed = parse(model)  # the three calls of lesson 01
    config = parsed.builder.create_builder_config()
    config.builder_optimization_level = 1
    config.progress_monitor = monitor
    return parsed.builder.build_serialized_network(parsed.network, config)


recorder = Recorder()
assert build_with(recorder) is not None
for name, parent in recorder.parents.items():
    print(name, f"(inside {parent})" if parent else "")

# %% [markdown]
# The names differ between editions, and not all are to be believed: TensorRT-RTX announces
# "Timing tactics", and has none to time.
#
# Each phase names its parent, and that is all you need to indent nested bars. Take this made-up
# build:

# %% tags=["nbval-check-output"]
parents = {"build": None, "optimize": "build", "time": "optimize", "write": "build"}
print("time is inside", parents["time"], "which is inside", parents[parents["time"]])

# %% [markdown]
# ### Exercise: indent the bars


# %%
def depth(phase: str, parents: dict[str, str | None]) -> int:
    """How far to indent a phase: 0 if it has no parent, 1 if its parent has none, and so on."""
    ...


exercise("progress.depth").check(depth)

# %% [markdown]
# ## Where does the time go?
#
# **Predict:** do the phases take about equal time, so that counting them would make a fair
# progress bar?

# %% tags=["words-vary"]
# %%needs progress
zero, started, spans = recorder.events[0][0], {}, []
for moment, kind, name in recorder.events:
    if kind == "start":
        started[name] = moment
    else:
        spans.append((name, 1000 * (started[name] - zero), 1000 * (moment - zero)))

assert len(spans) * 2 == len(recorder.events)
charts.timeline("The phases of one build", sorted(spans, key=lambda s: s[1]), "milliseconds")

# %% [markdown]
# Not at all, and a long phase may report no steps until it is over. So the count of steps can't
# tell you the time left, and a display that redraws only when the builder calls will look frozen.
# Give it a clock of its own.
#
# A phase can also run more than once. In these made-up events, "time" takes two seconds in all.

# %% tags=["nbval-check-output"]
events = [
    (1.5, "start", "time"),
    (2.5, "finish", "time"),
    (3, "start", "time"),
    (4, "finish", "time"),
]
print(sum(kind == "start" for _, kind, _ in events), "runs of one phase")

# %% [markdown]
# ### Exercise: add up the time


# %%
def time_in_phases(events: list[tuple[float, str, str]]) -> dict[str, float]:
    """The total seconds in each phase, from (time, "start" or "finish", name) events."""
    ...


exercise("progress.time_in_phases").check(time_in_phases)

# %% [markdown]
# ## Live bars
#
# `trtlab.build` runs the builder on another thread, and calls `watch` ten times a second whether
# or not there is news. To give you something to watch, we ask for one engine that is tuned for
# many batch sizes, each in its own **profile** (lesson 06 explains them).


# %% tags=["nbval-check-output"]
def profiles_for(count: int) -> list[dict]:
    return [{"image": [(batch, 1, 28, 28)] * 3} for batch in range(1, count + 1)]


print(*profiles_for(2), sep="\n")

# %% tags=["words-vary"]
# %%needs progress
bars, frames = Bars(), []


def watch(progress: Progress) -> None:
    bars(progress)  # under this cell, while the build runs
    frames.append(bars_text(progress))  # as `trtlab build` draws them in a terminal


quick = trtlab.Settings(optimization_level=0)
trtlab.build(
    trtlab.DIGIT_MODEL, profiles=profiles_for(12), settings=quick, cache=False, watch=watch
)
print("The terminal's view, at its deepest:\n")
print(max(frames, key=lambda frame: frame.count("\n")))

# %% [markdown]
# ## Cancel
#
# To stop a build, return `False` from `step_complete`.
#
# **Predict:** this monitor only prints, and its author forgot the `return`. What happens?


# %% tags=["words-vary"]
# %%needs progress
class Forgetful(Recorder):
    def step_complete(self, name: str, step: int) -> None:
        print(f"{name}: step {step}")


plan = build_with(Forgetful())
assert plan is None
print("The result:", plan)

# %% [markdown]
# `None` counts as false, so it cancelled the build. An exception in `step_complete` cancels it too,
# but never reaches your code: TensorRT calls you from C++, prints what you raised, and returns
# `None`. So a typo there looks like a failed build. In the other two methods an exception is
# printed, and the build goes on. That is why Ctrl-C, which raises one wherever Python happens to be,
# is no reliable way to stop.

# %% [markdown]
# ### Exercise: a monitor that runs out of patience


# %%
def stop_after(steps: int) -> "trt.IProgressMonitor":
    """A monitor that lets `steps` steps pass, and cancels the build at the next.

    Count the steps of all phases together, and cancel through what `step_complete` returns.
    """
    ...


exercise("progress.stop_after").check(stop_after)

# %% [markdown]
# ## A Stop button
#
# A notebook can't hear a button while a cell is running. So the build goes on a thread of its
# own, the button sets a flag, and `step_complete` reads that flag. This build takes several
# seconds at the least. Start it, and stop it.


# %%
# %%needs progress
def start_long_build() -> BuildJob:
    return BuildJob(trtlab.DIGIT_MODEL, profiles=profiles_for(96))


figures.StopPanel(start_long_build)

# %% [markdown]
# How soon does it obey? Here code presses the button, a second into the build.

# %%
# %%needs progress
job = start_long_build()
with trtlab.expect_error():
    job.wait(watch=lambda progress: progress.stop() if progress.elapsed_s > 1 else None)
assert job.progress.stopping

# %% [markdown]
# It obeys at the next `step_complete`, so a stop is only as quick as the step that is under way.
#
# Ctrl-C, and Jupyter's ■ button, set the same flag in `trtlab.build`. TensorRT 8.6 has no
# monitor: there you get your notebook back, but the builder works on unseen until it is done.
#
# ## Key points
#
# - A monitor has three methods, and `step_complete` must return `True` to go on.
# - Steps don't predict time. Show a clock, and draw it from another thread: the builder waits for you.
# - To cancel from outside, build on another thread and set a flag.
# - A cancelled build returns `None`, like a failed one.

# %% [markdown]
# Previous: [03 Saving and loading](03_serialization.ipynb) ·
# Next: [05 Measuring honestly](05_measuring.ipynb) ·
# [Course map](00_start_here.ipynb)
