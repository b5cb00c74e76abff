import numpy as np
import onnx
import pytest
from onnx import TensorProto

import trtlab
from trtlab.builder.profiles import ShapeRange
from trtlab.builder.trt86.graph_fixes import refuse_truncations, with_graph_fixes, with_sizes_folded
from trtlab.errors import ModelError
from trtlab.graph.fp16 import Fp16Converter, kept_in_fp32
from trtlab.graph.masks import MASK_FLOOR
from trtlab.measure.comparison import relative_error
from trtlab.zoo.digit_engines import QUICK, digit_cache
from trtlab.zoo.naive_fp16 import blunt_fp16
from trtlab.zoo.weights import weights_of

F = np.float32
ROW = "(float[N,8] x) => (float[N,8] y)"
ISLAND = (
    ROW + "{ a = Relu(x) square = Mul(a, a) t = Identity(square) root = Sqrt(t) y = Relu(root) }"
)
OUT_OF_RANGE = ROW + "{ a = Mul(x, tiny) r = Relu(a) b = Mul(r, huge) y = Mul(b, k) }"
MASKED = """(float[N,8] x, int64[N,8] mask) => (float[N,8] y) {
    s = MatMul(x, w)  %s  y = Softmax(m) }"""
NORMS = {
    "layer": "mu = ReduceMean<axes=[-1]>(h) d = Sub(h, mu) p = Pow(d, two) "
    "v = ReduceMean<axes=[-1]>(p) e = Add(v, eps) s = Sqrt(e) n = Div(d, s)",
    "rms": "c = Cast<to=1>(h) p = Mul(c, h) v = ReduceMean<axes=[-1]>(p) e = Add(v, eps) "
    "s = Sqrt(e) r = Reciprocal(s) n = Mul(h, r)",
    "one over": "p = Pow(h, two) v = ReduceMean<axes=[-1]>(p) s = Sqrt(v) r = Div(two, s) "
    "n = Mul(r, h)",
    "power": "p = Pow(h, two) t = ReduceSum(p, last) v = Div(t, two) "
    "r = Pow(v, rsqrt) n = Mul(h, r)",
    "moments": "mu = ReduceMean<axes=[-1]>(h) p = Mul(h, h) q = ReduceMean<axes=[-1]>(p) "
    "m2 = Mul(mu, mu) v = Sub(q, m2) e = Max(v, eps) s = Sqrt(e) d = Sub(h, mu) n = Div(d, s)",
    "sum of squares": "v = ReduceSumSquare<axes=[-1]>(h) s = Sqrt(v) n = Div(h, s)",
    "by product": "p = Mul(h, h) v = MatMul(p, even) s = Sqrt(v) n = Div(h, s)",
}


def normal(*shape, scale=1.0):
    return (scale * np.random.default_rng(len(shape)).standard_normal(shape)).astype(F)


def error(graph, original, x):
    return relative_error(*(trtlab.Reference(m).run_all(x)["y"] for m in (graph, original)))


