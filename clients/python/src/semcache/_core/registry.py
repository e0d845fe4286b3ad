"""The set of a partitioned cache's keys, which a client joins before it generates an answer."""

import math
from collections.abc import Sequence
from time import monotonic

from .circuit_breaker import logger
from .keyspace import Keyspace
from .partition_settings import DEFAULT_VALUE, PartitionSettings, flatten_settings
from .protocol import parse_map
from .runtime import JobStatus
from .session import ServerHandle

JOIN_VALIDITY_SECONDS = 60.0
# Well below the idle time after which a partition is pruned, and so misses invalidations.
MAX_GENERATION_SECONDS = 1800.0
PRUNE_IDLE_MS = 3_600_000
PRUNE_INTERVAL_SECONDS = 10.0
PRUNE_BATCH_SIZE = 100


class PartitionRegistry:
    """Its methods raise the faults of Redis. For a cache with no partitions, they send nothing."""

    def __init__(self, server: ServerHandle, keyspace: Keyspace) -> None:
        self.settings = PartitionSettings(server, keyspace)
        self._server = server
        self._keyspace = keyspace
        self._registry_key = keyspace.registry_key
        self._joined_at: dict[str, float] = {}
        self._next_prune_at = 0.0
        self._is_pruning: JobStatus = lambda: False

    async def list_keys(self) -> list[str]:
        if self._keyspace.partition_by is None:
            return [self._keyspace.name]
        # Not ZSCAN, whose cursor is invalid after a failover or a resharding.
        return await self._fetch_keys(0, -1)

    def get_store_deadline(self, key: str) -> float | None:
        """The time until which an answer that starts now can be stored, or None if `key` needs a join."""
        if self._keyspace.partition_by is None:
            return math.inf
        joined_at = self._joined_at.get(key, -math.inf)
        return joined_at + MAX_GENERATION_SECONDS if monotonic() - joined_at < JOIN_VALIDITY_SECONDS else None

    async def join_partition(self, key: str) -> float:
        """Makes invalidations and settings reach `key`. Returns its `get_store_deadline`."""
        if deadline := self.get_store_deadline(key):
            return deadline
        started_at = monotonic()
        await self._set_scores([key], await self._fetch_time_ms(), "GT")
        await self.settings.apply_settings([key])
        self._joined_at[key] = started_at
        if started_at >= self._next_prune_at and not self._is_pruning():
            self._next_prune_at = started_at + PRUNE_INTERVAL_SECONDS
            self._is_pruning = self._server.runtime.spawn_job(self._try_prune())
        return started_at + MAX_GENERATION_SECONDS

    async def retain_partition(self, key: str) -> None:
        """Exempts `key` from pruning, as it is about to have archived rows."""
        if self._keyspace.partition_by is not None:
            await self._set_scores([key], "+inf")

    async def list_retained_keys(self) -> list[str]:
        return (
            [] if self._keyspace.partition_by is None else await self._fetch_keys("+inf", "+inf", "BYSCORE")
        )

    async def release_partitions(self, keys: Sequence[str]) -> None:
        """Undoes `retain_partition`."""
        if keys:
            await self._set_scores(keys, await self._fetch_time_ms(), "XX")

    async def prune_partitions(self) -> None:
        """A concurrent join raises its partition's score, which keeps it out of the final removal."""
        now_ms = await self._fetch_time_ms()
        oldest_range = ("-inf", now_ms - PRUNE_IDLE_MS, "BYSCORE", "LIMIT", 0, PRUNE_BATCH_SIZE, "WITHSCORES")
        if not (oldest := await self._server.execute_command("ZRANGE", self._registry_key, *oldest_range)):
            return
        # RESP3 nests each member with its score.
        max_score = oldest[-1][1] if isinstance(oldest[-1], list) else oldest[-1]
        keys = await self._fetch_keys("-inf", max_score, "BYSCORE")
        infos = map(parse_map, await self._server.execute_all([("SEMCACHE.INFO", key) for key in keys]))
        used_keys = {
            key for key, info in zip(keys, infos, strict=True) if info[b"entries"] or info[b"leases"]
        }
        empty_keys = [key for key in keys if key not in used_keys]
        if used_keys:
            await self._set_scores(list(used_keys), now_ms, "XX", "GT")
        try:
            await self._reset_settings(empty_keys)
            await self._server.execute_command("ZREMRANGEBYSCORE", self._registry_key, "-inf", max_score)
        finally:
            commands = [
                ("ZSCORE", self._registry_key, self._keyspace.get_partition_id(key)) for key in empty_keys
            ]
            scores = await self._server.execute_all(commands)
            await self.settings.apply_settings(
                [key for key, score in zip(empty_keys, scores, strict=True) if score is not None]
            )

    async def close(self) -> None:
        while self._is_pruning():
            await self._server.runtime.sleep(0.005)

    async def _try_prune(self) -> None:
        for key in self._joined_at.copy():
            if not self.get_store_deadline(key):
                self._joined_at.pop(key, None)
        try:
            await self.prune_partitions()
        except Exception as error:
            logger.warning("idle partitions were not pruned: %r", error)

    async def _reset_settings(self, keys: Sequence[str]) -> None:
        """The module deletes an empty key only if it overrides no setting."""
        commands = []
        for key, settings in (await self.settings.fetch_settings(keys)).items():
            if isinstance(settings, Exception):
                raise settings
            if settings:
                defaults = flatten_settings(dict.fromkeys(settings, DEFAULT_VALUE))
                commands.append(("SEMCACHE.CONFIG", key, *defaults))
        await self._server.execute_all(commands)

    async def _fetch_keys(self, *range_arguments: object) -> list[str]:
        partition_ids = await self._server.execute_command("ZRANGE", self._registry_key, *range_arguments)
        return list(self._keyspace.iterate_keys(partition_ids))

    async def _set_scores(self, keys: Sequence[str], score: int | str, *flags: str) -> None:
        members = [item for key in keys for item in (score, self._keyspace.get_partition_id(key))]
        await self._server.execute_all([("ZADD", self._registry_key, *flags, *members)], confirm=True)

    async def _fetch_time_ms(self) -> int:
        """The server's time, so that a client with a wrong clock cannot prune a partition that is in use."""
        router = self._server.get_session().router
        [reply] = await router.execute_batch([("TIME",)], routing_key=self._registry_key)
        if isinstance(reply, Exception):
            raise reply
        return int(reply[0]) * 1000 + int(reply[1]) // 1000
