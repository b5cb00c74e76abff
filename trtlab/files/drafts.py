"""A file under a draft name. Its writer holds it, so that a dead writer's can be told apart."""

import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_DRAFT = re.compile(r"\.(.+)\.[0-9a-f]{8}\.part")

if sys.platform != "win32":
    import fcntl


def _hold(stream: BinaryIO) -> bool:
    """False if another has the file. Windows needs no lock: it deletes no file that is open."""
    if sys.platform != "win32":
        kind = fcntl.LOCK_EX if stream.writable() else fcntl.LOCK_SH  # as NFS demands
        try:
            fcntl.flock(stream, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:  # a file system with no locks
            pass
    return True


def _close_on_windows(stream: BinaryIO) -> None:
    if sys.platform == "win32":  # which neither renames nor deletes an open file
        stream.close()


def sweep_drafts(folder: Path, name: str | None = None) -> None:
    """Delete what killed writers left of the file `name`, or of any file."""
    with suppress(OSError):
        for draft in folder.glob(".*.part"):
            if (found := _DRAFT.fullmatch(draft.name)) and name in (None, found[1]):
                with suppress(OSError), draft.open("rb") as stream:
                    if _hold(stream):
                        _close_on_windows(stream)
                        draft.unlink()


@contextmanager
def drafted(path: Path, data: bytes) -> Iterator[Path]:
    """A file beside `path` with all of `data` on disk. It goes unless the block renames it."""
    sweep_drafts(path.parent, path.name)
    while True:
        draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
        try:
            with draft.open("xb") as stream:
                if not (_hold(stream) and draft.exists()):
                    continue  # it was swept before it could be held
                with suppress(OSError):
                    draft.chmod(path.stat().st_mode & 0o777)
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
                _close_on_windows(stream)
                yield draft
                return
        finally:
            with suppress(OSError):
                draft.unlink()
