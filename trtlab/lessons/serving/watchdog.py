"""Run Triton until the process that started this script closes its stdin, or ends.

    python watchdog.py SHARED_MEMORY_PREFIX FOLDER COMMAND...

A kernel that is killed can't clean up. So this separate process stops Triton and the processes of
its Python backend, and deletes their shared memory and FOLDER. It uses only the standard library.
"""

import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36  # from <linux/prctl.h>


def watch(prefix: str, folder: str, *command: str) -> None:
    """Run `command` in `folder`, wait until it ends or is no longer wanted, and clean up."""
    parent, prctl, signals = os.getppid(), ctypes.CDLL(None).prctl, []
    prctl(_SET_CHILD_SUBREAPER, 1)  # adopt Triton's children, so that `os.wait` waits for them
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))
    server = subprocess.Popen(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGTERM)),
    )
    # A forked child of the kernel keeps stdin open, so watch the parent too.
    while server.poll() is None and os.getppid() == parent and not signals:
        if select.select([sys.stdin], [], [], 0.1)[0]:
            break
    with suppress(ProcessLookupError):  # Triton has nothing to save, and an orderly exit takes 2 s
        os.killpg(server.pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-server.pid, 0)
    for region in Path("/dev/shm").glob(f"{prefix}*"):
        region.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    watch(*sys.argv[1:])
