"""The exercises of lesson 09."""

from trtlab.course.exercise import Exercise
from trtlab.course.judging import given


def max_range(hex_scale: str) -> float:
    """The maxRange that a cache's hex value stands for. Leading zeros may be missing."""
    import struct

    (scale,) = struct.unpack(">f", bytes.fromhex(hex_scale.zfill(8)))
    return float(127 * scale)


def cache_line(name: str, max_range: float) -> str:
    """The line that TensorRT would write for this tensor, without its line end."""
    import struct

    return f"{name}: {struct.pack('>f', max_range / 127).hex()}"


def split_line(line: str) -> tuple[str, str]:
    """A line's tensor name and its hex, with no spaces around either."""
    name, _, hex_scale = line.rpartition(":")
    return name.strip(), hex_scale.strip()


def unusable(scales: dict[str, float]) -> list[str]:
    """The names whose scale can't go into a Q/DQ node, in their order."""
    return [name for name, scale in scales.items() if not 0 < scale < float("inf")]


_INF, _NAN = float("inf"), float("nan")

MAX_RANGE = Exercise(
    max_range,
    lambda: [given("3c008912"), given("3c88edfc"), given("0")],
    '`struct.unpack(">f", bytes.fromhex(...))` gives the scale. `.zfill(8)` pads the hex.',
    {
        "127 * scale => 1 / scale": "That is 1/scale. The scale is the size of one int8 step. "
        "How many steps lie between 0 and the top of the range?",
        "127 *  =>": "That is the scale: one step. The range is many steps.",
        ">f => <f": 'The bytes are in the wrong order. The hex is big-endian: ">f".',
        "127 => 128": "There are 127 steps above zero, not 128.",
    },
)
CACHE_LINE = Exercise(
    cache_line,
    lambda: [given("image", 1.0), given("conv1", 6.35)],
    'The line holds the scale. `struct.pack(">f", scale).hex()` gives its hex.',
    {
        " / 127 =>": "Those are the bits of the range. A cache stores the scale.",
        ">f => <f": 'The bytes are in the wrong order. Pack with ">f".',
    },
)
SPLIT_LINE = Exercise(
    split_line,
    lambda: [
        given("data: 3c008912"),
        given("onnx::Conv_1: 3c010204"),
        given("(Unnamed Layer* 3) [Pooling]_output: 0\r\n"),
    ],
    "A name can hold colons and spaces, but the hex can't. See `str.rpartition`.",
    {
        "rpartition => partition": "The name has colons of its own. Split at the last one.",
        'rpartition(":") => replace(": ", " ").partition(" ")': "The name has spaces of its own. "
        "Split at the last colon.",
    },
)
UNUSABLE = Exercise(
    unusable,
    lambda: [
        given({"a": 0.01, "b": 0.0}),
        given({"a": _INF, "b": 2.0, "c": -1.0}),
        given({"a": _NAN, "b": 1e-3}),
    ],
    "Say what a good scale is, `0 < scale < float('inf')`, and keep the rest.",
    {
        'not 0 < scale < float("inf") => scale <= 0': "An infinite scale turns every value into 0, "
        "and then into NaN.",
        "not 0 < scale < => scale <= 0 or scale ==": "NaN fails every comparison, so it slipped "
        "past your tests for bad values.",
    },
)
