"""Question digests, which are the keys of archive rows.

0.1.0 wrote rows under the folded digest, which questions that differ in case can share. So before a row is
overwritten or deleted by digest, `rekey_rows` moves the rows under both digests to their current ones.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from .protocol import parse_map
from .scope import ScopeArguments
from .session import ServerHandle

if TYPE_CHECKING:
    from ..disk._postgres import PostgresArchive


class QuestionDigests(NamedTuple):
    current: bytes
    folded: bytes


async def fetch_digests(
    server: ServerHandle, key: str, question: str | bytes, scope: ScopeArguments
) -> QuestionDigests:
    """The module computes them, as only it has the normalizer."""
    response = parse_map(await server.execute_command("SEMCACHE.EXPLAIN", key, question, *scope))
    return QuestionDigests(response[b"digest"], response.get(b"folded-digest") or response[b"digest"])


async def rekey_rows(
    server: ServerHandle,
    key: str,
    archive: "PostgresArchive",
    questions: Iterable[tuple[QuestionDigests, ScopeArguments]],
    call_archive: Callable[..., Awaitable[Any]],
) -> None:
    """Moves each row under a digest in `questions` to the current digest of its own question."""
    scopes = {digest: scope for digests, scope in questions for digest in digests}
    for digest, entry_id, question in await call_archive(archive.list_questions, key, list(scopes)):
        current_digest = (await fetch_digests(server, key, question, scopes[digest])).current
        if current_digest != digest:
            await call_archive(archive.move_row, key, digest, entry_id, current_digest)
