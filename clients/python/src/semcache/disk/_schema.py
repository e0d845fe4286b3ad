"""Creates the archive's tables, and upgrades those of an earlier format."""

from typing import Any

import psycopg

FORMAT_VERSION = 3
LOCK_SCHEMA = "SELECT pg_advisory_xact_lock(hashtext('semcache_archive'))"

# A new archive is created in format 1 and then migrated, so that every archive has the same schema.
_CREATE_FORMAT_1 = """
CREATE TABLE semcache_format (version integer NOT NULL);
INSERT INTO semcache_format VALUES (1);
CREATE TABLE semcache_archive (
    cache text NOT NULL,
    digest bytea NOT NULL,
    scope_digest bytea NOT NULL,
    id bigint NOT NULL,
    question bytea NOT NULL,
    answer bytea NOT NULL,
    tags bytea[] NOT NULL,
    cost bigint NOT NULL,
    shared boolean NOT NULL,
    pxat bigint,
    ticket bytea NOT NULL,
    embedder text,
    vector vector,
    PRIMARY KEY (cache, digest)
);
ALTER TABLE semcache_archive ALTER vector SET STORAGE MAIN;
CREATE INDEX ON semcache_archive (cache, scope_digest);
CREATE INDEX ON semcache_archive (cache, pxat);
"""
# The statements that upgrade each format to the next one.
_MIGRATIONS = {
    1: "ALTER TABLE semcache_archive ADD COLUMN group_name bytea",
    # With free space in its page, a row takes a new ticket without an insertion into the HNSW index.
    2: """
ALTER TABLE semcache_archive ADD COLUMN scope bytea[], SET (fillfactor = 70);
CREATE INDEX ON semcache_archive USING gin (tags) WITH (fastupdate = off);
CREATE INDEX ON semcache_archive (cache, group_name) WHERE group_name IS NOT NULL;
CREATE INDEX ON semcache_archive (cache, id);
""",
}
_SELECT_FORMAT_TABLE = "SELECT 1 FROM pg_class WHERE relname = 'semcache_format' AND pg_table_is_visible(oid)"


class FormatError(Exception):
    """The archive has a format version that this release cannot read, or this role cannot set it up."""


def migrate_schema(dsn: str, timeout: float) -> None:
    """Creates or upgrades the tables in one transaction, which other processes wait for."""
    # Not through the pool, which would report a wrong password as a timeout.
    with psycopg.connect(dsn, connect_timeout=max(round(timeout), 1)) as connection:
        # At a higher level, a process that waited for the lock would read the version from before it.
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        connection.execute(LOCK_SCHEMA)
        # `to_regclass` can answer from a catalog cache that an advisory lock does not refresh.
        if not connection.execute(_SELECT_FORMAT_TABLE).fetchone():
            _create_tables(connection)
        versions = [row[0] for row in connection.execute("SELECT version FROM semcache_format")]
        if len(versions) != 1 or not 1 <= versions[0] <= FORMAT_VERSION:
            raise FormatError(
                f"the archive has format {versions}, expected {FORMAT_VERSION}: upgrade semcache"
            )
        # An ALTER TABLE that waits for a long transaction blocks every query behind it.
        connection.execute("SELECT set_config('lock_timeout', %s, true)", [f"{timeout}s"])
        for version in range(versions[0], FORMAT_VERSION):
            try:
                connection.execute(_MIGRATIONS[version])
                connection.execute("UPDATE semcache_format SET version = %s", [version + 1])
            except psycopg.errors.InsufficientPrivilege as error:
                raise FormatError(
                    f"the archive has format {version}, and this role cannot migrate it ({error}): "
                    "run `semcache archive KEY --once` as the owner of its tables"
                ) from None


def _create_tables(connection: psycopg.Connection[Any]) -> None:
    database, role = connection.info.dbname, connection.info.user
    try:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        connection.execute(_CREATE_FORMAT_1)
    except psycopg.errors.InsufficientPrivilege as error:
        advice = (
            f"as a superuser, run `CREATE EXTENSION vector` in the database {database}"
            if '"vector"' in str(error)
            else f"grant it CREATE on a schema in its search_path, in the database {database}"
        )
        raise FormatError(
            f"the role {role} cannot set up the archive ({error.diag.message_primary}): {advice}"
        ) from None
    except (psycopg.errors.FeatureNotSupported, psycopg.errors.UndefinedFile) as error:
        raise FormatError(
            f"{error.diag.message_primary}: install pgvector 0.8 or later on the server"
        ) from None
    except psycopg.errors.UndefinedObject as error:
        raise FormatError(
            f"{error.diag.message_primary}: add pgvector's schema to the search_path of {role}"
        ) from None
