"""A second right answer to each exercise: another style, other containers, the last of a tie."""

import hashlib
import math
import re
import struct
from collections import Counter, defaultdict, deque
from fractions import Fraction
from itertools import accumulate

import numpy as np

from trtlab.course.workbench import cuda, trt


def best_digits(logits):
    return [row.index(max(row)) for row in logits.tolist()]


def prepare(picture):
    picture = picture.astype("f4")
    picture *= 1 / 255
    return picture[None, None]


def accuracy(guesses, labels):
    return Fraction(len(labels) - int(np.count_nonzero(guesses - labels)), len(labels))


def count_layers(network):
    counts = Counter(dict.fromkeys(trt.LayerType.__members__, 0))
    counts.update(str(network[n].type).split(".")[-1] for n in range(len(network)))
    return counts


def frozen(model):
    for tensors in (model.graph.input, model.graph.output):
        yield from (t.name for t in tensors if t.type.tensor_type.shape.dim[0].dim_value > 0)


def refused_operators(parser, model):
    if parser.parse(model.SerializeToString()):
        return ()
    return {model.graph.node[parser.get_error(n).node()].op_type for n in range(parser.num_errors)}


def limit_workspace(config, mib):
    config.set_memory_pool_limit(pool=trt.MemoryPoolType.WORKSPACE, pool_size=mib << 20)
    return config


def buffer_bytes(shape, dtype):
    return np.int64(np.empty(shape, dtype).nbytes)


def infer(context, stream, host, device):
    cuda.memcpy_htod(device["image"], host["image"])
    context.execute_async_v3(stream.handle)
    stream.synchronize()
    cuda.memcpy_dtoh(host["logits"], device["logits"])
    return host["logits"]


def largest_error(got, expected):
    got -= expected
    return np.float32(max(got.max(), -got.min()))


def save_plan(builder, network, config, path):
    plan = builder.build_serialized_network(network, config)
    if plan is not None:
        with path.with_suffix(".new").open("wb") as file:
            file.write(plan)
        path.with_suffix(".new").replace(path)
    return np.bool_(plan is not None)


def load_engine(runtime, path):
    class Refused(ValueError):
        pass

    with path.open("rb") as file:
        if (engine := runtime.deserialize_cuda_engine(file.read())) is not None:
            return engine
    raise Refused


def is_intact(data, origin):
    return int(hashlib.new("sha256", data).digest() == bytes.fromhex(origin["sha256"]))


def depth(phase, parents):
    chain = []
    while phase := parents.pop(phase):
        chain.append(phase)
    return np.int32(len(chain))


def time_in_phases(events):
    totals, stack = defaultdict(float), []
    for seconds, kind, name in events:
        if kind == "start":
            stack.append(seconds)
        else:
            totals[name] += seconds - stack.pop()
    return totals


def stop_after(steps):
    class Countdown(trt.IProgressMonitor):
        def __init__(self):
            trt.IProgressMonitor.__init__(self)
            self.left = iter(range(steps))

        def phase_start(self, *_):
            pass

        phase_finish = phase_start

        def step_complete(self, *_):
            return next(self.left, None) is not None

    return Countdown()


def gpu_ms(context, stream, runs):
    marks = [cuda.Event() for _ in range(runs + 1)]
    marks[0].record(stream)
    for mark in marks[1:]:
        context.execute_async_v3(stream.handle)
        mark.record(stream)
    stream.synchronize()
    return np.mean([marks[n].time_till(marks[n + 1]) for n in range(runs)])


def percentile(times, percent):
    return np.percentile(times, percent, method="inverted_cdf")


def samples_per_second(batch_size, ms_a_query):
    return np.array(batch_size / (ms_a_query * 1e-3))


def median_compute_ms(log):
    return np.float32(re.search(r"\] GPU Compute Time:.*median = ([\d.]+)", log)[1])


def add_profile(builder, config, usual, most):
    low, opt, high = ([rows, 1, 28, 28] for rows in (1, usual, most))
    (profile := builder.create_optimization_profile()).set_shape("image", low, opt, high)
    config.add_optimization_profile(profile)
    return profile


