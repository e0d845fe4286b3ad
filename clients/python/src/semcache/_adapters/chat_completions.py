"""The `OpenAIApi` of `/chat/completions`."""

import re
import time
import uuid
from collections.abc import Sequence
from typing import Any

from ..answer import Answer, Reply
from .messages import Message
from .openai_api import Json, build_prompt, is_cacheable, omit_fields, passes_moderation, replace_in_messages
from .options import ChatOptions
from .payload import NOT_STORED, decode_payload, describe_source, encode_payload
from .prompt import Prompt

_UNSTORABLE_MESSAGE_FIELDS = ("tool_calls", "function_call", "refusal", "audio")
# These describe one call or its prompt, and not the answer.
_CALL_FIELD_PATTERN = re.compile(
    r"^(id|object|created|choices|index|delta|message|finish_reason|moderation|obfuscation|user|semcache)$"
    r"|^(prompt|input|kv_|x_)|usage|request|metadata|timing|token_ids|cost"
)
# A stream repeats these in each delta.
_REPEATED_DELTA_FIELDS = ("role", "type", "id", "format", "index")
_ZERO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


def parse_prompt(body: Json, endpoint: Json, options: ChatOptions) -> Prompt | None:
    if not is_cacheable(body):
        return None
    messages = [_convert_message(message) for message in body["messages"]]
    return build_prompt(body, endpoint, messages, ["messages"], body.get("response_format"))


def _convert_message(message: Message) -> Message:
    """`parse` and `stream` add fields to the tool calls that they return."""
    calls = [
        {
            "id": call.get("id"),
            "call": omit_fields(call.get("function") or call["custom"], ["parsed_arguments"]),
        }
        for call in message.get("tool_calls") or ()
    ]
    return {**message, "tool_calls": calls}


def replace_question(body: Json, question: str, stored_question: str) -> Json:
    return body | {"messages": replace_in_messages(body["messages"], question, stored_question)}


def _select_answer_fields(fields: Json) -> Json:
    return omit_fields(fields, [name for name in fields if _CALL_FIELD_PATTERN.search(name)])


def encode_response(response: Json, body: Json) -> Reply:
    if len(choices := response.get("choices") or []) != 1 or not passes_moderation(response, body):
        return NOT_STORED
    message = choices[0].get("message") or {}
    if (
        choices[0].get("finish_reason") != "stop"
        or not isinstance(message.get("content"), str)
        or any(message.get(name) for name in _UNSTORABLE_MESSAGE_FIELDS)
    ):
        return NOT_STORED
    metadata = {
        "completion": _select_answer_fields(response),
        "choice": _select_answer_fields(choices[0]),
        "message": omit_fields(message, ["role", "content", *_UNSTORABLE_MESSAGE_FIELDS]),
    }
    return encode_payload(message["content"], metadata, (response.get("usage") or {}).get("total_tokens"))


def is_finish_event(event: Json) -> bool:
    return any(choice.get("finish_reason") for choice in event.get("choices") or ())


def merge_events(events: Sequence[Json]) -> Json:
    response: Json = {}
    merged_choice: Json = {"message": {}}
    finish_reasons = set()
    for event in events:
        # Azure's first chunk has empty strings, and a usage chunk can lack `choices`.
        response |= {name: value for name, value in event.items() if value}
        for choice in event.get("choices") or ():
            merged_choice |= omit_fields(choice, ["delta", "message"])
            merged_choice["message"] = _merge_delta(merged_choice["message"], choice.get("delta") or {})
            finish_reasons.add(choice.get("finish_reason") or None)
    # A connection that closes early ends the stream with no error, and some servers send "stop" twice.
    merged_choice["finish_reason"] = "stop" if finish_reasons - {None} == {"stop"} else None
    return response | {"choices": [merged_choice]}


def _merge_delta(value: Any, delta: Any) -> Any:
    if isinstance(value, dict) and isinstance(delta, dict):
        for name, item in omit_fields(delta, ()).items():
            value[name] = item if name in _REPEATED_DELTA_FIELDS else _merge_delta(value.get(name), item)
        return value
    if isinstance(value, list) and isinstance(delta, list):
        for item in delta:
            if value and (key := _get_fragment_key(item)) and key == _get_fragment_key(value[-1]):
                _merge_delta(value[-1], item)
            else:
                value.append(item)
        return value
    return value + delta if isinstance(value, str) and isinstance(delta, str) else delta


def _get_fragment_key(item: Any) -> tuple[object, object] | None:
    """List items with the same `index` and `type` are fragments of one item."""
    return (item["index"], item.get("type")) if isinstance(item, dict) and "index" in item else None


def build_response(answer: Answer, body: Json) -> Json:
    text, metadata = decode_payload(answer)
    message = {**metadata.get("message", {}), "role": "assistant", "content": text}
    return {
        "model": body.get("model"),
        **metadata.get("completion", {}),
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "choices": [{**metadata.get("choice", {}), "index": 0, "message": message, "finish_reason": "stop"}],
        "usage": _ZERO_USAGE,
        "semcache": describe_source(answer),
    }


def build_events(response: Json, body: Json) -> list[Json]:
    [choice] = response["choices"]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        {"choices": [omit_fields(choice, ["message"]) | {"delta": {}}]},
    ]
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": _ZERO_USAGE})
    common_fields = omit_fields(response, ["usage"]) | {"object": "chat.completion.chunk"}
    return [common_fields | chunk for chunk in chunks]
