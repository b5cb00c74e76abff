"""From an ONNX model to a TensorRT network, with the parser's refusals in plain words."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import onnx

from trtlab.engine.capabilities import require
from trtlab.engine.editions import edition, network_flags, tensorrt
from trtlab.engine.log import Log, listening, logger
from trtlab.engine.old_parser import for_parser
from trtlab.errors import GpuError, ModelError
from trtlab.graph.load import ModelSource, load_model, model_bytes

_UNKNOWN_OPERATOR = (
    "Plugin not found",
    "No importer registered",
    "UNSUPPORTED_NODE: false",
    "is not supported in TensorRT-RTX",
    "not found in plugin registry",
)


@dataclass(frozen=True)
class Parsed:
    """A network, with the parser that owns its weights and so must outlive the build."""

    builder: Any
    network: Any
    parser: Any


@dataclass(frozen=True)
class Refusal:
    node: int | None
    """An index into the graph's nodes, where the parser names one."""
    reason: str


def _explain(error: Any, model: onnx.ModelProto) -> Refusal:
    code = str(error.code()).rpartition(".")[2]  # in 8.6, its `name` is a method
    said = f"{code}: {error.desc().strip()}"
    if not 0 <= error.node() < len(model.graph.node):
        return Refusal(None, said)
    node = model.graph.node[error.node()]
    if node.op_type.startswith("QLinear") or node.op_type.endswith("Integer"):
        why = "TensorRT takes INT8 only as Q/DQ pairs. Quantize the FP32 model in that form."
    elif "zero point" in said.lower() or "zeropoint" in said.lower():
        why = "Its zero point is not 0. Quantize the FP32 model again, symmetrically, to int8."
    elif any(sign in said for sign in _UNKNOWN_OPERATOR):
        why = "The operator is not supported. Write it with ones that are, or supply a plugin."
    else:
        why = said
    return Refusal(error.node(), f"{node.op_type} node {node.name or error.node()!r}: {why}")


def refusals_of(parser: Any, model: onnx.ModelProto, log: Log) -> list[Refusal]:
    """Why a parser has just returned False."""
    found = [_explain(parser.get_error(n), model) for n in range(parser.num_errors)]
    return found or [Refusal(None, log.quote().strip())]


def parse_error(refused: list[Refusal]) -> ModelError:
    reasons = "".join(f"\n  {refusal.reason}" for refusal in refused[:8])
    more = f"\n  and {len(refused) - 8} more" if len(refused) > 8 else ""
    return ModelError(f"{edition()} can't parse the model:{reasons}{more}")


@contextmanager
def explain_no_builder() -> Iterator[None]:
    with listening() as log:
        try:
            yield
        except TypeError:  # what the bindings raise when TensorRT makes none
            cure = "Check the driver and the free GPU memory."
            raise GpuError(f"TensorRT made no builder. {cure}{log.quote()}") from None


def _try_parse(model: onnx.ModelProto, typed: bool = True) -> tuple[Parsed, list[Refusal]]:
    require("builder")
    trt = tensorrt()
    with explain_no_builder():
        builder = trt.Builder(logger())
    with listening() as log:
        network = builder.create_network(network_flags(typed))
        parser = trt.OnnxParser(network, logger())
        accepted = parser.parse(model_bytes(for_parser(model)))
    return Parsed(builder, network, parser), [] if accepted else refusals_of(parser, model, log)


def refusals(source: ModelSource) -> list[Refusal]:
    """What the parser objects to. Some editions stop at the first thing."""
    return _try_parse(load_model(source))[1]


def parse(source: ModelSource, typed: bool = True) -> Parsed:
    """The model as a network, by the three calls of lesson 01. A calibrator needs `typed=False`."""
    parsed, refused = _try_parse(load_model(source), typed)
    if refused:
        raise parse_error(refused)
    return parsed
