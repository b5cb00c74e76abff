"""Parse the logs of trtexec, from TensorRT 7 to 11."""

import re
from collections.abc import Callable, Iterator

from trtlab.errors import FileError
from trtlab.files.reading import PathLike, decode_text, read_bytes
from trtlab.measure.trtexec_runs import LayerTime, Run as Run

TITLES = {
    "latency": "Latency",
    "enqueue": "Enqueue Time",
    "h2d": "H2D Latency",
    "compute": "GPU Compute Time",
    "d2h": "D2H Latency",
}
_MEANINGS = {
    "latency": "upload, compute and download of one query",
    "enqueue": "the CPU handing the work to the GPU",
    "h2d": "copying the inputs to the GPU",
    "compute": "the GPU running the engine",
    "d2h": "copying the outputs back",
}
_STAGE_OF = {title: stage for stage, title in TITLES.items()}
_STAGE_OF |= {"Host Latency": "latency", "Host latency": "latency", "GPU Compute": "compute"}
_NUMBER = r"(\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)"
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LEVEL = re.compile(r"\[([VIWEF])\](?: |$)(?:\[TRT\] )?")
_MARK = re.compile(r"&&&& (RUNNING|PASSED|FAILED)\b([^#]*)(?:# (.*))?")
_ERROR = re.compile(r"\bERROR: |Error Code \d+: |^[\w.]+(?:Error|Exception): |^E\d{4} \d\d:")
_STATISTIC = re.compile(rf"(min|max|mean|median|percentile\(([\d.]+)%\)) = {_NUMBER} ms")
_OLD_STATISTIC = re.compile(rf"(min|max|mean|median|percentile): {_NUMBER} ms(?: at ([\d.]+)%)?")
_THROUGHPUT = re.compile(rf"[Tt]hroughput: {_NUMBER} qps")
_FORCED = re.compile(
    r"(?:for input: (.+?), but no|with dynamic shape: (.+?)\W*Automatically).*to: (\S+)"
)
_BINDING = re.compile(r"[Ii]nput binding for (.+) with dimensions (\S+)")
_REQUESTED_SHAPE = re.compile(r"Input inference shape ?: (.+)=(\S+)")
_FACTS = {"Selected Device: ": "gpu", "Precision: ": "precision", "TensorRT version: ": "version"}
_WANTED = "a trtexec log"
_MAX_LINE = 2000
"""How many characters of a line are searched. A fused layer's name can be far longer."""
_LAYERS_SHOWN = 10
Recognizer = Callable[[str], object]
"""A function whose result is true for a message that it knows."""


def _messages(text: str) -> Iterator[tuple[str, str]]:
    """Yield (severity, message) for each line of a trtexec log.

    The severity is a letter such as "E" for an error or "W" for a warning, or "" if the line has
    none.
    """
    for line in _COLOUR.sub("", text).replace("\xa0", " ").splitlines():
        level = _LEVEL.search(line[:120]) if "&&&& " not in line else None
        if message := line[level.end() if level else 0 :].strip():
            yield level[1] if level else "", message


def _read_times(run: Run, message: str, block: str | None) -> str | None:
    """Store any timing from one line of a trtexec log in `run`.

    TensorRT 7 prints a title such as "GPU Compute" on its own line, above its statistics. `block`
    is the timing stage that the last such title named. Its new value is returned.
    """
    if message in _STAGE_OF:
        return _STAGE_OF[message]
    title, _, rest = message.partition(": ")
    if title in _STAGE_OF and (found := _STATISTIC.findall(rest)):
        run.times_ms[_STAGE_OF[title]] = {f"p{p}" if p else n: float(v) for n, p, v in found}
    elif block and (old := _OLD_STATISTIC.match(message)):
        run.times_ms.setdefault(block, {})[f"p{old[3]}" if old[3] else old[1]] = float(old[2])
    elif throughput := _THROUGHPUT.match(message):
        run.throughput_qps = float(throughput[1])
    return block


