"""The two promises: old programs keep working, and stored files keep opening."""

import inspect
import shutil

import pytest

import trtlab
from trtlab.course.record import Entry, read_progress
from trtlab.course.workbook import copy_workbook

# Add to these, never take from them.
PARAMETERS = {
    "Budget": "latency_ms error top1_drop_points cosine",
    "Plan": "data origin",
    "Reference": "model also",
    "Runner": "plan cuda_graph",
    "Settings": "workspace_mib optimization_level timing_cache dla_core tf32",
    "assert_close": "actual expected rtol atol",
    "begin": "lesson",
    "bench": "runner inputs warm_up_ms duration_s iterations cuda_graph transfers profile",
    "build": "model shapes profiles settings cache watch",
    "calibrate": "model samples method percent batch_size track",
    "compare": "actual expected rtol atol",
    "describe": "source",
    "exercise": "name",
    "expect_error": "kind",
    "fix_batch": "source size",
    "free_batch": "source",
    "load_digits": "split",
    "load_plan": "path",
    "logger": "",
    "network_flags": "typed",
    "read_cache": "path",
    "read_samples": "path model shapes labels mean std",
    "scratch_folder": "",
    "study_model": "model shapes data labels budget settings watch say",
    "tensorrt": "",
    "to_fp16": "source keep_float samples",
    "to_qdq": "source ranges keep_float",
}


@pytest.mark.parametrize(("name", "promised"), PARAMETERS.items())
def test_parameters_keep_their_names_and_order(name, promised):
    found = list(inspect.signature(getattr(trtlab, name)).parameters)
    assert found[: len(promised.split())] == promised.split()


def test_every_public_name_is_promised_and_documented(root):
    assert set(trtlab.__all__) == {*PARAMETERS, "DIGIT_MODEL", "TrtlabError"}
    manual = (root / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in trtlab.__all__ if f"`{name}" not in manual] == []


def test_importing_and_asking_for_help_load_nothing_heavy(python):
    code = "import sys, trtlab.cli.main as m; m.main(['--help']); print(*sys.modules)"
    loaded = set(python("-c", code).out.split())
    assert "trtlab" in loaded
    assert not loaded & {"numpy", "onnx", "matplotlib", "tensorrt", "tensorrt_rtx", "IPython"}


@pytest.fixture
def format_1(root, tmp_path):
    return shutil.copytree(root / "tests" / "stored" / "format-1", tmp_path / "stored")


def test_progress_of_format_1_opens(format_1):
    assert read_progress(format_1) == {
        "start.prepare": Entry("solved", 2, True, False),
        "running.infer": Entry("needs a GPU", 0, False, True),
    }


def test_an_origin_file_of_format_1_opens(format_1):
    origin = trtlab.load_plan(format_1 / "header-only.plan").origin
    assert (str(origin.edition), origin.gpu, origin.precision) == (
        "TensorRT 8.6.0",
        "a GPU",
        "fp16",
    )
    assert str(origin.inputs[0]) == "x: float32 [batch]x4"
    assert origin.profiles == ({"x": ((1, 4), (2, 4), (8, 4))},)


def test_a_manifest_of_format_1_opens(format_1):
    copy_workbook(format_1)
    assert "argmax(axis=1))" in (format_1 / "00_start_here.ipynb").read_text(encoding="utf-8")
