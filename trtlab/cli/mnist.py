"""`trtlab mnist`."""

import argparse
import random
from dataclasses import replace

from trtlab.cli.output import say
from trtlab.engine.build import Watcher
from trtlab.engine.capabilities import available, needs_of
from trtlab.engine.runner import Runner
from trtlab.engine.store import build
from trtlab.files.digits import Digits, find_digits, load_digits
from trtlab.files.errors import UsageError
from trtlab.files.text import format_table
from trtlab.measure.accuracy import score, softmax
from trtlab.quant.precisions import FP16, FP32, INT8
from trtlab.study.digits import (
    PRECISIONS,
    QUICK,
    Answers,
    classify,
    digit_model,
    digit_plan,
)
from trtlab.study.sweeps import measure_digits
from trtlab.views.terminal import ascii_digit, build_bars, probability_bars

SCORED_BATCH = 256


def add_flags(parser: argparse.ArgumentParser) -> None:
    precision = parser.add_mutually_exclusive_group()
    for name in PRECISIONS[1:]:
        precision.add_argument(
            f"--{name}",
            action="store_const",
            const=name,
            dest="precision",
            help=f"run in {name.upper()}",
        )
    parser.add_argument(
        "--datadir",
        action="append",
        metavar="DIR",
        help="a folder of MNIST's IDX test files; may be repeated",
    )
    parser.add_argument(
        "--index", type=int, metavar="N", help="which test digit; default: a random one"
    )
    parser.add_argument(
        "--score", action="store_true", help="score every test digit, in each precision"
    )
    parser.add_argument("--useDLACore", type=int, metavar="N", help="run on a DLA core")


def _score_row(precision: str, digits: Digits, watch: Watcher) -> list[str]:
    times = ["-", "-"]
    if available(*needs_of(precision)):
        measured = measure_digits(precision, digits, watch, [SCORED_BATCH])
        result, source, batch_ms = (
            measured.score,
            measured.source,
            measured.at(SCORED_BATCH).compute_ms,
        )
        times = [f"{batch_ms:.3f}", f"{batch_ms / SCORED_BATCH:.5f}"]
    else:
        answers = classify(digits.images, precision)
        result, source = score(answers.logits, digits.labels), answers.source
    return [precision.upper(), f"{result.top1:.2%}", f"{result.top5:.2%}", *times, source]


def _classify(digits: Digits, index: int, args: argparse.Namespace, watch: Watcher) -> Answers:
    image, precision = digits.images[index : index + 1], args.precision or FP32.name
    if args.useDLACore is not None:
        settings = replace(QUICK, dla_core=args.useDLACore)
        plan = build(
            digit_model(args.precision or FP16.name),
            {"image": image.shape},
            settings=settings,
            watch=watch,
        )
        with Runner(plan) as runner:
            return Answers(runner(image)["logits"], f"{runner.source}, DLA core {args.useDLACore}")
    if available("builder") and not available("gpu") and precision != INT8.name:
        digit_plan(precision, watch)  # even with no GPU to run it, the build is real
    return classify(image, precision, watch)


def run(args: argparse.Namespace) -> int:
    digits = find_digits(args.datadir) if args.datadir else load_digits()
    count = len(digits.labels)
    if args.score:
        if args.useDLACore is not None or args.index is not None:
            raise UsageError(
                "--score runs every digit, on the GPU. Leave out --index and --useDLACore."
            )
        with build_bars() as watch:
            rows = [
                _score_row(p, digits, watch)
                for p in PRECISIONS
                if args.precision in (None, p) or p == FP32.name
            ]
        header = [
            "precision",
            "Top-1",
            "Top-5",
            f"ms/batch of {SCORED_BATCH}",
            "ms/image",
            "source",
        ]
        say(f"{format_table(header, rows)}\n{count:,} digits scored. Times are GPU compute.")
        return 0
    index = random.randrange(count) if args.index is None else args.index
    if not 0 <= index < count:
        raise UsageError(f"--index is from 0 to {count - 1}, not {index}.")
    with build_bars() as watch:
        answers = _classify(digits, index, args, watch)
    chances = softmax(answers.logits[0])
    say(f"{ascii_digit(digits.images[index])}\n\n{probability_bars(chances)}\n")
    say(
        f"Test digit {index} is labelled {digits.labels[index]} and read as "
        f"{chances.argmax()} ({answers.source})."
    )
    return 0
