"""Lesson 25's server, load generator, figures and exercises. The slow tests run the real Triton."""

import http.client
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import trtlab
from scripts.walk_widgets import settings
from tests.course.opinions import serving as opinions
from trtlab.course.prebuild import code_of
from trtlab.errors import ModelError, UnavailableError
from trtlab.lessons.serving import exercises, figures, load, props, server, wheel
from trtlab.lessons.serving.load import measure
from trtlab.lessons.serving.server import start_triton, stop_triton
from trtlab.views.notes import Note
from trtlab.zoo.small_models import Sketch, make_model
from trtlab.zoo.tools import tool_folder

ROWS = np.arange(32 * 32, dtype=np.int32).reshape(32, 32)
DOUBLED = np.tile(2 * ROWS.astype(np.float32), 12)
ANSWERS_NOTHING = """
import triton_python_backend_utils as pb_utils
class TritonPythonModel:
    def execute(self, requests):
        return [pb_utils.InferenceResponse([]) for _ in requests]
"""
PAUSES_ONCE = """
    def initialize(self, args):
        import os, subprocess
        if os.path.exists("models/m/tried"):
            return print("Running on try 2")
        open("models/m/tried", "w").close()
        subprocess.run("kill -STOP $PPID; sleep 3; kill -CONT $PPID", shell=True)
        print("Running on try 1")
"""


def with_triton(test):
    return pytest.mark.slow(pytest.mark.needs("triton")(test))


def add_model(repository, name, config, code=ANSWERS_NOTHING):
    (repository / name / "1").mkdir(parents=True, exist_ok=True)
    (repository / name / "config.pbtxt").write_text(config)
    (repository / name / "1" / "model.py").write_text(code)
    return repository


@pytest.fixture(autouse=True)
def no_server_is_left():
    yield
    stop_triton()


@pytest.fixture
def repository(tmp_path):
    config = exercises.write_config([-1, 2], [-1, 2], 4, 0)
    return add_model(tmp_path / "my mödels; 'x'", "m", config)


@pytest.fixture
def lesson(tmp_path):
    """The lesson's own model.py, configurations and client, around a model that doubles."""
    names = {"np": np, "json": json, "http": http, "closing": closing, "Server": server.Server}
    names |= {"start_triton": start_triton, "repository": tmp_path}
    (version := names.setdefault("version", tmp_path / "embedder" / "1")).mkdir(parents=True)
    for cell in code_of("25_triton", solutions=False):
        if any(x in cell for x in ("MODEL_PY =", "FIRST_TRY =", "CONFIG =", "def call(")):
            exec(cell, names)
    net = Sketch()
    doubled = net.add("Mul", net.add("Cast", "tokens", to=1), np.array(2, np.float32))
    net.add("Tile", doubled, np.array([1, 12]), name="embedding")
    declared = {"tokens": ("int32", ["n", 32])}, {"embedding": ("float32", ["n", 384])}
    onnx.save(make_model(net.nodes, *declared, net.weights), version / "model.onnx")
    return names


def send(port, path, body=None, headers=()):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET" if body is None else "POST", path, body, dict(headers))
        return json.load(connection.getresponse())


