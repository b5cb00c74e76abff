"""Finding the GPU, and managing the CUDA context in which it is used."""

import ctypes
import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from trtlab.errors import GpuError, UnavailableError

INSTALL_GPU = "Run `trtlab install`, or `make lab` in a clone."
_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


@dataclass(frozen=True)
class Gpu:
    """A GPU's name and its compute capability, such as "9.0"."""

    name: str
    compute_capability: str


def _driver() -> ctypes.CDLL:
    # This avoids pycuda, so that a missing pycuda isn't mistaken for a missing GPU.
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def driver_cuda() -> int:
    """Return the newest CUDA version that the driver supports (12040 is 12.4); 0 with no driver."""
    version = ctypes.c_int()
    with suppress(OSError):
        _driver().cuDriverGetVersion(ctypes.byref(version))
    return version.value


@functools.cache
def _ask_driver() -> Gpu | str:
    """Return the first GPU, or a message that says why there is none."""
    try:
        driver = _driver()
    except OSError:
        return "There is no NVIDIA driver here. If this machine has an NVIDIA GPU, install one."
    device = ctypes.c_int()
    if status := driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return (
            f"The NVIDIA driver finds no usable GPU (CUDA error {status}). "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    parts = [ctypes.c_int(), ctypes.c_int()]
    for part, attribute in zip(parts, _CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, device)
    return Gpu(name.value.decode(), f"{parts[0].value}.{parts[1].value}")


def find_gpu() -> Gpu | None:
    """Return the first GPU that CUDA_VISIBLE_DEVICES allows, or None if there is none."""
    found = _ask_driver()
    return found if isinstance(found, Gpu) else None


def require_gpu() -> Gpu:
    """Return the first visible GPU. Raises UnavailableError if there is none."""
    found = _ask_driver()
    if isinstance(found, str):
        raise UnavailableError(found)
    return found


@functools.cache
def cuda() -> Any:
    """Import, initialize and return the module pycuda.driver.

    Raises UnavailableError if there is no GPU or no pycuda, and GpuError if CUDA fails to start.
    """
    require_gpu()
    try:
        import pycuda.driver
    except ImportError as error:
        uninstall = "" if error.name == "pycuda" else "Remove it with `pip uninstall pycuda`. "
        raise UnavailableError(
            f"pycuda can't be imported ({error}). {uninstall}{INSTALL_GPU}"
        ) from None
    try:
        pycuda.driver.init()
    except pycuda.driver.Error as error:
        raise cuda_error(error) from None
    return pycuda.driver


def cuda_error(error: Exception) -> GpuError:
    """Return a GpuError that explains a CUDA error and suggests a fix."""
    if "out of memory" in str(error):
        return GpuError(
            f"The GPU is out of memory ({error}). Use a smaller batch, close the runners that you "
            "no longer need, or shut down other kernels; nvidia-smi lists the processes using it."
        )
    return GpuError(f"CUDA failed: {error}. If every later call fails too, restart the kernel.")


@functools.cache
def primary_context() -> Any:
    """Return the primary CUDA context. TensorRT uses it, so GPU memory must be allocated in it."""
    try:
        return cuda().Device(0).retain_primary_context()
    except cuda().Error as error:
        raise cuda_error(error) from None


@contextmanager
def on_gpu() -> Iterator[Any]:
    """Make the primary CUDA context current on the calling thread, and yield pycuda.driver.

    A pycuda error inside the block is raised as GpuError.
    """
    context = primary_context()
    context.push()
    try:
        yield cuda()
    except cuda().Error as error:
        raise cuda_error(error) from None
    finally:
        context.pop()


def cuda_bindings() -> Any:
    """Return the module cuda.bindings.driver. Raises UnavailableError if it can't be imported."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise UnavailableError(
            f"CUDA graphs need cuda-bindings, which can't be imported ({error}). {INSTALL_GPU}"
        ) from None
    return driver
