"""Deserializing a plan into an engine, and reading the engine's tensors and profiles."""

import functools
from typing import Any

from trtlab.builder.plans import Origin, Plan
from trtlab.builder.profiles import Profile, ShapeRange, range_of
from trtlab.errors import PlanError
from trtlab.graph.describe import TensorSpec
from trtlab.machine.dla import load_on_dla
from trtlab.machine.editions import edition, tensorrt
from trtlab.machine.gpu import cuda_error, find_gpu, on_gpu
from trtlab.machine.log import listening, logger
from trtlab.machine.needs import require

_DTYPES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16", "FP8": "float8_e4m3fn"}


@functools.cache
def _runtime(dla_core: int | None) -> Any:
    """Return a trt.Runtime. It is cached, since it must outlive every engine that it loads."""
    trt = tensorrt()
    if not edition().rtx:  # a parser registers the standard plugins, but a runtime doesn't
        trt.init_libnvinfer_plugins(logger(), "")
    runtime = trt.Runtime(logger())
    if dla_core is not None:
        load_on_dla(runtime, dla_core)
    return runtime


def why_foreign(origin: Origin) -> str | None:
    """Return a sentence on how a plan's TensorRT or GPU differs from this machine's, or None."""
    gpu = find_gpu()
    if origin.edition != edition():
        return f"It was built by {origin.edition}, and this is {edition()}."
    if not origin.edition.rtx and gpu and origin.gpu != gpu.name:
        return f"It was built for the {origin.gpu}, and this GPU is the {gpu.name}."
    return None


def deserialize(plan: Plan, dla_core: int | None = None) -> Any:
    """Load a plan, and return a trt.ICudaEngine. A plan contains code: load only trusted ones.

    Raises PlanError if TensorRT can't load it, and GpuError if the GPU is out of memory.
    """
    require("gpu")
    mismatch = why_foreign(plan.origin) if plan.origin else None
    with on_gpu(), listening() as log:
        engine = _runtime(dla_core).deserialize_cuda_engine(plan.data)
    if engine is not None:
        return engine
    if log.out_of_memory:
        raise cuda_error(MemoryError("out of memory"))
    if not mismatch and any("plugin" in line.lower() for line in log.errors):
        raise PlanError(
            f"The plan needs a plugin that {edition()} doesn't come with. Load the plugin's "
            f"library first, with ctypes.CDLL, or build the plan without it.{log.quote()}"
        )
    cause = mismatch or "It is cut short or damaged, or comes from another TensorRT version or GPU."
    raise PlanError(
        f"The plan won't load. {cause} Build it again here from the ONNX model.{log.quote()}"
    )


def engine_tensors(engine: Any) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
    """Return an engine's inputs and its outputs. A dynamic axis has the size "?"."""
    inputs: list[TensorSpec] = []
    outputs: list[TensorSpec] = []
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        kind = engine.get_tensor_dtype(name).name
        shape = tuple(size if size >= 0 else "?" for size in engine.get_tensor_shape(name))
        is_input = engine.get_tensor_mode(name) == tensorrt().TensorIOMode.INPUT
        (inputs if is_input else outputs).append(
            TensorSpec(
                name,
                _DTYPES.get(kind, kind.lower()),
                shape,
                is_input and engine.is_shape_inference_io(name),
            )
        )
    return tuple(inputs), tuple(outputs)


def engine_profiles(engine: Any, origin: Origin | None = None) -> tuple[Profile, ...]:
    """Return an engine's optimization profiles, each with a range for every input.

    TensorRT 8.6 reports at most the first value of a shape input, so its range comes from `origin`.
    Raises PlanError if that is needed and missing.
    """

    def span(spec: TensorSpec, index: int) -> ShapeRange:
        if spec.shape_input and edition().strongly_typed:
            # The bindings take the index first, although their keywords suggest the opposite.
            return range_of(spec, engine.get_tensor_profile_values(index, spec.name))
        if spec.shape_input and origin:
            return origin.profiles[index][spec.name]
        if spec.shape_input:
            raise PlanError(
                f"{edition()} can't report the range of the shape input {spec.name}. Build the "
                "plan with trtlab, and keep the .json file that is saved beside it."
            )
        if spec.dynamic:
            return ShapeRange(*map(tuple, engine.get_tensor_profile_shape(spec.name, index)))
        return ShapeRange(*[tuple(map(int, spec.shape))] * 3)

    inputs, _ = engine_tensors(engine)
    indices = range(engine.num_optimization_profiles)
    return tuple({spec.name: span(spec, index) for spec in inputs} for index in indices)
