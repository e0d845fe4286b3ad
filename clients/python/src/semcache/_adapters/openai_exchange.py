"""Answers one HTTP request of the OpenAI SDK. The SDK parses a hit as it would any response."""

import functools
import json
import sys
import uuid
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import openai

from .._core.base import BaseCache
from .._core.circuit_breaker import logger
from .._core.request import Miss, Request
from .._core.runtime import run_sync
from ..answer import Answer, Reply
from . import chat_completions, responses
from .openai_api import STREAM_PARAMETERS, Json, OpenAIApi, omit_fields
from .openai_endpoint import describe_endpoint, is_transport_header
from .openai_stream import StreamRecorder, encode_events
from .options import ChatOptions, merge_chat_options, parse_overrides
from .payload import NOT_STORED, describe_source
from .prompt import ChatRequest, build_chat_request
from .transcripts import TranscriptStore

OPTIONS_FIELD = "semcache"
LAYER_HEADER = "x-semcache-layer"
_APIS: dict[str, OpenAIApi] = {"/chat/completions": chat_completions, "/responses": responses}
# They describe the bytes of the provider's response, which have been decoded.
_ENCODING_HEADERS = ("content-encoding", "content-length", "transfer-encoding")
# What reading JSON of an unexpected shape raises.
_SHAPE_ERRORS = (TypeError, KeyError, AttributeError, IndexError)


def _get_http_package(http_request: Any) -> Any:
    """The SDK accepts a client of `httpx2` or of `httpx`."""
    return sys.modules[type(http_request).__module__.partition(".")[0]]


@functools.cache
def _get_recorder_type(package: Any) -> type[StreamRecorder]:
    return type("StreamRecorder", (StreamRecorder, package.SyncByteStream, package.AsyncByteStream), {})


def _build_http_response(http_request: Any, upstream: Any = None, *, headers: Json, **content: Any) -> Any:
    """`upstream` is the provider's response, if there is one."""
    if upstream is not None:
        content["extensions"] = upstream.extensions
    header_pairs = [] if upstream is None else upstream.headers.multi_items()
    header_pairs = [pair for pair in header_pairs if pair[0] not in (*_ENCODING_HEADERS, *headers)]
    response = _get_http_package(http_request).Response(
        200, headers=[*header_pairs, *headers.items()], request=http_request, **content
    )
    response.elapsed = upstream.elapsed if upstream is not None and upstream.is_closed else timedelta()
    return response


async def prepare_exchange(
    client: Any, cache: BaseCache[Any], transcripts: TranscriptStore, defaults: ChatOptions, sdk_options: Any
) -> "Exchange | None":
    """Removes the cache's options and ids from `sdk_options`. Returns None for an uncached endpoint."""
    if sdk_options.method.lower() != "post" or not isinstance(sdk_options.json_data, dict):
        return None
    api = _APIS.get(sdk_options.url)
    if not api and not sdk_options.url.startswith("/responses/"):
        return None
    extra_body = {**(sdk_options.extra_json or {})}
    options = merge_chat_options(defaults, parse_overrides(extra_body.pop(OPTIONS_FIELD, None)))
    sdk_options.extra_json = extra_body or None
    body = {
        name: value
        for name, value in (sdk_options.json_data | extra_body).items()
        if not isinstance(value, openai.NotGiven | openai.Omit)
    }
    if api is not chat_completions:
        cache_key = cache._keyspace.find_key(cache._encode_scope(options.get("scope"), None))
        if (expanded := await transcripts.expand_hits(cache_key, body)) != body:
            sdk_options.json_data, sdk_options.extra_json, body = expanded, None, expanded
    return Exchange(client, cache, transcripts, api, body, options, sdk_options) if api else None


