"""Text for a notebook: notes and tables. Whatever they are given stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from markupsafe import Markup, escape

from trtlab.files.text import format_table, printable

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("trtlab.views"), autoescape=True, trim_blocks=True
)
_templates.filters["with_code"] = lambda text: Markup(
    re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text)))
)


def render(template: str, **values: object) -> str:
    page = _templates.get_template(template).render(values)
    return "\n".join(line if line.isprintable() else printable(line) for line in page.split("\n"))


@dataclass(frozen=True)
class Note:
    text: str
    """Backticks in it mark code."""
    tone: str = "plain"
    title: str = ""

    def __str__(self) -> str:
        return f"{self.title} {self.text}".strip()

    def as_html(self) -> str:
        return render("note.html", **vars(self))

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
        return render("table.html", **vars(self))

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {"text/html": self.as_html(), "text/plain": str(self)}
