"""The options of a chat request: those of `Cache.ask`, and those that describe a prompt."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._core.options import Options, merge_options
from .._core.replies import normalize_tags
from .._core.scope import hash_value

General = bool | Callable[[str], bool]


class ChatOptions(Options, total=False):
    """docs/adapters.md describes each option."""

    question: str | None
    prompt_version: object
    documents: Iterable[object] | None
    general: General | None
    history_fallback: bool | None
    document_group: bool | None


def merge_chat_options(*layers: Mapping[str, Any]) -> ChatOptions:
    """As `merge_options`. `documents` becomes a tuple of ids."""
    options: ChatOptions = merge_options(*layers, names=ChatOptions.__annotations__)
    if not isinstance(question := options.get("question", ""), str):
        raise TypeError(f"question must be str, not {type(question).__name__}")
    if not isinstance(general := options.get("general", False), bool) and not callable(general):
        raise TypeError(f"general must be bool or a function, not {type(general).__name__}")
    # Raises TypeError for a value that has no encoding.
    hash_value(options.get("prompt_version"))
    if (documents := options.get("documents")) is not None:
        items: Iterable[Any] = [documents] if isinstance(documents, str) else documents
        options["documents"] = normalize_tags([getattr(item, "id", item) for item in items])
    return options


def parse_overrides(value: object) -> Mapping[str, Any]:
    """Converts the `semcache` argument of one request to options."""
    if value is None or isinstance(value, bool):
        return {"mode": "bypass"} if value is False else {}
    if not isinstance(value, Mapping):
        raise TypeError(f"semcache must be a dict of options or False, not {type(value).__name__}")
    return value
