"""Converts LangChain's generations to and from stored answers."""

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import pydantic
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, Generation

from ..answer import Answer, Reply
from .langchain_prompt import ModelSettings
from .payload import NOT_STORED, decode_payload, describe_source, encode_payload

_FINISH_REASON_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_COMPLETE_FINISH_REASONS = {"stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"}
_TOOL_FINISH_REASONS = {"tool_calls", "tool_use", "tool_call"}
_UNSTORABLE_FIELDS = ("function_call", "refusal", "audio")
# These describe one call. With the `id` of a response, a later request would continue the first asker's chat.
_CALL_FIELDS = {
    *("id", "headers", "metadata", "user", "safety_identifier", "instructions", "prompt_filter_results"),
    *("token_usage", "usage", "created_at", "system_fingerprint", "semcache", "context", "ResponseMetadata"),
}


def _select_answer_fields(fields: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return (
        None
        if fields is None
        else {name: value for name, value in fields.items() if name not in _CALL_FIELDS}
    )


def _get_text(generation: Generation) -> str:
    """Includes the arguments of a tool call, so that the module's personal check reads them."""
    calls = getattr(getattr(generation, "message", None), "tool_calls", ())
    return generation.text + "".join(json.dumps(call["args"], ensure_ascii=False) for call in calls)


def encode_generations(
    generations: Sequence[Generation], settings: ModelSettings, llm_output: Mapping[str, Any] | None = None
) -> Reply:
    """The reply is storable only if every generation is a complete answer."""
    if not generations or not all(
        _is_complete(generation, settings, llm_output) for generation in generations
    ):
        return NOT_STORED
    records, cost = [], 0
    for generation in generations:
        record: dict[str, Any] = {
            "length": len(generation.text),
            "stored_length": len(_get_text(generation)),
            "info": _select_answer_fields(generation.generation_info),
        }
        if isinstance(generation, ChatGeneration):
            message = generation.message
            metadata = {
                **(llm_output or {}),
                **(generation.generation_info or {}),
                **message.response_metadata,
            }
            # `decode_generations` parses the text again, and so has no need to serialize the object.
            omitted_names = ("tool_calls", "parsed") if settings.schema else ("tool_calls",)
            record |= {
                "extra": {
                    name: value
                    for name, value in message.additional_kwargs.items()
                    if name not in omitted_names
                },
                "blocks": None if isinstance(message.content, str) else message.content,
                "tool_calls": getattr(message, "tool_calls", []),
                "metadata": _select_answer_fields(metadata),
            }
            cost = (getattr(message, "usage_metadata", None) or {}).get("total_tokens", 0)
        records.append(record)
    return encode_payload("\n".join(map(_get_text, generations)), {"generations": records}, cost)


def decode_generations(answer: Answer, settings: ModelSettings, is_chat: bool) -> list[Generation]:
    texts, metadata = decode_payload(answer)
    finish = {"finish_reason": "stop"}
    plain_record: dict[str, Any] = {"length": len(texts), "stored_length": len(texts), "info": finish}
    if is_chat:
        plain_record |= {
            "extra": {},
            "blocks": None,
            "tool_calls": [],
            "metadata": finish | {"model_name": settings.name},
        }
    generations: list[Generation] = []
    for record in metadata.get("generations") or [plain_record]:
        text, texts = texts[: record["length"]], texts[record["stored_length"] + 1 :]
        if "extra" in record:
            message = _build_message(text, record, answer, settings)
            generations.append(ChatGeneration(message=message, generation_info=record["info"]))
        else:
            generations.append(Generation(text=text, generation_info=record["info"]))
    return generations


def _build_message(text: str, record: dict[str, Any], answer: Answer, settings: ModelSettings) -> AIMessage:
    # A provider rejects a history in which two tool calls have one id.
    for call_id in [call["id"] for call in record["tool_calls"] if call["id"]]:
        new_id = f"call_{uuid.uuid4().hex}"
        for item in [*record["tool_calls"], *(record["blocks"] or ())]:
            if isinstance(item, dict):
                item.update({name: new_id for name in ("id", "call_id") if item.get(name) == call_id})
    if settings.schema and not record["tool_calls"]:
        record["extra"]["parsed"] = settings.schema.model_validate_json(text)
    return AIMessage(
        text if record["blocks"] is None else record["blocks"],
        additional_kwargs=record["extra"],
        tool_calls=record["tool_calls"],
        response_metadata=record["metadata"] | {"semcache": describe_source(answer)},
        usage_metadata={"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
    )


def convert_to_chunk(generation: ChatGeneration) -> ChatGenerationChunk:
    """The only chunk of a streamed hit."""
    message = generation.message
    assert isinstance(message, AIMessage)
    call_chunks = [
        tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
        for index, call in enumerate(message.tool_calls)
    ]
    chunk = AIMessageChunk(
        content=message.content,
        additional_kwargs=message.additional_kwargs,
        response_metadata=message.response_metadata,
        usage_metadata=message.usage_metadata,
        tool_call_chunks=call_chunks,
        chunk_position="last",
    )
    return ChatGenerationChunk(message=chunk, generation_info=generation.generation_info)


def _is_complete(
    generation: Generation, settings: ModelSettings, llm_output: Mapping[str, Any] | None
) -> bool:
    metadata = {**(llm_output or {}), **(generation.generation_info or {})}
    allowed_reasons = _COMPLETE_FINISH_REASONS
    if isinstance(generation, ChatGeneration):
        message = generation.message
        metadata |= message.response_metadata
        if getattr(message, "invalid_tool_calls", None) or any(
            map(message.additional_kwargs.get, _UNSTORABLE_FIELDS)
        ):
            return False
        if any(isinstance(block, dict) and block.get("type") == "refusal" for block in message.content):
            return False
        if getattr(message, "tool_calls", None) or message.additional_kwargs.get("tool_calls"):
            if not settings.expects_tool_call:
                return False
            allowed_reasons = allowed_reasons | _TOOL_FINISH_REASONS
        elif settings.schema and not _is_valid_json(generation.text, settings.schema):
            return False
    reasons = [str(metadata[name]).lower() for name in _FINISH_REASON_FIELDS if metadata.get(name)]
    # A stream whose connection closes early has no finish reason. A repeated one merges to "stopstop".
    return bool(_get_text(generation) and reasons) and all(
        any(not reason.replace(allowed, "") for allowed in allowed_reasons) for reason in reasons
    )


def _is_valid_json(text: str, schema: type[pydantic.BaseModel]) -> bool:
    try:
        schema.model_validate_json(text)
    except pydantic.ValidationError:
        return False
    return True
