"""The figures of lesson 25: measured batch sizes, throughput and latency."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.ticker import LogLocator, MaxNLocator

from trtlab.lessons.serving.load import Load
from trtlab.views.notes import Note
from trtlab.views.panel import Panel, slider, switch
from trtlab.views.picture import PINK, RED, SERIES, SKY, SLATE, Picture, drawing, log_scale, number
from trtlab.zoo.recordings import read_recordings

RECORDED = "25_triton_loads"
"""The name of the file of recordings that `python -m benchmarks.triton --record` writes."""
_STAGES = {"in the queue": RED, "in the backend": SLATE, "HTTP and client": SKY}


def _delay_text(delay_ms: float | None) -> str:
    return "no batcher" if delay_ms is None else f"{delay_ms:g} ms"


def _clients_text(clients: int) -> str:
    return "1 client" if clients == 1 else f"{clients} clients"


def _draw_batches(axes: Any, counts: Mapping[int, int], most: int) -> None:
    axes.bar(list(counts), list(counts.values()), 0.8, color=PINK)
    axes.set(xlim=(0, most + 1), xlabel="batch size", ylabel="batches")
    axes.set_xticks(sorted({1, *(most * n // 4 for n in range(1, 5))} - {0}))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def batch_sizes(runs: Mapping[str, Mapping[int, int]], source: str) -> Picture:
    """Draw a histogram for each named run, which maps a batch size to its number of batches."""
    totals = {name: sum(counts.values()) for name, counts in runs.items()}
    titles = [f"{name}: {total} batches" for name, total in totals.items()]
    alt = f"Histograms of the batch sizes that Triton counted. {'. '.join(titles)}."
    most = max(32, *(size for counts in runs.values() for size in counts))
    with drawing(alt, 2.6, f"Counted by Triton. {source}") as (figure, picture):
        (row,) = figure.subplots(1, len(runs), squeeze=False)
        for axes, counts, title in zip(row, runs.values(), titles, strict=True):
            _draw_batches(axes, counts, most)
            axes.set_title(title)
    return picture


def against_delay(loads: Sequence[Load]) -> Picture:
    """Draw the mean batch size, the throughput and the p99 latency against the queue delay.

    There is a line for each number of clients, and a cross for its result with no batcher.
    """
    delays = list(dict.fromkeys(load.delay_ms for load in loads))
    panels = {
        "mean_batch": ("Batch size", "mean rows in a batch"),
        "requests_per_s": ("Throughput", "requests per second"),
        "p99_ms": ("p99 latency", "ms (log scale)"),
    }
    alt = "Mean batch size, throughput and p99 latency against the queue delay, by clients."
    with drawing(alt, 3.5, f"Measured through Triton. {loads[0].source}") as (figure, picture):
        for axes, (field, (title, unit)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            for index, clients in enumerate(sorted({x.clients for x in loads}, reverse=True)):
                found = {x.delay_ms: getattr(x, field) for x in loads if x.clients == clients}
                colour = SERIES[index % len(SERIES)]
                if None in found:
                    axes.plot(delays.index(None), found.pop(None), "x", color=colour, mew=1.8)
                places, label = list(map(delays.index, found)), _clients_text(clients)
                axes.plot(places, list(found.values()), "o-", ms=4, color=colour, label=label)
            axes.set_xticks(range(len(delays)), ["off" if d is None else f"{d:g}" for d in delays])
            axes.set(title=title, xlabel="queue delay (ms)", ylabel=unit)
            if field == "p99_ms":
                log_scale(axes, "y")
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            else:
                axes.set_ylim(0)
                axes.yaxis.set_major_formatter(lambda value, _: number(value))
            axes.grid(axis="y")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return picture


def _one_load(load: Load, baseline: Load, source: str) -> Picture:
    """Draw a load test's batch sizes, and where its time went, beside the test with no batcher."""
    gain = load.requests_per_s / baseline.requests_per_s
    summary = f"{number(load.requests_per_s)} requests per second"
    summary += "" if load is baseline else f", {gain:.1f} times as many as with no batcher"
    summary += f". p99: {number(load.p99_ms)} ms"
    setting = f"{_clients_text(load.clients)}, {_delay_text(load.delay_ms)}"
    alt = f"Batch sizes and a request's time, for {setting}. {summary}. ({source})"
    with drawing(alt, 3.3, f"{load.requests:,} requests. {source}", False) as (figure, picture):
        grid = {"wspace": 0.42, "left": 0.09, "top": 0.77, "width_ratios": [4, 5]}
        left, right = figure.subplots(1, 2, gridspec_kw=grid)
        figure.suptitle(summary, x=0.02, ha="left", size=10.5, weight="bold")
        _draw_batches(left, dict(enumerate(load.batches, 1)), len(load.batches))
        left.set_title(f"mean batch size: {load.mean_batch:.1f}", weight="normal", size=9.5)
        rows = {"no batcher": baseline} | ({} if load is baseline else {"batcher": load})
        for row, shown in enumerate(rows.values()):
            rest_ms = max(0.0, shown.mean_ms - shown.queue_ms - shown.backend_ms)
            start, parts = 0.0, (shown.queue_ms, shown.backend_ms, rest_ms)
            for (stage, colour), ms in zip(_STAGES.items(), parts, strict=True):
                right.barh(row, ms, 0.6, start, color=colour, label=None if row else stage)
                start += ms
            right.annotate(f" {number(start)}", (start, row), va="center")
        right.set_yticks(range(len(rows)), list(rows))
        right.set(ylim=(1.5, -0.5), xlabel="a request's mean latency (ms)")
        right.set_xlim(0, 1.15 * max(load.mean_ms, baseline.mean_ms))
        place = {"loc": "lower right", "bbox_to_anchor": (1.03, 1), "columnspacing": 0.8}
        right.legend(ncols=3, handlelength=0.8, handletextpad=0.4, **place)
    return picture


def recorded_loads() -> list[Load]:
    """Return the load tests that were recorded on a GPU, for machines that can't run them."""
    return [Load(found.source, **found.content) for found in read_recordings(RECORDED).values()]


def load_panel(loads: Sequence[Load]) -> Panel:
    """Return a widget that shows one load test at a time, from `loads` or from the recorded ones.

    Nothing is measured when a control moves.
    """
    runs = {"this notebook's run": list(loads)} if loads else {}
    runs["recorded on a GPU"] = recorded_loads()
    every = [load for run in runs.values() for load in run]
    delays = sorted({x.delay_ms for x in every}, key=lambda ms: -1 if ms is None else ms)
    counts = sorted({x.clients for x in every})

    def draw(clients: int, delay: str, run: str = next(iter(runs))) -> Picture | Note:
        found = {_delay_text(x.delay_ms): x for x in runs[run] if x.clients == clients}
        if not {delay, _delay_text(None)} <= found.keys():
            return Note("This run lacks that setting, or its result with no batcher.", "warn")
        load = found[delay]
        source = f"recorded: {load.source}" if run.startswith("recorded") else load.source
        return _one_load(load, found[_delay_text(None)], source)

    controls = {
        "clients": slider("clients", counts, counts[-1]),
        "delay": slider("queue delay", list(map(_delay_text, delays)), _delay_text(0)),
    }
    return Panel(draw, **controls, **({"run": switch(list(runs), upper=False)} if loads else {}))
