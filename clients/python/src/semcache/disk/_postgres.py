"""The archive's queries."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import psycopg
from psycopg import sql
from psycopg.rows import kwargs_row
from psycopg_pool import ConnectionPool

from .._core.embedder_name import get_model_name
from .._core.fork import ProcessLocal
from .._core.protocol import pack_vector, unpack_vector
from .._core.scope import ScopeArguments, build_scope, hash_scope, list_pairs
from .._core.selector import Selector
from ._schema import LOCK_SCHEMA, migrate_schema

HEADER_PAGE_SIZE = 500
MAX_NEAREST_ROWS = 8
MAX_INDEXED_DIMENSION = 4000  # pgvector's limit for HNSW

_VALUE_COLUMNS = (
    "scope_digest, id, question, answer, tags, cost, shared, pxat, ticket, embedder, vector, group_name, "
    "scope"
)
_COLUMNS = f"cache, digest, {_VALUE_COLUMNS}"
_NOW_MS = "(extract(epoch FROM now()) * 1000)::bigint"
_IS_UNEXPIRED = f"(pxat IS NULL OR pxat > {_NOW_MS})"
_FROM_UNEXPIRED = f"FROM semcache_archive WHERE cache = %(cache)s AND {_IS_UNEXPIRED}"

_ON_CONFLICT_KEEP_NEWER = f"""
ON CONFLICT (cache, digest) DO UPDATE
SET ({_VALUE_COLUMNS}) = ({", ".join(f"excluded.{name}" for name in _VALUE_COLUMNS.split(", "))})
WHERE excluded.id >= existing.id
"""

_UPSERT_ROW = f"""
INSERT INTO semcache_archive AS existing ({_COLUMNS})
VALUES ({", ".join(f"%({name})s" for name in _COLUMNS.split(", "))}) {_ON_CONFLICT_KEEP_NEWER}
"""

_MOVE_ROW = f"""
WITH moved AS (
    DELETE FROM semcache_archive WHERE cache = %(cache)s AND digest = %(digest)s AND id = %(id)s RETURNING *
)
INSERT INTO semcache_archive AS existing ({_COLUMNS})
SELECT cache, %(new_digest)s, {_VALUE_COLUMNS} FROM moved {_ON_CONFLICT_KEEP_NEWER}
"""

_SELECT_BY_DIGEST = f"""
SELECT {_COLUMNS} {_FROM_UNEXPIRED} AND digest IN (%(digest)s, %(folded)s) ORDER BY id DESC
"""

_SELECT_NEAREST = f"""
SELECT {_COLUMNS} FROM (
    SELECT {_COLUMNS}, vector::halfvec({{dimension}}) <=> %(vector)s::halfvec({{dimension}}) AS distance
    {_FROM_UNEXPIRED} AND scope_digest = %(scope)s AND digest NOT IN (%(digest)s, %(folded)s)
    AND vector_dims(vector) = {{dimension}}
    AND (embedder IN (%(embedder)s, %(model)s)) IS NOT FALSE
    ORDER BY distance LIMIT {MAX_NEAREST_ROWS}
) nearest WHERE distance <= 1 - %(min_score)s ORDER BY distance
"""

_CREATE_VECTOR_INDEX = """
CREATE INDEX IF NOT EXISTS {name} ON semcache_archive
USING hnsw ((vector::halfvec({dimension})) halfvec_cosine_ops) WHERE vector_dims(vector) = {dimension}
"""

_MATCHES_HEADER = """
FROM unnest(%s::text[], %s::bytea[], %s::bigint[], %s::bytea[]) AS header (cache, digest, id, ticket)
WHERE (archive.cache, archive.digest, archive.id) = (header.cache, header.digest, header.id)
"""


class RowHeader(NamedTuple):
    """The columns that SEMCACHE.CHECK needs."""

    cache: str
    digest: bytes
    id: int
    ticket: bytes
    question: bytes
    tags: list[bytes]
    group_name: bytes | None
    scope_digest: bytes
    scope: ScopeArguments | None


@dataclass
class ArchiveRow:
    """A row of `semcache_archive`. `vector` is in the module's `FP32` format."""

    cache: str
    digest: bytes
    scope_digest: bytes
    id: int
    question: bytes
    answer: bytes
    tags: list[bytes]
    cost: int
    shared: bool
    pxat: int | None
    ticket: bytes
    embedder: str | None
    vector: bytes | None
    group_name: bytes | None
    scope: list[bytes] | None
    """Alternating names and values. It is None in a row that was written in format 1 or 2."""


