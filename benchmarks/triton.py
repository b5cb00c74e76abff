"""Triton's dynamic batcher against serving requests one at a time, with lesson 25's own model.py.

python -m benchmarks.triton [--record FILE]

It fails unless the batcher, with no queue delay, gives 32 clients twice the throughput. Each figure
is the median of three load tests, in which every reply is checked. With --record, it also writes
the load tests that the lesson's widget shows, which belong in data/recordings/25_triton_loads.json.
"""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from trtlab.course.prebuild import code_of
from trtlab.files.stored_json import dump_stored
from trtlab.files.writing import write_atomically
from trtlab.lessons.serving.load import Load, measure
from trtlab.zoo.downloads import fetch
from trtlab.zoo.lesson_needs import available

CLIENTS, TARGET = 32, 2.0


def run_cells(names: dict[str, Any], *marks: str) -> None:
    """Run the lesson's cells that contain these marks, so that we time what learners see."""
    for cell in code_of("25_triton", solutions=False):
        if any(mark in cell for mark in marks):
            exec(cell.replace("%%needs", "#").replace("watch=Bars()", ""), names)


def median_load(names: dict[str, Any], batcher: str) -> Load:
    server = names["serve"](names["CONFIG"] + batcher)
    data = names["tokens"], names["expected"]
    loads = [measure(server, "embedder", *data, CLIENTS) for _ in range(3)]
    return sorted(loads, key=lambda load: load.requests_per_s)[1]


def record(names: dict[str, Any], path: Path) -> None:
    names["track"] = lambda items, _: items
    run_cells(names, "def config_with", "loads.clear()")
    stored = {}
    for load in names["loads"]:
        content = asdict(load)
        key = f"clients={load.clients} delay_ms={load.delay_ms}"
        stored[key] = {"source": content.pop("source"), "content": content}
    write_atomically(path, dump_stored({"recordings": stored}))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=Path, metavar="FILE")
    path, names = parser.parse_args().record, {}
    fetch("minilm")
    run_cells(names, "trtlab.begin", "scratch_folder", "embedder()", "MODEL_PY =")
    run_cells(names, "FIRST_TRY =", "FIRST_TRY.replace", *["trtlab.build"] * available("gpu"))
    alone, batched = (median_load(names, batcher) for batcher in ("", "dynamic_batching {}"))
    print(f"{alone.source}; {CLIENTS} clients")
    for name, load in (("one at a time", alone), ("dynamic batcher", batched)):
        print(
            f"{name}: {load.requests_per_s:,.0f} requests per second, p99 {load.p99_ms:.1f} ms, "
            f"mean batch {load.mean_batch:.1f}"
        )
    print(f"{(gain := batched.requests_per_s / alone.requests_per_s):.2f} times the throughput")
    if path:
        record(names, path)
    return int(gain < TARGET)


if __name__ == "__main__":
    sys.exit(main())
