"""Which needs are met, and which edition is used when one fails its smoke test."""

import importlib.util
import json
import os
import sys
import warnings

import pytest
from onnx.parser import parse_model

import trtlab
from trtlab.errors import UnavailableError
from trtlab.machine import editions, needs, smoke_test, smoke_test_cache
from trtlab.machine.edition_table import Edition
from trtlab.machine.editions import edition
from trtlab.machine.gpu import Gpu
from trtlab.machine.log import Log
from trtlab.machine.needs import why_unmet
from trtlab.runtime.runner import _try_call
from trtlab.zoo import lesson_needs

WITH_A_GPU = """
import sys
from trtlab.cli.main import main
from trtlab.machine import editions, gpu
editions.find_gpu = lambda: gpu.Gpu("NVIDIA A100", "8.0")
if sys.argv[1:]:
    main(sys.argv[1:])
print(editions.edition().package)
"""
MAKES_NO_BUILDER = """
__version__ = "10.16.1"
def __getattr__(name):
    raise (AttributeError if name.startswith("__") else TypeError)("no builder today")
"""


@pytest.fixture
def beside_rtx(python, tmp_path):
    """Run Python where there is also a `tensorrt` that only fails."""
    if not importlib.util.find_spec("tensorrt_rtx"):
        pytest.skip("there is no other edition to fall back to")
    variables = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]),
        "TRTLAB_CACHE": str(tmp_path / "cache"),
        "TRTLAB_TENSORRT": "",
    }

    def run(*words, module=None, **more):
        if module:
            (tmp_path / "tensorrt.py").write_text(module)
        return python("-c", WITH_A_GPU, *words, **variables | more)

    return run


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("raise OSError('libnvinfer.so.10 is missing')", "libnvinfer.so.10 is missing"),
        ("import os; os._exit(134)", "status 134"),
        ("__version__ = '10.0.1'", "10.0.1 is too old"),
        (MAKES_NO_BUILDER, "no builder today"),
    ],
    ids=["no library", "a crash", "10.0", "no builder"],
)
def test_a_tensorrt_that_fails_falls_back_to_rtx_with_the_reason(beside_rtx, module, reason):
    result = beside_rtx(module=module)
    assert (result.status, result.out.strip()) == (0, "tensorrt-rtx"), result.err
    assert reason in result.err


def test_a_failure_is_remembered_until_doctor_tries_again(beside_rtx, tmp_path):
    tries = tmp_path / "tries"
    beside_rtx(module=f"open({str(tries)!r}, 'a').write('x'); raise ImportError('broken')")
    assert "broken" in beside_rtx().err and tries.read_text() == "x"
    result = beside_rtx("doctor", "--json")
    assert "broken" in json.JSONDecoder().raw_decode(result.out)[0]["advice"][0]
    assert tries.read_text() == "xx"


def test_an_edition_that_was_asked_for_never_falls_back(beside_rtx):
    result = beside_rtx(module="raise ImportError('broken')", TRTLAB_TENSORRT="tensorrt")
    assert "UnavailableError" in result.err and "tensorrt: broken" in result.err


@pytest.mark.needs("builder")
def test_only_a_smoke_test_that_passed_is_remembered(monkeypatch, tmp_path):
    monkeypatch.setenv("TRTLAB_CACHE", str(tmp_path))
    unbuildable = smoke_test._RELU.replace("Relu", "NoSuchOperator")
    with monkeypatch.context() as broken:
        broken.setattr(smoke_test, "_RELU", unbuildable)
        with pytest.raises(UnavailableError, match=str(edition())):
            needs._check("builder")
    assert smoke_test_cache.load_result(edition().package, "builder") is None
    needs._check("builder")
    monkeypatch.setattr(smoke_test, "_RELU", unbuildable)
    needs._check("builder")
    monkeypatch.setattr(smoke_test_cache, "driver_cuda", lambda: -1)
    assert smoke_test_cache.load_result(edition().package, "builder") is None


@pytest.mark.needs("builder")
def test_a_tensorrt_that_works_passes_in_a_process_of_its_own(python, tmp_path):
    words = "-m", "trtlab.machine.smoke_test", edition().package
    assert python(*words, TRTLAB_CACHE=str(tmp_path)).out.split()[-1] == "passed"


