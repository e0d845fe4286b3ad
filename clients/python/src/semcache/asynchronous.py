"""The cache client for asyncio."""

import functools
import inspect
import weakref
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Coroutine,
    Iterable,
)
from typing import Any, ParamSpec, Protocol, overload

from ._core.base import BaseCache
from ._core.binding import CallBinder
from ._core.fallback import FallbackOption
from ._core.options import Options, merge_options
from ._core.pools import AsyncClient
from ._core.protocol import Argument
from ._core.replies import Tag, Tags, convert_to_reply, join_chunks
from ._core.request import Lifetime, Miss, Mode
from ._core.runtime import AsyncRuntime
from ._core.scope import ScopePairs, User
from .answer import Answer, ModelOutput, Reply

__all__ = ["AsyncCache", "AsyncStream"]

_P = ParamSpec("_P")
_END = object()


class AsyncStream:
    """An async iterator over the text chunks of an answer, from `AsyncCache.stream`. A hit is one chunk.

    Attributes:
        answer: Set before the first chunk of a hit, or after the last chunk of the model's answer.
    """

    answer: Answer | None = None

    def __init__(self, iterate_chunks: "Callable[[AsyncStream], AsyncGenerator[str, None]]") -> None:
        self._chunks = iterate_chunks(weakref.proxy(self))

    def __aiter__(self) -> "AsyncStream":
        return self

    async def __anext__(self) -> str:
        return await anext(self._chunks)

    async def aclose(self) -> None:
        """Discards the remaining chunks and releases the lease. An incomplete answer is not stored."""
        await self._chunks.aclose()


class _AsyncDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[_P, Awaitable[ModelOutput]]
    ) -> Callable[_P, Coroutine[Any, Any, Answer]]: ...
    @overload
    def __call__(self, function: Callable[_P, AsyncIterator[ModelOutput]]) -> Callable[_P, AsyncStream]: ...


