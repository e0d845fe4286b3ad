"""Sends each command to the primary that serves its key.

redis-py's Cluster clients do not expose the connection of a command, which WAIT and a node's circuit breaker
need, so this module follows the slot map and the redirections itself.
"""

import math
from collections import defaultdict
from collections.abc import Coroutine, Sequence
from time import monotonic
from typing import Any

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import (
    AskError,
    AuthenticationError,
    ClusterDownError,
    MovedError,
    RedisClusterException,
    RedisError,
    ResponseError,
    TryAgainError,
)

from .node import CONNECTION_ERRORS, Command, Node
from .pools import Address, PoolFactory
from .runtime import Runtime

PIPELINE_SIZE = 500
MAX_ATTEMPTS = 6
TRY_AGAIN_DELAY_SECONDS = 0.05
MIN_RELOAD_INTERVAL_SECONDS = 0.1


def find_error(replies: Sequence[Any]) -> Exception | None:
    """The first exception among the replies of a batch."""
    return next((reply for reply in replies if isinstance(reply, Exception)), None)


class Router:
    """The router of a standalone server."""

    def __init__(self, runtime: Runtime, pools: PoolFactory, timeout: float) -> None:
        self._runtime = runtime
        self._pools = pools
        self._timeout = timeout
        self._nodes: dict[Address, Node] = {}
        self._default_node = self.create_node(None)

    def create_node(self, address: Address | None) -> Node:
        pool = self._pools.create_pool(address)
        return Node(self._runtime, pool, address or self._pools.seed_addresses[0], self._timeout)

    def get_node(self, key: str) -> Node:
        """The last known primary of `key`."""
        return self._default_node

    def execute_command(self, command: Command) -> Coroutine[Any, Any, Any]:
        return self._default_node.execute_command(command)

    async def execute_batch(
        self, commands: Sequence[Command], confirm: bool = False, routing_key: str | None = None
    ) -> list[Any]:
        """Returns each command's reply or exception. `routing_key` is for commands that have no key."""
        return await self._execute_on_node(self._default_node, commands, confirm)

    async def _execute_on_node(self, node: Node, commands: Sequence[Command], confirm: bool) -> list[Any]:
        replies: list[Any] = []
        try:
            for start in range(0, len(commands), PIPELINE_SIZE):
                replies += await node.execute_pipeline(commands[start : start + PIPELINE_SIZE], confirm)
        except (RedisError, OSError) as error:
            replies += [error] * (len(commands) - len(replies))
        return replies

    async def disconnect(self) -> None:
        for node in self._default_node, *self._nodes.values():
            await node.disconnect()


