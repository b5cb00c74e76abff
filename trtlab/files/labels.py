"""Class numbers, from labels as people keep them: arrays, tables and folders."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from trtlab.errors import DataError
from trtlab.files.arrays import Array, read_arrays
from trtlab.files.pictures import SUFFIXES
from trtlab.files.reading import Kind, PathLike, decode_text, identify, read_bytes
from trtlab.files.text import listing, shape_text

_WANTED = "a file of labels"
_HEADING = re.compile(
    r"(true|ground)?[ _]?(labels?|class(es)?|target|category|truth|y)[ _]?(id|idx|index)?"
)
_WHOLE = re.compile(r"\+?\d+([.,]0*)?|\d([.,]\d+)?[eE]\+\d+")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
Files = Sequence[PurePosixPath]


def as_classes(labels: Array, name: str) -> Array:
    """A class number for each sample, from a list or a column of them, or from one-hot rows."""
    values = np.asarray(labels)
    if values.dtype.kind not in "fiub":
        raise DataError(f"{name} must be numbers, not {values.dtype}.")
    if (
        values.ndim == 2
        and values.shape[1] > 1
        and ((values == 1).sum(1) == 1).all()
        and np.isin(values, (0, 1)).all()
    ):
        return np.asarray(values.argmax(axis=1))
    if sum(size != 1 for size in values.shape) > 1:
        raise DataError(
            f"{name}: {shape_text(values.shape)} values are neither one column of classes, nor "
            "one-hot rows, with a single 1 among zeros."
        )
    values = values.ravel()
    if len(
        bad := np.flatnonzero(~np.isfinite(values) | (values < 0) | (values != np.rint(values)))
    ):
        raise DataError(
            f"{name}: sample {bad[0]} has {values[bad[0]]}, not a class counted from 0."
        )
    return values.astype(np.int64)


def _number(words: Sequence[str], classes: int | None) -> Array:
    """Numbers stand for themselves. Names count in sorted order, as PyTorch and Keras have it."""
    numeric = [bool(_WHOLE.fullmatch(word)) for word in words]
    if all(numeric):
        return np.array([float(word.replace(",", ".")) for word in words])
    names = sorted(set(words))
    if any(numeric) or any(re.fullmatch(r"[-+\d.,]*", name) for name in names):
        raise DataError(f"The label {words[numeric.index(False)]!r} is not a class counted from 0.")
    if len(names) != classes:
        scores = (
            f"the model has {classes} classes"
            if classes
            else "the model's classes can't be counted"
        )
        raise DataError(
            f"There are {len(names)} names ({listing(names, 4)}), and {scores}, so which is which "
            "is unknown. Give class numbers, in a CSV file of file and label."
        )
    places = {name: index for index, name in enumerate(names)}
    return np.array([places[word] for word in words])


def folder_labels(files: Files, classes: int | None) -> Array:
    """Each picture's class, from the name of the folder that it is in."""
    if loose := [str(file) for file in files if len(file.parts) == 1]:
        raise DataError(f"These pictures are in no class folder: {listing(loose, 3)}.")
    names = [file.parent.name for file in files]
    found = as_classes(_number(names, classes), "The folders")
    if classes and found.max() >= classes:
        raise DataError(
            f"There is a folder {found.max()}, but the model's classes are 0 to {classes - 1}."
        )
    return found


def _composed(text: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def _table(text: str) -> list[list[str]]:
    """The rows that hold something, split at whichever separator most of them have."""
    lines = [line for line in _composed(text).splitlines() if line.strip(' \t,;"')]
    lines = [line for line in lines if not line.startswith(("# ", "```"))]
    separator = next(
        (s for s in "\t;,| " if 2 * sum(s in line.strip() for line in lines) > len(lines)), ","
    )
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True)
    try:
        rows = [[cell.strip() for cell in row] for row in reader]
    except csv.Error as error:
        raise DataError(f"It is not a table: {error}.") from None
    used = sorted({n for row in rows for n, cell in enumerate(row) if cell})
    return [[row[n] if n < len(row) else "" for n in used] for row in rows]


def _label_column(
    above: list[list[str]], rows: list[list[str]], taken: int | None
) -> list[str] | None:
    """The column that the header calls the label, or the only one that could be."""
    columns = [n for n in range(len(rows[0])) if n != taken and any(row[n] for row in rows)]
    named = [n for n in columns if above and _HEADING.fullmatch(above[-1][n].lower())]
    numeric = [n for n in columns if all(_WHOLE.fullmatch(row[n]) for row in rows)]
    for found in (named, [n for n in named if n in numeric], columns, numeric):
        if len(found) == 1:
            return [row[found[0]] for row in rows]
    return None


