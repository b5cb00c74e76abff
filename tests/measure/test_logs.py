import io
import json
import re

import pytest

from trtlab.measure.trtexec_logs import parse_log, read_log
from trtlab.measure.trtexec_runs import LayerTime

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


def test_nul_bytes_in_a_log_change_nothing(tmp_path):
    (tmp_path / "log").write_text(OLD.replace("\n", "\0\0\n"))
    assert read_log(tmp_path / "log") == parse_log(OLD)


def test_runs_are_kept_apart_even_when_one_is_truncated():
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
    assert cli("log", "notes").refused("notes", "&&&& RUNNING")


def log(version, flags, *lines, end="PASSED"):
    """Return a log in trtexec's layout. A line that starts with a severity gets a timestamp."""
    mark = f"TensorRT.trtexec [TensorRT v{version}] # trtexec {flags}"
    timed = (f"[05/06/2025-07:08:09] {s}" if re.match(r"\[[A-Z]\]", s) else s for s in lines)
    return "\n".join([f"&&&& RUNNING {mark}", *timed, f"&&&& {end} {mark}", ""])


SUMMARY = (
    "[I] === Performance summary ===",
    "[I] Throughput: 1200.5 qps",
    "[I] Latency: min = 0.8 ms, max = 2 ms, mean = 0.95 ms, median = 0.9 ms",
    "[I] Enqueue Time: min = 0.1 ms, max = 0.3 ms, mean = 0.2 ms, median = 0.15 ms",
    "[I] GPU Compute Time: min = 0.7 ms, median = 0.75 ms, percentile(99%) = 1.25 ms",
    "[I] Total GPU Compute Time: 2.9 s",
)
EIGHT = log(
    8502,
    "--onnx=m.onnx --fp16 --shapes=in:0:4x3 --verbose",
    "[I] Precision: FP32+FP16",
    "[I] Load engine: ",
    "[I] Batch: Explicit",
    "[I] Data transfers: Enabled",
    "[I] Selected Device: Some GPU",
    "[I] TensorRT version: 8.5.2",
    "[V] [TRT] Tactic: 0x1 Time: 0.5",
    "[I] [TRT] No importer registered for op: Odd. Attempting to import as plugin.",
    "[I] Created input binding for in:0 with dimensions 4x3",
    "[I] Created output binding for out with dimensions 4",
    *SUMMARY,
    "[I] End-to-End Host Latency: min = 5 ms, median = 6 ms",
    "[V] Throughput: the observed throughput",
)
TEN = log(
    100700,
    "--onnx=m.onnx",
    "[I] Memory Pools: workspace: default, dlaSRAM: default",
    "[W] Dynamic dimensions required for input: x, but no shapes were provided. "
    "Automatically overriding shape to: 1x3",
    "[I] Input binding for x with dimensions 1x3 and type fp32 is created.",
    *SUMMARY,
    "[W] * GPU compute time is unstable, with coefficient of variance = 7.5%.",
)


@pytest.fixture
def explained(cli, tmp_path):
    def explain(text, *flags):
        (tmp_path / "run.log").write_text(text, encoding="utf-8")
        result = cli("log", "run.log", *flags)
        assert result.status == 0, result
        return json.loads(result.out)["runs"] if flags else result.out

    return explain


def test_passed_logs_of_8_and_10(explained):
    eight, ten = explained(EIGHT + TEN, "--json")
    for run in (eight, ten):
        assert (run["passed"], run["throughput_qps"]) == (True, 1200.5)
        assert run["gpu_compute_ms"] == {"min": 0.7, "median": 0.75, "p99": 1.25}
        assert run["latency_ms"]["median"] == 0.9
    assert (eight["shapes"], eight["precision"], eight["notes"]) == (
        {"in:0": "4x3"},
        "FP32+FP16",
        [],
    )
    assert (eight["version"], eight["gpu"]) == ("8.5.2", "Some GPU")
    assert eight["known_errors"] == [] and "size of 1" in ten["known_errors"][0]["meaning"]
    forced, unstable = ten["notes"]
    assert "for x, so trtexec chose 1x3" in forced and "7.5%" in unstable


