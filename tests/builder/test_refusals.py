import numpy as np
import onnx
import pytest

import trtlab
from tests.test_docs import samples
from trtlab.builder.parse import parse, refusals
from trtlab.errors import ModelError
from trtlab.machine.messages import clean_message

pytestmark = pytest.mark.needs("builder")
FLOATS = "(float[2,4] x) => (float[2,4] y)"
SCALE = np.float32(0.05)


def error_lines(model, action=parse):
    with pytest.raises(ModelError) as error:
        action(model)
    assert not any(noise in str(error.value) for noise in ("driver", ".cpp", "Error Code"))
    return str(error.value).splitlines()[1:]


@pytest.mark.parametrize(
    ("zero", "cause"),
    [
        (np.int8(-3), "not 0"),
        (np.uint8(128), "is uint8"),
        (np.uint8(0), "is uint8"),
        (None, "no zero point"),
    ],
)
def test_only_an_int8_zero_point_of_0_is_accepted(text_model, zero, cause):
    z, weights = ("", {}) if zero is None else (", z", {"z": zero})
    body = f"{{ q = QuantizeLinear(x, s{z}) y = DequantizeLinear(q, s{z}) }}"
    model = text_model(FLOATS + body, s=SCALE, **weights)
    (line,) = error_lines(model, trtlab.build if zero == 0 else parse)
    assert "QuantizeLinear node 'q': " in line and cause in line
    assert [found.node for found in refusals(model)] == [0]


def test_a_uint8_zero_point_is_seen_through_a_cast(text_model):
    body = """{ c = Constant<value = int64 {0}>() z = Cast<to=2>(c)
        q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }"""
    assert "uint8" in error_lines(text_model(FLOATS + body, s=SCALE))[0]


def test_a_quantized_bias_is_to_be_kept_in_float(text_model):
    body = "{ bias = DequantizeLinear(whole, s) y = Add(x, bias) }"
    (line,) = error_lines(text_model(FLOATS + body, s=SCALE, whole=np.int32([1, 2, 3, 4])))
    assert "DequantizeLinear node 'bias'" in line and "QuantizeBias" in line


def test_qlinear_operators_are_reported_once(text_model):
    body = """{ q = QuantizeLinear(x, s, z) a = QLinearMatMul(q, s, z, w, s, z, s, z)
        b = QLinearMatMul(a, s, z, w, s, z, s, z) y = DequantizeLinear(b, s, z) }"""
    (line,) = error_lines(text_model(FLOATS + body, s=SCALE, z=np.int8(0), w=np.eye(4, dtype="i1")))
    assert "QLinearMatMul node 'a': " in line and "Q/DQ" in line


def test_one_cause_is_given_once_for_all_its_nodes(text_model):
    (line,) = error_lines(text_model(FLOATS + "{ a = Odd(x) b = Odd(a) y = Odder(b) }"))
    assert "Odd node 'a'" in line and line.count("plugin") == 1


def test_any_other_error_keeps_the_parsers_reason(text_model):
    (line,) = error_lines(text_model(FLOATS + "{ y = MatMul(x, w) }", w=np.ones((7, 4), "f")))
    assert "MatMul node 'y': " in line and "dimension" in line and "plugin" not in line


def test_onnx_runtimes_uint8_model_is_refused_with_a_recipe_that_works(
    text_model, saved, tmp_path, python
):
    from onnxruntime.quantization import QuantType, quantize_static

    class Samples(list):
        def get_next(self):
            return self.pop() if self else None

    def files():
        source = text_model(
            FLOATS + "{ y = Gemm(x, w, b) }", w=np.eye(4, dtype="f"), b=np.ones(4, "f")
        )
        batches = Samples([{"x": np.linspace(-1, 2, 8, dtype="f").reshape(2, 4)}])
        return saved(source), tmp_path / "q.onnx", batches

    quantize_static(*files(), activation_type=QuantType.QUInt8, weight_type=QuantType.QUInt8)
    result = python("-m", "trtlab", "build", f"--onnx={tmp_path / 'q.onnx'}")
    assert result.refused("QInt8", "ActivationSymmetric", "QuantizeBias")
    assert result.err.count("is uint8") == 1 and "onnxruntime" not in result.err
    exec(samples("logs.md")[-1].replace("...", "*files()"), locals())
    assert refusals(onnx.load(tmp_path / "q.onnx")) == []


def test_locations_in_tensorrts_source_are_removed():
    message = (
        "Invalid Node - n\nITensor::getDimensions: Error Code 4: API Usage Error "
        "(n: axis (3) is too large. In validate at /src/layer.cpp:12)"
    )
    assert clean_message(message) == "n: axis (3) is too large."


@pytest.mark.needs("progress")  # TensorRT 8.6 doesn't say which operator it refused
@pytest.mark.parametrize(
    ("outer", "subject"),
    [
        (
            """[choice] y = If(c) <then_branch = a () => (float[2,4] t) { s = Abs(r) r2 = Neg(s)
                [mine] t = custom.Mystery(r2) },
                else_branch = b () => (float[2,4] e) { e = Abs(r) }> }""",
            "Mystery node 'mine' inside If node 'choice': ",
        ),
        (
            """[call] y = custom.Block(r) }
            <domain: "custom", opset_import: ["": 17, "custom": 1]>
            Block (a) => (b) { b = custom.Mystery(a) }""",
            "Mystery node inside Block node 'call': ",
        ),
        ("[mine] y = custom.Mystery(r) }", "Mystery node 'mine': "),
    ],
)
def test_an_unsupported_operator_is_named_with_the_node_that_contains_it(outer, subject):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17, "custom": 1]> '
        "g (float[2,4] x, bool c) => (float[2,4] y) { r = Relu(x) " + outer
    )
    (problem,) = refusals(model)
    assert problem.node == 1 and problem.reason.startswith(f"{subject}The operator is not")
