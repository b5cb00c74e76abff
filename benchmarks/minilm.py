"""MiniLM's sentence embeddings in an FP16 engine, against ONNX Runtime's FP32.

    python -m benchmarks.minilm [model.onnx tokenizer.json]

The sentences are the lessons' own prose, joined in runs so that the long lengths are filled.
"""

import re
import sys
from pathlib import Path

import numpy as np

import trtlab
from trtlab.course.exercises.deploying import mean_pool, worst_cosine
from trtlab.course.workbook import shipped_notebook, source_of
from trtlab.study.digits import QUICK
from trtlab.study.minilm import download_minilm, tokenize


def passages() -> list[str]:
    cells = shipped_notebook("06_dynamic_batching")["cells"]
    prose = " ".join(source_of(cell) for cell in cells if cell["cell_type"] == "markdown")
    sentences = re.findall(r"[A-Z][^.?#*]{20,}[.?]", " ".join(prose.split()))
    return [" ".join(sentences[n : n + 8 - n % 8]) for n in range(32)]


def plan_for(model: Path) -> trtlab.Plan:
    profile = {spec.name: [(1, 8), (8, 64), (32, 128)] for spec in trtlab.describe(model).inputs}
    return trtlab.build(trtlab.to_fp16(model), profiles=[profile], settings=QUICK)


def main(model: Path, tokenizer: Path) -> None:
    reference = trtlab.Reference(model)
    with trtlab.Runner(plan_for(model)) as runner:
        print(runner.source)
        for batch in (1, 8, 32):
            for length in (16, 64, 128):
                feed = tokenize(tokenizer, passages()[:batch], length)
                outputs = [
                    run(feed)["last_hidden_state"].astype(np.float64) for run in (runner, reference)
                ]
                cosine = worst_cosine(*(mean_pool(y, feed["attention_mask"]) for y in outputs))
                print(f"{batch}x{length}: worst cosine {cosine:.6f}")


if __name__ == "__main__":
    main(*(map(Path, sys.argv[1:]) if sys.argv[1:] else download_minilm()))
