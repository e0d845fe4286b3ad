"""A LangChain cache: `LangChainCache(cache).wrap_model(model)`. It needs the `langchain` extra."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import Generation

from ._adapters.langchain_codec import decode_generations, encode_generations
from ._adapters.langchain_model import CacheBinding, ModelT, copy_with_cache
from ._adapters.langchain_prompt import (
    ADAPTER_NAME,
    ModelSettings,
    build_prompt,
    is_chat_prompt,
    parse_settings,
)
from ._adapters.options import ChatOptions, General, merge_chat_options
from ._adapters.prompt import ADAPTER_PAIR, ChatRequest, build_chat_request
from ._core.fallback import FallbackOption
from ._core.replies import Tag, Tags
from ._core.request import NO_TICKET, Lifetime, Miss, Mode
from ._core.runtime import run_sync
from ._core.scope import ScopePairs, User
from .answer import Answer
from .synchronous import Cache

__all__ = ["LangChainCache"]


@dataclass(slots=True)
class _Lookup:
    chat_request: ChatRequest
    settings: ModelSettings
    result: Answer | Miss


_MAX_PENDING_MISSES = 256
# LangChain passes nothing from `lookup` to `update`, but calls both in one thread or task. A context variable
# keeps each caller's tickets separate, so that a stale answer is never stored with a later caller's ticket.
_pending_misses: ContextVar[tuple[tuple[object, _Lookup], ...]] = ContextVar("semcache_misses", default=())


def _resolve_option(value: Any) -> Any:
    """Calls `value`, and each value of a scope, if it is a function."""
    value = value() if callable(value) else value
    if isinstance(value, Mapping):
        return {name: item() if callable(item) else item for name, item in value.items()}
    return value


class LangChainCache(BaseCache):
    """Caches complete answers by the last user message. The rest of the prompt is scope.

    `wrap_model` caches every call of a chat model. As a model's `cache`, or in `set_llm_cache`, it gets no
    calls of `stream` and takes no lease, as LangChain does not report a failed model call to a cache.
    """

    def __init__(
        self,
        cache: Cache,
        *,
        scope: ScopePairs | Callable[[], ScopePairs | None] | None = None,
        tags: Tags | Callable[[], Tags] = (),
        user: User | Callable[[], User] = None,
        ttl: Lifetime = None,
        threshold: float | Callable[[], float | None] | None = None,
        shared: bool | Callable[[], bool] = False,
        group: Tag | Callable[[], Tag | None] | None = None,
        fallback: FallbackOption | Callable[[], FallbackOption | None] | None = None,
        mode: Mode | Callable[[], Mode | None] | None = None,
        question: Callable[[], str | None] | None = None,
        prompt_version: object = None,
        documents: Callable[[], Iterable[object] | None] | None = None,
        general: General = False,
        history_fallback: bool | Callable[[], bool] = False,
        document_group: bool = False,
    ) -> None:
        """Wraps a cache. An option or scope value that is a function is called for each prompt.

        Args:
            cache: Stores the answers.
            scope, tags, user, ttl, threshold, shared, group, fallback, mode: As in `Cache.ask`.
            question: The user's question inside the last user message.
            prompt_version: Replaces the system prompt, and the text around `question`, in the scope.
            documents: The retrieved documents or their ids. They become tags.
            general: Whether a reply suits every user, or a function of its text that decides.
            history_fallback: Whether a self-contained later question may get a first-turn answer.
            document_group: Whether the first document is the answer's group. Set it only if each document has
                one answer.

        Raises:
            TypeError: `cache`, `scope` or `user` is invalid.
            ValueError: `fallback` or `mode` is invalid.
        """
        if not isinstance(cache, Cache):
            raise TypeError(f"cache must be Cache, not {type(cache).__name__}: it serves async calls too")
        options: dict[str, Any] = {
            "tags": tags,
            "user": user,
            "ttl": ttl,
            "threshold": threshold,
            "shared": shared,
            "group": group,
            "fallback": fallback,
            "mode": mode,
            "question": question,
            "prompt_version": prompt_version,
            "documents": documents,
            "history_fallback": history_fallback,
            "document_group": document_group,
        }
        self._cache = cache
        self._dynamic_options = {name: value for name, value in options.items() if callable(value)}
        self._dynamic_options["scope"] = scope
        static_options = {name: value for name, value in options.items() if not callable(value)}
        if scope is not None and not callable(scope):
            static_options["scope"] = {
                name: None if callable(value) else value for name, value in {**scope}.items()
            }
        self._static_options = merge_chat_options(static_options, {"general": general})

    def wrap_model(self, model: ModelT) -> ModelT:
        """Copies a chat model, so that its calls are cached, including `stream`, and share leases.

        A call's `config={"metadata": {"semcache": {...}}}` overrides the options. False bypasses caching.

        Args:
            model: A chat model, before any `bind`, `bind_tools` or `with_structured_output`.

        Returns:
            An instance of the model's class, with the same settings.

        Raises:
            TypeError: `model` is not a chat model.
        """
        if not isinstance(model, BaseChatModel):
            raise TypeError(
                f"model must be a chat model, not {type(model).__name__}: wrap it before binding it"
            )
        return copy_with_cache(model, CacheBinding(self._cache, self._resolve_options))

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        """Looks up a prompt. On a miss, it keeps the ticket for this caller's `update`.

        Args:
            prompt: The prompt, or a chat model's serialized messages.
            llm_string: The serialized model and its settings.

        Returns:
            The cached generations, or None on a miss.
        """
        return self._finish_lookup(prompt, llm_string, self._find_answer(prompt, llm_string))

    async def alookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        """Runs `lookup` in a thread, with the same arguments and result."""
        lookup = await asyncio.to_thread(self._find_answer, prompt, llm_string)
        return self._finish_lookup(prompt, llm_string, lookup)

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        """Stores a model's answer, if it is complete and was not invalidated since `lookup`.

        Args:
            prompt, llm_string: As in `lookup`.
            return_val: The model's generations.
        """
        self._store_generations(prompt, llm_string, self._pop_miss(prompt, llm_string), return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        """Runs `update` in a thread, with the same arguments."""
        lookup = self._pop_miss(prompt, llm_string)
        await asyncio.to_thread(self._store_generations, prompt, llm_string, lookup, return_val)

    # The base class accepts any keyword.
    def clear(  # type: ignore[override]
        self,
        *,
        tags: Tags = (),
        groups: Tags = (),
        ids: Iterable[int] = (),
        question: str | None = None,
        user: User = None,
        scope: ScopePairs | None = None,
    ) -> None:
        """Removes the entries that a `LangChainCache` stored, and no others.

        Args:
            tags, groups, ids, question, user, scope: Narrow the selection, as in `Cache.invalidate`.

        Raises:
            TypeError, ValueError, redis.RedisError: As in `Cache.invalidate`.
        """
        scope = {**(scope or {}), ADAPTER_PAIR: ADAPTER_NAME}
        self._cache.invalidate(tags=tags, groups=groups, ids=ids, question=question, user=user, scope=scope)

    def _resolve_options(self, overrides: Mapping[str, Any]) -> ChatOptions:
        dynamic_options = {name: _resolve_option(value) for name, value in self._dynamic_options.items()}
        return merge_chat_options(self._static_options, dynamic_options, overrides)

    def _prepare_lookup(self, prompt: str, llm_string: str) -> _Lookup | None:
        """Returns None if the prompt is not cacheable. The result is a miss with no ticket."""
        if not (settings := parse_settings(llm_string)):
            return None
        chat_request = build_chat_request(
            self._cache, build_prompt(prompt, settings), self._resolve_options({})
        )
        return _Lookup(chat_request, settings, Miss(chat_request.request)) if chat_request else None

    def _find_answer(self, prompt: str, llm_string: str) -> _Lookup | None:
        if lookup := self._prepare_lookup(prompt, llm_string):
            lookup.result = run_sync(
                self._cache._pipeline.find_answer(lookup.chat_request.request, take_lease=False)
            )
        return lookup

    def _finish_lookup(
        self, prompt: str, llm_string: str, lookup: _Lookup | None
    ) -> Sequence[Generation] | None:
        """Sets `_pending_misses`, so it must run in the caller's context and not in a worker thread."""
        self._pop_miss(prompt, llm_string)
        if lookup is None:
            return None
        if isinstance(lookup.result, Answer):
            return decode_generations(lookup.result, lookup.settings, is_chat=is_chat_prompt(prompt))
        recent_misses = _pending_misses.get()[1 - _MAX_PENDING_MISSES :]
        _pending_misses.set((*recent_misses, ((self, prompt, llm_string), lookup)))
        return None

    def _pop_miss(self, prompt: str, llm_string: str) -> _Lookup | None:
        key, pending = (self, prompt, llm_string), _pending_misses.get()
        _pending_misses.set(tuple(pair for pair in pending if pair[0] != key))
        return next((lookup for lookup_key, lookup in pending if lookup_key == key), None)

    def _store_generations(
        self, prompt: str, llm_string: str, lookup: _Lookup | None, generations: Sequence[Generation]
    ) -> None:
        pipeline = self._cache._pipeline
        if lookup is None and (lookup := self._prepare_lookup(prompt, llm_string)):
            if lookup.chat_request.request.mode in ("bypass", "read-only"):
                return
            # With no ticket, the module checks staleness against its oldest miss record for the question.
            lookup.result = Miss(lookup.chat_request.request, ticket=NO_TICKET)
            run_sync(pipeline.embed_question(lookup.result))
        if lookup and isinstance(lookup.result, Miss):
            reply = encode_generations(generations, lookup.settings)
            run_sync(lookup.chat_request.store_reply(pipeline, lookup.result, reply))
