"""Checking arrays against a model's inputs, and cutting samples into batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from trtlab.files.arrays import Array, Feed, require_finite
from trtlab.files.errors import DataError, ShapeError
from trtlab.files.text import did_you_mean, listing, shape_text
from trtlab.graph.describe import TensorSpec

Inputs = Feed | Array
"""Arrays by name, or one bare array for a model with one input."""


def check_known(names: Iterable[str], specs: Sequence[TensorSpec]) -> None:
    known = [spec.name for spec in specs]
    for name in names:
        if name not in known:
            raise ShapeError(
                f"There is no input named {name!r}.{did_you_mean(str(name), known)} "
                f"The inputs are: {listing(map(str, specs))}."
            )


def check_shape(spec: TensorSpec, shape: Sequence[int]) -> None:
    """The rank must be the input's, and so must each fixed axis."""
    problem = f"{spec.name} is {shape_text(shape)}, but the model takes {shape_text(spec.shape)}"
    if len(shape) != len(spec.shape):
        raise ShapeError(f"{problem}: {len(spec.shape)} axes, not {len(shape)}. Reshape it.")
    for axis, (size, fixed) in enumerate(zip(shape, spec.shape, strict=True)):
        if isinstance(fixed, int) and size != fixed:
            raise ShapeError(
                f"{problem}: axis {axis} is fixed at {fixed}. "
                "Use that size, or export the model with the axis dynamic."
            )


def name_inputs(inputs: Inputs, specs: Sequence[TensorSpec]) -> Feed:
    """One NumPy array for every input and for nothing else."""
    if not isinstance(inputs, Mapping):
        if len(specs) != 1:
            raise ShapeError(f"Give one array for each input, by name: {listing(map(str, specs))}.")
        inputs = {specs[0].name: inputs}
    check_known(inputs, specs)
    for spec in specs:
        if spec.name not in inputs:
            raise ShapeError(
                f"Input {spec.name} is missing. The inputs are: {listing(map(str, specs))}."
            )
        if not isinstance(inputs[spec.name], np.ndarray):
            raise ShapeError(
                f"{spec.name} is a {type(inputs[spec.name]).__name__}, not a NumPy array. "
                f"Pass np.asarray(values, dtype=np.{spec.dtype})."
            )
    return inputs


def check_feed(inputs: Inputs, specs: Sequence[TensorSpec]) -> Feed:
    """The inputs by name, once their names, types and shapes have been found right."""
    feed = name_inputs(inputs, specs)
    for spec in specs:
        array = feed[spec.name]
        if array.dtype.name != spec.dtype:
            raise ShapeError(
                f"{spec.name} is {array.dtype}, but the model takes {spec.dtype}. "
                f"Convert it with .astype(np.{spec.dtype})."
            )
        check_shape(spec, array.shape)
    return feed


def count_samples(samples: Feed) -> int:
    counts = {name: len(array) if array.ndim else 0 for name, array in samples.items()}
    if len(set(counts.values())) > 1:
        raise DataError(f"Every input needs the same number of samples, but they have {counts}.")
    if not any(counts.values()):
        raise DataError("There are no samples. They go along the first axis of each array.")
    return next(iter(counts.values()))


def fit_samples(arrays: Inputs, specs: Sequence[TensorSpec]) -> Feed:
    """Samples from a file or a learner, in the types and ranks that the model takes."""
    if isinstance(arrays, Mapping) and len(arrays) == len(specs) == 1:
        (arrays,) = arrays.values()
    elif isinstance(arrays, Mapping) and "" in arrays:
        raise DataError(f"Give an .npz with one array for each input: {listing(map(str, specs))}.")
    named = name_inputs(arrays, specs)
    count_samples(named)
    return {spec.name: _fit(named[spec.name], spec) for spec in specs}


def _fit(array: Array, spec: TensorSpec) -> Array:
    require_finite(array, spec.name)
    wanted = np.dtype(spec.dtype)
    if (array.dtype.kind == "f") != (wanted.kind == "f"):
        raise DataError(
            f"The data for {spec.name} is {array.dtype}, but the model takes {wanted}. Prepare it "
            "as the model's training data was (pixels are often divided by 255), then save it."
        )
    with np.errstate(over="ignore"):
        converted = array.astype(wanted, copy=False)
    if not (np.isfinite(converted) if wanted.kind == "f" else converted == array).all():
        raise DataError(f"The data for {spec.name} has values that {wanted} can't hold.")
    sizes = [size for size in spec.shape[1:] if isinstance(size, int)]
    fixed = len(sizes) == len(spec.shape) - 1
    if fixed and [n for n in array.shape[1:] if n != 1] == [n for n in sizes if n != 1]:
        converted = converted.reshape(len(array), *sizes)  # only axes of size 1 come or go
    check_shape(TensorSpec(spec.name, spec.dtype, ("samples", *spec.shape[1:])), converted.shape)
    return converted


def fixed_batch(specs: Sequence[TensorSpec]) -> int | None:
    """The batch size that a model is frozen at, if it is."""
    return next((s.shape[0] for s in specs if s.shape and isinstance(s.shape[0], int)), None)


def batches(samples: Feed, size: int) -> Iterator[Feed]:
    """Consecutive batches; the last may be short."""
    if size < 1:
        raise DataError(f"A batch needs at least one sample, not {size}.")
    for start in range(0, count_samples(samples), size):
        yield {name: array[start : start + size] for name, array in samples.items()}


def fill_batch(batch: Feed, size: int) -> Feed:
    """A short batch with its own samples repeated, for a model that takes exactly `size`."""
    return {name: array[np.arange(size) % len(array)] for name, array in batch.items()}


def random_feed(
    specs: Sequence[TensorSpec], shapes: Mapping[str, Sequence[int]], seed: int = 0
) -> Feed:
    """Floats in [0, 1). Integers are 0 or 1, which is a valid index, mask or token type."""
    random = np.random.default_rng(seed)
    feed = {}
    for spec in specs:
        values = np.asarray(random.random(tuple(shapes[spec.name])))
        floating = "float" in spec.dtype
        feed[spec.name] = np.asarray(values if floating else values < 0.9).astype(spec.dtype)
    return feed
