import html
import json

import numpy as np
import pytest

import trtlab
from trtlab.builder.parse_errors import ASYMMETRIC
from trtlab.cli.main import COMMANDS
from trtlab.files.reading import Kind
from trtlab.machine.needs import NEEDS
from trtlab.zoo.lesson_needs import available
from trtlab.zoo.shipped import DATA

MODEL = f"--onnx={trtlab.DIGIT_MODEL}"
READERS = [
    "inspect {}",
    "build --onnx={}",
    "bench --loadEngine={}",
    "cache {}",
    "log {}",
    "calibrate --onnx={} --data=d --output=o",
    "report --onnx={} --output=o",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_in_the_manual(cli, capsys, root, command):
    import re

    flags = set(re.findall(r"--[a-zA-Z][\w-]+", cli(command, "--help").out)) - {"--help"}
    manual = (root / "docs" / "commands.md").read_text(encoding="utf-8")
    assert f"## {command}" in manual
    assert [flag for flag in flags if flag not in manual] == []


@pytest.mark.parametrize("line", READERS)
def test_every_reader_names_a_missing_empty_or_wrong_file(cli, tmp_path, line):
    files = {
        "blank": b"",
        "lfs": b"version https://git-lfs.github.com/spec/v1\n",
        "png": b"\x89PNG\r\n",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    causes = {
        "missing": "exist",
        ".": "folder",
        "blank": "empty",
        "lfs": "Git LFS",
        "png": str(Kind.PICTURE),
    }
    for name, cause in causes.items():
        assert cli(*line.format(name).split()).refused(name, cause)


def test_doctor_fails_only_if_a_required_need_is_unmet(python):
    result = python("-m", "trtlab", "doctor", "--json", TRTLAB_TENSORRT="none")
    needs = json.loads(result.out)["needs"]
    assert result.status == 0 and not any(needs[need]["met"] for need in NEEDS)
    assert (
        python("-m", "trtlab", "doctor", TRTLAB_TENSORRT="none", TRTLAB_REQUIRE="gpu").status == 1
    )
    assert python("-m", "trtlab", "doctor", TRTLAB_TENSORRT="trt").refused("tensorrt-rtx")


def test_with_no_gpu_bench_says_why(python):
    result = python(
        "-m", "trtlab", "bench", MODEL, "--shapes=image:1x1x28x28", CUDA_VISIBLE_DEVICES=""
    )
    assert result.refused("NVIDIA", "driver")


def test_mnist_draws_the_digit_and_says_where_it_ran(cli, digits):
    result = cli("mnist", "--index=0")
    assert f"labelled {digits.labels[0]} and read as {digits.labels[0]}" in result.out
    assert "@" in result.out and "#" * 30 in result.out
    assert ("live" if available("gpu") else "ONNX Runtime, CPU") in result.out


def test_mnist_scores_a_folder_of_idx_files(cli, tmp_path):
    for part, kind in (("images", "idx3"), ("labels", "idx1")):
        (tmp_path / f"t10k-{part}-{kind}-ubyte.gz").write_bytes(
            (DATA / f"digits/test-{part}.idx.gz").read_bytes()
        )
    out = cli("mnist", "--score", "--datadir=nowhere", "--datadir", ".").out
    rows = {line.split()[0]: line.split()[1] for line in out.splitlines()}
    assert float(rows["FP32"][:-1]) > 98 and float(rows["INT8"][:-1]) > 98 and "1,000 digits" in out
    assert cli("mnist", "--datadir=nowhere").refused("t10k-images-idx3-ubyte")


def test_calibrate_then_cache(cli, tmp_path, digits):
    np.savez(tmp_path / "d.npz", anything=digits.images[:10])
    assert cli("calibrate", MODEL, "--data=d.npz", "--method=minmax", "--output=c").status == 0
    found = json.loads(cli("cache", "c", MODEL, "--json").out)
    assert (found["algorithm"], found["warnings"]) == ("MinMaxCalibration", [])
    assert found["tensors"][0] == {
        "name": "image",
        "hex": "3c010204",
        "scale": pytest.approx(1 / 127),
        "max_range": pytest.approx(1),
    }


def test_cache_json_is_strict_and_names_cannot_control_the_terminal(cli, tmp_path):
    (tmp_path / "c").write_text("TRT-6001-MinMaxCalibration\na\x1b[2J: 7f800000\n")
    found = json.loads(cli("cache", "c", "--json").out, parse_constant=pytest.fail)
    assert (found["version"], found["tensors"][0]["scale"], len(found["warnings"])) == (
        "6.0.1",
        None,
        1,
    )
    assert "\x1b" not in cli("cache", "c").out


@pytest.mark.needs("int8")
@pytest.mark.parametrize(
    "text",
    [
        "TRT-8600-EntropyCalibration2\nx: 3c010204\n(Unnamed Layer* 0) [Constant]_output: 0\n"
        "y: 3d010204\n",
        "x:1\ny:4\n",
    ],
    ids=["as TensorRT writes it", "a range file"],
)
def test_another_tools_ranges_build_a_correct_int8_engine(cli, tmp_path, text_model, saved, text):
    weights = np.random.default_rng(0).uniform(-0.1, 0.1, (32, 32, 1, 1)).astype("f")
    body = "(float[1,32,4,4] x) => (float[1,32,4,4] y) { y = Conv<kernel_shape=[1,1]>(x, w) }"
    model = saved(text_model(body, w=weights))
    (tmp_path / "c").write_text(text)
    flags = ["--int8", "--calib=c", "--saveEngine=p", "--builderOptimizationLevel=0"]
    assert cli("build", "--onnx", model, *flags).status == 0
    assert "int8" in trtlab.load_plan("p").origin.precision
    if available("gpu"):
        x = np.linspace(-1, 1, 512, dtype="f").reshape(1, 32, 4, 4)
        with trtlab.Runner("p") as runner:
            trtlab.assert_close(runner(x), trtlab.Reference(model)(x), rtol=0, atol=0.05)


@pytest.mark.needs("builder")
def test_a_report_on_a_refused_model_is_a_page_with_the_cause(cli, tmp_path, text_model, saved):
    body = "{ q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"
    model = text_model(f"(float[1,4] x) => (float[1,4] y) {body}", s=np.float32(1), z=np.int8(9))
    result = cli("report", "--onnx", saved(model), "--output=r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert (
        result.status in (0, 1) and "<h2>Precisions" in page and ASYMMETRIC in html.unescape(page)
    )


def test_a_report_asks_for_the_shapes_that_a_model_leaves_open(cli, text_model, saved):
    model = text_model("(int64[B,T] ids) => (float[B,T] y) { y = Cast<to=1>(ids) }")
    assert cli("report", "--onnx", saved(model), "--output=r.html").refused("--shapes=ids:NxN")


@pytest.mark.needs("gpu", "int8")
def test_a_cache_that_tensorrt_wrote_builds_a_correct_int8_engine(cli, corpus, tmp_path):
    from trtlab.zoo.digit_data import find_digits

    model, cache = corpus / "onnx/mnist-8.onnx", corpus / "calibration/mnist-8.entropy2.cache"
    assert (
        cli(
            "build",
            "--onnx",
            model,
            "--int8",
            "--calib",
            cache,
            "--saveEngine=p",
            "--builderOptimizationLevel=1",
        ).status
        == 0
    )
    public = find_digits([corpus / "mnist"])
    with trtlab.Runner(tmp_path / "p") as runner:
        (logits,) = runner.run_all(public.images).values()
    assert (logits.argmax(1) == public.labels).sum() >= 9860
