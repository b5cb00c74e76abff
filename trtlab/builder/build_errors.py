"""Turning the log of a failed build into an error that gives the cause and a fix."""

import re

import onnx

from trtlab.builder.parse_errors import node_problem, unsupported_operator_message
from trtlab.builder.trt86.retry import InternalBuildError
from trtlab.errors import BuildError, ShapeError, TrtlabError
from trtlab.machine.editions import edition
from trtlab.machine.gpu import cuda_error
from trtlab.machine.log import Log
from trtlab.machine.messages import clean_message, without_driver_errors


def quote(log: Log) -> str:
    """Return TensorRT's messages as lines to add to an error, without those about the driver."""
    errors, warned = (
        list(filter(None, map(without_driver_errors, s))) for s in (log.errors, log.warnings)
    )
    return Log(errors, warned).quote()


def _explain_failed_node(errors: str, model: onnx.ModelProto) -> str | None:
    """Return a message about the node that made the build fail, or None if the log shows none."""
    nodes = model.graph.node
    if layer := re.search(r"failed\. (.{1,500}?) has no runners", errors):
        # A layer has its node's name, or one made from its output, and perhaps a number after it.
        names = {node.name or f"node_of_{node.output[0]}": n for n, node in enumerate(nodes)}
        suspects = [names[name] for name in names if f"{layer[1]}_".startswith(f"{name}_")]
        if suspects:
            index = max(suspects, key=lambda n: len(nodes[n].name or nodes[n].output[0]))
            return node_problem(
                model, index, unsupported_operator_message(nodes[index].op_type)
            ).reason
    if "Attention operation was not supported" in errors:
        why = (
            "No Attention kernel supports its type and sizes, and none supports FP32. Build it in "
            "FP16 (--fp16), or export below opset 23, which writes attention as separate nodes."
        )
        if suspects := [n for n, node in enumerate(nodes) if node.op_type == "Attention"]:
            others = ", or a later one" if suspects[1:] else ""
            return f"{node_problem(model, suspects[0], why).subject}{others}: {why}"
    return None


def build_error(
    log: Log, workspace_mib: float | None, model: onnx.ModelProto | None = None
) -> TrtlabError:
    """Return the error to raise for a build that gave no engine, based on TensorRT's log.

    It is an InternalBuildError if building again may help, a GpuError if the GPU ran out of memory,
    and otherwise a BuildError. With `model`, it names the node that failed, where possible.
    """
    summary = f"{edition()} built no engine."
    errors = "\n".join(log.errors)
    if model and (reason := _explain_failed_node(errors, model)):
        return BuildError(f"{summary}\n  {reason}")
    if log.internal_error:
        return InternalBuildError(
            f"{summary} It hit an intermittent internal error. Build again. If the opt batch size "
            f"is 1, a larger one may help. Otherwise, use a later TensorRT.{quote(log)}"
        )
    # Too small a workspace is logged as "out of memory" by RTX, and as "no implementation" by 8.6.
    if workspace_mib is not None:
        fix = f"The workspace limit of {workspace_mib:g} MiB may be too low: raise it."
        return BuildError(f"{summary} {fix}{quote(log)}")
    if log.out_of_memory:
        return cuda_error(MemoryError("out of memory while building"))
    if "Could not find any implementation" in errors:
        summary += (
            " No kernel supports one of the layers. "
            "Try smaller shapes, FP32 for that layer, or a later TensorRT."
        )
    return BuildError(f"{summary}{quote(log)}")


def refuse_broken_profile(log: Log) -> None:
    """Raise ShapeError if the build log says that a profile's min or max shapes can't run."""
    for line in (*log.warnings, *log.errors):
        if found := re.search(r"Profile k(\w+) values are not self-consistent\.?(.*)", line, re.S):
            raise ShapeError(
                f"The model can't run at the profile's {found[1].lower()} shapes. If a Reshape has "
                "the batch size built in, export the model with a dynamic batch, or fix it with "
                "trtlab.free_batch. Otherwise, narrow the profile."
                f"\nTensorRT said: {clean_message(found[2])[:600]}"
            )
