# %% [markdown]
# # 04 · Watching a build
#
# The build has printed nothing for twenty minutes. Is it nearly done, or stuck? You press Ctrl-C,
# and nothing happens. From version 10, and in TensorRT-RTX, a **progress monitor** tells you how
# far the builder is, and lets you cancel the build.
#
# **In 20 minutes you will:**
#
# - write a progress monitor
# - draw a timeline of a build
# - cancel a build, from code and from a button

# %%
import threading
import time

import trtlab
from trtlab import exercise

# trtlab.NAME is the reusable API. The names below are props for this lesson only.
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
    "The three callbacks of a progress monitor",
    {
        "phase_start": "a phase begins, maybe inside another, and says how many steps it has",
        "step_complete": "a step is done; you return True to go on, or False to stop",
        "phase_finish": "the phase is over, whether or not all its steps ran",
    },
    lit=["step_complete"],
)

# %% [markdown]
# ## Write a progress monitor
#
# A build is a tree of **phases**, and each phase is made of **steps**. To follow them, subclass
# `trt.IProgressMonitor`, and put an instance in the config. Its three methods are **callbacks**:
# the builder calls them. You must define all three, or the builder logs an error for every call to
# a missing one.
#
# The builder waits for each call to return, and may make thousands, so a slow method slows the
# whole build. Ours only record the events.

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
    parsed = parse(model)  # a prop for lesson 01's calls: builder, network, parser
    config = parsed.builder.create_builder_config()
    config.builder_optimization_level = 1
    config.progress_monitor = monitor
    return parsed.builder.build_serialized_network(parsed.network, config)


recorder = Recorder()
assert build_with(recorder) is not None, "The build failed. TensorRT has logged why above."
for name, parent in recorder.parents.items():
    print(name, f"(inside {parent})" if parent else "")

# %% [markdown]
# The names differ between editions, so don't rely on them. For example, TensorRT-RTX reports
# "Timing tactics", although it times none. Each phase names its parent, which is all that you need
# to draw nested progress bars.
#
# ## Where does the time go?
#
# **Predict:** do the phases take about equal time, so that counting them would make a fair progress
# bar?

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
# Not at all. A long phase may also report no steps until it is over. So the number of steps can't
# tell you how much time is left, and a display that updates only in the callbacks will look frozen.
# Update it from a timer instead.
#
# ## Progress bars
#
# `trtlab.build` does that for you. It runs the builder on another thread, and calls your function
# `watch` ten times per second. To make the build long enough to watch, we ask for one engine that
# is optimized for many batch sizes, each in its own **optimization profile**. (Lesson 06 explains
# them.)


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
# ## Cancel a build
#
# To cancel a build, return `False` from `step_complete`.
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
# `None` counts as false, so the monitor cancelled the build. The builder then returns `None`, as it
# does for a failed build. Only the log tells the two apart.
#
# An exception in `step_complete` cancels the build too, but it never reaches your code. TensorRT
# calls the method from C++, prints the exception, and returns `None`. So a typo there looks like a
# failed build. An exception in the other two methods is printed, and the build continues. This is
# why Ctrl-C is not a reliable way to stop: Python raises `KeyboardInterrupt` in whichever callback
# runs next.
#
# ### Exercise: cancel after a number of steps


# %%
def stop_after(steps: int) -> "trt.IProgressMonitor":
    """A monitor that lets `steps` steps pass, and cancels the build at the next.

    Define all three methods. Count the steps of all phases together, and cancel by the value
    that `step_complete` returns.
    """
    ...


exercise("progress.stop_after").check(stop_after)

# %% [markdown]
# ## A Stop button
#
# A notebook can't respond to a button while a cell is running. So the build runs on its own thread,
# the button sets a flag, and `step_complete` reads that flag. The prop `BuildJob` does this here,
# and you will write your own version below.
#
# This build takes at least several seconds. In the notebook, start it and then stop it. Running the
# cell again also stops it.


# %%
# %%needs progress
def start_long_build() -> BuildJob:
    return BuildJob(trtlab.DIGIT_MODEL, profiles=profiles_for(96))


