"""ONNX Runtime on the CPU: the answer that an engine is checked against."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import onnx
import onnxruntime

from trtlab.files.arrays import Array, Feed
from trtlab.files.errors import ModelError
from trtlab.graph.describe import TensorSpec, model_inputs
from trtlab.graph.feeds import (
    Inputs,
    batches,
    check_feed,
    count_samples,
    fill_batch,
    fixed_batch,
    name_inputs,
)
from trtlab.graph.load import ModelSource, copy_model, model_bytes

_STATUS_CODE = r"\[ONNXRuntimeError\] : \d+ : \w+ : "
_FAILED_CHECK = r"Status Message: \S+\.(?:h|cc):\d+ .*? was false\. "


def _plainly(error: Exception) -> str:
    """ONNX Runtime's message, without the place in its C++ source."""
    return re.sub(f"{_STATUS_CODE}|{_FAILED_CHECK}", "", str(error)).strip()


class Reference:
    """Runs a model as it is written. `also` names inner tensors to return beside the outputs."""

    source = "ONNX Runtime, CPU"

    def __init__(self, model: ModelSource, also: Sequence[str] = ()) -> None:
        model = copy_model(model)
        self.inputs = model_inputs(model)
        outputs = {value.name for value in model.graph.output}
        model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in also if n not in outputs)
        self._names = [value.name for value in model.graph.output]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Its fused INT8 kernels saturate on some processors, and then score below the graph.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                model_bytes(model), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(f"ONNX Runtime can't load the model: {_plainly(error)}") from None

    def __call__(self, inputs: Inputs) -> dict[str, Array]:
        feed = dict(check_feed(inputs, self.inputs))
        try:
            return dict(zip(self._names, self._session.run(self._names, feed), strict=True))
        except Exception as error:
            raise ModelError(
                f"ONNX Runtime can't run the model on this input: {_plainly(error)}"
            ) from None

    def run_all(self, samples: Inputs, batch_size: int = 50) -> dict[str, Array]:
        """The outputs for any number of samples."""
        return run_in_batches(self, self.inputs, samples, batch_size)


def run_in_batches(
    run: Callable[[Feed], dict[str, Array]],
    specs: Sequence[TensorSpec],
    samples: Inputs,
    batch_size: int,
) -> dict[str, Array]:
    """Run every sample, the short last batch too, and join the outputs along their first axis."""
    fixed = fixed_batch(specs)
    results = []
    for batch in batches(name_inputs(samples, specs), fixed or batch_size):
        count = count_samples(batch)
        outputs = run(fill_batch(batch, fixed) if fixed and count < fixed else batch)
        if fixed:
            outputs = {n: y[:count] if y.shape[:1] == (fixed,) else y for n, y in outputs.items()}
        results.append(outputs)
    return {name: np.concatenate([np.atleast_1d(r[name]) for r in results]) for name in results[0]}
