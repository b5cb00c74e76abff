"""Which TensorRT is in use. This is the one module that knows how the editions differ."""

import functools
import importlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from trtlab.engine.device import INSTALL_GPU, find_gpu
from trtlab.errors import UnavailableError, UsageError
from trtlab.quant.precisions import BF16, FP8, INT4, INT8, Precision

CLASSIC, RTX = "tensorrt", "tensorrt-rtx"
_TITLES = {CLASSIC: "TensorRT", RTX: "TensorRT-RTX"}
BUILDER_FAULT = "due to exception No Myelin Error exists"
"""All that 8.6 logs, and only as VERBOSE, when its graph compiler fails an assertion."""
_FIRST_TO_BUILD = {
    BF16: {CLASSIC: (10, 0), RTX: (1, 0)},
    # RTX 1.6 fails to build an INT8 convolution, and gets an INT8 MatMul silently wrong.
    INT8: {CLASSIC: (8, 6), RTX: (1, 7)},
    FP8: {CLASSIC: (10, 0), RTX: (1, 0)},
    INT4: {CLASSIC: (10, 0), RTX: (1, 0)},
}


@dataclass(frozen=True)
class Edition:
    package: str
    version: str

    def __str__(self) -> str:
        return f"{_TITLES.get(self.package, self.package)} {'.'.join(self.version.split('.')[:3])}"

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(int(part) for part in self.version.split(".")[:2])

    @property
    def rtx(self) -> bool:
        return self.package == RTX

    @property
    def strongly_typed(self) -> bool:
        """Whether a graph's own types can bind the builder. They can't in 8.6."""
        return self.rtx or self.release >= (10, 0)

    @property
    def newest_opset(self) -> int | None:
        """For 8.6, whose parser takes any opset, and silently misreads what is newer than this."""
        return None if self.strongly_typed else 17

    @property
    def insists_on_tf32(self) -> bool:
        """Whether it multiplies in TF32 even when the flag is cleared, as RTX 1.6 does."""
        return self.rtx and self.release < (1, 7)

    def builds(self, precision: Precision) -> bool:
        """A type that trtlab doesn't know is left for the parser to judge."""
        if precision not in _FIRST_TO_BUILD:
            return self.strongly_typed or not precision.quantized
        return self.release >= _FIRST_TO_BUILD[precision][self.package]

    @property
    def needs_offered(self) -> frozenset[str]:
        """What this edition can do on a GPU that it accepts."""
        offered = {
            "builder": True,
            "gpu": True,
            "progress": self.rtx or self.release >= (10, 0),
            "int8": self.builds(INT8),
            "calibrator": not self.rtx and self.release < (11, 0),
            "runtime_cache": self.rtx,
        }
        return frozenset(need for need, has in offered.items() if has)


def _candidates() -> list[str]:
    choice = os.environ.get("TRTLAB_TENSORRT", "").strip().lower().replace("_", "-")
    if not choice:
        return [CLASSIC, RTX] if find_gpu() else [RTX, CLASSIC]
    if choice == "none":
        raise UnavailableError("TensorRT is switched off by TRTLAB_TENSORRT=none. Unset it.")
    if choice not in _TITLES:
        raise UsageError(f"TRTLAB_TENSORRT is {choice!r}. Set it to {CLASSIC}, {RTX} or none.")
    return [choice]


@functools.cache
def _load() -> tuple[Edition, Any]:
    problems = []
    for package in _candidates():
        try:
            module = importlib.import_module(package.replace("-", "_"))
        except (ImportError, OSError) as error:
            problems.append(f"{package}: {error}")
            continue
        found = Edition(package, module.__version__)
        if found.rtx or found.release >= (8, 6):
            return found, module
        problems.append(f"{found} is older than 8.6")
    cure = INSTALL_GPU if find_gpu() else "On Linux or Windows, run `pip install tensorrt-rtx`."
    raise UnavailableError(f"No usable TensorRT is installed ({'; '.join(problems)}). {cure}")


def edition() -> Edition:
    return _load()[0]


def tensorrt() -> Any:
    """TensorRT's module, from the edition that suits this machine. Raises UnavailableError."""
    return _load()[1]


def network_flags(typed: bool = True) -> int:
    """The flags to give `builder.create_network` here. A calibrator needs `typed=False`."""
    trt = tensorrt()
    if not edition().strongly_typed:
        return 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    return 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED) if typed else 0


def require_precisions(precisions: Iterable[Precision]) -> None:
    """Refuse a precision that this edition can't build rightly, naming those that can."""
    for precision in precisions:
        if not edition().builds(precision):
            first = _FIRST_TO_BUILD.get(precision, _FIRST_TO_BUILD[FP8])
            able = " or ".join(f"{name} {major}.{minor}" for name, (major, minor) in first.items())
            raise UnavailableError(
                f"The model is {precision}, which {edition()} builds wrongly or not at all. "
                f"Install {able}, or a later one."
            )


def working_memory_bytes(engine: Any) -> int:
    """The GPU memory that each execution context takes for activations and scratch space."""
    if edition().strongly_typed:
        return int(engine.device_memory_size_v2)
    return int(engine.device_memory_size)


def live_source() -> str:
    """Where an engine runs here, such as "TensorRT 8.6.0, NVIDIA H200"."""
    gpu = find_gpu()
    return f"{edition()}, {gpu.name if gpu else 'no GPU'}"
