"""Parsing an ONNX model into a TensorRT network, and explaining the parser's errors."""

from dataclasses import dataclass, replace
from typing import Any

import onnx

from trtlab.builder.build_errors import quote
from trtlab.builder.parse_errors import (
    ASYMMETRIC,
    ParseProblem,
    is_quantization_node,
    node_problem,
    parse_error,
    quantization_problems,
    silent_quantization_problems,
    unsupported_operator_message,
)
from trtlab.builder.trt86.parser_fixes import for_parser
from trtlab.errors import GpuError, ModelError
from trtlab.graph.describe import ModelInfo, describe
from trtlab.graph.load import ModelSource, load_model, model_bytes
from trtlab.graph.weight_files import source_path
from trtlab.machine.editions import network_flags, tensorrt
from trtlab.machine.log import listening, logger
from trtlab.machine.messages import clean_message, without_driver_errors
from trtlab.machine.needs import require, why_unmet

_UNKNOWN_OPERATOR = (
    "Plugin not found",
    "No importer registered",
    "UNSUPPORTED_NODE: false",
    "is not supported in TensorRT-RTX",
    "not found in plugin registry",
)


@dataclass(frozen=True)
class Parsed:
    """A TensorRT network with its builder and its parser.

    The parser owns the network's weights, so it must exist until the build ends.
    """

    builder: Any
    network: Any
    parser: Any


def _explain(error: Any, model: onnx.ModelProto, parsed: onnx.ModelProto) -> ParseProblem:
    """Explain a parser error in terms of `model`. The parser read `parsed`, its rewritten form."""
    code = str(error.code()).rpartition(".")[2]  # in 8.6, its `name` is a method
    message = clean_message(without_driver_errors(error.desc())).rstrip(".") or code
    if not 0 <= error.node() < len(parsed.graph.node):
        return ParseProblem(None, f"{message}. Fix the model, or export it again.")
    # A node may have been rewritten as several, and the last of them has its outputs.
    indices = {tuple(node.output): index for index, node in enumerate(model.graph.node)}
    later = (tuple(node.output) for node in parsed.graph.node[error.node() :])
    node = model.graph.node[index := next(indices[names] for names in later if names in indices)]
    # For a node in a subgraph or a function, the index is that of the node that contains it.
    operator = error.node_operator() if hasattr(error, "node_operator") else ""  # not in 8.6
    if "shiftIsAllZeros" in message or "Non-zero zero point" in message:
        why = ASYMMETRIC
    elif any(phrase in f"{code}: {message}" for phrase in _UNKNOWN_OPERATOR):
        why = unsupported_operator_message(operator or node.op_type)
    elif "UINT8" in message:
        why = "TensorRT takes uint8 only as an input or output, next to a Cast. Use int32 here."
    else:
        reason = message.removeprefix(f"{node.name}: ")
        why = f"{reason}. Fix this node, or replace it with supported operators."
    problem = node_problem(model, index, why)
    if operator in ("", parsed.graph.node[error.node()].op_type):
        return problem
    name = f" {error.node_name()!r}" if error.node_name() else ""
    return replace(problem, subject=f"{operator} node{name} inside {problem.subject}")


def run_parser(parser: Any, model: onnx.ModelProto) -> list[ParseProblem]:
    """Parse a model into the parser's network. Return the problems, or [] if it succeeded.

    Raises ModelError for a model that the parser would accept but misread.
    """
    parsed = for_parser(model)
    with listening() as log:
        if parser.parse(model_bytes(parsed), str(source_path(model))):
            return []
    quantization = quantization_problems(model)
    found = [_explain(parser.get_error(n), model, parsed) for n in range(parser.num_errors)]
    if quantization:  # these explain a quantization node better than the parser's errors do
        nodes = model.graph.node
        found = [r for r in found if r.node is None or not is_quantization_node(nodes[r.node])]
    return found + quantization or [ParseProblem(None, quote(log).strip())]


def new_builder() -> Any:
    """Return a trt.Builder. Raises GpuError if TensorRT can't create one."""
    with listening() as log:
        try:
            return tensorrt().Builder(logger())
        except TypeError:  # how the bindings report that TensorRT returned nothing
            fix = "Check the driver and the free GPU memory."
            raise GpuError(f"TensorRT could not create a builder. {fix}{log.quote()}") from None


def _try_parse(model: onnx.ModelProto, typed: bool = True) -> tuple[Parsed, list[ParseProblem]]:
    require("builder")
    trt, builder = tensorrt(), new_builder()
    with listening():
        network = builder.create_network(network_flags(typed))
        parser = trt.OnnxParser(network, logger())
    return Parsed(builder, network, parser), run_parser(parser, model)


def refusals(source: ModelSource) -> list[ParseProblem]:
    """Return the problems that stop TensorRT from parsing a model, or [] if there are none.

    Some editions stop at the first problem, so the list may be incomplete.
    """
    model = load_model(source)
    try:
        return silent_quantization_problems(model) or _try_parse(model)[1]
    except ModelError as error:  # a node that TensorRT 8.6 would misread
        return [ParseProblem(None, str(error))]


def parse(source: ModelSource, typed: bool = True) -> Parsed:
    """Parse an ONNX model, or the model at a path, into a TensorRT network.

    `typed` makes the network strongly typed, and must be False to use an INT8 calibrator. Raises
    ModelError if the parser refuses the model.
    """
    parsed, problems = _try_parse(load_model(source), typed)
    if problems:
        raise parse_error(problems)
    return parsed


def describe_for_builder(model: onnx.ModelProto) -> ModelInfo:
    """Return `describe(model)`, with the inputs that TensorRT takes as shape inputs marked.

    The model is parsed only if an input could be one: a scalar or a fixed vector of integers.
    Without TensorRT, no input is marked.
    """
    info = describe(model)
    possible = (
        s.dtype in ("int32", "int64") and not s.dynamic and len(s.shape) < 2 for s in info.inputs
    )
    if not any(possible) or why_unmet("builder"):
        return info
    try:
        parsed, _ = _try_parse(model)  # the build reports any problems
    except ModelError:
        return info
    tensors = map(parsed.network.get_input, range(parsed.network.num_inputs))
    names = {tensor.name for tensor in tensors if tensor.is_shape_tensor}
    return replace(info, inputs=tuple(replace(s, shape_input=s.name in names) for s in info.inputs))