def failed_node(version, *reason):
    return log(
        version,
        "--onnx=m.onnx",
        '[E] [TRT] ModelImporter.cpp:10: While parsing node number 7 [Odd -> "z"]:',
        "[E] [TRT] ModelImporter.cpp:11: --- Begin node ---",
        '[E] [TRT] ModelImporter.cpp:12: input: "y"',
        'op_type: "Odd"',
        "",
        "[E] [TRT] ModelImporter.cpp:13: --- End node ---",
        *reason,
        "[E] Failed to parse onnx file",
        end="FAILED",
    )


WHERE = "[E] [TRT] ModelImporter.cpp:14: ERROR: importers.cpp:99 In function importOdd:"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (failed_node(8601, f"{WHERE} The rank is 9"), "The rank is 9"),
        (
            failed_node(8601, WHERE, "[6] Invalid Node - odd", "odd: no such axis"),
            "odd: no such axis",
        ),
        (
            failed_node(100700, WHERE, '[6] creator && "Plugin not found"'),
            'creator && "Plugin not found"',
        ),
    ],
    ids=["on one line", "8", "10"],
)
def test_a_parser_error_gives_the_node_and_the_reason(explained, text, reason):
    (run,) = explained(text, "--json")
    assert (run["passed"], run["throughput_qps"], run["gpu_compute_ms"]) == (False, None, None)
    assert run["notes"] == [
        f'The run failed. The first error: Odd node 7, which makes "z": {reason}'
    ]
    assert ("An operator is not supported" in explained(text)) == ("Plugin" in reason)


def test_errors_that_were_saved_apart_are_missed_or_joined(explained):
    silent = log(8203, "--onnx=m.onnx", "[I] Finish parsing network model", end="FAILED")
    assert "logged no error" in explained(silent)
    (run,) = parse_log(silent + "[E] Error[9]: Skipping tactic 0x0\n[E] Error[2]: out of luck\n")
    assert run.notes() == ["The run failed. The first error: out of luck"]


@pytest.mark.parametrize(
    "text",
    [
        log(8601, "--loadEngine=int8.plan", "[I] Precision: FP32", *SUMMARY),
        "\n".join(["[I] Precision: FP32", "[I] Load engine: int8.plan", *SUMMARY]),
    ],
    ids=["by its command", "by its options"],
)
def test_a_loaded_engine_has_no_precision(explained, text):
    assert explained(text, "--json")[0]["precision"] is None
    assert "FP32" not in explained(text) and "precision isn't in its log" in explained(text)


@pytest.mark.parametrize(
    ("flags", "option", "counts_samples"),
    [
        ("--batch=5", "", True),
        ("", "[I] Batch: 5", True),
        ("--batch=5", "[I] Batch: Explicit", False),
    ],
)
def test_an_implicit_batch_counts_samples(explained, flags, option, counts_samples):
    out = explained(log(8001, flags, option, *SUMMARY))
    assert ("1,200.5 samples per second" in out and "240.1 batches" in out) == counts_samples
    assert ("a query is a whole batch" in out) != counts_samples


@pytest.mark.parametrize(
    ("version", "flags", "option", "copied"),
    [
        (100700, "", "", True),
        (100700, "--noDataTransfers", "", False),
        (100700, "", "[I] Data transfers: Disabled", False),
        (110100, "", "", False),
        (110100, "--includeDataTransfers", "", True),
    ],
)
def test_latency_is_said_to_include_copies_only_if_it_does(
    explained, version, flags, option, copied
):
    out = explained(log(version, f"--onnx=m.onnx {flags}", option, *SUMMARY))
    assert ("upload, compute and download" in out) == copied
    assert ("were left out" in out) != copied


@pytest.mark.parametrize(
    ("asked", "mib", "notes"),
    [
        ("512MiB", 0.000488281, ["The workspace `512MiB` was read as 512 bytes: write `512M`."]),
        ("4G", 4, ["The workspace `4G` was read as 4 MiB: write `4096M`."]),
        ("512MiB", 512, []),
        ("4G", 4096, []),
    ],
)
def test_a_workspace_that_was_misread(asked, mib, notes):
    pools = f"[I] Memory Pools: workspace: {mib} MiB, dlaSRAM: default"
    assert parse_log(log(100700, f"--memPoolSize=workspace:{asked}", pools))[0].notes() == notes


