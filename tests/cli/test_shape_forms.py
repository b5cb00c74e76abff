"""Axes of length 0, patterns in input names, and inputs whose values decide a shape."""

import json

import numpy as np
import pytest

import trtlab
from trtlab.builder.profiles import check_profile, match_names
from trtlab.errors import DataError, ModelError, PlanError, ShapeError
from trtlab.graph.describe import TensorSpec
from trtlab.machine.editions import edition

QUICK = trtlab.Settings(optimization_level=0)
LEVEL = "--builderOptimizationLevel=0"
SIZES = {"size": [(1, 4), (3, 4), (8, 4)]}
SIZE_FLAGS = ("--minShapes=size:1x4", "--optShapes=size:3x4", "--maxShapes=size:8x4")
builds, runs = pytest.mark.needs("builder"), pytest.mark.needs("gpu")


@pytest.fixture
def cache_model(text_model):
    inputs = "float[1,n,4] new, float[1,p,4] past_key, float[1,p,4] past_value"
    body = "k = Concat<axis=1>(past_key, new) v = Concat<axis=1>(past_value, new) y = Mul(k, v)"
    return text_model(f"({inputs}) => (float[1,t,4] y) {{ {body} }}")


@pytest.fixture
def expander(text_model):
    body = "{ h = MatMul(x, w) y = Expand(h, size) }"
    signature = "(float[1,4] x, int64[2] size) => (float[r,c] y)"
    return text_model(signature + body, w=2 * np.eye(4, dtype="f"))


def specs(*names):
    return [TensorSpec(name, "float32", ("n",)) for name in names]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"*": 1}, {"k.0": 1, "k.1": 1, "kx0": 1, "v[0]": 1}),
        ({"k.*": 1}, {"k.0": 1, "k.1": 1}),
        ({"k*0": 1}, {"k.0": 1, "kx0": 1}),
        ({"*[0]": 1}, {"v[0]": 1}),
        ({"k.0*": 1}, {"k.0": 1}),
        ({"k.*": 1, "k.1": 2}, {"k.0": 1, "k.1": 2}),
        ({"k.1": 2, "k.*": 1}, {"k.0": 1, "k.1": 2}),
    ],
)
def test_a_star_matches_any_text_and_a_full_name_takes_priority(given, expected):
    assert match_names(given, specs("k.0", "k.1", "kx0", "v[0]")) == expected


def test_an_input_whose_name_holds_a_star_is_not_a_pattern():
    assert match_names({"a*": 1}, specs("a*", "ab")) == {"a*": 1}


@pytest.mark.parametrize(
    ("given", "facts"), [({"q*": 1}, r"'q\*'.*k0"), ({"k*": 1, "*0": 2}, r"k\*.*\*0.*k0")]
)
def test_a_pattern_that_matches_nothing_or_overlaps_another_is_refused(given, facts):
    with pytest.raises(ShapeError, match=facts):
        match_names(given, specs("k0", "k1"))


def test_an_axis_may_be_empty_but_not_negative():
    assert check_profile({"x": [(0,), (0,), (2,)]}, specs("x"))["x"].min == (0,)
    with pytest.raises(ShapeError, match="x is -1"):
        check_profile({"x": [(-1,), (1,), (2,)]}, specs("x"))


@builds
@pytest.mark.parametrize("precision", [[], ["--fp16"]])
@pytest.mark.parametrize("usual", [0, 8])
def test_a_cache_that_starts_empty_builds(cli, saved, tmp_path, cache_model, precision, usual):
    flags = [
        f"--{bound}Shapes=new:1x1x4,past_*:1x{size}x4"
        for bound, size in (("min", 0), ("opt", usual), ("max", 16))
    ]
    plan = tmp_path / "m.plan"
    result = cli(
        "build", f"--onnx={saved(cache_model)}", f"--saveEngine={plan}", LEVEL, *flags, *precision
    )
    assert result.status == 0, result
    (profile,) = trtlab.load_plan(plan).origin.profiles
    expected = ((1, 0, 4), (1, usual, 4), (1, 16, 4))
    assert profile["past_key"] == profile["past_value"] == expected


@builds
def test_a_pattern_in_one_flag_completes_full_names_in_another(cli, saved, cache_model):
    flags = ["--minShapes=new:1x1x4,past_key:1x0x4,past_value:1x0x4", "--shapes=*:1x2x4"]
    result = cli("build", f"--onnx={saved(cache_model)}", LEVEL, *flags, "--maxShapes=*:1x4x4")
    assert "past_value: 1x0x4 to 1x4x4, tuned for 1x2x4" in result.out


def test_empty_outputs_do_not_pass_for_a_check(cli, saved, text_model):
    model = saved(text_model("(float[1,n] x) => (float[1,n] y) { y = Mul(x, x) }"))
    assert cli("build", f"--onnx={model}", "--shapes=x:1x0", "--fp16").status == 2


def test_a_report_needs_a_batch_size_above_0(text_model):
    with pytest.raises(ShapeError, match="batch size is 0"):
        trtlab.study_model(text_model("(float[n] x) => (float[n] y) { y = Relu(x) }"), {"x": (0,)})


