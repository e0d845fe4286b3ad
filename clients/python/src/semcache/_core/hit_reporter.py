"""Reports with TOUCH the hits that a primary has not seen: those of local tiers and of replicas."""

from collections import defaultdict

from .circuit_breaker import logger
from .local_tier import LocalTier
from .periodic_job import PeriodicJob
from .router import Router, find_error
from .runtime import Runtime

TOUCH_INTERVAL_SECONDS = 1.0
TOUCH_BATCH_SIZE = 500


class HitReporter:
    """One background job per session."""

    def __init__(self, runtime: Runtime, router: Router) -> None:
        self._router = router
        self._tiers: set[LocalTier] = set()
        self._job = PeriodicJob(
            runtime, TOUCH_INTERVAL_SECONDS, self._report_all_hits, lambda: bool(self._tiers)
        )

    def add_tier(self, tier: LocalTier) -> None:
        """Call it after adding an entry or a hit. The tier is reported until it has neither."""
        self._tiers.add(tier)
        self._job.ensure_running()

    async def report_hits(self, *tiers: LocalTier) -> None:
        arguments_by_key: defaultdict[str, list[int]] = defaultdict(list)
        for tier in tiers:
            for (key, entry_id), hit_count in tier.drain_hit_counts().items():
                arguments_by_key[key] += entry_id, hit_count
        commands = [
            ("SEMCACHE.TOUCH", key, *arguments[start : start + 2 * TOUCH_BATCH_SIZE])
            for key, arguments in arguments_by_key.items()
            for start in range(0, len(arguments), 2 * TOUCH_BATCH_SIZE)
        ]
        if error := find_error(await self._router.execute_batch(commands)):
            logger.warning("hits were not reported: %r", error)

    async def close(self) -> None:
        await self._job.stop()

    async def _report_all_hits(self) -> None:
        tiers = self._tiers.copy()
        # Removed first, so that a concurrent `add_tier` is not undone.
        self._tiers -= tiers
        await self.report_hits(*tiers)
        self._tiers.update(filter(len, tiers))
