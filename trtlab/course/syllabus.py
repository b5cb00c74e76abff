"""The list of lessons, in order."""

from dataclasses import dataclass

from trtlab.errors import UsageError
from trtlab.files.text import did_you_mean


@dataclass(frozen=True)
class Lesson:
    """One lesson. `name` is the file name of its notebook, without the extension."""

    name: str
    title: str
    minutes: int
    """The time that the lesson takes, without its optional sections."""
    topic: str
    """The lesson's folder in `trtlab.lessons`. Its exercises are named "topic.function"."""


FOUNDATIONS = (
    Lesson("00_start_here", "Start here", 10, "start"),
    Lesson("01_onnx_import", "Importing ONNX", 20, "parsing"),
    Lesson("02_build_and_run", "Build and run", 30, "running"),
    Lesson("03_serialization", "Saving and loading", 20, "plans"),
    Lesson("04_progress_monitor", "Watching a build", 20, "progress"),
    Lesson("05_measuring", "Measuring honestly", 25, "timing"),
    Lesson("06_dynamic_batching", "Dynamic batching", 25, "batching"),
    Lesson("07_profile_generation", "Profiles from traffic", 20, "profiles"),
    Lesson("08_quantization_math", "Quantization math", 25, "quantizing"),
    Lesson("09_calibration_cache", "Reading a calibration cache", 20, "cache"),
    Lesson("10_calibration", "Calibration", 25, "calibration"),
    Lesson("11_precision", "Choosing a precision", 20, "precision"),
    Lesson("12_testing_conversions", "Testing a conversion", 25, "testing"),
    Lesson("13_your_own_model", "Your own model", 20, "deploying"),
)
"""The lessons of Part I, to be taken in order. They use the digit model and download nothing."""
REAL_WORK = (
    Lesson("14_image_classifier", "An image classifier", 30, "classifying"),
    Lesson("15_transformers", "Transformers", 30, "transformers"),
    Lesson("16_streams_and_serving", "Streams and serving", 30, "streams"),
    Lesson("17_pytorch", "PyTorch", 30, "pytorch"),
    Lesson("18_unsupported_operators", "Unsupported operators", 30, "operators"),
    Lesson("19_detection", "Detection", 30, "detection"),
    Lesson("20_below_int8", "Below INT8", 30, "formats"),
    Lesson("21_shipping", "Shipping", 30, "shipping"),
)
"""The lessons of Part II, to be taken in any order after Part I. Some download a model."""
TOOLS_OF_TODAY = (
    Lesson("22_language_model", "A language model", 30, "decoding"),
    Lesson("23_model_optimizer", "Model Optimizer", 30, "converting"),
    Lesson("24_debugging", "Debugging with Polygraphy", 30, "debugging"),
    Lesson("25_triton", "Triton", 30, "serving"),
)
"""The lessons of Part III, to be taken in any order after Part I. Each needs a download."""
PARTS = {
    "Part I: Foundations": FOUNDATIONS,
    "Part II: Real work": REAL_WORK,
    "Part III: Today's tools": TOOLS_OF_TODAY,
}
LESSONS = (*FOUNDATIONS, *REAL_WORK, *TOOLS_OF_TODAY)


def find_lesson(name: str) -> Lesson:
    """Return the lesson with this name, such as "00_start_here". Raises UsageError if unknown."""
    known = {lesson.name: lesson for lesson in LESSONS}
    if name not in known:
        raise UsageError(f"There is no lesson {name!r}.{did_you_mean(name, known)}")
    return known[name]
