"""The stages of a lookup: local tier, exact layer, embedder, lease, disk tier, model and PUT."""

import os
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any

from redis.exceptions import ResponseError

from ..answer import Answer, Reply
from .circuit_breaker import CircuitBreaker, logger
from .erasure import RowEraser
from .fallback import NO_FALLBACK
from .fork import register_fork_handler
from .invalidation import Invalidator
from .keyspace import Keyspace
from .leases import LEASE_MS, Lease
from .local_tier import MAX_AGE_SECONDS, LocalTier
from .protocol import Argument, ReplyFields, parse_answer, parse_map
from .readability import EXACT_ONLY_REASONS
from .registry import PartitionRegistry
from .replicas import Replica
from .replies import convert_to_reply
from .request import Lifetime, Miss, Request
from .restore import Restorer
from .runtime import JobStatus
from .session import ServerHandle
from .vectors import MISMATCH_REASON, QuestionEmbedder, is_embedder_mismatch
from .writer import AnswerWriter, drop_mismatched_vector

if TYPE_CHECKING:
    from ..disk._postgres import PostgresArchive

MAX_CONCURRENT_REFRESHES = 16
# The module reports these as `no-vector`, which is less specific.
_NO_VECTOR_CAUSES = (*EXACT_ONLY_REASONS, MISMATCH_REASON)
# The library adds it to a hit from a replica. Its value is the `Replica`.
_REPLICA_FIELD = b"semcache.replica"


