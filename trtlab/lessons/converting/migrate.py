"""Convert an FP32 ONNX model with Model Optimizer, build it strongly typed, and check the engine.

    python migrate.py MODEL CALIBRATION EVALUATION --precision fp16|int8|fp8 [-- FLAG ...]

CALIBRATION and EVALUATION hold different samples, as `np.savez(path, name=array, ...)` writes
them. EVALUATION is one batch, and the engine is built for its shapes. Each FLAG goes to Model
Optimizer. The converted model and its plan are written beside MODEL, as in model.fp16.onnx and
model.fp16.plan. No file is overwritten: if either exists, the names become model.fp16.2.onnx and
so on. The plan is saved only if it passes the check.

The exit status is 0 if the plan was saved, 1 if it failed the check, and 2 for any other failure.

This needs numpy, onnxruntime, pycuda, TensorRT 10 or later or TensorRT-RTX, and output_error.py in
the same folder. Model Optimizer may be in another environment: give that one's Python with
--modelopt-python.
"""

import argparse
import importlib
import importlib.util
import itertools
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from output_error import output_error, unflatten  # type: ignore[import-not-found]

Arrays = dict[str, NDArray[Any]]

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime stores an id of this machine


def unused_path(model: Path, precision: str) -> Path:
    """Return a path for the converted model that overwrites no model, external data or plan."""
    numbered = (f".{precision}.{number}.onnx" for number in itertools.count(2))
    paths = map(model.with_suffix, itertools.chain([f".{precision}.onnx"], numbered))
    outputs = (".onnx", ".onnx_data", ".plan")
    return next(p for p in paths if not any(os.path.lexists(p.with_suffix(x)) for x in outputs))


def convert(args: argparse.Namespace, converted: Path, flags: list[str]) -> None:
    """Step 1: write the precision into the graph. This replaces the flags and the calibrator."""
    command = ["--onnx_path", args.model, "--output_path", converted, "--log_level", "WARNING"]
    if args.precision == "fp16":
        tool = "modelopt.onnx.autocast"
        command += ["--calibration_data", args.calibration, "--keep_io_types"]
    else:
        tool = "modelopt.onnx.quantization"
        command += ["--calibration_data_path", args.calibration, "--calibration_eps", "cpu"]
        command += ["--quantize_mode", args.precision, "--calibration_method", "max"]
    variables = dict(os.environ)
    if args.modelopt_python != sys.executable:
        variables.pop("PYTHONPATH", None)  # it names this environment's packages
    if subprocess.call([args.modelopt_python, "-m", tool, *command, *flags], env=variables):
        raise ValueError("Model Optimizer failed. See its output above.")


def build(trt: Any, logger: Any, converted: Path, batch: Arrays) -> bytes:
    """Step 2: build a strongly typed engine for the shapes of `batch`, and return its plan."""
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(converted)):  # this also finds any external data
        reasons = "; ".join(str(parser.get_error(n)) for n in range(parser.num_errors))
        raise ValueError(f"TensorRT can't read {converted}. {reasons}")
    profile = builder.create_optimization_profile()
    for name, array in batch.items():
        profile.set_shape(name, array.shape, array.shape, array.shape)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise ValueError("The build failed. See TensorRT's log above.")
    return bytes(plan)


def run(trt: Any, logger: Any, plan: bytes, batch: Arrays) -> Arrays:
    """Step 3: run the engine on `batch`, and return its outputs. This step has not changed."""
    import pycuda.autoprimaryctx  # noqa: F401 (importing it is enough)
    import pycuda.driver as cuda

    runtime = trt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(plan)
    context = None if engine is None else engine.create_execution_context()
    if context is None or not all(context.set_input_shape(n, x.shape) for n, x in batch.items()):
        raise ValueError("The engine can't be loaded for this batch. See TensorRT's log above.")
    host, device, stream = {}, {}, cuda.Stream()
    for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
        if -1 in (shape := tuple(context.get_tensor_shape(name))):
            raise ValueError(f"The size of {name} depends on the data. Pad it to a fixed size.")
        host[name] = np.zeros(shape, trt.nptype(engine.get_tensor_dtype(name)))
        host[name][...] = batch.get(name, 0)
        device[name] = cuda.mem_alloc(max(host[name].nbytes, 1))
        cuda.memcpy_htod_async(device[name], host[name], stream)
    placed = all(context.set_tensor_address(name, int(device[name])) for name in host)
    if not (placed and context.execute_async_v3(stream.handle)):
        raise ValueError("The engine didn't run. See TensorRT's log above.")
    outputs = {name: array for name, array in host.items() if name not in batch}
    for name, array in outputs.items():
        cuda.memcpy_dtoh_async(array, device[name], stream)
    stream.synchronize()
    return outputs