def types_of(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {v.name: v.type.tensor_type.elem_type for v in (*graph.value_info, *graph.output)}
    return {node.name: types[node.output[0]] for node in graph.node}


@pytest.fixture
def normed(text_model):
    def make(variant="layer"):
        weights = {"w": normal(8, 8, scale=200), "out": normal(8, 8), "two": F(2), "eps": F(1e-12)}
        weights |= {"rsqrt": F(-0.5), "last": [-1], "even": np.full((8, 1), 0.125, F)}
        body = f"{{ h = MatMul(x, w) {NORMS[variant]} y = MatMul(n, out) }}"
        return text_model(ROW + body, **weights)

    return make


def test_the_reference_overflows_as_a_gpu_does(text_model):
    half = blunt_fp16(text_model(ISLAND))
    reference = trtlab.Reference(half, also=["a"])
    found = reference(np.array([[255, 256.1] * 4], F))
    assert found["y"][0, :2].tolist() == [255, np.inf]
    assert (found["a"].dtype, found["a"][0, 1]) == (np.float16, 256)
    assert reference.source.endswith("rounding to FP16")


def test_the_reference_rounds_bf16_and_inside_a_branch(text_model):
    model = text_model(
        """(bfloat16[2] x, bool go) => (bfloat16[2] y) { y = If(go) <
        then_branch = a () => (bfloat16[2] p) { s = Add(x, big) p = Sub(s, big) },
        else_branch = b () => (bfloat16[2] q) { q = Identity(x) } > }""",
        big=np.array(256, "bfloat16"),
    )
    found = trtlab.Reference(model)({"x": np.array([0.5, 2], "bfloat16"), "go": np.array(True)})
    assert found["y"].astype(F).tolist() == [0, 2]


def test_no_cast_stands_between_kept_nodes_even_across_a_copy(text_model):
    model, x = text_model(ISLAND), 300 + normal(16, 8)
    half = trtlab.to_fp16(model, ["square", "root"])
    assert error(half, model, x) < 0.001
    assert types_of(half)["a"] == TensorProto.FLOAT16


@pytest.mark.parametrize("variant", NORMS)
def test_a_norm_made_of_separate_nodes_stays_in_fp32_and_the_products_do_not(normed, variant):
    model, x = normed(variant), normal(16, 8)
    half = Fp16Converter(model).convert()
    assert error(half, model, x) < 0.005
    assert {weights_of(half)[name].dtype for name in ("w", "out")} == {np.dtype("float16")}
    unguarded = Fp16Converter(model)
    unguarded.kept.clear()
    assert error(unguarded.convert(), model, x) > 0.5


def test_out_of_range_constants_stay_in_fp32_until_the_values_are_back_in_range(text_model):
    half = trtlab.to_fp16(text_model(OUT_OF_RANGE, tiny=F(1e-9), huge=F(1e6), k=F(1e3)))
    assert set(kept_in_fp32(half)) == {"a", "r", "b"}
    assert trtlab.Reference(half)(np.ones((1, 8), F))["y"] == pytest.approx(1, abs=0.001)


def test_an_epsilon_still_keeps_a_divisor_from_zero(text_model):
    model = text_model(ROW + "{ a = Abs(x) e = Add(a, eps) y = Div(x, e) }", eps=F(1e-9))
    found = trtlab.Reference(trtlab.to_fp16(model))(np.array([[0, 2] * 4], F))["y"]
    assert found[0, :2].tolist() == [0, 1]


@pytest.mark.parametrize("low", [np.finfo(F).min, -1e9, -np.inf])
@pytest.mark.parametrize(
    "masking",
    [
        "b = Cast<to=9>(mask) m = Where(b, s, low)",
        "f = Cast<to=1>(mask) i = Sub(one, f) h = Mul(i, low) m = Add(s, h)",
    ],
)
def test_a_masks_huge_negative_is_clamped(text_model, masking, low):
    model = text_model(MASKED % masking, w=normal(8, 8), low=F(low), one=F(1))
    half, mask = Fp16Converter(model).convert(), np.array([[1, 1, 1, 0, 0, 0, 0, 0]])
    assert weights_of(half)["low"] == MASK_FLOOR
    assert types_of(half)["m"] == TensorProto.FLOAT16
    x = normal(1, 8)
    scores = np.exp(x @ normal(8, 8)) * mask
    got = trtlab.Reference(half)({"x": x, "mask": mask})["y"]
    trtlab.assert_close(got, scores / scores.sum(), rtol=0, atol=0.005)


@pytest.mark.parametrize(
    "body",
    [
        "s = MatMul(x, w) h = Mul(s, low) m = Mul(h, small) y = Softmax(m)",
        "b = Greater(x, small) y = Where(b, x, low)",
    ],
)
def test_a_huge_negative_that_is_no_mask_keeps_its_value(text_model, body):
    model = text_model(ROW + f"{{ {body} }}", w=normal(8, 8), low=F(-1e6), small=F(1e-6))
    assert error(trtlab.to_fp16(model), model, normal(4, 8)) < 0.005


def test_positions_are_counted_in_fp32(text_model):
    body = "{ f = Cast<to=1>(n) angle = Mul(f, rate) s = Sin(angle) y = Mul(x, s) }"
    model = text_model("(float[N,8] x, int64[N,8] n) => (float[N,8] y)" + body, rate=F(0.7))
    feed = {"x": normal(1, 8), "n": np.arange(5001, 5009)[None]}
    assert error(trtlab.to_fp16(model), model, feed) < 0.002


def test_a_partly_fp16_graph_is_converted_completely(text_model):
    body = "{ f = Cast<to=1>(x) h = MatMul(f, w) y = MatMul(h, w) }"
    model = text_model("(float16[N,8] x) => (float[N,8] y)" + body, w=normal(8, 8))
    half = trtlab.to_fp16(model)
    assert [trtlab.describe(m).precision for m in (model, half)] == ["fp32", "fp16"]
    assert trtlab.describe(half).weights == {"float16": 64}
    assert trtlab.describe(half).inputs == trtlab.describe(model).inputs


@pytest.mark.parametrize("kept", [["conv1"], ["conv2", "dense"]])
def test_what_an_earlier_pass_kept_stays_kept(saved, kept):
    once = trtlab.to_fp16(trtlab.DIGIT_MODEL, kept)
    twice = trtlab.to_fp16(saved(once))
    assert trtlab.describe(twice) == trtlab.describe(once)
    assert {types_of(twice)[name] for name in kept} == {TensorProto.FLOAT}
    assert kept_in_fp32(twice) == dict.fromkeys(kept, "asked for")


def test_an_fp32_node_that_another_tool_left_between_fp16_nodes_stays_in_fp32():
    once = trtlab.to_fp16(trtlab.DIGIT_MODEL, ["conv2"])
    del once.metadata_props[:]
    assert list(kept_in_fp32(trtlab.to_fp16(once))) == ["conv2"]


def test_samples_find_an_overflow_in_the_last_of_them(text_model):
    model, x = text_model(ISLAND), np.ones((200, 8), F)
    assert kept_in_fp32(trtlab.to_fp16(model, samples=x)) == {}
    x[-1] = 300
    half = trtlab.to_fp16(blunt_fp16(model), samples=x)
    assert set(kept_in_fp32(half)) == {"square", "t", "root"}
    assert error(half, model, x) < 0.001


@pytest.mark.filterwarnings("ignore:Too few samples")
@pytest.mark.parametrize("large", [0, 77, 123, 199])
def test_an_overflow_that_the_outputs_hide_is_found_in_any_sample(text_model, large):
    model = text_model(ROW + "{ a = Relu(x) square = Mul(a, a) t = Tanh(square) y = Neg(t) }")
    x = np.random.default_rng(0).uniform(0, 1, (200, 8)).astype(F)
    x[large] = 300
    assert set(kept_in_fp32(trtlab.to_fp16(model, samples=x, settings=QUICK))) == {"square", "t"}


@pytest.mark.parametrize("settings", [None, trtlab.Settings(optimization_level=2, tf32=False)])
def test_the_check_asks_for_an_engine_with_the_given_settings(text_model, monkeypatch, settings):
    asked = []
    monkeypatch.setattr("trtlab.tune.pipeline.why_unmet", lambda _: None)
    monkeypatch.setattr(
        "trtlab.tune.pipeline.build", lambda _, **how: asked.append(how["settings"])
    )
    trtlab.to_fp16(text_model(ISLAND), samples=np.ones((200, 8), F), settings=settings)
    assert set(asked) == {settings or trtlab.Settings()}


@pytest.mark.parametrize("length", [2, 60])
def test_samples_find_a_cancellation_and_nothing_else(text_model, length):
    chain = " ".join(f"t{n + 1} = Neg(t{n})" for n in range(length))
    body = f"{{ t0 = Neg(x) {chain} up = Add(t{length}, big) down = Sub(up, big) y = Neg(down) }}"
    model, x = text_model(ROW + body, big=F(4000)), normal(16, 8)
    assert error(blunt_fp16(model), model, x) > 0.1
    half = trtlab.to_fp16(model, samples=x, settings=QUICK)
    assert set(kept_in_fp32(half)) == {"up", "down"}
    assert error(half, model, x) < 0.001


def test_bare_constants_loops_and_nameless_nodes_convert(text_model):
    model = text_model(
        ROW
        + """{ c = Constant<value_float=2.0>() d = Mul(x, c) y = Loop(turns, "", d) <
        body = b (int64 i, bool go, float[N,8] s) => (bool on, float[N,8] t) {
            on = Identity(go) t = Add(s, d) } > }""",
        turns=np.array(2),
    )
    for node in model.graph.node:
        node.name = ""
    assert (trtlab.Reference(trtlab.to_fp16(model))(np.ones((1, 8), F))["y"] == 6).all()


def test_a_quantized_graphs_other_layers_go_to_fp16_and_no_cast_splits_a_pair(digits):
    qdq = trtlab.to_qdq(trtlab.DIGIT_MODEL, digit_cache().ranges, ["conv1"])
    both = trtlab.to_fp16(qdq)
    assert trtlab.describe(both).precision == "fp16+int8"
    assert weights_of(both)["conv1.weight"].dtype == np.float16
    assert trtlab.describe(both).operators["Cast"] == 2
    outputs = (trtlab.Reference(m)(digits.images[:20])["logits"] for m in (both, qdq))
    assert relative_error(*outputs) < 0.01


def test_bf16_and_unreadable_metadata_are_refused(text_model):
    with pytest.raises(ModelError, match="BF16"):
        trtlab.to_fp16(text_model("(bfloat16[2] x) => (bfloat16[2] y) { y = Relu(x) }"))
    half = trtlab.to_fp16(text_model(ISLAND))
    half.metadata_props[0].value = '{"format": 2, "nodes": {}}'
    with pytest.raises(ModelError, match=r"trtlab\.kept_in_fp32"):
        trtlab.to_fp16(half)


@pytest.mark.needs("gpu")
def test_an_engine_keeps_what_the_graph_keeps(text_model, normed):
    out_of_range = text_model(OUT_OF_RANGE, tiny=F(1e-9), huge=F(1e6), k=F(1e3))
    for model, kept, x in (
        (text_model(ISLAND), ["square", "root"], 300 + normal(16, 8)),
        (normed(), [], normal(16, 8)),
        (out_of_range, [], np.ones((16, 8), F)),
    ):
        plan = trtlab.build(trtlab.to_fp16(model, kept), {"x": x.shape}, settings=QUICK)
        with trtlab.Runner(plan) as runner:
            assert relative_error(runner(x)["y"], trtlab.Reference(model)(x)["y"]) < 0.005


@pytest.mark.needs("gpu", "int8")
def test_an_int8_layer_whose_result_overflows_fp16_writes_fp32(text_model):
    body = "{ h = MatMul(x, w) a = Abs(h) s = Sqrt(a) y = Neg(s) }"
    model = text_model("(float[N,64] x) => (float[N,64] y)" + body, w=normal(64, 64, scale=300))
    x = normal(32, 64, scale=100)
    qdq = trtlab.to_qdq(model, trtlab.calibrate(model, x, "minmax").ranges)
    both = trtlab.to_fp16(qdq, samples=x, settings=QUICK)
    assert trtlab.describe(both).precision == "fp16+int8"
    with trtlab.Runner(trtlab.build(both, {"x": x.shape}, settings=QUICK)) as runner:
        assert relative_error(runner(x)["y"], trtlab.Reference(qdq)(x)["y"]) < 0.01


@pytest.fixture
def halved_integers(text_model):
    body = "{ a = Neg(x) y = Relu(a) f = Cast<to=1>(n) h = Mul(f, k) i = Cast<to=6>(h) }"
    text = "(float[N,8] x, int32[N,8] n) => (float[N,8] y, int32[N,8] i)" + body
    return text_model(text, k=F(-0.5))


@pytest.mark.needs("gpu")
def test_a_float_is_not_rounded_on_its_way_to_an_integer(halved_integers):
    feed = {"x": normal(1, 8), "n": np.arange(6001, 6009, dtype=np.int32)[None]}
    half = trtlab.to_fp16(halved_integers)
    with trtlab.Runner(trtlab.build(half, dict.fromkeys(feed, (1, 8)), settings=QUICK)) as runner:
        assert runner(feed)["i"].tolist() == (-(feed["n"] // 2)).tolist()


def test_folding_sizes_leaves_arithmetic_between_two_casts_in_float(halved_integers):
    feed = {"x": normal(1, 8), "n": np.arange(6001, 6009, dtype=np.int32)[None]}
    shapes = dict.fromkeys(feed, ShapeRange((1, 8), (1, 8), (1, 8)))
    folded = with_sizes_folded(trtlab.to_fp16(halved_integers), [shapes])
    assert trtlab.Reference(folded)(feed)["i"].tolist() == (-(feed["n"] // 2)).tolist()


@pytest.fixture
def buckets(text_model):
    """Index a table with int(2 * log2(position)), as T5 does. The float is often a whole number."""
    body = """{ shape = Shape(x) n = Gather(shape, one) end = Add(n, one) at = Range(one, end, one)
        f = Cast<to=1>(at) l = Log(f) d = Div(l, log16) m = Mul(d, eight) i = Cast<to=7>(m)
        bias = Gather(table, i) s = Add(x, bias) y = Softmax(s) }"""
    weights = {"one": 1, "log16": np.log(F(16)), "eight": F(8), "table": np.arange(9, dtype=F)}
    return text_model("(float[N,T] x) => (float[N,T] y)" + body, **weights)


def test_what_follows_from_fixed_sizes_is_folded_for_weak_typing(buckets):
    half = trtlab.to_fp16(buckets)
    folded = with_sizes_folded(half, [{"x": ShapeRange((1, 8), (2, 8), (4, 8))}])
    assert "Log" not in trtlab.describe(folded).operators
    assert trtlab.describe(folded).inputs[0].shape == ("N", 8)
    assert error(folded, half, normal(3, 8)) == 0


@pytest.mark.needs("builder")
def test_weak_typing_refuses_only_the_truncations_that_it_gets_wrong(buckets, halved_integers):
    assert with_graph_fixes(buckets, [], ()) is buckets
    refuse_truncations(trtlab.to_fp16(halved_integers))
    with pytest.raises(ModelError, match=r"FP16.*\bi\b"):
        refuse_truncations(trtlab.to_fp16(buckets))


@pytest.mark.needs("gpu")
def test_an_index_computed_from_a_size_is_exact(buckets):
    x = normal(2, 8)
    with trtlab.Runner(
        trtlab.build(trtlab.to_fp16(buckets), {"x": x.shape}, settings=QUICK)
    ) as runner:
        assert relative_error(runner(x)["y"], trtlab.Reference(buckets)(x)["y"]) < 0.01
