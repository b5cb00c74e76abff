"""Messages for models that TensorRT can't parse, and checks of a graph's quantization nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx
from onnx import NodeProto, TensorProto, numpy_helper

from trtlab.errors import ModelError
from trtlab.graph.traversal import all_graphs, all_nodes, attribute, subgraphs
from trtlab.machine.editions import edition

ASYMMETRIC = "Its zero point is not 0. Quantize the FP32 model again, symmetrically, to int8."
_NOT_QDQ = "TensorRT supports INT8 only as Q/DQ pairs. Quantize the FP32 model in that form."
_UNSIGNED = (
    "Its zero point is uint8, which TensorRT refuses or silently reads as int8. Quantize the FP32 "
    "model symmetrically to int8, with `trtlab build --int8 --data`, or in ONNX Runtime with "
    "activation_type and weight_type QInt8, and the extra option ActivationSymmetric."
)
_NO_ZERO_POINT = (
    "It has no zero point, which means uint8 in ONNX, and TensorRT silently reads it as int8. "
    "Give it and its DequantizeLinear an int8 zero point of 0."
)
_BIAS = (
    "Its input is int32, usually a quantized bias, which TensorRT can't dequantize. Keep the bias "
    "in float: in ONNX Runtime, set the extra option QuantizeBias to False."
)


@dataclass(frozen=True)
class ParseProblem:
    """One reason why TensorRT can't parse a model. `subject` names the node, if one is known."""

    node: int | None
    """The index of the node that causes the problem, or None if no node is known."""
    why: str
    """The cause and the fix."""
    subject: str = ""

    @property
    def reason(self) -> str:
        """The full message: the node, the cause and the fix."""
        return f"{self.subject}: {self.why}" if self.subject else self.why


def node_problem(model: onnx.ModelProto, index: int, why: str) -> ParseProblem:
    """Return a ParseProblem for the node at `index` in the model's graph."""
    node = model.graph.node[index]
    return ParseProblem(index, why, f"{node.op_type} node {node.name or index!r}")


def parse_error(problems: Sequence[ParseProblem]) -> ModelError:
    """Return a ModelError that lists each cause once, with the first node that has it."""
    by_cause: dict[str, list[ParseProblem]] = {}
    for problem in problems:
        by_cause.setdefault(problem.why, []).append(problem)
    lines = []
    for why, (first, *others) in by_cause.items():
        kinds = ", ".join(dict.fromkeys(r.subject.partition(" ")[0] for r in others))
        more = f", and {len(others)} more ({kinds})" if kinds else ""
        lines.append(f"{first.subject}{more}: {why}" if first.subject else why)
    lines[8:] = [f"and {len(lines) - 8} more"] if len(lines) > 8 else []
    return ModelError("\n  ".join([f"{edition()} can't parse the model:", *lines]))


def unsupported_operator_message(operator: str) -> str:
    """Return the cause and the fix for an operator that this TensorRT doesn't support."""
    if edition().rtx and operator in ("NonMaxSuppression", "NonZero"):
        return (
            "TensorRT-RTX lacks this operator, but TensorRT has it. Install `tensorrt` and set "
            "TRTLAB_TENSORRT=tensorrt, or remove the node and compute it outside the engine."
        )
    return "The operator is not supported. Replace it with supported operators, or use a plugin."


def is_quantization_node(node: NodeProto) -> bool:
    """Return whether a node quantizes, dequantizes or computes on quantized values."""
    return any(part in node.op_type for part in ("QLinear", "uantize", "Integer"))


class _Tensors:
    """Checks a graph's quantization nodes, using the types and values of their input tensors."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.values = {w.name: w for inner in all_graphs(graph) for w in inner.initializer}
        self.types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
        self.types |= {name: weights.data_type for name, weights in self.values.items()}
        self.quantized = set[str]()
        for node in all_nodes(graph):
            name = node.output[0] if node.output else ""
            if node.op_type == "Constant" and (value := attribute(node, "value")):
                self.values[name], self.types[name] = value, value.data_type
            elif node.op_type in ("Identity", "Cast") and node.input:
                self.types[name] = attribute(node, "to") or self.types.get(node.input[0], 0)
            elif node.op_type == "QuantizeLinear":
                self.quantized.add(name)

    def problem(self, node: NodeProto) -> str | None:
        """Return why TensorRT can't use a node's quantization, or None if it can."""
        kind = node.op_type
        if kind.startswith(("QLinear", "DynamicQuantizeL")) or kind.endswith("Integer"):
            return _NOT_QDQ
        source, _, zero, *_ = (*node.input, "", "", "")
        if kind not in ("QuantizeLinear", "DequantizeLinear") or source in self.quantized:
            return None  # a Q/DQ pair is reported once, at its QuantizeLinear
        if kind == "QuantizeLinear":
            if not zero and not attribute(node, "output_dtype"):
                return _NO_ZERO_POINT
            stored = self.types.get(zero) or attribute(node, "output_dtype")
        else:
            stored = self.types.get(zero) or self.types.get(source)
        if stored == TensorProto.INT8 and zero in self.values:
            if self.values[zero].external_data:
                return None  # it was too large to load, so the parser checks it
            return ASYMMETRIC if numpy_helper.to_array(self.values[zero]).any() else None
        if stored == TensorProto.UINT8:
            return _UNSIGNED
        return _BIAS if stored == TensorProto.INT32 else None


def quantization_problems(model: onnx.ModelProto) -> list[ParseProblem]:
    """Return each kind of quantization problem in a model, with the first node that has it.

    The parser stops at the first problem, but a quantized model often has several.
    """
    tensors = _Tensors(model.graph)
    first: dict[str | None, int] = {}
    for index, outer in enumerate(model.graph.node):
        for node in (outer, *(inner for body in subgraphs(outer) for inner in all_nodes(body))):
            first.setdefault(tensors.problem(node), index)
    return [node_problem(model, index, why) for why, index in first.items() if why]


def silent_quantization_problems(model: onnx.ModelProto) -> list[ParseProblem]:
    """Return all quantization problems if the parser could miss one of them, and otherwise [].

    The parser may read uint8 as int8, which clips values at 127 without any error.
    """
    problems = quantization_problems(model)
    return (
        problems if any(problem.why in (_UNSIGNED, _NO_ZERO_POINT) for problem in problems) else []
    )
