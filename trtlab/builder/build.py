"""From an ONNX model to a plan. Read from the top: the steps are in the order of lesson 02."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

from trtlab.builder.build_errors import build_error, refuse_broken_profile
from trtlab.builder.engine_cache import cached
from trtlab.builder.job import BuildThread, Watcher
from trtlab.builder.parse import new_builder, parse, run_parser
from trtlab.builder.parse_errors import parse_error
from trtlab.builder.plans import Origin, Plan
from trtlab.builder.profiles import ProfileLike, Shapes
from trtlab.builder.progress import Progress, make_monitor
from trtlab.builder.request import BuildRequest, Settings, make_request, setting_warnings
from trtlab.builder.timing_cache import attach_timing_cache, save_timing_cache
from trtlab.builder.trt86.graph_fixes import with_graph_fixes
from trtlab.builder.trt86.retry import retry_internal_errors
from trtlab.builder.trt86.weak_typing import obey_types
from trtlab.errors import BuildCancelled, ModelError
from trtlab.graph.load import ModelSource
from trtlab.machine.dla import use_dla, weakly_typed
from trtlab.machine.editions import edition, network_flags, require_precisions, tensorrt
from trtlab.machine.gpu import find_gpu
from trtlab.machine.log import listening, logger
from trtlab.machine.needs import require


def build(
    model: ModelSource,
    shapes: Shapes | None = None,
    *,
    profiles: Sequence[ProfileLike] = (),
    settings: Settings | None = None,
    cache: bool = True,
    watch: Watcher | None = None,
) -> Plan:
    """Build an ONNX model, or the model at a path, in the graph's own precision. Return a Plan.

    TensorRT's own calls are all in one function. Read it with
    `trtlab.builder.build.call_builder??`

    A model with dynamic inputs needs `shapes`, one for each input, or `profiles`, each of which
    gives (min, opt, max) for each input. A name may contain `*`, to match several inputs. For a
    shape input, give its values in place of a shape. With `cache`, a plan that was built before is
    read from disk. `watch` is given the build's Progress ten times per second.

    Raises ShapeError for shapes that don't fit, ModelError if the parser refuses the model,
    BuildError if the builder fails, and UnavailableError if this TensorRT can't build it.
    """
    request = make_request(model, shapes, profiles, settings)
    _check_edition(request)

    def build_now() -> Plan:
        return BuildThread(partial(_make_plan, request)).wait(watch)

    return cached(request, build_now) if cache else build_now()


def call_builder(request: BuildRequest, progress: Progress) -> bytes | None:
    """Make TensorRT's calls for one build, and return the serialized engine.

    Returns None if the build fails or is cancelled, and TensorRT then logs the reason. Raises
    ModelError if the parser refuses the model.
    """
    trt, model, settings = tensorrt(), request.model, request.settings
    if not edition().strongly_typed:  # TensorRT 8.6
        model = with_graph_fixes(model, request.profiles, request.precisions)

    # 1. Parse the model into a network (lesson 01).
    builder = new_builder()  # trt.Builder(logger), with a clear error if that fails
    typed = not weakly_typed(settings.dla_core)
    network = builder.create_network(network_flags(typed))
    parser = trt.OnnxParser(network, logger())
    if problems := run_parser(parser, model):
        raise parse_error(problems)

    # 2. Configure the builder (lesson 02).
    config = builder.create_builder_config()
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # for the engine inspector
    if settings.workspace_mib is not None:
        limit_bytes = int(settings.workspace_mib * 2**20)
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, limit_bytes)
    if settings.optimization_level is not None:
        config.builder_optimization_level = settings.optimization_level
    if settings.dla_core is not None:
        use_dla(builder, config, settings.dla_core)
    if not settings.tf32:
        config.clear_flag(trt.BuilderFlag.TF32)
    if not typed:
        obey_types(model, request.precisions, network, config, settings.precision_constraints)

    # 3. Give each dynamic input its range of shapes (lesson 06), or a shape input its values.
    varying = _varying_inputs(network, request)
    for ranges in request.profiles if varying else ():
        profile = builder.create_optimization_profile()
        for tensor in varying:
            if tensor.is_shape_tensor:
                profile.set_shape_input(tensor.name, *ranges[tensor.name])
            else:
                profile.set_shape(tensor.name, *ranges[tensor.name])
        config.add_optimization_profile(profile)

    # 4. Build, with a progress monitor (lesson 04) and any timing cache (lesson 03).
    if "progress" in edition().needs_offered:
        config.progress_monitor = monitor = make_monitor(progress)  # noqa: F841 (kept alive)
    cache = attach_timing_cache(config, settings.timing_cache)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        return None
    if cache is not None and settings.timing_cache:
        save_timing_cache(config, settings.timing_cache)
    return bytes(plan)


def _varying_inputs(network: Any, request: BuildRequest) -> list[Any]:
    """Return the network's inputs that need a range in each profile.

    Raises ModelError for a shape input that is not a scalar or a fixed vector of integers.
    """
    inputs = [network.get_input(n) for n in range(network.num_inputs)]
    marked = {spec.name for spec in request.info.inputs if spec.shape_input}
    for tensor in inputs:
        if tensor.is_shape_tensor and tensor.name not in marked:
            raise ModelError(
                f"The values of input {tensor.name} decide a shape. TensorRT allows that only for "
                "an int32 or int64 input that is a scalar or a vector of fixed length. Export "
                "the input in that form, or make it a constant."
            )
    return [tensor for tensor in inputs if tensor.is_shape_tensor or -1 in tuple(tensor.shape)]


def _check_edition(request: BuildRequest) -> None:
    """Raise UnavailableError if the installed TensorRT can't do this build.

    Also warns about settings that TensorRT ignores, or that may reduce accuracy.
    """
    require("builder")
    if edition().strongly_typed and not all(map(edition().builds, request.precisions)):
        parse(request.model)  # if the model itself is invalid, report that first
    require_precisions(request.precisions)
    for warning in setting_warnings(request):
        warnings.warn(warning, stacklevel=3)


@retry_internal_errors
def _make_plan(request: BuildRequest, progress: Progress) -> Plan:
    """Build the engine, and return it as a Plan that records how it was built.

    Raises an error that explains TensorRT's log if the build fails.
    """
    with listening() as log:
        data = call_builder(request, progress)
    if progress.stopping:
        raise BuildCancelled(f"The build was stopped after {progress.elapsed_s:.1f} s.")
    if data is None:
        raise build_error(log, request.settings.workspace_mib, request.model)
    refuse_broken_profile(log)
    info, gpu = request.info, find_gpu()
    built = edition(), gpu.name if gpu else None, request.model_sha256, info.precision
    interface = info.inputs, info.outputs, request.profiles
    return Plan(data, Origin(*built, progress.elapsed_s, *interface))


class BuildJob(BuildThread):
    """Starts a build in the background, without the engine cache. It takes `build`'s arguments.

    `.wait()` returns the Plan, and `.progress.stop()` cancels the build.
    """

    def __init__(
        self,
        model: ModelSource,
        shapes: Shapes | None = None,
        *,
        profiles: Sequence[ProfileLike] = (),
        settings: Settings | None = None,
    ) -> None:
        request = make_request(model, shapes, profiles, settings)
        _check_edition(request)
        super().__init__(partial(_make_plan, request))
