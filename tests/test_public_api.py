"""The names in `trtlab` itself: documented, typed, and quick to import."""

import inspect
import re

import pytest

import trtlab


def test_every_public_name_is_documented(root):
    manual = (root / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in trtlab.__all__ if f"`{name}" not in manual] == []


def test_importing_and_asking_for_help_load_nothing_heavy(python):
    code = "import sys, trtlab.cli.main as m; m.main(['--help']); print(*sys.modules)"
    loaded = set(python("-c", code).out.split())
    assert "trtlab" in loaded
    assert not loaded & {"numpy", "onnx", "matplotlib", "tensorrt", "tensorrt_rtx", "IPython"}


def test_an_editor_sees_the_real_types(root, python, tmp_path):
    pytest.importorskip("mypy")
    code = "import trtlab\n" + "".join(f"reveal_type(trtlab.{name})\n" for name in trtlab.__all__)
    (tmp_path / "user.py").write_text(code)
    said = python("-m", "mypy", tmp_path / "user.py", cwd=root).out
    types = re.findall(r'Revealed type is "(.*)"', said)
    assert len(types) == len(trtlab.__all__) and "Any" not in types


def test_the_source_of_build_leads_to_tensorrts_calls_in_one_step(python):
    (name,) = re.findall(r"`(\S+)\?\?`", inspect.getsource(trtlab.build))
    source = python("-c", f"import inspect, trtlab; trtlab.build; print(inspect.getsource({name}))")
    calls = ["trt.Builder(", "create_network(", "trt.OnnxParser(", "build_serialized_network("]
    assert [call for call in calls if call not in source.out] == []