def fits(shape, low, high):
    return (np.clip(shape, low, high) == shape).all()


def best_batch(latency_ms, budget_ms):
    ranked = sorted((1000 * n / ms, n) for n, ms in latency_ms.items() if not ms > budget_ms)
    return np.int64(ranked[-1][1]) if ranked else None


def cover(shapes):
    return np.sort(shapes, axis=0)[[0, -1]]


def add_profiles(builder, config, shapes):
    for shape in sorted(set(shapes), reverse=True):
        profile = builder.create_optimization_profile()
        profile.set_shape("x", *[list(shape)] * 3)
        config.add_optimization_profile(profile)


def choose(batch, profiles):
    best, nearest = None, math.inf
    for index, (low, opt, high) in enumerate(profiles):
        if batch in range(low, high + 1) and (opt - batch) ** 2 <= nearest:
            best, nearest = index, (opt - batch) ** 2
    return best


def to_int8(x, max_range):
    steps = [round(min(max(v, -max_range), max_range) * 127 / max_range) for v in x.flat]
    return np.array(steps, "i1").reshape(x.shape)


def worst_error(largest, max_range):
    return np.max([min(largest, max_range / 254), largest - max_range])


def channel_scales(weights):
    return tuple(max(map(abs, one.flat)) / 127 for one in weights)


def int8_dot(a, b, scale_a, scale_b):
    return (a * scale_a) @ (b * scale_b)


def max_range(hex_scale):
    return np.uint32(int(hex_scale, 16)).view(np.float32) * 127


def cache_line(name, max_range):
    scale = np.float32(max_range) / np.float32(127)
    return np.str_(f"{name}: {struct.unpack('I', scale.tobytes())[0]:x}")


def split_line(line):
    return map(str.strip, line.rsplit(": ", 1))


def unusable(scales):
    return {name: 0 for name, v in scales.items() if not math.isfinite(v) or v <= 0}.keys()


def minmax_range(batches):
    return np.linalg.norm(np.concatenate(batches).ravel(), np.inf)


def percentile_range(counts, edges, percent):
    shares = accumulate(counts / counts.sum(), initial=0)
    return next(e for e, share in zip(edges, shares, strict=True) if share + 1e-12 >= percent / 100)


def divergence(p, q):
    pairs = zip(p / sum(p), q / sum(q), strict=True)
    return sum(a * (math.log(a) - math.log(b)) for a, b in pairs if a)


def ask_for_int8(builder, config, calibrator, batch):
    config.flags |= 1 << int(trt.BuilderFlag.INT8)
    config.int8_calibrator = calibrator
    profile = builder.create_optimization_profile()
    profile.set_shape("image", *[[batch, 1, 28, 28]] * 3)
    config.set_calibration_profile(profile)


def top_k(logits, labels, k):
    return np.mean([(row > row[n]).sum() < k for row, n in zip(logits, labels, strict=True)])


def overflowing(activations):
    return deque(name for name in activations if np.isinf(activations[name].astype("f2")).any())


def fair_score(right, batch_size, skip, batches):
    cut = np.split(right, range(batch_size, len(right), batch_size))
    return np.concatenate(cut[skip:][:batches]).mean(dtype=np.float32)


def int8_bound(weights, input_range):
    return max(np.full(len(weights), input_range / 254) @ abs(weights))


def is_close(got, expected, atol):
    return got.size and got.shape == expected.shape and np.allclose(got, expected, 0, atol)


def first_to_part(ours, theirs, atol):
    parted = [name for name in ours if abs(ours[name] - theirs.get(name, ours[name])).max() > atol]
    return parted[0] if parted else None


def recommend(rows, max_ms, max_error):
    for precision, batch, ms, error in sorted(rows, key=lambda row: -row[2] / row[1])[::-1]:
        if ms <= max_ms and error <= max_error:
            return [precision, batch]


def mean_pool(tokens, mask):
    return [t[kept == 1].mean(axis=0).tolist() for t, kept in zip(tokens, mask, strict=True)]


def worst_cosine(a, b):
    return min(u @ v / math.sqrt((u @ u) * (v @ v)) for u, v in zip(a, b, strict=True))
