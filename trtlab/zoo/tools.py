"""Install and find NVIDIA's tools that the lessons of Part III run.

Model Optimizer and Triton's wheel require older versions of ONNX and NumPy than trtlab installs.
So each gets a virtual environment of its own, and the lessons start it as a separate process.
"""

import importlib.util
import os
import platform
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

from trtlab.errors import UnavailableError
from trtlab.machine.installing import pip


@dataclass(frozen=True)
class Tool:
    """An optional program from PyPI."""

    title: str
    pip_arguments: tuple[str, ...]
    """What follows `pip install`."""
    isolated: bool = True
    """Whether it has its own virtual environment. If not, it is installed beside trtlab."""


# Polygraphy needs the CUDA runtime library to run an engine, and `trtlab install` needs no CUDA
# toolkit. Polygraphy looks in the CUDA 12 wheel's folder only. That library works on later drivers.
_CUDA_RUNTIME = "nvidia-cuda-runtime-cu12; sys_platform == 'linux' or platform_machine == 'AMD64'"
TOOLS = {
    "modelopt": Tool("Model Optimizer", ("nvidia-modelopt[onnx]==0.49.*",)),
    "polygraphy": Tool("Polygraphy", ("polygraphy>=0.53", _CUDA_RUNTIME), isolated=False),
    # The lesson runs only the server program in this wheel, which needs no Python packages.
    "triton": Tool("Triton Inference Server", ("--no-deps", "nvidia-pytriton==0.7.0")),
}
"""The tools by name. `%%needs` and `trtlab install --tool` accept these names."""
_COMPLETE = "installed.txt"


def tool_folder(name: str) -> Path:
    """Return the folder of an isolated tool's virtual environment, whether or not it exists."""
    tools = os.environ.get("TRTLAB_TOOLS") or Path(sys.prefix, "tools")
    return Path(tools, name).expanduser().absolute()


def tool_python(name: str) -> Path:
    """Return the path of the Python interpreter that can import a tool, such as "modelopt"."""
    if not TOOLS[name].isolated:
        return Path(sys.executable)
    return tool_folder(name) / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def shared_libpython() -> Path | None:
    """Return this Python's shared library, which Triton's Python backend loads, or None."""
    name = "libpython{}.{}.so.1.0".format(*sys.version_info)
    folders = Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR") or "/usr/lib")
    return next((folder / name for folder in folders if (folder / name).exists()), None)


def _why_no_triton(python: str) -> str | None:
    needs = "Triton's wheel needs"
    instead = "The lesson shows recordings instead. NVIDIA also publishes Triton as a container."
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        here = f"{platform.system()} on {platform.machine()}"
        return f"{needs} Linux on x86-64, and this is {here}. {instead}"
    libc, version = platform.libc_ver()
    if libc != "glibc" or tuple(map(int, version.split(".")[:2])) < (2, 35):
        here = f"{libc} {version}".strip() or "another C library"
        return f"{needs} glibc 2.35 or later, as in Ubuntu 22.04, and this has {here}. {instead}"
    if sys.version_info[:2] > (3, 13):
        return f"{needs} Python 3.13 or earlier, and this is {python}. Run trtlab on such a Python."
    if shared_libpython() is None:
        return (
            f"{needs} Python's shared library, libpython{python}.so.1.0, which this Python lacks. "
            f"On Debian or Ubuntu, run `sudo apt-get install libpython{python}`. If you built "
            "Python yourself, build it with `--enable-shared`."
        )
    return None


def why_unsupported(name: str) -> str | None:
    """Return why a tool can't work with this machine or this Python, or None if it can."""
    python = "{}.{}".format(*sys.version_info)
    if name == "modelopt" and not (3, 11) <= sys.version_info[:2] <= (3, 14):
        return (
            f"Model Optimizer needs Python 3.11 to 3.14, and this is {python}. "
            "Run trtlab on such a Python."
        )
    return _why_no_triton(python) if name == "triton" else None


def why_not_installed(name: str) -> str | None:
    """Return why a tool can't be used, with the command that installs it, or None if it can."""
    tool = TOOLS[name]
    importlib.invalidate_caches()
    if (
        (tool_folder(name) / _COMPLETE).exists()
        if tool.isolated
        else importlib.util.find_spec(name)
    ):
        # Triton runs models in this Python. Model Optimizer has its own, which may be another.
        return why_unsupported(name) if name == "triton" else None
    command = f"{sys.executable} -m trtlab install --tool={name}"
    return why_unsupported(name) or f"{tool.title} is not installed. Run `{command}`."


def install_tool(name: str) -> None:
    """Install a tool without changing other packages. Raises UnavailableError if that fails."""
    tool, folder = TOOLS[name], tool_folder(name)
    if reason := why_unsupported(name):
        raise UnavailableError(reason)
    try:
        if not tool.isolated:
            pip("install", *tool.pip_arguments)
            return
        (folder / _COMPLETE).unlink(missing_ok=True)
        venv.create(folder, symlinks=os.name != "nt")
        pip("--python", tool_python(name), "install", *tool.pip_arguments)
        (folder / _COMPLETE).write_text(" ".join(tool.pip_arguments), "utf-8")
    except (UnavailableError, OSError) as error:
        raise UnavailableError(f"{tool.title} was not installed. {error}") from None
