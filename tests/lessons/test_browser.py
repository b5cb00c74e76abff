"""A learner's hands: Chromium on the JupyterLab that `trtlab start` opens."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import pytest

from trtlab.course.progress_file import read_progress

pytestmark = pytest.mark.browser
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=90_000)

SETTINGS = {
    "notebook-extension/tracker": '{"windowingMode": "none"}',  # keep every cell in the page
    "apputils-extension/notification": '{"fetchNews": "false", "checkForUpdates": false}',
}


def wait_for(address):
    for _ in range(300):
        with contextlib.suppress(OSError):
            return socket.create_connection(("localhost", int(address.rpartition(":")[2]))).close()
        time.sleep(0.1)
    raise TimeoutError(address)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The workbook's folder, JupyterLab's address and its token."""
    home = tmp_path_factory.mktemp("lab")
    for name, text in SETTINGS.items():
        path = home / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(text)
    variables = {
        **os.environ,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
    }
    command = [sys.executable, "-m", "trtlab", "start", home / "my böok", "--no-browser"]
    with subprocess.Popen(
        command, env=variables, stderr=subprocess.PIPE, encoding="utf-8", start_new_session=True
    ) as server:
        try:
            found = (
                re.search(r"(http://localhost:\d+)/lab\?token=(\w+)", x) for x in server.stderr
            )
            address, token = next(filter(None, found)).groups()
            wait_for(address)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield home / "my böok", address, token
        finally:
            os.killpg(server.pid, signal.SIGTERM)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


def menu(page, *labels):
    page.get_by_role("menuitem", name=labels[0], exact=True).click()
    for label in labels[1:]:
        page.locator(".lm-Menu-itemLabel").get_by_text(label, exact=True).click()


@pytest.fixture
def run_lesson(lab, browser):
    page = browser.new_page(viewport={"width": 1250, "height": 900})

    def run(name, run_all=True):
        page.goto(f"{lab[1]}/lab/workspaces/{name}/tree/{name}.ipynb?token={lab[2]}")
        expect(page.get_by_text("| Idle")).to_be_visible()
        page.locator(".jp-CodeCell .cm-content").first.click()
        if run_all:
            menu(page, "Run", "Run All Cells")
            last_prompt = page.locator(".jp-CodeCell .jp-InputPrompt").last
            expect(last_prompt).to_have_text(re.compile(r"\d"))
        return page

    yield run
    page.close()


def test_the_server_wants_its_token(lab):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{lab[1]}/api/contents")


def test_fail_an_exercise_take_the_hint_and_pass(run_lesson, lab):
    page = run_lesson("00_start_here")
    cell = page.locator(".jp-CodeCell", has_text="def best_digits").element_handle()
    shown = page.locator(".jp-OutputArea-output")

    def submit(code):
        cell.query_selector(".cm-content").fill(code)
        page.keyboard.press("Control+Enter")

    expect(shown.get_by_text("Not tried.")).to_have_count(3)
    submit('exercise("start.best_digits").check(lambda x: x.max(axis=1))')
    expect(shown.get_by_text("We want their positions")).to_be_visible()
    submit('exercise("start.best_digits").hint()')
    expect(shown.get_by_text("which should vanish")).to_have_count(2)
    submit('exercise("start.best_digits").check(lambda x: x.argmax(axis=1))')
    expect(shown.get_by_text("Solved.", exact=True)).to_be_visible()
    assert read_progress(lab[0])["start.best_digits"].state == "solved"


def test_shift_enter_runs_a_folded_diagram_and_moves_on(run_lesson):
    page = run_lesson("03_serialization", run_all=False)
    expect(page.get_by_text("portable: keep this one")).to_be_hidden()
    for _ in range(4):  # the imports, the diagram, a heading, and the cell after it
        page.keyboard.press("Shift+Enter")
    expect(page.get_by_alt_text("Build once, load many times")).to_be_visible()
    expect(page.locator(".jp-OutputArea-output", has_text="bytes written")).to_be_visible()


def test_move_the_batch_slider_and_switch_precision(run_lesson):
    page = run_lesson("06_dynamic_batching")
    expect(page.get_by_alt_text("FP32, batch 64:")).to_be_visible()
    page.locator(".widget-slider [role=slider]").press("ArrowRight")
    expect(page.get_by_alt_text("FP32, batch 128:")).to_be_visible()
    page.get_by_role("button", name="FP16").click()
    expect(page.get_by_alt_text("FP16, batch 128:")).to_be_visible()


def test_upload_a_cache(run_lesson, tmp_path):
    page = run_lesson("09_calibration_cache")
    (tmp_path / "mine.cache").write_text(
        "TRT-8600-MinMaxCalibration\r\na: 3c010204\r\n<b>dead: 0\r\n"
    )
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload a cache").click()
    chooser.value.set_files(tmp_path / "mine.cache")
    expect(page.get_by_text("mine.cache: 2 tensors")).to_be_visible()
    expect(page.get_by_text("all zeros in calibration: <b>dead.")).to_be_visible()


@pytest.mark.needs("progress")
def test_stop_a_build(run_lesson):
    page = run_lesson("04_progress_monitor")
    panel = page.locator(".widget-vbox")
    panel.get_by_role("button", name="Start").click()
    expect(panel.get_by_text("Building engine:")).to_be_visible()
    panel.get_by_role("button", name="Stop").click()
    expect(panel.get_by_text("after the button")).to_be_visible()
