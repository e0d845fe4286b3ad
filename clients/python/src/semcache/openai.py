"""OpenAI clients that cache Chat Completions and the Responses API. They need the `openai` extra."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ClassVar

import openai

from ._adapters.openai_exchange import OPTIONS_FIELD, Exchange, prepare_exchange
from ._adapters.options import ChatOptions, General, merge_chat_options, parse_overrides
from ._adapters.transcripts import TranscriptStore
from ._core.base import BaseCache
from ._core.fallback import FallbackOption
from ._core.replies import Tag, Tags
from ._core.request import Lifetime, Mode
from ._core.runtime import run_sync
from ._core.scope import ScopePairs, User
from .asynchronous import AsyncCache
from .synchronous import Cache

__all__ = ["AsyncCachedOpenAI", "CachedOpenAI"]

# The SDK passes nothing from `request`, which has the options, to `_send_request`.
_current_exchange: ContextVar[Exchange | None] = ContextVar("semcache_exchange", default=None)


@functools.cache
def _get_client_type(cached_type: type, sdk_type: type) -> type:
    """A subclass of both, so that a cached `AzureOpenAI` is still one."""
    if issubclass(cached_type, sdk_type):
        return cached_type
    if issubclass(sdk_type, cached_type):
        return sdk_type
    return type(cached_type.__name__, (cached_type, sdk_type), {})


def _accept_options(method: Callable[..., Any]) -> Callable[..., Any]:
    """Moves the `semcache` argument to `extra_body`, which the SDK's helpers pass on."""

    @functools.wraps(method)
    def call_with_options(*args: Any, semcache: object = None, **params: Any) -> Any:
        if semcache is not None:
            params["extra_body"] = {**(params.get("extra_body") or {}), OPTIONS_FIELD: semcache}
        return method(*args, **params)

    return call_with_options


def _patch_resource(resource: Any) -> None:
    for name in "create", "parse", "stream":
        setattr(resource, name, _accept_options(getattr(resource, name)))


