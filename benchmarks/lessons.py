"""Each lesson's time and peak memory, with its solutions, on a cold engine cache (Linux).

python -m benchmarks.lessons [LESSON ...]
"""

import os
import sys
import tempfile
import time

from trtlab.course.prebuild import code_of, execute
from trtlab.course.syllabus import LESSONS

PEAK = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)"


def measure(name: str) -> tuple[float, int]:
    began = time.perf_counter()
    notebook = execute([*code_of(name, solutions=True), PEAK])
    return time.perf_counter() - began, int(notebook.cells[-1].outputs[0].text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRTLAB_CACHE"] = scratch
        results = {name: measure(name) for name in sys.argv[1:] or [x.name for x in LESSONS]}
    for lesson, (seconds, mib) in results.items():
        print(f"{lesson}: {seconds:.0f} s, {mib} MiB")
    print(
        f"total {sum(s for s, _ in results.values()):.0f} s; largest "
        f"{max(m for _, m in results.values())} MiB"
    )
