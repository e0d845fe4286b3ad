"""The judge's event loop. Only model calls run in other threads."""

import concurrent.futures
import math
import random
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from redis import exceptions

from ..._core.runtime import run_in_thread
from ...errors import PartitionError
from ..console import InputError, print_diagnostic, replace_control_characters
from .models import Model, RejectedPromptError, UnavailableError
from .pair_source import Pair, PairSource
from .verdicts import Verdict, parse_verdict

TICK_SECONDS = 0.05
POLL_INTERVAL_SECONDS = 1.0
MIN_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0
MAX_REDIS_BACKOFF_SECONDS = 5.0
MAX_RETRY_AFTER_SECONDS = 3600.0
SHUTDOWN_TIMEOUT_SECONDS = 5.0
# PAIRS can reply with no pair at the end of its time slice, although work remains.
IDLE_POLL_COUNT = 20
MAX_PAIR_FAILURES = 5
MAX_RETRY_QUEUE_LENGTH = 64
# With `until_idle`, the worker exits after this many consecutive failures of the model, or twice as many of
# Redis, whose backoff is shorter.
MAX_CONSECUTIVE_FAILURES = 8
# This many before the first verdict show that the model or its parameters are unsuitable.
MAX_INITIAL_REJECTIONS = 3
MAX_INITIAL_UNREADABLE = 10

