"""For `make lab`: install the gpu extra where nvidia-smi finds a GPU. It never stops the lab."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

FAILED = Path(sys.prefix, "gpu-extra-failed.log")


def has_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    return bool(program) and b"GPU" in subprocess.run([program, "-L"], capture_output=True).stdout


def explain(log: str) -> str:
    toolkit = any(sign in log for sign in ("cuda.h", "nvcc", "CUDA_ROOT"))
    why = "pycuda needs a CUDA toolkit and a C++ compiler" if toolkit else "pip failed"
    last_lines = "".join(f"    {line}\n" for line in log.strip().splitlines()[-5:])
    return (
        f"The GPU packages were not installed: {why}.\n{last_lines}"
        "The workbook will open, and show recordings where it needs the GPU.\n"
        "conda has a ready-built pycuda:\n"
        "    conda env create -f environment.yml && conda activate trtlab && trtlab start\n"
        f"To try pip again, delete {FAILED}, which holds its whole output."
    )


def main() -> None:
    if not has_gpu() or all(map(importlib.util.find_spec, ("tensorrt", "pycuda", "cuda"))):
        return
    if not FAILED.exists():
        print("Found a GPU. Installing TensorRT and pycuda, a few GB...", flush=True)
        command = [sys.executable, "-m", "pip", "install", "-e", ".[gpu]"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode == 0:
            return
        FAILED.write_bytes(done.stdout)
    print(explain(FAILED.read_bytes().decode(errors="replace")))


if __name__ == "__main__":
    main()
