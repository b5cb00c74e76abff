"""The lessons' widgets, worked through a real kernel by the messages that a browser sends."""

import pytest
from jupyter_client import KernelManager

from trtlab.course.prebuild import code_of, kernel_config
from trtlab.zoo.lesson_needs import available


class Kernel:
    def __init__(self, client):
        self.client, self.widgets = client, {}

    def hear(self, message):
        content = message["content"]
        assert message["msg_type"] != "error", content
        if message["msg_type"] in ("comm_open", "comm_msg"):
            self.widgets.setdefault(content["comm_id"], {}).update(content["data"].get("state", {}))

    def run(self, lesson, *phrases):
        """The lesson's first cell, and each that has one of these phrases."""
        first, *rest = code_of(lesson, solutions=False)
        for cell in [first, *(cell for cell in rest if any(p in cell for p in phrases))]:
            self.client.execute_interactive(cell, output_hook=self.hear, timeout=400)

    def send(self, widget, **data):
        """To the newest widget that has this description or model."""
        *_, comm = (
            c
            for c, s in self.widgets.items()
            if widget in (s.get("description"), s.get("_model_name"))
        )
        content = {"comm_id": comm, "data": data}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", content))

    def choose(self, widget, index):
        self.send(widget, method="update", state={"index": index})

    def click(self, button):
        self.send(button, method="custom", content={"event": "click"})

    def wait_for(self, text):
        """The widget's screen, once it has this on it."""
        while True:
            *_, screen = (s for s in self.widgets.values() if s.get("_model_name") == "HTMLModel")
            if text in screen["value"]:
                return screen["value"]
            self.hear(self.client.get_iopub_msg(timeout=90))


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    manager = KernelManager(config=kernel_config())
    manager.start_kernel(cwd=str(tmp_path_factory.mktemp("kernel")))
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=60)
    yield Kernel(client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_the_batch_and_precision_widgets(kernel):
    kernel.run("06_dynamic_batching", "batch_panel")
    kernel.choose("batch size", 7)
    kernel.wait_for("FP32, batch 128:")
    kernel.choose("ToggleButtonsModel", 1)
    kernel.wait_for("FP16, batch 128:")

    kernel.run("11_precision", "precision_panel")
    kernel.choose("batch size", 0)
    kernel.choose("ToggleButtonsModel", 1)
    assert (", live" in kernel.wait_for("FP16 at batch 1:")) == available("gpu")


@pytest.mark.needs("progress")
def test_stop_ends_the_one_build_that_two_clicks_start(kernel):
    kernel.run("04_progress_monitor", "def profiles_for", "StopPanel")
    kernel.click("Start")
    kernel.click("Start")
    kernel.wait_for("Building engine")
    kernel.click("Stop")
    kernel.wait_for("after the button")
    check = "import threading; assert 'trtlab-build' not in str(threading.enumerate())"
    kernel.client.execute_interactive(check, output_hook=kernel.hear)
