"""trtlab: the package behind a workbook that teaches TensorRT by running it.

The names here are the public API. Each loads when it is first used, so `import trtlab` is quick.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "files.errors": ["TrtlabError"],
    "files.locations": ["DIGIT_MODEL"],
    "files.digits": ["load_digits"],
    "quant.cache": ["read_cache"],
    "graph.describe": ["describe"],
    "graph.reference": ["Reference"],
    "graph.rebatch": ["fix_batch", "free_batch"],
    "graph.qdq": ["to_qdq"],
    "engine.editions": ["tensorrt", "network_flags"],
    "engine.log": ["logger"],
    "engine.build": ["Settings"],
    "engine.store": ["build"],
    "engine.plans": ["Plan", "load_plan"],
    "engine.runner": ["Runner"],
    "measure.timing": ["bench"],
    "measure.comparison": ["compare", "assert_close"],
    "tune.half": ["to_fp16"],
    "tune.findings": ["Budget"],
    "tune.samples": ["read_samples"],
    "study.calibration": ["calibrate"],
    "study.report": ["study_model"],
    "course.session": ["begin", "expect_error", "scratch_folder"],
    "course.exercise": ["exercise"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'trtlab' has no attribute {name!r}")
    return getattr(importlib.import_module(f"trtlab.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
