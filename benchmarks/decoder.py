"""Lesson 22's FP16 engine and Python loop, against FP32's tokens and against torch.compile.

python -m benchmarks.decoder

It runs the lesson's own cells, and needs PyTorch and transformers. It fails if a greedy token
differs from FP32's except at a near tie, if the engine makes under 1.5 times the tokens per second
of torch.compile, or if the lesson's loop takes over 20% longer than the engine alone.
"""

import re
import statistics
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers

from trtlab.course.prebuild import code_of
from trtlab.lessons.decoding import QUESTIONS, CudaGraph, gpu_turn, smollm
from trtlab.machine.editions import live_source
from trtlab.zoo.downloads import fetch

TOKENS, TIMED_TOKENS, ROUNDS = 48, 200, 5
NEAR_TIE, TARGET_SPEEDUP, TARGET_OVERHEAD = 0.1, 1.5, 1.2
CELLS = (
    *("Chat()", "def generate(", "def feed_for(", "def on_cpu(", "ROW_BYTES ="),
    *("trtlab.build(", "deserialize_cuda_engine(", "def on_gpu(", "def with_graph("),
)
"""A piece of the text of each cell that is run, after the lesson's first."""
_DEMONSTRATION = r"(?m)^(?:.*chat\.stream\(|def fastest_ms)"
"""The line of a cell from which it only shows its functions at work."""


def run_lesson() -> SimpleNamespace:
    """Run the cells that make the engine and the loop, and return their variables."""
    first, *cells = code_of("22_language_model", solutions=False)
    names: dict[str, Any] = {}
    exec(first, names)
    names |= {"Bars": lambda: None, "print": lambda *_, **__: None}
    for piece in CELLS:
        code = next(cell for cell in cells if piece in cell).replace("%%needs", "#")
        exec(re.split(_DEMONSTRATION, code)[0], names)
    return SimpleNamespace(**names)


def load_peer(device: str) -> Any:
    """Return transformers' own SmolLM2 in FP16."""
    weights = {k: torch.from_numpy(w.astype(np.float16)) for k, w in smollm.load_weights().items()}
    vocabulary, width = weights["model.embed_tokens.weight"].shape
    config = transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=len(weights["model.layers.0.mlp.up_proj.weight"]),
        num_hidden_layers=smollm.BLOCKS,
        num_attention_heads=smollm.HEADS,
        num_key_value_heads=smollm.KV_HEADS,
        max_position_embeddings=smollm.POSITIONS,
        rope_theta=smollm.ROPE_BASE,
        rms_norm_eps=smollm.EPSILON,
        tie_word_embeddings=True,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float16)
    model.load_state_dict(weights | {"lm_head.weight": weights["model.embed_tokens.weight"]})
    return model.to(device).eval()


class Peer:
    """Greedy decoding with a static cache. A compiled step, with its argmax, is one CUDA graph."""

    def __init__(self, slots: int, prompt: list[int], device: str = "cuda") -> None:
        self.model, self.prompt = load_peer(device), torch.tensor([prompt], device=device)
        self.cache = transformers.StaticCache(config=self.model.config, max_cache_len=slots)
        self.token, self.position = (torch.zeros_like(self.prompt[:, :1]) for _ in range(2))
        self.compiled = torch.compile(self.forward, fullgraph=True, dynamic=False)

    def forward(self, ids: Any, positions: Any) -> None:
        """Run new tokens, and leave the next token and its position on the GPU."""
        where = {"position_ids": positions, "cache_position": positions[0]}
        logits = self.model(ids, past_key_values=self.cache, use_cache=True, **where).logits
        self.token.copy_(logits[:, -1:].argmax(-1))
        self.position.copy_(positions[:, -1:] + 1)

    def prefill(self) -> None:
        self.cache.reset()
        self.forward(self.prompt, torch.ones_like(self.prompt).cumsum(1) - 1)

    def capture(self) -> Callable[[], None]:
        """Compile the decode step, and return a function that replays it."""
        self.prefill()
        for _ in range(3):
            self.compiled(self.token, self.position)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            self.compiled(self.token, self.position)
        return graph.replay


