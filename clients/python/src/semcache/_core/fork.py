"""Keeps a forked child process from using or finalizing its parent's sockets, threads and locks."""

import os
import weakref
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")


class ForkHandler(Protocol):
    def reset_after_fork(self) -> None: ...


_handlers: "weakref.WeakSet[ForkHandler]" = weakref.WeakSet()
_inherited_objects: list[object] = []


def register_fork_handler(handler: ForkHandler) -> None:
    """Calls `handler.reset_after_fork` in each child process, before the child has a second thread."""
    _handlers.add(handler)


def retain_inherited(*objects: object) -> None:
    """Prevents finalizers, which could shut down a shared socket or join a thread that the child lacks."""
    _inherited_objects.extend(objects)


def _run_fork_handlers() -> None:
    for handler in list(_handlers):
        handler.reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_run_fork_handlers)


class ProcessLocal(Generic[T]):
    """One value per process. It compares process ids, as uWSGI forks without running Python's handlers."""

    def __init__(self, create_value: Callable[[], T]) -> None:
        self._create_value = create_value
        self._values = {os.getpid(): create_value()}

    def get_value(self) -> T:
        process_id = os.getpid()
        if process_id not in self._values:
            retain_inherited(self._values)
            # If two threads race, both get the first value.
            self._values.setdefault(process_id, self._create_value())
        return self._values[process_id]
