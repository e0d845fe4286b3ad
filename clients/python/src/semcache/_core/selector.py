"""The entries that one invalidation selects."""

from dataclasses import dataclass

from .protocol import Argument, repeat_option
from .scope import ScopeArguments


@dataclass(frozen=True)
class Selector:
    """An entry must match every field that is set. With none set, it selects all entries."""

    tags: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    ids: tuple[int, ...] = ()
    question: str | None = None
    scope: ScopeArguments = ()

    def build_arguments(self) -> list[Argument]:
        """The arguments of INVALIDATE."""
        arguments = [
            *repeat_option("TAG", self.tags),
            *repeat_option("GROUP", self.groups),
            *repeat_option("ID", self.ids),
            *self.scope,
            *(() if self.question is None else ("QUESTION", self.question)),
        ]
        return arguments or ["ALL"]