figures.StopPanel(start_long_build)

# %% [markdown]
# How soon does the build stop? Here code sets the flag, one second into the build.

# %%
# %%needs progress
job = start_long_build()
with trtlab.expect_error():
    job.wait(watch=lambda progress: progress.stop() if progress.elapsed_s > 1 else None)
assert job.progress.stopping

# %% [markdown]
# It stops at the next call to `step_complete`, so you have to wait for the current step to finish.
#
# In `trtlab.build`, Ctrl-C and Jupyter's ■ button set the same flag. TensorRT 8.6 has no progress
# monitor. There you get your notebook back, but the builder continues in the background until it is
# done.
#
# ### Exercise: a build that another thread can cancel
#
# Python's standard flag for threads is `threading.Event`. One thread calls its `set()`, and another
# reads its `is_set()`. The builder releases Python's global interpreter lock (GIL), so other
# threads can run during a build.


# %%
def cancellable_build(
    builder: "trt.Builder",
    network: "trt.INetworkDefinition",
    config: "trt.IBuilderConfig",
    stop: "threading.Event",
) -> "trt.IHostMemory | None":
    """Build the network with this config, on the current thread, and return the builder's result.

    Another thread may set `stop` at any time. Then cancel the build at its next step.
    """
    ...


exercise("progress.cancellable_build").check(cancellable_build)

# %% [markdown]
# ### Exercise: collect TensorRT's errors
#
# To put TensorRT's reason in an exception, or in your service's own log, you need a custom logger.
# It is a callback too: subclass `trt.ILogger`, and define `log(self, severity, message)`. In your
# own program, give it to the first `trt.Builder` or `trt.Runtime` that you create, and keep it
# until the program ends.
#
# These are the severities, from the most serious to the least. Write one as `trt.ILogger.ERROR`.

# %%
# %%needs builder
trt = trtlab.tensorrt()
Severity = trt.ILogger.Severity
print(*Severity.__members__, sep=", ")


# %%
def error_logger(errors: list[str]) -> "trt.ILogger":
    """A logger that appends the text of each ERROR and each INTERNAL_ERROR to `errors`.

    It ignores warnings and all other messages.
    """
    ...


exercise("progress.error_logger").check(error_logger)

# %% [markdown]
# ## Optional: write your own display
#
# ### Exercise: indent the bars
#
# A nested bar is indented by the depth of its phase. Take this made-up build:

# %% tags=["nbval-check-output"]
parents = {"build": None, "optimize": "build", "time": "optimize", "write": "build"}
print("time is inside", parents["time"], "which is inside", parents[parents["time"]])


# %%
def depth(phase: str, parents: dict[str, str | None]) -> int:
    """How far to indent a phase: 0 if it has no parent, 1 if its parent has none, and so on."""
    ...


exercise("progress.depth").check(depth)

# %% [markdown]
# ### Exercise: add up the time
#
# A phase can run more than once. In these made-up events, the phase "time" takes two seconds in
# total.

# %% tags=["nbval-check-output"]
events = [
    (1.5, "start", "time"),
    (2.5, "finish", "time"),
    (3, "start", "time"),
    (4, "finish", "time"),
]
print(sum(kind == "start" for _, kind, _ in events), "runs of one phase")


# %%
def time_in_phases(events: list[tuple[float, str, str]]) -> dict[str, float]:
    """The total seconds in each phase, from (time, "start" or "finish", name) events."""
    ...


exercise("progress.time_in_phases").check(time_in_phases)

# %% [markdown]
# ## Key points
#
# - A progress monitor needs all three callbacks, and `step_complete` must return `True` to
#   continue.
# - The number of steps doesn't predict the time. Show the elapsed time, and draw from another
#   thread, because the builder waits for each callback.
# - To cancel from outside, build on another thread, and set a flag that `step_complete` reads.
# - A cancelled build returns `None`, like a failed one. The reason goes to the logger.

# %% [markdown]
# Previous: [03 Saving and loading](03_serialization.ipynb) ·
# Next: [05 Measuring honestly](05_measuring.ipynb) ·
# [Course map](00_start_here.ipynb)
