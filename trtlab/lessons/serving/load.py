"""A load generator: concurrent clients that each send a request as soon as their last is answered.

Python threads would be slower than the server that they measure. So one thread serves all the
connections, keeps them open, and sends tensors as bytes, by Triton's binary tensor data extension.
"""

import json
import re
import selectors
import socket
import time
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtlab.errors import ModelError
from trtlab.lessons.serving.server import HOST, Server
from trtlab.measure.statistics import percentile
from trtlab.measure.timing_lock import gpu_turn
from trtlab.samples.arrays import Array

_TIMEOUT_S = 60
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Load:
    """The result of one load test. The clients measure the latencies, and Triton the rest."""

    source: str
    """What ran the model."""
    clients: int
    delay_ms: float | None
    """The dynamic batcher's longest queue delay, or None if there was no dynamic batcher."""
    requests_per_s: float
    mean_ms: float
    p99_ms: float
    queue_ms: float
    """The mean time that a request waited in Triton's queue."""
    backend_ms: float
    """The mean time that the backend took for a request's whole batch."""
    batches: Sequence[int]
    """How many batches had 1 row, 2 rows, and so on up to the model's `max_batch_size`."""

    @property
    def requests(self) -> int:
        """The number of requests. Each had one row."""
        return sum(size * count for size, count in enumerate(self.batches, 1))

    @property
    def mean_batch(self) -> float:
        """The mean number of rows in a batch."""
        return self.requests / sum(self.batches)


def _encode(served: dict[str, Any], row: Array) -> bytes:
    """Return the whole HTTP request that sends one row to a model with one input."""
    (spec,) = served["input"]
    tensor = {"name": spec["name"], "datatype": spec["data_type"].removeprefix("TYPE_")}
    tensor |= {"shape": [1, *row.shape], "parameters": {"binary_data_size": row.nbytes}}
    header = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    head = (
        f"POST /v2/models/{served['name']}/infer HTTP/1.1\r\nHost: {HOST}\r\n"
        f"Inference-Header-Content-Length: {len(header)}\r\n"
        f"Content-Length: {len(header) + row.nbytes}\r\n\r\n"
    )
    return head.encode() + header + row.tobytes()


def _body_of(received: bytes) -> bytes | None:
    """Return the body of an HTTP reply, or None if some of it has not arrived yet."""
    head, ended, body = received.partition(b"\r\n\r\n")
    if not ended or ((length := _LENGTH.search(head)) and len(body) < int(length[1])):
        return None
    if not head.startswith(b"HTTP/1.1 200"):
        raise ModelError(f"Triton refused a request: {body.decode(errors='replace')}")
    return body


def _run(
    connections: Sequence[socket.socket], requests: Sequence[bytes], seconds: float, least: int
) -> list[tuple[int, float, bytes]]:
    """Keep a request in progress on each connection, for `seconds` and at least `least` requests.

    Returns each request's index in `requests`, its latency in ms, and the body of its reply.
    """
    replies, sent, end = [], 0, time.perf_counter() + seconds
    waiting: dict[socket.socket, tuple[int, float, bytes]] = {}

    def send(connection: socket.socket) -> None:
        nonlocal sent
        waiting[connection] = (index := sent % len(requests)), time.perf_counter(), b""
        connection.sendall(requests[index])
        sent += 1

    with selectors.DefaultSelector() as selector:
        for connection in connections:
            selector.register(connection, selectors.EVENT_READ, connection)
            send(connection)
        while waiting:
            if not (ready := selector.select(_TIMEOUT_S)):
                raise ModelError(f"Triton did not answer for {_TIMEOUT_S} s.")
            for connection in (key.data for key, _ in ready):
                if not (more := connection.recv(1 << 16)):
                    raise ModelError("Triton closed a connection. `server.log` may say why.")
                index, began, received = waiting.pop(connection)
                if (body := _body_of(received + more)) is None:
                    waiting[connection] = index, began, received + more
                    continue
                replies.append((index, 1000 * ((now := time.perf_counter()) - began), body))
                if now < end or sent < least:
                    send(connection)
    return replies


def _counters(server: Server, model: str, at_least: int = 0) -> Counter[str | int]:
    """Return Triton's total ms for each stage, and its number of batches of each size.

    Triton counts a batch after it has replied, so this waits until it has counted `at_least` rows.
    """
    for _ in range(1000):
        (stats,) = server.get(f"/v2/models/{model}/stats")["model_stats"]
        sizes = {x["batch_size"]: x["compute_infer"]["count"] for x in stats["batch_stats"]}
        if (rows := sum(size * count for size, count in sizes.items())) >= at_least:
            stages = {name: x["ns"] / 1e6 for name, x in stats["inference_stats"].items()}
            return Counter({**stages, **sizes, "rows": rows})
        time.sleep(0.005)
    raise ModelError("Triton's statistics have fewer rows than were sent.")


def measure(
    server: Server, model: str, inputs: Array, expected: Array, clients: int, seconds: float = 0.4
) -> Load:
    """Load a model from concurrent clients, after a warm-up, and return the measurements.

    The model has one input and one output. Each request holds one row of `inputs`. Raises
    ModelError if a request fails, or if a reply is not close to its row of `expected`.
    """
    served = server.get(f"/v2/models/{model}/config")
    requests = [_encode(served, row) for row in inputs]
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Another process is using the GPU")  # Triton is one
        stack.enter_context(gpu_turn())
        connections = [
            stack.enter_context(socket.create_connection((HOST, server.port), _TIMEOUT_S))
            for _ in range(clients)
        ]
        for connection in connections:  # or TCP may hold a small request back, to join it to others
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        rows = _counters(server, model)["rows"]
        rows += len(_run(connections, requests, seconds / 3, 0))
        before, began = _counters(server, model, rows), time.perf_counter()
        replies = _run(connections, requests, seconds, 4 * clients)
        elapsed_s = time.perf_counter() - began
        counted = _counters(server, model, rows + len(replies)) - before

    indexes, latencies_ms, bodies = zip(*replies, strict=True)
    got = np.frombuffer(b"".join(body[-expected[0].nbytes :] for body in bodies), expected.dtype)
    wanted = expected[list(indexes)].ravel()
    if got.shape != wanted.shape or not np.allclose(got, wanted, rtol=0, atol=0.01):
        raise ModelError("A reply is not the result for its request. Check `execute` in model.py.")
    batcher = served.get("dynamic_batching")
    return Load(
        server.source,
        clients,
        None if batcher is None else batcher.get("max_queue_delay_microseconds", 0) / 1000,
        len(replies) / elapsed_s,
        float(np.mean(latencies_ms)),
        percentile(latencies_ms, 99),
        counted["queue"] / len(replies),
        sum(counted[f"compute_{x}"] for x in ("input", "infer", "output")) / len(replies),
        [counted[size] for size in range(1, served["max_batch_size"] + 1)],
    )
