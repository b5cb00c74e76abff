"""Start a real Triton server that only this machine can reach, and that stops with the kernel."""

import atexit
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from trtlab.errors import ModelError, UnavailableError
from trtlab.lessons.serving.wheel import prepare

HOST = "127.0.0.1"
FLAGS = (
    "--model-repository=models",
    "--backend-directory=backends",
    "--disable-auto-complete-config",
    "--allow-http=true",
    f"--http-address={HOST}",
    "--allow-grpc=false",
    "--allow-metrics=false",
    "--allow-sagemaker=false",
    "--allow-vertex-ai=false",
    # Other users of this machine can reach the port. These APIs could give them our files and
    # memory, so they require a header that no request can have: its name contains a line break.
    "--http-restricted-api=model-repository,shared-memory,trace,logging:switched\noff=1",
    # The Python backend doesn't use these pools, which would take 320 MiB.
    "--pinned-memory-pool-byte-size=0",
    "--cuda-memory-pool-byte-size=0:0",
)
_START_TIMEOUT_S, _STUCK_S, _POLL_S = 120, 3, 0.02
_LOAD_ERROR = re.compile(
    r"Error parsing text-format .*|(?:failed to load|Poll failed for model directory) '.*"
)
_RUNNING_ON = re.compile(r"^Running on (.*)", re.MULTILINE)


class StartError(UnavailableError):
    """Triton failed to start for a reason that may not repeat, such as a port that was taken."""


def free_port() -> int:
    """Return a port that is free at this moment."""
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


class Server:
    """A `tritonserver` process. Get one from `start_triton`."""

    def __init__(self, repository: Path) -> None:
        self.name, self._port = f"trtlab_{secrets.token_hex(8)}", free_port()
        folder = Path(tempfile.mkdtemp(prefix="trtlab-triton-"))
        try:
            command = [*prepare(folder, repository), *FLAGS]
        except BaseException:
            shutil.rmtree(folder)
            raise
        command += [f"--id={self.name}", f"--http-port={self._port}"]
        command += [f"--backend-config=python,shm-region-prefix-name={self.name}_"]
        watchdog = [sys.executable, "-I", "-S", str(Path(__file__).with_name("watchdog.py"))]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it outlives the process)
        self.watchdog = subprocess.Popen(
            [*watchdog, self.name, str(folder), *command],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # or interrupting a cell would stop the server
        )

    @property
    def log(self) -> str:
        """All that Triton and its models have printed."""
        file = self._log.fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    @property
    def source(self) -> str:
        """What runs the model, if its `model.py` has printed "Running on ..."."""
        found = _RUNNING_ON.search(self.log)
        return found[1].removesuffix(", live") if found else "Triton's Python backend"

    @property
    def port(self) -> int:
        """The HTTP port. Raises UnavailableError once the server stops: another may then use it."""
        if self.watchdog.poll() is not None:
            raise UnavailableError("This Triton server has stopped. Run the cell that starts it.")
        return self._port

    def get(self, path: str, timeout_s: float = 60) -> Any:
        """Return the JSON at a path such as "/v2". No proxy is used."""
        with closing(HTTPConnection(HOST, self.port, timeout_s)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def _answers(self) -> bool:
        """Return whether the server on our port has the random name that we gave to ours."""
        with suppress(OSError, ValueError, LookupError, TypeError, HTTPException, UnavailableError):
            return bool(self.get("/v2", 1)["name"] == self.name)
        return False

    def _models_are_done(self) -> bool:
        """Return whether every model that Triton began to load has printed "Running on ..."."""
        return 0 < len(_RUNNING_ON.findall(log := self.log)) == log.count("ModelInstanceInitialize")

    def wait_until_ready(self) -> None:
        """Wait until the server answers.

        Raises ModelError if Triton can't load a model, and UnavailableError for other failures.
        """
        polls_since_done = 0
        for _ in range(int(_START_TIMEOUT_S / _POLL_S)):  # a paused machine uses up no time
            if self.watchdog.poll() is not None:
                break
            # Triton logs this just before it tries to take the port, so it proves nothing yet.
            if "Started HTTPService" in self.log and self._answers():
                return
            # If a model's process is paused for a second while it loads, Triton decides that it is
            # dead, logs nothing, and waits for ever for it to exit.
            polls_since_done = polls_since_done + 1 if self._models_are_done() else 0
            if polls_since_done * _POLL_S > _STUCK_S:
                raise StartError(
                    "Triton got stuck while it loaded a model. Is the machine too busy?"
                )
            time.sleep(_POLL_S)
        else:
            raise UnavailableError(
                f"Triton did not start in {_START_TIMEOUT_S} s. Run the cell again."
            )
        if found := re.search("failed to start HTTP service.*|Stub .* is not healthy", self.log):
            raise StartError(f"Triton did not start. Its log says: {found[0]}")
        if errors := _LOAD_ERROR.findall(self.log):
            # Triton logs a message as a quoted string.
            why = errors[0].removesuffix('"').replace('\\"', '"').replace("\\n", "\n").strip()
            raise ModelError(f"Triton did not start. Its log says: {why}")
        raise UnavailableError(f"Triton did not start. Its log ends with:\n{self.log[-1500:]}")

    def stop(self) -> None:
        """Stop the server, and wait until its processes and its shared memory are gone."""
        self.watchdog.terminate()
        self.watchdog.communicate()


_started: list[Server] = []


@atexit.register
def stop_triton() -> None:
    """Stop the server that `start_triton` started in this process, if there is one."""
    while _started:
        _started.pop().stop()


def start_triton(repository: Path) -> Server:
    """Stop this process's earlier server, start a new one, and return it when it is ready.

    It serves every model in `repository` over HTTP, on a free port of 127.0.0.1. Raises ModelError
    if Triton can't load a model, and UnavailableError if it can't run here.
    """
    tries_left = 4
    while True:
        stop_triton()
        _started.append(server := Server(repository))
        try:
            server.wait_until_ready()
        except BaseException as error:
            stop_triton()
            tries_left -= 1
            if not (tries_left and isinstance(error, StartError)):
                raise
        else:
            return server
