"""The application's handle to an archive."""

from ._postgres import PostgresArchive

__all__ = ["DiskTier"]


class DiskTier:
    """An archive for any number of caches. As a context manager, it calls `close` on exit."""

    def __init__(self, dsn: str, *, connections: int = 8, timeout: float = 5.0) -> None:
        """Creates a connection pool. The first use connects, and creates or migrates the tables.

        Args:
            dsn: A PostgreSQL URL or connection string.
            connections: The maximum number of connections in each process.
            timeout: The time in seconds to wait for a connection.
        """
        self._archive = PostgresArchive(dsn, connections, timeout)

    def count_entries(self, key: str) -> int:
        """Counts a cache's archived entries.

        Args:
            key: The Redis key of the cache, or of one partition.

        Returns:
            The number of rows that have not expired. It includes invalidated rows that are yet to be erased.

        Raises:
            FormatError: The archive has an unsupported format version.
            psycopg.Error: The query failed.
        """
        return self._archive.count_rows(key)

    def close(self) -> None:
        """Closes this process's connections."""
        self._archive.close()

    def __enter__(self) -> "DiskTier":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