def reference(original: Path, batch: Arrays) -> Arrays:
    """Return the original model's outputs, from ONNX Runtime on the CPU."""
    import onnxruntime

    session = onnxruntime.InferenceSession(original, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(names, batch), strict=True))
    if empty := [name for name, array in outputs.items() if not array.size]:
        raise ValueError(f"{empty[0]} is empty, so it can't be checked. Use other evaluation data.")
    return outputs


def check(got: Arrays, expected: Arrays, samples: int, tolerance: float) -> bool:
    """Step 4: print each output's error, and return whether all are within `tolerance`.

    In a relative error, large values hide errors in small ones: a detector's box coordinates hide
    its scores. So `output_error`, which checks each channel and the class scores, must pass too.
    Replace this with your task's own measure, such as the accuracy on labelled samples.
    """
    passed = True
    for name, right in expected.items():
        if got[name].shape != right.shape:
            print(f"{name} fails: its shape is {got[name].shape}, and should be {right.shape}")
            return False
        ours, theirs = (x[np.isfinite(right)].astype(np.float64) for x in (got[name], right))
        relative = np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1)
        print(f"{name}: relative error {relative:.4f}, and the tolerance is {tolerance}")
        error = output_error(unflatten(got[name], samples), unflatten(right, samples))
        if not error <= tolerance:
            print(f"{name} fails: channel by channel, or as class scores, its error is {error:.4f}")
            passed = False
    return passed


def migrate(args: argparse.Namespace, flags: list[str]) -> int:
    """Do the four steps, and return the exit status."""
    trt = importlib.import_module(args.tensorrt)
    if not hasattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED"):
        raise ValueError("This TensorRT has no strong typing. Install TensorRT 10 or later.")
    logger = trt.Logger(trt.Logger.ERROR)
    batch = dict(np.load(args.evaluation))
    expected = reference(args.model, batch)  # first, because it finds unsuitable data quickly

    converted = unused_path(args.model, args.precision)
    convert(args, converted, flags)
    plan = build(trt, logger, converted, batch)
    samples = len(np.atleast_1d(next(iter(batch.values()))))
    if not check(run(trt, logger, plan, batch), expected, samples, args.tolerance):
        print("The engine failed the check, so its plan was not saved.")
        return 1
    converted.with_suffix(".plan").write_bytes(plan)
    print(f"Saved {converted.with_suffix('.plan')}")
    return 0


def main(words: list[str]) -> int:
    """Read the command line, and return the exit status."""
    installed = "tensorrt" if importlib.util.find_spec("tensorrt") else "tensorrt_rtx"
    options = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("model", "calibration", "evaluation"):
        options.add_argument(name, type=Path)
    options.add_argument("--precision", choices=["fp16", "int8", "fp8"], default="fp16")
    options.add_argument("--tolerance", type=float, default=0.01, help="default: 0.01")
    options.add_argument("--modelopt-python", default=sys.executable, help="default: this Python")
    options.add_argument("--tensorrt", choices=["tensorrt", "tensorrt_rtx"], default=installed)
    ours = words.index("--") if "--" in words else len(words)
    args = options.parse_args(words[:ours])
    try:
        return migrate(args, words[ours + 1 :])
    except Exception as error:  # ONNX Runtime's and pycuda's errors share no base class
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
