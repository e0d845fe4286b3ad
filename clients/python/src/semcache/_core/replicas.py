"""Chooses a replica whose lag is known to be bounded."""

import itertools
from collections import deque
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from redis.exceptions import MovedError, RedisError, ResponseError

from .circuit_breaker import logger
from .node import Command, Node
from .periodic_job import PeriodicJob
from .pools import Address, PoolFactory
from .router import Router
from .runtime import Runtime

MAX_LAG_SECONDS = 3.0
POLL_INTERVAL_SECONDS = 0.5
IDLE_TIMEOUT_SECONDS = 30.0


class Replica(NamedTuple):
    node: Node
    readable_until: float
    """Until this time, it has every write that is over `MAX_LAG_SECONDS` old."""

    async def try_command(self, command: Command) -> Any:
        """Returns None if the primary must run `command` instead."""
        if self.node.breaker.allows_request():
            with self.node.breaker:
                try:
                    return await self.node.execute_command(command)
                except MovedError:
                    # A Cluster replica redirects a connection that has not sent READONLY.
                    reply = (await self.node.execute_pipeline([("READONLY",), command]))[1]
                    return None if isinstance(reply, Exception) else reply
                except ResponseError:
                    return None
        return None


@dataclass
class _ReplicaSet:
    used_at: float
    replicas: list[Replica] = field(default_factory=list)
    offset_samples: deque[tuple[float, int]] = field(default_factory=deque)
    """The primary's recent replication offsets, each with the time at which ROLE was sent."""
    has_error: bool = False


class ReplicaMonitor:
    """One background job per session, which sends ROLE to each primary that is being read."""

    def __init__(self, runtime: Runtime, router: Router, pools: PoolFactory) -> None:
        self._router = router
        self._pools = pools
        self._replica_sets: dict[Node, _ReplicaSet] = {}
        self._nodes: dict[Address, Node] = {}
        self._read_counter = itertools.count()
        self._job = PeriodicJob(
            runtime, POLL_INTERVAL_SECONDS, self._poll_primaries, lambda: bool(self._replica_sets)
        )

    def choose_replica(self, primary: Node) -> Replica | None:
        """Rotates over the primary, for which it returns None, and its readable replicas."""
        now = monotonic()
        if (replica_set := self._replica_sets.get(primary)) is None:
            replica_set = self._replica_sets.setdefault(primary, _ReplicaSet(now))
        replica_set.used_at = now
        if not (replicas := [replica for replica in replica_set.replicas if now < replica.readable_until]):
            self._job.ensure_running()
            return None
        return (*replicas, None)[next(self._read_counter) % (len(replicas) + 1)]

    async def close(self) -> None:
        await self._job.stop()
        self._replica_sets.clear()
        for node in list(self._nodes.values()):
            await node.disconnect()

    async def _poll_primaries(self) -> None:
        for primary, replica_set in self._replica_sets.copy().items():
            sent_at = monotonic()
            if sent_at - replica_set.used_at > IDLE_TIMEOUT_SECONDS:
                del self._replica_sets[primary]
                continue
            try:
                self._update_replicas(replica_set, await primary.execute_command(("ROLE",)), sent_at)
                replica_set.has_error = False
            except (RedisError, OSError) as error:
                if not replica_set.has_error:
                    logger.warning("replicas are not read, as ROLE failed on their primary: %r", error)
                replica_set.has_error, replica_set.replicas = True, []

    def _update_replicas(self, replica_set: _ReplicaSet, role: list[Any], sent_at: float) -> None:
        samples = replica_set.offset_samples
        offset, listed_replicas = role[1:3] if role[0] == b"master" else (0, [])
        # After a restart, the earlier offsets are those of another history.
        if samples and offset < samples[-1][1]:
            samples.clear()
        samples.append((sent_at, offset))
        while sent_at - samples[0][0] > MAX_LAG_SECONDS:
            samples.popleft()
        replicas = []
        for host, port, acknowledged_offset in listed_replicas:
            address = self._pools.remap_address(host.decode(), int(port))
            if address not in self._nodes:
                self._nodes[address] = self._router.create_node(address)
            if times := [time for time, offset in samples if offset <= int(acknowledged_offset)]:
                replicas.append(Replica(self._nodes[address], times[-1] + MAX_LAG_SECONDS))
        replica_set.replicas = replicas
