"""The values inside a model, and histograms of them."""

from collections.abc import Callable, Iterable, Sequence

import onnx

from trtlab.files.arrays import Array, Feed
from trtlab.files.errors import DataError, ModelError
from trtlab.files.text import did_you_mean
from trtlab.graph.describe import model_inputs, tensor_specs
from trtlab.graph.feeds import Inputs, batches, fill_batch, fit_samples, fixed_batch, name_inputs
from trtlab.graph.load import ModelSource, load_model
from trtlab.graph.reference import Reference
from trtlab.quant.ranges import Histogram


def activation_names(model: onnx.ModelProto) -> list[str]:
    """The float tensors whose values depend on the input, in running order, inputs first."""
    specs = tensor_specs(model)
    varying = dict.fromkeys(spec.name for spec in model_inputs(model))
    for node in model.graph.node:
        if any(name in varying for name in node.input):
            varying |= dict.fromkeys(filter(None, node.output))
    return [n for n in varying if n not in specs or specs[n].dtype in ("float32", "undefined")]


def with_outputs(source: ModelSource, names: Sequence[str]) -> onnx.ModelProto:
    """A copy that also returns these inner tensors. TensorRT can no longer fuse them away."""
    model = onnx.shape_inference.infer_shapes(load_model(source))
    known = {value.name: value for value in model.graph.value_info}
    outputs = {value.name for value in model.graph.output}
    for name in names:
        if name not in known and name not in outputs:
            raise ModelError(f"The model computes no tensor {name!r}.{did_you_mean(name, known)}")
    model.graph.output.extend(known[name] for name in names if name not in outputs)
    return model


def _tap(source: ModelSource, names: Sequence[str] | None) -> Callable[[Feed], dict[str, Array]]:
    model = load_model(source)
    wanted = activation_names(model) if names is None else names
    inputs = {spec.name for spec in model_inputs(model)}
    reference = Reference(model, also=[name for name in wanted if name not in inputs])

    def run(feed: Feed) -> dict[str, Array]:
        values = {**feed, **reference(feed)}
        return {name: values[name] for name in wanted if values[name].dtype.kind == "f"}

    return run


def activations(
    source: ModelSource, inputs: Inputs, names: Sequence[str] | None = None
) -> dict[str, Array]:
    """Every activation for one batch, or those named, from ONNX Runtime."""
    model = load_model(source)
    return _tap(model, names)(name_inputs(inputs, model_inputs(model)))


def collect_histograms(
    source: ModelSource,
    samples: Inputs,
    batch_size: int = 50,
    names: Sequence[str] | None = None,
    track: Callable[[list[Feed]], Iterable[Feed]] = iter,
) -> dict[str, Histogram]:
    """Stream the samples through the model. Only one batch's activations exist at a time."""
    model = load_model(source)
    specs = model_inputs(model)
    fixed, run = fixed_batch(specs), _tap(model, names)
    histograms: dict[str, Histogram] = {}
    for batch in track(list(batches(fit_samples(samples, specs), fixed or batch_size))):
        _add(histograms, run(fill_batch(batch, fixed) if fixed else batch))
    return histograms


def _add(histograms: dict[str, Histogram], values: dict[str, Array]) -> None:
    for name, array in values.items():
        if name not in histograms:
            histograms[name] = Histogram()
        try:
            histograms[name].add(array)
        except DataError as error:
            raise DataError(f"The model computes {name} from these samples. {error}") from None
