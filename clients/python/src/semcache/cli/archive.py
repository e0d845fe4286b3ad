"""`semcache archive`: runs the archiver."""

import argparse
import time
from collections.abc import Callable

from redis import RedisError
from redis.exceptions import RedisClusterException

from .caches import open_cache, open_disk_tier
from .console import InputError, create_progress_bar, print_diagnostic

FULL_PASS_INTERVAL_SECONDS = 60.0


def run_command(options: argparse.Namespace) -> int:
    if not options.disk:
        raise InputError("the PostgreSQL URL is missing: pass --disk or set $SEMCACHE_DISK")
    with open_cache(options) as cache, open_disk_tier(options.disk) as disk:
        # `open_disk_tier` has checked that the extra is installed.
        import psycopg

        from ..disk import Archiver, FormatError

        archiver = Archiver(
            cache, disk, high_watermark=options.high_watermark, low_watermark=options.low_watermark
        )

        def run_step(step: Callable[..., int], *arguments: object) -> int:
            try:
                return step(*arguments)
            except (FormatError, psycopg.Error, RedisError, RedisClusterException) as error:
                # A failure of the first pass is a configuration error. A later failure is an outage.
                if is_first_pass:
                    raise
                print_diagnostic(f"retrying: {error}")
                return 0

        is_first_pass, full_pass_at = True, 0.0
        while True:
            started_at, erased_count = time.monotonic(), 0
            with create_progress_bar("archiving", unit=" entries") as bar:
                moved_count = run_step(archiver.enforce_watermarks, bar.update)
                if is_first_pass or started_at >= full_pass_at:
                    moved_count += run_step(archiver.move_cold_entries, bar.update)
                    erased_count = run_step(archiver.erase_stale_rows)
                    full_pass_at = started_at + FULL_PASS_INTERVAL_SECONDS
            if moved_count or options.once:
                print(f"moved {moved_count:,} entries of {options.key} to disk", flush=True)
            if erased_count:
                print(f"erased {erased_count:,} invalidated rows of {options.key}", flush=True)
            if options.once:
                return 0
            is_first_pass = False
            # If no entry can be moved, scanning takes at most half of the time.
            elapsed = time.monotonic() - started_at
            time.sleep(options.interval if moved_count else max(options.interval, elapsed))
