"""Accuracy and GPU compute of each precision, on MNIST's 10,000 test digits.

python -m benchmarks.precision MNIST_FOLDER mnist-8.onnx
"""

import sys

import trtlab
from trtlab.measure.accuracy import score
from trtlab.zoo.digit_data import find_digits
from trtlab.zoo.digit_engines import PRECISIONS, QUICK, digit_plan


def main(folder: str, other_model: str) -> None:
    digits, fp32_ms = find_digits([folder]), {}
    for precision in PRECISIONS:
        with trtlab.Runner(digit_plan(precision)) as runner:
            result = score(runner.run_all(digits.images, 500)["logits"], digits.labels)
            line = f"{precision}: {result}"
            for batch in (1, 256, 1024):
                timing = trtlab.bench(
                    runner, digits.images[:batch], duration_s=0.5, transfers=False
                )
                ms = timing.summary("compute").median
                line += f"; batch {batch}: {ms:.4f} ms, {fp32_ms.setdefault(batch, ms) / ms:.2f}x"
        print(line)
    int8 = trtlab.to_qdq(other_model, trtlab.calibrate(other_model, digits.images[:500]).ranges)
    for label, plan in (
        ("fp32", trtlab.build(other_model)),
        ("int8", trtlab.build(int8, settings=QUICK)),
    ):
        with trtlab.Runner(plan) as runner:
            (logits,) = runner.run_all(digits.images).values()
        print(f"the other model, {label}: {score(logits, digits.labels)}")
    print(runner.source)


if __name__ == "__main__":
    main(*sys.argv[1:])
