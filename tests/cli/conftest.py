import numpy as np
import pytest


@pytest.fixture
def island(text_model, saved, tmp_path):
    """A model whose square overflows FP16 on loud.npy."""
    np.save(tmp_path / "loud.npy", np.full((10, 8), 300.0))
    text = (
        "(float[4,8] x) => (float[4,8] y) { square = Mul(x, x) root = Sqrt(square) y = Relu(root) }"
    )
    return [f"--onnx={saved(text_model(text))}", "--builderOptimizationLevel=1"]
