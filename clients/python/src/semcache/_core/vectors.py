"""Computes a question's vector."""

from collections.abc import Callable
from typing import Any

from redis.exceptions import ResponseError

from .circuit_breaker import CircuitBreaker
from .protocol import Argument, build_vector_arguments, pack_vector
from .readability import EXACT_ONLY_REASONS, get_exact_only_reason
from .request import Miss
from .runtime import Runtime

MISMATCH_REASON = "embedder-mismatch"
_MISMATCH_MESSAGES = ("but this cache's vectors are from", "dimensions, but this cache's have")


def is_embedder_mismatch(error: Exception) -> bool:
    """Whether the module rejected a vector because the cache has another embedder's."""
    return isinstance(error, ResponseError) and any(text in str(error) for text in _MISMATCH_MESSAGES)


class QuestionEmbedder:
    """Calls a cache's embedder, if it has one."""

    def __init__(
        self, runtime: Runtime, embedder: Callable[[str], Any] | None, timeout: float | None
    ) -> None:
        self.name: str | None = getattr(embedder, "name", None)
        self._runtime = runtime
        self._embedder = embedder
        self._timeout = timeout
        self._breaker = CircuitBreaker("the embedder")

    async def try_embed_question(self, miss: Miss) -> None:
        """As `embed_question`, but it logs a fault or a timeout and leaves `miss` unchanged."""
        if self._embedder and self._breaker.allows_request():
            with self._breaker:
                await self.embed_question(miss, self._timeout)

    async def embed_question(self, miss: Miss, timeout: float | None = None) -> None:
        """Sets `miss.vector`, or `miss.reason` for an exact-only question."""
        if not (embedder := self._embedder):
            return

        def embed_if_readable(text: str) -> Any:
            return get_exact_only_reason(embedder, text) or embedder(text)

        # A plain function is not wrapped: if it is a coroutine function, it then needs no thread.
        function = embed_if_readable if hasattr(embedder, "get_exact_only_reason") else embedder
        result = await self._runtime.call_blocking(function, miss.request.question, timeout=timeout)
        if isinstance(result, str) and result in EXACT_ONLY_REASONS:
            miss.reason = result
        else:
            miss.vector = pack_vector(result)

    def build_arguments(self, miss: Miss) -> tuple[Argument, ...]:
        return build_vector_arguments(miss.vector, self.name)
