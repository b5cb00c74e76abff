"""How long `import trtlab` and `trtlab --help` take, with Python's own start-up."""

import functools
import subprocess
import sys

from benchmarks.common import median_ms

if __name__ == "__main__":
    for words in (["-c", "pass"], ["-c", "import trtlab"], ["-m", "trtlab", "--help"]):
        run = functools.partial(
            subprocess.run, [sys.executable, *words], check=True, capture_output=True
        )
        print(f"python {' '.join(words)}: {median_ms(run, 15, 1):.0f} ms")
