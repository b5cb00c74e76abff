"""The exercises of lesson 03."""

import hashlib
import tempfile
from pathlib import Path

from trtlab.course.exercise import Exercise
from trtlab.course.judging import Case, Function, given
from trtlab.course.workbench import trt
from trtlab.engine.device import on_gpu
from trtlab.engine.log import listening, logger
from trtlab.engine.parse import parse
from trtlab.files.reading import Kind, identify
from trtlab.zoo.digit_engines import digit_plan
from trtlab.zoo.sketches import pass_through


def save_plan(
    builder: "trt.Builder",
    network: "trt.INetworkDefinition",
    config: "trt.IBuilderConfig",
    path: Path,
) -> bool:
    """Build the network and write its plan to `path`. If the build fails, leave the file alone."""
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        return False
    path.write_bytes(plan)
    return True


def load_engine(runtime: "trt.Runtime", path: Path) -> "trt.ICudaEngine":
    """The engine in a plan file. Raise ValueError if it won't load."""
    engine = runtime.deserialize_cuda_engine(path.read_bytes())
    if engine is None:
        raise ValueError(f"{path} won't load")
    return engine


def is_intact(data: bytes, origin: dict[str, str]) -> bool:
    """Whether these bytes have the SHA-256 checksum that origin["sha256"] gives in hex."""
    import hashlib

    return hashlib.sha256(data).hexdigest() == origin["sha256"]


def _save_case(description: str, rows: int | str) -> Case:
    model = pass_through([rows, 4])

    def observe(answer: Function) -> str:
        parsed = parse(model)
        config = parsed.builder.create_builder_config()
        with tempfile.TemporaryDirectory() as folder, listening():
            path = Path(folder, "model.plan")
            path.write_bytes(b"old")
            result = answer(parsed.builder, parsed.network, config, path)
            data = path.read_bytes()
        held = (
            "the old file"
            if data == b"old"
            else "a plan"
            if identify(data) is Kind.PLAN
            else "no plan"
        )
        return f"{result}, with {held} at the path"

    return Case(description, observe)


def _load_case(description: str, keep: int | None) -> Case:
    def observe(answer: Function) -> str:
        runtime = trt.Runtime(logger())
        with tempfile.TemporaryDirectory() as folder, listening(), on_gpu():
            path = Path(folder, "model.plan")
            path.write_bytes(digit_plan().data[:keep])
            try:
                return type(answer(runtime, path)).__name__.replace("NoneType", "None")
            except ValueError:
                return "a ValueError"

    return Case(description, observe)


def _checksum_cases() -> list[Case]:
    data = b"a stand-in for a plan's bytes"
    origin = {"sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}
    return [
        given(data, origin, called="the bytes that were saved"),
        given(data[:-4], origin, called="a file cut short"),
        given(data.upper(), origin, called="a changed file of the same length"),
    ]


SAVE_PLAN = Exercise(
    save_plan,
    lambda: [_save_case("a network that builds", 1), _save_case("a network that doesn't", "n")],
    "Build first. A failed build returns None: look at the result before you touch the file.",
    {
        "plan =  => path.write_bytes(b''); plan = ": 'Opening a file with "wb" empties it, so a '
        "failed build has destroyed the old plan. Build first.",
        "plan is None => False": "A failed build returns None, and doesn't raise. Check for it.",
    },
    ("builder",),
)
LOAD_ENGINE = Exercise(
    load_engine,
    lambda: [_load_case("a sound plan", None), _load_case("a plan cut short", 1000)],
    "`runtime.deserialize_cuda_engine` takes bytes, and returns None if it refuses them.",
    {
        "engine is None => False": "That None would fail later, far from its cause. "
        "Raise ValueError here.",
        ".read_bytes() =>": "The runtime takes the file's bytes, not its path.",
    },
    ("gpu",),
)
IS_INTACT = Exercise(
    is_intact,
    _checksum_cases,
    "`import hashlib`, then compare `hashlib.sha256(data).hexdigest()`.",
    {
        'return  => return len(data) == origin["bytes"]  # ': "A file can change and keep its "
        "length. Compare the checksums.",
        "hexdigest => digest": "The origin holds hex text, and `.digest()` gives bytes. "
        "Use `.hexdigest()`.",
    },
)
