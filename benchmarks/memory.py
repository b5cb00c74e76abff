"""The time and peak memory of `calibrate` and `report` on ResNet-18, as the samples grow (Linux).

    python -m benchmarks.memory MODELS PHOTOS

MODELS is export.py's folder. PHOTOS has pictures and a labels.csv; it is used once and ten times.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(label: str, *words: str) -> None:
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, "-m", "trtlab", *words], **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    print(
        f"{label}: {seconds:.0f} s, {usage.ru_maxrss / 1024:,.0f} MiB, status {status}", flush=True
    )


def main(models: str, photos: str) -> None:
    with Path(photos, "labels.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["TRTLAB_CACHE"] = f"{scratch}/.cache"
            lines = ["file,label"]
            for n, row in enumerate(rows * times):
                Path(scratch, f"{n}.jpg").symlink_to(Path(photos, row["file"]).resolve())
                lines.append(f"{n}.jpg,{row['label']}")
            Path(scratch, "labels.csv").write_text("\n".join(lines), encoding="utf-8")
            flags = [
                f"--onnx={models}/resnet18.onnx",
                f"--data={scratch}",
                f"--output={scratch}/out",
            ]
            flags += ["--mean=0.485,0.456,0.406", "--std=0.229,0.224,0.225"]
            measure(f"calibrate, {len(rows) * times:,} pictures", "calibrate", *flags)
            flags += [f"--labels={scratch}/labels.csv", "--shapes=image:128x3x224x224"]
            flags += ["--maxError=0.1", "--maxTop1Drop=1"]
            measure(f"report, {len(rows) * times:,} pictures", "report", *flags)


if __name__ == "__main__":
    main(*sys.argv[1:])
