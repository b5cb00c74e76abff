"""Eight kernels start lesson 11 together, on one GPU and one cold engine cache."""

import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from trtlab.course.prebuild import run_lesson
from trtlab.course.syllabus import find_lesson

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(8) as pool:
        os.environ |= {"TRTLAB_CACHE": cache, "TRTLAB_REQUIRE": "gpu,int8"}
        began = time.perf_counter()
        errors = list(pool.map(run_lesson, [find_lesson("11_precision")] * 8))
        builds = Counter(Path(cache, "engines", "builds.log").read_text().split())
    print(
        f"{errors.count(None)} of 8 passed in {time.perf_counter() - began:.0f} s",
        *filter(None, errors),
    )
    print(f"{len(builds)} engines, and {builds.total()} builds")
