"""The cache client for threaded code."""

import functools
import inspect
import weakref
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from typing import Any, ParamSpec, Protocol, overload

from ._core.base import BaseCache
from ._core.binding import CallBinder
from ._core.fallback import FallbackOption
from ._core.options import Options, merge_options
from ._core.pools import SyncClient
from ._core.protocol import Argument, ReplyFields, parse_map
from ._core.replies import Tag, Tags, convert_to_reply, join_chunks
from ._core.request import Lifetime, Miss, Mode
from ._core.runtime import SyncRuntime, run_sync
from ._core.scope import ScopePairs, User, encode_scope
from .answer import Answer, ModelOutput, Reply

__all__ = ["Cache", "Stream"]

_P = ParamSpec("_P")
_SCAN_PAGE_SIZE = 200
_END = object()


class Stream:
    """An iterator over the text chunks of an answer, from `Cache.stream`. A hit is one chunk.

    Attributes:
        answer: Set before the first chunk of a hit, or after the last chunk of the model's answer.
    """

    answer: Answer | None = None

    def __init__(self, iterate_chunks: "Callable[[Stream], Generator[str, None, None]]") -> None:
        # With no reference cycle, an abandoned stream is finalized at once, which releases its lease.
        self._chunks = iterate_chunks(weakref.proxy(self))

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> str:
        return next(self._chunks)

    def close(self) -> None:
        """Discards the remaining chunks and releases the lease. An incomplete answer is not stored."""
        self._chunks.close()


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[_P, ModelOutput]) -> Callable[_P, Answer]: ...
    @overload
    def __call__(self, function: Callable[_P, Iterator[ModelOutput]]) -> Callable[_P, Stream]: ...


