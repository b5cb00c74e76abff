"""The table of precisions: what each is called, and how to know it in a graph or an engine."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Precision:
    name: str
    """As flags and stored files spell it."""
    dtypes: tuple[str, ...] = ()
    """NumPy's names for the tensors that hold it."""
    quantized: bool = False
    """Whether a graph asks for it by Q/DQ nodes, and not by its tensors' types."""
    inspector_words: tuple[str, ...] = ()
    """What TensorRT's engine inspector calls it, in lower case."""
    colour: str = "#566573"
    """From Okabe and Ito's palette, which colour-blind readers can tell apart."""

    def __str__(self) -> str:
        return self.name.upper()


FP32 = Precision("fp32", ("float32",), False, ("fp32", "float"), "#0072B2")
FP16 = Precision("fp16", ("float16",), False, ("fp16", "half"), "#E69F00")
BF16 = Precision("bf16", ("bfloat16",), False, ("bf16", "bfloat16"), "#56B4E9")
INT8 = Precision("int8", ("int8", "uint8"), True, ("int8",), "#009E73")
FP8 = Precision("fp8", ("float8_e4m3fn",), True, ("fp8",), "#CC79A7")
INT4 = Precision("int4", ("int4", "uint4"), True, ("int4",), "#D55E00")

PRECISIONS = {precision.name: precision for precision in (FP32, FP16, BF16, INT8, FP8, INT4)}
"""All of them, the widest first."""
CONVERTIBLE = (FP32, FP16, INT8)
"""Those that trtlab can make from an FP32 graph. The others it builds as they come."""

FP16_MAX = 65504.0
FP16_SMALLEST_NORMAL = 2.0**-14
"""Below this FP16 loses digits, and below 2**-25 nothing is left."""


def precision_of(dtype: str) -> Precision:
    """The precision that a NumPy type holds. One that the table lacks goes by the type's name."""
    found = (precision for precision in PRECISIONS.values() if dtype in precision.dtypes)
    return next(found, Precision(dtype, (dtype,), quantized=True))


def joined(precisions: Iterable[Precision]) -> str:
    """A graph's precisions as one name, such as "fp16+int8"."""
    return "+".join(precision.name for precision in precisions) or FP32.name
