"""Embedder classes. A cache also accepts any function from text to a sequence of floats."""

import hashlib
import importlib
import json
import math
import mmap
import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._adapters.openai_endpoint import describe_endpoint
from ._core.embedder_name import build_embedder_name
from ._core.fork import ProcessLocal
from ._core.protocol import pack_vector, unpack_vector
from ._core.readability import ExactOnlyReason, ReadabilityCheck, get_exact_only_reason
from ._core.runtime import run_in_thread
from .synchronous import Cache

if TYPE_CHECKING:
    import httpx2

__all__ = [
    "CachedEmbedder",
    "Embedder",
    "OnnxEmbedder",
    "OpenAIEmbedder",
    "SentenceTransformerEmbedder",
    "Vector",
]

Vector = Sequence[float]

_MAX_ONNX_TOKENS = 256
# The protobuf entry by which a tensor names the file of its weights, with a name of at most 127 bytes.
_EXTERNAL_DATA_PATTERN = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")
_OPENAI_BASE_URL = "https://api.openai.com/v1/"
# Rotating a credential must not rename the embedder.
_CREDENTIAL_PATTERN = re.compile("auth|key|secret|token|^openai-(organization|project)$", re.IGNORECASE)


def _import_optional(module_name: str, extra_name: str) -> Any:
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(
            f"this embedder needs {module_name}: install semcache with its [{extra_name}] extra"
        ) from error


class Embedder(ABC):
    """The base class of a named embedder. A subclass sets `name` and implements `many`.

    Attributes:
        name: Sent with each vector, so that the module rejects the vectors of another model.
    """

    name: str

    @abstractmethod
    def many(self, texts: Sequence[str]) -> list[Vector]:
        """Embeds a batch of texts.

        Args:
            texts: The texts to embed.

        Returns:
            One vector for each text, in order, including for a text that is exact-only.
        """

    def __call__(self, text: str) -> Vector:
        """Embeds one text.

        Args:
            text: The text to embed.

        Returns:
            Its vector.
        """
        return self.many([text])[0]

    def get_exact_only_reason(self, text: str) -> ExactOnlyReason | None:
        """Checks whether the model reads all of a text. If it does not, the cache sends no vector.

        Args:
            text: A question.

        Returns:
            `unreadable` for an unknown token or script, `truncated` at the token limit, or else None.
        """
        return None


class OnnxEmbedder(Embedder):
    """Runs a model on the CPU with ONNX Runtime."""

    def __init__(
        self,
        model: str = "Xenova/all-MiniLM-L6-v2",
        *,
        prefix: str = "",
        pooling: Literal["mean", "cls"] = "mean",
        threads: int = 0,
    ) -> None:
        """Loads a model, and downloads it first if necessary.

        Args:
            model: A Hugging Face repository or a directory, with `tokenizer.json` and `onnx/model.onnx`.
            prefix: Prepended to each text, such as `query: ` for e5.
            pooling: How token states become one vector: their mean, or the first token's state.
            threads: The number of inference threads. 0 is ONNX Runtime's default.

        Raises:
            ImportError: The `onnx` extra is not installed.
            ValueError: `pooling` is invalid.
            OSError: A model file cannot be read or downloaded.
        """
        onnxruntime = _import_optional("onnxruntime", "onnx")
        tokenizers = _import_optional("tokenizers", "onnx")
        if pooling not in ("mean", "cls"):
            raise ValueError(f"pooling must be 'mean' or 'cls', not {pooling!r}")
        self._model, self._prefix, self._pooling = model, prefix, pooling
        self.name = build_embedder_name(
            model, {"prefix": prefix or None, "pooling": None if pooling == "mean" else pooling}
        )
        # Edited as JSON, as tokenizers 0.x and 1.x have different setters.
        config = json.loads(Path(self._fetch_model_file("tokenizer.json")).read_bytes())
        configured_max_tokens = (config.get("truncation") or {}).get("max_length", _MAX_ONNX_TOKENS)
        max_tokens = min(configured_max_tokens, _MAX_ONNX_TOKENS)
        truncation = {"max_length": max_tokens, "direction": "Right", "strategy": "LongestFirst", "stride": 0}
        tokenizer = tokenizers.Tokenizer.from_str(
            json.dumps(config | {"padding": None, "truncation": truncation})
        )
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        self._readability = ReadabilityCheck(self._tokenizer, max_tokens, config["model"].get("unk_token"))
        session_options = onnxruntime.SessionOptions()
        session_options.intra_op_num_threads = threads
        # Spinning threads would take CPU time from the application between questions.
        session_options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A forked child lacks the session's threads.
        self._sessions = ProcessLocal(
            partial(onnxruntime.InferenceSession, self._fetch_graph(), session_options)
        )

    def _fetch_graph(self) -> str:
        """Also fetches the files, such as `model.onnx_data`, in which a large model keeps its weights."""
        path = self._fetch_model_file("onnx/model.onnx")
        with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
            matches = _EXTERNAL_DATA_PATTERN.finditer(graph)
            filenames = {graph[match.end() : match.end() + match[1][0]].decode() for match in matches}
        for filename in sorted(filenames):
            self._fetch_model_file(f"onnx/{filename}")
        return path

    def _fetch_model_file(self, filename: str) -> str:
        if Path(self._model).is_dir():
            # A symbolic link is not resolved, as the weights are next to the link.
            (path := Path(self._model, filename).absolute()).stat()
            return str(path)
        hub = _import_optional("huggingface_hub", "onnx")
        cached = hub.try_to_load_from_cache(self._model, filename)
        return cached if isinstance(cached, str) else str(hub.hf_hub_download(self._model, filename))

    def get_exact_only_reason(self, text: str) -> ExactOnlyReason | None:
        """See `Embedder.get_exact_only_reason`. The limit is that of `tokenizer.json`, at most 256."""
        return self._readability.get_reason(text, self._tokenizer.encode(self._prefix + text).ids)

    def many(self, texts: Sequence[str]) -> list[Vector]:
        """See `Embedder.many`. The vectors have unit length."""
        numpy, session = _import_optional("numpy", "onnx"), self._sessions.get_value()
        token_ids = [self._tokenizer.encode(self._prefix + text).ids for text in texts]
        # A batch of equal lengths needs no padding, which would be most of the computation.
        indexes_by_length = defaultdict(list)
        for index, ids in enumerate(token_ids):
            indexes_by_length[len(ids)].append(index)
        vectors: dict[int, Vector] = {}
        for indexes in indexes_by_length.values():
            ids = numpy.array([token_ids[index] for index in indexes], dtype=numpy.int64)
            inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": ids * 0}
            output = session.run(None, {node.name: inputs[node.name] for node in session.get_inputs()})[0]
            # A two-dimensional output is already pooled.
            if output.ndim != 2:
                output = output[:, 0] if self._pooling == "cls" else output.mean(1)
            normalized = output / numpy.linalg.norm(output, axis=1, keepdims=True)
            vectors.update(zip(indexes, normalized.tolist(), strict=True))
        return [vectors[index] for index in range(len(texts))]


