"""From a control's change to the new picture being ready to send."""

import statistics
import time

from benchmarks.common import median_ms
from trtlab.lessons.batching.figures import batch_panel
from trtlab.lessons.precision.figures import precision_panel
from trtlab.lessons.profiles.figures import routing_panel, waste_panel
from trtlab.lessons.profiles.traffic import profile_per_shape
from trtlab.lessons.running.figures import digit_panel
from trtlab.zoo.digit_engines import PRECISIONS
from trtlab.zoo.digit_sweeps import digit_runs

if __name__ == "__main__":
    runs = digit_runs(PRECISIONS)
    print(runs["fp32"].source)
    for make in (digit_panel, batch_panel, precision_panel):
        panel, times = make(runs), []
        for name in ("batch", "precision"):
            control = panel.controls[name]
            for _ in control.options:
                began = time.perf_counter()
                control.index = (control.index + 1) % len(control.options)
                times.append(1000 * (time.perf_counter() - began))
        print(
            f"{make.__name__}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms"
        )
    seen = [{"x": (1 + n % 64, 3, 32 + n, 32 + 2 * n)} for n in range(200)]
    makers = {
        "waste_panel": lambda: waste_panel(seen),
        "routing_panel": lambda: routing_panel({"each": profile_per_shape(seen)}, seen),
    }
    for name, maker in makers.items():
        print(f"{name}, made and drawn for 200 shapes: {median_ms(maker, 5):.0f} ms")
