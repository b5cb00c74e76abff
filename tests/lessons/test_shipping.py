"""Lesson 21's script and pytest file, as a learner would use them, and its three deployments."""

import ast
import inspect
import math
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest

import trtlab
from trtlab.lessons.shipping import broken_deployments, copy_scripts, figures, mirror_reader
from trtlab.lessons.shipping.exercises import diagnose
from trtlab.lessons.shipping.handover import FILES, TAKEAWAY
from trtlab.lessons.shipping.props import minmax_ranges
from trtlab.lessons.shipping.takeaway import ship
from trtlab.measure import output_error as measure
from trtlab.tune import budget
from trtlab.zoo.weights import scale_weights

ONES = np.ones(3, np.float32)


@pytest.fixture
def server(tmp_path, python):
    """Runs Python in the learner's folder, where trtlab can't be imported."""
    copy_scripts(tmp_path)
    (blocker := tmp_path / "blocker").mkdir()
    (blocker / "trtlab.py").write_text("raise ImportError('trtlab is blocked')")
    paths = os.pathsep.join(filter(None, [str(blocker), os.environ.get("PYTHONPATH")]))

    def run(words, **variables):
        return python(*words.split(), cwd=tmp_path, PYTHONPATH=paths, **variables)

    assert "trtlab is blocked" in python("-c", "import trtlab", cwd=tmp_path, PYTHONPATH=paths).err
    return run


@pytest.fixture
def edition(monkeypatch):
    """The script uses the same TensorRT as we do and, in this process, the same logger."""
    monkeypatch.setenv("SHIP_TENSORRT", trtlab.tensorrt().__name__)
    monkeypatch.setattr(ship, "tensorrt", lambda: (trtlab.tensorrt(), trtlab.logger()))


@pytest.fixture
def embedder(text_model):
    """Two dynamic axes, INT64 and boolean inputs, a scalar, and outputs of three types."""
    return text_model(
        """(int64[b, s] ids, bool[b, s] mask, float gain)
            => (float[b, s, 4] tokens, int64[b, s] next, bool[b, s] padding) {
            rows = Gather(table, ids)
            kept = Cast<to=1>(mask)
            column = Unsqueeze(kept, last)
            masked = Mul(rows, column)
            tokens = Mul(masked, gain)
            next = Add(ids, one)
            padding = Not(mask)
        }""",
        table=np.random.default_rng(0).standard_normal((20, 4), np.float32),
        last=np.array([2]),
        one=np.array(1),
    )


def sentences(*shape):
    ids = np.random.default_rng(shape).integers(1, 20, shape)
    return {"ids": ids, "mask": ids > 3, "gain": np.array(2, np.float32)}


def loud():
    gains = {"conv2.weight": 128, "conv2.bias": 128, "conv3.weight": 128, "conv3.bias": 128**2}
    gains |= {"conv4.weight": 1 / 128, "conv4.bias": 128, "dense.weight": 1 / 128}
    return scale_weights(trtlab.DIGIT_MODEL, gains)


@pytest.mark.parametrize("name", FILES)
def test_neither_file_imports_trtlab(name):
    nodes = ast.walk(ast.parse((TAKEAWAY / name).read_text(encoding="utf-8")))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports and not any("trtlab" in line or "from ." in line for line in imports)


def test_a_learners_edit_is_kept(tmp_path):
    assert "was kept" not in copy_scripts(tmp_path / "mine").text
    (tmp_path / "mine/ship.py").write_text("# mine")
    (tmp_path / "mine/test_engine.py").unlink()
    assert "Your own `ship.py` was kept" in copy_scripts(tmp_path / "mine").text
    assert (tmp_path / "mine/ship.py").read_text() == "# mine"
    assert (tmp_path / "mine/test_engine.py").exists()


