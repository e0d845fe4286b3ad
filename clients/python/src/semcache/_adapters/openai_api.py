"""What Chat Completions and the Responses API have in common. Both are handled as plain JSON."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from ..answer import Answer, Reply
from .messages import Message, find_question_index, replace_text
from .options import ChatOptions
from .prompt import Prompt

Json = dict[str, Any]

ADAPTER_NAME = "openai"
CLIENT_TOOL_TYPES = ("function", "custom", "namespace")
STREAM_PARAMETERS = ("stream", "stream_options")
_USER_PARAMETERS = ("safety_identifier", "user")
# These change how an answer is delivered or billed, and not its content.
_TRANSPORT_PARAMETERS = {
    *STREAM_PARAMETERS,
    *("metadata", "store", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
}
# With one of these, even if it is `{}`, the answer is more than one text or depends on a search.
_UNCACHEABLE_PARAMETERS = (
    *("logprobs", "top_logprobs", "audio", "image", "web_search_options"),
    # The provider must see the request, to record it.
    *("background", "conversation"),
    # The same for OpenAI-compatible servers.
    *("prompt_logprobs", "data_sources", "enable_search", "plugins", "search_parameters"),
)


class OpenAIApi(Protocol):
    """One of the modules `chat_completions` and `responses`. `body` is always the request's."""

    def parse_prompt(self, body: Json, endpoint: Json, options: ChatOptions) -> Prompt | None:
        """Returns None if the request is not cacheable."""

    def replace_question(self, body: Json, question: str, stored_question: str) -> Json: ...

    def encode_response(self, response: Json, body: Json) -> Reply:
        """The reply is storable only if it is one complete answer that passed any moderation."""

    def is_finish_event(self, event: Json) -> bool:
        """Whether a caller could take this stream event for the last."""

    def merge_events(self, events: Sequence[Json]) -> Json:
        """Returns the response that a stream amounts to."""

    def build_response(self, answer: Answer, body: Json) -> Json: ...

    def build_events(self, response: Json, body: Json) -> list[Json]: ...


def omit_fields(fields: Mapping[str, Any], names: Collection[str]) -> Json:
    """Also omits null values."""
    return {name: value for name, value in fields.items() if name not in names and value is not None}


def is_cacheable(body: Json, tool_types: Collection[str] = CLIENT_TOOL_TYPES) -> bool:
    """A tool that the provider runs, such as web search, has results that are in no scope."""
    return (
        body.get("n") in (None, 1)
        and all(body.get(name) is None or body[name] is False for name in _UNCACHEABLE_PARAMETERS)
        and body.get("modalities") in (None, ["text"], ("text",))
        and all(tool.get("type") in tool_types for tool in body.get("tools") or ())
    )


def build_prompt(
    body: Json,
    endpoint: Json,
    messages: Sequence[Message],
    message_fields: Collection[str],
    output_format: Any,
) -> Prompt:
    """`messages` replaces the fields of `body` that are named in `message_fields`."""
    settings = omit_fields(body, {*message_fields, *_TRANSPORT_PARAMETERS, *_USER_PARAMETERS})
    is_tool_forced = any(
        body.get(name) not in (None, "auto", "none") for name in ("tool_choice", "function_call")
    )
    # vLLM and SGLang constrain the output with their own parameters.
    is_constrained = any(name.startswith(("guided_", "structured_", "regex", "ebnf")) for name in settings)
    is_text_format = (output_format or {}).get("type", "text") == "text"
    return Prompt(
        ADAPTER_NAME,
        body.get("model"),
        messages,
        [endpoint, settings],
        accepts_plain_text=is_text_format and not is_tool_forced and not is_constrained,
        has_hidden_context=any(body.get(name) for name in ("tools", "functions", "prompt", "documents")),
        previous_response_id=body.get("previous_response_id"),
        end_users=[body[name] for name in _USER_PARAMETERS if body.get(name)],
    )


def replace_in_messages(messages: Sequence[Message], question: str, stored_question: str) -> list[Message]:
    index = find_question_index(messages)
    assert index is not None
    content = replace_text(messages[index]["content"], question, stored_question)
    return [*messages[:index], {**messages[index], "content": content}, *messages[index + 1 :]]


def passes_moderation(response: Json, body: Json) -> bool:
    """Also False if moderation failed, or was requested and its result did not arrive."""
    if not (report := response.get("moderation")):
        return body.get("moderation") is None
    sections = [report.get(name) or {} for name in ("input", "output")]
    # Chat Completions has a list of results in each section, and the Responses API has one result.
    results = [result for section in sections for result in section.get("results") or [section]]
    return all(result.get("flagged") is False for result in results)
