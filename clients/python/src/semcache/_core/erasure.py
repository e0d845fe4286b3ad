"""Deletes the archived rows that are known to be stale. This module must import without psycopg."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .protocol import ReplyFields, parse_map, parse_required_names, repeat_option
from .scope import ScopeArguments, hash_scope, list_pairs
from .selector import Selector
from .session import ServerHandle

if TYPE_CHECKING:
    from ..disk._postgres import PostgresArchive, RowHeader

# The name and value of a pair that no entry or invalidation has. In place of pairs that a row lacks, it makes
# CHECK ignore them.
_PLACEHOLDER = "semcache.unknown"


class RowEraser:
    """Its methods raise the faults of Redis and PostgreSQL. `timeout` applies to each query."""

    def __init__(self, server: ServerHandle, archive: "PostgresArchive", timeout: float | None) -> None:
        self._server = server
        self._archive = archive
        self._timeout = timeout

    async def erase_invalidated_rows(self, keys: Sequence[str], selector: Selector) -> None:
        """Call it after INVALIDATE has applied `selector` to `keys`."""
        # Private scopes are never archived.
        if selector.scope[:1] != ("USER",):
            await self._check_rows(keys, selector)

    async def check_all_rows(self, keys: Sequence[str]) -> int:
        """Deletes the stale rows, and renews the tickets of the current ones. Returns the number deleted."""
        return await self._check_rows(keys, None)

    async def _check_rows(self, keys: Sequence[str], selector: Selector | None) -> int:
        call_blocking, timeout = self._server.runtime.call_blocking, self._timeout
        deleted_count, last_row = 0, None
        while keys:
            rows: list[RowHeader] = await call_blocking(
                self._archive.list_headers, keys, selector or Selector(), last_row, timeout=timeout
            )
            if not rows:
                break
            stale_rows, renewed_rows, last_row = [], [], rows[-1]
            scopes = [_find_scope(row, selector) for row in rows]
            for row, scope, response in zip(rows, scopes, await self._send_checks(rows, scopes), strict=True):
                status = response[b"status"]
                if status == b"stale" or (status == b"unknown" and _is_selected(row, scope, selector)):
                    stale_rows.append(row)
                elif not selector and response.get(b"ticket"):
                    renewed_rows.append(row._replace(ticket=response[b"ticket"]))
            if stale_rows:
                deleted_count += await call_blocking(self._archive.delete_rows, stale_rows, timeout=timeout)
            if renewed_rows:
                await call_blocking(self._archive.update_tickets, renewed_rows, timeout=timeout)
        return deleted_count

    async def _send_checks(
        self, rows: "Sequence[RowHeader]", scopes: Sequence[ScopeArguments | None]
    ) -> list[ReplyFields]:
        """A reply has a `ticket` only if it is for the row's exact scope."""
        keys = list({row.cache for row in rows})
        replies = await self._server.execute_all([("SEMCACHE.CONFIG", key) for key in keys])
        required_names = dict(zip(keys, map(parse_required_names, replies), strict=True))
        commands, exact_flags = [], []
        for row, scope in zip(rows, scopes, strict=True):
            present_names = {name.decode(errors="replace") for name, _ in list_pairs(scope or ())}
            missing_names = required_names[row.cache] - present_names | (
                {_PLACEHOLDER} if scope is None else set()
            )
            arguments = [*(scope or ()), *repeat_option("TAG", row.tags)]
            arguments += [part for name in missing_names for part in ("SCOPE", name, _PLACEHOLDER)]
            arguments += ["GROUP", row.group_name] if row.group_name else []
            commands.append(("SEMCACHE.CHECK", row.cache, row.question, row.ticket, *arguments))
            exact_flags.append(not missing_names)
        responses = map(parse_map, await self._server.execute_all(commands))
        return [
            response if is_exact else {b"status": response[b"status"]}
            for response, is_exact in zip(responses, exact_flags, strict=True)
        ]


def _find_scope(row: "RowHeader", selector: Selector | None) -> ScopeArguments | None:
    """A row of format 1 or 2 has only the digest of its scope, which may be that of a known one."""
    if row.scope is not None:
        return row.scope
    known_scopes = ((), selector.scope if selector else ())
    return next((scope for scope in known_scopes if hash_scope(scope) == row.scope_digest), None)


def _is_selected(row: "RowHeader", scope: ScopeArguments | None, selector: Selector | None) -> bool:
    """Whether `selector` certainly covers a row that matches its tags, groups and ids."""
    if not selector or (selector.question is not None and selector.question.encode() != row.question):
        return False
    return set(list_pairs(selector.scope)) <= set(list_pairs(scope or ()))
