"""Runs the worker with the options of the command line, and reports its progress."""

import argparse
import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from ..caches import open_cache
from ..console import print_diagnostic
from .models import load_model
from .pair_source import PairSource
from .worker import Worker, WorkerLimits, WorkerStats

PROGRESS_INTERVAL_SECONDS = 5.0
DEFAULT_ENDPOINT_CONCURRENCY = 4


def _format_stats(stats: WorkerStats, max_calls: int | None) -> str:
    budget = f" of {max_calls:,}" if max_calls else ""
    return (
        f"{stats.reply_count:,}{budget} calls: {stats.verdict_counts['SAME']:,} same, "
        f"{stats.verdict_counts['DIFFERENT']:,} different, {stats.skipped_count:,} skipped; "
        f"{stats.failure_count:,} failed calls"
    )


@contextmanager
def _stop_on_signals(worker: Worker) -> Iterator[None]:
    previous_handlers = {
        number: signal.signal(number, lambda *_: worker.request_stop())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def run_command(options: argparse.Namespace) -> int:
    model = load_model(options)
    limits = WorkerLimits(
        max_calls=options.max_calls or math.inf,
        calls_per_minute=options.rate,
        # A Python function need not be thread-safe.
        concurrency=options.concurrency
        or (DEFAULT_ENDPOINT_CONCURRENCY if options.model.startswith("openai:") else 1),
        timeout=options.timeout,
        until_idle=options.until_idle,
    )
    with open_cache(options) as cache:
        entry_count = cache.info()["entries"]
        # With other parameters, a model can answer the pairs that it was skipping.
        worker = Worker(PairSource(cache, f"{options.model} {options.parameters}"), model, limits)
        last_line, next_progress_at = _format_stats(worker.stats, options.max_calls), 0.0

        def print_progress() -> None:
            nonlocal last_line, next_progress_at
            line = _format_stats(worker.stats, options.max_calls)
            if line != last_line and monotonic() >= next_progress_at:
                print_diagnostic(line)
                last_line, next_progress_at = line, monotonic() + PROGRESS_INTERVAL_SECONDS

        with _stop_on_signals(worker):
            rate = f", at up to {options.rate:g} calls a minute" if options.rate < math.inf else ""
            print_diagnostic(f"judging {options.key} ({entry_count:,} entries) with {options.model}{rate}")
            try:
                print(f"stopped: {worker.run_loop(print_progress)}")
            finally:
                print(_format_stats(worker.stats, options.max_calls))
    return 0
