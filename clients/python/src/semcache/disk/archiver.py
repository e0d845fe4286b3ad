"""Moves cold entries from Redis to the disk tier before the module has to evict them."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

from redis.exceptions import RedisClusterException, RedisError

from .._core.digests import fetch_digests, rekey_rows
from .._core.erasure import RowEraser
from .._core.info import Info, parse_info
from .._core.protocol import ReplyFields, decode_map, parse_map, repeat_option
from .._core.runtime import run_sync
from .._core.scope import ScopeArguments, build_scope, hash_scope
from .._core.session import raise_errors
from ..synchronous import Cache
from ._postgres import ArchiveRow, flatten_scope
from .tier import DiskTier

__all__ = ["Archiver"]

# SCAN rounds heat to four decimals.
_HEAT_TOLERANCE = 0.001
_MAX_HEAT = 100
# A ticket survives only 64 restarts and failovers, so it is renewed even if nothing is invalidated.
_RECHECK_INTERVAL_SECONDS = 3600

_ProgressCallback = Callable[[int], object] | None


class Archiver:
    """The job that `semcache archive` runs. It moves no pinned or private entry.

    Each page is committed to disk before it is evicted, so a crash can duplicate an entry but not lose it.
    If a partition fails, each method continues with the others, and then raises `PartitionError`.
    """

    def __init__(
        self, cache: Cache, disk: DiskTier, *, high_watermark: float = 0.8, low_watermark: float = 0.7
    ) -> None:
        """Creates an archiver for one cache, with all of its partitions.

        Args:
            cache: The cache to move entries from.
            disk: The archive to move them to.
            high_watermark: The fraction of `max-memory` or `max-entries` above which entries are moved.
            low_watermark: The fraction that usage is then reduced to.

        Raises:
            ValueError: The watermarks do not satisfy `0 <= low_watermark <= high_watermark < 1`.
        """
        if not 0 <= low_watermark <= high_watermark < 1:
            raise ValueError(
                f"the watermarks must satisfy 0 <= low <= high < 1: got {low_watermark} and {high_watermark}"
            )
        self._cache = cache
        self._archive = disk._archive
        self._eraser = RowEraser(cache._server, disk._archive, timeout=None)
        self._checked_states: dict[str, tuple[int, int]] = {}
        self._high_watermark = high_watermark
        self._low_watermark = low_watermark

    def enforce_watermarks(self, on_progress: _ProgressCallback = None) -> int:
        """Above the high watermark, moves the coldest entries that are not hot, down to the low watermark.

        Args:
            on_progress: Called with the number of entries moved from each page.

        Returns:
            The number of entries moved.

        Raises:
            FormatError: The archive has an unsupported format version.
            psycopg.Error, redis.RedisError: A query or command failed.
        """
        keys = run_sync(self._cache._list_keys())
        results: dict[str, Any] = dict(zip(keys, self._execute_on_keys("SEMCACHE.INFO", keys), strict=True))
        infos = {key: parse_info(reply) for key, reply in results.items() if not isinstance(reply, Exception)}
        used_keys = [key for key, info in infos.items() if info["entries"]]
        moved_count = 0
        for key, reply in zip(used_keys, self._execute_on_keys("SEMCACHE.CONFIG", used_keys), strict=True):
            results[key] = reply
            if not isinstance(reply, Exception):
                with _record_redis_error(results, key):
                    moved_count += self._enforce_key_watermarks(
                        key, infos[key], decode_map(reply), on_progress
                    )
        raise_errors(keys, list(results.values()))
        return moved_count

    def _enforce_key_watermarks(
        self, key: str, info: Info, settings: dict[str, str], on_progress: _ProgressCallback
    ) -> int:
        limits = {name: int(settings[f"max-{name}"]) for name in ("entries", "memory")}
        utilization = max((info[name] / limit for name, limit in limits.items() if limit), default=0.0)
        if utilization <= self._high_watermark:
            return 0
        # Entries with no hit go first, as in the module.
        coldest = heapq.nsmallest(
            round(info["entries"] * (1 - self._low_watermark / utilization)),
            (
                (entry[b"hits"] > 0, float(entry[b"heat"]), entry[b"id"])
                for page in self._cache._scan_key(key, "BELOW", settings["hot-above"])
                for entry in page
                if _can_archive(entry)
            ),
        )
        if not coldest:
            return 0
        ids = {entry_id for _, _, entry_id in coldest}
        pages = self._cache._scan_key(
            key, "BELOW", _compute_heat_bound(heat for _, heat, _ in coldest), "WITHVECTOR"
        )
        selected_pages = ([entry for entry in page if entry[b"id"] in ids] for page in pages)
        return self._move_pages(key, selected_pages, on_progress)

    def move_cold_entries(self, on_progress: _ProgressCallback = None) -> int:
        """Moves every entry whose heat is under `cold-below`, and deletes the cache's expired rows.

        Args:
            on_progress: Called with the number of entries moved from each page.

        Returns:
            The number of entries moved.

        Raises:
            FormatError: The archive has an unsupported format version.
            psycopg.Error, redis.RedisError: A query or command failed.
        """
        registry, keys = self._cache._pipeline.registry, run_sync(self._cache._list_keys())
        self._archive.delete_expired_rows(keys)
        results: dict[str, Any] = dict(zip(keys, self._execute_on_keys("SEMCACHE.CONFIG", keys), strict=True))
        moved_count = 0
        for key, reply in results.copy().items():
            if not isinstance(reply, Exception):
                with _record_redis_error(results, key):
                    pages = self._cache._scan_key(key, "BELOW", decode_map(reply)["cold-below"], "WITHVECTOR")
                    selected_pages = (list(filter(_can_archive, page)) for page in pages)
                    moved_count += self._move_pages(key, selected_pages, on_progress)
        if retained_keys := run_sync(registry.list_retained_keys()):
            run_sync(
                registry.release_partitions([*{*retained_keys} - {*self._archive.list_caches(retained_keys)}])
            )
        raise_errors(keys, list(results.values()))
        return moved_count

    def erase_stale_rows(self) -> int:
        """Deletes the rows that any client has invalidated, and renews the tickets of the others.

        It skips a key that has had no invalidation since this archiver checked it, for up to an hour.

        Returns:
            The number of rows deleted.

        Raises:
            FormatError: The archive has an unsupported format version.
            psycopg.Error, redis.RedisError: A query or command failed.
        """
        keys = self._archive.list_caches(run_sync(self._cache._list_keys()))
        results: dict[str, Any] = dict(zip(keys, self._execute_on_keys("SEMCACHE.INFO", keys), strict=True))
        period = int(monotonic() // _RECHECK_INTERVAL_SECONDS)
        self._checked_states = {key: state for key, state in self._checked_states.items() if key in results}
        deleted_count = 0
        for key, reply in results.copy().items():
            # The state is read first, so that an invalidation during the check causes another one.
            state = None if isinstance(reply, Exception) else (parse_info(reply)["last-invalidation"], period)
            if state and state != self._checked_states.get(key):
                with _record_redis_error(results, key):
                    deleted_count += run_sync(self._eraser.check_all_rows([key]))
                    self._checked_states[key] = state
        raise_errors(keys, list(results.values()))
        return deleted_count

    def _execute_on_keys(self, command: str, keys: Sequence[str]) -> list[Any]:
        return run_sync(self._cache._server.execute_batch([(command, key) for key in keys]))

    def _move_pages(
        self, key: str, pages: Iterable[list[ReplyFields]], on_progress: _ProgressCallback
    ) -> int:
        total_count = 0
        for page in filter(None, pages):
            run_sync(self._save_page(key, page))
            # The bound keeps an entry in Redis if it was hit after the scan.
            heat_bound = _compute_heat_bound(float(entry[b"heat"]) for entry in page)
            ids = repeat_option("ID", (entry[b"id"] for entry in page))
            moved_count = self._cache._execute_command(
                "SEMCACHE.EVICTCOLD", key, "BELOW", heat_bound, "COUNT", len(page), *ids
            )
            if on_progress:
                on_progress(moved_count)
            total_count += moved_count
        return total_count

    async def _save_page(self, key: str, page: list[ReplyFields]) -> None:
        server = self._cache._server
        rows, questions = [], []
        for entry in page:
            scope = build_scope(parse_map(entry[b"scope"]).items())
            digests = await fetch_digests(server, key, entry[b"question"], scope)
            questions.append((digests, scope))
            rows.append(self._build_row(key, entry, digests.current, scope))
        await self._cache._pipeline.registry.retain_partition(key)
        await rekey_rows(server, key, self._archive, questions, server.runtime.call_blocking)
        self._archive.save_rows(rows)

    def _build_row(self, key: str, entry: ReplyFields, digest: bytes, scope: ScopeArguments) -> ArchiveRow:
        return ArchiveRow(
            cache=key,
            digest=digest,
            scope_digest=hash_scope(scope),
            id=entry[b"id"],
            question=entry[b"question"],
            answer=entry[b"answer"],
            tags=entry[b"tags"],
            cost=entry[b"cost"],
            shared=bool(entry[b"shared"]),
            pxat=None if entry[b"pxat"] < 0 else entry[b"pxat"],
            ticket=entry[b"ticket"],
            embedder=entry[b"embedder"] and entry[b"embedder"].decode(errors="replace"),
            vector=entry[b"vector"],
            group_name=entry.get(b"put-group") or entry.get(b"group"),
            scope=flatten_scope(scope),
        )


@contextmanager
def _record_redis_error(results: dict[str, Any], key: str) -> Iterator[None]:
    try:
        yield
    except (RedisError, RedisClusterException) as error:
        results[key] = error


def _can_archive(entry: ReplyFields) -> bool:
    """A restoring PUT names one group, so the fence cannot check an entry that verdicts gave a second one."""
    return not entry[b"pinned"] and entry.get(b"put-group") in (None, entry.get(b"group"))


def _compute_heat_bound(heats: Iterable[float]) -> float:
    """A value for `BELOW` that selects all of `heats`."""
    return min(max(heats) + _HEAT_TOLERANCE, _MAX_HEAT)
