"""The pipeline never returns an inaccurate graph or plan, with samples or without."""

import re

import numpy as np
import pytest

import trtlab
from trtlab.errors import DataError, ModelError, UsageError
from trtlab.graph.fp16 import kept_in_fp32
from trtlab.graph.probes import guessed_shapes, probe_feeds
from trtlab.lessons.shipping.takeaway import ship
from trtlab.measure.evaluator import Evaluator
from trtlab.measure.output_error import output_error
from trtlab.tune.check_data import Probes, SampleSet
from trtlab.tune.pipeline import Pipeline
from trtlab.tune.results import Basis
from trtlab.views.report_page import report_page
from trtlab.views.report_text import precision_rows, verdict
from trtlab.zoo.naive_fp16 import blunt_fp16

F = np.float32
SHAPES = {"x": (8, 16)}
FLAGS = ["--shapes=x:8x16", "--builderOptimizationLevel=0"]


def normal(*shape, scale=1.0, seed=0):
    return (scale * np.random.default_rng([seed, *shape]).standard_normal(shape)).astype(F)


def error(graph, original, feed):
    return output_error(*(trtlab.Reference(m)(feed)["y"] for m in (graph, original)))


@pytest.fixture
def mlp(text_model):
    def make(first=0.25, second=0.18, bias=0.0):
        body = "{ a = MatMul(x, v) r = Relu(a) m = MatMul(r, w) y = Add(m, b) }"
        weights = {"v": normal(16, 32, scale=first), "w": normal(32, 10, scale=second)}
        head = "(float[N,16] x) => (float[N,10] y)"
        return text_model(head + body, b=np.full(10, bias, F), **weights)

    return make


@pytest.fixture
def with_data(saved, tmp_path):
    np.save(tmp_path / "x.npy", normal(200, 16))
    return lambda model: [f"--onnx={saved(model)}", "--data=x.npy", *FLAGS]


# With no data


def test_probes_find_an_overflow_on_raw_pixels(mlp, no_engines):
    model = mlp(first=75, second=0.002)
    pixels = np.random.default_rng(1).uniform(0, 255, (200, 16)).astype(F)
    assert error(blunt_fp16(model), model, pixels) == np.inf
    assert error(trtlab.to_fp16(model), model, pixels) < 0.01
    report = trtlab.study_model(model, SHAPES)
    assert report.rows[1].basis is Basis.PROBES and not any(row.accurate for row in report.rows)
    page = report_page(report, "m.onnx")
    assert "accurate enough" not in page.lower() and "real data is unknown" in page


@pytest.mark.parametrize("special", [0, 1, 29_999])
def test_probes_find_an_overflow_on_a_special_token(text_model, special):
    table = normal(30_000, 4)
    table[special] *= 1000
    body = "{ e = Gather(table, ids) h = MatMul(e, w) y = Tanh(h) z = Mul(h, small) }"
    head = "(int64[N,32] ids) => (float[N,32,4] z, float[N,32,4] y)"
    model = text_model(head + body, table=table, w=normal(4, 4, scale=300), small=F(0.001))
    ids = np.full((1, 32), special)
    assert not np.isfinite(trtlab.Reference(blunt_fp16(model))(ids)["z"]).all()
    assert np.isfinite(trtlab.Reference(trtlab.to_fp16(model))(ids)["z"]).all()


def test_a_probe_that_even_tf32_fails_is_left_out_unless_all_are(text_model):
    def probe_peaks(gain):
        body = "{ m = MatMul(x, w) y = Sin(m) }"
        model = text_model("(float[4,256] x) => (float[4,256] y)" + body, w=gain * weights)
        probes = Probes(model, None)
        stable = [(feed, True) for feed in probes.feeds]  # whatever rounding the input does
        vars(probes)["_results"] = stable
        return [round(feed["x"].max()) for feed in probes.evaluator.samples]

    weights = normal(256, 256)
    assert probe_peaks(0.001) == probe_peaks(1000)
    assert len(probe_peaks(0.001)) == 3 and probe_peaks(0.5) == [3, 1]


def test_a_target_is_not_hidden_when_the_batch_axis_is_merged_with_it(text_model):
    """skl2onnx returns the targets of all samples as one column."""
    body = "{ m = MatMul(x, w) y = Reshape(m, column) }"

    def model(*scales):
        weights = normal(16, 2) * F(scales)
        return text_model("(float[N,16] x) => (float[M,1] y)" + body, w=weights, column=[-1, 1])

    original, broken, feed = model(1000, 0.1), model(1000, 0), {"x": normal(20, 16)}
    assert Evaluator(original, feed, batch_size=8)(trtlab.Reference(broken)).error > 0.5
    assert Evaluator(original, feed, batch_size=8)(trtlab.Reference(original)).error == 0
    outputs = (trtlab.Reference(graph)(feed) for graph in (broken, original))
    assert ship.error(*outputs, ship.batch_size(feed)) > 0.5


