"""The state of one lookup: its parameters, and after a miss, what is needed to store the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from ..answer import Answer, Reply
from .fallback import NO_FALLBACK, Fallback
from .leases import Lease
from .protocol import Argument, repeat_option
from .replies import Tag, Tags, encode_tag, normalize_tags
from .scope import ScopeArguments

Duration = float | timedelta | None
Lifetime = Duration | Callable[[], Duration]
Mode = Literal["normal", "bypass", "read-only", "refresh", "shadow"]

NO_TICKET = b""


@dataclass(slots=True)
class Request:
    """A question with the options of `Cache.ask`."""

    key: str
    """The Redis key of the cache, or of the request's partition."""
    question: str
    scope: ScopeArguments
    tags: Tags = ()
    ttl: Lifetime = None
    threshold: float | None = None
    shared: bool = False
    generate_answer: Callable[[str], Any] | None = None
    """Called with `question` on a miss, or with the stored question on a refresh. None disables refresh."""
    group: Tag | None = None
    fallback: Fallback = field(default_factory=lambda: NO_FALLBACK)
    mode: Mode = "normal"

    def build_lookup_arguments(self) -> tuple[Argument, ...]:
        arguments = self.scope + self.fallback.arguments
        return arguments if self.threshold is None else (*arguments, "THRESHOLD", float(self.threshold))

    def get_group(self, reply: Reply) -> str | None:
        group = self.group if reply.group is None else reply.group
        return None if group is None else encode_tag(group) or None

    def build_put_arguments(self, reply: Reply, default_ttl: Lifetime) -> list[Argument]:
        """The options of PUT that are the same in any scope."""
        arguments = repeat_option(
            "TAG", dict.fromkeys(normalize_tags(self.tags) + normalize_tags(reply.tags))
        )
        lifetime = default_ttl if self.ttl is None else self.ttl
        ttl = lifetime() if callable(lifetime) else lifetime
        if ttl is not None:
            arguments += ["TTL", math.ceil(ttl.total_seconds() if isinstance(ttl, timedelta) else ttl)]
        if group := self.get_group(reply):
            arguments += ["GROUP", group]
        if reply.cost:
            arguments += ["COST", math.ceil(reply.cost)]
        return arguments


@dataclass(slots=True)
class Miss:
    """A lookup that the model must answer."""

    request: Request
    reason: str = "fault"
    ticket: bytes | None = None
    """None if the answer is not to be stored. With `NO_TICKET` it is stored by a PUT with no ticket."""
    vector: bytes | None = None
    lease: Lease = field(default_factory=Lease)
    store_deadline: float | None = None
    """The time after which the answer must not be stored. None if the partition is yet to be joined."""
    shadow: Answer | None = None
    """In shadow mode, the hit that would have been served."""
