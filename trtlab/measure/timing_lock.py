"""A lock that lets only one user at a time measure speed on a shared GPU."""

import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from trtlab.files.cache_folder import cache_folder, locked_in_cache
from trtlab.machine.gpu_memory import gpu_processes

LOCK_NAME = "gpu-turn"
"""The name that is locked in the cache folder during a timing."""

_CHECK_EVERY_S = 30.0
_thread_lock = threading.RLock()
_depth = 0
_checked_at = -_CHECK_EVERY_S


@contextmanager
def gpu_turn() -> Iterator[None]:
    """Hold a lock so that no other user of the same cache folder measures speed at the same time.

    Calls can be nested. Warns if another process is using the GPU.
    """
    global _depth, _checked_at
    with _thread_lock, ExitStack() as stack:
        if _depth == 0:
            stack.enter_context(locked_in_cache(cache_folder() / LOCK_NAME))
            if time.monotonic() - _checked_at > _CHECK_EVERY_S:
                _checked_at = time.monotonic()
                if len(gpu_processes()) > 1:
                    message = (
                        "Another process is using the GPU, so the measured times may be too high."
                    )
                    warnings.warn(message, stacklevel=3)
        _depth += 1
        try:
            yield
        finally:
            _depth -= 1
