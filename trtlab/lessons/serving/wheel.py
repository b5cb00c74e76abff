"""Prepare the Triton server in NVIDIA's nvidia-pytriton wheel to run models in this Python.

Triton's Python backend runs each model in a process of its own, the *stub*, which embeds one
version of Python. Nothing is written to the wheel's folder, which may be read-only and shared.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

from trtlab.errors import UnavailableError
from trtlab.zoo.tools import shared_libpython, tool_folder, why_not_installed

# Triton marks a used DLPack capsule with a name that NumPy doesn't know. NumPy would log that
# harmless error for every output tensor.
_SET_UP = """import sys
sys.path[:0] = {paths!r}
sys.stdout.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
sys.unraisablehook = lambda e: "PyCapsule" in str(e.exc_value) or sys.__unraisablehook__(e)
"""


def server_folder() -> Path:
    """Return the wheel's folder of Triton's programs. Raises UnavailableError if there is none."""
    if reason := why_not_installed("triton"):
        raise UnavailableError(reason)
    for found in tool_folder("triton").glob("lib/python*/site-packages/pytriton/tritonserver"):
        return found
    raise UnavailableError(
        f"Triton's files are missing. Run `{sys.executable} -m trtlab install --tool=triton`."
    )


def _python_libraries() -> list[Path]:
    """Return the shared libraries that the stub must load to behave like this Python."""
    own = Path(sys.base_prefix, "lib")
    found = [shared_libpython()]
    # conda's packages need conda's C++ library. Triton needs version 6.0.30 of it, or later.
    if any(path.name >= "libstdc++.so.6.0.30" for path in own.glob("libstdc++.so.6.0.??")):
        found += [own / "libgcc_s.so.1", own / "libstdc++.so.6"]
    return [path for path in found if path and path.exists()]


def _make_environment(folder: Path) -> None:
    """Make `folder` a virtual environment whose Python imports the same packages as this one.

    PYTHONPATH would be simpler, but from Python 3.11 on, the stub ignores it.
    """
    venv.create(folder, symlinks=True)
    paths = [str(Path(entry).absolute()) for entry in sys.path]
    for index, path in enumerate(paths):
        if not path.isascii():  # the stub can't import from such a path
            (folder / f"path{index}").symlink_to(path)
            paths[index] = f"/proc/self/cwd/path{index}"
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "stub_set_up.py").write_text(_SET_UP.format(paths=paths), "ascii")
    (packages / "stub_set_up.pth").write_text("import stub_set_up", "ascii")


def prepare(folder: Path, repository: Path) -> list[str]:
    """Fill an empty folder, and return the command that runs Triton in that folder.

    There, the model repository is `models`, and the backends are in `backends`. Triton gives its
    paths to a shell with no quotes, so only such relative names are safe. Raises UnavailableError
    if the stub can't run.
    """
    wheel, backend = server_folder(), folder / "backends" / "python"
    version = "{}.{}".format(*sys.version_info)
    stub = wheel / "python_backend_stubs" / version / "triton_python_backend_stub"
    backend.mkdir(parents=True)
    for file in (stub, *filter(Path.is_file, (wheel / "backends" / "python").iterdir())):
        (backend / file.name).symlink_to(file)
    (folder / "models").symlink_to(repository.absolute())
    for library in (libraries := _python_libraries()):
        (folder / library.name).symlink_to(library)
    _make_environment(folder)

    preloaded = [*(f"./{library.name}" for library in libraries), os.environ.get("LD_PRELOAD", "")]
    in_this_python = [
        "env",
        f"LD_PRELOAD={' '.join(preloaded).strip()}",
        # The stub takes its virtual environment from the first `python3` on the PATH.
        f"PATH={folder / 'bin'}:{os.environ.get('PATH', os.defpath)}",
    ]
    # With no arguments, a working stub returns 1. If it didn't, Triton would change its
    # permissions, for every user of the wheel, and then wait for it for ever.
    trial = subprocess.run([*in_this_python, stub], cwd=folder, capture_output=True, text=True)
    if trial.returncode != 1:
        raise UnavailableError(f"Triton's Python backend can't run here. {trial.stderr.strip()}")
    return [*in_this_python, str(wheel / "bin" / "tritonserver")]
