"""The smallest real use of each need. A trial says whether it worked; TensorRT logs why not."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx.parser import parse_model

from trtlab.engine.cuda_graph import CudaGraph
from trtlab.engine.device import cuda
from trtlab.engine.editions import edition, network_flags, tensorrt
from trtlab.engine.log import logger
from trtlab.engine.progress import Progress, make_monitor

_X = np.linspace(-1, 1, 16 * 8 * 8, dtype=np.float32).reshape(1, 16, 8, 8)
# Each graph gives max(x, 0): the convolution's weights are the identity.
_RELU = "y = Relu(x)"
_CONVOLUTION = "c = Conv<kernel_shape = [1, 1]>(x, w) y = Relu(c)"
_QUANTIZED = """
    xq = QuantizeLinear(x, scale, zero) xd = DequantizeLinear(xq, scale, zero)
    wq = QuantizeLinear<axis = 0>(w, scales, zeros)
    wd = DequantizeLinear<axis = 0>(wq, scales, zeros)
    c = Conv<kernel_shape = [1, 1]>(xd, wd) y = Relu(c)
"""


def _model(nodes: str) -> bytes:
    model = parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> '
        f"trial (float[1, 16, 8, 8] x) => (float[1, 16, 8, 8] y) {{ {nodes} }}"
    )
    weights: dict[str, Any] = {
        "w": np.eye(16, dtype=np.float32).reshape(16, 16, 1, 1),
        "scale": np.array(1 / 127, np.float32),
        "scales": np.full(16, 1 / 127, np.float32),
        "zero": np.array(0, np.int8),
        "zeros": np.zeros(16, np.int8),
    }
    for name in sorted(weights.keys() & {n for node in model.graph.node for n in node.input}):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights[name], name))
    return bytes(model.SerializeToString())


def _build(nodes: str, monitor: Any = None, calibrator: Any = None) -> bytes | None:
    trt = tensorrt()
    builder = trt.Builder(logger())
    network = builder.create_network(network_flags(typed=calibrator is None))
    parser = trt.OnnxParser(network, logger())
    if not parser.parse(_model(nodes)):
        return None
    config = builder.create_builder_config()
    config.builder_optimization_level = 1
    if monitor is not None:
        config.progress_monitor = monitor
    if calibrator is not None:
        config.int8_calibrator = calibrator
    if calibrator is not None or (nodes == _QUANTIZED and not edition().strongly_typed):
        config.set_flag(trt.BuilderFlag.INT8)
    plan = builder.build_serialized_network(network, config)
    return None if plan is None else bytes(plan)


def _context_is_right(context: Any) -> bool:
    if context is None:
        return False
    stream, result = cuda().Stream(), np.full_like(_X, np.nan)
    x, y = cuda().to_device(_X), cuda().to_device(result)
    cuda().Context.synchronize()  # a copy from pageable memory can return before it has landed
    context.set_tensor_address("x", int(x))
    context.set_tensor_address("y", int(y))
    ran = context.execute_async_v3(stream.handle)
    stream.synchronize()
    cuda().memcpy_dtoh(result, y)
    return bool(ran) and np.allclose(result, np.maximum(_X, 0), atol=0.02)


def _runs(nodes: str, judge: Callable[[Any], bool]) -> bool:
    if (plan := _build(nodes)) is None:
        return False
    runtime = tensorrt().Runtime(logger())
    engine = runtime.deserialize_cuda_engine(plan)
    try:
        return engine is not None and judge(engine)
    finally:
        del engine  # before its runtime


def _is_right(engine: Any) -> bool:
    return _context_is_right(engine.create_execution_context())


def _is_right_with_cache(engine: Any) -> bool:
    runtime_config = engine.create_runtime_config()
    cache = runtime_config.create_runtime_cache()
    runtime_config.set_runtime_cache(cache)
    right = _context_is_right(engine.create_execution_context(runtime_config))
    return right and cache.serialize() is not None


def _progress() -> bool:
    progress = Progress()
    return _build(_RELU, monitor=make_monitor(progress)) is not None and bool(progress.phases())


def _calibrator() -> bool:
    trt, memory = tensorrt(), cuda().to_device(_X)
    batches, written = [[int(memory)]], []

    class Calibrator(trt.IInt8EntropyCalibrator2):  # type: ignore[misc, name-defined]
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: list[str]) -> list[int] | None:
            return batches.pop() if batches else None

        def read_calibration_cache(self) -> None:
            return None

        def write_calibration_cache(self, cache: memoryview) -> None:
            written.append(bytes(cache))

    _build(_CONVOLUTION, calibrator=Calibrator())
    return bool(written)


def _cuda_graph() -> bool:
    stream, device = cuda().Stream(), cuda().mem_alloc(1)
    sent, received = (cuda().pagelocked_zeros(1, np.uint8) for _ in range(2))

    def there_and_back() -> None:
        cuda().memcpy_htod_async(device, sent, stream)
        cuda().memcpy_dtoh_async(received, device, stream)

    graph = CudaGraph(stream, there_and_back)
    try:
        sent[0] = 1
        graph.launch()
        stream.synchronize()
    finally:
        graph.free()
    return bool(received[0] == 1)


TRIALS: dict[str, Callable[[], bool]] = {
    "builder": lambda: _build(_RELU) is not None,
    "progress": _progress,
    "gpu": lambda: _runs(_RELU, _is_right),
    "int8": lambda: _runs(_QUANTIZED, _is_right),
    "calibrator": _calibrator,
    "runtime_cache": lambda: _runs(_RELU, _is_right_with_cache),
    "cuda_graph": _cuda_graph,
}
"""Those that need the GPU are called under `on_gpu`."""
