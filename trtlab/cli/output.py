"""Printing for people and for programs."""

import json
import math
from typing import Any

from trtlab.files.text import printable


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def say(value: object) -> None:
    print(printable(str(value)))


def say_json(**fields: Any) -> None:
    """Strict JSON: a number that isn't finite is null."""
    print(json.dumps(_finite(fields), indent=1))


def stage_key(stage: str) -> str:
    """The JSON key of a stage's statistics, the same in `bench` and `log`."""
    return "gpu_compute_ms" if stage == "compute" else f"{stage}_ms"
