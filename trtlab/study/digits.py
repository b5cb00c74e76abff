"""The digit model in each precision: its graph, its plan and its answers."""

import functools
from dataclasses import dataclass

import onnx

from trtlab.engine.build import Settings, Watcher
from trtlab.engine.capabilities import available
from trtlab.engine.plans import Plan
from trtlab.engine.profiles import batch_profile
from trtlab.engine.runner import Runner
from trtlab.engine.store import build
from trtlab.files.arrays import Array
from trtlab.files.digits import load_digits
from trtlab.files.errors import UsageError
from trtlab.files.locations import DIGIT_MODEL
from trtlab.graph.describe import model_inputs
from trtlab.graph.fp16 import to_fp16
from trtlab.graph.load import ModelSource, copy_model, load_model
from trtlab.graph.qdq import to_qdq
from trtlab.graph.reference import Reference
from trtlab.quant.cache import CalibrationCache
from trtlab.study.calibration import calibrate

PRECISIONS = ("fp32", "fp16", "int8")
QUICK = Settings(optimization_level=1)
"""The lessons' builder settings: about half the default's build time on models this small."""


def needs_of(precision: str) -> tuple[str, ...]:
    return ("gpu", "int8") if precision == "int8" else ("gpu",)


@functools.cache
def digit_cache() -> CalibrationCache:
    """Entropy ranges from the 500 calibration digits."""
    return calibrate(DIGIT_MODEL, load_digits("calibration").images)


def digit_model(precision: str = "fp32") -> onnx.ModelProto:
    """The shipped classifier as an "fp32", "fp16" or "int8" graph."""
    if precision not in PRECISIONS:
        raise UsageError(f"{precision!r} is not a precision. Choose from {', '.join(PRECISIONS)}.")
    if precision == "int8":
        return to_qdq(DIGIT_MODEL, digit_cache().ranges)
    return to_fp16(DIGIT_MODEL) if precision == "fp16" else copy_model(DIGIT_MODEL)


def build_for_digits(model: ModelSource, watch: Watcher | None = None) -> Plan:
    """A plan for 1 to 1,024 digits, tuned for 256."""
    profile = batch_profile(model_inputs(load_model(model)), 1, 256, 1024)
    return build(model, profiles=[profile], settings=QUICK, watch=watch)


def digit_plan(precision: str = "fp32", watch: Watcher | None = None) -> Plan:
    return build_for_digits(digit_model(precision), watch)


@dataclass(frozen=True)
class Answers:
    logits: Array
    source: str


def classify(images: Array, precision: str = "fp32", watch: Watcher | None = None) -> Answers:
    """Ten scores for each digit: from TensorRT if it can run here, or else from ONNX Runtime."""
    if available(*needs_of(precision)):
        with Runner(digit_plan(precision, watch)) as runner:
            return Answers(runner.run_all(images, 256)["logits"], runner.source)
    if precision == "fp16":
        # ONNX Runtime would compute much of it in FP32, and so not tell the truth.
        source = f"{Reference.source}, in FP32: FP16 needs a GPU"
        return Answers(Reference(digit_model()).run_all(images)["logits"], source)
    return Answers(Reference(digit_model(precision)).run_all(images)["logits"], Reference.source)
