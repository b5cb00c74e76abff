import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import numpy as np
import onnx
import pytest

from trtlab.cli.main import main
from trtlab.zoo.digit_data import load_digits
from trtlab.zoo.downloads import MODELS, fetch
from trtlab.zoo.lesson_needs import available, why_unavailable

ROOT = Path(__file__).resolve().parent.parent

# A background job starts with Ctrl-C ignored, and a test that interrupts would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for model in MODELS.keys() & set(mark.args):
            fetch(model)
        if not available(*mark.args):
            pytest.skip(next(filter(None, map(why_unavailable, mark.args))))


def pytest_itemcollected(item):
    if "corpus" in getattr(item, "fixturenames", ()):
        item.add_marker("corpus")
    if any(MODELS.keys() & set(mark.args) for mark in item.iter_markers("needs")):
        item.add_marker("slow")


@pytest.fixture(scope="session")
def corpus():
    folder = ROOT.parent / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("the public reference files are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def digits():
    return load_digits()


@pytest.fixture
def no_engines(monkeypatch):
    """Check conversions on the CPU only. On TensorRT 8.6, their engines can take minutes."""
    for module in ("report", "pipeline"):
        monkeypatch.setattr(f"trtlab.tune.{module}.why_unmet", lambda _: "Not in this test.")


@pytest.fixture
def saved(tmp_path):
    def save(model, name="model.onnx"):
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def text_model():
    """A model from ONNX's text form. Each node has the name of its output."""

    def make(text, opset=17, **weights):
        head = f'<ir_version: {8 if opset < 19 else 10}, opset_import: ["" : {opset}]>'
        model = onnx.parser.parse_model(f"{head} g {text}")
        for node in model.graph.node:
            node.name = node.output[0]
        stored = (onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
        model.graph.initializer.extend(stored)
        return model

    return make


@dataclass
class Result:
    status: int
    out: str
    err: str

    def refused(self, *phrases):
        """Exit status 2, and one message that has every phrase."""
        assert self.status == 2, self
        assert self.err.count("trtlab: ") == 1 and "Traceback" not in self.err, self.err
        for phrase in phrases:
            assert phrase in self.err, self.err
        return True


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def python():
    """Run a new Python process, with extra environment variables."""

    def run(*words, cwd=None, **variables):
        command = [sys.executable, *map(str, words)]
        environment = {**os.environ, "TRTLAB_REQUIRE": "", **variables}
        done = subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8"
        )
        return Result(done.returncode, done.stdout, done.stderr)

    return run
