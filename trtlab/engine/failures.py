"""When the builder makes no engine: what to tell the user, and whether to try again."""

import time
import warnings
from collections.abc import Callable
from typing import TypeVar

from trtlab.engine.device import explain_cuda
from trtlab.engine.editions import edition
from trtlab.engine.log import Log
from trtlab.errors import BuildError, TrtlabError

Result = TypeVar("Result")

# A model that is prone to the fault fails over half of its builds, so a few tries are not enough.
MOST_TRIES = 12


class BuilderFault(BuildError):
    """The builder failed a check of its own. That can depend on which tactics timed fastest."""


def explain_failure(log: Log, workspace_mib: float | None) -> TrtlabError:
    nothing = f"{edition()} built no engine."
    if log.builder_fault:
        return BuilderFault(
            f"{nothing} It failed a check of its own, which another build may pass. If opt is one "
            f"sample, a larger opt may avoid it. If not, use a later TensorRT.{log.quote()}"
        )
    # Too small a workspace is logged as "out of memory" by RTX, and as "no implementation" by 8.6.
    if workspace_mib is not None:
        cure = f"The workspace limit of {workspace_mib:g} MiB may be too low: raise it."
        return BuildError(f"{nothing} {cure}{log.quote()}")
    if log.out_of_memory:
        return explain_cuda(MemoryError("out of memory while building"))
    return BuildError(f"{nothing}{log.quote()}")


def retry_faults(attempt: Callable[[], Result], patience_s: float = 180) -> Result:
    """Repeat an attempt that ends in a BuilderFault. None begins after `patience_s`."""
    deadline = time.monotonic() + patience_s
    for number in range(2, MOST_TRIES + 1):
        try:
            return attempt()
        except BuilderFault:
            if time.monotonic() >= deadline:
                raise
        warnings.warn(
            f"{edition()} failed a check of its own, as it sometimes does. "
            f"Building again: try {number} of {MOST_TRIES}.",
            stacklevel=2,
        )
    return attempt()
