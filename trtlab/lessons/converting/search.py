"""The help-page search of lesson 23, and the comparison of a converted model with the original."""

from dataclasses import dataclass

import numpy as np

from trtlab.graph.load import ModelSource
from trtlab.graph.reference import Reference
from trtlab.lessons.converting.props import tokens_for
from trtlab.lessons.converting.sentences import ANSWERS
from trtlab.samples.arrays import Array, Feed


def embeddings(outputs: Feed, mask: Array) -> Array:
    """Return a vector of length 1 for each sentence: the direction of its tokens' mean vector.

    `outputs` holds the model's one output. The padding, where `mask` is 0, is left out.
    """
    (vectors,) = outputs.values()
    total = vectors.astype(np.float64).sum(axis=1, where=mask[..., None] == 1)
    with np.errstate(invalid="ignore"):
        return np.asarray(total / np.linalg.norm(total, axis=1, keepdims=True))


def best_answers(vectors: Array) -> Array:
    """Return the index of the nearest answer to each question, or -1 if a score is NaN.

    The first half of `vectors` holds the questions' embeddings, and the second half the answers'.
    """
    questions, answers = np.split(vectors, 2)
    scores = questions @ answers.T
    return np.where(np.isnan(scores).any(axis=1), -1, scores.argmax(axis=1))


@dataclass(frozen=True)
class Score:
    """How well a converted model agrees with the original."""

    cosines: Array
    """The cosine similarity of each sentence's embedding to the original model's."""
    same_answers: int
    """The number of questions that get the same answer as from the original model."""

    @property
    def mean(self) -> float:
        """The mean cosine similarity. It is NaN if any sentence's is."""
        return float(self.cosines.mean())

    def __str__(self) -> str:
        return (
            f"mean cosine {self.mean:.4f}, lowest {self.cosines.min():.4f}; "
            f"{self.same_answers} of {len(self.cosines) // 2} questions get FP32's answer"
        )


class Evaluation:
    """Compares converted models with `original`, on the questions and answers in ANSWERS.

    `feed` holds the model's inputs: the questions, and then the answers.
    """

    def __init__(self, original: ModelSource) -> None:
        self.feed = tokens_for([*ANSWERS, *ANSWERS.values()])
        self.expected = embeddings(Reference(original)(self.feed), self.feed["attention_mask"])

    def score(self, outputs: Feed) -> Score:
        """Score the outputs that a model or an engine gave for `feed`."""
        got = embeddings(outputs, self.feed["attention_mask"])
        same = best_answers(got) == best_answers(self.expected)
        return Score((got * self.expected).sum(axis=1), int(same.sum()))

    def on_cpu(self, model: ModelSource) -> Score:
        """Run a model with `trtlab.Reference`, which rounds as a GPU does, and score it."""
        return self.score(Reference(model)(self.feed))
