"""Turn the detector's outputs into detections, and count the correct ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from trtlab.lessons.debugging.models import ZOOM
from trtlab.samples.arrays import Array
from trtlab.zoo.boxes import Found, matches, nms
from trtlab.zoo.scenes import pages

MIN_SCORE, MAX_IOU = 0.5, 0.45


def decode(outputs: Mapping[str, Array]) -> Found:
    """Return the detections in one page's outputs after NMS, in the pixels of the input image."""
    boxes, scores, classes = (outputs[name][0] for name in ("boxes", "scores", "classes"))
    return nms(Found(boxes / ZOOM, scores[:, 0], classes.argmax(0)), MIN_SCORE, MAX_IOU)


@dataclass(frozen=True)
class Tally:
    """The numbers of true digits, of correct detections and of false positives."""

    digits: int
    correct: int
    false: int

    @property
    def recall(self) -> float:
        """The fraction of the true digits that were found."""
        return self.correct / self.digits

    def __str__(self) -> str:
        return f"finds {self.correct} of {self.digits} digits, with {self.false} false positives"


def count(run: Callable[[Array], Mapping[str, Array]]) -> Tally:
    """Run a model or an engine on 48 test pages, and match its detections with the true boxes."""
    images, truths = pages(list(range(1, 13)) * 4, seed=1)
    found = [decode(run(image[None])) for image in images]
    correct = sum(map(len, map(matches, found, truths)))
    return Tally(sum(map(len, truths)), correct, sum(map(len, found)) - correct)
