"""Standard output and error, whose failure must not cut the work short."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

from trtlab.errors import FileError


class _Patient:
    """A stream that notes its first failure, and from then on writes to nowhere."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream or io.StringIO()  # it is None if it was closed before we began
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            self.failure = self.failure or error
            # Else Python fails at exit, on what is still in the buffer.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)


@contextmanager
def patient_stderr() -> Iterator[None]:
    stream: Any = _Patient(sys.stderr)
    with redirect_stderr(stream):
        yield


@contextmanager
def patient_stdout() -> Iterator[None]:
    """A reader may leave early, as `head` does. Any other failure is raised after the work."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    stream: Any = _Patient(sys.stdout)
    try:
        with redirect_stdout(stream):
            yield
    finally:
        stream.flush()
        if stream.failure and not isinstance(stream.failure, BrokenPipeError):
            raise FileError(
                f"Standard output can't be written: {stream.failure.strerror}. "
                "Send it to another place, or free this one."
            ) from None