@pytest.mark.needs("gpu")
def test_the_table_of_editions_decides_the_other_needs():
    pytest.importorskip("cuda.bindings")
    offered = {need for need in edition().needs_offered if not needs.gpu_is_too_old(need)}
    assert {need for need in needs.NEEDS if not why_unmet(need)} == offered


@pytest.mark.needs("gpu")
def test_cuda_graphs_are_unavailable_without_cuda_bindings(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(UnavailableError, match=r"cuda-bindings.*trtlab install"):
        needs._check("cuda_graph")


@pytest.mark.needs("builder")
def test_rtx_on_turing_warns_at_the_build_and_runs_no_plan(monkeypatch):
    if not edition().rtx:
        pytest.skip("only TensorRT-RTX has this fault")
    monkeypatch.setattr(editions, "find_gpu", lambda: Gpu("Tesla T4", "7.5"))
    monkeypatch.setattr(needs, "why_unmet", why_unmet.__wrapped__)  # without its cache
    with pytest.warns(UserWarning, match="Tesla T4.*zeros"):
        plan = trtlab.build(parse_model(smoke_test._RELU), cache=False)
    with pytest.raises(UnavailableError, match=r"Tesla T4.*zeros.*trtlab install"):
        trtlab.Runner(trtlab.Plan(plan.data))
    assert "zeros" in needs.why_unmet("runtime_cache")


@pytest.mark.parametrize(
    ("package", "version", "capability", "refused"),
    [
        ("tensorrt-rtx", "1.6.1", "7.5", True),
        ("tensorrt-rtx", "1.6.1", "8.6", False),
        ("tensorrt", "10.16.1", "7.5", False),
    ],
)
def test_only_rtx_on_turing_is_refused(monkeypatch, package, version, capability, refused):
    monkeypatch.setattr(editions, "find_gpu", lambda: Gpu("a GPU", capability))
    monkeypatch.setattr(editions, "edition", lambda: Edition(package, version))
    assert bool(editions.why_unsafe_on_gpu()) == refused


@pytest.mark.parametrize(("version", "hidden"), [("10.11.0", False), ("10.12.0", True)])
def test_only_the_deprecation_of_weak_typing_is_hidden(monkeypatch, recwarn, version, hidden):
    monkeypatch.setattr(editions, "_candidates", lambda: ["tensorrt"])
    monkeypatch.setattr(editions, "import_edition", lambda name: (Edition(name, version), None))
    editions._load.__wrapped__()
    weak_typing = "Use Deprecated in TensorRT 10.12. Superseded by strong typing. instead."
    for text in (weak_typing, "Use device_memory_size_v2 instead."):
        warnings.warn(text, DeprecationWarning, stacklevel=1)
    assert len(recwarn) == (1 if hidden else 2)


def test_pytorch_and_a_download_imply_no_tensorrt():
    assert lesson_needs.with_implied(["torch", "t5"]) == {"torch", "t5"}
    assert lesson_needs.with_implied(["torch_gpu"]) == {"torch_gpu", "torch", "gpu", "builder"}


@pytest.mark.needs("progress")
def test_requiring_all_leaves_out_precisions_that_the_gpu_lacks(monkeypatch):
    monkeypatch.setenv("TRTLAB_REQUIRE", "all,t5")
    monkeypatch.setattr(needs.gpu, "find_gpu", lambda: Gpu("NVIDIA A100", "8.0"))
    assert lesson_needs.required() & {"bf16", "fp8", "t5", "torch"} == {"bf16", "t5"}


@pytest.mark.needs("builder")
def test_an_exception_from_a_binding_is_logged_and_gives_none():
    log = Log()
    assert _try_call(log, trtlab.tensorrt().Dims, [1] * 99) is None
    assert "TensorRT said" in log.quote()


def test_a_dla_build_takes_flags_before_11():
    takes = [Edition("tensorrt", v).dla_needs_flags for v in ("8.6.2", "10.3.0", "11.4.1")]
    assert takes == [True, True, False]
