"""Inspect and build a model of 2.5 GiB, and on a GPU compare it with ONNX Runtime (Linux).

    python -m benchmarks.large_model

The model is ten 8,192 x 8,192 products with random weights. It needs 6 GiB of temporary disk space.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

import trtlab
from benchmarks.memory import measure
from trtlab.machine.needs import why_unmet
from trtlab.measure.output_error import output_error

WIDTH, LAYERS = 8192, 10


def write_model(path: Path) -> None:
    random, weights, nodes = np.random.default_rng(0), [], []
    with path.with_name("weights.bin").open("wb") as stream:
        for n in range(LAYERS):
            tensor = TensorProto(name=f"w{n}", data_type=TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": "weights.bin", "offset": stream.tell(), "length": 4 * WIDTH**2}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            for _ in range(WIDTH):  # a child process starts with this process's peak memory
                stream.write(random.standard_normal(WIDTH, np.float32) / np.float32(WIDTH**0.5))
            weights.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"product{n}"]))
            nodes.append(helper.make_node("Tanh", [f"product{n}"], [f"x{n + 1}"]))
    x, y = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [4, WIDTH]) for n in (0, LAYERS)
    )
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_model(model := Path(scratch, "model.onnx"))
        plan = Path(scratch, "model.plan")
        measure("inspect", "inspect", str(model))
        measure("build --fp16, which is refused", "build", f"--onnx={model}", "--fp16")
        measure("build", "build", f"--onnx={model}", f"--saveEngine={plan}")
        print(f"plan: {plan.stat().st_size / 2**30:.2f} GiB")
        x = np.random.default_rng(1).standard_normal((4, WIDTH), np.float32)
        (expected,) = trtlab.Reference(model)(x).values()
        if reason := why_unmet("gpu"):
            print(f"ONNX Runtime ran the model, but the engine was not run. {reason}")
            return
        with trtlab.Runner(plan) as runner:
            (got,) = runner(x).values()
            print(
                f"error against ONNX Runtime: {output_error(got, expected):.2g} ({runner.source})"
            )


if __name__ == "__main__":
    main()
