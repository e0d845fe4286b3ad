"""Runs commands on one server, so that no connection is reused with an unread reply.

redis-py's `execute_command` releases its connection in a `finally` block. If a signal handler raises between
the write and the read, the connection's next user receives this command's reply.
"""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import redis
from redis.exceptions import ResponseError

from ..errors import ReplicationError
from .circuit_breaker import CircuitBreaker
from .pools import Address
from .runtime import Runtime

Command = Sequence[Any]
"""A command's name, its key, and its other arguments."""

CONNECTION_ERRORS = (redis.ConnectionError, redis.TimeoutError, OSError)
# Of the socket timeout, so that the reply of WAIT arrives before it.
WAIT_TIMEOUT_FRACTION = 0.8


class Node:
    """Keeps its idle connections itself, as a pool's locks and events cost a tenth of an exact hit."""

    def __init__(self, runtime: Runtime, pool: Any, address: Address, timeout: float) -> None:
        self.pool = pool
        self.address = address
        self.breaker = CircuitBreaker("Redis")
        self.execute_command: Callable[[Command], Coroutine[Any, Any, Any]] = (
            self._execute_async if runtime.is_async else self._execute_sync
        )
        """Returns the reply, with strings as bytes. It has two implementations for speed only."""
        self._runtime = runtime
        self._timeout = timeout
        self._idle_connections: list[Any] = []

    def _pop_connection(self) -> Any:
        try:
            return self._idle_connections.pop()
        except IndexError:
            return None

    def _acquire_sync(self) -> Any:
        if (connection := self._pop_connection()) is None:
            return self.pool.get_connection()
        # An idle connection is readable if the server has closed it. Sending then reconnects.
        try:
            is_stale = connection.should_reconnect() or (connection.is_connected and connection.can_read())
        except CONNECTION_ERRORS:
            is_stale = True
        if is_stale:
            connection.disconnect()
        return connection

    async def _acquire_async(self) -> Any:
        if (connection := self._pop_connection()) is None:
            return await self.pool.get_connection()
        try:
            is_stale = connection.should_reconnect() or (
                connection.is_connected and await connection.can_read()
            )
        except CONNECTION_ERRORS:
            is_stale = True
        if is_stale:
            await connection.disconnect(nowait=True)
        return connection

    async def _discard_connection(self, connection: Any) -> None:
        # If the disconnect is interrupted too, the connection stays out of the pool.
        options = {"nowait": True} if self._runtime.is_async else {}
        await self._runtime.await_result(connection.disconnect(**options))
        await self._runtime.await_result(self.pool.release(connection))

    async def _execute_sync(self, command: Command) -> Any:
        connection = self._acquire_sync()
        try:
            connection.send_command(*command)
            reply = connection.read_response()
        except ResponseError:
            self._idle_connections.append(connection)
            raise
        except BaseException:
            await self._discard_connection(connection)
            raise
        self._idle_connections.append(connection)
        return reply

    async def _execute_async(self, command: Command) -> Any:
        connection = await self._acquire_async()
        try:
            await connection.send_command(*command)
            reply = await connection.read_response()
        except ResponseError:
            self._idle_connections.append(connection)
            raise
        except BaseException:
            await self._discard_connection(connection)
            raise
        self._idle_connections.append(connection)
        return reply

    async def execute_pipeline(self, commands: Sequence[Command], confirm: bool = False) -> list[Any]:
        """Returns each reply or ResponseError. With `confirm`, waits for the connected replicas."""
        connection = await self._acquire_async() if self._runtime.is_async else self._acquire_sync()
        try:
            replies = await self._send_and_read(connection, [*commands, ("ROLE",)] if confirm else commands)
            error = await self._wait_for_replicas(connection, replies.pop()) if confirm else None
        except BaseException:
            await self._discard_connection(connection)
            raise
        self._idle_connections.append(connection)
        return [reply if isinstance(reply, Exception) else error or reply for reply in replies]

    async def _send_and_read(self, connection: Any, commands: Sequence[Command]) -> list[Any]:
        await self._runtime.await_result(connection.send_packed_command(connection.pack_commands(commands)))
        replies = []
        for _ in commands:
            try:
                replies.append(await self._runtime.await_result(connection.read_response()))
            except ResponseError as error:
                replies.append(error)
        return replies

    async def _wait_for_replicas(self, connection: Any, role: Any) -> Exception | None:
        """`role` is the reply of ROLE. Returns an error unless the connection's writes are confirmed."""
        if isinstance(role, Exception):
            return role
        if role[0] != b"master":
            return ReplicationError("the write is unconfirmed, as its primary has become a replica")
        if not (replica_count := len(role[2])):
            return None
        timeout_ms = max(int(self._timeout * WAIT_TIMEOUT_FRACTION * 1000), 1)
        [reply] = await self._send_and_read(connection, [("WAIT", replica_count, timeout_ms)])
        if isinstance(reply, Exception):
            return reply
        if reply < replica_count:
            return ReplicationError(
                f"{reply} of {replica_count} replicas confirmed the write within {timeout_ms} ms"
            )
        return None

    async def disconnect(self) -> None:
        await self._runtime.await_result(self.pool.disconnect())
