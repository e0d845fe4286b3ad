"""Keeps a failing service from failing or delaying a lookup."""

import asyncio
import concurrent.futures
import logging
from time import monotonic
from types import TracebackType

from redis.exceptions import ClusterError, DataError, RedisClusterException, ResponseError, TryAgainError

logger = logging.getLogger("semcache")

RETRY_INTERVAL_SECONDS = 1.0
# These are three distinct classes before Python 3.11.
_TIMEOUT_ERRORS = (TimeoutError, asyncio.TimeoutError, concurrent.futures.TimeoutError)


class CircuitBreaker:
    """A context manager that logs and suppresses a service's exceptions. An outage opens the circuit."""

    def __init__(self, service_name: str) -> None:
        self._service_name = service_name
        self._open_until = 0.0

    def allows_request(self) -> bool:
        """While the circuit is open, allows one trial request per `RETRY_INTERVAL_SECONDS`."""
        if not self._open_until:
            return True
        if monotonic() < self._open_until:
            return False
        self._open_until = monotonic() + RETRY_INTERVAL_SECONDS
        return True

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, error_type: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if error is None:
            self._open_until = 0.0
        if not isinstance(error, Exception):
            return False
        self.record_error(error)
        return True

    def record_error(self, error: Exception) -> None:
        self._open_until = monotonic() + RETRY_INTERVAL_SECONDS if is_outage(error) else 0.0
        message = "going on without %s: %s %s" if self._open_until else "one request to %s failed: %s %s"
        logger.warning(message, self._service_name, type(error).__name__, error)


def is_outage(error: Exception) -> bool:
    if isinstance(error, (*_TIMEOUT_ERRORS, ClusterError, RedisClusterException, TryAgainError)):
        return True
    # These concern one request. One invalid question must not disable the cache for every caller.
    return not isinstance(error, ResponseError | DataError | ValueError | TypeError)