def test_errors_in_a_run_that_passed(explained):
    out = explained(log(100700, "--fp8", "[E] Error[9]: Skipping tactic 0x3", *SUMMARY))
    assert "It passed, but logged errors. The first error: Skipping tactic 0x3" in out


@pytest.mark.parametrize(
    ("pasted", "lesson"),
    [
        ("[E] Error[10]: Could not find any implementation for node up.\n[E] Gave up", "06"),
        ("> [05/06/2025-07:08:09] [TRT] [E] 1: Version tag does not match.", "03"),
        ("[W] [TRT] Missing scale and zero-point for tensor t", "09"),
        ("[2,3] does not satisfy any optimization profiles.", "07"),
        ("  File \"a.py\", line 3\nAttributeError: 'NoneType' object has no attribute 'x'", "03"),
    ],
)
def test_pasted_lines_get_a_meaning_a_fix_and_a_lesson(explained, pasted, lesson):
    (known,) = explained(pasted, "--json")[0]["known_errors"]
    out = explained(pasted)
    assert known["meaning"] in out and known["cure"] in out and f"lesson   {lesson}, " in out


def test_an_unknown_error_from_standard_input_is_quoted(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"[E] Something new\n")))
    out = cli("log", "-").out
    assert "Something new" in out and "not in trtlab's index" in out


PROFILES = {
    "7": "Layer   Time (ms)   Avg. Time (ms)   Time %|{name} {sum} {mean} {share}",
    "8.5": "Layer   Time (ms)   Avg. Time (ms)   Median Time (ms)   Time %"
    "|{name}  {sum}  {mean}  0.0001  {share}",
    "10": "Time(ms)  Avg.(ms)  Median(ms)  Time(%)  Layer|{sum}  {mean}  0.0001  {share}  {name}",
}


@pytest.mark.parametrize("version", PROFILES)
def test_a_table_of_layers(explained, version):
    layers = [LayerTime("Input Tensor 0 to 12", 0.25, 25), LayerTime("7", 0.75, 75)]
    header, row = PROFILES[version].split("|")
    rows = [
        row.format(name=s.name, sum=s.mean_ms * 40, mean=s.mean_ms, share=s.percent)
        for s in (*layers, LayerTime("Total", 1, 100.0))
    ]
    lines = [f"[I]    {line}" for line in ("=== Profile (40 iterations ) ===", header, *rows)]
    for text in (log(8601, "--dumpProfile", *SUMMARY, *lines), "\n".join([header, *rows])):
        (run,) = parse_log(text)
        assert (run.layers, run.layers_total_ms) == (layers, 1)
        assert re.search(r"2, 1 ms in all.*\n +75.0%  0.7500 ms  7\n +25.0%", explained(text))
    assert "ends before its total" in explained("\n".join(lines[:-1]))


PASTED = "[I] Throughput: {} qps\n[I] GPU Compute Time: min = 1 ms, median = {} ms\n"
MARK = "&&&& {} TensorRT.trtexec # trtexec --onnx=m.onnx\n"


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_two_pasted_summaries_are_two_runs(order):
    parts = (PASTED.format(*figures).splitlines(True)[order] for figures in ((800, 2), (1300, 3)))
    runs = parse_log("".join(line for part in parts for line in part))
    assert [(r.throughput_qps, r.times_ms["compute"]["median"]) for r in runs] == [
        (800, 2),
        (1300, 3),
    ]


def test_no_error_line_is_lost_wherever_it_appears(cli, tmp_path):
    lines = ["[E] before\n", MARK.format("RUNNING"), "[E] during\n", "[E] later\n"]
    lines += [MARK.format("PASSED"), "[E] behind\n", "[I] second try\n", "[E] last\n"]
    (tmp_path / "run.log").write_text("".join(lines))
    said = cli("log", "run.log").out
    assert all(word in said for word in ("before", "during", "later", "behind", "last"))
