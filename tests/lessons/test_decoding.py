"""Lesson 22's decoder graph, its text stream, and the figures that its prose quotes."""

import ast

import numpy as np
import onnx
import pytest

from trtlab.builder.parse import refusals
from trtlab.course.prebuild import code_of
from trtlab.graph.reference import Reference
from trtlab.lessons.decoding import END, QUESTIONS, ROW, Chat, decoder, figures, smollm

BLOCKS, WIDTH, IDS = 2, 48, [3, 9, 1, 17, 4, 4, 30]


@pytest.fixture(scope="module")
def lesson():
    """The functions that the lesson defines with no model and no GPU."""
    first, *cells = code_of("22_language_model", solutions=False)
    wanted = [cell for cell in cells if "def generate(" in cell or "def feed_for(" in cell]
    names = {}
    imports = [node for node in ast.parse(first).body if not isinstance(node, ast.Expr)]
    exec("\n".join([*map(ast.unparse, imports), *wanted]), names)
    return names


@pytest.fixture(scope="module")
def weights():
    rng = np.random.default_rng(0)
    sizes = {"q": (576, WIDTH), "k": (192, WIDTH), "v": (192, WIDTH), "o": (WIDTH, 576)}
    sizes |= {"gate": (40, WIDTH), "up": (40, WIDTH), "down": (WIDTH, 40)}
    shapes = {"model.embed_tokens.weight": (32, WIDTH), "model.norm.weight": (WIDTH,)}
    for block in (f"model.layers.{n}" for n in range(BLOCKS)):
        shapes |= {f"{block}.{name}_proj.weight": shape for name, shape in sizes.items()}
        shapes |= {f"{block}.{n}_layernorm.weight": (WIDTH,) for n in ("input", "post_attention")}
    return {
        name: rng.normal(size=shape) / np.sqrt(shape[-1] if shape[1:] else 1)
        for name, shape in shapes.items()
    }


def textbook_logits(weights, ids):
    """Llama with no cache, one head at a time, and with RoPE as a complex product."""

    def norm(x, gain):
        return gain * x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)

    def rope(x):
        angles = np.outer(range(len(x)), 1e5 ** (-np.arange(32) / 32))
        turned = (x[:, :32] + 1j * x[:, 32:]) * np.exp(1j * angles)
        return np.hstack([turned.real, turned.imag])

    x = weights["model.embed_tokens.weight"][ids]
    for block in range(BLOCKS):
        w = {name.split(".")[-2]: w.T for name, w in weights.items() if f".{block}." in name}
        normed, heads = norm(x, w["input_layernorm"]), []
        q, k, v = ((normed @ w[f"{n}_proj"]).reshape(len(ids), -1, 64) for n in "qkv")
        for head in range(9):
            shares = np.tril(np.exp(rope(q[:, head]) @ rope(k[:, head // 3]).T / 8))
            heads.append(shares / shares.sum(1, keepdims=True) @ v[:, head // 3])
        x = x + np.hstack(heads) @ w["o_proj"]
        normed = norm(x, w["post_attention_layernorm"])
        gate = normed @ w["gate_proj"]
        x = x + (gate / (1 + np.exp(-gate)) * (normed @ w["up_proj"])) @ w["down_proj"]
    return norm(x[-1], weights["model.norm.weight"]) @ weights["model.embed_tokens.weight"].T


def stepper(lesson, model, cache):
    reference = Reference(model)

    def step(ids, seen):
        outputs = reference(lesson["feed_for"](ids, seen, len(cache)) | {"cache": cache})
        cache[seen : len(ids)] = outputs["new_rows"]
        return outputs["logits"][0]

    return step


@pytest.mark.parametrize(("dtype", "atol"), [("float32", 1e-4), ("float16", 0.03)])
def test_steps_over_a_used_cache_give_the_textbook_logits(lesson, weights, dtype, atol):
    onnx.checker.check_model(model := decoder(dtype, weights), full_check=True)
    used = np.random.default_rng(1).normal(0, 9, (len(IDS), 6 * BLOCKS, 64)).astype(dtype)
    step = stepper(lesson, model, used)
    for seen, end in [(0, 3), (3, 4), (4, 6), (6, 7)]:
        expected = textbook_logits(weights, IDS[:end])
        np.testing.assert_allclose(step(IDS[:end], seen), expected, atol=atol)


def test_fp16_survives_activations_as_large_as_smollms(lesson, weights):
    embeddings = weights["model.embed_tokens.weight"].copy()
    embeddings[IDS[0], 5] = 26_000
    large = weights | {"model.embed_tokens.weight": embeddings}
    step = stepper(lesson, decoder("float16", large), np.zeros((8, 6 * BLOCKS, 64), np.float16))
    np.testing.assert_allclose(step(IDS, 0), textbook_logits(large, IDS), rtol=0.02, atol=0.03)


@pytest.mark.needs("builder")
def test_tensorrt_parses_the_graph(weights):
    assert not refusals(decoder("float16", weights))


def test_a_text_that_outgrows_the_cache_is_refused(lesson):
    with pytest.raises(ValueError, match="256 tokens, but the cache has only 255"):
        lesson["feed_for"]([0] * 256, 255)


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_the_sampler_draws_from_the_softmax_of_the_likely_tokens(lesson, temperature):
    logits, rng = np.float32([5, 4, -9, 1]), np.random.default_rng(0)
    chances = np.exp(logits / temperature)
    chances[chances < chances.max() / 10] = 0
    draws = [lesson["sample"](logits, temperature, rng) for _ in range(4000)]
    assert np.allclose(np.bincount(draws, minlength=4) / 4000, chances / chances.sum(), atol=0.03)


def test_only_fp8_and_4096_tokens_fit_16_users_of_llama_in_a_t4():
    fits = [
        (precision, context)
        for precision in ("fp32", "fp16", "fp8")
        for context in (512, 4096, 8192)
        if sum(figures.memory_gb("Llama 3.1 8B", precision, context, 16)) < 16
    ]
    assert fits == [("fp8", 512), ("fp8", 4096)]


@pytest.mark.needs("smollm")
def test_the_published_model_gives_the_reply_that_transformers_gives(lesson, capsys):
    chat, published = Chat(), smollm.load_weights()
    assert sum(w.size for w in published.values()) == figures.SIZES["SmolLM2 135M"].weights
    step = stepper(lesson, decoder("float32", published), np.zeros((64, *ROW), np.float32))
    chat.stream(lesson["generate"](step, chat.prompt(QUESTIONS[0]), 13))
    reply = "The sky is blue because of a process called Rayleigh scattering.\n"
    assert capsys.readouterr().out == reply and chat.text([END]) == "<|im_end|>"


@pytest.mark.needs("smollm")
def test_a_character_of_several_tokens_streams_whole(capsys):
    chat = Chat()
    reply = chat.stream(ids := chat.prompt("é 日本 🙂 <b>"))
    assert capsys.readouterr().out == chat.text(ids) + "\n" and "é 日本 🙂 <b>" in chat.text(ids)
    assert reply.ids == ids and len(reply.times_ms) == len(ids)
