"""The model's inputs, and the files that lesson 23 works on."""

from collections.abc import Iterable
from pathlib import Path

from trtlab.course.takeaway import copy_missing
from trtlab.lessons.converting.sentences import ANSWERS as ANSWERS, CALIBRATION as CALIBRATION
from trtlab.measure import output_error
from trtlab.samples.arrays import Feed
from trtlab.views.notes import Note
from trtlab.zoo.pretrained import downloaded, tokenize

LENGTH = 32
"""The number of tokens in each sentence, including the padding."""
SCRIPTS = (Path(__file__).with_name("migrate.py"), Path(output_error.__file__))


def tokens_for(sentences: Iterable[str]) -> Feed:
    """Return MiniLM's inputs by name. Each sentence is truncated or padded to LENGTH tokens."""
    return tokenize(downloaded("minilm", "tokenizer.json"), list(sentences), LENGTH)


def copy_script(folder: Path) -> Note:
    """Copy migrate.py and the file that it imports into `folder`, and return a note that says so.

    The folder is created if necessary. Existing files are never overwritten.
    """
    kept = copy_missing(SCRIPTS, folder)
    where = f"`migrate.py` and its measure of error, `output_error.py`, are in `{folder}`."
    return Note(where + kept, "warn" if kept else "good")
