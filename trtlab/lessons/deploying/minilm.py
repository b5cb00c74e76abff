"""A real sentence encoder from Hugging Face, for practising on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trtlab.errors import FileError, UnavailableError
from trtlab.files.arrays import Array

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_INSTALL = "MiniLM needs two more packages: pip install huggingface-hub tokenizers"


def download_minilm() -> tuple[Path, Path]:
    """The model (90 MB) and its tokenizer. Hugging Face's client keeps them for the next time."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise UnavailableError(_INSTALL) from None
    try:
        model, tokenizer = (
            Path(hf_hub_download(REPOSITORY, name))
            for name in ("onnx/model.onnx", "tokenizer.json")
        )
    except Exception as error:  # the client's errors vary with its HTTP library
        raise FileError(f"{REPOSITORY} can't be downloaded: {error}") from None
    return model, tokenizer


def tokenize(tokenizer_path: Path, sentences: Sequence[str], length: int) -> dict[str, Array]:
    """The model's three INT64 inputs, each sentence cut or padded to `length` tokens."""
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise UnavailableError(_INSTALL) from None
    tokenizer = Tokenizer.from_file(str(tokenizer_path))
    if hasattr(tokenizer, "compile"):  # from tokenizers 1.0, only a compiled one encodes
        tokenizer = tokenizer.compile()
    ids, mask = np.zeros((2, len(sentences), length), np.int64)
    for row, encoded in enumerate(tokenizer.encode_batch(list(sentences))):
        *words, closing = list(encoded.ids)[: sum(encoded.attention_mask)]
        kept = [*words[: length - 1], closing]
        ids[row, : len(kept)], mask[row, : len(kept)] = kept, 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
