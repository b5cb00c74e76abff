"""argparse, with flags declared as they are typed, and errors that are trtlab's own."""

import argparse
import re
from typing import Any, NoReturn

from trtlab.errors import UsageError
from trtlab.files.text import did_you_mean


class Parser(argparse.ArgumentParser):
    def flag(self, spelling: str, summary: str, **options: Any) -> None:
        """Add "--name=VALUE", or a switch, "--name"."""
        name, _, value = spelling.partition("=")
        kind: Any = {"metavar": value} if value else {"action": "store_true"}
        self.add_argument(name, help=summary, **kind, **options)

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments: (-[\w-]+)", message):
            flag = unknown[1] if unknown[1].startswith("--") else f"-{unknown[1]}"
            message += "." + did_you_mean(flag, self._option_string_actions)
        raise UsageError(
            f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See `{self.prog} --help`."
        )
