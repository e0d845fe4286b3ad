"""Blocking calls and background jobs, for threads and for asyncio.

The library's logic is written once, as coroutines over a `Runtime`. The coroutines of `SyncRuntime` block and
never suspend, so `run_sync` completes one in a single step, with no event loop.
"""

import asyncio
import concurrent.futures
import contextvars
import inspect
import itertools
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
Job = Coroutine[Any, Any, None]
JobStatus = Callable[[], bool]
"""Returns whether a job is still running."""


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that awaits only `SyncRuntime`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise RuntimeError("a coroutine suspended under run_sync, which has no event loop")


class Runtime(Protocol):
    """The operations that differ between threads and asyncio."""

    is_async: bool

    async def await_result(self, result: Any) -> Any:
        """Awaits `result` if it is awaitable, and otherwise returns it."""

    async def call_blocking(
        self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None
    ) -> Any:
        """Calls a function that may block, and raises TimeoutError after `timeout` seconds."""

    async def sleep(self, seconds: float) -> None: ...

    def spawn_job(self, job: Job) -> JobStatus:
        """Starts `job` in a background thread or task."""


def iterate_poll_intervals() -> Iterator[float]:
    """The seconds between FETCH NOWAIT commands, for a caller that cannot block in Redis."""
    yield from (0.01, 0.02, 0.04, 0.08)
    yield from itertools.repeat(0.1)


def run_in_thread(function: Callable[..., T], *arguments: Any) -> "Future[T]":
    """Uses a new daemon thread, so that a call that hangs blocks neither a pool nor process exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run_function,), daemon=True).start()
    return future


def _create_timeout_error(function: Callable[..., Any], timeout: float) -> TimeoutError:
    name = getattr(function, "__qualname__", type(function).__name__)
    return TimeoutError(f"{name} did not return within {timeout:.3g} s")


class SyncRuntime:
    """The `Runtime` of `Cache`: blocking calls, and a thread for each job."""

    is_async = False

    async def await_result(self, result: Any) -> Any:
        return result

    async def call_blocking(
        self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None
    ) -> Any:
        if timeout is None:
            return function(*arguments)
        future = run_in_thread(function, *arguments)
        try:
            # It returns the function's own exception, so this catches only the timeout.
            future.exception(timeout)
        except concurrent.futures.TimeoutError:
            raise _create_timeout_error(function, timeout) from None
        return future.result()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn_job(self, job: Job) -> JobStatus:
        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=(run_sync, job), name="semcache", daemon=True)
        thread.start()
        return thread.is_alive


class AsyncRuntime:
    """The `Runtime` of `AsyncCache`: a thread for each blocking call, and a task for each job."""

    is_async = True

    def __init__(self) -> None:
        # The event loop holds only weak references to its tasks.
        self._tasks: set[asyncio.Task[None]] = set()

    async def await_result(self, result: Any) -> Any:
        return await result if inspect.isawaitable(result) else result

    async def call_blocking(
        self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None
    ) -> Any:
        async def run_function() -> Any:
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            return await self.await_result(await asyncio.wrap_future(run_in_thread(function, *arguments)))

        try:
            return await asyncio.wait_for(run_function(), timeout)
        except asyncio.TimeoutError as error:
            if timeout is None or error.args:
                raise
            raise _create_timeout_error(function, timeout) from None

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn_job(self, job: Job) -> JobStatus:
        task = asyncio.ensure_future(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # A task of a loop that has stopped never finishes.
        return lambda: not task.done() and task.get_loop().is_running()
