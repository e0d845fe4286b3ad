"""The connections and background jobs that all caches of one server share."""

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine, Sequence
from typing import Any

from ..errors import PartitionError
from .circuit_breaker import CircuitBreaker
from .fork import ProcessLocal, register_fork_handler, retain_inherited
from .hit_reporter import HitReporter
from .leases import LeaseKeeper
from .listener import InvalidationListener
from .node import Command
from .pools import PoolFactory
from .replicas import ReplicaMonitor
from .router import ClusterRouter, Router
from .runtime import Runtime


class Session:
    """It belongs to one process and, for asyncio, to one event loop."""

    def __init__(
        self, runtime: Runtime, pools: PoolFactory, timeout: float, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self.process_id = os.getpid()
        self.loop = loop
        self.handles: weakref.WeakSet[ServerHandle] = weakref.WeakSet()
        self.router = (ClusterRouter if pools.is_cluster else Router)(runtime, pools, timeout)
        self.keeper = LeaseKeeper(runtime, self.router)
        self.listener = InvalidationListener(runtime, pools, timeout)
        self.hit_reporter = HitReporter(runtime, self.router)
        self.replicas = ReplicaMonitor(runtime, self.router, pools)

    async def close(self) -> None:
        for component in self.keeper, self.listener, self.hit_reporter, self.replicas:
            await component.close()
        await self.router.disconnect()


_sessions: "weakref.WeakValueDictionary[tuple[object, ...], Session]" = weakref.WeakValueDictionary()
_session_locks = ProcessLocal(threading.RLock)


class ServerHandle:
    """One cache's reference to the `Session` of its URL or client, `cluster` flag and `timeout`."""

    def __init__(self, runtime: Runtime, source: Any, cluster: bool, timeout: float) -> None:
        self.runtime = runtime
        self.timeout = timeout
        self._pools = PoolFactory(source, runtime.is_async, cluster, timeout)
        self._session: Session | None = None
        register_fork_handler(self)

    def reset_after_fork(self) -> None:
        retain_inherited(self._session)

    def get_session(self) -> Session:
        # Connections belong to the loop that opened them, and a cache may outlive an `asyncio.run`.
        session, loop = self._session, asyncio.get_running_loop() if self.runtime.is_async else None
        # It compares process ids, as uWSGI forks without running Python's handlers.
        if session and session.loop is loop and session.process_id == os.getpid():
            return session
        key = (self._pools.source_id, self._pools.is_cluster, self.timeout, os.getpid(), id(loop))
        with _session_locks.get_value():
            if session and session.process_id != os.getpid():
                retain_inherited(session)
            elif session:
                session.handles.discard(self)
            if not (session := _sessions.get(key)):
                session = _sessions[key] = Session(self.runtime, self._pools, self.timeout, loop)
            session.handles.add(self)
            self._session = session
        return session

    def get_breaker(self, key: str) -> CircuitBreaker:
        """Each node has its own, so that one failed primary does not disable the keys of the others."""
        return self.get_session().router.get_node(key).breaker

    def execute_command(self, *command: Any) -> Coroutine[Any, Any, Any]:
        """`command` starts with its name and its key. The reply has strings as bytes."""
        return self.get_session().router.execute_command(command)

    async def execute_batch(self, commands: Sequence[Command], confirm: bool = False) -> list[Any]:
        """Pipelines `commands`, and returns each reply or exception. `confirm` waits for the replicas."""
        return await self.get_session().router.execute_batch(commands, confirm)

    async def execute_all(self, commands: Sequence[Command], confirm: bool = False) -> list[Any]:
        """As `execute_batch`, but it raises any failure once every command has been sent."""
        replies = await self.execute_batch(commands, confirm)
        raise_errors([command[1] for command in commands], replies)
        return replies

    async def close(self) -> None:
        """The last handle of a session closes it. A later command opens it again."""
        session = self.get_session()
        await session.keeper.flush_writes()
        with _session_locks.get_value():
            session.handles.discard(self)
            self._session = None
            if session.handles:
                return
            for key in [key for key, other in _sessions.items() if other is session]:
                del _sessions[key]
        await session.close()


def raise_errors(keys: Sequence[str], replies: Sequence[Any]) -> None:
    """Raises the exception among `replies` if there is only one key, and otherwise PartitionError."""
    errors = {key: reply for key, reply in zip(keys, replies, strict=True) if isinstance(reply, Exception)}
    if errors:
        first_error = next(iter(errors.values()))
        if len(set(keys)) == 1:
            raise first_error
        raise PartitionError(errors) from first_error
