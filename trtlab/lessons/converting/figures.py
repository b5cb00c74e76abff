"""The figures and the widget of lesson 23."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from trtlab.graph.reference import Reference
from trtlab.lessons.converting.node_types import node_precisions
from trtlab.lessons.converting.props import tokens_for
from trtlab.lessons.converting.search import Evaluation, Score, best_answers, embeddings
from trtlab.lessons.converting.sentences import ANSWERS
from trtlab.quant.precisions import FP32
from trtlab.samples.arrays import Array
from trtlab.views.charts import draw_bars
from trtlab.views.notes import Note, Table
from trtlab.views.panel import Panel, switch, text_box
from trtlab.views.picture import SLATE, Picture, colour_of, drawing, short

_BLOCK = "/encoder/layer.1"
STEPS = {
    "make the\nmask\nMul": "/Mul",
    "query\n\nMatMul": f"{_BLOCK}/attention/self/query/MatMul",
    "attention\nscores\nMatMul": f"{_BLOCK}/attention/self/MatMul",
    "add the\nmask\nAdd": f"{_BLOCK}/attention/self/Add",
    "attention\nweights\nSoftmax": f"{_BLOCK}/attention/self/Softmax",
    "weighted\nsum\nMatMul": f"{_BLOCK}/attention/self/MatMul_1",
    "residual\n\nAdd": f"{_BLOCK}/attention/output/Add",
    "norm's\nsquare\nPow": f"{_BLOCK}/attention/output/LayerNorm/Pow",
    "feed\nforward\nMatMul": f"{_BLOCK}/output/dense/MatMul",
}
"""Maps a label to a node's name, for the mask and for some nodes of MiniLM's second block."""


def similarities(evaluation: Evaluation, count: int = 8) -> Picture:
    """Return a grid of the original model's scores for the first questions and answers."""
    questions, answers = np.split(evaluation.expected, 2)
    scores = questions[:count] @ answers[:count].T
    right = (best_answers(evaluation.expected) == np.arange(len(questions))).sum()
    title = f"FP32 finds the right answer to {right} of {len(questions)} questions"
    alt = f"{title}. A grid of cosines for the first {count}, which is darkest on its diagonal."
    with drawing(alt, 3.3, Reference.source) as (figure, picture):
        axes = figure.subplots()
        axes.imshow(scores, cmap="Blues", vmin=0, vmax=0.8, aspect="auto")
        for (row, column), score in np.ndenumerate(scores):
            colour = "white" if score > 0.45 else "black"
            axes.text(column, row, f"{score:.2f}", ha="center", va="center", color=colour)
        axes.set_yticks(range(count), [f"{n + 1}. {x}" for n, x in enumerate(ANSWERS)][:count])
        axes.set_xticks(range(count), map(str, range(1, count + 1)))
        axes.set(title=title, xlabel="answer (each cell is a cosine similarity)")
    return picture


def precision_map(folder: Path, files: Mapping[str, str]) -> Picture:
    """Return a grid of the precision of the nodes in STEPS. `files` maps a label to a file name."""
    rows = {}
    for label, file in files.items():
        found = node_precisions(onnx.load(folder / file))
        rows[label] = [found[name] for name in STEPS.values()]
    steps = [" ".join(step.split()) for step in STEPS]
    alt = "The precision of nine of MiniLM's nodes. " + " ".join(
        f"{label}: {', '.join(f'{step} {p}' for step, p in zip(steps, row, strict=True))}."
        for label, row in rows.items()
    )
    with drawing(alt, 1.35 + 0.42 * len(rows), "read from the ONNX files") as (figure, picture):
        axes = figure.subplots()
        for y, row in enumerate(rows.values()):
            axes.bar(range(len(row)), 0.84, 0.92, y - 0.42, color=[p.colour for p in row])
            for x, precision in enumerate(row):
                colour = "white" if precision == FP32 else "black"
                axes.text(x, y, str(precision), ha="center", va="center", color=colour)
        axes.set_xticks(range(len(STEPS)), STEPS, size=8.5)
        axes.set_yticks(range(len(rows)), rows)
        axes.set(xlim=(-0.5, len(STEPS) - 0.5), ylim=(len(rows) - 0.5, -0.5))
        axes.set_title("The mask, and some nodes of the second block")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return picture


def cosines(scores: Mapping[str, Score]) -> Picture:
    """Return a chart with a dot for each sentence's cosine similarity to the original."""
    title = "Each dot is one sentence"
    alt = f"{title}. " + " ".join(f"{name}: {score}." for name, score in scores.items())
    with drawing(alt, 1.4 + 0.45 * len(scores), Reference.source) as (figure, picture):
        axes = figure.subplots()
        for row, (name, score) in enumerate(scores.items()):
            spread = np.linspace(-0.25, 0.25, len(score.cosines))
            axes.plot(score.cosines, row + spread, "o", ms=3.5, alpha=0.7, color=colour_of(name))
        axes.set_yticks(range(len(scores)), [f"{n}\nmean {s.mean:.3f}" for n, s in scores.items()])
        axes.invert_yaxis()
        axes.set(title=title, xlabel="cosine similarity to the FP32 embedding (1 is best)")
        axes.set_xlim(right=1)
        axes.grid(axis="x")
    return picture


def search_panel(folder: Path, files: Mapping[str, str]) -> Panel:
    """Return a widget that answers a question with a chosen model. `files` has each by label."""

    def embed(reference: Reference, sentences: list[str]) -> Array:
        tokens = tokens_for(sentences)
        return embeddings(reference(tokens), tokens["attention_mask"])

    @functools.lru_cache(1)  # each holds a copy of the weights
    def load(model: str) -> tuple[Reference, Array]:
        reference = Reference(folder / files[model])
        return reference, embed(reference, answers)

    def draw(question: str, model: str) -> Picture | Note:
        reference, vectors = load(model)
        scores = vectors @ embed(reference, [question])[0]
        if np.isnan(scores).any():
            return Note("Every score is NaN, so the search has no answer.", "bad", f"{model}:")
        best = np.argsort(-scores)[:4]
        title = f"{model}: {short(question, 30)}"
        alt = f"{title} The best answer is: {answers[best[0]]}"
        with drawing(alt, 2.1, Reference.source) as (figure, picture):
            axes = figure.subplots()
            shown = {answers[n]: round(float(scores[n]), 2) for n in best}
            draw_bars(axes, shown, "cosine similarity", [colour_of(model), *[SLATE] * 3])
            axes.set_yticks(range(len(shown)), shown)
            axes.set(title=title, xlim=(0, 1.15), xticks=[0, 0.5, 1])
        return picture

    answers = list(ANSWERS.values())
    question = text_box("Question", "My lamp came in pieces")
    question.continuous_update = False
    return Panel(draw, question=question, model=switch(list(files), upper=False))


@dataclass(frozen=True)
class Result:
    """An engine's accuracy, its median time for one batch, and its plan's size."""

    score: Score
    ms: float
    plan_bytes: int


def results_table(results: Mapping[str, Result]) -> Table:
    """Return a table of each engine's accuracy, time and size."""
    header = "Engine", "Mean cosine", "Lowest", "Same answer", "GPU compute (ms)", "Plan (MiB)"
    rows = [
        (
            name,
            f"{result.score.mean:.4f}",
            f"{result.score.cosines.min():.4f}",
            f"{result.score.same_answers} of {len(ANSWERS)}",
            f"{result.ms:.3f}",
            f"{result.plan_bytes / 2**20:.0f}",
        )
        for name, result in results.items()
    ]
    return Table(header, rows, "The cosines and answers are compared with the original model's.")
