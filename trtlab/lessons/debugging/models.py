"""The models that lesson 24 debugs. Reading this file gives away the fault."""

import logging
from pathlib import Path

import numpy as np
import onnx
import onnx_graphsurgeon as gs
from onnx import TensorProto, helper

from trtlab.samples.arrays import Array
from trtlab.zoo.scenes import DETECTOR, SIDE, pages
from trtlab.zoo.small_models import Sketch, make_model

ZOOM = 5
"""The model gives boxes in the pixels of a scan whose side is this many times its input's."""
FOR_TENSORRT = {"ActivationSymmetric": True, "QuantizeBias": False, "AddQDQPairToWeight": True}
"""The options that make ONNX Runtime's quantizer write Q/DQ nodes which every TensorRT parses."""


class CalibrationPages:
    """Gives ONNX Runtime's quantizer 18 pages of digits, one at a time."""

    def __init__(self) -> None:
        self._images = iter(pages([2, 6, 12] * 6, seed=5)[0])

    def get_next(self) -> dict[str, Array] | None:
        """Return the model's inputs for the next page, or None after the last."""
        return next(({"image": image[None]} for image in self._images), None)


def fp32_detector() -> onnx.ModelProto:
    """Return lesson 19's detector for one page, with a head like YOLO's.

    The head joins the boxes and the scores into one tensor, and the post-processing splits it.
    """
    graph = gs.import_onnx(onnx.load(DETECTOR))
    tensors = graph.tensors()
    boxes, scores, classes = (tensors[name] for name in ("boxes", "scores", "/Reshape_2_output_0"))
    boxes.name, scores.name, classes.name = "/Add_output_0", "/Sigmoid_output_0", "classes"
    boxes.shape = scores.shape = None
    classes.dtype = np.float32

    def add(op: str, *inputs: object, outputs: tuple[str, ...] = (), **attributes: int) -> object:
        name = f"/head/{op}"
        made = [gs.Variable(output, np.float32) for output in outputs or [f"{name}_output_0"]]
        read = [gs.Constant(f"{name}.1", x) if isinstance(x, np.ndarray) else x for x in inputs]
        graph.nodes.append(gs.Node(op, name, attributes, read, made))
        return made[0]

    in_scan = add("Mul", boxes, np.array(ZOOM, np.float32))
    joined = add("Concat", in_scan, add("Unsqueeze", scores, np.array([2], np.int64)), axis=2)
    add("Split", joined, np.array([4, 1], np.int64), outputs=("boxes", "scores"), axis=2)
    graph.outputs = [*graph.nodes[-1].outputs, classes]
    graph.inputs[0].shape = [1, 1, SIDE, SIDE]
    model = gs.export_onnx(graph.fold_constants().cleanup().toposort())
    model.ir_version = 8
    return onnx.shape_inference.infer_shapes(model)


def tiling_export() -> onnx.ModelProto:
    """Return the detector behind an If that cuts a wide image into tiles.

    These are the nodes that PyTorch's TorchScript exporter writes for a scripted
    `if image.size(3) > 128: image = torch.cat(image.split(128, dim=3))`.
    """
    model, net, side = onnx.load(DETECTOR), Sketch(), np.array(SIDE, np.int64)

    def branch(*nodes: onnx.NodeProto) -> onnx.GraphProto:
        name = nodes[-1].output[0]
        output = helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1, SIDE, SIDE])
        return helper.make_graph(nodes, name, [], [output])

    width = net.add("Gather", net.add("Shape", "image"), np.array(3, np.int64))
    net.weights["tile_width"] = side
    model.graph.node[0].input[0] = net.add(
        "If",
        net.add("Greater", width, side),
        then_branch=branch(
            helper.make_node("SplitToSequence", ["image", "tile_width"], ["list"], "split", axis=3),
            helper.make_node("ConcatFromSequence", ["list"], ["tiles"], "cat", axis=0),
        ),
        else_branch=branch(helper.make_node("Identity", ["image"], ["whole"], "unchanged")),
    )
    added = make_model(net.nodes, {}, {}, net.weights).graph
    for node in reversed(added.node):
        model.graph.node.insert(0, node)
    model.graph.initializer.extend(added.initializer)
    return model


def write_all(folder: Path) -> None:
    """Save fp32.onnx, int8.onnx and export.onnx. ONNX Runtime's quantizer makes int8.onnx."""
    from onnxruntime.quantization import quantize_static

    onnx.save(fp32_detector(), folder / "fp32.onnx")
    onnx.save(tiling_export(), folder / "export.onnx")
    logging.disable(logging.WARNING)  # the quantizer advises preprocessing, which isn't needed
    try:
        quantize_static(
            folder / "fp32.onnx",
            folder / "int8.onnx",
            CalibrationPages(),
            per_channel=True,
            extra_options=FOR_TENSORRT,
        )
    finally:
        logging.disable(logging.NOTSET)
