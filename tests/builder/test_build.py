import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trtlab
from trtlab.builder.build import BuildJob
from trtlab.builder.engine_cache import private_folder
from trtlab.errors import BuildCancelled, FileError, ModelError, ShapeError
from trtlab.lessons.parsing.props import squared_relu
from trtlab.machine.edition_table import Edition
from trtlab.machine.editions import edition
from trtlab.machine.log import listening
from trtlab.zoo.small_models import pass_through

pytestmark = pytest.mark.needs("builder")
MANY = [{"image": [(n, 1, 28, 28)] * 3} for n in range(1, 97)]
QUICK = trtlab.Settings(optimization_level=0)


@pytest.fixture
def engines(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTLAB_CACHE", str(tmp_path))
    return private_folder()


def builds(engines):
    return len((engines / "builds.log").read_text().split())


def test_the_cache_is_keyed_by_model_shapes_and_settings(engines):
    model = pass_through(["n", 4])
    first = trtlab.build(model, {"x": (1, 4)}, settings=QUICK)
    assert trtlab.build(model, {"x": (1, 4)}, settings=QUICK) == first
    assert builds(engines) == 1
    trtlab.build(model, {"x": (2, 4)}, settings=QUICK)
    trtlab.build(model, {"x": (1, 4)}, settings=trtlab.Settings(8, 0))
    trtlab.build(pass_through(["m", 4]), {"x": (1, 4)}, settings=QUICK)
    assert builds(engines) == 4


def test_concurrent_callers_build_once_and_a_damaged_entry_is_rebuilt(engines):
    with ThreadPoolExecutor(4) as pool:
        plans = list(
            pool.map(lambda _: trtlab.build(pass_through([1, 4]), settings=QUICK), range(4))
        )
    assert builds(engines) == 1
    assert len({plan.data for plan in plans}) == 1
    (path,) = engines.glob("*.plan")
    path.write_bytes(path.read_bytes()[:100])
    assert len(trtlab.build(pass_through([1, 4]), settings=QUICK).data) > 100


def test_one_threads_errors_do_not_reach_another_threads_log():
    from trtlab.builder.parse import refusals

    with listening() as log, ThreadPoolExecutor(1) as pool:
        assert pool.submit(refusals, squared_relu()).result()
    assert log.errors == []


def test_an_unsupported_operator_is_named():
    with pytest.raises(ModelError, match=r"SquaredRelu node 'activation': .*plugin"):
        trtlab.build(squared_relu())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mnist-8", None),
        ("mnist-12", None),
        ("ext_weights/ext_weights", None),
        ("mnist-12-int8", "QLinearConv|UINT8"),
        ("ort_qdq_classifier", "zero point"),
    ],
)
def test_real_models_build_or_are_refused_with_their_cause(corpus, name, cause):
    path = corpus / "onnx" / f"{name}.onnx"
    if cause is None:
        assert trtlab.build(path, settings=QUICK).origin.edition == edition()
    else:
        with pytest.raises(ModelError, match=cause):
            trtlab.build(path)


@pytest.mark.needs("progress")
def test_a_stopped_build_ends_with_its_phases_closed():
    job = BuildJob(trtlab.DIGIT_MODEL, profiles=MANY)
    with pytest.raises(BuildCancelled):
        job.wait(lambda progress: progress.stop() if len(progress.running()) > 1 else None)
    assert max(phase.depth for phase in job.progress.phases()) >= 1
    assert job.progress.running() == []


@pytest.mark.needs("progress")
def test_after_ctrl_c_the_process_can_build_again():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trtlab.build(trtlab.DIGIT_MODEL, profiles=MANY, watch=interrupt)
    assert trtlab.build(pass_through([1, 4]), cache=False).data


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_on_the_command_line_keeps_the_old_plan(tmp_path):
    plan = tmp_path / "old.plan"
    plan.write_bytes(b"old")
    flags = [f for n in range(96) for f in (f"--profile={n}", f"--optShapes=image:{n + 1}x1x28x28")]
    command = [
        sys.executable,
        "-m",
        "trtlab",
        "build",
        f"--onnx={trtlab.DIGIT_MODEL}",
        f"--saveEngine={plan}",
        *flags,
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert " s  " in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("trtlab: interrupted.\n")
    assert (process.returncode, plan.read_bytes()) == (130, b"old")


def test_a_timing_cache_is_saved_or_reported_as_unused(tmp_path):
    path = tmp_path / "timing.cache"
    settings = trtlab.Settings(optimization_level=1, timing_cache=path)
    if edition().rtx:
        with pytest.warns(UserWarning, match="timing cache"):
            trtlab.build(pass_through([1, 4]), settings=settings, cache=False)
        return
    for _ in range(2):
        trtlab.build(pass_through([1, 4]), settings=settings, cache=False)
        assert path.stat().st_size
    for contents in (b"my notes", trtlab.build(pass_through([1, 4])).data):
        path.write_bytes(contents)
        with pytest.raises(FileError, match=r"timing\.cache .*timing cache"):
            trtlab.build(pass_through([1, 4]), settings=settings, cache=False)
        assert path.read_bytes() == contents


def test_a_cleared_tf32_flag_warns_only_where_it_is_ignored(recwarn):
    trtlab.build(pass_through([1, 4]), settings=trtlab.Settings(tf32=False), cache=False)
    assert any("TF32" in str(w.message) for w in recwarn) == edition().insists_on_tf32
    assert Edition("tensorrt-rtx", "1.6.1.120").insists_on_tf32
    assert not Edition("tensorrt", "8.6.0").insists_on_tf32


def test_rtx_before_1_7_is_not_trusted_with_int8():
    assert "int8" not in Edition("tensorrt-rtx", "1.6.1.120").needs_offered
    assert "int8" in Edition("tensorrt-rtx", "1.7.1.116").needs_offered


@pytest.mark.needs("builder")
def test_a_profile_that_the_model_cannot_run_is_refused(text_model):
    body = "{ a = Conv(x, w) b = Reshape(a, to) y = MatMul(b, v) }"
    weights = {"w": np.ones((2, 3, 1, 1), "f"), "to": np.int64([1, 32]), "v": np.ones((32, 5), "f")}
    model = text_model("(float[N,3,4,4] x) => (float[N,5] y)" + body, **weights)
    profile = {"x": ((1, 3, 4, 4), (1, 3, 4, 4), (8, 3, 4, 4))}
    how = {"profiles": [profile], "settings": QUICK, "cache": False}
    with pytest.raises(ShapeError, match=r"Reshape(.|\n)*free_batch"):
        trtlab.build(model, **how)
    assert trtlab.build(trtlab.free_batch(model), **how).origin.profiles[0]["x"].max[0] == 8
