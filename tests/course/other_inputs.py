"""A second opinion on what a function does, which shares no case or comparison with the checkers.

For each exercise, `trial(rng, function)` draws inputs that the task allows, and returns what the
function made of them.
"""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
from onnx import helper

import trtlab
from trtlab.engine.editions import network_flags
from trtlab.engine.log import logger
from trtlab.engine.parse import parse
from trtlab.zoo.sketches import Sketch, make_model, pass_through


def whole(rng, low, high):
    return int(rng.integers(low, high + 1))


def pick(rng, *options):
    return options[rng.integers(len(options))]


def dims(rng, axes, most=5):
    return tuple(rng.integers(1, most + 1, axes).tolist())


def normal(rng, shape):
    return rng.normal(size=shape) * 10.0 ** whole(rng, -1, 3)


def word(rng, letters="abcxyz019_"):
    return "".join(rng.choice(list(letters), whole(rng, 1, 6)))


def alike(rng, count, make, axes=None):
    shape = dims(rng, axes or whole(rng, 1, 3))
    return [make(rng, shape) for _ in range(count)]


def small(rng, shape):
    return rng.integers(-2, 3, shape).astype(float)


def frozen(rng):
    def tensors():
        shapes = [[pick(rng, 1, 3, "n", None) for _ in range(2)] for _ in range(whole(rng, 1, 3))]
        return [helper.make_tensor_value_info(word(rng), 1, shape) for shape in shapes]

    return [helper.make_model(helper.make_graph([], "g", tensors(), tensors()))]


def is_intact(rng):
    data = rng.bytes(whole(rng, 0, 50))
    return pick(rng, data, data[1:], data + b"x"), {"sha256": hashlib.sha256(data).hexdigest()}


def depth(rng):
    parents = {f"p{n}": pick(rng, None, *(f"p{m}" for m in range(n))) for n in range(7)}
    return pick(rng, *parents), parents


def time_in_phases(rng):
    def run(free):
        inner = run(free[1:]) if free[1:] and rng.random() < 0.5 else []
        return [("start", free[0]), *inner, ("finish", free[0])]

    calls = [call for _ in range(3) for call in run(rng.permutation(list("abc")).tolist())]
    return [[(t, *call) for t, call in zip(np.cumsum(rng.random(99)), calls, strict=False)]]


def median_compute_ms(rng):
    def line(title):
        words = ("min", "max", "mean", "median", "percentile(90%)")
        return f"[I] {title}: " + ", ".join(f"{w} = {rng.random() * 20:.5f} ms" for w in words)

    titles = ("Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency")
    return ["\n".join([*map(line, titles), "[I] Total GPU Compute Time: 2.2 s"])]


def fits(rng):
    low = np.array(dims(rng, whole(rng, 1, 3)))
    shapes = low + rng.integers(-1, 4, low.size), low, low + rng.integers(0, 4, low.size)
    return [tuple(shape.tolist()) for shape in shapes]


def to_int8(rng):
    halves = rng.integers(-280, 280, dims(rng, 2)) / 2
    return pick(rng, (halves, 127.0), (normal(rng, 9), rng.random() * 9))


def int8_dot(rng):
    vectors = rng.integers(-128, 128, (2, whole(rng, 1, 99)), np.int8)
    return *vectors, rng.random(), rng.random()


def split_line(rng):
    return [
        f"{word(rng, 'ab: ')}x{word(rng, 'ab: ')}: {rng.bytes(4).hex()}{word(rng, ' ' + chr(10))}"
    ]


def percentile_range(rng):
    counts = rng.integers(0, pick(rng, 4, 999), whole(rng, 1, 9))
    counts[whole(rng, 0, counts.size - 1)] += 1
    return counts, np.linspace(0, 3, counts.size + 1), pick(rng, 50, 100, rng.random() * 100)


def divergence(rng):
    p = np.append(rng.integers(0, 5, 6), 3).astype(float)
    return p, rng.integers(0, 5, 7) + (p > 0) * 1.0


def overflowing(rng):
    peaks = [1.0, 65503.5, 65504, 65504.5, 66000, 1e7]
    return [{word(rng): rng.choice(peaks, 2) * rng.choice([-1, 1], 2) for _ in range(3)}]


def is_close(rng):
    got, expected = alike(rng, 2, small)
    got = pick(rng, got, got, got, got[:1], got[None], got + np.nan, np.stack([got, got]))
    got, expected = pick(rng, *[(got, expected)] * 6, (got[:0], expected[:0]))
    return got, expected, whole(rng, 0, 4)


def first_to_part(rng):
    runs = [{name: small(rng, 2) for name in rng.permutation(list("abcd"))[:3]} for _ in "ab"]
    return *runs, whole(rng, 0, 3)


def recommend(rng):
    rows = [(f"p{n}", whole(rng, 1, 9), whole(rng, 1, 9), whole(rng, 0, 4)) for n in range(4)]
    return rows, whole(rng, 1, 9), whole(rng, 0, 4)


def mean_pool(rng):
    tokens = normal(rng, dims(rng, 3))
    mask = rng.integers(0, 2, tokens.shape[:2])
    mask[:, 0] = 1
    return tokens, mask


