"""Installing the packages that packages.py chooses, with this Python's pip."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

from trtlab.errors import UnavailableError
from trtlab.machine.packages import Step
from trtlab.machine.system import cxx_compiler


def _run(*command: str | Path) -> None:
    """Run a command, with its output on the terminal. Raises UnavailableError if it fails."""
    sys.stdout.flush()
    if subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
        raise UnavailableError("The command failed; see its output above.")


def pip(*arguments: str | Path) -> None:
    """Run this Python's pip with these arguments. Raises UnavailableError if it fails."""
    if not importlib.util.find_spec("pip"):
        raise UnavailableError(f"This Python has no pip. Run `{sys.executable} -m ensurepip`.")
    _run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments)


def _compiler_settings(work: Path) -> dict[str, list[str]]:
    if sys.platform == "win32":
        folders = [str(library.parent) for library in work.glob("cuda/**/cuda.lib")]
        return {"CUDADRV_LIB_DIR": folders} if folders else {}
    # The linker needs only the name of the driver's library, since the real one is loaded when
    # pycuda is imported. An empty library of that name works even if no driver is installed.
    compiler, library = cxx_compiler(), work / "libcuda.so"
    _run(*compiler, "-shared", "-x", "c++", os.devnull, "-Wl,-soname,libcuda.so.1", "-o", library)
    return {
        "CUDADRV_LIB_DIR": [str(work)],
        "LDFLAGS": ["-Wl,--no-as-needed", str(library)],  # or Ubuntu's linker drops it as unused
        "CXXFLAGS": ["-w"],  # an error would be lost among 11,000 lines of warnings
    }


def build_pycuda(package: str, headers: str, work: Path) -> Path:
    """Compile pycuda in the folder `work`, and return the path of its wheel.

    `package` and `headers` are pip requirements, for pycuda and for NVIDIA's CUDA headers. The
    result needs only the driver, and no CUDA toolkit.
    """
    pip("install", "--quiet", "--no-user", "--target", work / "cuda", headers)
    pip("download", "--no-deps", "--no-binary=pycuda", "--dest", work, package)
    with tarfile.open(next(work.glob("pycuda-*.tar.gz"))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(work / "source")
    (source,) = (work / "source").iterdir()
    settings = {
        "CUDA_INC_DIR": [str(folder) for folder in work.glob("cuda/nvidia/*/include")],
        "CUDA_ENABLE_CURAND": False,  # 130 MB, for generators that can't run without nvcc
        **_compiler_settings(work),
    }
    text = "".join(f"{name} = {value!a}\n" for name, value in settings.items())
    (source / "siteconf.py").write_text(text, encoding="ascii")
    pip("wheel", "--no-deps", "--wheel-dir", work, source)
    return next(work.glob("pycuda-*.whl"))


def install_step(step: Step) -> None:
    """Install, compile or link one package. Raises UnavailableError if that fails."""
    try:
        if step.replaces:
            pip("uninstall", "--yes", *step.replaces)
        if step.link_to:
            # Linking only this package keeps the system's NumPy and other packages hidden.
            Path(sysconfig.get_path("platlib"), step.package).symlink_to(step.link_to)
        elif step.headers:
            with tempfile.TemporaryDirectory(prefix="trtlab-") as work:
                pip("install", build_pycuda(step.package, step.headers, Path(work)))
        elif "==10.4." in step.package:
            # TensorRT 10.4 installs its libraries while pip builds it. A cached wheel skips that.
            pip("install", "--no-cache-dir", step.package)
        else:
            pip("install", step.package)
    except (UnavailableError, OSError) as error:
        raise UnavailableError(f"{step.package} was not installed. {error}") from None
