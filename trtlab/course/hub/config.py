"""Configure JupyterHub for a class, and run it."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout
from traitlets.config import Config

import trtlab
from trtlab.course.hub.accounts import HubFolder, require_own_names, require_reachable
from trtlab.errors import FileError, UnavailableError, UsageError

_PROGRAMS = Path(sys.executable).parent
_LOCALHOST = "127.0.0.1"


@dataclass(frozen=True)
class Workshop:
    """The settings of one hub. It uses `port`, and the next two ports on localhost."""

    folder: HubFolder
    learners: Sequence[str]
    teacher: str
    port: int
    idle_minutes: float
    certificate: Path | None = None
    key: Path | None = None

    @property
    def ip(self) -> str:
        """The address to listen on: all addresses with a certificate, or else only localhost."""
        return "" if self.certificate else _LOCALHOST

    @property
    def url(self) -> str:
        """The address of the page where people sign in."""
        host = f"https://{socket.gethostname()}" if self.certificate else f"http://{_LOCALHOST}"
        return f"{host}:{self.port}"


def _proxy() -> str | None:
    return shutil.which("configurable-http-proxy", path=f"{_PROGRAMS}:{os.environ['PATH']}")


def check_settings(workshop: Workshop) -> None:
    """Raise UsageError or FileError if a setting is invalid. This changes nothing."""
    if workshop.teacher in workshop.learners:
        raise UsageError(
            f"{workshop.teacher} is the teacher's account, which can read everyone's work. "
            "Remove it from the class list, or choose another name with --teacher."
        )
    require_own_names([*workshop.learners, workshop.teacher], workshop.folder)
    if not 0 < workshop.port <= 65533:
        raise UsageError(f"--port is {workshop.port}. Give a number from 1 to 65533.")
    if not 0 < workshop.idle_minutes <= 10080:
        raise UsageError("--idle-minutes must be more than 0, and at most 10080 (one week).")
    if workshop.certificate and workshop.key:
        try:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(workshop.certificate, workshop.key, password="")
        except OSError as error:
            raise FileError(
                f"{workshop.certificate} and {workshop.key} can't be loaded: {error.strerror}. "
                "Give a certificate and its private key, as PEM files without a passphrase."
            ) from None
        if workshop.key.stat().st_mode & 0o004:
            raise FileError(f"All users can read the key. Run `chmod 600 {workshop.key}`.")
    elif workshop.certificate or workshop.key:
        raise UsageError("Give both --certificate and --key, or neither.")


def check_machine(folder: HubFolder) -> None:
    """Raise UnavailableError or FileError if this machine can't run a hub. This changes nothing."""
    if os.geteuid() != 0:
        raise UnavailableError("The hub creates an account for each learner. Run it with sudo.")
    if not (find_spec("jupyterhub") and find_spec("jupyterhub_idle_culler") and _proxy()):
        raise UnavailableError(
            "JupyterHub, its idle culler or its proxy is not installed. Run `make hub` in a clone."
        )
    fix = "Install trtlab in a folder such as /opt/trtlab, with a Python that all users can run."
    require_reachable(Path(sys.executable).resolve(), "this Python", fix)
    require_reachable(Path(sys.prefix), "this Python environment", fix)
    require_reachable(Path(trtlab.__file__).parent, "the trtlab package", fix)
    require_reachable(folder.root, "the hub's folder", "Name a folder such as /srv/trtlab.")


@contextmanager
def only_hub(workshop: Workshop) -> Iterator[None]:
    """Create and lock the hub's folder. Raises UsageError if the folder or a port is in use."""
    private = workshop.folder.private
    os.umask(0o022)  # learners must be able to read what root puts in the cache
    workshop.folder.create()
    try:
        lock = FileLock(private / "running.lock").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"A hub is already running in {workshop.folder.root}.") from None
    with lock:
        # A hub that was killed leaves its proxy on the first two ports. JupyterHub replaces it.
        first = 2 if (private / "jupyterhub-proxy.pid").exists() else 0
        for port in range(workshop.port + first, workshop.port + 3):
            try:
                socket.create_server((_LOCALHOST, port)).close()
            except OSError as error:
                raise UsageError(
                    f"Port {port} can't be used: {os.strerror(error.errno or 0)}. The hub needs "
                    "three ports in a row. Choose the first with --port."
                ) from None
        yield


def list_gpus() -> list[str]:
    """Return the GPUs in CUDA_VISIBLE_DEVICES if that is set, or else the UUID of every GPU."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(command, capture_output=True, text=True).stdout
    return [word for word in listed.split() if word.startswith("GPU-")]


def hub_config(workshop: Workshop, locked: Sequence[str]) -> Config:
    """Return JupyterHub's configuration. `locked` names the people who are no longer listed."""
    folder, idle_s = workshop.folder, max(1, round(workshop.idle_minutes * 60))
    check_every_s = min(idle_s, 60)
    c = Config()

    c.JupyterHub.ip, c.JupyterHub.port = workshop.ip, workshop.port
    c.JupyterHub.ssl_cert = str(workshop.certificate or "")
    c.JupyterHub.ssl_key = str(workshop.key or "")
    c.ConfigurableHTTPProxy.command = [_proxy()]
    c.ConfigurableHTTPProxy.api_url = f"http://{_LOCALHOST}:{workshop.port + 1}"
    c.JupyterHub.hub_bind_url = f"http://{_LOCALHOST}:{workshop.port + 2}"
    c.JupyterHub.upgrade_db = True

    c.JupyterHub.authenticator_class = "trtlab.course.hub.sign_in.ListedUsersOnly"
    c.Authenticator.allowed_users = {*workshop.learners, workshop.teacher}
    c.Authenticator.allow_existing_users = False
    c.Authenticator.blocked_users = set(locked)  # this also disables their cookies and tokens

    c.JupyterHub.spawner_class = "localprocess"
    c.Spawner.cmd = [sys.executable, "-I", "-m", "trtlab.course.hub.user_server"]
    c.Spawner.notebook_dir = "~/workbook"
    c.Spawner.disable_user_config = True
    c.Spawner.http_timeout = 180  # a whole class signs in at the same time
    c.Spawner.env_keep = ["LANG", "LD_LIBRARY_PATH", "TRTLAB_TENSORRT", "TRTLAB_CACHE_MIB"]
    c.Spawner.environment = {
        "PATH": f"{_PROGRAMS}:/usr/local/cuda/bin:/usr/local/bin:/usr/bin:/bin",
        "TRTLAB_CACHE": str(folder.cache),
        "TRTLAB_HUB_GPUS": json.dumps(list_gpus()),
        "TRTLAB_HUB_TEACHER": workshop.teacher,
        "TRTLAB_HUB_CLASS": json.dumps(
            {name: str(folder.homes / name / "workbook") for name in workshop.learners}
        ),
    }
    c.Spawner.args = [
        f"--MappingKernelManager.cull_idle_timeout={idle_s}",
        f"--MappingKernelManager.cull_interval={check_every_s}",
        "--MappingKernelManager.cull_connected=True",  # even if the browser's tab is still open
        "--KernelManager.transport=ipc",  # any local user can read a kernel's outputs over TCP
        f"--ServerApp.tornado_settings={ {'websocket_max_message_size': 2**30} }",
    ]

    culler = [sys.executable, "-I", "-m", "jupyterhub_idle_culler", f"--timeout={4 * idle_s}"]
    scopes = ["list:users", "read:users:activity", "read:servers", "delete:servers"]
    c.JupyterHub.services = [
        {"name": "idle-culler", "command": [*culler, f"--cull-every={check_every_s}"]}
    ]
    c.JupyterHub.load_roles = [
        {"name": "idle-culler", "scopes": scopes, "services": ["idle-culler"]}
    ]
    c.JupyterHub.last_activity_interval = check_every_s
    return c


def run_hub(workshop: Workshop, locked: Sequence[str]) -> None:
    """Run JupyterHub until it is stopped. Raises UnavailableError if it fails to start."""
    from jupyterhub.app import JupyterHub

    # JupyterHub keeps its files in the current folder, and reads jupyterhub_config.py from there.
    os.chdir(workshop.folder.private)
    try:
        JupyterHub.instance(config=hub_config(workshop, locked)).launch_instance(argv=[])
    except SystemExit as error:
        if error.code:
            raise UnavailableError("JupyterHub failed; see its output above.") from None