def test_probes_stay_small_where_an_input_sets_a_size(text_model):
    head = "(float[1,1,2,2] x, float[4] scales) => (float[a,b,c,d] y)"
    resize = text_model(head + '{ s = Identity(scales) y = Resize(x, "", s) }')
    feeds = list(probe_feeds(resize, {"x": (1, 1, 2, 2), "scales": (4,)}))
    assert all((feed["scales"] == 1).all() for feed in feeds) and feeds[2]["x"].max() > 3
    video = text_model("(float[n,c,t,d,h,w] x) => (float[n,c,t,d,h,w] y) { y = Relu(x) }")
    assert list(guessed_shapes(trtlab.describe(video).inputs)) == [{"x": (8, 3, 8, 8, 8, 8)}]


@pytest.mark.parametrize("node", ["ConstantOfShape(size)", "Expand(one, size)"])
def test_an_input_that_decides_a_shape_is_not_split_into_samples(text_model, node):
    """Padding such a "batch" to 16 values would make a tensor of 16 axes, and fill the memory."""
    model = text_model(f"(int64[n] size) => (float[a,b] y) {{ y = {node} }}", one=F(1))
    with pytest.raises(DataError, match="size"):
        trtlab.to_fp16(model, samples={"size": np.int64([1, 2])})


def test_probes_find_an_overflow_that_only_padding_causes(text_model):
    body = """{ f = Cast<to=1>(mask) gone = Sub(one, f) big = Mul(x, k) a = Mul(big, gone)
        b = Mul(a, k) y = Div(b, k) }"""
    head = "(float[N,16] x, int64[N,16] mask) => (float[N,16] y)"
    model = text_model(head + body, one=F(1), k=F(20))
    feed = {"x": np.full((1, 16), 250, F), "mask": np.int64([[1] * 8 + [0] * 8])}
    assert error(blunt_fp16(model), model, feed) == np.inf
    assert error(trtlab.to_fp16(model), model, feed) < 0.01


def test_a_model_that_no_probe_suits_needs_samples(text_model):
    body = "{ a = Sub(x, far) s = Sqrt(a) y = Neg(s) }"
    model = text_model("(float[N,16] x) => (float[N,16] y)" + body, far=F(1000))
    with pytest.raises(DataError, match="--data"):
        trtlab.to_fp16(model)
    x = 2000 + normal(64, 16, scale=100)
    assert error(trtlab.to_fp16(model, samples=x), model, x) < 0.01


# What fails


@pytest.mark.needs("builder", "int8")
@pytest.mark.parametrize("bias", [0, -70, [0] * 9 + [-1e4]])
def test_narrow_ranges_fail_and_the_existing_plan_stays(cli, mlp, with_data, tmp_path, bias):
    (tmp_path / "narrow.cache").write_text(
        "TRT-8600-EntropyCalibration2\nx: 3b810204\nr: 3b810204\n"
    )
    (tmp_path / "old.plan").write_bytes(b"yesterday")
    flags = ["--int8", "--calib=narrow.cache", "--saveEngine=old.plan"]
    result = cli("build", *with_data(mlp(bias=bias)), *flags)
    assert result.status == 1 and "FAILED" in result.out
    assert (tmp_path / "old.plan").read_bytes() == b"yesterday"
    assert not (tmp_path / "old.plan.json").exists()


def test_int8_keeps_a_detectors_scores_or_fails(text_model, no_engines):
    body = """{ a = Conv<pads=[1,1,1,1]>(x, w) r = Relu(a) b = Conv(r, wb) box = Add(b, grid)
        c = Conv(r, wc, bc) score = Sigmoid(c) y = Concat<axis=1>(box, score) }"""
    weights = {"w": np.abs(normal(16, 3, 3, 3, scale=0.2)), "wb": normal(4, 16, 1, 1)}
    weights |= {"grid": 320 + normal(1, 4, 32, 32, scale=150), "bc": F([-6])}
    head = "(float[N,3,32,32] x) => (float[N,5,32,32] y)"
    model = text_model(head + body, wc=np.full((1, 16, 1, 1), 0.15, F), **weights)
    x = np.abs(normal(200, 3, 32, 32, scale=0.05))
    x[::10, :, 8:11, 8:11] = 0.9
    pipeline = Pipeline(model, samples=SampleSet(model, x, None, ()))

    def detections(graph):
        return (trtlab.Reference(graph)(x)["y"][:, 4] > 0.5).sum()

    row = pipeline.int8()
    assert not row.verdict.missed
    assert detections(row.graph) == pytest.approx(detections(model), 0.05)
    clipped = trtlab.to_qdq(model, {"x": 0.2, "r": 0.4})
    assert pipeline.check(clipped).verdict.missed and detections(clipped) == 0 < detections(model)


