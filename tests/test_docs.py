"""Run the manual's code samples exactly as they are printed, and check its glossary."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from trtlab.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"


def samples(page):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(r"^```\w*\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_each_term_of_the_glossary_is_in_the_lesson_that_it_links_to(root):
    text = (DOCS / "glossary.md").read_text(encoding="utf-8")
    entries = re.findall(
        r"^\*\*(.*?)\.\*\* .*\[Lesson \d+\]\(.*/(\w+)\.ipynb\)$", text, re.MULTILINE
    )
    assert len(entries) == text.count("\n**")
    for term, lesson in entries:
        source = (root / "notebooks" / "src" / f"{lesson}.py").read_text(encoding="utf-8")
        assert term.split()[0].rstrip(",").lower() in source.lower(), term


def test_the_sample_of_trtlab_log_prints_what_is_shown(capsys, tmp_path):
    command, shown = samples("logs.md")[0].split("\n", 1)
    _, _, line, _, _, *words, _ = shlex.split(command)
    (tmp_path / "log").write_text(line)
    main([*words, str(tmp_path / "log")])
    assert capsys.readouterr().out == shown


@pytest.mark.needs("builder")
def test_the_sample_of_trtlab_build_makes_a_plan(cli, text_model, saved, tmp_path):
    saved(text_model("(float[N,3,224,224] x) => (float[N,3,224,224] y) { y = Relu(x) }"))
    (command,) = (text for text in samples("commands.md") if text.startswith("trtlab build"))
    assert cli(*shlex.split(command.replace("\\\n", ""))[1:]).status == 0
    assert "32x3x224x224" in cli("inspect", tmp_path / "model.plan").out


def test_the_sample_of_a_report_on_images_writes_its_page(cli, text_model, saved, tmp_path):
    body = "{ m = GlobalAveragePool(image) f = Flatten(m) y = MatMul(f, w) }"
    weights = np.random.default_rng(0).normal(size=(3, 10)).astype("f")
    model = text_model("(float[N,3,224,224] image) => (float[N,10] y)" + body, w=weights)
    saved(model, "resnet18.onnx")
    (tmp_path / "photos").mkdir()
    # The outputs must differ widely between images, or even an FP32 engine's rounding is too much.
    for index, colour in enumerate(np.random.default_rng(1).integers(0, 256, (20, 3)).tolist()):
        Image.new("RGB", (28, 28), tuple(colour)).save(tmp_path / "photos" / f"{index}.png")
    rows = (f"{index}.png,{index % 10}\n" for index in range(20))
    (tmp_path / "labels.csv").write_text("".join(rows))
    (command,) = samples("data.md")
    assert cli(*shlex.split(command.replace("\\\n", ""))[1:]).status == 0
    assert "Top-1" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_promised_json_keys_are_there(cli, tmp_path):
    (tmp_path / "cache").write_text("TRT-8600-EntropyCalibration2\nx: 3c010204\n")
    times = "min = 1 ms, max = 3 ms, mean = 2 ms, median = 2 ms, percentile(99%) = 3 ms"
    (tmp_path / "log").write_text(f"[I] Throughput: 500 qps\n[I] GPU Compute Time: {times}\n")
    promises = [text for text in samples("commands.md") if text.startswith("{")]
    for command, promise in zip(("cache", "log"), promises, strict=True):
        keys = set(re.findall(r'"([a-z_]+)"', promise))
        assert keys and keys <= set(re.findall(r'"(\w+)":', cli(command, command, "--json").out))


@pytest.mark.scheduled
@pytest.mark.skipif(not shutil.which("make"), reason="it runs make")
def test_the_recipe_for_recording_a_lesson_keeps_a_new_cells_output(root, tmp_path):
    clone, lesson = tmp_path / "clone", "09_calibration_cache"
    shutil.copytree(root, clone, ignore=shutil.ignore_patterns(".*", "build"))
    (clone / ".venv").mkdir()
    (clone / ".venv/dev").touch()
    with (clone / f"notebooks/src/{lesson}.py").open("a") as source:
        source.write("\n# %%\nprint(6 * 7_000_001)\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"MAKEFLAGS": f"PY={sys.executable}", "PATH": path, "PYTHONPATH": ""}
    for line in samples("writing-a-lesson.md")[1].replace("NN_name", lesson).splitlines():
        subprocess.run(shlex.split(line), cwd=clone, env=variables, check=True)
    assert "42000006" in (clone / f"notebooks/{lesson}.ipynb").read_text(encoding="utf-8")


def test_the_sample_of_an_exercise_comes_from_a_lesson(root):
    lessons = [path.read_text(encoding="utf-8") for path in (root / "notebooks/src").glob("*.py")]
    assert sum(samples("writing-a-lesson.md")[0] in lesson for lesson in lessons) == 1


@pytest.mark.needs("gpu")
def test_the_sample_of_the_api_prints_a_time(capsys):
    exec(samples("api.md")[0], {})
    time, unit = capsys.readouterr().out.split()
    assert float(time) > 0 and unit == "ms"
