"""Stores answers, and ends the leases of those that are not stored."""

from collections.abc import Sequence
from functools import partial
from time import monotonic

from redis.exceptions import ResponseError

from ..answer import Answer, Reply
from .circuit_breaker import is_outage, logger
from .fallback import drop_pairs
from .local_tier import LocalTier
from .protocol import Argument, ReplyFields, parse_map
from .registry import PartitionRegistry
from .request import Lifetime, Miss
from .session import ServerHandle
from .vectors import MISMATCH_REASON, QuestionEmbedder, is_embedder_mismatch

# With `MAX_PENDING_WRITES`, this bounds the memory that an outage can hold.
MAX_RETRIED_ANSWER_BYTES = 128 << 10


class AnswerWriter:
    """`store_answer` and `release_lease` log faults, and repeat their command after a short outage."""

    def __init__(
        self,
        server: ServerHandle,
        registry: PartitionRegistry,
        embedder: QuestionEmbedder,
        local_tier: LocalTier,
        default_ttl: Lifetime,
    ) -> None:
        self._server = server
        self._registry = registry
        self._embedder = embedder
        self._local_tier = local_tier
        self._default_ttl = default_ttl

    async def store_answer(self, miss: Miss, reply: Reply) -> Answer:
        """Ends the lease, and returns the model's answer whether or not it was stored."""
        entry_id, group = None, None
        try:
            group = miss.request.get_group(reply)
            if reply.store and miss.ticket is not None:
                options = miss.request.build_put_arguments(reply, self._default_ttl)
                entry_id = await self._send_or_defer(miss, reply, options)
        except Exception as error:
            logger.warning("an answer was not stored: %s %s", type(error).__name__, error)
        finally:
            await self.release_lease(miss)
        return Answer(
            reply.data, "model", miss.request.question, None, entry_id, miss.reason, group, miss.shadow
        )

    async def release_lease(self, miss: Miss) -> None:
        """Does nothing if the lease has ended."""
        key, keeper = miss.lease.key, self._server.get_session().keeper
        if not (ticket := keeper.remove_lease(miss.lease)):
            return
        is_released, breaker = False, self._server.get_breaker(key)
        try:
            if breaker.allows_request():
                with breaker:
                    await keeper.send_release(key, ticket)
                    is_released = True
        finally:
            if not is_released:
                keeper.retry_write(key, partial(keeper.send_release, key, ticket))

    async def put_answer(self, miss: Miss, reply: Reply, pin: bool) -> int | None:
        """Stores an answer that is known to be current, and raises any fault."""
        options = miss.request.build_put_arguments(reply, self._default_ttl)
        entry_id = await self._send_puts(miss, reply, [*options, "TICKET", "now", *["PIN"] * pin], True)
        self._local_tier.invalidate_entries(miss.request.key)
        return entry_id

    async def _send_or_defer(self, miss: Miss, reply: Reply, options: Sequence[Argument]) -> int | None:
        if miss.ticket:
            options = [*options, "TICKET", miss.ticket]
        write = partial(self._send_generated_answer, miss, reply, options)
        key, keeper = miss.request.key, self._server.get_session().keeper
        if (breaker := self._server.get_breaker(key)).allows_request():
            try:
                entry_id = await write()
            except Exception as error:
                if not is_outage(error):
                    raise
                breaker.record_error(error)
            else:
                # A PUT ends the lease even if it is declined.
                keeper.remove_lease(miss.lease)
                return entry_id
        # The ticket makes a repeated PUT safe: it is declined after a newer answer or an invalidation.
        if miss.ticket and len(reply.data) <= MAX_RETRIED_ANSWER_BYTES:
            keeper.remove_lease(miss.lease)
            keeper.retry_write(key, write)
        return None

    async def _send_generated_answer(
        self, miss: Miss, reply: Reply, options: Sequence[Argument]
    ) -> int | None:
        is_forced = miss.request.mode == "refresh"
        try:
            entry_id = await self._send_puts(miss, reply, options, is_forced)
        except ResponseError as error:
            if not is_embedder_mismatch(error):
                raise
            drop_mismatched_vector(miss, error)
            entry_id = await self._send_puts(miss, reply, options, is_forced)
        if is_forced:
            # The Pub/Sub message can arrive after this caller's next lookup.
            self._local_tier.invalidate_entries(miss.request.key)
        return entry_id

    async def _send_puts(
        self, miss: Miss, reply: Reply, options: Sequence[Argument], may_replace: bool
    ) -> int | None:
        """With `may_replace`, the full scope can have an older answer, which would hide a shared one."""
        request = miss.request
        if monotonic() > (miss.store_deadline or await self._registry.join_partition(request.key)):
            logger.warning("an answer was not stored, as its partition may have been pruned since the lookup")
            await self.release_lease(miss)
            return None
        if reply.general and request.fallback.private_names:
            # Never with SHARED, so that the module's personal check decides.
            shared_scope = drop_pairs(request.scope, request.fallback.private_names)
            response = await self._send_put(miss, reply, [*shared_scope, *options])
            if response.get(b"reason") != b"personal" and not may_replace:
                return response.get(b"id")
        response = await self._send_put(miss, reply, [*request.scope, *options, *["SHARED"] * request.shared])
        return response.get(b"id")

    async def _send_put(self, miss: Miss, reply: Reply, options: Sequence[Argument]) -> ReplyFields:
        arguments = (miss.request.question, reply.data, *self._embedder.build_arguments(miss), *options)
        return parse_map(
            await self._server.execute_command("SEMCACHE.PUT", miss.request.key, *arguments, "WITHINFO")
        )


def drop_mismatched_vector(miss: Miss, error: Exception) -> None:
    """Makes the question exact-only."""
    logger.error(
        "the embedder differs from the cache's, so there are no semantic hits (%s): "
        "use another key, or call clear() with the new embedder",
        error,
    )
    miss.vector, miss.reason = None, MISMATCH_REASON
