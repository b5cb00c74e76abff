"""Progress and digits in a terminal. Redirected output is plain lines with no escape codes."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO, TypeVar

from rich.console import Console
from rich.live import Live
from rich.progress import track as rich_track
from rich.text import Text

from trtlab.engine.build import Watcher
from trtlab.engine.progress import Progress
from trtlab.files.arrays import Array
from trtlab.files.text import printable

Item = TypeVar("Item")
_INK = " .:-=+*#%@"
_HEARTBEAT_S = 5.0


def _bar(fraction: float, width: int) -> str:
    return ("#" * round(min(fraction, 1) * width)).ljust(width, ".")


def bars_text(progress: Progress) -> str:
    """A line for each running phase, indented under its parent."""
    now = progress.elapsed_s
    lines = [
        f"{'  ' * p.depth}[{_bar(p.steps_done / max(p.steps, 1), 20)}] "
        f"{printable(p.name)} {p.steps_done}/{p.steps}, {now - p.started_s:.1f} s"
        for p in progress.running()
    ]
    return "\n".join([f"Building: {now:.1f} s", *lines])


class PlainLines:
    """A line as each outer phase starts, and one every few seconds of silence."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._progress: Progress | None = None

    def __call__(self, progress: Progress) -> None:
        if progress is not self._progress:
            self._progress, self._seen, self._spoke_s = progress, 0, 0.0
        phases, now = progress.phases(), progress.elapsed_s
        lines = [
            (p.started_s, "  " * p.depth + p.name) for p in phases[self._seen :] if p.depth < 2
        ]
        self._seen = len(phases)
        if progress.ended:
            lines.append((now, "The builder has finished"))
        elif not lines and now - self._spoke_s >= _HEARTBEAT_S:
            lines.append((now, "Still building"))
        for at_s, text in lines:
            print(f"{at_s:6.1f} s  {printable(text)}", file=self._stream, flush=True)
            self._spoke_s = now


@contextmanager
def build_bars() -> Iterator[Watcher]:
    """A watcher that draws on standard error."""
    if not sys.stderr.isatty():
        yield PlainLines(sys.stderr)
        return
    with Live(
        console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    ) as live:
        yield lambda p: live.update(
            Text("" if p.ended else bars_text(p), no_wrap=True), refresh=True
        )


def track(items: Sequence[Item], label: str) -> Iterator[Item]:
    if sys.stderr.isatty():
        yield from rich_track(items, label, console=Console(stderr=True), transient=True)
        return
    for done, item in enumerate(items):
        if done % max(len(items) // 5, 1) == 0:
            print(f"{label}: {done}/{len(items)}", file=sys.stderr, flush=True)
        yield item


def ascii_digit(image: Array) -> str:
    """Two rows of pixels to a line, because a character is about twice as tall as it is wide."""
    rows = image.reshape(14, 2, 28).mean(axis=1)
    return "\n".join(
        "".join(_INK[round(ink * (len(_INK) - 1))] for ink in row).rstrip() for row in rows
    )


def probability_bars(chances: Array) -> str:
    return "\n".join(f"{digit} {_bar(p, 40)} {p:.4f}" for digit, p in enumerate(chances))