_REDIS_OUTAGE_ERRORS = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
    exceptions.ClusterError,
    exceptions.ReadOnlyError,
    exceptions.OutOfMemoryError,
)
_REDIS_OUTAGE_PREFIXES = ("BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "UNBLOCKED")


@dataclass
class WorkerLimits:
    max_calls: float = math.inf
    calls_per_minute: float = math.inf
    concurrency: int = 1
    timeout: float = 60.0
    until_idle: bool = False


@dataclass
class WorkerStats:
    reply_count: int = 0
    """The calls that the model answered, which are those that count against `max_calls`."""
    failure_count: int = 0
    skipped_count: int = 0
    verdict_counts: Counter[Verdict] = field(default_factory=Counter)
    """The verdicts that the module has accepted."""


@dataclass
class _Backoff:
    max_delay: float
    failure_count: int = 0
    retry_at: float = 0.0

    def record_failure(self, message: str, min_delay: float = 0.0) -> None:
        delay = min(MIN_BACKOFF_SECONDS * 2 ** min(self.failure_count, 16), self.max_delay)
        delay = max(delay * random.uniform(0.8, 1), min(min_delay, MAX_RETRY_AFTER_SECONDS))
        self.failure_count += 1
        self.retry_at = time.monotonic() + delay
        print_diagnostic(f"retrying in {delay:.0f} s: {replace_control_characters(message)}")

    def is_waiting(self) -> bool:
        return time.monotonic() < self.retry_at


class Worker:
    """Holds only pairs that the module will offer again, so it can be killed at any time."""

    def __init__(self, source: PairSource, model: Model, limits: WorkerLimits) -> None:
        self.stats = WorkerStats()
        self._source, self._model, self._limits = source, model, limits
        self._failed_pairs: deque[Pair] = deque(maxlen=MAX_RETRY_QUEUE_LENGTH)
        self._calls: dict[Future[object], tuple[Pair, float]] = {}
        """The pair and the deadline of each call in progress."""
        self._results: deque[tuple[Pair, Verdict | None]] = deque()
        """The results that Redis has yet to receive."""
        self._ignored_digests: set[str] = set()
        """The skipped or held pairs that were offered since the last new one. A repeat is an empty poll."""
        self._ungrouped_count = 0
        self._model_backoff = _Backoff(MAX_BACKOFF_SECONDS)
        self._redis_backoff = _Backoff(MAX_REDIS_BACKOFF_SECONDS)
        self._has_reached_redis = self._has_verdict = self._is_model_unavailable = False
        self._unreadable_count = self._rejection_count = self._empty_poll_count = 0
        self._next_call_at = self._next_poll_at = 0.0
        self._stop_deadline = math.inf

    def request_stop(self) -> None:
        """The first request waits briefly for the calls in progress, and a second one does not."""
        is_first = self._stop_deadline == math.inf
        self._stop_deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS if is_first else 0.0

    def run_loop(self, on_tick: Callable[[], None]) -> str:
        """Returns the reason for stopping. Raises InputError or a Redis error if it cannot continue."""
        while True:
            self._collect_calls()
            self._exchange_with_redis()
            on_tick()
            if reason := self._get_stop_reason():
                return reason
            while self._failed_pairs and self._can_start_call() and not self._should_poll():
                self._start_call(self._failed_pairs.popleft())
            self._wait_for_event()

    def _get_stop_reason(self) -> str | None:
        is_drained = not self._calls and not self._results
        if time.monotonic() >= self._stop_deadline or (is_drained and self._stop_deadline < math.inf):
            return "interrupted"
        if is_drained and self.stats.reply_count >= self._limits.max_calls:
            return "--max-calls is reached"
        is_idle = is_drained and not self._failed_pairs and self._empty_poll_count >= IDLE_POLL_COUNT
        return "no pairs are left" if is_idle and self._limits.until_idle else None

    def _wait_for_event(self) -> None:
        if self._should_poll():
            return
        time_to_call = self._next_call_at - time.monotonic()
        timeout = time_to_call if 0 < time_to_call < TICK_SECONDS else TICK_SECONDS
        if self._calls:
            concurrent.futures.wait(self._calls, timeout, concurrent.futures.FIRST_COMPLETED)
        else:
            time.sleep(timeout)

    def _can_start_call(self) -> bool:
        # One call at a time tests a model that is failing or has never replied.
        is_healthy = self.stats.reply_count and not self._model_backoff.failure_count
        return (
            len(self._calls) < (self._limits.concurrency if is_healthy else 1)
            and self.stats.reply_count + len(self._calls) < self._limits.max_calls
            and time.monotonic() >= self._next_call_at
            and not self._model_backoff.is_waiting()
            and not self._redis_backoff.failure_count
            and self._stop_deadline == math.inf
        )

    def _start_call(self, pair: Pair) -> None:
        now = time.monotonic()
        self._next_call_at = now + 60 / self._limits.calls_per_minute
        self._calls[run_in_thread(self._model, pair.prompt)] = pair, now + self._limits.timeout

    def _collect_calls(self) -> None:
        for future, (pair, deadline) in list(self._calls.items()):
            if future.done():
                error = future.exception()
            elif time.monotonic() >= deadline:
                error = TimeoutError(f"no reply within --timeout of {self._limits.timeout:g} s")
            else:
                continue
            del self._calls[future]
            if error is None:
                self.stats.reply_count += 1
                self._model_backoff.failure_count = self._rejection_count = 0
                reply = future.result()
                self._record_result(pair, parse_verdict(reply), f"unreadable reply {reply!r:.200}")
            elif isinstance(error, InputError):
                raise error
            else:
                self._record_failure(pair, error)

    def _record_result(self, pair: Pair, verdict: Verdict | None, problem: str) -> None:
        self._results.append((pair, verdict))
        self._empty_poll_count = 0
        if verdict:
            self._has_verdict, self._next_poll_at = True, 0.0
            return
        self._unreadable_count += 1
        problem = replace_control_characters(problem)
        if not self._has_verdict and self._unreadable_count >= MAX_INITIAL_UNREADABLE:
            raise InputError(
                f"the first {MAX_INITIAL_UNREADABLE} calls gave no verdict: check --model and --parameters. "
                f"The last result was: {problem}"
            )
        print_diagnostic(f"skipped a pair: {problem}")

    def _record_failure(self, pair: Pair, error: BaseException) -> None:
        self.stats.failure_count += 1
        self._is_model_unavailable = isinstance(error, UnavailableError)
        is_rejected = isinstance(error, RejectedPromptError)
        self._rejection_count += is_rejected
        is_described = is_rejected or self._is_model_unavailable
        message = str(error) if is_described else f"{type(error).__name__}: {error}"
        if not self.stats.reply_count and self._rejection_count >= MAX_INITIAL_REJECTIONS:
            raise InputError(f"{message}; check --model and --parameters")
        if not self._is_model_unavailable and self.stats.reply_count > pair.reply_count_at_failure:
            pair.failure_count += 1
            pair.reply_count_at_failure = self.stats.reply_count
        # Some endpoints reject every request while the balance is empty, so a series is retried.
        is_isolated_rejection = is_rejected and self.stats.reply_count and self._rejection_count == 1
        if is_isolated_rejection or pair.failure_count >= MAX_PAIR_FAILURES:
            self._record_result(pair, None, message)
            return
        self._failed_pairs.append(pair)
        if self._limits.until_idle and self._model_backoff.failure_count >= MAX_CONSECUTIVE_FAILURES:
            raise InputError(f"the model failed {MAX_CONSECUTIVE_FAILURES + 1} times in a row: {message}")
        # Concurrent calls that fail together are one failure.
        if not self._model_backoff.is_waiting():
            retry_after = error.retry_after if isinstance(error, UnavailableError) else 0.0
            self._model_backoff.record_failure(message, retry_after)

    def _should_poll(self) -> bool:
        """Pairs are fetched only when a call can start, as the module offers them again after 60 s."""
        # Failed pairs go first, unless only a new pair can show whether the fault is theirs or the model's.
        can_add_pair = not self._failed_pairs or (
            self._model_backoff.failure_count > 0 and not self._is_model_unavailable
        )
        is_due = time.monotonic() >= self._next_poll_at
        return can_add_pair and is_due and self._can_start_call()

    def _exchange_with_redis(self) -> None:
        backoff = self._redis_backoff
        if backoff.is_waiting():
            return
        failure_count, backoff.failure_count = backoff.failure_count, 0
        try:
            self._send_results()
            if self._should_poll():
                self._poll_pair()
        except (exceptions.RedisError, exceptions.RedisClusterException) as error:
            is_exhausted = self._limits.until_idle and failure_count >= 2 * MAX_CONSECUTIVE_FAILURES
            # A failure of the first command is a configuration error.
            if not self._has_reached_redis or not _is_redis_outage(error) or is_exhausted:
                raise
            self._source.disconnect()
            self._empty_poll_count, backoff.failure_count = 0, failure_count
            backoff.record_failure(f"Redis: {error}")

    def _send_results(self) -> None:
        while self._results:
            pair, verdict = self._results[0]
            if verdict:
                self._source.send_verdict(pair, verdict)
                self.stats.verdict_counts[verdict] += 1
            else:
                self._source.mark_skipped(pair)
                self.stats.skipped_count += 1
            self._results.popleft()

    def _poll_pair(self) -> None:
        pair = self._source.fetch_pair()
        self._has_reached_redis = True
        held_pairs = (*self._failed_pairs, *(held_pair for held_pair, _ in self._calls.values()))
        if pair is None or pair.digest in self._ignored_digests:
            self._record_empty_poll()
        elif any(pair.digest == other.digest for other in held_pairs) or self._source.is_skipped(pair):
            self._ignored_digests.add(pair.digest)
        else:
            self._ignored_digests.clear()
            self._empty_poll_count = 0
            self._start_call(pair)

    def _record_empty_poll(self) -> None:
        """A time slice can end with no pair while the module groups entries that have no neighbor."""
        previous_count, self._ungrouped_count = self._ungrouped_count, self._source.count_ungrouped_entries()
        self._empty_poll_count = 0 if self._ungrouped_count < previous_count else self._empty_poll_count + 1
        is_idle = self._empty_poll_count >= IDLE_POLL_COUNT
        self._next_poll_at = time.monotonic() + (POLL_INTERVAL_SECONDS if is_idle else TICK_SECONDS)


def _is_redis_outage(error: Exception) -> bool:
    if isinstance(error, PartitionError):
        return all(map(_is_redis_outage, error.errors.values()))
    if isinstance(error, exceptions.AuthenticationError):
        return False
    return isinstance(error, _REDIS_OUTAGE_ERRORS) or str(error).startswith(_REDIS_OUTAGE_PREFIXES)
