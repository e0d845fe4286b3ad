"""The exceptions that the library adds to those of redis-py."""

from redis import RedisError

__all__ = ["PartitionError", "ReplicationError"]


class ReplicationError(RedisError):
    """A primary applied a write, but a connected replica did not confirm it. The write can be repeated."""


class PartitionError(RedisError):
    """An operation on several partitions failed for some, and succeeded for the others. It can be repeated.

    Attributes:
        errors: The exception of each partition that failed, by its Redis key.
    """

    def __init__(self, errors: dict[str, Exception]) -> None:
        """Creates the error from the exception of each failed key."""
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        key, error = next(iter(self.errors.items()))
        return f"{len(self.errors):,} partitions failed, such as {key}: {error}"
