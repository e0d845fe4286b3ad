"""A background loop that runs only while it has work."""

import threading
from collections.abc import Awaitable, Callable
from time import monotonic

from .runtime import JobStatus, Runtime

# Bounds the time that `stop` waits for a sleeping job.
MAX_SLEEP_SECONDS = 0.05


class PeriodicJob:
    """Calls `run_round` every `interval` seconds, until `has_work` is false. `run_round` must not raise."""

    def __init__(
        self,
        runtime: Runtime,
        interval: float,
        run_round: Callable[[], Awaitable[None]],
        has_work: Callable[[], bool],
    ) -> None:
        self._runtime = runtime
        self._interval = interval
        self._run_round = run_round
        self._has_work = has_work
        # Reentrant, as the garbage collector can finalize a stream while this thread holds the lock.
        self._lock = threading.RLock()
        self._is_running: JobStatus | None = None
        self._is_stopping = False

    def ensure_running(self) -> None:
        """Call it after adding work."""
        with self._lock:
            if not (self._is_running and self._is_running()):
                self._is_running = self._runtime.spawn_job(self._run_loop())

    async def stop(self) -> None:
        self._is_stopping = True
        try:
            while (is_running := self._is_running) and is_running():
                await self._runtime.sleep(0.005)
        finally:
            self._is_stopping = False

    async def _run_loop(self) -> None:
        round_at = monotonic() + self._interval
        while True:
            while not self._is_stopping and (remaining := round_at - monotonic()) > 0:
                await self._runtime.sleep(min(remaining, MAX_SLEEP_SECONDS))
            round_at = monotonic() + self._interval
            if not self._is_stopping:
                await self._run_round()
            with self._lock:
                if self._is_stopping or not self._has_work():
                    self._is_running = None
                    return
