"""Loads the embedder that `--embedder` names, and embeds a file's questions in batches."""

import argparse
import importlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from redis import ResponseError

from .._core.info import parse_info
from .._core.protocol import Argument, build_vector_arguments, pack_vector, unpack_vector
from .._core.readability import ExactOnlyReason, get_exact_only_reason
from .._core.runtime import run_sync
from ..embedders import Embedder, OnnxEmbedder, OpenAIEmbedder, SentenceTransformerEmbedder, Vector
from ..synchronous import Cache
from .console import InputError, create_progress_bar

DEFAULT_EMBEDDER = "onnx:Xenova/all-MiniLM-L6-v2"
BATCH_SIZE = 256


def import_function(path: str) -> Callable[[str], Any]:
    """`path` is `MODULE:NAME`. The module can be in the working directory."""
    module, _, attribute = path.partition(":")
    sys.path.append(str(Path.cwd()))
    if callable(function := getattr(importlib.import_module(module), attribute, None)):
        return function  # type: ignore[no-any-return]
    raise InputError(f"{module} has no function {attribute}")


def load_embedder(spec: str, prefix: str = "") -> Callable[[str], Any]:
    """`spec` is a value of `--embedder`."""
    kind, _, name = spec.partition(":")
    if kind == "onnx" and name:
        return OnnxEmbedder(name, prefix=prefix)
    if kind == "st" and name:
        return SentenceTransformerEmbedder(name, prefix=prefix)
    if prefix:
        raise InputError(f"--prefix requires an onnx: or st: embedder, not {spec}")
    if kind == "openai" and name:
        return OpenAIEmbedder(name)
    if kind == "python" and name.partition(":")[2]:
        return import_function(name)
    raise InputError(
        f"the embedder must be onnx:MODEL, st:MODEL, openai:MODEL or python:MODULE:NAME, not {spec}"
    )


class PrecomputedEmbedder:
    """An embedder for a fixed set of texts, which its constructor embeds in batches."""

    def __init__(self, embedder: Callable[[str], Any], texts: Iterable[str]) -> None:
        self.name: str | None = getattr(embedder, "name", None)
        self.packed_vectors: dict[str, bytes] = {}
        self._exact_only_reasons: dict[str, ExactOnlyReason | None] = {}
        # Sorted, so that a batch needs little padding.
        unique_texts = sorted(dict.fromkeys(texts), key=len)
        with create_progress_bar("embedding", total=len(unique_texts)) as bar:
            for start in range(0, len(unique_texts), BATCH_SIZE):
                batch = unique_texts[start : start + BATCH_SIZE]
                vectors = embedder.many(batch) if isinstance(embedder, Embedder) else map(embedder, batch)
                for text, vector in zip(batch, vectors, strict=True):
                    self.packed_vectors[text] = pack_vector(vector)
                    self._exact_only_reasons[text] = get_exact_only_reason(embedder, text)
                bar.update(len(batch))

    def get_exact_only_reason(self, text: str) -> ExactOnlyReason | None:
        return self._exact_only_reasons[text]

    def get_vector_arguments(self, text: str) -> tuple[Argument, ...]:
        if self.get_exact_only_reason(text):
            return ()
        return build_vector_arguments(self.packed_vectors[text], self.name)

    def __call__(self, text: str) -> Vector:
        return unpack_vector(self.packed_vectors[text])


def embed_texts(
    options: argparse.Namespace, cache: Cache, texts: Iterable[str], keys: Iterable[str] = ()
) -> PrecomputedEmbedder:
    """Raises InputError if `--embedder` is not that of `keys`, which default to all keys of `cache`."""
    embedder = load_embedder(options.embedder, options.prefix)
    name, server = getattr(embedder, "name", None), cache._server
    commands = [("SEMCACHE.INFO", key) for key in keys or run_sync(cache._list_keys())]
    for (_, key), info in zip(commands, map(parse_info, run_sync(server.execute_all(commands))), strict=True):
        if info["embedder"] and name and info["embedder"] != name:
            try:
                # The module decides: a cache that 0.1.0 saved as `model` accepts `model#options`.
                vector = build_vector_arguments(pack_vector([1.0] * info["dimension"]), name)
                cache._execute_command("SEMCACHE.EXPLAIN", key, "probe", *vector)
            except ResponseError:
                raise InputError(
                    f"{key} holds vectors of {info['embedder']}, not of {name}: choose it with --embedder"
                ) from None
    return PrecomputedEmbedder(embedder, texts)
