"""Parses LangChain's cache key: serialized messages, and `llm_string` for the model and its settings."""

import ast
import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pydantic

from .._core.circuit_breaker import logger
from .messages import Message
from .prompt import Prompt

ADAPTER_NAME = "langchain"
# The model does not read these, and they differ between calls.
_VOLATILE_MESSAGE_FIELDS = {"id", "type", "response_metadata", "usage_metadata", "artifact"}
_ROLES = {"human": "user", "HumanMessageChunk": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_MODEL_PARAMETERS = (
    *("model", "model_name", "model_id", "model_path", "repo_id"),
    *("deployment_name", "endpoint_name"),
)
_FORMAT_PARAMETERS = ("response_format", "format", "output_format", "response_schema", "response_json_schema")
# With one of these, the answer depends on a search, or on the provider's state or checks.
_UNCACHEABLE_PARAMETERS = ("web_search_options", "conversation", "mcp_servers", "moderation")
_CLIENT_TOOL_TYPES = (None, "function", "custom")
# A quoted string, or else the repr of a class or of another object.
_REPR_PATTERN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|<class '([^']+)'>|<[^<>]*>""")


@dataclass(frozen=True)
class ModelSettings:
    """What `llm_string` says about a call."""

    llm_string: str
    name: str
    values: dict[str, Any]
    schema: type[pydantic.BaseModel] | None
    """The class of a structured output."""

    @property
    def is_tool_forced(self) -> bool:
        choice = self.values.get("tool_choice")
        return (choice.get("type") if isinstance(choice, dict) else choice) not in (
            None,
            False,
            "auto",
            "none",
        )

    @property
    def expects_tool_call(self) -> bool:
        """`with_structured_output` can force the only tool, whose arguments are then the answer."""
        return self.is_tool_forced and len(self.values.get("tools") or ()) == 1

    @property
    def is_structured(self) -> bool:
        nested = [self.values.get(name) for name in ("text", "output_config")]
        formats = [self.values.get(name) for name in _FORMAT_PARAMETERS]
        formats += [value.get("format") for value in nested if isinstance(value, dict)]
        return any(value and value != {"type": "text"} for value in formats)


def _parse_literal(node: ast.expr) -> Any:
    """An expression that is not a literal becomes its source text."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return ast.unparse(node)


@functools.lru_cache(maxsize=64)
def _parse_llm_string(llm_string: str) -> tuple[str | None, dict[str, Any], tuple[str, ...]]:
    """It is the model's JSON, if it is serializable, and then the repr of (name, value) pairs.

    Returns the model's name, its settings, and the names of the classes among them.
    """
    class_names = []

    def quote_repr(match: re.Match[str]) -> str:
        if match[1]:
            class_names.append(match[1])
        return repr(match[0]) if match[0].startswith("<") else match[0]

    values: dict[str, Any] = {}
    try:
        pairs = llm_string
        if llm_string.startswith("{"):
            model, end = json.JSONDecoder().raw_decode(llm_string)
            values, pairs = model["kwargs"], llm_string[end:].removeprefix("---")
        values = {**values, **(values.get("model_kwargs") or {})}
        tree: Any = ast.parse(_REPR_PATTERN.sub(quote_repr, pairs), mode="eval")
        values |= {_parse_literal(pair.elts[0]): _parse_literal(pair.elts[1]) for pair in tree.body.elts}
    except (ValueError, TypeError, KeyError, SyntaxError, AttributeError, IndexError):
        logger.warning("a LangChain model is not cached, as its llm_string cannot be parsed")
        return None, {}, ()
    name = next(
        (values[key] for key in _MODEL_PARAMETERS if values.get(key) and isinstance(values[key], str)), None
    )
    if name is None:
        logger.warning("a LangChain model is not cached, as llm_string has no model name: use wrap_model")
    return name, values, tuple(class_names)


def _iterate_subclasses(base: type[pydantic.BaseModel]) -> Iterator[type[pydantic.BaseModel]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _iterate_subclasses(subclass)


def _find_schema(class_name: str) -> type[pydantic.BaseModel] | None:
    """`llm_string` has only the name of a schema, which stays the same when its fields change."""
    classes = [
        model_type
        for model_type in _iterate_subclasses(pydantic.BaseModel)
        if class_name.endswith(model_type.__name__) and repr(model_type) == f"<class '{class_name}'>"
    ]
    if classes and all(other.model_json_schema() == classes[0].model_json_schema() for other in classes[1:]):
        return classes[-1]
    logger.warning(
        "a structured output is not cached, as %s is not one pydantic model: use wrap_model", class_name
    )
    return None


def parse_settings(llm_string: str, schema: type[pydantic.BaseModel] | None = None) -> ModelSettings | None:
    """Returns None if the call is not cacheable. `schema` is the class that `llm_string` names, if known."""
    name, values, class_names = _parse_llm_string(llm_string)
    if name is None or any(values.get(parameter) is not None for parameter in _UNCACHEABLE_PARAMETERS):
        return None
    tools = values.get("tools") or ()
    if any(not isinstance(tool, dict) or tool.get("type") not in _CLIENT_TOOL_TYPES for tool in tools):
        return None
    if class_names and (len(set(class_names)) > 1 or not (schema := schema or _find_schema(class_names[0]))):
        return None
    return ModelSettings(llm_string, name, values, schema)


def _convert_message(fields: dict[str, Any]) -> Message:
    message = {name: value for name, value in fields.items() if name not in _VOLATILE_MESSAGE_FIELDS}
    calls = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    return message | {
        "role": fields.get("role") or _ROLES.get(fields["type"], fields["type"]),
        "tool_calls": [{name: call.get(name) for name in ("id", "name", "args")} for call in calls],
        **{name: (fields.get("additional_kwargs") or {}).get(name) for name in ("function_call", "audio")},
    }


def is_chat_prompt(prompt: str) -> bool:
    return prompt.startswith('[{"lc":')


def parse_messages(prompt: str) -> list[Message]:
    """A chat model's prompt is its serialized messages. Any other prompt is one user message."""
    try:
        messages = [_convert_message(item["kwargs"]) for item in json.loads(prompt) if item["lc"]]
        return messages or [{"role": "user", "content": prompt}]
    except (ValueError, TypeError, KeyError, AttributeError):
        # Messages that cannot be parsed hold the history, which must not be stored as a question.
        return [] if is_chat_prompt(prompt) else [{"role": "user", "content": prompt}]


def build_prompt(prompt: str, settings: ModelSettings) -> Prompt:
    values = settings.values
    return Prompt(
        ADAPTER_NAME,
        settings.name,
        parse_messages(prompt),
        [settings.llm_string, settings.schema and settings.schema.model_json_schema()],
        accepts_plain_text=not (
            settings.is_structured or settings.is_tool_forced or (values.get("n") or 1) != 1
        ),
        has_hidden_context=any(
            values.get(name) for name in ("tools", "functions", "instructions", "system", "prompt")
        ),
        previous_response_id=values.get("previous_response_id"),
        end_users=[values[name] for name in ("safety_identifier", "user") if values.get(name)],
    )
