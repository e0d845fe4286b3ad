"""A chat model that consults the cache itself, as LangChain's `stream` never calls a `BaseCache`."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

import pydantic
from langchain_core.caches import BaseCache
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.load import dumps
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, Generation
from langchain_core.runnables import ensure_config

from .._core.leases import Lease
from .._core.request import Miss
from .._core.runtime import iterate_poll_intervals, run_sync
from .._core.scope import hash_value
from ..answer import Answer, Reply
from ..synchronous import Cache
from .langchain_codec import convert_to_chunk, decode_generations, encode_generations
from .langchain_prompt import build_prompt, parse_messages, parse_settings
from .messages import find_question_index, replace_text
from .options import ChatOptions, parse_overrides
from .payload import describe_source
from .prompt import build_chat_request

ModelT = TypeVar("ModelT", bound=BaseChatModel)

OPTIONS_KEY = "semcache"


class CacheBinding(BaseCache):
    """The `cache` field of a wrapped model. It survives copies, and turns off the global cache."""

    def __init__(self, cache: Cache, resolve_options: Callable[[Mapping[str, Any]], ChatOptions]) -> None:
        self.cache = cache
        self.resolve_options = resolve_options

    def lookup(self, prompt: str, llm_string: str) -> None:
        return None

    async def alookup(self, prompt: str, llm_string: str) -> None:
        return None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        return None

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        return None

    def clear(self, **kwargs: Any) -> None:
        raise NotImplementedError("call clear() on the LangChainCache that wrapped this model")


def _view_as(model: BaseChatModel, model_type: type) -> Any:
    """An instance of `model_type` that shares the state of `model`, such as a lazily created client."""
    view: Any = object.__new__(model_type)
    for name in "__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__":
        object.__setattr__(view, name, getattr(model, name))
    return view


def _describe_fields(model: BaseChatModel) -> dict[str, Any]:
    """`llm_string` can lack a model's settings, as for `ChatOllama`, or have those from before a change."""
    fields = {}
    for name in type(model).model_fields.keys() - BaseChatModel.model_fields.keys():
        # A client or a secret has no digest.
        with suppress(TypeError, ValueError):
            if (value := getattr(model, name)) is not None:
                digest = hash_value(value)
                fields[name] = value if isinstance(value, str | int | float | list | dict) else digest
    return fields


class _ModelCall:
    """One call of a wrapped model. Its blocking methods run in a thread for an asyncio caller."""

    def __init__(
        self,
        model: Any,
        messages: list[BaseMessage],
        stop: list[str] | None,
        run_manager: Any,
        kwargs: dict[str, Any],
    ) -> None:
        binding: CacheBinding = model.cache
        # The plain model, whose methods can call each other without a second lookup.
        self.model: BaseChatModel = _view_as(model, model.plain_type())
        self.kwargs = {name: value for name, value in kwargs.items() if name != OPTIONS_KEY}
        self.lease = Lease()
        self._messages, self._stop = list(messages), stop
        self._pipeline = binding.cache._pipeline
        self._miss: Miss | None = None
        self._chunks: list[ChatGenerationChunk] = []
        options = binding.resolve_options(parse_overrides(_get_overrides(kwargs, run_manager)))
        key_kwargs = {
            name: value for name, value in self.kwargs.items() if name not in ("stream", "stream_usage")
        }
        fields = _describe_fields(self.model)
        schemas = (
            value
            for value in key_kwargs.values()
            if isinstance(value, type) and issubclass(value, pydantic.BaseModel)
        )
        self._settings = parse_settings(
            self.model._get_llm_string(**(fields | key_kwargs | {"stop": stop or fields.get("stop")})),
            next(schemas, None),
        )
        self._prompt = dumps(self._messages)
        self._chat_request = self._settings and build_chat_request(
            binding.cache, build_prompt(self._prompt, self._settings), options, self._regenerate_answer
        )

    def _regenerate_answer(self, question: str, stored_question: str) -> Reply:
        index = find_question_index(parse_messages(self._prompt))
        assert index is not None and self._settings
        messages = list(self._messages)
        content = replace_text(messages[index].content, question, stored_question)
        messages[index] = messages[index].model_copy(update={"content": content})
        result = self.model._generate_with_cache(messages, stop=self._stop, **self.kwargs)
        return encode_generations(result.generations, self._settings, result.llm_output)

    def find_hit(self) -> list[ChatGeneration] | None:
        if not self._chat_request:
            return None
        return self._accept_result(run_sync(self._pipeline.find_answer(self._chat_request.request)))

    async def find_hit_async(self) -> list[ChatGeneration] | None:
        """Polls, as waiters that blocked the executor's threads would keep the lease holder from storing."""
        if not self._chat_request:
            return None
        request, pipeline = self._chat_request.request, self._pipeline
        deadline, poll_intervals = monotonic() + pipeline.lease_wait_timeout, iterate_poll_intervals()
        result = await asyncio.to_thread(lambda: run_sync(pipeline.find_answer(request, wait=False)))
        while isinstance(result, Miss) and result.reason == "busy" and monotonic() < deadline:
            await asyncio.sleep(next(poll_intervals))
            result = await asyncio.to_thread(lambda miss: run_sync(pipeline.repeat_lookup(miss)), result)
        return self._accept_result(result)

    def _accept_result(self, result: Answer | Miss) -> list[ChatGeneration] | None:
        if isinstance(result, Miss):
            self._miss, self.lease = result, result.lease
            return None
        assert self._settings
        return decode_generations(result, self._settings, is_chat=True)  # type: ignore[return-value]

    @contextmanager
    def read_stream(self) -> Iterator[None]:
        """Encloses one read of the model's stream. After an error, the chunks so far are not stored."""
        try:
            with self.lease:
                yield
        except Exception:
            self._chunks.clear()
            raise

    def record_chunk(self, chunk: ChatGenerationChunk) -> ChatGenerationChunk:
        # LangChain modifies the chunk that it gets.
        self._chunks.append(chunk.model_copy(deep=True))
        return chunk

    def finish_stream(self) -> None:
        self.finish(generate_from_stream(iter(self._chunks)) if self._chunks else None)

    def finish(self, result: ChatResult | None) -> None:
        """Stores `result` if it is complete, and ends the lease. `result` is None if the model failed."""
        miss, self._miss = self._miss, None
        if not (miss and self._chat_request and self._settings):
            return
        if result is None:
            run_sync(self._pipeline.release_lease(miss))
            return
        reply = encode_generations(result.generations, self._settings, result.llm_output)
        answer = run_sync(self._chat_request.store_reply(self._pipeline, miss, reply))
        for generation in result.generations:
            generation.message.response_metadata[OPTIONS_KEY] = describe_source(answer)


