"""A graph's precision is reported correctly, and the graph is built unchanged or refused."""

import json

import numpy as np
import pytest

import trtlab
from trtlab.errors import UnavailableError
from trtlab.graph.precision import precisions_in
from trtlab.machine import editions
from trtlab.machine.edition_table import Edition
from trtlab.machine.editions import edition, require_precisions
from trtlab.quant.precisions import BF16, FP8, INT4, INT8

SQUARE = "(float[16,64] x) => (float[16,64] y)"
WEIGHTS = np.random.default_rng(0).integers(-3, 4, (64, 64))


@pytest.fixture
def graphs(text_model):
    def paired(dtype):
        body = """{ q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
                    v = DequantizeLinear(w, s, z) y = MatMul(d, v) }"""
        zero = np.zeros((), dtype)
        return text_model(SQUARE + body, 19, s=np.float32(0.1), z=zero, w=WEIGHTS.astype(dtype))

    def plain(dtype):
        text = f"({dtype}[16,64] x) => ({dtype}[16,64] y) {{ y = MatMul(x, w) }}"
        return text_model(text, w=WEIGHTS.astype(dtype))

    blocks = "{ v = DequantizeLinear<axis=0, block_size=64>(w, s) y = MatMul(x, v) }"
    return {
        "fp16": plain("float16"),
        "bf16": plain("bfloat16"),
        "int8": paired("int8"),
        "fp8": paired("float8_e4m3fn"),
        "int4": text_model(SQUARE + blocks, 21, w=WEIGHTS.astype("int4"), s=np.ones((1, 64), "f")),
        "float8_e5m2": paired("float8_e5m2"),
    }


@pytest.mark.parametrize("name", ["fp16", "bf16", "int8", "fp8", "int4", "float8_e5m2"])
def test_inspect_names_the_precision(cli, saved, graphs, name):
    assert json.loads(cli("inspect", saved(graphs[name]), "--json").out)["precision"] == name


@pytest.mark.needs("builder")
@pytest.mark.parametrize("name", ["fp16", "bf16", "fp8", "int4"])
def test_build_names_the_precision_or_the_editions_that_support_it(
    cli, saved, graphs, tmp_path, name
):
    result = cli("build", "--onnx", saved(graphs[name]), "--saveEngine=p")
    if edition().builds(*precisions_in(graphs[name])):
        assert f"precision  {name}\n" in result.out
        assert trtlab.load_plan(tmp_path / "p").origin.precision == name
    else:
        assert result.refused(name.upper(), "tensorrt 10.0", "tensorrt-rtx 1.0")


@pytest.mark.parametrize("name", ["bf16", "fp8"])
def test_the_report_does_not_convert_a_bf16_or_fp8_model(graphs, name):
    (row,) = trtlab.study_model(graphs[name]).rows
    assert (row.precision, row.converted) == (name, False)
    assert row.error is None  # there is no FP32 original to compare with


def test_model_optimizers_own_operators_are_known(text_model):
    body = "{ q = trt.TRT_FP8QuantizeLinear(x, s) y = trt.TRT_FP8DequantizeLinear(q, s) }"
    assert trtlab.describe(text_model(SQUARE + body, s=np.float32(1))).precision == "fp8"


@pytest.mark.parametrize(
    ("found", "precision"),
    [(Edition("tensorrt", "8.6.0"), p) for p in (BF16, FP8, INT4)]
    + [(Edition("tensorrt-rtx", "1.6.1"), INT8)],
)
def test_the_error_names_the_editions_that_support_the_precision(monkeypatch, found, precision):
    monkeypatch.setattr(editions, "edition", lambda: found)
    with pytest.raises(UnavailableError, match=rf"{precision}.*tensorrt \d.*tensorrt-rtx \d"):
        require_precisions([precision])


@pytest.mark.needs("gpu")
@pytest.mark.filterwarnings("ignore:.*newer than opset")
def test_a_reduction_of_opset_18_keeps_its_axes(text_model):
    body = "{ m = ReduceMean(x, axes) y = Sub(x, m) }"
    model, x = text_model(SQUARE + body, 18, axes=[-1]), WEIGHTS[:16].astype("f")
    with trtlab.Runner(
        trtlab.build(model, settings=trtlab.Settings(optimization_level=1))
    ) as runner:
        trtlab.assert_close(runner(x), x - x.mean(axis=1, keepdims=True), rtol=0, atol=1e-5)
