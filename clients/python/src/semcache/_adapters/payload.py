"""The stored form of an adapter's answer: its text, a NUL byte, and JSON metadata.

The module's personal check reads up to the first NUL. An answer with no metadata is plain text, as in a FAQ.
"""

import json
from typing import Any

from .._core.circuit_breaker import logger
from ..answer import Answer, Reply

NOT_STORED = Reply(store=False)


def encode_payload(text: str, metadata: dict[str, Any], cost: object) -> Reply:
    """`cost` is the provider's token count, which can be missing."""
    if not text or "\0" in text:
        return NOT_STORED
    try:
        encoded = json.dumps(metadata, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        logger.warning("an answer was not stored: %s", error)
        return NOT_STORED
    return Reply(f"{text}\0{encoded}", cost=cost if isinstance(cost, int) and cost > 0 else 0)


def get_payload_text(reply: Reply) -> str:
    return reply.text.partition("\0")[0]


def decode_payload(answer: Answer) -> tuple[str, dict[str, Any]]:
    """The metadata is empty for plain text."""
    text, _, encoded = answer.text.partition("\0")
    try:
        metadata = json.loads(encoded)
    except ValueError:
        return text, {}
    return text, metadata if isinstance(metadata, dict) else {}


def describe_source(answer: Answer) -> dict[str, Any]:
    """The `semcache` metadata that an adapter attaches to its response."""
    source = {name: getattr(answer, name) for name in ("layer", "score", "question", "id", "reason")}
    if answer.shadow:
        source["shadow"] = describe_source(answer.shadow) | {"text": decode_payload(answer.shadow)[0]}
    return source
