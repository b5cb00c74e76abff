"""Check what a lesson needs: TensorRT features, a GPU, PyTorch, a tool or a pretrained model."""

import functools
import importlib
import os
from collections.abc import Iterable

from trtlab.errors import UnavailableError, UsageError
from trtlab.files.text import comma_list, did_you_mean
from trtlab.machine.editions import edition
from trtlab.machine.needs import DEPENDS_ON, NEEDS, gpu_is_too_old, why_unmet
from trtlab.zoo.downloads import MODELS, is_downloaded
from trtlab.zoo.tools import TOOLS, why_not_installed

PART_I_NEEDS = ("builder", "gpu", "progress", "int8", "calibrator", "runtime_cache", "cuda_graph")
LESSON_NEEDS = NEEDS | {
    "torch": "export models from PyTorch",
    "torch_gpu": "run engines on PyTorch's tensors",
    **{name: f"run {tool.title}" for name, tool in TOOLS.items()},
    **{name: f"use {model.title}, a download" for name, model in MODELS.items()},
}
"""Maps the name of each capability to what it allows a lesson to do."""
_DEPENDS_ON = {**DEPENDS_ON, "torch_gpu": ("torch", "gpu")}


def with_implied(needs: Iterable[str]) -> set[str]:
    """Return these capabilities and those that they depend on: "gpu" adds "builder".

    Raises UsageError for an unknown name.
    """
    found = set()
    for need in needs:
        if need not in LESSON_NEEDS:
            raise UsageError(
                f"{need!r} is not a known requirement.{did_you_mean(need, LESSON_NEEDS)} "
                f"Choose from: {comma_list(LESSON_NEEDS)}."
            )
        found |= {need, *with_implied(_DEPENDS_ON.get(need, ()))}
    return found


@functools.cache
def _why_no_pytorch(on_gpu: bool) -> str | None:
    try:
        importlib.import_module("onnxscript")  # PyTorch's exporter needs it
        torch = importlib.import_module("torch")
    except (ImportError, OSError) as error:
        return f"Could not import PyTorch's exporter ({error}). Run `pip install torch onnxscript`."
    if not on_gpu:
        return None
    if reason := why_unmet("gpu"):
        return reason
    try:
        torch.ones(2, device="cuda").sum().item()
    except (RuntimeError, AssertionError) as error:  # a CPU-only build raises AssertionError
        return (
            f"PyTorch {torch.__version__} can't use the GPU ({error}). "
            "Install a build of PyTorch that matches the driver's CUDA version."
        )
    return None


def why_unavailable(need: str) -> str | None:
    """Return why this machine lacks something that a lesson requires, with the fix, or None.

    `need` is a name such as "gpu", "torch" or a pretrained model's. This never downloads anything.
    Raises UsageError for an unknown name.
    """
    with_implied([need])
    if need in NEEDS:
        return why_unmet(need)
    if need in TOOLS:
        return why_not_installed(need)
    if need not in MODELS:
        return _why_no_pytorch(on_gpu=need == "torch_gpu")
    if is_downloaded(need):
        return None
    return "The model is not downloaded yet. Run its lesson or `trtlab start --prebuild` to get it."


def required() -> set[str]:
    """Return the capabilities that the TRTLAB_REQUIRE variable lists, such as "gpu".

    Those that they depend on are included. "all" stands for every capability that the installed
    TensorRT and the GPU support.
    """
    names = set(os.environ.get("TRTLAB_REQUIRE", "").replace(",", " ").split())
    if "all" in names:
        names |= {need for need in edition().needs_offered if not gpu_is_too_old(need)}
    return with_implied(sorted(names - {"all"}))


def available(*needs: str) -> bool:
    """Return whether this machine has all these capabilities, such as "gpu" or "torch".

    Raises UnavailableError if one is missing and the TRTLAB_REQUIRE variable lists it.
    """
    for need in sorted(with_implied(needs) & required()):
        if reason := why_unavailable(need):
            raise UnavailableError(f"TRTLAB_REQUIRE lists {need}, which is unavailable. {reason}")
    return not any(map(why_unavailable, needs))