@builds
@pytest.mark.parametrize("precision", [[], ["--fp16"]])
def test_a_shape_input_takes_values_and_the_plan_records_them(
    cli, saved, tmp_path, expander, precision
):
    plan = tmp_path / "m.plan"
    flags = [f"--onnx={saved(expander)}", f"--saveEngine={plan}", LEVEL, *SIZE_FLAGS, *precision]
    result = cli("build", *flags)
    assert result.status == 0, result
    assert ("checked " in result.out) == bool(precision)
    assert "size: the values 1x4 to 8x4, tuned for 3x4" in cli("inspect", plan).out
    inputs = json.loads(cli("inspect", plan, "--json").out)["inputs"]
    assert [spec["shape_input"] for spec in inputs] == [False, True]
    cli("bench", f"--loadEngine={plan}", "--shapes=size:9x4").refused("9x4", "8x4")


@builds
@pytest.mark.parametrize("flags", [[], ["--shapes=size:2"], ["--shapes=size:9999999999x4"]])
def test_missing_values_of_a_shape_input_give_the_flag(cli, saved, expander, flags):
    cli("build", f"--onnx={saved(expander)}", *flags).refused("shape input", "--shapes=size:NxN")


@builds
@pytest.mark.parametrize(
    "body",
    [
        "y = Range(zero, n, one)",
        "m = Add(n, one) s = Unsqueeze(m, first) c = ConstantOfShape(s) y = Cast<to=7>(c)",
        "e = Unsqueeze(n, first) y = Slice(table, first, e)",
    ],
)
def test_a_scalar_is_a_shape_input_whichever_operator_reads_it(text_model, body):
    constants = {"zero": 0, "one": 1, "first": [0], "table": np.arange(9)}
    model = text_model(f"(int64 n) => (int64[t] y) {{ {body} }}", **constants)
    plan = trtlab.build(model, profiles=[{"n": [(1,), (4,), (8,)]}], settings=QUICK)
    assert str(plan.origin.profiles[0]["n"]) == "the values 1 to 8"


@builds
def test_an_integer_vector_that_decides_no_shape_needs_no_values(text_model):
    text = "(int64[2] ids) => (float[2] y) { y = Gather(table, ids) }"
    plan = trtlab.build(text_model(text, table=np.ones(9, "f")), settings=QUICK)
    assert [spec.shape_input for spec in plan.origin.inputs] == [False]


@builds
def test_a_float_input_that_decides_a_shape_is_refused(text_model):
    text = '(float[1,1,2,2] x, float[4] scales) => (float[n,c,h,w] y) { y = Resize(x, "", scales) }'
    with pytest.raises(ModelError, match=r"(?i)scales.*int32"):
        trtlab.build(text_model(text), settings=QUICK)


@builds
def test_a_report_and_samples_are_refused_for_a_shape_input(expander):
    with pytest.raises(ModelError, match="input size"):
        trtlab.study_model(expander)
    with pytest.raises((DataError, ShapeError), match="size"):
        trtlab.to_fp16(expander, samples={"x": np.ones((2, 4), "f"), "size": np.array([3, 4])})


@runs
@pytest.mark.parametrize("cuda_graph", [False, True])
def test_an_engine_runs_with_an_empty_cache_and_then_a_longer_one(cache_model, cuda_graph):
    profile = {"new": [(1, 1, 4)] * 3, "past_*": [(1, 0, 4), (1, 4, 4), (1, 8, 4)]}
    plan = trtlab.build(cache_model, profiles=[profile], settings=QUICK)
    with trtlab.Runner(plan, cuda_graph=cuda_graph) as runner:
        for length in (0, 3, 0):
            past = np.full((1, length, 4), 2, "f")
            y = runner({"new": np.full((1, 1, 4), 3, "f"), "past_key": past, "past_value": past})
            assert y["y"][0, :, 0].tolist() == [4] * length + [9]


@runs
@pytest.mark.parametrize("cuda_graph", [False, True])
@pytest.mark.parametrize("origin", [False, True])
def test_the_output_follows_the_values_of_a_shape_input(expander, cuda_graph, origin):
    plan = trtlab.build(expander, profiles=[SIZES], settings=QUICK)
    x = np.ones((1, 4), "f")
    if not origin and not edition().strongly_typed:
        with pytest.raises(PlanError, match="range of the shape input size"):
            trtlab.Runner(trtlab.Plan(plan.data))
        return
    with trtlab.Runner(plan if origin else trtlab.Plan(plan.data), cuda_graph=cuda_graph) as runner:
        dtype = runner.inputs[1].dtype
        for rows in (3, 8, 1, 1):
            y = runner({"x": x, "size": np.array([rows, 4], dtype)})["y"]
            assert y.tolist() == [[2] * 4] * rows
        with pytest.raises(ShapeError, match=r"9x4.*8x4"):
            runner({"x": x, "size": np.array([9, 4], dtype)})


@runs
def test_bench_times_an_engine_with_a_shape_input(cli, saved, expander):
    flags = [LEVEL, *SIZE_FLAGS, "--duration=0", "--json"]
    result = cli("bench", f"--onnx={saved(expander)}", *flags)
    assert json.loads(result.out)["shapes"] == {"x": [1, 4]}
