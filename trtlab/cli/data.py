"""The flags that name a user's samples, which `build`, `calibrate` and `report` share."""

import argparse
import warnings

import onnx

from trtlab.cli.parser import Parser
from trtlab.cli.shapes import require_memory
from trtlab.engine.profiles import Shapes
from trtlab.errors import UsageError
from trtlab.files.arrays import Array
from trtlab.files.rows import Rows
from trtlab.tune.samples import read_samples


def _numbers(text: str) -> list[float]:
    try:
        return [float(word) for word in text.strip("[]() ").replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write {text!r} as R,G,B, such as 0.5,0.5,0.5") from None


def add_data_flags(parser: Parser, required: bool = False) -> None:
    parser.flag(
        "--data=PATH",
        "a folder of JPEG or PNG files; or .npy, .npz or IDX, samples along the first axis",
        required=required,
    )
    for flag, does in (("--mean", "is taken from"), ("--std", "then divides")):
        parser.add_argument(
            flag, type=_numbers, metavar="R,G,B", help=f"{does} a folder's pixels, from 0 to 1"
        )


def given_samples(
    args: argparse.Namespace, model: onnx.ModelProto, shapes: Shapes
) -> tuple[dict[str, Rows] | None, Array | None]:
    """The samples, and their classes if the command takes --labels."""
    labels = getattr(args, "labels", None)
    if args.data is None:
        for flag, value in (("mean", args.mean), ("std", args.std), ("labels", labels)):
            if value is not None:
                raise UsageError(f"--{flag} needs the data that it is for. Add --data.")
        return None, None
    require_memory({name: shape[1:] for name, shape in shapes.items()})  # for one sample
    with warnings.catch_warnings():
        if "labels" not in args:
            warnings.filterwarnings("ignore", "The folders are not taken for labels")
        return read_samples(args.data, model, shapes, labels=labels, mean=args.mean, std=args.std)
