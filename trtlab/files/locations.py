"""Where the shipped files are, in a checkout and in an installed package alike."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

DATA = _SHIPPED / "data"
NOTEBOOKS = _SHIPPED / "notebooks"
DIGIT_MODEL = DATA / "models" / "digits.onnx"


def cache_folder() -> Path:
    """Where built engines are kept: TRTLAB_CACHE, or the user's cache folder."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("TRTLAB_CACHE") or user_cache_path("trtlab")).expanduser()
