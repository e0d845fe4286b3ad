"""Keeps a lease open exactly while its model call is alive.

A lease is short, so it expires soon after its process dies. `LeaseKeeper` renews it only while a caller is
inside `with lease:`, or has just left. So a stream that is no longer read loses it, even if it is not closed.
"""

import os
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from time import monotonic

from .circuit_breaker import is_outage, logger
from .node import Command, Node
from .periodic_job import PeriodicJob
from .router import Router, find_error
from .runtime import JobStatus, Runtime

LEASE_MS = 2500
RENEW_INTERVAL_SECONDS = 0.5
IDLE_TIMEOUT_SECONDS = 2.0
RENEW_BATCH_SIZE = 1000
RETRY_TIMEOUT_SECONDS = 10.0
MAX_PENDING_WRITES = 1024

Write = Callable[[], Awaitable[object]]


class Lease:
    """A context manager that encloses a model call, or one read of its stream. It may hold no lease."""

    __slots__ = ("idle_since", "key", "process_id", "ticket")

    def __init__(self, key: str = "", ticket: bytes | None = None) -> None:
        self.key = key
        self.ticket = ticket
        self.process_id = os.getpid()
        self.idle_since: float | None = monotonic()

    def __enter__(self) -> None:
        self.idle_since = None

    def __exit__(self, *exception_info: object) -> None:
        self.idle_since = monotonic()

    def is_abandoned(self) -> bool:
        idle_since = self.idle_since
        return idle_since is not None and monotonic() - idle_since > IDLE_TIMEOUT_SECONDS


class LeaseKeeper:
    """One background job per session. It renews leases, and repeats PUT and RELEASE after an outage."""

    def __init__(self, runtime: Runtime, router: Router) -> None:
        self._router = router
        self._leases: set[Lease] = set()
        self._pending_writes: deque[tuple[float, str, Write]] = deque(maxlen=MAX_PENDING_WRITES)
        # A separate job, so that a write that times out does not delay the renewals.
        self._retry_job = PeriodicJob(
            runtime, RENEW_INTERVAL_SECONDS, self.flush_writes, lambda: bool(self._pending_writes)
        )
        self._runtime = runtime
        self._renewals: dict[Node, JobStatus] = {}
        self._renew_job = PeriodicJob(
            runtime, RENEW_INTERVAL_SECONDS, self._start_renewals, lambda: bool(self._leases)
        )

    def add_lease(self, key: str, ticket: bytes) -> Lease:
        lease = Lease(key, ticket)
        self._leases.add(lease)
        self._renew_job.ensure_running()
        return lease

    def remove_lease(self, lease: Lease) -> bytes | None:
        """Stops the renewal. Returns the ticket on the first call in the process that took the lease."""
        self._leases.discard(lease)
        ticket, lease.ticket = lease.ticket, None
        return ticket if lease.process_id == os.getpid() else None

    def retry_write(self, key: str, write: Write) -> None:
        """`write` must be safe to repeat: a command that timed out may have run."""
        self._pending_writes.append((monotonic() + RETRY_TIMEOUT_SECONDS, key, write))
        self._retry_job.ensure_running()

    async def send_release(self, key: str, ticket: bytes) -> None:
        await self._router.execute_command(("SEMCACHE.RELEASE", key, ticket))

    async def flush_writes(self) -> None:
        """Makes one attempt at each pending write, except on a node where one has just failed."""
        failed_nodes = set()
        for _ in range(len(self._pending_writes)):
            try:
                expires_at, key, write = item = self._pending_writes.popleft()
            except IndexError:
                return
            if monotonic() > expires_at:
                continue
            if self._router.get_node(key) not in failed_nodes:
                try:
                    await write()
                    continue
                except Exception as error:
                    if not is_outage(error):
                        logger.warning("a repeated write failed: %r", error)
                        continue
            failed_nodes.add(self._router.get_node(key))
            self._pending_writes.append(item)

    async def close(self) -> None:
        """The remaining leases expire."""
        await self._retry_job.stop()
        await self._renew_job.stop()
        while any(is_running() for is_running in self._renewals.values()):
            await self._runtime.sleep(0.005)

    async def _start_renewals(self) -> None:
        """Each node has its own job, so that one that does not reply costs no other node's leases."""
        leases_by_node: defaultdict[Node, list[Lease]] = defaultdict(list)
        for lease in self._leases.copy():
            leases_by_node[self._router.get_node(lease.key)].append(lease)
        self._renewals = {node: is_running for node, is_running in self._renewals.items() if is_running()}
        for node, leases in leases_by_node.items():
            if node not in self._renewals:
                self._renewals[node] = self._runtime.spawn_job(self._renew_leases(leases))

    async def _renew_leases(self, leases: list[Lease]) -> None:
        commands: list[Command] = []
        tickets_by_key: defaultdict[str, list[bytes]] = defaultdict(list)
        for lease in leases:
            if (ticket := lease.ticket) and not lease.is_abandoned():
                tickets_by_key[lease.key].append(ticket)
            elif ticket := self.remove_lease(lease):
                commands.append(("SEMCACHE.RELEASE", lease.key, ticket))
        commands += [
            ("SEMCACHE.RENEW", key, LEASE_MS, *tickets[start : start + RENEW_BATCH_SIZE])
            for key, tickets in tickets_by_key.items()
            for start in range(0, len(tickets), RENEW_BATCH_SIZE)
        ]
        if error := find_error(await self._router.execute_batch(commands)):
            logger.warning("leases were not renewed: %r", error)
