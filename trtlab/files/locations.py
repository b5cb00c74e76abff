"""Where trtlab keeps what it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Where built engines are kept: TRTLAB_CACHE, or the user's cache folder."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("TRTLAB_CACHE") or user_cache_path("trtlab")).expanduser()
