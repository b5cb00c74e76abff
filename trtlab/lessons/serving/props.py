"""The model and the sentences of lesson 25."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto

from trtlab.graph.editing import simplify
from trtlab.samples.arrays import Array
from trtlab.zoo.pretrained import downloaded, tokenize
from trtlab.zoo.small_models import Declared, Sketch, make_model

LENGTH, WIDTH = 32, 384
"""The number of tokens in a sentence, and the number of values in its embedding."""
HELP_PAGES = (
    "Reset your password",
    "Track a delivery",
    "Return an item for a refund",
    "Change your payment card",
    "Close your account",
    "Contact our staff by phone",
)
_THINGS = ("lamp", "bicycle", "laptop", "kettle", "jacket", "guitar", "tent", "printer")
_FORMS = ("Where is my {}?", "The {} arrived broken.", "Is this {} on sale?", "Cancel the {}.")
QUESTIONS = tuple(form.format(thing) for thing in _THINGS for form in _FORMS)
"""32 different sentences, so that a reply to the wrong request can be detected."""


def embedder() -> onnx.ModelProto:
    """Return MiniLM with one input and one output, which turns sentences into embeddings.

    It takes "tokens", int32 of shape (batch, 32), where 0 is padding. It returns "embedding", of
    shape (batch, 384): the mean of each sentence's token vectors, scaled to length 1. Raises
    UnavailableError if MiniLM has not been downloaded.
    """
    minilm = onnx.load(downloaded("minilm", "onnx/model.onnx"))
    net, zero = Sketch(), np.zeros(1, np.int64)
    ids = net.add("Cast", "tokens", to=TensorProto.INT64, name="input_ids")
    real = net.add("Greater", ids, zero)
    net.add("Cast", real, to=TensorProto.INT64, name="attention_mask")
    net.add("Mul", ids, zero, name="token_type_ids")
    net.nodes += minilm.graph.node
    # MiniLM has opset 11, in which axes are attributes.
    mask = net.add("Unsqueeze", net.add("Cast", real, to=TensorProto.FLOAT), axes=[2])
    total = net.add("ReduceSum", net.add("Mul", "last_hidden_state", mask), axes=[1], keepdims=0)
    net.add("Div", total, net.add("ReduceL2", total, axes=[1]), name="embedding")
    inputs: Declared = {"tokens": ("int32", ("batch", LENGTH))}
    outputs: Declared = {"embedding": ("float32", ("batch", WIDTH))}
    model = make_model(net.nodes, inputs, outputs, net.weights, opset=11)
    model.graph.initializer.extend(minilm.graph.initializer)
    return simplify(model)


def tokens_for(sentences: Sequence[str]) -> Array:
    """Return the embedder's input: a row of 32 token numbers for each sentence, padded with 0."""
    tokens = tokenize(downloaded("minilm", "tokenizer.json"), sentences, LENGTH)
    return tokens["input_ids"].astype(np.int32)
