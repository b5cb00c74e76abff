"""Each TensorRT name that we use must exist in every edition where that code can run.

An object's class is known from its variable's name, so keep to the names in CLASSES.
"""

import ast
import functools
import sys

import pytest

from scripts.notebooks import from_source
from tests.machine.bindings import public_names
from trtlab.course.needs_magic import needs_of_cell
from trtlab.course.syllabus import LESSONS
from trtlab.machine.edition_table import Edition
from trtlab.machine.editions import edition, tensorrt
from trtlab.zoo.downloads import MODELS
from trtlab.zoo.tools import TOOLS

BINDINGS = {  # the package on PyPI, and the newest Python that it has a wheel for
    Edition("tensorrt", "8.6"): ("tensorrt-bindings", (3, 11)),
    Edition("tensorrt", "10.4"): ("tensorrt-cu12-bindings", (3, 12)),
    Edition("tensorrt", "10.16"): ("tensorrt-cu13-bindings", (3, 13)),
    Edition("tensorrt", "11.4"): ("tensorrt-cu13-bindings", (3, 14)),
    Edition("tensorrt-rtx", "1.6"): ("tensorrt-rtx-cu13-bindings", (3, 14)),
    Edition("tensorrt-rtx", "1.7"): ("tensorrt-rtx-cu13-bindings", (3, 14)),
}
CLASSES = {
    "builder": "Builder",
    "config": "IBuilderConfig",
    "network": "INetworkDefinition",
    "parser": "OnnxParser",
    "engine": "ICudaEngine",
    "context": "IExecutionContext",
    "runtime": "Runtime",
    "_runtime": "Runtime",
    "profile": "IOptimizationProfile",
    "inspector": "EngineInspector",
    "refitter": "Refitter",
    "runtime_config": "IRuntimeConfig",
    "get_error": "ParserError",
    "get_layer": "ILayer",
    "get_input": "ITensor",
}
# Our own profiles, pycuda's context, and the record that an exercise keeps of an object's calls.
NOT_TENSORRT = {"items", "values", "push", "pop", "calls"}


def offering(need):
    return lambda edition: need in edition.needs_offered


# Names in the package that stand behind a check of the edition.
GUARDED = {
    "NetworkDefinitionCreationFlag.STRONGLY_TYPED": lambda e: e.strongly_typed,
    "ICudaEngine.device_memory_size_v2": lambda e: e.strongly_typed,
    "NetworkDefinitionCreationFlag.EXPLICIT_BATCH": lambda e: not e.strongly_typed,
    "ICudaEngine.device_memory_size": lambda e: not e.strongly_typed,
    "ICudaEngine.get_tensor_profile_values": lambda e: e.strongly_typed,
    "BuilderFlag.OBEY_PRECISION_CONSTRAINTS": lambda e: not e.strongly_typed,
    "BuilderFlag.PREFER_PRECISION_CONSTRAINTS": lambda e: not e.strongly_typed,
    "BuilderFlag.INT8": offering("calibrator"),
    "BuilderFlag.FP16": lambda e: e.dla_needs_flags,
    "IProgressMonitor": offering("progress"),
    "IBuilderConfig.progress_monitor": offering("progress"),
    "IInt8EntropyCalibrator2": offering("calibrator"),
    "IBuilderConfig.int8_calibrator": offering("calibrator"),
    "IBuilderConfig.set_calibration_profile": offering("calibrator"),
    "IBuilderConfig.get_calibration_profile": offering("calibrator"),
}


def dotted(node):
    if isinstance(node, ast.Call):
        return dotted(node.func)
    if isinstance(node, ast.Attribute):
        return [*dotted(node.value), node.attr]
    return [node.id] if isinstance(node, ast.Name) else [""]


def names_in(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            parts = dotted(node)
            on_a_result = isinstance(node.value, ast.Call) and len(parts) > 2
            of_the_package = parts[1] in ("__name__", "__version__")  # not of its compiled module
            if parts[0] in ("trt", "tensorrt") and not on_a_result and not of_the_package:
                yield ".".join(parts[1:]).removesuffix(".__init__")
            elif parts[-2] in CLASSES and node.attr not in NOT_TENSORRT:
                yield f"{CLASSES[parts[-2]]}.{node.attr}"


def package_names(root):
    files = [p for p in (root / "trtlab").rglob("*.py") if p.parent.name != "cli"]
    return {name for path in files for name in names_in(path.read_text(encoding="utf-8"))}


@pytest.fixture(scope="module", params=BINDINGS, ids=str)
def release(request, tmp_path_factory):
    """An edition, and all of its public names."""
    package, newest_python = BINDINGS[edition := request.param]
    if sys.platform != "linux" or sys.version_info[:2] > newest_python:
        pytest.skip(f"{package} can't be loaded by this Python")
    folder = tmp_path_factory.mktemp("bindings")
    return edition, public_names(f"{package}=={edition.version}.*", folder)


@pytest.mark.slow
def test_the_package_uses_only_names_that_exist(root, release):
    edition, names = release
    used = package_names(root)
    assert len(used) > 70 and set(GUARDED) <= used
    reachable = {name for name in used if GUARDED.get(name, bool)(edition)}
    assert reachable - names == set()


@pytest.mark.needs("builder")
def test_the_package_uses_only_names_that_the_installed_edition_has(root):
    def exists(name):
        return (
            functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), tensorrt())
            is not None
        )

    reachable = [name for name in package_names(root) if GUARDED.get(name, bool)(edition())]
    assert [name for name in reachable if not exists(name)] == []


@pytest.mark.slow
def test_the_lessons_use_only_names_that_exist(release):
    edition, names = release
    cells = [
        c.source
        for lesson in LESSONS
        for c in from_source(lesson.name).cells
        if c.cell_type == "code"
    ]
    at_hand = {*edition.needs_offered, *MODELS, *TOOLS, "torch", "torch_gpu"}
    running = [cell for cell in cells if set(needs_of_cell(cell) or ()) <= at_hand]
    used = {name for cell in running for name in names_in(cell.replace("%%needs", "#"))}
    assert len(used) > 30
    assert used - names == set()
