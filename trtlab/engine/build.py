"""Building a plan: the calls of lesson 02, on a worker thread so that it can be stopped."""

import hashlib
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from trtlab.engine.capabilities import require
from trtlab.engine.device import find_gpu
from trtlab.engine.editions import edition, require_precisions, tensorrt
from trtlab.engine.failures import explain_failure, retry_faults
from trtlab.engine.log import listening
from trtlab.engine.parse import Parsed, parse
from trtlab.engine.plans import Origin, Plan
from trtlab.engine.profiles import Profile, ProfileLike, Shapes, check_profile, exact_profile
from trtlab.engine.progress import Progress, make_monitor
from trtlab.engine.timing_cache import attach_timing_cache, save_timing_cache
from trtlab.engine.weak_typing import obey_types, with_biases, with_sizes_folded
from trtlab.files.errors import (
    BuildCancelled,
    ModelError,
    UnavailableError,
    UsageError,
)
from trtlab.files.reading import PathLike
from trtlab.graph.describe import describe, model_inputs
from trtlab.graph.load import ModelSource, load_model, model_bytes
from trtlab.graph.precision import precisions_in

Watcher = Callable[[Progress], None]
"""Called ten times a second on the waiting thread, even while the builder is silent."""


@dataclass(frozen=True)
class Settings:
    """The builder's options. None leaves TensorRT's default."""

    workspace_mib: float | None = None
    optimization_level: int | None = None
    timing_cache: PathLike | None = None
    dla_core: int | None = None
    tf32: bool = True

    def __post_init__(self) -> None:
        if self.workspace_mib is not None and not 0 <= self.workspace_mib < 2**40:
            raise UsageError(f"The workspace is a size in MiB, and can't be {self.workspace_mib}.")
        if self.optimization_level not in (None, *range(6)):
            raise UsageError(f"The optimization level is 0 to 5, not {self.optimization_level}.")


def _use_dla(builder: Any, config: Any, core: int) -> None:
    trt = tensorrt()
    if not 0 <= core < builder.num_DLA_cores:
        raise UnavailableError(
            f"There is no DLA core {core}: this machine has {builder.num_DLA_cores or 'no'} DLA "
            "cores. Only Jetson and DRIVE boards have them. Leave out --useDLACore."
        )
    config.default_device_type = trt.DeviceType.DLA
    config.DLA_core = core
    config.set_flag(trt.BuilderFlag.GPU_FALLBACK)


def _configure(parsed: Parsed, profiles: Sequence[Profile], settings: Settings) -> Any:
    trt = tensorrt()
    config = parsed.builder.create_builder_config()
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # for the engine inspector
    if settings.workspace_mib is not None:
        config.set_memory_pool_limit(
            trt.MemoryPoolType.WORKSPACE, int(settings.workspace_mib * 2**20)
        )
    if settings.optimization_level is not None:
        config.builder_optimization_level = settings.optimization_level
    if settings.dla_core is not None:
        _use_dla(parsed.builder, config, settings.dla_core)
    if not settings.tf32:
        config.clear_flag(trt.BuilderFlag.TF32)
    inputs = [parsed.network.get_input(n) for n in range(parsed.network.num_inputs)]
    for tensor in inputs:
        if tensor.is_shape_tensor:
            raise ModelError(
                f"The values of input {tensor.name} decide a shape, which trtlab's profiles don't "
                "cover. Make it a constant, or build with IOptimizationProfile.set_shape_input."
            )
    dynamic = [tensor.name for tensor in inputs if -1 in tuple(tensor.shape)]
    for ranges in profiles if dynamic else ():
        profile = parsed.builder.create_optimization_profile()
        for name in dynamic:
            profile.set_shape(name, *ranges[name])
        config.add_optimization_profile(profile)
    return config


def _build_now(
    model: onnx.ModelProto, profiles: Sequence[Profile], settings: Settings, progress: Progress
) -> Plan:
    weak = not edition().strongly_typed
    given = with_biases(with_sizes_folded(model, profiles)) if weak else model
    parsed = parse(given)
    with listening() as log:
        config = _configure(parsed, profiles, settings)
        if weak:
            obey_types(given, parsed.network, config)
        cache = attach_timing_cache(config, settings.timing_cache)
        if "progress" in edition().needs_offered:
            config.progress_monitor = monitor = make_monitor(progress)  # noqa: F841 (kept alive)
        data = parsed.builder.build_serialized_network(parsed.network, config)
    if progress.stopping:
        raise BuildCancelled(f"The build was stopped after {progress.elapsed_s:.1f} s.")
    if data is None:
        raise explain_failure(log, settings.workspace_mib)
    if cache is not None and settings.timing_cache:
        save_timing_cache(config, Path(settings.timing_cache))
    info, gpu = describe(model), find_gpu()
    origin = Origin(
        edition(),
        gpu.name if gpu else None,
        hashlib.sha256(model_bytes(model)).hexdigest(),
        info.precision,
        progress.elapsed_s,
        info.inputs,
        info.outputs,
        tuple(profiles),
    )
    return Plan(bytes(data), origin)


def resolve_profiles(
    model: onnx.ModelProto, shapes: Shapes | None, profiles: Sequence[ProfileLike]
) -> list[Profile]:
    """The checked profiles that `shapes` or `profiles` ask for."""
    if shapes and profiles:
        raise UsageError("Give shapes or profiles, not both: shapes is one profile of one size.")
    if isinstance(profiles, Mapping):
        raise UsageError("profiles is a list. Put a single profile in square brackets.")
    specs = model_inputs(model)
    checked = [check_profile(p, specs) for p in profiles or [exact_profile(shapes or {})]]
    return checked if any(spec.dynamic for spec in specs) else checked[:1]


class BuildJob:
    """A build under way. Ctrl-C reaches only the main thread, so the builder gets another."""

    def __init__(
        self,
        model: ModelSource,
        shapes: Shapes | None = None,
        *,
        profiles: Sequence[ProfileLike] = (),
        settings: Settings | None = None,
    ) -> None:
        loaded = load_model(model)
        checked = resolve_profiles(loaded, shapes, profiles)
        require("builder")
        if edition().strongly_typed and not all(map(edition().builds, precisions_in(loaded))):
            parse(loaded)  # a fault in the model is the better thing to hear of
        require_precisions(precisions_in(loaded, casts=True))
        if settings and not settings.tf32 and edition().insists_on_tf32:
            warnings.warn(f"{edition()} uses TF32 even when told not to.", stacklevel=2)
        self.progress = Progress()
        self._done = threading.Event()
        self._outcome: Plan | BaseException
        arguments = (loaded, checked, settings or Settings())
        threading.Thread(target=self._work, args=arguments, name="trtlab-build").start()

    def _work(self, model: onnx.ModelProto, profiles: list[Profile], settings: Settings) -> None:
        try:
            self._outcome = retry_faults(
                lambda: _build_now(model, profiles, settings, self.progress)
            )
        except BaseException as error:
            self._outcome = error
        finally:
            self.progress.end()
            self._done.set()

    def wait(self, watch: Watcher | None = None) -> Plan:
        """The plan, once it is built. Ctrl-C stops the build."""
        try:
            while not self._done.wait(0.1):
                if watch and not self.progress.ended:
                    watch(self.progress)
        except BaseException:
            self.progress.stop()
            # 8.6 has no way to be told. It finishes unwatched, and its result is dropped.
            self._done.wait(2 if "progress" in edition().needs_offered else 0)
            raise
        if watch:
            watch(self.progress)
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome
