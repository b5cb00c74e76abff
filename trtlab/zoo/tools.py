"""Install and find NVIDIA's tools that the lessons of Part III run.

Model Optimizer and Triton's wheel require older versions of ONNX and NumPy than trtlab installs.
So each gets a virtual environment of its own, and the lessons start it as a separate process.
"""

import importlib.util
import os
import sys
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


TOOLS = {
    "modelopt": Tool("Model Optimizer", ("nvidia-modelopt[onnx]==0.49.*",)),
    "polygraphy": Tool("Polygraphy", ("polygraphy>=0.53",), isolated=False),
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


def why_not_installed(name: str) -> str | None:
    """Return a message with the command that installs a tool, or None if it is installed."""
    tool = TOOLS[name]
    importlib.invalidate_caches()
    if (
        (tool_folder(name) / _COMPLETE).exists()
        if tool.isolated
        else importlib.util.find_spec(name)
    ):
        return None
    return f"{tool.title} is not installed. Run `{sys.executable} -m trtlab install --tool={name}`."


def install_tool(name: str) -> None:
    """Install a tool without changing other packages. Raises UnavailableError if that fails."""
    tool, folder = TOOLS[name], tool_folder(name)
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