class ClusterRouter(Router):
    """Loads the slot map on first use, and again after a node has failed."""

    def __init__(self, runtime: Runtime, pools: PoolFactory, timeout: float) -> None:
        super().__init__(runtime, pools, timeout)
        # The default node stands for an unknown owner, and receives no command.
        self._slots = [self._default_node] * REDIS_CLUSTER_HASH_SLOTS
        self._failed_nodes = {self._default_node}
        self._reloaded_at = -math.inf

    def get_node(self, key: str) -> Node:
        return self._slots[key_slot(key.encode())]

    async def execute_command(self, command: Command) -> Any:
        if (node := self.get_node(command[1])) not in self._failed_nodes:
            try:
                return await node.execute_command(command)
            except redis.TimeoutError:
                self._failed_nodes.add(node)
                raise
            except (AskError, ClusterDownError, TryAgainError, *CONNECTION_ERRORS):
                pass
        [reply] = await self.execute_batch([command])
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def execute_batch(
        self, commands: Sequence[Command], confirm: bool = False, routing_key: str | None = None
    ) -> list[Any]:
        keys = [routing_key or command[1] for command in commands]
        replies: list[Any] = [None] * len(commands)
        # The node that an ASK named, if any, for the index of each command that is still to be sent.
        pending: dict[int, Node | None] = dict.fromkeys(range(len(commands)))
        for attempt in range(MAX_ATTEMPTS):
            reload_error = await self._reload_if_failed([keys[index] for index in pending])
            groups: defaultdict[tuple[Node, bool], list[int]] = defaultdict(list)
            for index, ask_node in pending.items():
                groups[ask_node or self.get_node(keys[index]), ask_node is not None].append(index)
            pending = {}
            for (node, is_asking), indexes in groups.items():
                if node is self._default_node:
                    results = [reload_error or ClusterDownError("no node serves the slot")] * len(indexes)
                else:
                    results = await self._send_group(node, [commands[i] for i in indexes], is_asking, confirm)
                for index, reply in zip(indexes, results, strict=True):
                    replies[index] = reply
                    if isinstance(reply, MovedError):
                        self._slots[reply.slot_id] = self._get_node_at(reply.host, reply.port, node)
                        pending[index] = None
                    elif isinstance(reply, AskError):
                        pending[index] = self._get_node_at(reply.host, reply.port, node)
                    elif isinstance(reply, TryAgainError) or (
                        isinstance(reply, redis.ConnectionError) and not attempt
                    ):
                        pending[index] = None
            if not pending:
                break
            if any(isinstance(replies[index], TryAgainError) for index in pending):
                await self._runtime.sleep(TRY_AGAIN_DELAY_SECONDS)
        return replies

    async def _send_group(
        self, node: Node, commands: Sequence[Command], is_asking: bool, confirm: bool
    ) -> list[Any]:
        if is_asking:
            commands = [part for command in commands for part in (("ASKING",), command)]
        replies = await self._execute_on_node(node, commands, confirm)
        if isinstance(replies[-1], (ClusterDownError, *CONNECTION_ERRORS)):
            self._failed_nodes.add(node)
        else:
            self._failed_nodes.discard(node)
        return replies[1::2] if is_asking else replies

    def _get_node_at(self, host: str, port: int, reporter: Node) -> Node:
        """An empty `host` stands for that of the node that reported it."""
        address = self._pools.remap_address(host or reporter.address[0], port)
        return self._nodes.get(address) or self._nodes.setdefault(address, self.create_node(address))

    async def _reload_if_failed(self, keys: Sequence[str]) -> Exception | None:
        """Returns the error if no node sent a slot map."""
        failed_nodes = self._failed_nodes and self._failed_nodes & set(map(self.get_node, keys))
        if not failed_nodes:
            return None
        started_at = monotonic()
        is_recent = started_at - self._reloaded_at < MIN_RELOAD_INTERVAL_SECONDS
        if is_recent and self._default_node not in failed_nodes:
            return None
        self._reloaded_at = started_at
        for address in self._pools.seed_addresses:
            if address not in self._nodes:
                self._nodes.setdefault(address, self.create_node(address))
        last_error: Exception | None = None
        for node in sorted(self._nodes.copy().values(), key=self._failed_nodes.__contains__):
            try:
                self._load_slots(await node.execute_command(("CLUSTER", "SLOTS")), node)
                return None
            except AuthenticationError as error:
                return error
            except (ResponseError, *CONNECTION_ERRORS) as error:
                self._failed_nodes.add(node)
                # The next reload then starts with another node.
                self._nodes[node.address] = self._nodes.pop(node.address, node)
                last_error = error
            if monotonic() - started_at >= self._timeout:
                break
        return RedisClusterException(f"no node replied to CLUSTER SLOTS: {last_error}")

    def _load_slots(self, ranges: list[Any], reporter: Node) -> None:
        slots = [self._default_node] * REDIS_CLUSTER_HASH_SLOTS
        for first, last, (host, port, *_), *_ in ranges:
            node = self._get_node_at((host or b"").decode(), port, reporter)
            slots[first : last + 1] = [node] * (last + 1 - first)
        self._slots = slots