def flatten_scope(scope: ScopeArguments) -> list[bytes]:
    return [part for pair in list_pairs(scope) for part in pair]


def _parse_scope(parts: list[bytes] | None) -> ScopeArguments | None:
    return None if parts is None else build_scope(zip(parts[::2], parts[1::2], strict=True))


def _format_vector(vector: bytes | None) -> str | None:
    return None if vector is None else json.dumps(unpack_vector(vector))


def _parse_row(vector: str | None = None, **columns: Any) -> ArchiveRow:
    return ArchiveRow(vector=None if vector is None else pack_vector(json.loads(vector)), **columns)


class PostgresArchive:
    """The storage behind `DiskTier`. In each method, `cache` is the cache's Redis key."""

    def __init__(self, dsn: str, max_connections: int, timeout: float) -> None:
        self._is_format_checked = False
        self._indexed_dimensions: set[int] = set()
        self._pools = ProcessLocal(
            partial(
                ConnectionPool,
                dsn,
                min_size=1,
                max_size=max_connections,
                timeout=timeout,
                open=False,
                kwargs={"autocommit": True},
                configure=self._configure_connection,
                check=ConnectionPool.check_connection,
            )
        )
        self._dsn, self._timeout = dsn, timeout

    @staticmethod
    def _configure_connection(connection: psycopg.Connection[Any]) -> None:
        # Without this, the index's first few results may all belong to other caches and scopes.
        connection.execute("SET hnsw.iterative_scan = relaxed_order")
        # An entry is evicted from Redis after the commit, so the commit must be durable.
        connection.execute("SET synchronous_commit = on")

    @contextmanager
    def _acquire_connection(self) -> Iterator[psycopg.Connection[Any]]:
        if not self._is_format_checked:
            migrate_schema(self._dsn, self._timeout)
            self._is_format_checked = True
        pool = self._pools.get_value()
        if pool.closed:
            pool.open()
        with pool.connection() as connection:
            yield connection

    def save_rows(self, rows: Sequence[ArchiveRow]) -> None:
        """Commits `rows` in one transaction. Under each digest, the row with the higher id is kept."""
        parameters = [asdict(row) | {"vector": _format_vector(row.vector)} for row in rows]
        dimensions = {len(row.vector) // 4 for row in rows if row.vector} - self._indexed_dimensions
        with self._acquire_connection() as connection, connection.transaction():
            for dimension in dimensions:
                if dimension > MAX_INDEXED_DIMENSION:
                    continue
                name = f"semcache_archive_hnsw_{dimension}"
                connection.execute(LOCK_SCHEMA)
                if connection.execute("SELECT to_regclass(%s)", [name]).fetchone() == (None,):
                    query = sql.SQL(_CREATE_VECTOR_INDEX).format(
                        name=sql.Identifier(name), dimension=dimension
                    )
                    connection.execute(query)
            connection.cursor().executemany(_UPSERT_ROW, parameters)
        self._indexed_dimensions |= dimensions

    def find_rows(
        self,
        cache: str,
        digests: tuple[bytes, bytes],
        scope: ScopeArguments,
        vector: bytes | None,
        embedder: str | None,
        min_score: float,
    ) -> list[ArchiveRow]:
        """The rows under the current and the folded digest, then the nearest with a score >= `min_score`."""
        values: dict[str, Any] = {"cache": cache, "digest": digests[0], "folded": digests[1]}
        values |= {"scope": hash_scope(scope), "vector": _format_vector(vector), "min_score": min_score}
        values |= {"embedder": embedder, "model": get_model_name(embedder)}
        with self._acquire_connection() as connection:
            cursor = connection.cursor(row_factory=kwargs_row(_parse_row))
            rows = cursor.execute(_SELECT_BY_DIGEST, values).fetchall()
            if vector:
                query = sql.SQL(_SELECT_NEAREST).format(dimension=len(vector) // 4)
                rows += cursor.execute(query, values).fetchall()
        return rows

    def list_questions(self, cache: str, digests: list[bytes]) -> list[tuple[bytes, int, bytes]]:
        """The digest, id and question of each row under one of `digests`."""
        query = "SELECT digest, id, question FROM semcache_archive WHERE cache = %s AND digest = ANY(%s)"
        with self._acquire_connection() as connection:
            return connection.execute(query, [cache, digests]).fetchall()

    def list_tagged_rows(self, caches: Sequence[str], tag: bytes) -> list[ArchiveRow]:
        """The unexpired rows that have `tag`."""
        query = f"SELECT {_COLUMNS} FROM semcache_archive WHERE {_IS_UNEXPIRED} AND cache = ANY(%s)"
        with self._acquire_connection() as connection:
            cursor = connection.cursor(row_factory=kwargs_row(_parse_row))
            return cursor.execute(f"{query} AND tags @> %s", [list(caches), [tag]]).fetchall()

    def move_row(self, cache: str, digest: bytes, entry_id: int, new_digest: bytes) -> None:
        """If `new_digest` has a row already, the newer of the two stays."""
        values = {"cache": cache, "digest": digest, "id": entry_id, "new_digest": new_digest}
        with self._acquire_connection() as connection:
            connection.execute(_MOVE_ROW, values)

    def delete_row(self, cache: str, digest: bytes, max_id: int) -> None:
        """Deletes the row under `digest`, unless its id is over `max_id`, which makes it a newer answer."""
        query = "DELETE FROM semcache_archive WHERE cache = %s AND digest = %s AND id <= %s"
        with self._acquire_connection() as connection:
            connection.execute(query, [cache, digest, max_id])

    def list_headers(
        self, caches: Sequence[str], selector: Selector, after: RowHeader | None
    ) -> list[RowHeader]:
        """The next page of the rows that `selector` may select. Its question is not applied."""
        filters: dict[str, Any] = {
            "cache = ANY(%s)": list(caches),
            "tags && %s::bytea[]": [tag.encode() for tag in selector.tags],
            "group_name = ANY(%s::bytea[])": [group.encode() for group in selector.groups],
            "id = ANY(%s::bigint[])": list(selector.ids),
            "(scope @> %s::bytea[]) IS NOT FALSE": flatten_scope(selector.scope),
        }
        conditions = [condition for condition, value in filters.items() if value]
        values = list(filter(None, filters.values()))
        if after:
            conditions.append("(cache, digest) > (%s, %s)")
            values += after.cache, after.digest
        query = (
            f"SELECT {', '.join(RowHeader._fields)} FROM semcache_archive "
            f"WHERE {' AND '.join(conditions)} ORDER BY cache, digest LIMIT {HEADER_PAGE_SIZE}"
        )
        with self._acquire_connection() as connection:
            # A generic plan would scan the primary key for a rare tag.
            rows = connection.execute(query, values, prepare=False).fetchall()
        return [RowHeader._make((*columns, _parse_scope(scope))) for *columns, scope in rows]

    def delete_rows(self, rows: Sequence[RowHeader]) -> int:
        """Deletes those of `rows` that still have their id, and returns their number."""
        query = f"DELETE FROM semcache_archive archive {_MATCHES_HEADER.replace('FROM', 'USING')}"
        return self._execute_on_headers(query, rows)

    def update_tickets(self, rows: Sequence[RowHeader]) -> None:
        query = f"UPDATE semcache_archive archive SET ticket = header.ticket {_MATCHES_HEADER}"
        self._execute_on_headers(f"{query} AND archive.ticket <> header.ticket", rows)

    def _execute_on_headers(self, query: str, rows: Sequence[RowHeader]) -> int:
        columns = [list(column) for column in zip(*(row[:4] for row in rows), strict=True)]
        with self._acquire_connection() as connection:
            return connection.execute(query, columns, prepare=False).rowcount

    def list_caches(self, caches: Sequence[str]) -> list[str]:
        """Those of `caches` that have a row."""
        query = (
            "SELECT name FROM unnest(%s::text[]) AS name "
            "WHERE EXISTS (SELECT FROM semcache_archive WHERE cache = name)"
        )
        with self._acquire_connection() as connection:
            return [name for (name,) in connection.execute(query, [list(caches)])]

    def delete_expired_rows(self, caches: Sequence[str]) -> int:
        """Returns the number of rows deleted."""
        with self._acquire_connection() as connection:
            query = f"DELETE FROM semcache_archive WHERE cache = ANY(%s) AND pxat <= {_NOW_MS}"
            return connection.execute(query, [list(caches)]).rowcount

    def count_rows(self, cache: str) -> int:
        """Expired rows are not counted."""
        with self._acquire_connection() as connection:
            [(count,)] = connection.execute(f"SELECT count(*) {_FROM_UNEXPIRED}", {"cache": cache})
        return int(count)

    def close(self) -> None:
        self._pools.get_value().close()
