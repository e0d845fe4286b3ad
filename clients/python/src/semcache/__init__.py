"""Caches a language model's answers in local memory, in Redis and on disk."""

from .answer import Answer, Layer, Reply
from .asynchronous import AsyncCache, AsyncStream
from .embedders import CachedEmbedder, Embedder, OnnxEmbedder, OpenAIEmbedder, SentenceTransformerEmbedder
from .errors import PartitionError, ReplicationError
from .synchronous import Cache, Stream

__all__ = [
    "Answer",
    "AsyncCache",
    "AsyncStream",
    "Cache",
    "CachedEmbedder",
    "Embedder",
    "Layer",
    "OnnxEmbedder",
    "OpenAIEmbedder",
    "PartitionError",
    "ReplicationError",
    "Reply",
    "SentenceTransformerEmbedder",
    "Stream",
]
