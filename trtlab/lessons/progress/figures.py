"""The Start and Stop buttons."""

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets

from trtlab.engine.build import BuildJob
from trtlab.engine.progress import Progress
from trtlab.errors import BuildCancelled, TrtlabError
from trtlab.views import diagrams
from trtlab.views.bars import phase_bars
from trtlab.views.notes import Note
from trtlab.views.panel import with_still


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

    def _draw(self, progress: Progress) -> None:
        self.screen.value = phase_bars(progress)._repr_mimebundle_((), ())["text/html"]

    def _follow(self, job: BuildJob) -> None:
        try:
            job.wait(self._draw)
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
