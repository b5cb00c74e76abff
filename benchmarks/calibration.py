"""Our calibration against TensorRT's ranges and ONNX Runtime's speed. It needs no GPU.

    python -m benchmarks.calibration MNIST_FOLDER mnist-8.onnx MINMAX.cache ENTROPY.cache

The caches are TensorRT's own, for the first 500 test digits.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnxruntime.quantization import CalibrationMethod, create_calibrator

import trtlab
from benchmarks.common import median_ms
from trtlab.quant.cache import cache_from_ranges, parse_cache
from trtlab.views.ranges import cache_chart
from trtlab.zoo.digit_data import find_digits


def with_onnx_runtime(model: str, images: np.ndarray) -> None:
    name = trtlab.describe(model).inputs[0].name
    feeds = ({name: image[None]} for image in images)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        calibrator = create_calibrator(
            model,
            augmented_model_path=str(Path(folder, "augmented.onnx")),
            calibrate_method=CalibrationMethod.Entropy,
            extra_options={"num_bins": 2048, "num_quantized_bins": 128},
        )
        calibrator.collect_data(SimpleNamespace(get_next=lambda: next(feeds, None)))
        calibrator.compute_data()


def main(folder: str, model: str, *caches: str) -> None:
    images = find_digits([folder]).images[:500]
    for method, path in zip(("minmax", "entropy"), caches, strict=True):
        theirs = trtlab.read_cache(path).ranges
        ours = trtlab.calibrate(model, images, method).ranges
        print(method, ", ".join(f"{name} {r / theirs[name] - 1:+.3%}" for name, r in ours.items()))
    ours_ms = median_ms(lambda: trtlab.calibrate(model, images), 3)
    theirs_ms = median_ms(lambda: with_onnx_runtime(model, images), 3)
    print(
        f"entropy: ours {ours_ms:.0f} ms, ONNX Runtime's {theirs_ms:.0f} ms: "
        f"{theirs_ms / ours_ms:.1f}x"
    )
    values = np.random.default_rng(0).lognormal(1, 1, 45_200)
    data = cache_from_ranges(
        {f"{'/block' * 10}/conv_{n}": v for n, v in enumerate(values)}
    ).to_bytes()
    print(
        f"{len(values):,} tensors in {len(data):,} bytes: "
        f"{median_ms(lambda: parse_cache(data).ranges, 5):.0f} ms to decode"
    )
    print(
        f"and {median_ms(lambda: cache_chart('', {'': parse_cache(data).ranges}), 3):.0f} "
        "ms to decode and chart"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
