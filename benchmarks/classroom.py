"""A class starts lesson 11 together, on one GPU and a shared engine cache that is prepared first.

python -m benchmarks.classroom [LEARNERS]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path

from trtlab.course.prebuild import run_lesson
from trtlab.course.syllabus import find_lesson

MEMORY = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]


def take_lesson() -> tuple[float, str | None]:
    """Return the seconds that the lesson took, and its error, if any."""
    began = time.perf_counter()
    error = run_lesson(find_lesson("11_precision"))
    return time.perf_counter() - began, error


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(count) as pool:
        os.environ |= {"TRTLAB_CACHE": cache, "TRTLAB_REQUIRE": "gpu,int8"}
        seconds, error = take_lesson()
        if error:
            sys.exit(f"The cache could not be prepared. {error}")
        print(f"the cache was prepared in {seconds:.0f} s", flush=True)
        log = Path(cache, "lesson-engines", "builds.log")
        prepared = log.read_text()
        learners, peak_mib = [pool.submit(take_lesson) for _ in range(count)], 0
        while wait(learners, timeout=0.5).not_done:
            peak_mib = max(peak_mib, int(subprocess.check_output(MEMORY)))
        builds = len(log.read_text().removeprefix(prepared).split())
    times, errors = zip(*(learner.result() for learner in learners), strict=True)
    print(f"{errors.count(None)} of {count} finished", *filter(None, errors))
    print(f"the slowest took {max(times):.0f} s, and the fastest {min(times):.0f} s")
    print(f"{builds} more builds; at most {peak_mib} MiB of GPU memory in all")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