class LookupPipeline:
    """The client flow of docs/client-flow.md for one cache, as coroutines that run on either `Runtime`.

    `answer_request` and its stages log faults and continue. `put_answer` and `invalidator` raise them.
    """

    def __init__(
        self,
        server: ServerHandle,
        keyspace: Keyspace,
        *,
        embedder: Callable[[str], Any] | None,
        archive: "PostgresArchive | None",
        default_ttl: Lifetime,
        local_size: int,
        read_from_replicas: bool,
        embed_timeout: float | None,
        lease_wait_timeout: float,
    ) -> None:
        self.local_tier = LocalTier(local_size)
        self.registry = PartitionRegistry(server, keyspace)
        self.lease_wait_timeout = lease_wait_timeout
        self._server = server
        self._runtime = server.runtime
        self._keyspace = keyspace
        self._reads_replicas = read_from_replicas
        self._embedder = QuestionEmbedder(server.runtime, embedder, embed_timeout)
        self._writer = AnswerWriter(server, self.registry, self._embedder, self.local_tier, default_ttl)
        self._restorer = Restorer(server, archive, self._embedder.name) if archive else None
        self._registry_breaker = CircuitBreaker("the partition registry")
        self.invalidator = Invalidator(
            server,
            keyspace,
            self._embedder,
            self.local_tier,
            self._restorer,
            RowEraser(server, archive, server.timeout) if archive else None,
            confirm=read_from_replicas or keyspace.partition_by is not None,
        )
        self._refresh_jobs: list[JobStatus] = []
        register_fork_handler(self)

    def reset_after_fork(self) -> None:
        self.local_tier.reset_state()
        self._refresh_jobs = []

    async def answer_request(self, request: Request) -> Answer:
        """Returns the cached answer, or else generates and stores one."""
        result = await self.find_answer(request)
        return await self._generate_and_store(result) if isinstance(result, Miss) else result

    async def find_answer(
        self, request: Request, take_lease: bool = True, wait: bool = True
    ) -> Answer | Miss:
        """After a `Miss`, call the model inside `with miss.lease`, then `store_answer` or `release_lease`.

        Without `wait`, the reason is `busy` at once if another caller has the lease: see `repeat_lookup`.
        """
        mode = request.mode
        if mode == "normal" or mode == "read-only":
            if answer := self.local_tier.get_answer(request.question, request.scope, request.threshold):
                return answer
        elif mode == "bypass":
            return Miss(request, "bypass")
        session = self._server.get_session()
        primary = session.router.get_node(request.key)
        if primary.breaker.allows_request():
            with primary.breaker:
                replica = session.replicas.choose_replica(primary) if self._reads_replicas else None
                if mode != "normal":
                    return await self._find_without_lease(request, replica)
                local_version, sent_at = self.local_tier.version, monotonic()
                response = await self._send_lookup("SEMCACHE.GET", request, "WITHINFO", replica=replica)
                if response[b"status"] == b"miss":
                    miss = Miss(request, response[b"reason"].decode(), response[b"ticket"])
                    response = await self._continue_lookup(miss, replica, take_lease, wait)
                    if response[b"status"] != b"hit":
                        return await self._find_on_disk(miss)
                elif response[b"refresh-in"] == 0 and request.generate_answer:
                    await self._request_refresh(request)
                # No message would report a new entry in a narrower scope, which takes precedence.
                if response[b"hot"] and self.local_tier.capacity and not response.get(b"fallback"):
                    self._keep_local_copy(request, response, local_version, sent_at)
                return parse_answer(response)
        return Miss(request)

    async def repeat_lookup(self, miss: Miss) -> Answer | Miss:
        """Polls once for a `busy` miss, with the vector that it has."""
        with self._server.get_breaker(miss.request.key):
            response = await self._fetch(miss, wait=False)
            return parse_answer(response) if response[b"status"] == b"hit" else await self._find_on_disk(miss)
        return Miss(miss.request)

    async def _continue_lookup(
        self, miss: Miss, replica: Replica | None, take_lease: bool, wait: bool
    ) -> ReplyFields:
        """The stages in Redis that follow a miss in the exact layer."""
        if miss.reason == "no-vector":
            await self.embed_question(miss)
        # FETCH does the same search, but only on the primary and after the join.
        is_searched = bool(replica) or not take_lease
        if (
            is_searched
            and (response := await self._get_by_vector(miss, replica=replica))[b"status"] == b"hit"
        ):
            return response
        if await self._join_partition(miss):
            return await self._fetch(miss, wait) if take_lease else response
        response = response if is_searched else await self._get_by_vector(miss)
        miss.reason, miss.ticket = "fault", None
        return response

    async def _join_partition(self, miss: Miss) -> bool:
        """If it returns False, an invalidation might miss the answer, which must then not be stored."""
        miss.store_deadline = self.registry.get_store_deadline(miss.request.key)
        if not miss.store_deadline and self._registry_breaker.allows_request():
            with self._registry_breaker:
                miss.store_deadline = await self.registry.join_partition(miss.request.key)
        return miss.store_deadline is not None

    def _keep_local_copy(self, request: Request, hit: ReplyFields, version: int, sent_at: float) -> None:
        session, replica = self._server.get_session(), hit.get(_REPLICA_FIELD)
        node = replica.node if replica else session.router.get_node(request.key)
        if validity := session.listener.watch_channel(node, self._keyspace.channel, self.local_tier):
            # A replica that has lost its primary still answers PING.
            max_age = replica.readable_until - sent_at if replica else MAX_AGE_SECONDS
            self.local_tier.add_hit(request, hit, validity, version, sent_at, max_age)
            session.hit_reporter.add_tier(self.local_tier)

    async def _find_without_lease(self, request: Request, replica: Replica | None) -> Answer | Miss:
        """The lookup of the modes `read-only`, `shadow` and `refresh`."""
        flags = {"shadow": ["SHADOW"], "refresh": ["FORCE"]}.get(request.mode, [])
        # The primary must count shadow lookups, and issue the ticket of a refresh.
        replica = None if flags else replica
        response = await self._send_lookup("SEMCACHE.GET", request, *flags, "WITHINFO", replica=replica)
        if response[b"status"] == b"miss":
            miss = Miss(request, response[b"reason"].decode(), response[b"ticket"])
            if miss.reason in ("no-vector", "forced"):
                await self.embed_question(miss)
            if request.mode != "refresh":
                response = await self._get_by_vector(miss, *flags, replica=replica)
            if response[b"status"] == b"miss":
                can_store = request.mode != "read-only" and await self._join_partition(miss)
                return miss if can_store else replace(miss, ticket=None)
        answer = parse_answer(response)
        return Miss(request, "shadow", shadow=answer) if request.mode == "shadow" else answer

    async def _send_lookup(
        self, name: str, request: Request, *options: Argument, replica: Replica | None = None
    ) -> ReplyFields:
        while True:
            command = (name, request.key, request.question, *request.build_lookup_arguments(), *options)
            if replica and (reply := await replica.try_command(command)):
                return self._record_replica_reply(request, replica, parse_map(reply))
            try:
                return parse_map(await self._server.execute_command(*command))
            except ResponseError as error:
                # `require-scope` lists a pair that a step drops, and the steps before it still apply.
                if not request.fallback.steps or "FALLBACK cannot drop" not in str(error):
                    raise
                request.fallback = request.fallback.without_last_step()

    def _record_replica_reply(self, request: Request, replica: Replica, response: ReplyFields) -> ReplyFields:
        if response[b"status"] == b"hit":
            response[_REPLICA_FIELD] = replica
            self.local_tier.record_replica_hit(request.key, response[b"id"])
            self._server.get_session().hit_reporter.add_tier(self.local_tier)
        return response

    async def _send_vector_lookup(
        self, name: str, miss: Miss, *options: Argument, replica: Replica | None = None
    ) -> ReplyFields:
        """Updates `miss` from the reply."""
        vector = self._embedder.build_arguments(miss)
        try:
            response = await self._send_lookup(name, miss.request, *vector, *options, replica=replica)
        except ResponseError as error:
            if not is_embedder_mismatch(error):
                raise
            drop_mismatched_vector(miss, error)
            response = await self._send_lookup(name, miss.request, *options)
        if response[b"status"] == b"miss":
            miss.ticket = response[b"ticket"]
            if response[b"reason"] != b"no-vector" or miss.reason not in _NO_VECTOR_CAUSES:
                miss.reason = response[b"reason"].decode()
        return response

    async def _get_by_vector(self, miss: Miss, *flags: str, replica: Replica | None = None) -> ReplyFields:
        if not miss.vector:
            return {b"status": b"miss"}
        return await self._send_vector_lookup("SEMCACHE.GET", miss, *flags, "WITHINFO", replica=replica)

    async def _fetch(self, miss: Miss, wait: bool) -> ReplyFields:
        """Repeats FETCH while it replies `busy`. Each WAIT is shorter than the socket timeout."""
        deadline = monotonic() + (self.lease_wait_timeout if wait else 0)
        lease_options = _build_lease_options()
        while True:
            wait_ms = int(min(self._server.timeout / 2, deadline - monotonic()) * 1000)
            wait_options = ("WAIT", wait_ms) if wait_ms > 0 else ("NOWAIT",)
            response = await self._send_vector_lookup("SEMCACHE.FETCH", miss, *lease_options, *wait_options)
            if response[b"status"] != b"busy" or monotonic() >= deadline:
                break
        if response[b"status"] == b"miss":
            miss.lease = self._add_lease(miss.request, response)
        elif response[b"status"] == b"busy":
            miss.reason = "busy"
        else:
            await self._start_refresh_if_assigned(miss.request, response)
        return response

    async def _find_on_disk(self, miss: Miss) -> Answer | Miss:
        if not self._restorer or miss.reason in ("busy", "fault"):
            return miss
        try:
            with miss.lease:
                hit = await self._restore_answer(self._restorer, miss)
        except BaseException:
            await self.release_lease(miss)
            raise
        if hit is None:
            return miss
        await self.release_lease(miss)
        return parse_answer(hit, "disk")

    async def _restore_answer(self, restorer: Restorer, miss: Miss) -> ReplyFields | None:
        request = miss.request
        wider_scopes = list(request.fallback.iterate_unpinned_scopes(request.scope))
        # The module does not fall back for a personal or context-bound question, and neither may this.
        if wider_scopes and (await self._send_lookup("SEMCACHE.EXPLAIN", request))[b"personal"]:
            wider_scopes = []
        for scope in request.scope, *wider_scopes:
            scoped_request = replace(request, scope=scope, fallback=NO_FALLBACK)
            if hit := await restorer.restore_answer(replace(miss, request=scoped_request)):
                return hit
        return None

    async def embed_question(self, miss: Miss) -> None:
        """Sets `miss.vector`, or `miss.reason` for an exact-only question. After a fault it sets neither."""
        await self._embedder.try_embed_question(miss)

    async def _call_model(self, request: Request) -> Reply:
        assert request.generate_answer
        return convert_to_reply(await self._runtime.await_result(request.generate_answer(request.question)))

    async def _generate_and_store(self, miss: Miss) -> Answer:
        try:
            with miss.lease:
                reply = await self._call_model(miss.request)
        except BaseException:
            await self.release_lease(miss)
            raise
        return await self.store_answer(miss, reply)

    async def store_answer(self, miss: Miss, reply: Reply) -> Answer:
        """Ends the lease, and returns the model's answer whether or not it was stored."""
        return await self._writer.store_answer(miss, reply)

    async def release_lease(self, miss: Miss) -> None:
        await self._writer.release_lease(miss)

    async def put_answer(self, request: Request, reply: Reply, pin: bool) -> int | None:
        """Stores an answer that is known to be current. Returns its id, or None if it is declined."""
        miss = Miss(request)
        await self._embedder.embed_question(miss)
        entry_id = await self._writer.put_answer(miss, reply, pin)
        if entry_id and self._restorer:
            await self._restorer.delete_archived_answer(request, entry_id)
        return entry_id

    async def _request_refresh(self, request: Request) -> None:
        """Asks for the refresh lease of a hit. It suppresses its own faults, so that the hit is returned."""
        with self._server.get_breaker(request.key):
            response = await self._send_lookup("SEMCACHE.FETCH", request, *_build_lease_options(), "NOWAIT")
            if response[b"status"] == b"miss":
                await self._server.get_session().keeper.send_release(request.key, response[b"ticket"])
            await self._start_refresh_if_assigned(request, response)

    def _add_lease(self, request: Request, response: ReplyFields) -> Lease:
        return self._server.get_session().keeper.add_lease(request.key, response[b"ticket"])

    async def _start_refresh_if_assigned(self, request: Request, response: ReplyFields) -> None:
        if not response.get(b"refresh"):
            return
        # The new answer replaces the entry in its own scope, even if it is general.
        request = replace(request, question=response[b"question"].decode(), fallback=NO_FALLBACK)
        miss = Miss(request, "refresh", response[b"ticket"], lease=self._add_lease(request, response))
        self._refresh_jobs = [is_running for is_running in self._refresh_jobs if is_running()]
        if request.generate_answer and len(self._refresh_jobs) < MAX_CONCURRENT_REFRESHES:
            self._refresh_jobs.append(self._runtime.spawn_job(self._refresh_entry(miss)))
        else:
            await self.release_lease(miss)

    async def _refresh_entry(self, miss: Miss) -> None:
        try:
            if await self._join_partition(miss):
                await self._generate_and_store(miss)
            else:
                await self.release_lease(miss)
        except Exception as error:
            logger.warning("a refresh failed, and the old answer is served until it expires: %r", error)

    async def close(self) -> None:
        deadline = monotonic() + self.lease_wait_timeout
        while any(is_running() for is_running in self._refresh_jobs) and monotonic() < deadline:
            await self._runtime.sleep(0.01)
        await self.registry.close()
        session = self._server.get_session()
        session.listener.remove_tier(self.local_tier)
        self.local_tier.invalidate_entries()
        await session.hit_reporter.report_hits(self.local_tier)
        await self._server.close()


def _build_lease_options() -> tuple[Argument, ...]:
    """With its own HOLDER, a FETCH that is sent twice does not wait for its own lease."""
    return ("LEASE", LEASE_MS, "HOLDER", os.urandom(16))
