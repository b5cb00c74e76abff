import json
import re

import pytest

from trtlab.measure.logs import parse_log, read_log

# The layout of TensorRT 7, with made-up numbers.
OLD = """&&&& RUNNING TensorRT.trtexec # trtexec --onnx=m.onnx
[01/02/2021-03:04:05] [W] Dynamic dimensions required for input: ids:0, but no shapes were provided. Automatically overriding shape to: 1x1
[01/02/2021-03:04:05] [I] Host Latency
[01/02/2021-03:04:05] [I] median: 2.5 ms (end to end 4 ms)
[01/02/2021-03:04:05] [I] percentile: 3.5 ms at 99% (end to end 5 ms at 99%)
[01/02/2021-03:04:05] [I] throughput: 0 qps
[01/02/2021-03:04:05] [I] GPU Compute
[01/02/2021-03:04:05] [I] median: 1.5 ms
[01/02/2021-03:04:05] [I] total compute time: 2.9 s
&&&& PASSED TensorRT.trtexec # trtexec --onnx=m.onnx
"""  # noqa: E501


def test_a_log_of_tensorrt_7():
    (run,) = parse_log(OLD)
    assert run.times_ms == {"latency": {"median": 2.5, "p99": 3.5}, "compute": {"median": 1.5}}
    assert (run.passed, run.forced_shapes) == (True, {"ids:0": "1x1"})


def test_colour_crlf_and_utf_16_change_nothing(tmp_path):
    coloured = re.sub(r"(\[[IW]\])", "\x1b[32m\\1\x1b[0m", OLD).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "log").write_bytes(coloured.encode(encoding))
        assert read_log(tmp_path / "log") == parse_log(OLD)


def test_holes_in_a_log_change_nothing(tmp_path):
    (tmp_path / "log").write_text(OLD.replace("\n", "\0\0\n"))
    assert read_log(tmp_path / "log") == parse_log(OLD)


def test_runs_are_kept_apart_even_when_one_is_cut_short():
    runs = parse_log(OLD[:60] + "\n" + OLD + "$ ls\n" + OLD.replace("PASSED", "FAILED"))
    assert [(r.passed, bool(r.times_ms)) for r in runs] == [
        (None, False),
        (True, True),
        (False, True),
    ]


@pytest.mark.parametrize(
    ("name", "passed", "qps", "median", "note"),
    [
        ("trt101401", True, 14062.9, 0.0491028, "for x, so trtexec chose 1x1x28x28"),
        ("trt101601", True, 15374.3, 0.0361328, "for x, so trtexec chose 1x1x28x28"),
        ("trt8003_load_fp32", True, 6378.46, 0.153564, ""),
        ("trt101600_FAILED", False, None, None, "not supported"),
        ("trt8203_FAILED", False, None, None, "logged no error"),
    ],
)
def test_real_logs(cli, corpus, name, passed, qps, median, note):
    path = corpus / "logs" / f"{name}.log"
    (run,) = json.loads(cli("log", path, "--json").out)["runs"]
    assert (run["passed"], run["throughput_qps"]) == (passed, qps)
    assert (run["gpu_compute_ms"] or {}).get("median") == median
    assert note in cli("log", path).out


def test_text_with_no_run_is_refused(cli, tmp_path):
    (tmp_path / "notes").write_text("hello")
    assert cli("log", "notes").refused("no trtexec run")
