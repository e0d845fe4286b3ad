"""Restores archived entries to Redis. This module must import without psycopg."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any

from .circuit_breaker import CircuitBreaker, logger
from .digests import fetch_digests, rekey_rows
from .embedder_name import get_model_name
from .protocol import Argument, ReplyFields, build_vector_arguments, decode_map, parse_map, repeat_option
from .request import Miss, Request
from .scope import ScopeArguments, hash_scope
from .session import ServerHandle

if TYPE_CHECKING:
    from ..disk._postgres import ArchiveRow, PostgresArchive

# The largest difference between the module's int8 cosine and PostgreSQL's.
SCORE_TOLERANCE = 0.005
EXPLAIN_CANDIDATE_COUNT = 8
# These misses require a model call, whatever is stored.
_DELIBERATE_MISS_REASONS = ("verify", "forced")


class Restorer:
    """PUTs candidate rows back. The module's fence and guards then decide whether one is served."""

    def __init__(self, server: ServerHandle, archive: "PostgresArchive", embedder_name: str | None) -> None:
        self._server = server
        self._archive = archive
        self._embedder_name = embedder_name
        self._breaker = CircuitBreaker("the disk tier")

    async def restore_answer(self, miss: Miss) -> ReplyFields | None:
        """Restores candidates until one answers the question, and returns that hit."""
        if miss.reason not in _DELIBERATE_MISS_REASONS and self._should_search(miss.request):
            with self._breaker:
                for row in await self._find_candidates(miss):
                    if await self._restore_row(row, miss.request.scope) and (
                        hit := await self._get_hit(miss)
                    ):
                        return hit
        return None

    async def restore_candidates(self, miss: Miss, scopes: Mapping[str, ScopeArguments]) -> None:
        """Restores every row that could answer the question in the scope of each key, for an invalidation."""
        with self._breaker:
            for key in await self._call_archive(self._archive.list_caches, list(scopes)):
                request = replace(miss.request, key=key, scope=scopes[key])
                if self._should_search(request):
                    for row in await self._find_candidates(replace(miss, request=request)):
                        await self._restore_row(row, request.scope)

    async def delete_archived_answer(self, request: Request, entry_id: int) -> None:
        """Deletes the row of the question that `entry_id` now answers. Its queries share one timeout."""
        if request.scope[:1] == ("USER",):
            return
        deadline = monotonic() + self._server.timeout

        async def call_archive(function: Callable[..., Any], *arguments: Any) -> Any:
            timeout = max(deadline - monotonic(), 0.0)
            return await self._server.runtime.call_blocking(function, *arguments, timeout=timeout)

        digests = await fetch_digests(self._server, request.key, request.question, request.scope)
        await rekey_rows(self._server, request.key, self._archive, [(digests, request.scope)], call_archive)
        await call_archive(self._archive.delete_row, request.key, digests.current, entry_id - 1)

    async def _call_archive(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await self._server.runtime.call_blocking(function, *arguments, timeout=self._server.timeout)

    def _should_search(self, request: Request) -> bool:
        """Private scopes are never archived."""
        return request.scope[:1] != ("USER",) and self._breaker.allows_request()

    async def _find_candidates(self, miss: Miss) -> "list[ArchiveRow]":
        request = miss.request
        digests = await fetch_digests(self._server, request.key, request.question, request.scope)
        min_score = await self._fetch_min_score(request) - SCORE_TOLERANCE if miss.vector else 1.0
        query = (request.key, digests, request.scope, miss.vector, self._embedder_name, min_score)
        rows: list[ArchiveRow] = await self._call_archive(self._archive.find_rows, *query)
        # A row is PUT under the request's scope, so a row of any other scope would leak into it.
        expected = (request.key, hash_scope(request.scope))
        if any((row.cache, row.scope_digest) != expected for row in rows):
            logger.error("the disk tier returned a row of another cache or scope: no row was restored")
            return []
        return rows

    async def _fetch_min_score(self, request: Request) -> float:
        """The lowest score that the module could serve for `request`."""
        if request.threshold is not None:
            return request.threshold
        threshold = float((await self._fetch_map("SEMCACHE.INFO", request.key))["threshold"])
        min_threshold = (await self._fetch_map("SEMCACHE.CONFIG", request.key))["min-threshold"]
        return threshold if min_threshold == "none" else min(threshold, float(min_threshold))

    async def _restore_row(self, row: "ArchiveRow", scope: ScopeArguments) -> bool:
        """Returns whether Redis now has an entry for the row's question."""
        arguments: list[Argument] = [
            *build_vector_arguments(row.vector, await self._resolve_embedder_name(row)),
            *scope,
            *repeat_option("TAG", row.tags),
        ]
        if row.group_name:
            arguments += ["GROUP", row.group_name]
        arguments += ["TTL", 0] if row.pxat is None else ["PXAT", row.pxat]
        arguments += ["COST", row.cost, *["SHARED"] * row.shared, "NX", "TICKET", row.ticket, "WITHINFO"]
        reply = await self._server.execute_command(
            "SEMCACHE.PUT", row.cache, row.question, row.answer, *arguments
        )
        response = parse_map(reply)
        is_stored, decline_reason = response[b"status"] == b"stored", response.get(b"reason")
        # If the entry exists in Redis, the archiver may be about to evict it, so the row must stay.
        if is_stored or (decline_reason == b"stale" and response.get(b"certain")):
            await self._call_archive(self._archive.delete_row, row.cache, row.digest, row.id)
        return is_stored or decline_reason == b"exists"

    async def _resolve_embedder_name(self, row: "ArchiveRow") -> str | None:
        """A row that 0.1.0 wrote has `model`, where the cache may since have adopted `model#options`."""
        if row.embedder is None:
            return None
        name = self._embedder_name or (await self._fetch_map("SEMCACHE.INFO", row.cache))["embedder"]
        return name if get_model_name(name) == row.embedder else row.embedder

    async def _get_hit(self, miss: Miss) -> ReplyFields | None:
        query = (
            miss.request.key,
            miss.request.question,
            *build_vector_arguments(miss.vector, self._embedder_name),
            *miss.request.build_lookup_arguments(),
        )
        # EXPLAIN goes first, as a GET of a rejected candidate would count as another miss.
        reply = await self._server.execute_command(
            "SEMCACHE.EXPLAIN", *query, "COUNT", EXPLAIN_CANDIDATE_COUNT
        )
        if all(parse_map(candidate)[b"verdict"] != b"hit" for candidate in parse_map(reply)[b"candidates"]):
            return None
        response = parse_map(await self._server.execute_command("SEMCACHE.GET", *query, "WITHINFO"))
        return response if response[b"status"] == b"hit" else None

    async def _fetch_map(self, command: str, key: str) -> dict[str, Any]:
        return decode_map(await self._server.execute_command(command, key))
