"""ResNet-18 through our FP16 and Q/DQ conversions, against PyTorch. See resnet_pytorch.py.

    python -m benchmarks.resnet resnet18.onnx pytorch.json

Both sides are timed alike: inputs on the GPU, and a wall clock around one call and its wait.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import trtlab
from benchmarks.common import median_ms
from trtlab.engine.cuda_graph import CudaGraph
from trtlab.engine.runtime import engine_layers
from trtlab.measure.comparison import relative_error
from trtlab.study.digits import QUICK

IMAGES = np.random.default_rng(0).random((128, 3, 224, 224), np.float32)


def plan_for(model: str, precision: str, batch: int) -> trtlab.Plan:
    if precision == "fp16":
        graph = trtlab.to_fp16(model)
    else:
        graph = trtlab.to_qdq(model, trtlab.calibrate(model, IMAGES[:8], "minmax").ranges)
    return trtlab.build(graph, {"image": IMAGES[:batch].shape}, settings=QUICK)


def call_ms(model: str, precision: str, batch: int) -> float:
    plan = plan_for(model, precision, batch)
    with trtlab.Runner(plan) as runner, runner.staged(IMAGES[:batch]):
        error = relative_error(
            runner(IMAGES[:batch])["logits"][:1], trtlab.Reference(model)(IMAGES[:1])["logits"]
        )
        graph = CudaGraph(runner.stream, runner.compute)
        ms = median_ms(lambda: (graph.launch(), runner.stream.synchronize()), 200, 50)
        graph.free()
    kinds = Counter(f"{layer.reads} to {layer.writes}" for layer in engine_layers(plan))
    print(
        f"{runner.source}: {precision}, batch {batch}: {ms:.3f} ms, error {error:.2g}; "
        f"layers {dict(kinds)}"
    )
    return ms


def main(model: str, baseline: str) -> None:
    one, many, int8 = (
        call_ms(model, *case) for case in (("fp16", 1), ("fp16", 128), ("int8", 128))
    )
    pytorch = json.loads(Path(baseline).read_text())
    print(f"PyTorch: {pytorch}")
    print(
        f"FP16 against PyTorch: {pytorch['1'] / one:.2f}x at batch 1, "
        f"{pytorch['128'] / many:.2f}x at 128"
    )
    print(f"INT8 against FP16: {many / int8:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