@pytest.mark.parametrize(
    ("got", "expected", "error"),
    [
        ({"y": ONES}, {"y": ONES}, 0),
        ({"y": ONES * 0}, {"y": ONES * 0}, 0),
        ({"big": ONES * 1001, "y": -ONES}, {"big": ONES * 1000, "y": ONES * -2}, 0.5),
        ({"y": np.int32([1, 2])}, {"y": np.int64([1, 2])}, 0),
        ({"y": np.int32([1, 1000])}, {"y": np.int64([1, 1001])}, 0.5),
        ({"y": ONES}, {"y": ONES * 0}, 1e30),
        ({"y": ONES * np.nan}, {"y": ONES}, math.inf),
        ({"y": ONES}, {"y": ONES * np.nan}, math.inf),
        ({"y": ONES}, {"y": ONES * np.inf}, math.inf),
        ({"y": ONES[:, None]}, {"y": ONES}, math.inf),
        ({"y": ONES[:0]}, {"y": ONES[:0]}, math.inf),
        ({"y": ONES}, {"y": ONES, "z": ONES}, math.inf),
        ({}, {}, math.inf),
    ],
)
def test_the_gate_is_not_fooled(got, expected, error):
    assert ship.error(got, expected) == pytest.approx(error)


def test_the_script_has_trtlabs_measure_and_limits():
    for name in ("channel_error", "moved_probability", "squared_errors", "unflatten"):
        assert inspect.getsource(getattr(ship, name)) == inspect.getsource(getattr(measure, name))
    assert (ship.FLOAT_LIMIT, ship.QUANTIZED_LIMIT) == (budget.FLOAT_LIMIT, budget.QUANTIZED_LIMIT)


def test_bad_input_is_one_message_and_status_2(server, saved, tmp_path):
    saved(onnx.load(trtlab.DIGIT_MODEL))
    np.savez(tmp_path / "wide.npz", image=np.zeros((1, 1, 28, 28)))
    for words, phrase in {
        "model.plan absent.npz": "absent.npz",
        "model.plan model.onnx": "np.savez",
        "model.plan wide.npz": "double",
        "model.onnx wide.npz": "the plan comes first",
    }.items():
        result = server(f"ship.py build {words} --onnx model.onnx --reference model.onnx")
        assert result.status == 2 and phrase in result.err and "Traceback" not in result.err
    assert not list(tmp_path.glob("*.plan*"))


def test_the_learners_tests_never_pass_by_skipping(server):
    result = server("-m pytest -q")
    assert result.status == 1 and "3 errors" in result.out


@pytest.mark.needs("builder")
def test_what_cannot_be_built_is_refused(edition, saved, text_model, embedder):
    assert ship.build(saved(embedder), [sentences(2, 5), sentences(1, 9)], 1)
    sized = text_model("(float[6] x, int64[2] to) => (float[a, b] y) { y = Reshape(x, to) }")
    with pytest.raises(ValueError, match="values of to decide a shape"):
        ship.build(saved(sized), [{"x": np.ones(6, np.float32), "to": np.array([2, 3])}], 1)
    with pytest.raises(ValueError, match="can't read"):
        ship.build(saved(text_model("(float[2, 2] x) => (float y) { y = Det(x) }")), [], 1)


@pytest.mark.needs("gpu")
def test_the_script_and_its_tests_run_with_no_trtlab(edition, server, saved, embedder, tmp_path):
    saved(embedder)
    saved(scale_weights(embedder, {"table": 1.1}), "retrained.onnx")
    (tmp_path / "samples").mkdir()
    for name, shape in {"a": (2, 5), "b": (1, 9), "c": (4, 2)}.items():
        np.savez(tmp_path / f"samples/{name}.npz", **sentences(*shape))
    build = "ship.py build model.plan samples/a.npz samples/b.npz samples/c.npz --level 1"
    built = server(f"{build} --onnx model.onnx --reference model.onnx")
    assert built.status == 0 and "PASSED" in built.out, built
    tested = server("-m pytest -q")
    assert tested.status == 0 and "3 passed" in tested.out, tested

    np.savez(tmp_path / "new.npz", **sentences(3, 7))
    assert server("ship.py run model.plan new.npz --output out.npz").status == 0
    expected = trtlab.Reference(embedder)(sentences(3, 7))
    assert ship.error(ship.read_sample(tmp_path / "out.npz"), expected) < 1e-5

    checked = server("ship.py check model.plan new.npz --reference retrained.onnx")
    assert checked.status == 1 and "FAILED" in checked.out, checked
    (tmp_path / "retrained.onnx").replace(tmp_path / "model.onnx")
    assert "1 failed, 2 passed" in server("-m pytest -q").out


