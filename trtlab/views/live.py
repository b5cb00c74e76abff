"""Progress in a notebook: nested bars, a Stop button, and a bar for a long loop."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ipywidgets
from IPython.display import display

from trtlab.engine.build import BuildJob
from trtlab.engine.progress import Progress
from trtlab.files.errors import BuildCancelled, TrtlabError
from trtlab.views import diagrams
from trtlab.views.notes import Note, escape
from trtlab.views.panel import with_still

Item = TypeVar("Item")


def _bar(label: str, done: int, total: int, depth: int = 0) -> str:
    return (
        f'<div style="margin-left:{18 * depth}px;line-height:1.5">'
        f'<progress value="{done}" max="{max(total, 1)}"></progress> {escape(label)}</div>'
    )


def bars_html(progress: Progress) -> str:
    """A bar for each running phase. The clocks move even when the builder is silent."""
    now = progress.elapsed_s
    return f"<b>Building: {now:.1f} s</b>" + "".join(
        _bar(
            f"{p.name}: {p.steps_done}/{p.steps}, {now - p.started_s:.1f} s",
            p.steps_done,
            p.steps,
            p.depth,
        )
        for p in progress.running()
    )


class Bars:
    """Pass one as `watch=` to see a build's phases under the cell. They go when it ends."""

    def __init__(self) -> None:
        self._screen: Any = None

    def __call__(self, progress: Progress) -> None:
        if self._screen is None and not progress.ended:
            self._screen = ipywidgets.HTML()
            display(self._screen)
        if self._screen is not None:
            self._screen.value = "" if progress.ended else bars_html(progress)


def track(items: Sequence[Item], label: str = "") -> Iterator[Item]:
    """Go through the items under a progress bar."""
    screen = ipywidgets.HTML()
    display(screen)
    try:
        for done, item in enumerate(items):
            screen.value = _bar(f"{label} {done}/{len(items)}", done, len(items))
            yield item
    finally:
        screen.value = ""


class StopPanel:
    """Start and Stop buttons. The build has its own thread, so the kernel can hear them."""

    def __init__(self, start: Callable[[], BuildJob]) -> None:
        self._start = start
        self._job: BuildJob | None = None
        self._stopped_at_s = 0.0
        self.start_button = ipywidgets.Button(description="Start", icon="play")
        self.stop_button = ipywidgets.Button(description="Stop", icon="stop", disabled=True)
        self.screen = ipywidgets.HTML(
            Note("Press Start, watch the bars, then press Stop.").as_html()
        )
        self.start_button.on_click(self._on_start)
        self.stop_button.on_click(self._on_stop)
        self.widget = ipywidgets.VBox(
            [ipywidgets.HBox([self.start_button, self.stop_button]), self.screen]
        )

    def _on_start(self, _: object) -> None:
        try:
            self._job = self._start()
        except TrtlabError as error:
            self.screen.value = Note(str(error), "bad").as_html()
            return
        self.start_button.disabled, self.stop_button.disabled = True, False
        self.follower = threading.Thread(target=self._follow, args=(self._job,))
        self.follower.start()

    def _on_stop(self, _: object) -> None:
        if self._job:
            self._stopped_at_s = self._job.progress.elapsed_s
            self._job.progress.stop()

    def _follow(self, job: BuildJob) -> None:
        try:
            job.wait(lambda progress: setattr(self.screen, "value", bars_html(progress)))
            note = Note(f"The build finished in {job.progress.elapsed_s:.1f} s.", "good")
        except BuildCancelled as error:
            delay_s = job.progress.elapsed_s - self._stopped_at_s
            note = Note(f"{error} That was {delay_s:.2f} s after the button.", "warn")
        except TrtlabError as error:
            note = Note(str(error), "bad")
        self.screen.value = note.as_html()
        self.start_button.disabled, self.stop_button.disabled = False, True

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        steps = {
            "Start": "begins a build on its own thread",
            "Stop": "sets a flag",
            "step_complete": "sees the flag and returns False",
            "the builder": "gives up and returns None",
        }
        return with_still(
            self.widget,
            diagrams.flow("In JupyterLab, two buttons stand here", steps, ["Start", "Stop"]),
        )
