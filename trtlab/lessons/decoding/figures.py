"""The figures of lesson 22: probabilities, times, attention masks and memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from trtlab.lessons.decoding import smollm
from trtlab.measure.accuracy import softmax
from trtlab.samples.arrays import Array
from trtlab.views.charts import Numbers, bars
from trtlab.views.panel import Panel, slider, switch
from trtlab.views.picture import PALE, SKY, SLATE, Picture, colour_of, drawing, number


@dataclass(frozen=True)
class Size:
    """How many weights a model has, and how many values it caches for each token."""

    weights: int
    row: int


SIZES = {
    "SmolLM2 135M": Size(134_515_008, smollm.ROW[0] * smollm.ROW[1]),
    "Llama 3.1 8B": Size(8_030_261_248, 32 * 2 * 8 * 128),
}
_BYTES = {"fp32": 4, "fp16": 2, "fp8": 1}
_T4_GB, _T4_GB_PER_S = 16, 320


def next_tokens(logits: Array, text_of: Callable[[Sequence[int]], str], source: str) -> Picture:
    """Draw the probabilities of the five likeliest tokens. `text_of` turns token ids into text."""
    percent = 100 * softmax(logits)
    likeliest = {repr(text_of([n])): percent[n] for n in np.argsort(-percent)[:5]}
    return bars("The reply's first token", likeliest, "probability (%)", source)


def token_times(series: Mapping[str, tuple[Numbers, Numbers]], source: str) -> Picture:
    """Draw the time of a step against the text's length. `series` has each line's (tokens, ms)."""
    alt = "The time for each token, as the text grows. " + " ".join(
        f"{name}: {number(ms[0])} ms at {tokens[0]} tokens, {number(ms[-1])} ms at {tokens[-1]}."
        for name, (tokens, ms) in series.items()
        if len(ms)
    )
    with drawing(alt, 3.0, source) as (figure, picture):
        axes = figure.subplots()
        for index, (name, (tokens, ms)) in enumerate(series.items()):
            style = "os^"[index % 3] + "-"
            axes.plot(tokens, ms, style, ms=4, color=colour_of(name, index), label=name)
        axes.set(title="The time for each token", xlabel="tokens so far", ylabel="ms")
        axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
        axes.grid()
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return picture


def masks(feeds: Mapping[str, Mapping[str, Array]]) -> Picture:
    """Draw the attention mask of each step. `feeds` maps a step's title to its inputs."""
    shown = {title: feed["attention_mask"] for title, feed in feeds.items()}
    alt = "Attention masks. " + " ".join(
        f"{title}: the new tokens read {', '.join(map(str, mask.sum(axis=1)))} tokens."
        for title, mask in shown.items()
    )
    heights = [len(mask) for mask in shown.values()]
    widest = max(mask.shape[1] for mask in shown.values())
    with drawing(alt, 0.5 + 0.62 * len(shown) + 0.27 * sum(heights)) as (figure, picture):
        column = figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (title, mask) in zip(column, shown.items(), strict=True):
            tokens, slots = len(mask), mask.shape[1] - len(mask)
            kinds = mask * np.repeat([1, 2], [slots, tokens])
            colours = ListedColormap([PALE, SKY, SLATE])
            axes.pcolormesh(kinds, cmap=colours, vmin=0, vmax=2, ec="white", lw=1.5)
            axes.axvline(slots, color="black", lw=1.5)
            names = [f"slot {n}" for n in range(slots)] + [f"new {n}" for n in range(tokens)]
            axes.set_xticks(np.arange(len(names)) + 0.5, names, size=8.5)
            rows = [f"position {n}" for n in feeds[title]["position_ids"]]
            axes.set_yticks(np.arange(tokens) + 0.5, rows, size=8.5)
            axes.set(title=title, xlim=(0, widest), ylim=(tokens, 0))
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        keys = {"reads a cached token": SKY, "reads a new token": SLATE, "hidden": PALE}
        patches = [Patch(color=colour, label=label) for label, colour in keys.items()]
        figure.legend(handles=patches, loc="outside lower center", ncols=3)
    return picture


def memory_gb(model: str, precision: str, context: int, users: int) -> tuple[float, float]:
    """Return the GB of a model's weights, and of full KV caches of `context` tokens for `users`."""
    size, value_gb = SIZES[model], _BYTES[precision] / 1e9
    return size.weights * value_gb, size.row * context * users * value_gb


def memory_panel() -> Panel:
    """Return a widget that calculates the memory for a context length and a precision."""

    def draw(model: str, precision: str, context: int, users: int) -> Picture:
        weights, caches = memory_gb(model, precision, context, users)
        total = weights + caches
        verdict = (
            f"A T4 needs at least {number(1000 * total / _T4_GB_PER_S)} ms per step to read it."
            if total < _T4_GB
            else f"That doesn't fit in a T4's {_T4_GB} GB."
        )
        title = f"{number(total)} GB in {precision.upper()}. {verdict}"
        cache = "1 KV cache" if users == 1 else f"{users} KV caches"
        alt = f"{model}: weights {number(weights)} GB, {cache} {number(caches)} GB. {title}"
        source = f"Calculated, not measured. A T4 reads {_T4_GB_PER_S} GB per second."
        with drawing(alt, 2.1, source, fit=False) as (figure, picture):
            figure.subplots_adjust(left=0.17)
            axes = figure.subplots()
            labels = ["weights", f"{cache} of\n{context:,} tokens"]
            drawn = axes.barh(labels, [weights, caches], 0.65, color=colour_of(precision))
            axes.bar_label(drawn, [number(weights), number(caches)], padding=3)
            axes.invert_yaxis()
            axes.margins(x=0.12)
            axes.set(title=title, xlabel="GB of GPU memory")
        return picture

    return Panel(
        draw,
        model=switch(list(SIZES), upper=False),
        precision=switch(list(_BYTES), "fp16"),
        context=slider("context length", (512, 1024, 2048, 4096, 8192), 2048),
        users=slider("users", (1, 4, 16, 64)),
    )
