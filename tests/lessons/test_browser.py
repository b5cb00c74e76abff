"""A learner's hands: Chromium on the JupyterLab that `trtlab start` opens."""

import contextlib
import io
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import pytest
from PIL import Image

from trtlab.course.progress_file import read_progress

pytestmark = pytest.mark.browser
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=90_000)

SETTINGS = {
    "notebook-extension/tracker": '{"windowingMode": "none"}',  # keep every cell in the page
    "apputils-extension/themes": '{"adaptive-theme": true}',  # follow the browser's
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
    """The workbook's folder, JupyterLab's address, its token, and the link that it printed."""
    home = tmp_path_factory.mktemp("lab")
    for name, text in SETTINGS.items():
        path = home / "config/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    variables = {
        **os.environ,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
    }
    command = [sys.executable, "-m", "trtlab", "start", home / "my böok", "--no-browser"]
    with subprocess.Popen(
        command, env=variables, stderr=subprocess.PIPE, encoding="utf-8", start_new_session=True
    ) as server:
        try:
            found = (
                re.search(r"(http://localhost:\d+)/lab\S*token=(\w+)", x) for x in server.stderr
            )
            printed, address, token = next(filter(None, found)).group(0, 1, 2)
            wait_for(address)
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield home / "my böok", address, token, printed
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def menu(page, *labels):
    page.get_by_role("menuitem", name=labels[0], exact=True).click()
    for label in labels[1:]:
        page.locator(".lm-Menu-itemLabel").get_by_text(label, exact=True).click()


def widget(page):
    return page.locator(".widget-vbox")


@pytest.fixture
def run_lesson(lab, browser):
    page = browser.new_page(viewport={"width": 1250, "height": 900})

    def run(name, run_all=True, theme="light"):
        page.emulate_media(color_scheme=theme)
        page.goto(f"{lab[1]}/lab/workspaces/{name}/tree/{name}.ipynb?token={lab[2]}")
        expect(page.get_by_text("| Idle")).to_be_visible()
        page.locator(".jp-CodeCell .cm-content").first.click()
        if run_all:
            menu(page, "Run", "Run All Cells")
            last_prompt = page.locator(".jp-CodeCell .jp-InputPrompt").last
            expect(last_prompt).to_have_text(re.compile(r"\d"))
        return page

    yield run
    sessions = f"{lab[1]}/api/sessions%s?token={lab[2]}"
    for session in page.request.get(sessions % "").json():
        page.request.delete(sessions % f"/{session['id']}")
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
    hint = shown.locator("details").first
    expect(hint.get_by_text("which should vanish")).to_be_hidden()
    hint.locator("summary").first.click()
    expect(hint.get_by_text("which should vanish")).to_be_visible()
    hint.locator("summary").last.click()
    expect(hint.get_by_text("logits.argmax(axis=1)")).to_be_visible()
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


def test_move_a_slider_and_find_its_last_picture_the_next_day(run_lesson, lab):
    page = run_lesson("06_dynamic_batching")
    expect(widget(page).get_by_alt_text("FP32, batch 64:")).to_be_visible()
    page.locator(".widget-slider [role=slider]").press("ArrowRight")
    expect(widget(page).get_by_alt_text("FP32, batch 128:")).to_be_visible()
    page.get_by_role("button", name="FP16").click()
    expect(widget(page).get_by_alt_text("FP16, batch 128:")).to_be_visible()
    asleep = page.locator(".trtlab-asleep")
    expect(asleep).to_be_hidden()

    menu(page, "File", "Save Notebook")
    saved = lab[0] / "06_dynamic_batching.ipynb"
    while "FP16, batch 128:" not in saved.read_text(encoding="utf-8"):
        page.wait_for_timeout(200)
    menu(page, "Kernel", "Shut Down Kernel")
    expect(page.get_by_text("No Kernel").first).to_be_visible()
    page = run_lesson("06_dynamic_batching", run_all=False)
    expect(page.get_by_text("model not found")).to_be_attached()
    expect(page.get_by_text("model not found")).to_be_hidden()
    expect(asleep.get_by_alt_text("FP16, batch 128:")).to_be_visible()

    asleep.get_by_text("This widget is asleep").click()  # which selects its cell; do as it says
    menu(page, "Kernel", "Restart Kernel and Run up to Selected Cell…")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(widget(page).get_by_alt_text("FP32, batch 64:")).to_be_visible()
    expect(asleep).to_be_hidden()


def test_the_printed_address_opens_the_first_lesson(lab, browser):
    with browser.new_page() as page:
        page.goto(lab[3])
        expect(page.get_by_role("heading", name="Start here")).to_be_visible()


def test_a_chart_takes_the_colour_of_the_page(run_lesson):
    for theme, page_colour in (("dark", 0x11), ("light", 0xFF)):
        page = run_lesson("01_onnx_import", theme=theme)
        shot = Image.open(io.BytesIO(page.get_by_alt_text("The same model, twice").screenshot()))
        assert shot.convert("L").getpixel((4, 4)) == pytest.approx(page_colour, abs=2)


def test_upload_a_large_cache_and_find_a_tensor(run_lesson, tmp_path):
    page = run_lesson("09_calibration_cache")
    lines = "".join(f"{'/a/long/name' * 20}/{n}: 3c010204\r\n" for n in range(50_000))
    (tmp_path / "mine.cache").write_text(f"TRT-8600-MinMaxCalibration\r\n{lines}<b>dead: 0\r\n")
    assert (tmp_path / "mine.cache").stat().st_size > 10 * 2**20
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload a cache").click()
    chooser.value.set_files(tmp_path / "mine.cache")
    expect(widget(page).get_by_text("mine.cache: 50,001 tensors")).to_be_visible()
    expect(widget(page).get_by_text("all zeros in calibration: <b>dead.")).to_be_visible()
    page.get_by_label("find a tensor").fill("/49999")
    expect(widget(page).get_by_alt_text("1 with '/49999'")).to_be_visible()


@pytest.mark.needs("progress")
def test_stop_a_build_that_a_double_click_started(run_lesson):
    page = run_lesson("04_progress_monitor")
    widget(page).get_by_role("button", name="Start").dblclick()
    expect(widget(page).get_by_text("Building engine").first).to_be_visible()
    widget(page).get_by_role("button", name="Stop").click()
    expect(widget(page).get_by_text("after the button")).to_be_visible()
    page.wait_for_timeout(1000)  # a second build would have drawn its bars again by now
    expect(widget(page).get_by_text("after the button")).to_be_visible(timeout=100)