class _CachedClient:
    _sdk_base_type: ClassVar[type]
    _cache_type: ClassVar[type]

    def __new__(cls, client: Any = None, *args: Any, **kwargs: Any) -> Any:
        types: tuple[Any, Any] = cls, type(client) if isinstance(client, cls._sdk_base_type) else cls
        return object.__new__(_get_client_type(*types))

    def __init__(
        self,
        client: openai.OpenAI | openai.AsyncOpenAI,
        cache: Cache | AsyncCache,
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
        prompt_version: object = None,
        general: General = False,
        history_fallback: bool = False,
        document_group: bool = False,
    ) -> None:
        """Copies a client's settings, and shares its connections.

        Args:
            client: An `OpenAI` for `CachedOpenAI`, or an `AsyncOpenAI` for `AsyncCachedOpenAI`.
            cache: Stores the answers: a `Cache` or an `AsyncCache`, respectively.
            scope, tags, user, ttl, threshold, shared, group, fallback, mode: As in `Cache.ask`.
            prompt_version: Replaces the system prompt, and the text around a named question, in the scope.
            general: Whether a reply suits every user, or a function of its text that decides.
            history_fallback: Whether a self-contained later question may get a first-turn answer.
            document_group: Whether the first document is the answer's group. Set it only if each document has
                one answer.

        Raises:
            TypeError: `client`, `cache`, `scope` or `user` is invalid.
            ValueError: `fallback` or `mode` is invalid.
        """
        if not isinstance(client, self._sdk_base_type):
            raise TypeError(f"client must be {self._sdk_base_type.__name__}, not {type(client).__name__}")
        if not isinstance(cache, self._cache_type):
            raise TypeError(f"cache must be {self._cache_type.__name__}, not {type(cache).__name__}")
        options = ChatOptions(
            scope=scope,
            tags=tags,
            user=user,
            ttl=ttl,
            threshold=threshold,
            shared=shared,
            group=group,
            fallback=fallback,
            mode=mode,
            prompt_version=prompt_version,
            general=general,
            history_fallback=history_fallback,
            document_group=document_group,
        )
        self._copy_state(client, cache, merge_chat_options(options), TranscriptStore(cache))

    def _copy_state(
        self, client: Any, cache: BaseCache[Any], options: ChatOptions, transcripts: TranscriptStore
    ) -> None:
        # A cached property is a resource that is bound to `client`.
        vars(self).update(
            (name, value)
            for name, value in vars(client).items()
            if not isinstance(getattr(type(client), name, None), functools.cached_property)
        )
        self._sdk_type: type = getattr(client, "_sdk_type", type(client))
        self._cache, self._cache_options, self._transcripts = cache, options, transcripts

    @functools.cached_property
    def chat(self) -> Any:
        chat = super().chat  # type: ignore[misc]
        _patch_resource(chat.completions)
        return chat

    @functools.cached_property
    def responses(self) -> Any:
        responses = super().responses  # type: ignore[misc]
        _patch_resource(responses)
        return responses

    def with_options(self, *, semcache: ChatOptions | bool | None = None, **settings: Any) -> Any:
        """As the SDK's method. The copy is cached too.

        Args:
            semcache: Overrides this client's cache options, or False to bypass the cache.
            **settings: As in `OpenAI.with_options`.

        Returns:
            A client of the same type.
        """
        source: Any = self
        if settings:
            # The SDK calls the constructor of its own class.
            source = object.__new__(self._sdk_type)
            vars(source).update(vars(self))
            source = source.copy(**settings)
        copied = object.__new__(type(self))
        options = merge_chat_options(self._cache_options, parse_overrides(semcache))
        copied._copy_state(source, self._cache, options, self._transcripts)
        return copied

    copy = with_options

    async def _run_request(self, cast_to: Any, options: Any, **arguments: Any) -> Any:
        exchange = await prepare_exchange(self, self._cache, self._transcripts, self._cache_options, options)
        token = _current_exchange.set(exchange)
        try:
            result = super().request(cast_to, options, **arguments)  # type: ignore[misc]
            return await self._cache._runtime.await_result(result)
        finally:
            _current_exchange.reset(token)

    async def _run_exchange(self, request: Any, **arguments: Any) -> Any:
        send = functools.partial(super()._send_request, request, **arguments)  # type: ignore[misc]
        if exchange := _current_exchange.get():
            return await exchange.send_request(request, send)
        return await self._cache._runtime.await_result(send())


class CachedOpenAI(_CachedClient, openai.OpenAI):
    """An `OpenAI` client that caches `create`, `parse` and `stream` of `chat.completions` and `responses`.

    These methods also take `semcache`: a dict that overrides options for one request, or False to bypass the
    cache. The dict can also name the `question` inside the prompt, and the retrieved `documents`.
    """

    _sdk_base_type, _cache_type = openai.OpenAI, Cache

    def request(self, cast_to: Any, options: Any, *, stream: bool = False, stream_cls: Any = None) -> Any:
        """The SDK's method through which every request passes."""
        return run_sync(self._run_request(cast_to, options, stream=stream, stream_cls=stream_cls))

    def _send_request(self, request: Any, **arguments: Any) -> Any:
        return run_sync(self._run_exchange(request, **arguments))


class AsyncCachedOpenAI(_CachedClient, openai.AsyncOpenAI):
    """The asyncio counterpart of `CachedOpenAI`."""

    _sdk_base_type, _cache_type = openai.AsyncOpenAI, AsyncCache

    async def request(
        self, cast_to: Any, options: Any, *, stream: bool = False, stream_cls: Any = None
    ) -> Any:
        """The SDK's method through which every request passes."""
        return await self._run_request(cast_to, options, stream=stream, stream_cls=stream_cls)

    async def _send_request(self, request: Any, **arguments: Any) -> Any:
        return await self._run_exchange(request, **arguments)
