"""The manual's samples, run as they are printed."""

import re
import shlex
from pathlib import Path

import pytest

from trtlab.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"


def samples(page):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(r"^```\w*\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_each_term_of_the_glossary_is_in_the_lesson_that_it_names():
    text = (DOCS / "glossary.md").read_text(encoding="utf-8")
    entries = re.findall(r"^\*\*(.*?)\.\*\* .*\[Lesson \d+\]\((.*)\)$", text, re.MULTILINE)
    assert len(entries) == text.count("\n**")
    for term, lesson in entries:
        assert term.split()[0].lower() in (DOCS / lesson).read_text(encoding="utf-8").lower()


def test_the_sample_of_trtlab_log_prints_what_is_shown(capsys, tmp_path):
    command, shown = samples("logs.md")[0].split("\n", 1)
    _, _, line, _, _, *words, _ = shlex.split(command)
    (tmp_path / "log").write_text(line)
    main([*words, str(tmp_path / "log")])
    assert capsys.readouterr().out == shown


@pytest.mark.needs("builder")
def test_the_sample_of_trtlab_build_makes_a_plan(cli, text_model, saved, tmp_path):
    saved(text_model("(float[N,3,224,224] x) => (float[N,3,224,224] y) { y = Relu(x) }"))
    (command,) = (text for text in samples("commands.md") if text.startswith("trtlab build"))
    assert cli(*shlex.split(command.replace("\\\n", ""))[1:]).status == 0
    assert "32x3x224x224" in cli("inspect", tmp_path / "model.plan").out
