"""The props of lesson 23, its script, and what it says about Model Optimizer."""

import ast
import importlib
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import trtlab
from trtlab.errors import TrtlabError, UsageError
from trtlab.lessons.converting import Evaluation, Terminal, props
from trtlab.lessons.converting.node_types import node_precisions
from trtlab.lessons.converting.search import best_answers, embeddings
from trtlab.zoo.pretrained import downloaded
from trtlab.zoo.small_models import Sketch, make_model
from trtlab.zoo.tools import tool_python


def test_no_sentence_is_used_both_to_calibrate_and_to_evaluate():
    sentences = [*props.CALIBRATION, *props.ANSWERS, *props.ANSWERS.values()]
    assert len(set(sentences)) == len(sentences) == 128


def test_an_embedding_ignores_the_padding():
    vectors = np.float32([[[3, 0], [3, 8], [np.nan, 50]]])
    assert embeddings({"y": vectors}, np.array([[1, 1, 0]])).tolist() == [[0.6, 0.8]]


def test_a_question_with_nan_gets_no_answer():
    assert best_answers(np.array([[0, 1], [np.nan, 0], [1, 0], [0, 1]])).tolist() == [1, -1]


def test_a_node_is_quantized_only_if_all_its_inputs_are():
    net, scale = Sketch(), (np.float32(0.1), np.int8(0))
    rounded = net.add("DequantizeLinear", net.add("QuantizeLinear", "x", *scale), *scale)
    product = net.add("MatMul", rounded, rounded, name="product")
    half = net.add("Cast", net.add("Add", rounded, product, name="sum"), to=10)
    net.add("Relu", half, name="y")
    model = make_model(
        net.nodes, {"x": ("float32", [2, 2])}, {"y": ("float16", [2, 2])}, net.weights
    )
    found = node_precisions(model)
    assert [str(found[f"{name}_node"]) for name in ("product", "sum", "y")] == [
        "INT8",
        "FP32",
        "FP16",
    ]


def test_the_terminal_passes_text_unchanged_and_tidies_the_log(tmp_path, capsys):
    (tmp_path / "echo.py").write_text("import sys; print(*sys.argv[1:], sep='\\n')")
    stamped = "2026-01-02 03:04:05,678 - [modelopt][onnx] - INFO - done"
    terminal = Terminal(Path(sys.executable), tmp_path)
    log = terminal.run(
        "\n python echo.py\n '$x; é'", stamped, "/a b/modelopt/lib/modelopt/c.py:1: done"
    )
    assert log.lines == ["$x; é", "INFO - done", "modelopt/c.py:1: done"]
    log.show("done", most=1)
    assert capsys.readouterr().out == "INFO - done\n... and 1 more\n"


def test_the_terminal_reports_a_failure(tmp_path):
    terminal = Terminal(Path(sys.executable), tmp_path)
    with pytest.raises(TrtlabError, match=r"status 1:\n.*No module named absent"):
        terminal.run("python -m absent")
    for command in ("", "pip list"):
        with pytest.raises(UsageError, match="must start with `python`"):
            terminal.run(command)


def test_the_learners_copy_of_the_script_is_kept(tmp_path):
    assert props.copy_script(tmp_path / "new").tone == "good"
    (tmp_path / "new/migrate.py").write_text("mine")
    assert "was kept" in props.copy_script(tmp_path / "new").text
    assert (tmp_path / "new/migrate.py").read_text() == "mine"


@pytest.mark.parametrize("script", props.SCRIPTS, ids=lambda path: path.name)
def test_the_scripts_import_nothing_of_ours(script):
    tree = ast.parse(script.read_bytes())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports and not any("trtlab" in ast.unparse(node) for node in imports)


@pytest.fixture
def migrate(tmp_path, monkeypatch):
    """The learner's copy of migrate.py."""
    props.copy_script(tmp_path / "scripts")
    monkeypatch.syspath_prepend(tmp_path / "scripts")
    yield importlib.import_module("migrate")
    del sys.modules["migrate"], sys.modules["output_error"]


RANDOM = np.random.default_rng(0)
DETECTIONS = RANDOM.uniform(0, [640, 640, 640, 640, 1], (64, 5))
SHIFTED_LOGITS = RANDOM.normal(1000, 3, (64, 10))
PRICE_AND_RISK = RANDOM.uniform(0, [1e6, 1], (64, 2))
MASKED = np.where(np.arange(10) < 7, SHIFTED_LOGITS - 1000, -np.inf)


