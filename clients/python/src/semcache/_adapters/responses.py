"""The `OpenAIApi` of `/responses`."""

import time
import uuid
from collections.abc import Iterator, Sequence

from ..answer import Answer, Reply
from .messages import Message, split_content
from .openai_api import (
    CLIENT_TOOL_TYPES,
    Json,
    build_prompt,
    is_cacheable,
    omit_fields,
    passes_moderation,
    replace_in_messages,
)
from .options import ChatOptions
from .payload import NOT_STORED, decode_payload, describe_source, encode_payload
from .prompt import Prompt

# A hit has new ids. Those of the stored response would give a caller the first asker's conversation.
HIT_ID_MARKER = "_semcache_"

_ITEM_ID_PREFIXES = {"message": "msg", "reasoning": "rs", "file_search_call": "fs"}
_FINISH_EVENT_TYPES = ("response.completed", "response.incomplete", "response.failed", "error")
# A response repeats these from its request, so a hit repeats them from its own.
_ECHOED_FIELDS = (
    *(
        "instructions",
        "metadata",
        "previous_response_id",
        "prompt",
        "safety_identifier",
        "store",
        "tools",
        "user",
    ),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
_CALL_FIELDS = (
    *("id", "created_at", "completed_at", "conversation", "input", "input_transformations", "moderation"),
    *("prompt_cache_diagnostics", "semcache", "tool_usage", "usage"),
)
_ZERO_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}


def list_input_items(body: Json) -> list[Message]:
    items = body.get("input") or []
    return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)


def parse_prompt(body: Json, endpoint: Json, options: ChatOptions) -> Prompt | None:
    # A vector store or a stored prompt can change at the provider, so it needs a version.
    has_version = options.get("prompt_version") is not None
    if not is_cacheable(body, (*CLIENT_TOOL_TYPES, *["file_search"] * has_version)):
        return None
    if body.get("prompt") and not (body["prompt"].get("version") or has_version):
        return None
    messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    messages += [_convert_item(item) for item in list_input_items(body) if item.get("type") != "reasoning"]
    message_fields = ["input", "instructions", "previous_response_id"]
    output_format = (body.get("text") or {}).get("format")
    return build_prompt(body, endpoint | {"api": "responses"}, messages, message_fields, output_format)


def _convert_item(item: Message) -> Message:
    if "role" in item:
        return omit_fields(item, ["type", "id", "status"])
    # The id of a function call or its output is redundant, but that of a reference is all of its content.
    return omit_fields(item, ["id", "status", "parsed_arguments"] if "call_id" in item else [])


def replace_question(body: Json, question: str, stored_question: str) -> Json:
    return body | {"input": replace_in_messages(list_input_items(body), question, stored_question)}


def _list_message_parts(output: Sequence[Json]) -> list[Json]:
    return [part for item in output if item["type"] == "message" for part in item.get("content") or ()]


def encode_response(response: Json, body: Json) -> Reply:
    output = response.get("output") or []
    if (
        response.get("status") != "completed"
        or not passes_moderation(response, body)
        or any(item.get("type") not in _ITEM_ID_PREFIXES for item in output)
        or any(part.get("type") != "output_text" for part in _list_message_parts(output))
    ):
        return NOT_STORED
    # Encrypted reasoning is valid only with its original id.
    output = [omit_fields(item, ["id", "encrypted_content"]) for item in output]
    texts = [part["text"] for part in _list_message_parts(output)]
    for item in output:
        if item["type"] == "message":
            item["content"] = [part | {"text": len(part["text"])} for part in item.get("content") or ()]
    metadata = omit_fields(response, [*_ECHOED_FIELDS, *_CALL_FIELDS]) | {"output": output}
    return encode_payload(
        "".join(texts), {"response": metadata}, (response.get("usage") or {}).get("total_tokens")
    )


def is_finish_event(event: Json) -> bool:
    return event.get("type") in _FINISH_EVENT_TYPES


def merge_events(events: Sequence[Json]) -> Json:
    response: Json = next(
        (event["response"] for event in events if event.get("type") == "response.completed"), {}
    )
    items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**response, "output": response.get("output") or items}


def _generate_id(prefix: str) -> str:
    return f"{prefix}{HIT_ID_MARKER}{uuid.uuid4().hex}"


def build_response(answer: Answer, body: Json) -> Json:
    text, metadata = decode_payload(answer)
    plain_part = {"type": "output_text", "text": len(text), "annotations": []}
    plain_message = {"type": "message", "role": "assistant", "status": "completed", "content": [plain_part]}
    stored = metadata.get("response") or {"output": [plain_message]}
    for part in _list_message_parts(stored["output"]):
        part["text"], text = text[: part["text"]], text[part["text"] :]
    for item in stored["output"]:
        item["id"] = _generate_id(_ITEM_ID_PREFIXES[item["type"]])
    return {
        "model": body.get("model"),
        "parallel_tool_calls": body.get("parallel_tool_calls", True),
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": [],
        **stored,
        **{name: body[name] for name in _ECHOED_FIELDS if name in body},
        "id": _generate_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "completed_at": int(time.time()),
        "status": "completed",
        "usage": _ZERO_USAGE,
        "semcache": describe_source(answer),
    }


def build_events(response: Json, body: Json) -> list[Json]:
    started = omit_fields(response, ["usage", "completed_at"]) | {"status": "in_progress", "output": []}
    events = [
        *({"type": f"response.{name}", "response": started} for name in ("created", "in_progress")),
        *(
            event
            for index, item in enumerate(response["output"])
            for event in _iterate_item_events(index, item)
        ),
        {"type": "response.completed", "response": response},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _iterate_item_events(output_index: int, item: Json) -> Iterator[Json]:
    def build_event(name: str, **fields: object) -> Json:
        return {"type": f"response.{name}", "output_index": output_index, **fields}

    empty_fields: Json = {name: [] for name in ("content", "summary") if name in item}
    yield build_event("output_item.added", item=item | empty_fields | {"status": "in_progress"})
    for list_name, part_name in ("summary", "reasoning_summary_part"), ("content", "content_part"):
        for index, part in enumerate(item.get(list_name) or ()):
            position = {"item_id": item["id"], f"{list_name}_index": index}
            text_name = "reasoning_summary_text" if list_name == "summary" else part["type"]
            is_output_text = text_name == "output_text"
            logprobs: Json = {"logprobs": []} if is_output_text else {}
            empty_part = part | {"text": ""} | ({"annotations": []} if is_output_text else {})
            yield build_event(f"{part_name}.added", **position, part=empty_part)
            yield build_event(f"{text_name}.delta", **position, delta=part["text"], **logprobs)
            for number, annotation in enumerate(part.get("annotations") or ()):
                yield build_event(
                    f"{text_name}.annotation.added",
                    **position,
                    annotation_index=number,
                    annotation=annotation,
                )
            yield build_event(f"{text_name}.done", **position, text=part["text"], **logprobs)
            yield build_event(f"{part_name}.done", **position, part=part)
    yield build_event("output_item.done", item=item)


def convert_hit_items(items: Sequence[Message]) -> list[Message]:
    """The provider does not know a hit's ids, so its messages become text and its other items are dropped."""
    converted = []
    for item in items:
        if HIT_ID_MARKER not in (item.get("id") or "") or item.keys() <= {"type", "id"}:
            converted.append(item)
        elif "role" in item:
            text = split_content(item["content"], "")[0]
            converted.append(omit_fields(item, ["id", "status"]) | {"content": text})
    return converted
