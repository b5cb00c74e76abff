"""Load the files and weights of pretrained models, and tokenize text for them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from trtlab.errors import UnavailableError
from trtlab.files.reading import PathLike
from trtlab.samples.arrays import Array
from trtlab.zoo.downloads import MODELS, is_downloaded, path_of


def downloaded(name: str, file: str) -> Path:
    """Return the path of one of a model's files. Raises UnavailableError if it isn't downloaded."""
    if not is_downloaded(name):
        raise UnavailableError(
            f"{MODELS[name].title} is not downloaded yet. Run the cell that downloads it."
        )
    return path_of(name, file)


def with_weights(graph: PathLike, name: str) -> onnx.ModelProto:
    """Load an ONNX graph, and fill in its weights from the downloaded model `name`.

    The graph must have been exported with its weights as inputs. They become initializers.
    """
    from safetensors import safe_open

    model = onnx.load(graph)
    with safe_open(downloaded(name, "model.safetensors"), "numpy") as stored:
        names = set(stored.keys())
        for value in [value for value in model.graph.input if value.name in names]:
            weight = numpy_helper.from_array(stored.get_tensor(value.name), value.name)
            model.graph.initializer.append(weight)
            model.graph.input.remove(value)
    return model


def load_tokenizer(path: Path) -> Any:
    """Return the tokenizers.Tokenizer that is saved at `path`, ready to encode text."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(path))
    # tokenizers 1.0 and later must compile before encoding.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def tokenize(tokenizer_path: Path, sentences: Sequence[str], length: int) -> dict[str, Array]:
    """Return the INT64 arrays `input_ids`, `attention_mask` and `token_type_ids` for sentences.

    Each sentence is truncated or padded to `length` tokens.
    """
    tokenizer = load_tokenizer(tokenizer_path)
    ids, mask = np.zeros((2, len(sentences), length), np.int64)
    for row, encoded in enumerate(tokenizer.encode_batch(list(sentences))):
        *tokens, end_token = list(encoded.ids)[: sum(encoded.attention_mask)]
        kept = [*tokens[: length - 1], end_token]
        ids[row, : len(kept)], mask[row, : len(kept)] = kept, 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
