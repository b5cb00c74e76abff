"""Text in and text out: SmolLM2's tokenizer and chat template, and a reply that streams."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trtlab.zoo.pretrained import downloaded, load_tokenizer

END = 2
"""The id of <|im_end|>, the token that ends a message."""
QUESTIONS = (
    "Why is the sky blue?",
    "Write a short story about a robot who learns to paint.",
    "How do I make a good cup of tea?",
    "Write a Python function that checks whether a number is prime.",
    "What should I see on a weekend in Rome?",
)
"""Five prompts whose greedy replies are at least 48 tokens long."""
_LINE_LENGTH = 80
_TEMPLATE = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
)


@dataclass(frozen=True)
class Reply:
    """The tokens of a reply, and the time that each took to generate."""

    ids: list[int]
    times_ms: list[float]


class Chat:
    """SmolLM2's tokenizer. Raises UnavailableError if the model is not downloaded."""

    def __init__(self) -> None:
        self._tokenizer = load_tokenizer(downloaded("smollm", "tokenizer.json"))

    def prompt(self, question: str) -> list[int]:
        """Return the token ids of a question, inside the chat template that the model expects."""
        return list(self._tokenizer.encode(_TEMPLATE.format(question)).ids)

    def text(self, ids: Sequence[int]) -> str:
        """Return the text of token ids, with any special tokens."""
        return str(self._tokenizer.decode(list(map(int, ids)), skip_special_tokens=False))

    def stream(self, tokens: Iterable[int]) -> Reply:
        """Print each token as soon as it is generated. The times leave out the printing."""
        reply, printed, line = Reply([], []), 0, ""
        began = time.perf_counter()
        for token in tokens:
            reply.times_ms.append(1000 * (time.perf_counter() - began))
            reply.ids.append(token)
            # A token may end in the middle of a character, which must wait for the next token.
            text = self.text(reply.ids).rstrip("\N{REPLACEMENT CHARACTER}")
            piece = text[printed:]
            if len(line) > _LINE_LENGTH and piece.startswith(" "):  # Jupyter would split a word
                piece = f"\n{piece[1:]}"
            print(piece, end="", flush=True)
            line = (line + piece).rpartition("\n")[2]
            printed, began = len(text), time.perf_counter()
        print()
        return reply