def _read_layer(run: Run, message: str, header: str) -> str:
    """If a line of a trtexec log is a row of the --dumpProfile table, store it in `run`.

    Returns the table's header line, or "" outside a table. Pass that as `header` for the next line.
    """
    if "Layer" in message and "Avg." in message and "%" in message:
        run.layers, run.layers_total_ms = [], None
        return message
    if not header:
        return header
    count = 4 if "Median" in header else 3
    if header.index("Layer") < header.index("Avg."):
        name, *numbers = message.rsplit(None, count)
    else:
        *numbers, name = message.split(None, count)
    if len(numbers) == count and all(re.fullmatch(_NUMBER, number) for number in numbers):
        layer = LayerTime(name, float(numbers[1]), float(numbers[-1]))
        if (layer.name, layer.percent) == ("Total", 100):
            run.layers_total_ms = layer.mean_ms
            return ""
        run.layers.append(layer)
    return header


def _read_command(run: Run, program: str, command: str) -> None:
    """Store in `run` the settings that trtexec's command line implies.

    They are needed if the log lacks trtexec's own list of options.
    """
    run.command = command
    run.loaded_engine |= "--loadEngine" in command
    if run.implicit_batch is None and (batch := re.search(r"--batch=(\d{1,9})", command)):
        run.implicit_batch = int(batch[1])
    from_11 = re.search(r"TensorRT v(?!10)\d{6}\]", program)
    if "--noDataTransfers" in command or (from_11 and "--includeDataTransfers" not in command):
        run.data_transfers = bool(run.data_transfers)


def _read_facts(run: Run, message: str) -> None:
    for prefix, attribute in _FACTS.items():
        if message.startswith(prefix):
            setattr(run, attribute, message.removeprefix(prefix))
    title, _, value = message.partition(": ")
    if "Automatically" in message and (forced := _FORCED.search(message)):
        name = forced[1] or forced[2]
        run.forced_shapes[name] = run.shapes[name] = forced[3]
    elif shape := _BINDING.search(message) or _REQUESTED_SHAPE.match(message):
        run.shapes[shape[1]] = shape[2]
    elif variation := re.search(rf"coefficient of variance = {_NUMBER}%", message):
        run.variation = float(variation[1]) / 100
    elif workspace := re.match(rf"(?:Memory Pools: w|W)orkspace: {_NUMBER} Mi?B", message):
        run.workspace_mib = float(workspace[1])
    elif title == "Load engine" and value:
        run.loaded_engine = True
    elif title == "Batch":
        run.implicit_batch = int(value) if value.isdecimal() else None
    elif title == "Data transfers":
        run.data_transfers = value == "Enabled"


def _read_error(run: Run, level: str, message: str, after_error: bool) -> bool:
    """If a line of a trtexec log is an error or continues one, store it and return True.

    The ONNX parser prints the reason for an error on a separate line.
    """
    rest = after_error and (re.match(r"\[\d+\] ", message) or "Invalid Node - " in run.errors[-1])
    if level in ("E", "F") or (not level and (rest or _ERROR.search(message[:_MAX_LINE]))):
        run.errors.append(message)
        return True
    return False


def _repeats(run: Run, message: str) -> bool:
    """Return whether a log line repeats a result that `run` has, and so starts a new run."""
    title, _, rest = message.partition(": ")
    if title in _STAGE_OF and (not rest or _STATISTIC.search(rest)):
        return _STAGE_OF[title] in run.times_ms
    if _THROUGHPUT.match(message):
        return run.throughput_qps is not None
    summary, layers = "=== Performance summary" in message, "=== Profile (" in message
    return bool((summary and run.times_ms) or (layers and run.layers))


def _split_runs(text: str, is_known: Recognizer | None) -> list[Run]:
    runs = [Run()]
    block, header, after_error = None, "", False
    for level, message in _messages(text):
        run, mark = runs[-1], _MARK.search(message)
        # Errors and warnings go to stderr, which may be saved after the rest of the log.
        ended = (
            run.passed is not None and level not in ("E", "F", "W") and (level or not after_error)
        )
        if (mark and mark[1] == "RUNNING") or ended or _repeats(run, message[:_MAX_LINE]):
            runs.append(run := Run())
            block, header, after_error = None, "", False
        if mark:
            if mark[3] and not run.command:
                _read_command(run, mark[2], mark[3])
            run.passed = {"PASSED": True, "FAILED": False}.get(mark[1])
            after_error = False
        elif _read_error(run, level, message, after_error):
            after_error = True
        else:
            after_error = after_error and not level
            if level == "W" or (not level and is_known and is_known(message)):
                run.warnings.append(message)
            if level != "V":
                block = _read_times(run, message[:_MAX_LINE], block)
                header = _read_layer(run, message, header)
                _read_facts(run, message[:_MAX_LINE])
    return runs


