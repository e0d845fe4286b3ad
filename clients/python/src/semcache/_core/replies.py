"""Converts the output of a model function to a `Reply`."""

from collections.abc import Iterable
from enum import Enum
from numbers import Integral
from uuid import UUID

from ..answer import Reply
from ..answer import Tag as Tag

Tags = Tag | Iterable[Tag]


def encode_tag(tag: object) -> str:
    """Raises TypeError for a value whose text would not identify it."""
    if isinstance(tag, Enum):
        return encode_tag(tag.value)
    if isinstance(tag, str | Integral | UUID):
        return str(tag)
    if isinstance(tag, bytes):
        return tag.decode()
    raise TypeError(f"a tag or group must be str, int or UUID, not {type(tag).__name__}")


def normalize_tags(tags: Tags) -> tuple[str, ...]:
    """A string is one tag, not an iterable of characters."""
    if isinstance(tags, str | bytes) or not isinstance(tags, Iterable):
        return (encode_tag(tags),)
    return tuple(map(encode_tag, tags))


def convert_to_reply(output: object) -> Reply:
    """Raises TypeError if `output` is not a `ModelOutput`."""
    if isinstance(output, Reply):
        return output
    if isinstance(output, str | bytes):
        return Reply(output)
    if output is None:
        return Reply(store=False)
    raise TypeError(
        f"an answer must be str, bytes, Reply or None, not {type(output).__name__}; "
        "use Reply.of_json for data, stream() for a generator and AsyncCache for a coroutine"
    )


def join_chunks(chunks: Iterable[object]) -> Reply:
    """Concatenates a streamed answer. An empty stream counts as a failure, and is not stored."""
    replies = [convert_to_reply(chunk) for chunk in chunks]
    data = b"".join(reply.data for reply in replies)
    return Reply(
        data,
        tags=[tag for reply in replies for tag in normalize_tags(reply.tags)],
        cost=sum(reply.cost for reply in replies),
        store=bool(data) and all(reply.store for reply in replies),
        group=next((reply.group for reply in replies if reply.group is not None), None),
        general=any(reply.general for reply in replies),
    )