ARGUMENTS = {
    "best_digits": lambda rng: [normal(rng, dims(rng, 2))],
    "prepare": lambda rng: [rng.integers(0, 256, (28, 28), np.uint8)],
    "accuracy": lambda rng: rng.integers(0, 3, (2, whole(rng, 1, 20))),
    "buffer_bytes": lambda rng: (
        dims(rng, whole(rng, 0, 4)),
        pick(rng, "int8", "float16", "int64"),
    ),
    "largest_error": lambda rng: alike(rng, 2, normal),
    "percentile": lambda rng: (rng.random(whole(rng, 1, 200)).tolist(), whole(rng, 1, 100)),
    "samples_per_second": lambda rng: (whole(rng, 1, 512), rng.random() * 50),
    "best_batch": lambda rng: ({n: whole(rng, 1, 9) for n in dims(rng, 4, 64)}, whole(rng, 0, 9)),
    "cover": lambda rng: [list(map(tuple, rng.integers(1, 9, dims(rng, 2)).tolist()))],
    "choose": lambda rng: (whole(rng, 1, 12), [tuple(sorted(dims(rng, 3, 12))) for _ in "abc"]),
    "worst_error": lambda rng: (rng.uniform(1, 9), rng.uniform(1, 9)),
    "channel_scales": lambda rng: [normal(rng, dims(rng, 4))],
    "max_range": lambda rng: [f"{whole(rng, 0, 2 ** whole(rng, 1, 30)):x}"],
    "cache_line": lambda rng: (word(rng), rng.uniform(0.01, 99)),
    "unusable": lambda rng: [
        {word(rng): pick(rng, 0.0, np.inf, np.nan, *normal(rng, 3)) for _ in range(4)}
    ],
    "minmax_range": lambda rng: [alike(rng, whole(rng, 1, 4), normal)],
    "top_k": lambda rng: (normal(rng, (9, 6)), rng.integers(0, 6, 9), whole(rng, 1, 6)),
    "fair_score": lambda rng: (rng.random(30) < 0.6, *dims(rng, 3)),
    "int8_bound": lambda rng: (normal(rng, dims(rng, 2)), rng.uniform(0.1, 9)),
    "worst_cosine": lambda rng: alike(rng, 2, normal, axes=2),
}


def chain(rng, *operators):
    net, last = Sketch(), "x"
    for _ in range(whole(rng, 1, 5)):
        last = net.add(pick(rng, *operators), last)
    return make_model(net.nodes, {"x": ("float32", [2])}, {last: ("float32", [2])})


def count_layers(rng, function):
    parsed = parse(chain(rng, "Relu", "Exp", "Identity"))
    return function(parsed.network)


def refused_operators(rng, function):
    trt = trtlab.tensorrt()
    builder = trt.Builder(logger())
    network = builder.create_network(network_flags())
    return function(trt.OnnxParser(network, logger()), chain(rng, "Relu", "Foo", "Bar"))


def limit_workspace(rng, function):
    trt = trtlab.tensorrt()
    builder = trt.Builder(logger())
    function(config := builder.create_builder_config(), whole(rng, 1, 2000))
    return config.get_memory_pool_limit(trt.MemoryPoolType.WORKSPACE)


def save_plan(rng, function):
    parsed = parse(pass_through([pick(rng, 3, "rows")]))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "p")).write_bytes(b"yesterday")
        config = parsed.builder.create_builder_config()
        return function(parsed.builder, parsed.network, config, path), path.read_bytes()[:4]


def stop_after(rng, function):
    monitor = function(whole(rng, 0, 6))
    monitor.phase_start("all", None, 9)
    return next((n for n in range(9) if not monitor.step_complete("all", n)), None)


def add_profile(rng, function):
    builder = trtlab.tensorrt().Builder(logger())
    config = builder.create_builder_config()
    profile = function(builder, config, *sorted(dims(rng, 2, 50)))
    return str(profile.get_shape("image")), config.num_optimization_profiles


def add_profiles(rng, function):
    class Config:
        def add_optimization_profile(self, profile):
            added.append(str(profile.get_shape("x")))

    added, builder = [], trtlab.tensorrt().Builder(logger())
    function(builder, Config(), [dims(rng, 2, 2) for _ in range(4)])
    return sorted(added)


def trial_of(found):
    name = found.model_answer.__name__
    own = ARGUMENTS.get(name) or globals()[name]
    return own if found.needs else lambda rng, function: function(*own(rng))


def equal(a, b):
    if isinstance(b, dict):
        return isinstance(a, dict) and a.keys() == b.keys() and all(equal(a[k], b[k]) for k in b)
    if isinstance(b, list | tuple):
        return isinstance(a, list | tuple) and len(a) == len(b) and all(map(equal, a, b))
    if isinstance(b, float | np.ndarray):
        a, b = np.asarray(a), np.asarray(b)
        typed = a.dtype == b.dtype if b.dtype in (np.int8, np.float32) else a.dtype.kind in "biuf"
        return typed and a.shape == b.shape and np.allclose(a, b, rtol=1e-6, atol=1e-12)
    return isinstance(a, str | bytes | int | float | np.generic | None) and a == b
