"""Which wider scopes a lookup reads after a miss, and in which scope a general answer is stored."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

from .protocol import Argument, repeat_option
from .scope import ScopeArguments

FallbackOption = Literal["none", "faq", "user"]
USER_PAIR = "user"


@dataclass(slots=True)
class Fallback:
    """The wider scopes of one request. It is not modified after its construction."""

    steps: tuple[tuple[str, ...], ...] = ()
    """Each step names the pairs to drop, after those of earlier steps, to reach the next scope."""
    only_pinned: bool = False
    """Whether the scope of the last step matches only pinned entries."""
    private_names: tuple[str, ...] = ()
    """The pairs without which a general answer is stored. If empty, it is stored in the full scope."""
    arguments: tuple[Argument, ...] = field(init=False)

    def __post_init__(self) -> None:
        names = [name for step in self.steps for name in step]
        flags = ["ONLYPINNED"] if self.only_pinned and names else []
        self.arguments = (*repeat_option("FALLBACK", names), *flags)

    def without_last_step(self) -> "Fallback":
        steps = self.steps[:-1]
        can_share = any(USER_PAIR in step for step in steps)
        return Fallback(steps, private_names=self.private_names if can_share else ())

    def iterate_unpinned_scopes(self, scope: ScopeArguments) -> Iterator[ScopeArguments]:
        """Yields each wider scope in which an entry need not be pinned to match."""
        for step in self.steps[:-1] if self.only_pinned else self.steps:
            yield (scope := drop_pairs(scope, step))


NO_FALLBACK = Fallback()
USER_FALLBACKS: dict[str, Fallback] = {
    "none": NO_FALLBACK,
    "faq": Fallback(((USER_PAIR,),), only_pinned=True),
    "user": Fallback(((USER_PAIR,),), private_names=(USER_PAIR,)),
}
"""For each `FallbackOption`, the fallback of a request that has a user and no adapter."""


def drop_pairs(scope: ScopeArguments, names: Collection[str]) -> ScopeArguments:
    """`scope` is from `encode_scope`, which puts any `USER id` first."""
    user_length = 2 if scope[:1] == ("USER",) else 0
    kept = () if USER_PAIR in names else scope[:user_length]
    for index in range(user_length, len(scope), 3):
        if scope[index + 1] not in names:
            kept += scope[index : index + 3]
    return kept
