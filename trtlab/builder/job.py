"""Running a build on its own thread, so that it can be watched and cancelled."""

import threading
from collections.abc import Callable

from trtlab.builder.plans import Plan
from trtlab.builder.progress import Progress
from trtlab.machine.editions import edition

Watcher = Callable[[Progress], None]
"""A function that is given a build's progress ten times per second, on the waiting thread."""


class BuildThread:
    """Starts `work` on a new thread. That leaves the main thread free to receive Ctrl-C."""

    def __init__(self, work: Callable[[Progress], Plan]) -> None:
        self.progress = Progress()
        self._done = threading.Event()
        self._outcome: Plan | BaseException
        threading.Thread(target=self._run, args=[work], name="trtlab-build").start()

    def _run(self, work: Callable[[Progress], Plan]) -> None:
        try:
            self._outcome = work(self.progress)
        except BaseException as error:
            self._outcome = error
        finally:
            self.progress.end()
            self._done.set()

    def wait(self, watch: Watcher | None = None) -> Plan:
        """Wait for the build, and return its plan or raise its error. Ctrl-C cancels the build."""
        try:
            while not self._done.wait(0.1):
                if watch and not self.progress.ended:
                    watch(self.progress)
        except BaseException:
            self.progress.stop()
            # TensorRT 8.6 can't be cancelled. It finishes in the background, and is then ignored.
            self._done.wait(2 if "progress" in edition().needs_offered else 0)
            raise
        if watch:
            watch(self.progress)
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome
