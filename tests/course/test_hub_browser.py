"""A class on the real JupyterHub that `trtlab start --hub` runs, in Chromium."""

import csv
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from trtlab.zoo.shipped import DATA, NOTEBOOKS

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(
        sys.platform != "linux" or os.geteuid() != 0,
        reason="the hub creates system accounts, so it needs root on Linux",
    ),
    pytest.mark.skipif(
        not shutil.which("configurable-http-proxy", path=PATH),
        reason="JupyterHub is not installed; run `make hub`",
    ),
]
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=90_000)

LAB_SETTINGS = """{
  "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
  "@jupyterlab/apputils-extension:themes": {"adaptive-theme": true},
  "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": false}
}"""


def link_or_copy(source, target):
    same_disk = Path(source).stat().st_dev == Path(target).parent.stat().st_dev
    (os.link if same_disk else shutil.copy2)(Path(source).resolve(), target)


def copy_python(prefix, root):
    """Copy this Python, its packages and trtlab, since learners may be unable to read them."""
    library = f"lib/python{sysconfig.get_python_version()}"
    base, package = prefix / "base", prefix / library / "site-packages/trtlab"
    skipped = shutil.ignore_patterns("site-packages", "test", "config-*", "*.pth", "trtlab")
    shutil.copytree(sysconfig.get_path("stdlib"), base / library, False, skipped, link_or_copy)
    shutil.copytree(sysconfig.get_path("purelib"), package.parent, False, skipped, link_or_copy)
    for name in ("share/jupyter", "share/jupyterhub", "etc"):
        shutil.copytree(Path(sys.prefix, name), prefix / name)
    shutil.copytree(root / "trtlab", package)
    shutil.copytree(DATA, package / "shipped/data")
    shutil.copytree(NOTEBOOKS, package / "shipped/notebooks")
    for shared_library in Path(sysconfig.get_config_var("LIBDIR")).glob("libpython*.so*"):
        shutil.copy(shared_library, prefix / "lib")
    for folder in (base, prefix):
        (folder / "bin").mkdir()
        shutil.copy(sys.executable, folder / "bin/python")
    (prefix / "pyvenv.cfg").write_text(f"home = {base / 'bin'}\n")
    (prefix / "share/jupyter/lab/settings").mkdir(exist_ok=True)
    (prefix / "share/jupyter/lab/settings/overrides.json").write_text(LAB_SETTINGS)
    return package


def free_ports():
    """Return the first of three free ports in a row."""
    while True:
        with suppress(OSError), ExitStack() as stack:
            first = 20_000 + secrets.randbelow(10_000)
            for port in range(first, first + 3):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


class Hub:
    """A hub in a temporary folder, with two learners and a teacher."""

    def __init__(self, top, root, browser):
        self.top, self.browser, self.folder = top, browser, top / "hub"
        self.package = copy_python(top / "python", root)
        self.names = [f"trt{secrets.token_hex(4)}-{role}" for role in ("a", "b", "teacher")]
        self.port, self.log = free_ports(), top / "log"
        self.process, self.started, self.pages = None, [], []

    def launch(self, *flags, learners=None):
        (self.top / "class.csv").write_text("\n".join(learners or self.names[:2]))
        command = [self.top / "python/bin/python", "-I", "-m", "trtlab", "start", self.folder]
        command += [f"--hub={self.top}/class.csv", f"--teacher={self.names[2]}"]
        variables = {"PATH": PATH, "LD_LIBRARY_PATH": str(self.top / "python/lib")}
        variables |= {"CUDA_VISIBLE_DEVICES": "0,1", "HF_HUB_OFFLINE": "1", "ROOTS_SECRET": "x"}
        with self.log.open("w") as log:
            command += [f"--port={self.port}", *flags]
            process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
        self.started.append(psutil.Process(process.pid))
        return process

    def start(self, *flags, learners=None, prebuild=False):
        self.process = self.launch(*flags, *["--no-prebuild"] * (not prebuild), learners=learners)
        ready = "JupyterHub is now running"
        wait_until(lambda: self.process.poll() is not None or ready in self.log.read_text(), 400)
        assert self.process.poll() is None
        self.started += self.started[-1].children()
        scheme = re.search(r"Starting the hub at (\w+)", self.log.read_text())[1]
        self.url = f"{scheme}://127.0.0.1:{self.port}"

    def stop(self):
        self.process.terminate()
        assert self.process.wait(90) == 0
        wait_until(lambda: not self.processes())

    def processes(self, *names):
        """Return the running processes of these accounts, or of all the hub's accounts."""
        found = psutil.process_iter(["username", "status", "cmdline"])
        ours = (p for p in found if p.info["username"] in (names or self.names))
        return [p for p in ours if p.info["status"] != psutil.STATUS_ZOMBIE]

    def password(self, name):
        rows = csv.reader((self.folder / "private/passwords.csv").read_text().splitlines())
        return dict(rows)[name]

    def sign_in(self, name, password=None):
        page = self.browser.new_page(ignore_https_errors=True)
        self.pages.append(page)
        page.goto(self.url)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password or self.password(name))
        page.get_by_role("button", name="Sign in").click(timeout=90_000)
        return page

    def kill(self):
        for parent in self.started:
            with suppress(psutil.NoSuchProcess):
                self.started += parent.children()
                parent.kill()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_until(lambda: not self.processes())

    def remove_accounts(self):
        for name in self.names:
            subprocess.run(["userdel", "--force", name], capture_output=True)
            subprocess.run(["groupdel", name], capture_output=True)
        accounts = Path("/etc/passwd").read_text() + Path("/etc/group").read_text()
        assert not [name for name in self.names if name in accounts]


@pytest.fixture
def hub(root, browser):
    with ExitStack() as stack:
        # Only root can open pytest's own temporary folder.
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        top.chmod(0o755)
        stack.callback(os.umask, os.umask(0o022))
        hub = Hub(top, root, browser)
        stack.callback(hub.remove_accounts)
        stack.callback(hub.kill)
        yield hub
        print(hub.log.read_text())  # pytest shows this if the test failed
        for page in hub.pages:
            page.close()
        if hub.process and hub.process.poll() is None:
            hub.stop()


def run(page, code=None, cell_with="import trtlab"):
    """Run the first cell that contains `cell_with`, with `code` in place of its own."""
    expect(page.get_by_text("| Idle")).to_be_visible()
    cell = page.locator(".jp-CodeCell", has_text=cell_with).first.element_handle()
    editor = cell.query_selector(".cm-content")
    editor.fill(code) if code else editor.click()
    page.keyboard.press("Control+Enter")


def output(page, text):
    found = page.locator(".jp-OutputArea-output", has_text=text).first
    expect(found).to_be_visible()
    return found.inner_text()


def answer(page, exercise, function):
    run(page, f'exercise("start.{exercise}").check({function})', cell_with=f"def {exercise}")


def open_lesson(page):
    expect(page.get_by_role("heading", name="Start here")).to_be_visible()
    run(page)
    expect(page.locator(".jp-CodeCell .jp-InputPrompt").first).to_have_text(re.compile(r"\d"))
    return page


def test_a_class_of_two(hub):
    first, second, teacher = hub.names
    hub.start()
    listening = {
        connection.laddr.ip
        for process in hub.started
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}

    one, two, board = map(hub.sign_in, hub.names)
    expect(board.get_by_role("heading", name="The class")).to_be_visible()
    run(board, cell_with="watch_class")
    row = {name: board.locator(".trtlab-grid tr", has_text=name) for name in (first, second)}
    expect(row[first]).to_contain_text("not started")

    answer(open_lesson(one), "best_digits", "lambda x: x.argmax(axis=1)")
    answer(open_lesson(two), "accuracy", "lambda a, b: (a == b).mean()")
    output(two, "Solved.")
    answer(two, "best_digits", "lambda x: x.max(axis=1)")
    expect(row[first].get_by_title("start.best_digits: solved")).to_be_visible()
    expect(row[second].get_by_title("start.accuracy: solved")).to_be_visible()
    expect(board.locator(".trtlab-stuck tr", has_text="best_digits")).to_contain_text(second)

    cache, private = hub.folder / "cache", hub.folder / "private"
    forbidden = [
        (hub.folder / "homes" / second / "workbook/progress.json", "r"),
        (hub.folder / "homes" / teacher / "workbook/class.ipynb", "r"),
        *((private / n, "r") for n in ("passwords.csv", "jupyterhub.sqlite")),
        (private / "jupyterhub_cookie_secret", "r"),
    ]
    assert all(path.exists() for path, _ in forbidden)
    forbidden += [(cache / "lesson-engines/a.plan", "w"), (cache / "a", "w")]
    look_around = f"""import getpass, os
from trtlab.files.writing import locked
from trtlab.files.cache_folder import cache_folder
denied = 0
for path, mode in {[(str(path), mode) for path, mode in forbidden]}:
    try: open(path, mode)
    except PermissionError: denied += 1
transport = get_ipython().kernel.parent.transport
with locked(cache_folder() / "gpu-turn"):
    print("seen:", getpass.getuser(), denied, os.getenv("ROOTS_SECRET"), transport)"""
    run(one, look_around)
    assert output(one, "seen:").split() == ["seen:", first, str(len(forbidden)), "None", "ipc"]
    assert {gpu_of(hub, first), gpu_of(hub, second)} == {"0", "1"}

    assert one.goto(f"{hub.url}/user/{second}/lab").status == 403
    outsider = f"{first}-unlisted"
    hub.names.append(outsider)
    subprocess.run(["useradd", "--no-create-home", outsider], check=True)
    password = secrets.token_hex(8)
    subprocess.run(["chpasswd"], input=f"{outsider}:{password}", text=True, check=True)
    for name, word in ((outsider, password), (outsider, "wrong"), (second, hub.password(first))):
        expect(hub.sign_in(name, word).get_by_text("Invalid username or password")).to_be_visible()
    log = hub.log.read_text()
    assert log.count(f"Refused '{outsider}', which is not in the class list") == 2
    assert re.findall(r"PAM Authentication failed \('(.*?)'", log) == [second]


def kernels_of(hub, name):
    return [p for p in hub.processes(name) if "ipykernel_launcher" in p.info["cmdline"]]


def gpu_of(hub, name):
    return kernels_of(hub, name)[0].environ()["CUDA_VISIBLE_DEVICES"]


@pytest.mark.scheduled
def test_work_survives_restarts_and_an_upgrade_and_a_removed_learner_is_locked_out(hub):
    first, second, _ = hub.names
    hub.start()
    one, two = hub.sign_in(first), hub.sign_in(second)
    answer(open_lesson(two), "best_digits", "lambda my_work: my_work.argmax(1)")
    output(two, "Solved.")
    two.keyboard.press("Control+s")
    workbook = hub.folder / "homes" / second / "workbook"
    wait_until(lambda: "my_work" in (workbook / "00_start_here.ipynb").read_text())
    open_lesson(one)
    gpu, password, first_password = gpu_of(hub, second), hub.password(second), hub.password(first)
    assert hub.launch("--no-prebuild").wait() == 2 and "already running" in hub.log.read_text()
    hub.stop()

    for lesson in (hub.package / "shipped/notebooks").glob("0[01]*.ipynb"):
        lesson.write_text(lesson.read_text().replace("Key points", "Upgraded points"))
    hub.start(learners=[second])
    assert f"locked: {first}" in hub.log.read_text()
    assert one.goto(f"{hub.url}/hub/spawn").status == 403  # it still has its cookie
    expect(hub.sign_in(first, first_password).get_by_text("Invalid username")).to_be_visible()
    two = open_lesson(hub.sign_in(second, password))
    expect(two.get_by_text("my_work").first).to_be_attached()
    assert '"solved"' in (workbook / "progress.json").read_text() and gpu_of(hub, second) == gpu
    assert "Upgraded points" in (workbook / "01_onnx_import.ipynb").read_text()
    assert "Upgraded points" in next(workbook.glob("00_start_here.new-*")).read_text()

    hub.process.send_signal(signal.SIGKILL)  # a crash leaves the proxy and the learner's server
    hub.process.wait()
    hub.start()
    open_lesson(hub.sign_in(first))
    expect(hub.sign_in(second).get_by_text("my_work").first).to_be_attached()
    hub.stop()

    hub.remove_accounts()  # as in a new container, with the same folder
    hub.start(learners=[second, first])
    expect(hub.sign_in(second, password).get_by_text("my_work").first).to_be_attached()


@pytest.mark.scheduled
def test_an_idle_kernel_is_stopped_and_then_its_server(hub):
    name = hub.names[0]
    (hub.folder / "private").mkdir(parents=True)
    (hub.folder / "private/jupyterhub_config.py").write_text(
        "c.Spawner.env_keep.append('ROOTS_SECRET')"
    )
    hub.start("--idle-minutes=0.25")
    page = open_lesson(hub.sign_in(name))
    assert "ROOTS_SECRET" in kernels_of(hub, name)[0].environ()  # the teacher's own setting
    wait_until(lambda: not kernels_of(hub, name))
    assert hub.processes(name)
    page.close()
    wait_until(lambda: not hub.processes(name), 180)
    assert f"Culling server {name}" in hub.log.read_text()


@pytest.mark.scheduled
@pytest.mark.needs("builder")
def test_engines_are_prepared_once_and_served_with_a_certificate(hub):
    with (hub.package / "course/syllabus.py").open("a") as syllabus:
        syllabus.write("LESSONS = (LESSONS[0], LESSONS[3])\n")
    certificate, key = hub.top / "certificate.pem", hub.top / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True)
    hub.start(prebuild=True)
    assert "03_serialization: ready" in hub.log.read_text()
    hub.stop()
    hub.start(f"--certificate={certificate}", f"--key={key}", prebuild=True)
    assert "03_serialization" not in hub.log.read_text() and hub.url.startswith("https")

    page = open_lesson(hub.sign_in(hub.names[0]))
    lesson = """from trtlab.course.prebuild import code_of
for cell in code_of("03_serialization", True): get_ipython().run_cell(cell).raise_error()
print("lesson", "done")"""
    run(page, lesson)
    output(page, "lesson done")
    plans = {path.parent.name for path in hub.folder.glob("cache/*/*.plan")}
    assert plans == {"lesson-engines"}
    other = "trtlab.build(trtlab.DIGIT_MODEL, {'image': (7, 1, 28, 28)})"
    run(page, f"import trtlab; {other}; print('other', 'done')", cell_with="code_of")
    output(page, "other done")
    (own,) = hub.folder.glob("cache/engines-of-*/*.plan")
    assert own.owner() == hub.names[0] and own.parent.stat().st_mode & 0o077 == 0