class AsyncCache(BaseCache[AsyncClient]):
    """An asyncio client for one cache. As an async context manager, it calls `aclose` on exit.

    `ask`, `stream` and `get` log a failure of Redis, the embedder or the disk tier, and continue without it.
    An embedder that is not a coroutine function runs in a thread.
    """

    _runtime_type = AsyncRuntime

    async def ask(
        self,
        question: str,
        generate_answer: Callable[[str], Awaitable[ModelOutput]],
        /,
        *,
        scope: ScopePairs | None = None,
        tags: Tags = (),
        user: User = None,
        ttl: Lifetime = None,
        threshold: float | None = None,
        shared: bool = False,
        group: Tag | None = None,
        fallback: FallbackOption | None = None,
        mode: Mode | None = None,
    ) -> Answer:
        """Returns the cached answer, or else calls the model and stores its answer.

        Args:
            question: The user's question.
            generate_answer: A coroutine function that calls the model, as in `Cache.ask`.
            scope, tags, user, ttl, threshold, shared, group, fallback, mode: As in `Cache.ask`.

        Returns:
            The answer and its source.

        Raises:
            TypeError: `scope` or `user` is invalid, or `generate_answer` returned an unsupported type.
            ValueError: `fallback` or `mode` is invalid, or `scope` lacks the pair of `partition_by`.
        """
        scope_arguments = self._encode_scope(scope, user)
        if (
            mode is None
            and self._has_fast_path
            and (answer := self._get_local_answer(question, scope_arguments, threshold))
        ):
            return answer
        request = self._build_request(
            question, scope_arguments, tags, ttl, threshold, shared, generate_answer, group, fallback, mode
        )
        return await self._pipeline.answer_request(request)

    def stream(
        self,
        question: str,
        generate_chunks: Callable[[str], AsyncIterable[ModelOutput]],
        /,
        *,
        scope: ScopePairs | None = None,
        tags: Tags = (),
        user: User = None,
        ttl: Lifetime = None,
        threshold: float | None = None,
        shared: bool = False,
        group: Tag | None = None,
        fallback: FallbackOption | None = None,
        mode: Mode | None = None,
    ) -> AsyncStream:
        """As `ask`, for a model that yields chunks. The answer is stored only if it is read to the end.

        Args:
            question: The user's question.
            generate_chunks: An async generator function that yields the chunks of the model's answer.
            scope, tags, user, ttl, threshold, shared, group, fallback, mode: As in `Cache.ask`.

        Returns:
            An async iterator over the chunks. The lookup runs when the first chunk is requested.

        Raises:
            TypeError: `scope` or `user` is invalid.
        """

        async def generate_answer(stored_question: str) -> Reply:
            return join_chunks([chunk async for chunk in generate_chunks(stored_question)])

        scope_arguments = self._encode_scope(scope, user)
        request = self._build_request(
            question, scope_arguments, tags, ttl, threshold, shared, generate_answer, group, fallback, mode
        )

        async def iterate_chunks(stream: AsyncStream) -> AsyncGenerator[str, None]:
            result = await self._pipeline.find_answer(request)
            if not isinstance(result, Miss):
                stream.answer = result
                yield result.text
                return
            replies = []
            try:
                chunks = aiter(generate_chunks(question))
                while True:
                    with result.lease:
                        chunk = await anext(chunks, _END)
                    if chunk is _END:
                        break
                    replies.append(reply := convert_to_reply(chunk))
                    if reply.content:
                        yield reply.text
            except BaseException:
                await self._pipeline.release_lease(result)
                raise
            stream.answer = await self._pipeline.store_answer(result, join_chunks(replies))

        return AsyncStream(iterate_chunks)

    def cached(
        self,
        *,
        scope: ScopePairs | None = None,
        tags: Tags = (),
        user: User = None,
        ttl: Lifetime = None,
        threshold: float | None = None,
        shared: bool = False,
        group: Tag | None = None,
        fallback: FallbackOption | None = None,
        mode: Mode | None = None,
        ignore: Collection[str] = (),
    ) -> _AsyncDecorator:
        """Caches a coroutine function or async generator whose first argument is the question.

        Args:
            scope, tags, user, ttl, threshold, shared, group, fallback, mode, ignore: As in `Cache.cached`.

        Returns:
            A decorator. The decorated function returns an `Answer`, or an `AsyncStream` if it is a generator.

        Raises:
            TypeError: As in `Cache.cached`.
        """
        options = merge_options(
            Options(
                scope=scope, tags=tags, user=user, ttl=ttl, threshold=threshold, shared=shared, group=group
            )
        )

        def decorate_function(function: Callable[..., Any]) -> Any:
            binder = CallBinder(function, ignore, options)

            def stream_cached(*args: Any, **kwargs: Any) -> AsyncStream:
                question, generate_chunks, call_options = binder.bind_call(*args, **kwargs)
                return self.stream(question, generate_chunks, **call_options)

            async def call_cached(*args: Any, **kwargs: Any) -> Answer:
                question, generate_answer, call_options = binder.bind_call(*args, **kwargs)
                return await self.ask(question, generate_answer, **call_options)

            is_generator = inspect.isasyncgenfunction(function)
            return functools.wraps(function)(stream_cached if is_generator else call_cached)

        return decorate_function

    async def get(
        self,
        question: str,
        /,
        *,
        scope: ScopePairs | None = None,
        user: User = None,
        threshold: float | None = None,
        fallback: FallbackOption | None = None,
        mode: Mode | None = None,
    ) -> Answer | None:
        """Looks up a question, without taking or waiting for a lease.

        Args:
            question: The user's question.
            scope, user, threshold, fallback, mode: As in `Cache.ask`.

        Returns:
            The cached answer, or None on a miss.

        Raises:
            TypeError: `scope` or `user` is invalid.
        """
        scope_arguments = self._encode_scope(scope, user)
        if (
            mode is None
            and self._has_fast_path
            and (answer := self._get_local_answer(question, scope_arguments, threshold))
        ):
            return answer
        request = self._build_request(
            question, scope_arguments, threshold=threshold, fallback=fallback, mode=mode
        )
        result = await self._pipeline.find_answer(request, take_lease=False)
        return None if isinstance(result, Miss) else result

    async def put(
        self,
        question: str,
        answer: ModelOutput,
        /,
        *,
        scope: ScopePairs | None = None,
        tags: Tags = (),
        user: User = None,
        ttl: Lifetime = None,
        shared: bool = False,
        group: Tag | None = None,
        pin: bool = False,
    ) -> int | None:
        """Stores an answer that is known to be current. Exceptions of the embedder and disk tier propagate.

        Args:
            question, answer, scope, tags, user, ttl, shared, group, pin: As in `Cache.put`.

        Returns:
            The entry's id, or None if the module declined the answer.

        Raises:
            TypeError: `answer`, `scope` or `user` is invalid.
            redis.RedisError: The server is unreachable or rejected an argument.
        """
        request = self._build_put_request(question, self._encode_scope(scope, user), tags, ttl, shared, group)
        return await self._pipeline.put_answer(request, convert_to_reply(answer), pin)

    async def invalidate(
        self,
        *,
        tags: Tags = (),
        groups: Tags = (),
        ids: Iterable[int] = (),
        question: str | None = None,
        user: User = None,
        scope: ScopePairs | None = None,
    ) -> int:
        """Removes the entries that match every given selector and this client's default scope.

        Args:
            tags, groups, ids, question, user, scope: As in `Cache.invalidate`.

        Returns:
            The number of entries removed.

        Raises:
            ValueError: No selector is given, a value in `scope` is None, or `ids` needs a tenant.
            PartitionError: Some partitions failed, and the others were invalidated.
            TimeoutError, psycopg.Error: Redis applied it, but archived rows were not erased.
            TypeError: `scope` or `user` is invalid.
            redis.RedisError: The server is unreachable or rejected an argument.
        """
        return await self._invalidate_entries(tags, groups, ids, question, user, scope)

    async def clear(self, *, partition: object = None) -> int:
        """Removes every entry in every scope, and keeps the settings.

        If the cache had another embedder, it now accepts only this client's.

        Args:
            partition: A tenant of a partitioned cache. The default is all of them.

        Returns:
            The number of entries removed.

        Raises:
            redis.RedisError: The server is unreachable or rejected the command.
        """
        return await self._clear_entries(partition)

    async def command(self, name: str, *arguments: Argument, partition: object = None) -> Any:
        """Runs `SEMCACHE.<name> <key> <arguments>`.

        Args:
            name: The command name without its prefix, such as `TOP`.
            *arguments: The arguments after the key.
            partition: The tenant whose key it runs on. A partitioned cache requires it.

        Returns:
            The reply, with strings as bytes.

        Raises:
            redis.RedisError: The server is unreachable or rejected the command.
        """
        return await self._execute_module_command(name, arguments, partition)

    async def info(self, *, partition: object = None) -> dict[str, Any]:
        """Reads the cache's sizes and counters.

        Args:
            partition: A tenant of a partitioned cache. The default is the totals, and `partitions`.

        Returns:
            The fields of `SEMCACHE.INFO` by name.

        Raises:
            redis.RedisError: The server is unreachable or rejected the command.
        """
        return await self._fetch_info(partition)

    async def config(self, *, partition: object = None, **settings: Argument) -> dict[str, str]:
        """Changes the given settings, if any, and reads all of them.

        Args:
            partition: A tenant whose own settings to use. The default is the settings of all partitions.
            **settings: The module's settings, with underscores for hyphens, as in `max_entries=1000`.

        Returns:
            Every setting, under its hyphenated name.

        Raises:
            redis.RedisError: The server is unreachable or rejected a setting.
        """
        return await self._update_settings(settings, partition)

    async def list_partitions(self) -> list[str]:
        """Lists the tenants of a partitioned cache, including those that have been empty for under an hour.

        Returns:
            The sorted values of the `partition_by` pair. It is empty for a cache with no partitions.

        Raises:
            redis.RedisError: The server is unreachable or rejected the command.
        """
        return await self._list_tenants()

    async def aclose(self) -> None:
        """Waits for refreshes, reports local hits, and closes the connections that no other cache shares."""
        await self._pipeline.close()

    async def __aenter__(self) -> "AsyncCache":
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.aclose()
