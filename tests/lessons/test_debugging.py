"""Lesson 24's broken models, and the prop that runs Polygraphy."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import trtlab
from trtlab.errors import TrtlabError, UnavailableError, UsageError
from trtlab.lessons.debugging import Shell, detections, figures, models, pages
from trtlab.lessons.debugging.exercises import coarse_tensors, post_processing, snr_db
from trtlab.lessons.debugging.shell import _failure
from trtlab.zoo.scenes import DETECTOR
from trtlab.zoo.tools import TOOLS

with_polygraphy = pytest.mark.needs("polygraphy")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder")
    models.write_all(path)
    return path


@pytest.fixture(scope="module")
def image():
    return pages([8])[0]


def test_the_new_head_and_the_if_change_no_result(folder, image):
    original = trtlab.Reference(DETECTOR)(image)
    joined, export = (trtlab.Reference(folder / f"{n}.onnx")(image) for n in ("fp32", "export"))
    np.testing.assert_allclose(joined["boxes"], models.ZOOM * original["boxes"], atol=1e-3)
    np.testing.assert_allclose(joined["scores"][..., 0], original["scores"], atol=1e-6)
    np.testing.assert_allclose(export["scores"], original["scores"], atol=1e-6)


def test_the_quantizer_loses_only_the_scores(folder, image):
    good, bad = (trtlab.Reference(folder / f"{name}.onnx")(image) for name in ("fp32", "int8"))
    assert not bad["scores"].any() and len(detections.decode(good)) == 8
    assert all(snr_db(good[name], bad[name]) > 25 for name in ("boxes", "classes"))
    assert "/head/Concat_output_0" in coarse_tensors(onnx.load(folder / "int8.onnx"), 2)


def test_excluding_the_exercises_nodes_restores_the_detections(folder):
    from onnxruntime.quantization import quantize_static

    excluded = post_processing(onnx.load(folder / "fp32.onnx"))
    options = {"extra_options": models.FOR_TENSORRT, "nodes_to_exclude": excluded}
    quantize_static(folder / "fp32.onnx", folder / "all.onnx", models.CalibrationPages(), **options)
    assert not coarse_tensors(onnx.load(folder / "all.onnx"), 1)
    tally = detections.count(trtlab.Reference(folder / "all.onnx"))
    assert tally.recall > 0.97 and tally.false < 10


@pytest.mark.parametrize(("side", "kept"), [(1, 8), (128, 8), (256, 0), (640, 0)])
def test_the_widget_loses_the_detections_where_the_text_says(folder, image, side, kept):
    panel = figures.shared_scale_panel(image, trtlab.Reference(folder / "fp32.onnx")(image))
    assert f"and {kept} boxes" in panel.draw(side=side).alt


@with_polygraphy
def test_a_failed_comparison_is_a_short_result_with_the_exercises_snr(folder, image, capsys):
    from polygraphy.comparator import RunResults

    outputs = {n: trtlab.Reference(folder / f"{n}.onnx")(image) for n in ("fp32", "int8")}
    for name, values in outputs.items():
        results = RunResults()
        results.add([values], runner_name=name)
        results.save(str(folder / f"{name}.json"))
    capsys.readouterr()
    log = Shell(folder)("polygraphy run --load-outputs fp32.json int8.json --compare snr")
    expected = {n: snr_db(values, outputs["int8"][n]) for n, values in outputs["fp32"].items()}
    assert not log.passed and log.snr_db == pytest.approx(expected, abs=0.01)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("$ polygraphy run") and lines[-1] == "[E] FAILED"
    assert len(lines) == 8 and not any("/" in line for line in lines)


@with_polygraphy
def test_other_failures_are_errors_that_quote_the_log(folder):
    with pytest.raises(TrtlabError, match=r"status 1(.|\n)*Unrecognized Options.*--nonsense"):
        Shell(folder)("polygraphy run fp32.onnx --nonsense")
    with pytest.raises(UsageError):
        Shell(folder)("ls")


@with_polygraphy
def test_polygraphy_installs_nothing_even_if_the_user_allows_it(folder, monkeypatch):
    (folder / "pip.py").write_text("open('installed', 'w')")
    monkeypatch.setenv("POLYGRAPHY_AUTOINSTALL_DEPS", "1")
    monkeypatch.setenv("POLYGRAPHY_INSTALL_CMD", f"{sys.executable} pip.py")
    with pytest.raises(TrtlabError, match="could not be imported"):
        Shell(folder)("polygraphy run model.pb --tf")
    assert not (folder / "installed").exists()


def test_a_missing_cuda_runtime_names_the_command_that_installs_it():
    error = _failure("[W] Could not find the CUDA runtime library.\nOSError: libcudart.so", 1)
    assert isinstance(error, UnavailableError) and "--tool=polygraphy" in str(error)


@with_polygraphy
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The library has another name.")
def test_polygraphy_finds_the_cuda_runtime_that_is_installed_with_it(tmp_path, monkeypatch):
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path]
    subprocess.run([*install, *TOOLS["polygraphy"].pip_arguments], check=True)
    from polygraphy.cuda.cuda import _find_cuda_lib_dirs

    monkeypatch.syspath_prepend(tmp_path)
    searched = [Path(name) for name in _find_cuda_lib_dirs() if name.startswith(str(tmp_path))]
    (library,) = (path for place in searched for path in place.glob("libcudart.so*"))
    assert ctypes.CDLL(library).cudaMalloc