@pytest.mark.needs("gpu")
def test_an_engine_refuses_what_it_would_misread(edition, saved, embedder):
    good = sentences(2, 5)
    plan = ship.build(saved(embedder), [good, sentences(1, 9)], 1)
    engine = ship.Engine(plan)
    bad = [
        ({"ids": good["ids"]}, "The inputs are"),
        (good | {"gain": np.array(2.0)}, "gain must be float32"),
        (sentences(3, 5), "wasn't built for ids"),
        (good | {"ids": good["ids"][0]}, "wasn't built for ids"),
        (good | {"mask": sentences(2, 7)["mask"]}, "don't fit together"),
    ]
    if engine.inputs["ids"] == np.int32:
        bad.append((good | {"ids": good["ids"] + 2**32}, "ids must be int32"))
    for sample, phrase in bad:
        with pytest.raises(ValueError, match=phrase):
            engine(sample)
    columns_first = {name: np.array(x, order="F") for name, x in good.items()}
    assert ship.error(engine(columns_first), trtlab.Reference(embedder)(good)) < 1e-5
    with pytest.raises(ValueError, match="won't load"):
        ship.Engine(plan[: len(plan) // 2])


def ship_digits(graph, original, saved, digits, tolerance):
    plan, sample = (saved(graph).with_name(name) for name in ("model.plan", "sample.npz"))
    plan.write_bytes(b"yesterday")
    np.savez(sample, image=digits.images[:32])
    models = ["--onnx", saved(graph), "--reference", saved(original, "original.onnx")]
    words = ["build", plan, sample, *models, "--level", 1, "--tolerance", tolerance]
    status = ship.main(list(map(str, words)))
    assert (plan.read_bytes() == b"yesterday") == (status != 0)
    return status


@pytest.mark.needs("gpu")
def test_an_fp32_island_holds(edition, saved, digits):
    cured = trtlab.to_fp16(loud(), keep_float=["conv3", "relu3", "conv4"])
    assert ship_digits(cured, loud(), saved, digits, 0.01) == 0


@pytest.mark.needs("gpu", "int8")
def test_int8_passes_unless_its_cache_is_stale(edition, saved, digits):
    original, stale = onnx.load(trtlab.DIGIT_MODEL), broken_deployments()["A"]
    mixed = trtlab.to_fp16(trtlab.to_qdq(original, minmax_ranges(), keep_float=["conv1"]))
    assert ship_digits(mixed, original, saved, digits, 0.05) == 0
    assert ship_digits(stale.graph, stale.model, saved, digits, 0.05) == 1


def test_the_mirror_reader_reads_mirror_writing(digits):
    images = digits.images[:8]
    got = trtlab.Reference(mirror_reader())(images[..., ::-1].copy())
    assert ship.error(got, trtlab.Reference(trtlab.DIGIT_MODEL)(images)) < 1e-5


def test_only_c_passes_the_gate_since_its_samples_come_from_the_training_code():
    passed = []
    for name, d in broken_deployments().items():
        outputs = (trtlab.Reference(graph)(d.trained) for graph in (d.graph, d.model))
        if ship.error(*outputs) <= (ship.QUANTIZED_LIMIT if d.ranges else ship.FLOAT_LIMIT):
            passed.append(name)
    assert passed == ["C"]


def test_a_deployments_chart_names_its_own_limit():
    a, b, _ = (figures.peak_chart(*item).alt for item in broken_deployments().items())
    assert "65,504" in b and "conv2_out 84,59" in b
    assert "maxRange" in a and "65,504" not in a


def test_each_deployment_is_broken_and_its_own_cure_mends_it(digits, no_engines):
    def right(graph, images):
        logits = trtlab.Reference(graph)(images)["logits"]
        return (np.isfinite(logits).all(1) & (logits.argmax(1) == digits.labels[:50])).sum()

    a, b, c = broken_deployments().values()
    fresh = trtlab.calibrate(a.model, trtlab.load_digits("calibration").images[:50], "minmax")
    cures = {
        ("stale cache", "conv3_out"): (a, replace(a, ranges=fresh.ranges).graph, a.served),
        ("overflow", "conv2_out"): (b, trtlab.to_fp16(b.model, samples=b.served), b.served),
        ("preprocessing", "image"): (c, c.graph, c.trained),
    }
    for diagnosis, (broken, graph, images) in cures.items():
        few = replace(broken, trained=broken.trained[:4], served=broken.served[:4])
        assert diagnose(broken) == diagnose(few) == diagnosis
        assert right(broken.graph, broken.served) <= 42 and right(graph, images) >= 48