@pytest.mark.needs("builder")
def test_build_searches_for_the_users_own_limit(cli, mlp, with_data):
    model = mlp(bias=40)
    assert error(blunt_fp16(model), model, normal(200, 16)) > 0.005
    result = cli("build", *with_data(model), "--fp16", "--maxError=0.003")
    assert result.status == 0 and re.search(r"in FP32 .*sensitive.*: y", result.out)


def test_a_graph_with_no_fp16_left_is_called_fp32(text_model, no_engines):
    head = "(float[N,16] x) => (float[N,1] y)"
    model = text_model(head + "{ y = MatMul(x, w) }", w=normal(16, 1, scale=2e4))
    report = trtlab.study_model(model, SHAPES, normal(200, 16), budget=trtlab.Budget(error=0.001))
    assert report.candidate.precision == "fp32" and report.rows[1].graph is None
    assert "The graph is FP32" in str(precision_rows(report))
    with pytest.warns(UserWarning, match="The graph is FP32.*FP16's limit"):
        assert list(kept_in_fp32(trtlab.to_fp16(model))) == ["y"]


def test_an_if_with_products_is_refused_unless_it_is_kept(text_model):
    body = """{ h = MatMul(x, w) y = If(go) <
        then_branch = a () => (float[2,16] p) { p = MatMul(h, w) },
        else_branch = b () => (float[2,16] q) { q = Neg(h) } > }"""
    model = text_model("(float[2,16] x, bool go) => (float[2,16] y)" + body, w=normal(16, 16))
    with pytest.raises(ModelError, match=r"If.*'y'.*--keepFloat"):
        trtlab.to_fp16(model)
    assert list(kept_in_fp32(trtlab.to_fp16(model, ["y"]))) == ["y"]


def test_report_exits_1_if_no_precision_works(cli, mlp, with_data, saved, tmp_path, no_engines):
    original = saved(mlp(), "original.onnx")
    broken = trtlab.to_qdq(original, {"x": 0.5, "r": 0.5})
    result = cli("report", *with_data(broken), f"--reference={original}", "--output=r.html")
    assert result.status == 1 and "trtlab build" not in result.out
    assert not (tmp_path / "r.graph.onnx").exists()


# Held-out samples


def test_the_held_out_samples_neither_calibrate_nor_guide(mlp):
    x = np.arange(200, dtype=F)[:, None] * np.ones(16, F)
    pipeline = Pipeline(mlp(), samples=SampleSet(mlp(), x, None, ()))
    parts = pipeline.samples.calibration, pipeline.guide.samples, pipeline.held_out.samples
    calibrating, guiding, held_out = (set(np.asarray(part["x"])[:, 0]) for part in parts)
    assert calibrating == guiding and len(held_out) == 100 and not held_out & guiding


@pytest.mark.parametrize("seed", range(6))
def test_200_labels_are_too_few_to_pass_int8(mlp, no_engines, seed):
    model, x = mlp(), normal(200, 16, seed=seed)
    labels = trtlab.Reference(model)(x)["y"].argmax(axis=1)
    report = trtlab.study_model(model, SHAPES, x, labels)
    int8 = report.rows[2]
    assert not int8.accurate and int8 not in report.options
    assert int8.verdict.needed > 200 and "Too few samples to tell" in int8.summary
    assert "too few samples" in str(verdict(report))


# A graph that is already converted


@pytest.fixture
def quantized(mlp):
    return trtlab.to_qdq(mlp(), trtlab.calibrate(mlp(), normal(200, 16), "minmax").ranges)


def test_a_quantized_graphs_accuracy_is_known_only_with_its_original(mlp, quantized, no_engines):
    x, labels = normal(200, 16), np.arange(200) % 10
    alone = trtlab.study_model(quantized, SHAPES, x, labels)
    (row,) = alone.rows
    assert (row.error, row.top1, alone.reference_top1, row.accurate) == (None, None, None, False)
    assert "trtlab build" in report_page(alone, "m.onnx")
    (row,) = trtlab.study_model(quantized, SHAPES, x, reference=mlp()).rows
    assert row.accurate and row.error == pytest.approx(error(quantized, mlp(), x), rel=0.2)


@pytest.mark.needs("builder", "int8")
def test_build_takes_a_reference(cli, mlp, quantized, with_data, saved):
    alone = cli("build", *with_data(quantized))
    assert alone.status == 0 and "unknown" in alone.out and "error" not in alone.out
    compared = cli("build", *with_data(quantized), f"--reference={saved(mlp(), 'original.onnx')}")
    assert compared.status == 0 and "Accurate enough" in compared.out


def test_a_reference_must_be_the_fp32_original(quantized, no_engines):
    for reference, cause in ((quantized, "FP32"), (trtlab.DIGIT_MODEL, "inputs")):
        with pytest.raises(UsageError, match=cause):
            trtlab.study_model(quantized, SHAPES, normal(20, 16), reference=reference)