def agrees(lesson: SimpleNamespace, name: str, prompt: list[int], got: list[int]) -> bool:
    """Print how greedy tokens compare with FP32's, and return whether any other is a near tie."""
    gaps, ids, seen = [], list(prompt), 0
    for token in got:  # FP32 follows the same text, so that the steps after a tie are checked too
        logits = lesson.on_cpu(ids, seen)
        gaps.append(float(logits.max() - logits[token]))
        ids, seen = [*ids, token], len(ids)
    ties = "".join(f"; token {n} is {gap:.3f} below its best" for n, gap in enumerate(gaps) if gap)
    print(f"{name}: {gaps.count(0)} of {len(got)} tokens are FP32's choice{ties}", flush=True)
    return len(got) == TOKENS and max(gaps) < NEAR_TIE


def replay_ms(launch: Callable[[], object], wait: Callable[[], object]) -> float:
    """The mean time of steps that are launched back to back."""
    wait()
    began = time.perf_counter()
    for _ in range(TIMED_TOKENS):
        launch()
    wait()
    return 1000 * (time.perf_counter() - began) / TIMED_TOKENS


def loop_ms(tokens: Any) -> float:
    """The mean time for an iterator to give a token, after its first."""
    ends = [time.perf_counter() for _ in tokens]
    return 1000 * (ends[-1] - ends[0]) / (len(ends) - 1)


@torch.no_grad()
def main() -> int:
    fetch("smollm")
    lesson = run_lesson()
    versions = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{live_source()}; {versions}; {lesson.SLOTS} slots")
    right = True
    for question in QUESTIONS:
        prompt = lesson.chat.prompt(question)
        got = list(lesson.generate(lesson.with_graph, prompt, TOKENS))
        right &= agrees(lesson, question, prompt, got)

    story = lesson.chat.prompt(QUESTIONS[1])
    peer = Peer(lesson.SLOTS + 1, story)  # its cache also holds the new token
    replay = peer.capture()

    def peer_tokens(count: int) -> Any:
        peer.prefill()
        for _ in range(count):
            yield peer.token.item()
            replay()

    def peer_ms() -> float:
        peer.prefill()
        return replay_ms(replay, torch.cuda.synchronize)

    right &= agrees(lesson, "torch.compile", story, list(peer_tokens(TOKENS)))
    stream = lesson.stream
    engine = CudaGraph(stream, lambda: lesson.decode.execute_async_v3(stream.handle))
    routes = {
        "torch.compile": peer_ms,
        "torch.compile, reading each token": lambda: loop_ms(peer_tokens(TIMED_TOKENS)),
        "engine": lambda: replay_ms(engine.launch, stream.synchronize),
        "loop, greedy": lambda: loop_ms(lesson.generate(lesson.with_graph, story, TIMED_TOKENS)),
        "loop, sampling": lambda: loop_ms(
            lesson.generate(lesson.with_graph, story, TIMED_TOKENS, 0.7)
        ),
    }
    with gpu_turn():
        rounds = [{name: route() for name, route in routes.items()} for _ in range(ROUNDS)]
    ms = {name: statistics.median(times[name] for times in rounds) for name in routes}
    for name, value in ms.items():
        print(f"{name}: {value:.3f} ms per token, {1000 / value:,.0f} tokens per second")
    speedup, overhead = ms["torch.compile"] / ms["engine"], ms["loop, sampling"] / ms["engine"]
    print(f"The engine is {speedup:.2f}x as fast. The loop with sampling adds {overhead - 1:.0%}.")
    return int(not right or speedup < TARGET_SPEEDUP or overhead > TARGET_OVERHEAD)


if __name__ == "__main__":
    sys.exit(main())
