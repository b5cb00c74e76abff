"""The errors that trtlab raises. Each message names a cause and, where there is one, a cure."""


class TrtlabError(Exception):
    """Something the user can put right."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback.
        return [f"{type(self).__name__}: {self}"]


class FileError(TrtlabError):
    """A file is missing, damaged, of the wrong kind or can't be written."""


class ModelError(TrtlabError):
    """An ONNX model can't be parsed, converted or run."""


class ShapeError(TrtlabError):
    """An input's name, shape or type doesn't fit the model or the engine."""


class DataError(TrtlabError):
    """Samples, labels or ranges can't be used."""


class BuildError(TrtlabError):
    """TensorRT built no engine."""


class BuildCancelled(BuildError):
    """The build was asked to stop, and did."""


class PlanError(TrtlabError):
    """A plan can't be loaded here."""


class GpuError(TrtlabError):
    """The GPU refused some work, or ran out of memory."""


class UnavailableError(TrtlabError):
    """This machine lacks what the work needs."""


class UsageError(TrtlabError):
    """A flag, an argument or an environment variable is wrong."""
