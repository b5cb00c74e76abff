"""Text for a notebook: notes and tables. Whatever they are given stays text."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trtlab.files.text import format_table, printable

_TONES = {"plain": "#8894a0", "good": "#009E73", "warn": "#E69F00", "bad": "#D55E00"}


def escape(value: object) -> str:
    return html.escape(printable(str(value)))


def _with_code(text: str) -> str:
    """Escaped text, in which backticks mark code."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text))


@dataclass(frozen=True)
class Note:
    text: str
    tone: str = "plain"
    title: str = ""

    def __str__(self) -> str:
        return f"{self.title} {self.text}".strip()

    def as_html(self) -> str:
        # No colour is set for the text or behind it, so it reads in the light and the dark theme.
        style = (
            f"border-left:4px solid {_TONES[self.tone]};padding:3px 10px;white-space:pre-wrap;"
            "line-height:1.45"
        )
        title = f"<b>{escape(self.title)}</b> " if self.title else ""
        return f'<div style="{style}">{title}{_with_code(self.text)}</div>'

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {"text/html": self.as_html(), "text/plain": str(self)}


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""

    def __str__(self) -> str:
        return f"{format_table(self.header, self.rows)}\n{self.caption}".rstrip()

    def as_html(self) -> str:
        def line(tag: str, cells: Sequence[object]) -> str:
            style = "text-align:left;padding:3px 12px;line-height:1.4"
            return (
                "<tr>"
                + "".join(f'<{tag} style="{style}">{escape(c)}</{tag}>' for c in cells)
                + "</tr>"
            )

        body = "".join(line("td", row) for row in self.rows)
        caption = (
            f'<small style="opacity:.75">{_with_code(self.caption)}</small>' if self.caption else ""
        )
        head = line("th", self.header)
        return (
            f'<table style="margin:0"><thead>{head}</thead><tbody>{body}</tbody></table>{caption}'
        )

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {"text/html": self.as_html(), "text/plain": str(self)}