def leftovers(name, processes, folder):
    running = [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    return [*running, *Path("/dev/shm").glob(f"{name}*"), *filter(Path.exists, [Path(folder)])]


def footprint(name, watchdog_id):
    """Return the arguments of `leftovers` for a running server."""
    watchdog = psutil.Process(watchdog_id)
    triton, stub = watchdog.children(recursive=True)
    assert triton.name() == "tritonserver" and "stub" in stub.exe()
    assert len(leftovers(name, [], triton.cwd())) == 2
    return name, [watchdog, triton, stub], triton.cwd()


def gone_soon(*found):
    deadline = time.monotonic() + 30
    while leftovers(*found) and time.monotonic() < deadline:
        time.sleep(0.1)
    return not leftovers(*found)


@contextmanager
def other_server():
    """Run a web server that claims to be a Triton. Yield its port and the paths that it got."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"name": "triton"}')

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        yield other.server_port, paths
        other.shutdown()


@contextmanager
def kernel(repository, then=""):
    """Start Triton from another process. Yield that process, the port and the footprint."""
    code = (
        "import os, pathlib, sys; from trtlab.lessons.serving.server import start_triton\n"
        f"server = start_triton(pathlib.Path(sys.argv[1]))\n{then}\n"
        "print(server.port, server.name, server.watchdog.pid, flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", code, repository]
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        port, name, watchdog_id = process.stdout.readline().split()
        yield process, int(port), footprint(name, int(watchdog_id))


def test_without_triton_the_error_gives_the_reason(monkeypatch, tmp_path):
    monkeypatch.setenv("TRTLAB_TOOLS", str(tmp_path))
    with pytest.raises(UnavailableError, match=r"--tool=triton|wheel needs"):
        start_triton(tmp_path)


def test_a_reply_is_read_only_when_it_is_whole():
    reply = (
        b"HTTP/1.1 200 OK\r\nInference-Header-Content-Length: 1\r\nContent-Length: 4\r\n\r\nabcd"
    )
    assert [load._body_of(reply[:n]) for n in range(len(reply))] == [None] * len(reply)
    assert load._body_of(reply) == b"abcd"
    with pytest.raises(ModelError, match="refused a request: abcd"):
        load._body_of(reply.replace(b"200", b"400"))


def test_the_widget_works_from_recordings_of_a_gpu_and_says_so():
    recorded = figures.recorded_loads()
    assert all("NVIDIA" in x.source for x in recorded)
    panel = figures.load_panel([])
    assert len({panel.draw(**chosen).alt for chosen in settings(panel)}) == len(recorded)
    assert "recorded" in panel.views[0].alt


def test_the_widget_keeps_a_learners_own_run_apart():
    own = [replace(x, requests_per_s=7) for x in figures.recorded_loads() if x.clients == 1]
    panel = figures.load_panel(own)
    mine, recorded = (run for _, run in panel.controls["run"].options)
    assert ". 7 requests per second" in panel.draw(clients=1, delay="0 ms", run=mine).alt
    assert ". 7 requests per second" not in panel.draw(clients=1, delay="0 ms", run=recorded).alt
    assert isinstance(panel.draw(clients=32, delay="0 ms", run=mine), Note)


@pytest.mark.needs("minilm")
def test_a_reply_to_the_wrong_sentence_could_not_pass_for_the_right_one():
    reference, tokens = trtlab.Reference(props.embedder()), props.tokens_for(props.QUESTIONS)
    rows = reference(tokens)["embedding"]
    assert np.allclose(np.linalg.norm(rows, axis=1), 1)
    assert np.allclose(reference(tokens[3:4])["embedding"], rows[3], atol=1e-5)
    assert (np.abs(rows[:, None] - rows).max(axis=2) + np.eye(32)).min() > 0.05


@with_triton
def test_it_listens_on_one_local_port_and_refuses_the_dangerous_apis(repository, monkeypatch):
    monkeypatch.setenv("AIP_MODE", "PREDICTION")  # on Vertex AI, this would open a second port
    started = start_triton(repository)
    _, processes, _ = footprint(started.name, started.watchdog.pid)
    sockets = [found for process in processes for found in process.net_connections()]
    assert [x.laddr for x in sockets if not x.raddr] == [("127.0.0.1", started.port)]
    for path, body in [
        ("/v2/repository/models/m/load", "{}"),
        ("/v2/systemsharedmemory/status", None),
        ("/v2/cudasharedmemory/status", None),
        ("/v2/logging", None),
        ("/v2/trace/setting", None),
    ]:
        assert "restricted" in send(started.port, path, body)["error"]


@with_triton
def test_starting_again_stops_the_old_server(repository):
    old = start_triton(repository)
    found = footprint(old.name, old.watchdog.pid)
    new = start_triton(repository)
    assert not leftovers(*found) and new.get("/v2")["name"] == new.name != old.name
    with pytest.raises(UnavailableError, match="has stopped"):
        old.get("/v2")


@with_triton
@pytest.mark.parametrize("end", ["exit", "kill", "kill, with a forked child"])
def test_it_stops_with_the_kernel(repository, end):
    fork = "os.fork() or (sys.stdin.read(), os._exit(0))" if "fork" in end else ""
    with kernel(repository, fork) as (process, _, found):
        if end == "exit":
            process.stdin.close()
        elif fork:
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)  # as Jupyter does
        assert gone_soon(*found)


@with_triton
def test_it_survives_an_interrupted_cell(repository):
    ignore = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
    with kernel(repository, ignore) as (process, port, found):
        os.killpg(process.pid, signal.SIGINT)
        time.sleep(1)
        assert send(port, "/v2")["name"] == found[0]


@with_triton
def test_a_server_that_crashes_leaves_nothing(repository):
    started = start_triton(repository)
    found = footprint(started.name, started.watchdog.pid)
    found[1][1].kill()
    assert gone_soon(*found)


@with_triton
def test_two_learners_do_not_collide_or_change_the_wheel(repository):
    def wheel_state():
        return {path: path.lstat().st_ctime_ns for path in tool_folder("triton").rglob("*")}

    before, mine = wheel_state(), start_triton(repository)
    with kernel(repository) as (_, port, found):
        assert port != mine.port and send(port, "/v2")["name"] == found[0] != mine.name
    assert gone_soon(*found) and footprint(mine.name, mine.watchdog.pid)
    assert mine.get("/v2")["name"] == mine.name and wheel_state() == before


@with_triton
def test_another_server_on_the_port_is_not_taken_for_ours(repository, monkeypatch):
    with other_server() as (taken, paths):
        ports = iter([taken, server.free_port()])
        monkeypatch.setattr(server, "free_port", lambda: next(ports))
        started = start_triton(repository)
        assert started.port != taken and started.get("/v2")["name"] == started.name
        assert set(paths) <= {"/v2"}


@with_triton
def test_a_start_that_hangs_after_a_pause_is_tried_again(repository):
    (repository / "m/1/model.py").write_text(ANSWERS_NOTHING + PAUSES_ONCE)
    assert start_triton(repository).source == "try 2"


@with_triton
def test_a_model_that_fails_to_load_is_explained(repository):
    (repository / "m/1/model.py").write_text("import no_such_package")
    with pytest.raises(ModelError, match="No module named 'no_such_package'"):
        start_triton(repository)
    assert not psutil.Process().children()


@with_triton
def test_a_stub_that_cannot_run_is_explained_before_triton_starts(repository, monkeypatch):
    monkeypatch.setattr(
        subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 127, "", "no libpython")
    )
    with pytest.raises(UnavailableError, match=r"can't run here\. no libpython"):
        wheel.prepare(repository / "m" / "1", repository)


@with_triton
def test_a_model_imports_the_kernels_own_packages(repository, monkeypatch, tmp_path):
    (tmp_path / "wörk book").mkdir()
    (tmp_path / "wörk book" / "learners_own.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "wörk book")
    code = "import learners_own, numpy, onnxruntime, sys, trtlab\n"
    code += (
        "print('Running on', numpy.__version__, sys.version_info[:3], trtlab.tensorrt().__name__)"
    )
    (repository / "m/1/model.py").write_text(code + ANSWERS_NOTHING)
    expected = f"{np.__version__} {sys.version_info[:3]} {trtlab.tensorrt().__name__}"
    assert start_triton(repository).source == expected


@with_triton
def test_a_proxy_variable_redirects_nothing(lesson, monkeypatch):
    with other_server() as (proxy, paths):
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        started = lesson["serve"](lesson["CONFIG"])
        assert np.array_equal(lesson["embed"](started, ROWS), DOUBLED)
        assert measure(started, "embedder", ROWS, DOUBLED, 2, 0.1).requests and not paths


@with_triton
def test_the_lessons_backend_splits_a_batch_of_requests_of_any_size(lesson):
    started = lesson["serve"](
        lesson["CONFIG"] + "dynamic_batching { max_queue_delay_microseconds: 20000000 }"
    )
    with ThreadPoolExecutor(3) as pool:
        got = list(pool.map(lambda rows: lesson["embed"](started, rows), np.split(ROWS, [1, 9])))
    assert np.array_equal(np.concatenate(got), DOUBLED)
    assert load._counters(started, "embedder", 32)[32] == 1
    assert "Traceback" not in started.log and started.source == "ONNX Runtime, CPU"


@with_triton
def test_a_load_test_reports_what_the_server_did(lesson):
    alone = measure(lesson["serve"](lesson["CONFIG"]), "embedder", ROWS, DOUBLED, 8, 0.2)
    assert (alone.delay_ms, alone.mean_batch, len(alone.batches)) == (None, 1, 32)
    started = lesson["serve"](
        lesson["CONFIG"] + "dynamic_batching { max_queue_delay_microseconds: 200000 }"
    )
    for clients in (4, 2):  # the second test must not count the first one's batches
        found = measure(started, "embedder", ROWS, DOUBLED, clients, 0.1)
        assert (found.delay_ms, found.mean_batch, found.requests) == (200, clients, 4 * clients)
        assert 100 < found.queue_ms < found.mean_ms <= found.p99_ms
    with pytest.raises(ModelError, match="not the result for its request"):
        measure(started, "embedder", ROWS, DOUBLED[::-1], 2, 0.1)
    with pytest.raises(ModelError, match="unexpected shape"):
        measure(started, "embedder", ROWS[:, :5], DOUBLED, 2, 0.1)


@with_triton
@pytest.mark.skipif(np.__version__ < "2", reason="the warning is about NumPy 2")
def test_as_numpy_is_silently_wrong_as_the_lesson_says(lesson):
    code = lesson["MODEL_PY"].replace("np.from_dlpack(", "pb_utils.Tensor.as_numpy(")
    (lesson["version"] / "model.py").write_text(code)
    assert not np.array_equal(lesson["embed"](lesson["serve"](lesson["CONFIG"]), ROWS), DOUBLED)


@with_triton
def test_triton_validates_the_tensorrt_configuration_before_it_misses_the_backend(lesson):
    config = lesson["TENSORRT_CONFIG"]
    for text, words in [
        (config, "unable to find backend library for backend 'tensorrt'"),
        (config.replace("KIND_GPU", "KIND_DLA"), "Unknown enumeration value"),
        (config.replace("dims: [32]", "dims: []"), "must specify 'dims'"),
    ]:
        with pytest.raises(ModelError, match=words):
            lesson["serve"](text)


@with_triton
def test_triton_accepts_the_requests_that_the_exercise_says(tmp_path):
    by_config = {}
    for most, dims, shape in (case.arguments for case in exercises.ACCEPTS.cases()):
        by_config.setdefault(most, {}).setdefault(tuple(dims), []).append(shape)
    for most, shapes in by_config.items():  # one model for each, with an optional input a case
        inputs = "".join(
            f'input {{ name: "{dims}" data_type: TYPE_FP32 dims: {list(dims)} optional: true }}'
            for dims in shapes
        )
        add_model(tmp_path, f"m{most}", f'backend: "python" max_batch_size: {most} {inputs}')
    port = start_triton(tmp_path).port
    for most, dims, shape in (case.arguments for case in exercises.ACCEPTS.cases()):
        tensor = {"name": str(tuple(dims)), "datatype": "FP32", "shape": shape}
        body = json.dumps({"inputs": [{**tensor, "data": [0] * int(np.prod(shape))}]})
        reply = send(port, f"/v2/models/m{most}/infer", body)
        assert ("error" not in reply) == exercises.accepts(most, dims, shape), (most, dims, reply)


def as_triton_reads(repository, text):
    """Return the settings that the exercise judges, or None if Triton refuses the text."""
    try:
        config = start_triton(add_model(repository, "m", text)).get("/v2/models/m/config")
    except ModelError:
        return None
    tensors = [(x["name"], x["data_type"], x["dims"]) for x in config["input"] + config["output"]]
    delay = config.get("dynamic_batching", {}).get("max_queue_delay_microseconds")
    return config["backend"], config["max_batch_size"], tensors, delay


@with_triton
@pytest.mark.parametrize("arguments", [([-1, 3, -1], [-1, 10], 8, 0.5), ([-1, 4], [9, 6], 0, 2)])
def test_triton_reads_a_configuration_as_the_exercise_does(tmp_path, arguments):
    right = exercises.write_config(*arguments)
    answers = [opinions.write_config, *(found for found, _ in exercises.WRITE_CONFIG.mistakes(1))]
    edits = [
        ("input [", "input: ["),
        ("}]", "},]"),
        (",", ""),
        ('"python"', "python"),
        ("TYPE_FP32", '"TYPE_FP32"'),
        ("TYPE_FP32", "FP32"),
        ("TYPE_FP32", "11"),
        ("dims:", "dims"),
        ("dims:", "shape:"),
        ("max_batch_size:", "max_batch_size ="),
        ("max_batch_size:", "max_batch_size: 4 max_batch_size:"),
        ("batching {", "batching { preferred_batch_size: [9]"),
    ]
    texts = {answer(*arguments) for answer in answers} | {right.replace(*edit) for edit in edits}
    expected = as_triton_reads(tmp_path, right)
    assert expected is not None
    for text in texts - {right}:
        passes = exercises.judge_config(text, right) == exercises.FITS
        assert passes == (as_triton_reads(tmp_path, text) == expected), text
