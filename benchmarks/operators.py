"""Every graph pass on every one of ONNX's own operator test models. It needs no GPU.

    python -m benchmarks.operators [PART_OF_A_NAME]

A pass must give a valid model whose results are within its tolerance, or raise a TrtlabError. Each
model is tried as it comes, with all but its first input as weights, and with a dynamic first axis.
"""

import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import trtlab
from trtlab.graph.load import copy_model

Feed = dict[str, np.ndarray]
PASSES: dict[str, tuple[Callable[[onnx.ModelProto, Feed], onnx.ModelProto], float]] = {
    "to_fp16": (lambda m, _: trtlab.to_fp16(m), 0.01),
    "to_fp16, samples": (lambda m, x: trtlab.to_fp16(m, samples=x), 0.01),
    "calibrate": (lambda m, x: (trtlab.calibrate(m, x), m)[1], 0),
    "to_qdq": (lambda m, x: trtlab.to_qdq(m, trtlab.calibrate(m, x, "minmax").ranges), 0.05),
    "fix_batch": (
        lambda m, x: trtlab.fix_batch(m, next((len(v) for v in x.values() if v.ndim), 1)),
        1e-6,
    ),
    "fix_batch(7)": (lambda m, _: trtlab.fix_batch(m, 7), np.inf),
    "free_batch": (lambda m, _: trtlab.free_batch(m), 1e-6),
}
RANDOM = ("bernoulli", "training_dropout", "random")


def forms(model: onnx.ModelProto, values: list) -> Iterator[tuple[str, onnx.ModelProto, Feed]]:
    values = [
        onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values
    ]
    names = [value.name for value in model.graph.input]
    feed = {n: np.asarray(v) if np.isscalar(v) else v for n, v in zip(names, values, strict=True)}
    if not all(isinstance(value, np.ndarray) for value in feed.values()):
        feed = {}
    yield "", model, feed
    if len(feed) > 1:
        model = copy_model(model)
        model.graph.initializer.extend(onnx.numpy_helper.from_array(feed[n], n) for n in names[1:])
        del model.graph.input[1:]
        feed = {names[0]: feed[names[0]]}
        yield " with weights", model, feed
    if feed and model.graph.input[0].type.tensor_type.shape.dim:
        model = copy_model(model)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
        yield " made dynamic", model, feed


def error(got: object, expected: object) -> float:
    """Relative, with NaN and infinity having to be where they were."""
    if isinstance(expected, list):
        return max(map(error, got, expected), default=0)
    if expected is None or expected.dtype.kind in "OU" or got.shape != expected.shape:
        return 0 if np.array_equal(got, expected) else np.inf
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return np.inf
    difference = np.linalg.norm(got[finite] - expected[finite])
    return float(
        np.nan_to_num(difference / max(np.linalg.norm(expected[finite]), 1e-30), nan=np.inf)
    )


def outcome(name: str, model: onnx.ModelProto, feed: Feed, expected: Feed | None) -> str:
    convert, tolerance = PASSES[name]
    try:
        result = convert(model, feed)
    except trtlab.TrtlabError:
        return "a message"
    except Exception as fault:
        return f"TRACEBACK: {fault!r}"
    try:
        onnx.checker.check_model(result, full_check=True)
        if expected is None or tolerance == np.inf:
            return "valid, not run"
        got = trtlab.Reference(result)(feed)
    except Exception as fault:
        return f"INVALID: {fault}"
    worst = max(error(got[output], values) for output, values in expected.items())
    return "within tolerance" if worst <= tolerance else f"OUT OF TOLERANCE: {worst:.3g}"


def main(part: str = "") -> int:
    warnings.simplefilter("ignore")
    cases = [case for case in collect_testcases(None) if part in case.name]
    tally: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for form, model, feed in forms(case.model, list(case.data_sets[0][0])):
            try:
                onnx.checker.check_model(model, full_check=True)
            except Exception:
                continue
            try:
                expected = (
                    None if any(w in case.name for w in RANDOM) else trtlab.Reference(model)(feed)
                )
            except trtlab.TrtlabError:
                expected = None
            for name in PASSES:
                kind, _, detail = outcome(name, model, feed, expected).partition(": ")
                tally[name][kind] += 1
                if kind.isupper():
                    print(f"{kind}: {name} on {case.name}{form}: {detail[:200]!r}", flush=True)
    print(f"{len(cases):,} models of ONNX {onnx.__version__}")
    for name, counts in tally.items():
        print(f"{name}: {dict(counts)}")
    return any(kind.isupper() for counts in tally.values() for kind in counts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
