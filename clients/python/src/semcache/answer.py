"""`Reply`, which a model function returns to the cache, and `Answer`, which the cache returns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from uuid import UUID

__all__ = ["Answer", "Layer", "ModelOutput", "Reply", "Tag"]

Tag = str | int | UUID
"""A tag or a group name. It is stored as text."""

Layer = Literal["local", "exact", "alias", "semantic", "disk", "model"]
"""The source of an answer."""


class Answer(NamedTuple):
    """An answer and its source.

    Attributes:
        data: The answer's bytes.
        layer: The cache layer that had the answer, or `model`.
        question: The stored question. For the `model` layer, the question that was asked.
        score: The cosine similarity of the asked and stored questions. None for the `model` layer.
        id: The entry's id, or None if the model's answer was not stored.
        reason: Why the model was called: the module's miss reason, `unreadable`, `truncated`,
            `embedder-mismatch`, `busy`, `bypass`, `shadow` or `fault`. None for a hit.
        group: The entry's answer group, or None if it has none.
        shadow: In shadow mode, the hit that would have been served, if any.
    """

    data: bytes
    layer: Layer
    question: str
    score: float | None = None
    id: int | None = None
    reason: str | None = None
    group: str | None = None
    shadow: "Answer | None" = None

    @property
    def text(self) -> str:
        """`data` decoded as UTF-8, with invalid bytes replaced."""
        return self.data.decode(errors="replace")

    def json(self) -> Any:
        """Parses `data` as JSON.

        Returns:
            The parsed value.

        Raises:
            ValueError: `data` is not valid JSON.
        """
        return json.loads(self.data)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Reply:
    """A model's answer, or one chunk of a streamed answer, with metadata for the cache.

    Attributes:
        content: The answer.
        tags: Tags to add to those of the request.
        cost: The answer's cost in tokens. Each hit adds it to `tokens-saved`.
        store: False for an answer that must not be cached: an error message, truncated text or a tool call.
        group: Names a set of entries with interchangeable answers. It overrides the request's group.
        general: True if the answer suits every user. With `fallback="user"` it is then stored for all of
            them, unless the module classifies it as personal.
    """

    content: str | bytes = ""
    tags: Sequence[Tag] = ()
    cost: int = 0
    store: bool = True
    group: Tag | None = None
    general: bool = False

    @classmethod
    def of_json(cls, value: object, tags: Sequence[Tag] = ()) -> "Reply":
        """Serializes data, such as retrieval results. `Answer.json` reads it back.

        Args:
            value: JSON-serializable data.
            tags: Tags to add to those of the request.

        Returns:
            A reply whose content is the JSON text.

        Raises:
            TypeError: `value` is not JSON-serializable.
        """
        return cls(json.dumps(value, ensure_ascii=False), tags)

    @property
    def data(self) -> bytes:
        """`content` as UTF-8, with lone surrogates replaced."""
        return self.content.encode(errors="replace") if isinstance(self.content, str) else self.content

    @property
    def text(self) -> str:
        """`content` as text, with invalid bytes replaced."""
        return self.content if isinstance(self.content, str) else self.content.decode(errors="replace")


ModelOutput = str | bytes | Reply | None
"""What a model function returns or yields. None is an empty answer that is not stored."""
