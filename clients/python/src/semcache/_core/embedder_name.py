"""An embedder's name: `model`, or `model#options` if options change its vectors."""

import json
from collections.abc import Mapping

from .scope import hash_value

DIGEST_LENGTH = 16
MAX_LITERAL_LENGTH = 64


def build_embedder_name(model: str, options: Mapping[str, object]) -> str:
    """An option is None at its default. Only a number or a short string is readable in the name."""
    parts = [
        f"{name}={_encode_option(value)}" for name, value in sorted(options.items()) if value is not None
    ]
    return f"{model}#{','.join(parts)}" if parts else model


def get_model_name(embedder_name: str | None) -> str | None:
    """The name that 0.1.0 sent for the same embedder."""
    return embedder_name and embedder_name.partition("#")[0]


def _encode_option(value: object) -> str:
    if isinstance(value, str | int) and len(literal := json.dumps(value)) <= MAX_LITERAL_LENGTH:
        return literal
    return hash_value(value)[-DIGEST_LENGTH:]
