"""The model's inputs, and the files that lesson 23 works on."""

from collections.abc import Iterable
from pathlib import Path

from trtlab.course.takeaway import copy_if_missing
from trtlab.lessons.converting.sentences import ANSWERS as ANSWERS, CALIBRATION as CALIBRATION
from trtlab.samples.arrays import Feed
from trtlab.views.notes import Note
from trtlab.zoo.pretrained import downloaded, tokenize

LENGTH = 32
"""The number of tokens in each sentence, including the padding."""
SCRIPT = Path(__file__).with_name("migrate.py")


def tokens_for(sentences: Iterable[str]) -> Feed:
    """Return MiniLM's inputs by name. Each sentence is truncated or padded to LENGTH tokens."""
    return tokenize(downloaded("minilm", "tokenizer.json"), list(sentences), LENGTH)


def copy_script(folder: Path) -> Note:
    """Copy migrate.py into `folder`, and return a note that says where it is.

    The folder is created if necessary. An existing file is never overwritten.
    """
    path = folder / SCRIPT.name
    if not copy_if_missing(SCRIPT, folder):
        return Note(f"Your own `{path}` was kept. Rename it to get the lesson's.", "warn")
    return Note(f"The script is `{path}`.", "good")