class Cache(BaseCache[SyncClient]):
    """A thread-safe client for one cache. As a context manager, it calls `close` on exit.

    `ask`, `stream` and `get` log a failure of Redis, the embedder or the disk tier, and continue without it.
    """

    _runtime_type = SyncRuntime

    def ask(
        self,
        question: str,
        generate_answer: Callable[[str], ModelOutput],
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
            generate_answer: Calls the model. It gets `question` on a miss, and the stored question on a
                background refresh. Its exceptions on a miss propagate.
            scope: Every other input that changes the answer. It overrides the default scope by name.
            tags: Tags by which `invalidate` can select the entry.
            user: Makes the scope private to this user. Pass it if the answer uses their data.
            ttl: The entry's lifetime: seconds, a `timedelta`, or a function that returns either.
            threshold: The minimum cosine similarity of a semantic hit. The default is the cache's.
            shared: Whether to store the answer even if the module classifies it as personal.
            group: Names a set of entries with interchangeable answers.
            fallback: What a request with a `user` reads after that user's entries: `none`, `faq` (pinned
                shared entries) or `user` (all shared entries; a general reply is then shared too).
            mode: `normal`, `bypass`, `read-only`, `refresh` or `shadow`. The default is the cache's.

        Returns:
            The answer and its source.

        Raises:
            TypeError: `scope` or `user` is invalid, or `generate_answer` returned an unsupported type.
            ValueError: `fallback` or `mode` is invalid, or `scope` lacks the pair of `partition_by`.
        """
        scope_arguments = self._encode_scope(scope, user)
        # The fast path: a request and a coroutine would cost more than the local hit itself.
        if (
            mode is None
            and self._has_fast_path
            and (answer := self._get_local_answer(question, scope_arguments, threshold))
        ):
            return answer
        request = self._build_request(
            question, scope_arguments, tags, ttl, threshold, shared, generate_answer, group, fallback, mode
        )
        return run_sync(self._pipeline.answer_request(request))

    def stream(
        self,
        question: str,
        generate_chunks: Callable[[str], Iterable[ModelOutput]],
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
    ) -> Stream:
        """As `ask`, for a model that yields chunks. The answer is stored only if it is read to the end.

        Args:
            question: The user's question.
            generate_chunks: Calls the model, and yields the chunks of its answer.
            scope, tags, user, ttl, threshold, shared, group, fallback, mode: As in `ask`.

        Returns:
            An iterator over the chunks. The lookup runs when the first chunk is requested.

        Raises:
            TypeError: `scope` or `user` is invalid.
        """

        def generate_answer(stored_question: str) -> Reply:
            return join_chunks(generate_chunks(stored_question))

        scope_arguments = self._encode_scope(scope, user)
        request = self._build_request(
            question, scope_arguments, tags, ttl, threshold, shared, generate_answer, group, fallback, mode
        )

        def iterate_chunks(stream: Stream) -> Generator[str, None, None]:
            result = run_sync(self._pipeline.find_answer(request))
            if not isinstance(result, Miss):
                stream.answer = result
                yield result.text
                return
            replies = []
            try:
                with result.lease:
                    chunks = iter(generate_chunks(question))
                while True:
                    with result.lease:
                        chunk = next(chunks, _END)
                    if chunk is _END:
                        break
                    replies.append(reply := convert_to_reply(chunk))
                    if reply.content:
                        yield reply.text
            except BaseException:
                run_sync(self._pipeline.release_lease(result))
                raise
            stream.answer = run_sync(self._pipeline.store_answer(result, join_chunks(replies)))

        return Stream(iterate_chunks)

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
    ) -> _Decorator:
        """Caches a function whose first argument is the question.

        The function's name and its other arguments join the scope. An argument named `user` is the user.

        Args:
            scope, tags, user, ttl, threshold, shared, group, fallback, mode: As in `ask`.
            ignore: The names of parameters that do not change the answer.

        Returns:
            A decorator. The decorated function returns an `Answer`, or a `Stream` if it is a generator.

        Raises:
            TypeError: `scope` or `user` is invalid. The decorator raises it if the function has no question
                parameter, or if its first parameter is a `self` or `cls` that is not in `ignore`.
        """
        options = merge_options(
            Options(
                scope=scope, tags=tags, user=user, ttl=ttl, threshold=threshold, shared=shared, group=group
            )
        )

        def decorate_function(function: Callable[..., Any]) -> Any:
            binder = CallBinder(function, ignore, options)
            method = self.stream if inspect.isgeneratorfunction(function) else self.ask

            @functools.wraps(function)
            def call_cached(*args: Any, **kwargs: Any) -> Any:
                question, generate_answer, call_options = binder.bind_call(*args, **kwargs)
                return method(question, generate_answer, **call_options)

            return call_cached

        return decorate_function

    def get(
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
            scope, user, threshold, fallback, mode: As in `ask`.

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
        result = run_sync(self._pipeline.find_answer(request, take_lease=False))
        return None if isinstance(result, Miss) else result

    def put(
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
            question: The question to store it under.
            answer: The answer.
            scope, tags, user, ttl, shared, group: As in `ask`.
            pin: Whether to exempt the entry from expiry and eviction.

        Returns:
            The entry's id, or None if the module declined the answer.

        Raises:
            TypeError: `answer`, `scope` or `user` is invalid.
            redis.RedisError: The server is unreachable or rejected an argument.
        """
        request = self._build_put_request(question, self._encode_scope(scope, user), tags, ttl, shared, group)
        return run_sync(self._pipeline.put_answer(request, convert_to_reply(answer), pin))

    def invalidate(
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
            tags: Selects entries with any of these tags.
            groups: Selects entries in any of these groups.
            ids: Selects entries with any of these ids.
            question: Selects entries that store this question, or that it would hit.
            user: Selects this user's private entries.
            scope: Selects entries whose scope contains these pairs.

        Returns:
            The number of entries removed.

        Raises:
            ValueError: No selector is given, a value in `scope` is None, or `ids` needs a tenant.
            PartitionError: Some partitions failed, and the others were invalidated.
            TimeoutError, psycopg.Error: Redis applied it, but archived rows were not erased.
            TypeError: `scope` or `user` is invalid.
            redis.RedisError: The server is unreachable or rejected an argument.
        """
        return run_sync(self._invalidate_entries(tags, groups, ids, question, user, scope))

    def clear(self, *, partition: object = None) -> int:
        """Removes every entry in every scope, and keeps the settings.

        If the cache had another embedder, it now accepts only this client's.

        Args:
            partition: A tenant of a partitioned cache. The default is all of them.

        Returns:
            The number of entries removed.

        Raises:
            redis.RedisError: The server is unreachable or rejected the command.
        """
        return run_sync(self._clear_entries(partition))

    def command(self, name: str, *arguments: Argument, partition: object = None) -> Any:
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
        return run_sync(self._execute_module_command(name, arguments, partition))

    def info(self, *, partition: object = None) -> dict[str, Any]:
        """Reads the cache's sizes and counters.

        Args:
            partition: A tenant of a partitioned cache. The default is the totals, and `partitions`.

        Returns:
            The fields of `SEMCACHE.INFO` by name.

        Raises:
            redis.RedisError: The server is unreachable or rejected the command.
        """
        return run_sync(self._fetch_info(partition))

    def config(self, *, partition: object = None, **settings: Argument) -> dict[str, str]:
        """Changes the given settings, if any, and reads all of them.

        Args:
            partition: A tenant whose own settings to use. The default is the settings of all partitions.
            **settings: The module's settings, with underscores for hyphens, as in `max_entries=1000`.

        Returns:
            Every setting, under its hyphenated name.

        Raises:
            redis.RedisError: The server is unreachable or rejected a setting.
        """
        return run_sync(self._update_settings(settings, partition))

    def list_partitions(self) -> list[str]:
        """Lists the tenants of a partitioned cache, including those that have been empty for under an hour.

        Returns:
            The sorted values of the `partition_by` pair. It is empty for a cache with no partitions.

        Raises:
            redis.RedisError: The server is unreachable or rejected the command.
        """
        return run_sync(self._list_tenants())

    def scan(
        self,
        *arguments: Argument,
        scope: ScopePairs | None = None,
        user: User = None,
        partition: object = None,
    ) -> Iterator[list[ReplyFields]]:
        """Iterates over the entries with `SEMCACHE.SCAN`.

        Args:
            *arguments: Options of SCAN, as in `"TAG", "promo"`.
            scope: Lists only entries whose scope contains these pairs. The default scope does not apply.
            user: Lists only this user's private entries.
            partition: A tenant of a partitioned cache. The default is the one in `scope`, or else all.

        Yields:
            Pages, which can be empty. Each entry is a dict of SCAN's fields, with strings as bytes.

        Raises:
            redis.RedisError: The server is unreachable or rejected the command.
        """
        scope_arguments = encode_scope(scope or {}, user)
        key = self._keyspace.find_partition_key(partition) or self._keyspace.find_key(scope_arguments)
        for listed_key in run_sync(self._list_keys(key)):
            yield from self._scan_key(listed_key, *arguments, *scope_arguments)

    def _scan_key(self, key: str, *arguments: Argument) -> Iterator[list[ReplyFields]]:
        cursor = None
        while cursor != b"0":
            cursor, page = self._execute_command(
                "SEMCACHE.SCAN", key, cursor or 0, "COUNT", _SCAN_PAGE_SIZE, *arguments
            )
            yield [parse_map(entry) for entry in page]

    def _execute_command(self, *command: Argument) -> Any:
        return run_sync(self._server.execute_command(*command))

    def close(self) -> None:
        """Waits for refreshes, reports local hits, and closes the connections that no other cache shares."""
        run_sync(self._pipeline.close())

    def __enter__(self) -> "Cache":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
