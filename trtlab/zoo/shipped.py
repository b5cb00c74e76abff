"""Where the shipped files are, in a checkout and in an installed package alike."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
DATA = _SHIPPED / "data"
NOTEBOOKS = _SHIPPED / "notebooks"
DIGIT_MODEL = DATA / "models" / "digits.onnx"
