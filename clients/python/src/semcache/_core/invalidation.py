"""Removes entries from Redis, the local tier and the disk tier."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from redis.exceptions import ResponseError

from .circuit_breaker import logger
from .erasure import RowEraser
from .info import Info, parse_info
from .keyspace import Keyspace
from .local_tier import LocalTier
from .protocol import Argument, parse_required_names
from .request import Miss, Request
from .restore import Restorer
from .selector import Selector
from .session import ServerHandle, raise_errors
from .vectors import QuestionEmbedder, is_embedder_mismatch

MAX_CLEAR_ATTEMPTS = 10
_PROBE = Request("", "Which embedder is this?", ("USER", "semcache.probe"))

# The number of entries that were removed from each key, or its exception.
_Results = dict[str, int | Exception]


class Invalidator:
    """Its methods continue after a key fails, and then raise. With `confirm`, they wait for the replicas."""

    def __init__(
        self,
        server: ServerHandle,
        keyspace: Keyspace,
        embedder: QuestionEmbedder,
        local_tier: LocalTier,
        restorer: Restorer | None,
        eraser: RowEraser | None,
        confirm: bool,
    ) -> None:
        self._server = server
        self._keyspace = keyspace
        self._embedder = embedder
        self._local_tier = local_tier
        self._restorer = restorer
        self._eraser = eraser
        self._confirm = confirm

    async def invalidate_entries(self, keys: Sequence[str], selector: Selector) -> int:
        results = await self._send_invalidations(dict.fromkeys(keys, selector.build_arguments()))
        if selector.question is not None and (reached_keys := _list_reached_keys(results)):
            for key, result in (await self._invalidate_by_vector(reached_keys, selector)).items():
                if isinstance(result, Exception) or isinstance(text_result := results[key], Exception):
                    results[key] = result
                else:
                    results[key] = text_result + result
        return await self._finish_invalidation(results, selector)

    async def clear_entries(self, keys: Sequence[str]) -> int:
        """If a key had another embedder, sets this one before a process with the old one can PUT."""
        probe = Miss(_PROBE)
        await self._embedder.try_embed_question(probe)
        infos = await self._server.execute_batch([("SEMCACHE.INFO", key) for key in keys if probe.vector])
        mismatched_keys = {
            key
            for key, info in zip(keys, infos, strict=False)
            if not isinstance(info, Exception) and self._has_other_embedder(parse_info(info), probe)
        }
        results = await self._send_invalidations({key: ["ALL"] for key in keys if key not in mismatched_keys})
        for key in mismatched_keys:
            try:
                results[key] = await self._clear_and_set_embedder(key, probe)
            except Exception as error:
                results[key] = error
        return await self._finish_invalidation(results, Selector())

    async def _send_invalidations(self, arguments_by_key: Mapping[str, Sequence[Argument]]) -> _Results:
        commands = [("SEMCACHE.INVALIDATE", key, *arguments) for key, arguments in arguments_by_key.items()]
        try:
            replies = await self._server.execute_batch(commands, self._confirm)
        finally:
            # The Pub/Sub message can arrive after this caller's next lookup.
            for key in arguments_by_key:
                self._local_tier.invalidate_entries(key)
        return dict(zip(arguments_by_key, replies, strict=True))

    async def _finish_invalidation(self, results: _Results, selector: Selector) -> int:
        try:
            if self._eraser:
                await self._eraser.erase_invalidated_rows(_list_reached_keys(results), selector)
        finally:
            # It takes precedence, as those keys still serve the entries.
            raise_errors(list(results), list(results.values()))
        return sum(result for result in results.values() if not isinstance(result, Exception))

    async def _invalidate_by_vector(self, keys: Sequence[str], selector: Selector) -> _Results:
        """A separate step, so that an embedder failure does not prevent the invalidation by text."""
        miss = Miss(Request("", selector.question or "", ()))
        await self._embedder.try_embed_question(miss)
        if not miss.vector:
            return {}
        # A vector selects in exactly one scope, which in a partition has its tenant.
        scopes = {key: self._keyspace.add_tenant(selector.scope, key) for key in keys}
        if self._restorer:
            await self._restorer.restore_candidates(miss, scopes)
        vector = self._embedder.build_arguments(miss)
        results = await self._send_invalidations(
            {
                key: [*replace(selector, scope=scope).build_arguments(), *vector]
                for key, scope in scopes.items()
            }
        )
        # A key that has another embedder's vectors has no semantic hits for this client.
        if mismatched_keys := [key for key, result in results.items() if _is_mismatch(result)]:
            error = results[mismatched_keys[0]]
            logger.warning("the question was invalidated by its text only, not by its vector: %s", error)
        return results | dict.fromkeys(mismatched_keys, 0)

    def _has_other_embedder(self, info: Info, probe: Miss) -> bool:
        name = self._embedder.name
        has_other_name = name is not None and info["embedder"] not in (None, name)
        return has_other_name or info["dimension"] not in (0, len(probe.vector or b"") // 4)

    async def _clear_and_set_embedder(self, key: str, probe: Miss) -> int:
        removed_count = 0
        for _ in range(MAX_CLEAR_ATTEMPTS):
            removed_count += await self._invalidate_key(key, ["ALL"])
            if await self._set_embedder(key, probe):
                return removed_count
        logger.error("the cache was cleared, but another process set its embedder again")
        return removed_count

    async def _invalidate_key(self, key: str, arguments: Sequence[Argument]) -> int:
        result = (await self._send_invalidations({key: arguments}))[key]
        if isinstance(result, Exception):
            raise result
        return result

    async def _set_embedder(self, key: str, probe: Miss) -> bool:
        """The first stored vector sets the embedder, which outlasts its entry."""
        required_names = parse_required_names(await self._server.execute_command("SEMCACHE.CONFIG", key))
        scope = [*_PROBE.scope, *(part for name in required_names for part in ("SCOPE", name, "-"))]
        arguments = (_PROBE.question, "-", *self._embedder.build_arguments(probe), *scope, "TICKET", "now")
        try:
            await self._server.execute_command("SEMCACHE.PUT", key, *arguments)
        except ResponseError as error:
            if is_embedder_mismatch(error):
                return False
            raise
        await self._invalidate_key(key, _PROBE.scope)
        return True


def _is_mismatch(result: int | Exception) -> bool:
    return isinstance(result, Exception) and is_embedder_mismatch(result)


def _list_reached_keys(results: _Results) -> list[str]:
    return [key for key, result in results.items() if not isinstance(result, Exception)]
