import onnx
import pytest

from trtlab import DIGIT_MODEL
from trtlab.errors import FileError
from trtlab.graph.describe import describe
from trtlab.graph.load import load_model


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (b"", "is empty"),
        (DIGIT_MODEL.read_bytes()[:5000], "cut short"),
        (DIGIT_MODEL.read_bytes()[:-4], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (DIGIT_MODEL.read_bytes().replace(b"conv1", b"c\xffnv1"), "is damaged"),
        (b"PK\x03\x04....", "PyTorch checkpoint"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"ftrt\0\0\0\0", "a TensorRT plan"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_is_named_for_what_it_is(tmp_path, data, phrase):
    (tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(FileError, match=phrase):
        load_model(tmp_path / "m.onnx")


def test_external_weights_load_or_are_missed_by_name(tmp_path):
    path, weights = tmp_path / "m.onnx", tmp_path / "w.bin"
    onnx.save(onnx.load(DIGIT_MODEL), path, save_as_external_data=True, location=weights.name)
    assert (
        load_model(path).graph.initializer[2].raw_data
        == load_model(DIGIT_MODEL).graph.initializer[2].raw_data
    )
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(FileError, match="again"):
        load_model(path)
    weights.unlink()
    with pytest.raises(FileError, match=r"w\.bin, which is not beside it"):
        load_model(path)


def test_weights_listed_as_inputs_are_not_inputs(corpus):
    assert [str(s) for s in describe(corpus / "onnx/mnist-8.onnx").inputs] == [
        "Input3: float32 1x1x28x28"
    ]