def parse_log(text: str, name: str = "The log", is_known: Recognizer | None = None) -> list[Run]:
    """Return every run in a trtexec log, or in an excerpt such as a few errors or warnings.

    A line for which `is_known` is true counts as a warning, if it has no severity prefix or if the
    text has nothing else. Raises FileError, which mentions `name`, if there is nothing to report.
    """
    runs = _split_runs(text, is_known)
    for run in runs:
        if run.loaded_engine:
            run.precision = None  # trtexec prints its build default, not the engine's precision
    found = [
        run
        for run in runs
        if any((run.command, run.times_ms, run.throughput_qps, run.layers, run.errors))
        or run.passed is not None
    ]
    found = found or [run for run in runs if run.warnings]
    if not found and is_known and (known := list(filter(is_known, text.splitlines()))):
        found = [Run(warnings=known)]
    if not found:
        raise FileError(
            f"{name} contains no trtexec run: it has no `&&&& RUNNING` line, performance summary, "
            "table of layers or known error. Save a log with `trtexec ... > run.log 2>&1`."
        )
    return found


def decode_log(data: bytes, name: str) -> str:
    """Decode the bytes of a log as text. Raises FileError if they are not text."""
    if b"[I] " in data:  # not UTF-16, so any NUL bytes come from a crash or log rotation
        data = data.replace(b"\0", b"")
    return decode_text(data, name, _WANTED)


def read_log(path: PathLike, is_known: Recognizer | None = None) -> list[Run]:
    """Read a trtexec log file, and return its runs. Raises FileError if it contains none.

    `is_known` recognizes known error messages in lines that have no severity prefix.
    """
    return parse_log(decode_log(read_bytes(path, _WANTED, 1024), str(path)), str(path), is_known)


def _explain_layers(run: Run) -> list[str]:
    slowest = sorted(run.layers, key=lambda layer: (-layer.percent, -layer.mean_ms))[:_LAYERS_SHOWN]
    total = "" if run.layers_total_ms is None else f", {run.layers_total_ms:.4g} ms in all"
    rows = [f"{'':<10} {s.percent:5.1f}%  {s.mean_ms:.4f} ms  {s.name[:200]}" for s in slowest]
    return [f"layers     {len(run.layers):,}{total}. The slowest:", *rows] if rows else []


def explain_run(run: Run) -> str:
    """Return a summary of a trtexec run that explains its numbers in plain words."""
    result = {True: "passed", False: "FAILED", None: None}[run.passed]
    facts = {"result": result, "command": run.command, "TensorRT": run.version, "GPU": run.gpu}
    facts["precision"] = run.precision
    facts["shapes"] = ", ".join(f"{name}:{shape}" for name, shape in run.shapes.items())
    if (qps := run.throughput_qps) and (batch := run.implicit_batch or 1) > 1:
        facts["throughput"] = (
            f"{qps:,.6g} samples per second: with --batch={batch}, trtexec's qps counts samples. "
            f"That is {qps / batch:,.6g} batches, and each time below is a batch's."
        )
    elif qps:
        facts["throughput"] = f"{qps:,.6g} queries per second; a query is a whole batch"
    meanings = dict(_MEANINGS)
    if run.data_transfers is False:
        meanings |= {"latency": "compute alone, with no upload or download"}
        meanings |= dict.fromkeys(("h2d", "d2h"), "no copy was made")
    for stage, statistics in run.times_ms.items():
        shown = [
            f"{key} {statistics[key]:.4g} ms" for key in ("median", "p99") if key in statistics
        ]
        facts[stage] = f"{', '.join(shown)}: {meanings[stage]}"
    lines = [f"{label:<10} {text}" for label, text in facts.items() if text]
    return "\n".join([*lines, *_explain_layers(run), *(f"note       {n}" for n in run.notes())])