def _classes_in(
    above: list[list[str]], rows: list[list[str]], taken: int | None, classes: int | None
) -> Array:
    if (words := _label_column(above, rows, taken)) is not None:
        return _number(words, classes)
    cells = [cell for row in rows for n, cell in enumerate(row) if n != taken]
    if (
        not cells
        or not all(_WHOLE.fullmatch(cell) for cell in cells)
        or _number(cells, None).max() > 1
    ):
        raise DataError('It is not clear which column has the labels. Head it "label".')
    return as_classes(_number(cells, None).reshape(len(rows), -1), "Its columns")


def _is_picture(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def _spellings(file: PurePosixPath) -> set[str]:
    return {_composed(str(s)).lower() for s in (file, file.name, file.with_suffix(""), file.stem)}


def _by_file(table: list[list[str]], files: Files, classes: int | None) -> Array | None:
    """Each picture's class, if a column of the table names the pictures."""
    counts = Counter(spelling for file in files for spelling in _spellings(file))
    known = {s: n for n, file in enumerate(files) for s in _spellings(file) if counts[s] == 1}

    def picture(cell: str) -> int | None:
        parts = cell.lower().replace("\\", "/").split("/")
        endings = ("/".join(parts[n:]) for n in range(len(parts)))
        return next((known[ending] for ending in endings if ending in known), None)

    matches = [[picture(cell) for cell in column] for column in zip(*table, strict=True)]
    # Labels can look like the stems of numbered files, so a column of whole names wins a tie.
    taken = max(
        range(len(matches)),
        key=lambda n: (len(set(matches[n]) - {None}), _is_picture(table[-1][n])),
    )
    listed = [(n, row) for n, row in zip(matches[taken], table, strict=True) if n is not None]
    if len(matches) < 2 or not listed:
        return None
    above = table[: table.index(listed[0][1])]
    above = [row for row in above if any(_HEADING.fullmatch(cell.lower()) for cell in row)]
    found: dict[int, float] = {}
    for (n, _), label in zip(
        listed, _classes_in(above, [row for _, row in listed], taken, classes), strict=True
    ):
        if found.setdefault(n, label) != label:
            raise DataError(f"It gives {files[n]} two different labels.")
    if lacking := [str(file) for n, file in enumerate(files) if n not in found]:
        raise DataError(f"It has no label for {listing(lacking, 3)}.")
    return np.array([found[n] for n in range(len(files))])


def _in_order(table: list[list[str]], classes: int | None) -> Array:
    """The rows below any title and header, and above a spreadsheet's total."""
    headed = [
        n for n, row in enumerate(table[:20]) if any(_HEADING.fullmatch(c.lower()) for c in row)
    ]
    numeric = (n for n, row in enumerate(table[:20]) if any(_WHOLE.fullmatch(cell) for cell in row))
    start = headed[-1] + 1 if headed else next(numeric, 0)
    first = table[start - 1][0].lower() if start else ""
    if len(table[0]) > 1 and _TOTAL.fullmatch(table[-1][0]) and not _HEADING.fullmatch(first):
        table = table[:-1]
    if start >= len(table):
        raise DataError("It has a header, and no labels.")
    return _classes_in(table[:start], table[start:], None, classes)


def _require_one_order(files: Files) -> None:
    def naturally(file: PurePosixPath) -> list[list[str]]:
        return [
            [w.zfill(20) if w.isdigit() else w for w in re.split(r"(\d+)", part.lower())]
            for part in file.parts
        ]

    if sorted(files, key=naturally) != list(files):
        raise DataError(
            "It doesn't name the pictures, and their names sort in more than one way, "
            "as 2 and 10 do. Add a column of file names."
        )


def read_labels(path: PathLike, classes: int | None = None, files: Files = ()) -> Array:
    """A class number for each sample, or for each of these pictures, from an array or a table."""
    data = read_bytes(path, _WANTED)
    try:
        if identify(data) is not Kind.TEXT:
            found, *others = read_arrays(path).values()
            if others:
                raise DataError(f"It holds {len(others) + 1} arrays. Save the labels alone.")
        elif not (table := _table(decode_text(data, str(path), _WANTED))):
            raise DataError("It has no labels.")
        elif files and (named := _by_file(table, files, classes)) is not None:
            return as_classes(named, "The labels")
        elif files and any(map(_is_picture, table[-1])):
            raise DataError(f"It names none of the pictures, such as {files[0]}.")
        else:
            found = _in_order(table, classes)
        _require_one_order(files)
        return as_classes(found, "The labels")
    except DataError as error:
        raise DataError(f"{path} can't be used for labels. {error}") from None