@pytest.mark.parametrize(
    ("got", "right", "passes"),
    [
        (DETECTIONS.astype(np.float16), DETECTIONS, True),
        (MASKED.astype(np.float16), MASKED, True),
        (np.zeros(2), np.zeros(2), True),
        (np.array([True, False]), np.array([True, False]), True),
        (np.array(3.0), np.array(3.0), True),
        (DETECTIONS * 1.02, DETECTIONS, False),
        (DETECTIONS * [1, 1, 1, 1, 0], DETECTIONS, False),
        (DETECTIONS * [1, 1, 1, 1, np.nan], DETECTIONS, False),
        (DETECTIONS[None], DETECTIONS, False),
        (SHIFTED_LOGITS[:, ::-1], SHIFTED_LOGITS, False),
        ((PRICE_AND_RISK * [1, 0]).reshape(-1, 1), PRICE_AND_RISK.reshape(-1, 1), False),
        (MASKED.clip(0), MASKED, False),
        (np.arange(64) + 30_001, np.arange(64) + 30_000, False),
    ],
)
def test_the_scripts_check(migrate, capsys, got, right, passes):
    assert migrate.check({"y": got}, {"y": right}, 64, 0.01) == passes
    assert ("y fails" in capsys.readouterr().out) != passes


def test_the_script_refuses_data_that_leaves_an_output_empty(migrate):
    with pytest.raises(ValueError, match="logits is empty"):
        migrate.reference(trtlab.DIGIT_MODEL, {"image": np.zeros((0, 1, 28, 28), np.float32)})


@pytest.fixture
def project(tmp_path):
    """The script's arguments for the digit model, whose weights are external data."""
    model, images = onnx.load(trtlab.DIGIT_MODEL), trtlab.load_digits("test").images
    onnx.save(model, tmp_path / "my model.onnx", save_as_external_data=True, location="weights")
    np.savez(tmp_path / "calibration.npz", image=images[:32])
    np.savez(tmp_path / "evaluation.npz", image=images[32:48])
    return [str(tmp_path / x) for x in ("my model.onnx", "calibration.npz", "evaluation.npz")]


def tools():
    return [
        "--modelopt-python",
        str(tool_python("modelopt")),
        "--tensorrt",
        trtlab.tensorrt().__name__,
    ]


@pytest.mark.needs("builder")
def test_the_script_refuses_unsuitable_data_before_it_converts(migrate, project, tmp_path, capsys):
    np.savez(project[2], picture=np.zeros(3))
    assert migrate.main([*project, *tools()]) == 2
    error = capsys.readouterr().err
    assert "image" in error or "no strong typing" in error
    assert not list(tmp_path.glob("*.fp16.*"))


@pytest.mark.slow
@pytest.mark.needs("modelopt", "gpu", "progress")
def test_the_script_saves_a_plan_only_if_it_passes(migrate, project, tmp_path):
    assert migrate.main([*project, *tools(), "--tolerance=1e-9"]) == 1
    assert not list(tmp_path.glob("*.plan"))
    (tmp_path / "my model.fp16.onnx").unlink()  # or the next run chooses another name
    assert migrate.main([*project, *tools(), "--", "--op_types_to_exclude", "Gemm"]) == 0
    assert (tmp_path / "my model.fp16.plan").exists()


@pytest.mark.slow
@pytest.mark.needs("modelopt")
def test_the_quantizer_reads_and_writes_external_data(project, tmp_path):
    Terminal(tool_python("modelopt"), tmp_path).run(
        "python -m modelopt.onnx.quantization --onnx_path 'my model.onnx' --output_path out.onnx "
        "--calibration_data_path calibration.npz --calibration_eps cpu --use_external_data_format"
    )
    assert (tmp_path / "out.onnx_data").stat().st_size > (tmp_path / "out.onnx").stat().st_size
    assert trtlab.describe(tmp_path / "out.onnx").precision == "fp16+int8"


@pytest.mark.slow
@pytest.mark.needs("modelopt", "minilm")
def test_the_quantizer_overflows_the_mask_even_with_real_data_and_gives_no_nan(tmp_path):
    onnx.save(onnx.load(downloaded("minilm", "onnx/model.onnx")), tmp_path / "model.onnx")
    np.savez(tmp_path / "calibration.npz", **props.tokens_for(props.CALIBRATION))
    Terminal(tool_python("modelopt"), tmp_path).run(
        "python -m modelopt.onnx.quantization --onnx_path model.onnx --output_path out.onnx "
        "--calibration_data_path calibration.npz --calibration_eps cpu --calibration_method max"
    )
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    constants = [numpy_helper.to_array(n.attribute[0].t) for n in nodes if n.op_type == "Constant"]
    assert any(np.isneginf(x).any() for x in constants)
    assert abs(Evaluation(tmp_path / "model.onnx").on_cpu(tmp_path / "out.onnx").mean) < 0.2


@pytest.mark.parametrize(
    ("present", "chosen"),
    [
        ([], "model.fp16.onnx"),
        (["model.int8.onnx"], "model.fp16.onnx"),
        (["model.fp16.onnx"], "model.fp16.2.onnx"),
        (["model.fp16.plan"], "model.fp16.2.onnx"),
        (["model.fp16.onnx_data", "model.fp16.2.plan"], "model.fp16.3.onnx"),
    ],
)
def test_the_script_chooses_names_that_overwrite_nothing(migrate, tmp_path, present, chosen):
    for name in present:
        (tmp_path / name).touch()
    assert migrate.unused_path(tmp_path / "model.onnx", "fp16") == tmp_path / chosen
