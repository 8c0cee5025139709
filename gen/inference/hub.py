"""Runs on the Hugging Face Hub: how they are named, which of their files are shared, and how they are downloaded."""

import re
from pathlib import Path

from gen.config.sources import RUN_MANIFEST
from gen.errors import GenError
from gen.inference.export_folder import EXPORT_MANIFEST
from gen.inference.folds_folder import FOLDS_MANIFEST

# `Path("hf://team/name")` keeps only one of the two slashes, so both spellings are accepted.
_SCHEME = re.compile("hf://?")
_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.ASCII)

_SETTINGS_FILES = (RUN_MANIFEST, "config.yaml", "tuned.json", "fitted.json", "review.json")
_MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-?????-of-?????.safetensors",
    # The Python code of a model that needs `trust_remote_code`, under the names that transformers uses for it.
    "configuration_*.py",
    "modeling_*.py",
    "tokenization_*.py",
)
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "added_tokens.json",
    "special_tokens_map.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "bpe.codes",
    "spiece.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
    # Marian, FSMT, BARTpho, ProphetNet, MyT5 and RoCBert have names of their own.
    "source.spm",
    "target.spm",
    "target_vocab.json",
    "vocab-src.json",
    "vocab-tgt.json",
    "dict.txt",
    "prophetnet.tokenizer",
    "byte_maps.json",
    "word_shape.json",
    "word_pronunciation.json",
)
_EXPORT_FILES = (
    EXPORT_MANIFEST,
    "model.json",
    "tokenizer-literal.json",
    "label-vectors.npz",
    "onnxruntime/model.onnx",
    "onnxruntime/encoder.onnx",
    "onnxruntime/decoder.onnx",
    "onnxruntime/proposer.onnx",
    "onnxruntime/weights.bin",
    "ctranslate2/model.bin",
    "ctranslate2/config.json",
    "ctranslate2/shared_vocabulary.json",
    "index/documents.json",
)
_INDEX_FILES = (
    "index/corpus.json",
    "index/documents.arrow",
    "index/reranker.json",
    "index/bm25-*/index.json",
    "index/bm25-*/counts.npz",
    "index/bm25-*/counts.*.npy",
    "index/bm25-*/weights.*.npy",
    "index/bm25-*/postings.*.npy",
)
# The hub's `*` also matches a slash, so `fold-*/` would let in every folder below a fold.
_RUN_FOLDERS = ("", "fold-[0-9]/", "fold-[0-9][0-9]/", "fold-100/")

SHARED_FILES = [
    "README.md",
    FOLDS_MANIFEST,
    *(
        folder + name
        for folder in _RUN_FOLDERS
        for name in (*_SETTINGS_FILES, *_MODEL_FILES, *_TOKENIZER_FILES, *_EXPORT_FILES, *_INDEX_FILES)
    ),
]
"""The model card and the files that prediction reads, as `allow_patterns` for an upload or a download."""


def hub_name(run: str | Path) -> str | None:
    """Return what follows `hf://`, or None if `run` names a folder.

    >>> hub_name(Path("hf://team/name@v1")), hub_name("team/name")
    ('team/name@v1', None)
    """
    text = Path(run).as_posix()
    scheme = _SCHEME.match(text)
    return text[scheme.end() :] if scheme else None


def local_folder(run: str | Path) -> Path:
    """Return the folder of a run. Only a name that starts with `hf://` is looked up on the hub, and downloaded."""
    if name := hub_name(run):
        return _download(name)
    folder = Path(run)
    if not folder.exists():
        raise GenError(
            f"{folder} is not a run: there is no folder {folder.absolute()}. Give the output folder of `gen train`. "
            "For a run on the hub, write hf://team/name."
        )
    return folder


def _download(name: str) -> Path:
    parts = _NAME.fullmatch(name)
    if not parts:
        raise GenError(f"hf://{name} is not the name of a run. Write hf://team/name, or hf://team/name@revision.")
    manifests = [RUN_MANIFEST, EXPORT_MANIFEST, FOLDS_MANIFEST]
    # The manifests come first, because a model that is not a run may have gigabytes of weights.
    folder = _snapshot(parts, manifests)
    if not any((folder / manifest).is_file() for manifest in manifests):
        raise GenError(
            f"hf://{name} is on the hub, but is not a run: it has no {RUN_MANIFEST}. "
            f"To fine-tune it, set `model: {parts['repo']}` in a config."
        )
    return _snapshot(parts, SHARED_FILES)


def _snapshot(name: re.Match[str], patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name["repo"], revision=name["revision"], allow_patterns=patterns))
    except Exception as error:  # its own errors, and those of its HTTP library
        reason = str(error).strip().partition("\n")[0]
        raise GenError(
            f"cannot download hf://{name[0]} ({reason}). Check the name. For a private run, run `hf auth login` first."
        ) from error