def _get_overrides(kwargs: Mapping[str, Any], run_manager: Any) -> object:
    return kwargs.get(OPTIONS_KEY, (getattr(run_manager, "metadata", None) or {}).get(OPTIONS_KEY))


if TYPE_CHECKING:
    _MixinBase = BaseChatModel
else:
    _MixinBase = object


class _CachedGeneration(_MixinBase):
    """LangChain passes no `run_manager` to `_stream`, so the options in a config become an argument."""

    def _generate_with_cache(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        kwargs[OPTIONS_KEY] = _get_overrides(kwargs, run_manager)
        return super()._generate_with_cache(messages, stop, run_manager, **kwargs)

    async def _agenerate_with_cache(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        kwargs[OPTIONS_KEY] = _get_overrides(kwargs, run_manager)
        return await super()._agenerate_with_cache(messages, stop, run_manager, **kwargs)

    def _generate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        call = _ModelCall(self, messages, stop, run_manager, kwargs)
        if hit := call.find_hit():
            return ChatResult(generations=hit)
        result = None
        try:
            with call.lease:
                result = call.model._generate(messages, stop=stop, run_manager=run_manager, **call.kwargs)
            return result
        finally:
            call.finish(result)

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        call = _ModelCall(self, messages, stop, run_manager, kwargs)
        if hit := await call.find_hit_async():
            return ChatResult(generations=hit)
        result = None
        try:
            with call.lease:
                result = await call.model._agenerate(
                    messages, stop=stop, run_manager=run_manager, **call.kwargs
                )
            return result
        finally:
            await asyncio.to_thread(call.finish, result)


def _add_config_options(config: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    overrides = ensure_config(config)["metadata"].get(OPTIONS_KEY)
    return kwargs if overrides is None else {OPTIONS_KEY: overrides, **kwargs}


class _CachedAsyncStreaming(_MixinBase):
    def astream(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return super().astream(input, config, **_add_config_options(config, kwargs))

    async def _astream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        call = _ModelCall(self, messages, stop, run_manager, kwargs)
        if hit := await call.find_hit_async():
            yield convert_to_chunk(hit[0])
            return
        try:
            source = call.model._astream(messages, stop=stop, run_manager=run_manager, **call.kwargs)
            while True:
                with call.read_stream():
                    chunk = await anext(source, None)
                if chunk is None:
                    return
                yield call.record_chunk(chunk)
        finally:
            await asyncio.to_thread(call.finish_stream)


class _CachedStreaming(_MixinBase):
    def stream(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return super().stream(input, config, **_add_config_options(config, kwargs))

    def _stream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        call = _ModelCall(self, messages, stop, run_manager, kwargs)
        if hit := call.find_hit():
            yield convert_to_chunk(hit[0])
            return
        try:
            source = call.model._stream(messages, stop=stop, run_manager=run_manager, **call.kwargs)
            while True:
                with call.read_stream():
                    chunk = next(source, None)
                if chunk is None:
                    return
                yield call.record_chunk(chunk)
        finally:
            call.finish_stream()


@functools.cache
def _get_cached_type(plain_type: type[BaseChatModel]) -> type:
    """LangChain streams only if a class overrides `_stream`, so a mixin is added only if the model does."""
    can_stream = plain_type._stream is not BaseChatModel._stream
    can_stream_async = can_stream or plain_type._astream is not BaseChatModel._astream
    mixins = [
        _CachedGeneration,
        *[_CachedStreaming] * can_stream,
        *[_CachedAsyncStreaming] * can_stream_async,
    ]
    namespace = {"__module__": plain_type.__module__, "plain_type": staticmethod(lambda: plain_type)}
    cached_type = type(plain_type.__name__, (*mixins, plain_type), namespace)
    # A provider's own event stream would bypass `_stream`.
    for name in "_stream_chat_model_events", "_astream_chat_model_events":
        if hasattr(plain_type, name):
            setattr(cached_type, name, None)
    return cached_type


def copy_with_cache(model: ModelT, binding: CacheBinding) -> ModelT:
    plain_type = model.plain_type() if isinstance(model, _CachedGeneration) else type(model)  # type: ignore[attr-defined]
    return _view_as(model.model_copy(update={"cache": binding}), _get_cached_type(plain_type))  # type: ignore[no-any-return]
