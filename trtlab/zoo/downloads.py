"""Download the lessons' pretrained models from Hugging Face, and keep them in the cache."""

import hashlib
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

from trtlab.errors import FileError
from trtlab.files.cache_folder import cache_folder, locked_in_cache, make_shared, share


@dataclass(frozen=True)
class Published:
    """A pretrained model in a Hugging Face repository, at a fixed revision."""

    title: str
    repository: str
    revision: str
    credit: str
    files: dict[str, tuple[int, str]]
    """Maps each file name to its size in bytes and the first digits of its SHA-256 checksum."""

    @property
    def megabytes(self) -> int:
        """The total size of the model's files, in MB."""
        return round(sum(size for size, _ in self.files.values()) / 1e6)


MODELS = {
    "resnet18": Published(
        "ResNet-18",
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "trained by Ross Wightman for timm",
        {"model.safetensors": (46_807_446, "80c49dee3da4822c009c5a7f")},
    ),
    "t5": Published(
        "T5-small",
        "google-t5/t5-small",
        "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
        "by Colin Raffel and others at Google",
        {
            "tokenizer.json": (1_389_353, "d2acde0d8d71dd30a711834b"),
            "model.safetensors": (242_043_056, "bd944e5f1b3ad9b70dd9d000"),
        },
    ),
    "minilm": Published(
        "MiniLM",
        "Xenova/all-MiniLM-L6-v2",
        "751bff37182d3f1213fa05d7196b954e230abad9",
        "by Sentence Transformers, exported by Xenova",
        {
            "tokenizer.json": (711_661, "da0e79933b9ed51798a3ae27"),
            "onnx/model.onnx": (90_387_606, "759c3cd2b7fe7e93933ad23c"),
        },
    ),
    "smollm": Published(
        "SmolLM2-135M-Instruct",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        "by Loubna Ben Allal and others at Hugging Face",
        {
            "tokenizer.json": (2_104_556, "9ca9acddb6525a194ec8ac7a"),
            "model.safetensors": (269_060_552, "5af571cbf074e6d21a03528d"),
        },
    ),
}
"""The models by name. `%%needs` accepts these names. All have the Apache 2.0 licence."""


def path_of(name: str, file: str) -> Path:
    """Return the path in the cache for one of a model's files, whether or not it exists."""
    return cache_folder() / "models" / f"{name}.{Path(file).name}"


def is_downloaded(name: str) -> bool:
    """Return whether all of a model's files exist with the right size. `fetch` checks content."""
    sizes = {path_of(name, file): size for file, (size, _) in MODELS[name].files.items()}
    return all(path.is_file() and path.stat().st_size == size for path, size in sizes.items())


def _has_checksum(path: Path, checksum: str) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest().startswith(checksum)


def _fetch_file(model: Published, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it reports every retry
    path.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(".part", dir=path.parent) as folder:
        found = hf_hub_download(model.repository, file, revision=model.revision, local_dir=folder)
        if not _has_checksum(Path(found), model.files[file][1]):
            raise ValueError("the downloaded file had the wrong checksum, so it was deleted")
        Path(found).replace(path)
    share(path)


def fetch(name: str) -> None:
    """Download a model's missing or damaged files. Raises FileError if a download fails."""
    model = MODELS[name]
    for file, (_, checksum) in model.files.items():
        path = path_of(name, file)
        make_shared(path.parent)
        try:
            with locked_in_cache(path):
                if not _has_checksum(path, checksum):
                    _fetch_file(model, file, path)
        except Exception as error:  # the exception type depends on the client's HTTP library
            why = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            raise FileError(f"Could not download {file} from {model.repository}: {why}.") from None
