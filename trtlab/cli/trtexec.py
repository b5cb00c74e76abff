"""Every flag of trtexec, and what becomes of it. trtexec.md is the table, as the manual has it."""

import argparse
import functools
import re
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trtlab.errors import UsageError

TABLE = Path(__file__).with_suffix(".md")
ANY_NUMBER = "N"


@dataclass
class Flag:
    works: bool = False
    accepted: list[str] = field(default_factory=list)
    """The values at which it changes nothing. A switch has "" for its value."""
    cure: str = ""
    """What to do instead, at any other value."""


@functools.cache
def flags() -> dict[str, Flag]:
    found: dict[str, Flag] = {}
    for row in TABLE.read_text(encoding="utf-8").splitlines()[2:]:
        spellings, verdict, text = row.strip("| ").split(" | ")
        for name, value in re.findall(r"`(--\w+)=?(\w*)`", spellings):
            flag = found.setdefault(name, Flag())
            flag.works |= verdict == "works"
            if verdict == "accepted":
                flag.accepted.append(value)
            elif verdict == "refused":
                flag.cure = text
    return found


class _Judge(argparse.Action):
    def __call__(self, _: object, __: object, value: Any, name: str | None = None) -> None:
        flag = flags()[str(name)]
        if flag.cure and value not in flag.accepted:
            typed = f"{name}={value}" if value else name
            raise UsageError(f"trtexec's {typed} is not supported. {flag.cure}")


def add_other_flags(parser: argparse.ArgumentParser, taken: Container[str]) -> None:
    """Accept or refuse each flag that the command doesn't act on."""
    for name, flag in flags().items():
        if name not in taken:
            parser.add_argument(
                name,
                action=_Judge,
                nargs=0 if flag.accepted == [""] else "?",
                type=int if flag.accepted == [ANY_NUMBER] else str,
                default=argparse.SUPPRESS,
                help=argparse.SUPPRESS,
            )
