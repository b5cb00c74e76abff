"""Reading trtexec's logs, from TensorRT 7 to 11."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from trtlab.errors import FileError
from trtlab.files.reading import PathLike, decode_text, read_bytes
from trtlab.measure.statistics import timing_warnings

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
_MARK = re.compile(r"&&&& (RUNNING|PASSED|FAILED)\b[^#]*(?:# (.*))?")
_STATISTIC = re.compile(rf"(min|max|mean|median|percentile\(([\d.]+)%\)) = {_NUMBER} ms")
_OLD_STATISTIC = re.compile(rf"(min|max|mean|median|percentile): {_NUMBER} ms(?: at ([\d.]+)%)?")
_FORCED = re.compile(
    r"(?:for input: (.+?), but no|with dynamic shape: (.+?)\W*Automatically).*to: (\S+)"
)
_BINDING = re.compile(r"[Ii]nput binding for (.+) with dimensions (\S+)")
_ASKED = re.compile(r"Input inference shape ?: (.+)=(\S+)")
_FACTS = {"Selected Device: ": "gpu", "Precision: ": "precision", "TensorRT version: ": "version"}


@dataclass
class Run:
    """One run of trtexec. What its log doesn't say is None."""

    passed: bool | None = None
    command: str | None = None
    version: str | None = None
    gpu: str | None = None
    precision: str | None = None
    throughput_qps: float | None = None
    times_ms: dict[str, dict[str, float]] = field(default_factory=dict)
    """Statistics by stage: latency, enqueue, h2d, compute and d2h."""
    shapes: dict[str, str] = field(default_factory=dict)
    forced_shapes: dict[str, str] = field(default_factory=dict)
    variation: float = 0.0
    errors: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        """What a reader should know before trusting the numbers."""
        notes = [
            f"No shape was given for {name}, so trtexec chose {shape}. Every time here is for "
            "that shape. Pass --shapes."
            for name, shape in self.forced_shapes.items()
        ]
        if self.passed is False:
            first = f"The first error: {self.errors[0]}" if self.errors else "It logged no error."
            notes.append(f"The run failed. {first}")
            if any("Plugin not found" in error for error in self.errors):
                notes.append("An operator is not supported, and no plugin for it was found.")
        if self.passed is None and self.command:
            notes.append("The log ends before PASSED or FAILED: it is cut short, or trtexec died.")
        if self.throughput_qps == 0:
            notes.append("TensorRT 7 prints 0 qps for explicit-batch engines. Read the times.")
        enqueue, compute = (self.times_ms.get(s, {}).get("median") for s in ("enqueue", "compute"))
        return notes + timing_warnings(enqueue, compute, self.variation)


def _messages(text: str) -> Iterator[tuple[str, str]]:
    """Each line's level and message. A line with no level of its own has ""."""
    for line in _COLOUR.sub("", text).splitlines():
        level = _LEVEL.search(line[:120]) if "&&&& " not in line else None
        yield (level[1], line[level.end() :].strip()) if level else ("", line.strip())


def _read_times(run: Run, message: str, block: str | None) -> str | None:
    """Take any timing from the line. Returns the block of a TensorRT 7 log that is now open."""
    if message in _STAGE_OF:
        return _STAGE_OF[message]
    title, _, rest = message.partition(": ")
    if title in _STAGE_OF and (found := _STATISTIC.findall(rest)):
        run.times_ms[_STAGE_OF[title]] = {f"p{p}" if p else n: float(v) for n, p, v in found}
    elif block and (old := _OLD_STATISTIC.match(message)):
        run.times_ms.setdefault(block, {})[f"p{old[3]}" if old[3] else old[1]] = float(old[2])
    elif throughput := re.match(rf"[Tt]hroughput: {_NUMBER} qps", message):
        run.throughput_qps = float(throughput[1])
    return block


def _read_facts(run: Run, message: str) -> None:
    for prefix, attribute in _FACTS.items():
        if message.startswith(prefix):
            setattr(run, attribute, message.removeprefix(prefix))
    if "Automatically" in message and (forced := _FORCED.search(message[:2000])):
        name = forced[1] or forced[2]
        run.forced_shapes[name] = run.shapes[name] = forced[3]
    elif shape := _BINDING.search(message) or _ASKED.match(message):
        run.shapes[shape[1]] = shape[2]
    elif variation := re.search(rf"coefficient of variance = {_NUMBER}%", message):
        run.variation = float(variation[1]) / 100


def parse_log(text: str, name: str = "The log") -> list[Run]:
    """Every run in a log, or in a part of one."""
    runs = [Run()]
    block, last_level = None, ""
    for level, message in _messages(text):
        mark = _MARK.search(message)
        second_summary = "=== Performance summary" in message and runs[-1].times_ms
        if (mark and mark[1] == "RUNNING") or runs[-1].passed is not None or second_summary:
            runs.append(Run())
            block = None
        run = runs[-1]
        if mark:
            run.command = mark[2] or run.command
            run.passed = {"PASSED": True, "FAILED": False}.get(mark[1])
        elif level in ("E", "F"):
            run.errors.append(message)
        elif not level and last_level == "E" and re.match(r"\[\d+\] ", message):
            run.errors.append(message)  # the parser puts its reason on a line of its own
        elif level != "V":
            block = _read_times(run, message, block)
            _read_facts(run, message)
        last_level = level or last_level
    found = [r for r in runs if r.command or r.passed is not None or r.times_ms or r.throughput_qps]
    if not found:
        raise FileError(
            f"{name} holds no trtexec run: no `&&&& RUNNING` line and no performance summary. "
            "Save one with `trtexec ... > run.log 2>&1`."
        )
    return found


def read_log(path: PathLike) -> list[Run]:
    wanted = "a trtexec log"
    data = read_bytes(path, wanted, 1024)
    if b"[I] " in data:  # not UTF-16, so any NUL is a hole that a crash or a rotation left
        data = data.replace(b"\0", b"")
    text = decode_text(data, str(path), wanted, errors="replace")
    return parse_log(text, str(path))


def explain_run(run: Run) -> str:
    """A run in plain words."""
    result = {True: "passed", False: "FAILED", None: None}[run.passed]
    facts = {"result": result, "command": run.command, "TensorRT": run.version, "GPU": run.gpu}
    facts["precision"] = run.precision
    facts["shapes"] = ", ".join(f"{name}:{shape}" for name, shape in run.shapes.items())
    if run.throughput_qps:
        facts["throughput"] = (
            f"{run.throughput_qps:,.6g} queries a second; a query is a whole batch"
        )
    for stage, statistics in run.times_ms.items():
        shown = [
            f"{key} {statistics[key]:.4g} ms" for key in ("median", "p99") if key in statistics
        ]
        facts[stage] = f"{', '.join(shown)}: {_MEANINGS[stage]}"
    lines = [f"{label:<10} {text}" for label, text in facts.items() if text]
    return "\n".join([*lines, *(f"note       {note}" for note in run.notes())])
