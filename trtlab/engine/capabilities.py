"""What this machine can do, need by need."""

import functools
import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from trtlab.engine import device
from trtlab.engine.editions import edition, live_source, network_flags, tensorrt
from trtlab.engine.log import listening, logger
from trtlab.errors import FileError, GpuError, UnavailableError, UsageError
from trtlab.files.locations import cache_folder
from trtlab.files.text import did_you_mean, listing
from trtlab.files.writing import write_whole
from trtlab.quant.precisions import INT8

NEEDS = {
    "builder": "parse models and build engines",
    "gpu": "run and time engines",
    "progress": "watch and cancel a build",
    "int8": "run INT8 engines",
    "calibrator": "use TensorRT's own calibrators",
    "runtime_cache": "keep the kernels that TensorRT-RTX compiles",
}
_IMPLIES = {"int8": "gpu", "calibrator": "gpu", "runtime_cache": "gpu"}
_OFFERED_BY = {
    "progress": "tensorrt 10 or later, or tensorrt-rtx",
    "int8": "tensorrt, or tensorrt-rtx 1.7 or later",
    "calibrator": "tensorrt 8.6 or 10",
    "runtime_cache": "tensorrt-rtx",
}


def with_implied(needs: Iterable[str]) -> set[str]:
    """These needs and all that they imply."""
    found = set()
    for need in needs:
        if need not in NEEDS:
            raise UsageError(
                f"{need!r} is not a need.{did_you_mean(need, NEEDS)} They are: {listing(NEEDS)}."
            )
        found |= {need, _IMPLIES.get(need, need), "builder"}
    return found


def needs_of(precision: str) -> tuple[str, ...]:
    """What it takes to run an engine of a precision such as "fp16" or "fp16+int8"."""
    return ("gpu", "int8") if INT8.name in precision.split("+") else ("gpu",)


def _check_edition_accepts_gpu() -> None:
    """Build and load a one-layer engine. Success is remembered on disk: this takes seconds."""
    key = hashlib.sha256(f"{edition().version} {live_source()}".encode()).hexdigest()[:16]
    marker = cache_folder() / "accepted" / key
    if marker.exists():
        return
    trt = tensorrt()
    with device.on_gpu(), listening() as log:
        try:
            builder = trt.Builder(logger())
            network = builder.create_network(network_flags())
            x = network.add_input("x", trt.float32, (1, 4))
            network.mark_output(network.add_activation(x, trt.ActivationType.RELU).get_output(0))
            config = builder.create_builder_config()
            config.builder_optimization_level = 0
            plan = builder.build_serialized_network(network, config)
            runtime = trt.Runtime(logger())
            engine = runtime.deserialize_cuda_engine(plan) if plan is not None else None
            accepted = engine is not None and engine.create_execution_context() is not None
        except TypeError:  # what the bindings raise when TensorRT makes no builder or runtime
            accepted = False
    if log.out_of_memory:
        raise device.explain_cuda(MemoryError("out of memory"))
    if not accepted:
        raise UnavailableError(
            f"{edition()} refuses the {device.require_gpu().name}. Another edition may accept "
            f"it. {device.INSTALL_GPU}{log.quote()}"
        )
    with suppress(FileError):
        write_whole(marker, live_source())


def _check(need: str) -> None:
    if need == "builder":
        if not edition().rtx and not device.find_gpu():
            raise UnavailableError(
                f"{edition()} builds only on a GPU. `pip install tensorrt-rtx` builds without one."
            )
    elif need == "gpu":
        device.cuda()
        _check_edition_accepts_gpu()
    elif reason := why_unmet(_IMPLIES.get(need, "builder")):
        raise UnavailableError(reason)
    elif need not in edition().needs_offered:
        raise UnavailableError(
            f"{edition()} can't {NEEDS[need]}. Install {_OFFERED_BY[need]}, "
            "and choose it with TRTLAB_TENSORRT."
        )


@functools.cache
def why_unmet(need: str) -> str | None:
    """The cause and the cure, or None if this machine meets the need."""
    with_implied([need])
    try:
        _check(need)
    except (UnavailableError, GpuError) as error:
        return str(error)
    return None


def required() -> set[str]:
    """The needs that TRTLAB_REQUIRE says must be met. "all" is all that the edition has."""
    words = os.environ.get("TRTLAB_REQUIRE", "").replace(",", " ").split()
    return with_implied(edition().needs_offered if words == ["all"] else words)


def require(*needs: str) -> None:
    for need in needs:
        if reason := why_unmet(need):
            raise UnavailableError(reason)


def available(*needs: str) -> bool:
    """Whether every need is met. One that TRTLAB_REQUIRE names raises, if it is unmet."""
    for need in sorted(with_implied(needs) & required()):
        if reason := why_unmet(need):
            raise UnavailableError(f"TRTLAB_REQUIRE asks for {need}, which is unmet. {reason}")
    return not any(why_unmet(need) for need in needs)
