"""Reads chat messages in the formats of Chat Completions, the Responses API and LangChain."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Message = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
_TEXT_TYPES = ("text", "input_text", "output_text")
# Reasoning is not part of the history, and a tool call block repeats the message's `tool_calls`.
_IGNORED_ASSISTANT_TYPES = (
    *("reasoning", "reasoning_content", "thinking", "redacted_thinking"),
    *("tool_use", "tool_call", "function_call"),
)
_ASSISTANT_FIELDS = ("role", "name", "tool_calls", "function_call", "refusal", "audio")
_CALL_ID_FIELDS = ("tool_call_id", "call_id")


def is_text_part(part: Any) -> bool:
    return isinstance(part, str) or part.get("type") in _TEXT_TYPES


def split_content(content: Any, separator: str = "\n") -> tuple[str, list[Any]]:
    """Returns the text of a message's content, and its other parts."""
    parts = content if isinstance(content, list | tuple) else [] if content is None else [content]
    texts = [part if isinstance(part, str) else part["text"] for part in parts if is_text_part(part)]
    return separator.join(texts), [part for part in parts if not is_text_part(part)]


def replace_text(content: Any, old_text: str, new_text: str) -> Any:
    """For the content of a question's message. Its text parts become one."""
    text, attachments = split_content(content)
    text = text.replace(old_text, new_text)
    if not attachments:
        return text
    text_type = next(
        (part["type"] for part in content if isinstance(part, Mapping) and is_text_part(part)), "text"
    )
    return [{"type": text_type, "text": text}, *attachments]


def find_question_index(messages: Sequence[Message]) -> int | None:
    """The index of the last user message."""
    return max(
        (index for index, message in enumerate(messages) if message.get("role") == "user"), default=None
    )


def normalize_messages(messages: Iterable[Message]) -> list[Message]:
    """Keeps what the model reads, so that a hit and the model's own message make the same history.

    `content` becomes text, with any other parts in `attachments`. Tool call ids become numbers.
    """
    call_numbers: dict[object, int] = {}

    def get_call_number(call_id: object) -> int:
        return call_numbers.setdefault(call_id, len(call_numbers) + 1)

    normalized = []
    for message in messages:
        is_assistant = message.get("role") == "assistant"
        text, attachments = split_content(message.get("content"), "" if is_assistant else "\n")
        if is_assistant:
            message = {name: message.get(name) for name in _ASSISTANT_FIELDS}
            attachments = [part for part in attachments if part.get("type") not in _IGNORED_ASSISTANT_TYPES]
        fields = {**message, "content": text, "attachments": attachments}
        fields["tool_calls"] = [
            {**call, "id": get_call_number(call.get("id"))} for call in fields.get("tool_calls") or ()
        ]
        fields |= {name: get_call_number(fields[name]) for name in _CALL_ID_FIELDS if name in fields}
        normalized.append({name: value for name, value in fields.items() if value not in (None, "", [], {})})
    return normalized