class SentenceTransformerEmbedder(Embedder):
    """Runs a sentence-transformers model."""

    def __init__(
        self,
        model: str,
        *,
        prefix: str = "",
        revision: str | None = None,
        backend: Literal["torch", "onnx", "openvino"] = "torch",
        truncate_dim: int | None = None,
        prompts: dict[str, str] | None = None,
        default_prompt_name: str | None = None,
        model_kwargs: dict[str, object] | None = None,
        processor_kwargs: dict[str, object] | None = None,
        config_kwargs: dict[str, object] | None = None,
        device: str | None = None,
        cache_folder: str | None = None,
        local_files_only: bool = False,
        token: bool | str | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        """Loads a model, and downloads it first if necessary.

        Args:
            model: A Hugging Face repository or a directory.
            prefix: Prepended to each text, such as `query: ` for e5.
            revision, backend, truncate_dim, prompts, default_prompt_name, model_kwargs, processor_kwargs,
                config_kwargs: As in `SentenceTransformer`. These change the vectors, so they join `name`.
            device, cache_folder, local_files_only, token, trust_remote_code: As in `SentenceTransformer`.

        Raises:
            ImportError: The `sentence-transformers` extra is not installed.
            OSError: The model cannot be read or downloaded.
        """
        library = _import_optional("sentence_transformers", "sentence-transformers")
        vector_options = {
            "revision": revision,
            "backend": None if backend == "torch" else backend,
            "truncate_dim": truncate_dim,
            "prompts": prompts,
            "default_prompt_name": default_prompt_name,
            "model_kwargs": model_kwargs,
            "processor_kwargs": processor_kwargs,
            "config_kwargs": config_kwargs,
        }
        vector_options = {name: value for name, value in vector_options.items() if value}
        # Values such as `torch.float16` have no JSON form.
        name_options = json.loads(json.dumps(vector_options, default=repr))
        self.name = build_embedder_name(model, name_options | {"prefix": prefix or None})
        self._prefix, self._process_id = prefix, os.getpid()
        self._model = library.SentenceTransformer(
            model,
            device=device,
            cache_folder=cache_folder,
            local_files_only=local_files_only,
            token=token,
            trust_remote_code=trust_remote_code,
            **vector_options,
        )
        tokenizer, max_tokens = self._model.tokenizer, self._model.max_seq_length or math.inf
        self._readability = ReadabilityCheck(tokenizer, max_tokens, getattr(tokenizer, "unk_token", None))
        # The first call is slow, and could exceed `embed_timeout` in a lookup.
        self("A warm-up question.")

    def get_exact_only_reason(self, text: str) -> ExactOnlyReason | None:
        """See `Embedder.get_exact_only_reason`. The limit is the model's `max_seq_length`."""
        prompt = self._model.prompts.get(self._model.default_prompt_name)
        features = self._model.preprocess([self._prefix + text], prompt=prompt)
        return self._readability.get_reason(text, features["input_ids"].flatten().tolist())

    def many(self, texts: Sequence[str]) -> list[Vector]:
        """See `Embedder.many`. The vectors have unit length."""
        prefixed = [self._prefix + text for text in texts]
        encode = partial(self._model.encode, prefixed, normalize_embeddings=True, show_progress_bar=False)
        # In a forked child, the thread that forked would wait forever for its OpenMP workers.
        vectors = encode() if os.getpid() == self._process_id else run_in_thread(encode).result()
        return list(vectors.tolist())


class OpenAIEmbedder(Embedder):
    """Calls an OpenAI-compatible embeddings endpoint."""

    def __init__(
        self,
        model: str,
        *,
        dimensions: int | None = None,
        base_url: str | None = None,
        default_headers: Mapping[str, str] | None = None,
        default_query: Mapping[str, object] | None = None,
        api_key: str | Callable[[], str] | None = None,
        organization: str | None = None,
        project: str | None = None,
        timeout: "float | httpx2.Timeout | None" = 30.0,
        max_retries: int = 2,
        http_client: "httpx2.Client | None" = None,
    ) -> None:
        """Creates an `openai.OpenAI` client.

        Args:
            model: The model's name at the endpoint.
            dimensions: The vector length to request. The default is the model's.
            base_url, default_headers, default_query: As in `openai.OpenAI`. These can select another model,
                so their digest joins `name`, without any credentials in them.
            api_key, organization, project, timeout, max_retries, http_client: As in `openai.OpenAI`.

        Raises:
            ImportError: The `openai` extra is not installed.
            openai.OpenAIError: Neither `api_key` nor $OPENAI_API_KEY is set.
        """
        self._model = model
        self._clients = ProcessLocal(
            partial(
                _import_optional("openai", "openai").OpenAI,
                default_headers=default_headers,
                default_query=default_query,
                api_key=api_key,
                organization=organization,
                project=project,
                timeout=timeout,
                max_retries=max_retries,
                http_client=http_client,
                **({} if base_url is None else {"base_url": base_url}),
            )
        )
        endpoint = describe_endpoint(self._clients.get_value(), {}, {})
        for part in "headers", "query":
            endpoint[part] = {
                name: value for name, value in endpoint[part].items() if not _CREDENTIAL_PATTERN.search(name)
            }
        is_default = endpoint == {"base_url": _OPENAI_BASE_URL, "headers": {}, "query": {}}
        self.name = build_embedder_name(
            model, {"dimensions": dimensions or None, "endpoint": None if is_default else endpoint}
        )
        self._request_options = {"dimensions": dimensions} if dimensions else {}

    def many(self, texts: Sequence[str]) -> list[Vector]:
        """See `Embedder.many`. It sends one request, and raises `openai.OpenAIError` if that fails."""
        # Not every compatible server supports base64, which is the SDK's default.
        response = self._clients.get_value().embeddings.create(
            model=self._model, input=list(texts), encoding_format="float", **self._request_options
        )
        return [item.embedding for item in sorted(response.data, key=lambda item: item.index)]


class CachedEmbedder(Embedder):
    """Caches another embedder's vectors, under a digest of each text."""

    def __init__(
        self, embedder: Callable[[str], Iterable[float]], cache: Cache, name: str | None = None
    ) -> None:
        """Wraps an embedder.

        Args:
            embedder: Computes a vector that is not cached.
            cache: Stores the vectors. Use a separate key from the answers.
            name: Identifies the model. The default is `embedder.name`.

        Raises:
            ValueError: `name` is not given, and `embedder` has none.
        """
        self.name = name or getattr(embedder, "name", "")
        if not self.name:
            raise ValueError("name is required, as the embedder has none: it separates each model's vectors")
        self._embedder, self._cache = embedder, cache
        # 0.1.0 stored vectors under `embedder` alone, when a name did not yet include options.
        self._scope = {"embedder": self.name, "source": getattr(embedder, "name", None) or self.name}

    def get_exact_only_reason(self, text: str) -> ExactOnlyReason | None:
        """See `Embedder.get_exact_only_reason`. The wrapped embedder decides."""
        return get_exact_only_reason(self._embedder, text)

    def many(self, texts: Sequence[str]) -> list[Vector]:
        """See `Embedder.many`. It makes one lookup for each text."""
        return [self._get_or_compute_vector(text) for text in texts]

    def _get_or_compute_vector(self, text: str) -> Vector:
        # The key is a digest, as the module ignores case and punctuation and an embedder may not.
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        answer = self._cache.ask(
            digest, lambda _: pack_vector(self._embedder(text)), scope=self._scope, shared=True
        )
        return unpack_vector(answer.data)
