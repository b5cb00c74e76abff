"""Plans kept on disk, so that each is built once, however many kernels ask for it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from trtlab.engine.build import BuildJob, Watcher, resolve_profiles
from trtlab.engine.builder import Settings
from trtlab.engine.capabilities import require
from trtlab.engine.device import find_gpu
from trtlab.engine.editions import edition
from trtlab.engine.plans import Plan, load_plan
from trtlab.engine.profiles import ProfileLike, Shapes
from trtlab.errors import FileError, PlanError
from trtlab.files.locations import cache_folder
from trtlab.files.writing import locked
from trtlab.graph.load import ModelSource, load_model, model_bytes

_RECIPE = b"3"
"""Raise it when the same model and settings come to give another engine."""


def build(
    model: ModelSource,
    shapes: Shapes | None = None,
    *,
    profiles: Sequence[ProfileLike] = (),
    settings: Settings | None = None,
    cache: bool = True,
    watch: Watcher | None = None,
) -> Plan:
    """Build a Plan from an ONNX model or its path, in the graph's own precision.

    TensorRT's own calls are all in one function. Read it with
    `trtlab.engine.builder.call_builder??`

    A model with dynamic inputs needs `shapes`, one for each input, or `profiles`, each of which
    gives (min, opt, max) for each input. With `cache`, a plan that was built before is read from
    disk. `watch` is given the build's Progress ten times a second.

    Raises ShapeError for shapes that don't fit, ModelError if the parser refuses the model,
    BuildError if the builder fails, and UnavailableError if this TensorRT can't build it.
    """
    loaded = load_model(model)
    checked = resolve_profiles(loaded, shapes, profiles)
    if not cache:
        return BuildJob(loaded, profiles=checked, settings=settings).wait(watch)
    require("builder")
    recipe = (checked, replace(settings or Settings(), timing_cache=None), edition(), find_gpu())
    key = hashlib.sha256(model_bytes(loaded) + _RECIPE + repr(recipe).encode()).hexdigest()[:32]
    path = cache_folder() / "engines" / f"{key}.plan"
    with locked(path):
        with suppress(FileError, PlanError):  # absent or damaged: either way, build it
            if (kept := load_plan(path)).origin:
                return kept
        plan = BuildJob(loaded, profiles=checked, settings=settings).wait(watch)
        plan.save(path)
        with suppress(OSError), path.with_name("builds.log").open("a", encoding="utf-8") as log:
            log.write(f"{path.name}\n")
        return plan