class Exchange:
    """One call of `create`, `parse` or `stream`. Each retry of the SDK calls `send_request` again."""

    def __init__(
        self,
        client: Any,
        cache: BaseCache[Any],
        transcripts: TranscriptStore,
        api: OpenAIApi,
        body: Json,
        options: ChatOptions,
        sdk_options: Any,
    ) -> None:
        self._client = client
        self._pipeline = cache._pipeline
        self._runtime = cache._runtime
        self._is_sync = not self._runtime.is_async
        self._transcripts = transcripts
        self._api = api
        self._body = body
        self._sdk_options = sdk_options
        self._headers = {**(sdk_options.headers or {})}
        self._user = options.get("user", body.get("safety_identifier") or body.get("user"))
        self._chat_request = self._build_chat_request(cache, options)

    def _build_chat_request(self, cache: BaseCache[Any], options: ChatOptions) -> ChatRequest | None:
        endpoint = describe_endpoint(self._client, self._headers, self._sdk_options.params)
        try:
            prompt = self._api.parse_prompt(self._body, endpoint, options)
        except _SHAPE_ERRORS as error:
            logger.warning("a request bypassed the cache: %s %s", type(error).__name__, error)
            return None

        def regenerate_answer(question: str, stored_question: str) -> Any:
            call = self._regenerate_answer(question, stored_question)
            return run_sync(call) if self._is_sync else call

        return build_chat_request(cache, prompt, options, regenerate_answer) if prompt else None

    async def _regenerate_answer(self, question: str, stored_question: str) -> Reply:
        body = omit_fields(
            self._api.replace_question(self._body, question, stored_question), STREAM_PARAMETERS
        )
        options = {
            "headers": {
                name: value for name, value in self._headers.items() if not is_transport_header(name)
            },
            "params": self._sdk_options.params,
            "security": self._sdk_options.security,
            "extra_json": {OPTIONS_FIELD: False},
        }
        result = self._client.post(self._sdk_options.url, cast_to=object, body=body, options=options)
        return self._api.encode_response(await self._runtime.await_result(result), body)

    async def send_request(self, http_request: Any, send: Callable[[], Any]) -> Any:
        """`send` sends `http_request` to the provider."""
        if not self._chat_request:
            return await self._call_provider(Miss(Request("", "", ()), "uncacheable"), http_request, send)
        result = await self._pipeline.find_answer(self._chat_request.request)
        if isinstance(result, Answer):
            response = self._api.build_response(result, self._body)
            if self._api is chat_completions or await self._transcripts.save_transcript(
                self._chat_request.request.key, response, self._body, self._user
            ):
                return self._build_hit(http_request, response, result)
            result = Miss(self._chat_request.request)
        return await self._call_provider(result, http_request, send)

    def _build_hit(self, http_request: Any, response: Json, answer: Answer) -> Any:
        headers = {LAYER_HEADER: answer.layer, "x-request-id": f"semcache_{uuid.uuid4().hex}"}
        if self._body.get("stream"):
            content_type, content = (
                "text/event-stream",
                encode_events(self._api.build_events(response, self._body)),
            )
        else:
            content_type, content = "application/json", json.dumps(response).encode()
        return _build_http_response(
            http_request, headers=headers | {"content-type": content_type}, content=content
        )

    async def _call_provider(self, miss: Miss, http_request: Any, send: Callable[[], Any]) -> Any:
        headers = {LAYER_HEADER: "model"}
        try:
            with miss.lease:
                upstream = await self._runtime.await_result(send())
                if upstream.status_code == 200 and self._body.get("stream"):
                    if miss.ticket is None:
                        upstream.headers.update(headers)
                        return upstream
                    recorder = self._build_recorder(miss, http_request, upstream)
                    return _build_http_response(http_request, upstream, headers=headers, stream=recorder)
                response = await self._read_json(upstream) if upstream.status_code == 200 else None
        except BaseException:
            await self._pipeline.release_lease(miss)
            raise
        if response is None:
            await self._pipeline.release_lease(miss)
            return upstream
        source = describe_source(await self._store_response(miss, lambda: response))
        content = json.dumps(response | {"semcache": source}).encode()
        return _build_http_response(http_request, upstream, headers=headers, content=content)

    async def _read_json(self, upstream: Any) -> Json | None:
        try:
            response = json.loads(upstream.read() if self._is_sync else await upstream.aread())
        except ValueError:
            return None
        return response if isinstance(response, dict) else None

    def _build_recorder(self, miss: Miss, http_request: Any, upstream: Any) -> StreamRecorder:
        async def finish(events: Sequence[Json] | None) -> None:
            if events is None:
                await self._pipeline.release_lease(miss)
            else:
                await self._store_response(miss, lambda: self._api.merge_events(events))

        recorder_type = _get_recorder_type(_get_http_package(http_request))
        return recorder_type(self._runtime, upstream, miss.lease, self._api.is_finish_event, finish)

    async def _store_response(self, miss: Miss, get_response: Callable[[], Json]) -> Answer:
        if not self._chat_request:
            return Answer(b"", "model", "", reason=miss.reason)
        try:
            reply = self._api.encode_response(get_response(), self._body)
        except _SHAPE_ERRORS as error:
            logger.warning("an answer was not stored: %s %s", type(error).__name__, error)
            reply = NOT_STORED
        return await self._chat_request.store_reply(self._pipeline, miss, reply)
