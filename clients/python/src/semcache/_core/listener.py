"""Keeps local tiers consistent with Redis, on one connection to each node.

A subscription can fail with no error, so the listener sends PING through it. Redis replies in order, so a
pong proves that every invalidation before its ping has arrived. Local copies are valid for 100 ms from then.
"""

import contextlib
import threading
from time import monotonic
from typing import Any

from redis.exceptions import ResponseError

from .circuit_breaker import RETRY_INTERVAL_SECONDS, logger
from .keyspace import CHANNEL_PREFIX, Channel
from .local_tier import LocalTier, Validity
from .node import Node
from .pools import PoolFactory
from .runtime import Runtime

VALIDITY_SECONDS = 0.1
PING_INTERVAL_SECONDS = 0.03
# Longer than the maximum age of a local copy.
IDLE_TIMEOUT_SECONDS = 30.0


class InvalidationListener:
    """The subscriptions of one session."""

    def __init__(self, runtime: Runtime, pools: PoolFactory, timeout: float) -> None:
        self._runtime = runtime
        self._pools = pools
        self._timeout = timeout
        self._subscriptions: dict[Node, _Subscription] = {}
        self._lock = threading.Lock()

    def watch_channel(self, node: Node, channel: Channel, tier: LocalTier) -> Validity | None:
        """Returns None until `tier` receives the channel's messages from `node`. Call it on each hot hit."""
        with self._lock:
            subscription = self._subscriptions.get(node)
            if not subscription or not (subscription.is_running() or monotonic() < subscription.retry_at):
                pubsub = self._pools.package.client.PubSub(node.pool)
                subscription = _Subscription(self._runtime, pubsub, self._timeout, channel, tier)
                self._subscriptions[node] = subscription
        return subscription.watch_channel(channel, tier)

    def remove_tier(self, tier: LocalTier) -> None:
        for subscription in self._subscriptions.copy().values():
            subscription.remove_tier(tier)

    async def close(self) -> None:
        for subscription in self._subscriptions.copy().values():
            await subscription.stop()


class _Subscription:
    """A background job for one node. It ends at its first fault, or when no tier uses it."""

    def __init__(
        self, runtime: Runtime, pubsub: Any, timeout: float, channel: Channel, tier: LocalTier
    ) -> None:
        self.retry_at = 0.0
        self._runtime = runtime
        self._pubsub = pubsub
        self._timeout = timeout
        self._validity = Validity()
        self._lock = threading.Lock()
        self._used_at = {(channel, tier): monotonic()}
        """The time of the last hot hit of each tier."""
        self._tiers: dict[Channel, set[LocalTier]] = {}
        """The tiers that receive messages, for each channel that has been requested from Redis."""
        self._denied_channels: set[Channel] = set()
        self._is_stopping = False
        self.is_running = runtime.spawn_job(self._run_job())

    def watch_channel(self, channel: Channel, tier: LocalTier) -> Validity | None:
        with self._lock:
            self._used_at[channel, tier] = monotonic()
        return self._validity if tier in self._tiers.get(channel, ()) else None

    def remove_tier(self, tier: LocalTier) -> None:
        with self._lock:
            self._used_at = {pair: time for pair, time in self._used_at.items() if pair[1] is not tier}

    async def stop(self) -> None:
        self._is_stopping = True
        while self.is_running():
            await self._runtime.sleep(PING_INTERVAL_SECONDS / 3)

    async def _run_job(self) -> None:
        try:
            while not self._is_stopping and await self._update_channels():
                ping_at = monotonic()
                await self._ping_server()
                self._validity.deadline = ping_at + VALIDITY_SECONDS
                # No ping is outstanding, so this applies messages until the next one is due.
                await self._read_until_pong(ping_at + PING_INTERVAL_SECONDS)
        except Exception as error:
            self.retry_at = monotonic() + RETRY_INTERVAL_SECONDS
            logger.warning("the local tier was cleared, as its subscription failed: %r", error)
        finally:
            self._validity.deadline = 0.0
            tiers_by_channel, self._tiers = self._tiers, {}
            for tier in set().union(*tiers_by_channel.values()):
                tier.invalidate_entries()
            with contextlib.suppress(Exception):
                close = getattr(self._pubsub, "aclose", None) or self._pubsub.close
                await self._runtime.await_result(close())

    async def _update_channels(self) -> bool:
        """Subscribes and unsubscribes for the tiers that were used recently. Returns False if none was."""
        requested_tiers: dict[Channel, set[LocalTier]] = {}
        with self._lock:
            min_time = monotonic() - IDLE_TIMEOUT_SECONDS
            self._used_at = {pair: time for pair, time in self._used_at.items() if time > min_time}
            for channel, tier in self._used_at:
                requested_tiers.setdefault(channel, set()).add(tier)
        for channel, tiers in requested_tiers.items():
            if channel in self._denied_channels or not (
                channel in self._tiers or await self._subscribe(channel)
            ):
                continue
            # A new tier's version changes first, which discards the hits that it read before now.
            for tier in tiers - self._tiers[channel]:
                tier.invalidate_entries(ids=())
            previous_tiers, self._tiers[channel] = self._tiers[channel], tiers
            for tier in previous_tiers - tiers:
                tier.invalidate_entries()
        if self._tiers.keys() & requested_tiers.keys():
            for channel in self._tiers.keys() - requested_tiers.keys():
                for tier in self._tiers.pop(channel):
                    tier.invalidate_entries()
                unsubscribe = self._pubsub.punsubscribe if channel.is_pattern else self._pubsub.unsubscribe
                await self._runtime.await_result(unsubscribe(channel.name))
            return True
        if requested_tiers:
            self.retry_at = monotonic() + IDLE_TIMEOUT_SECONDS
        return False

    async def _subscribe(self, channel: Channel) -> bool:
        subscribe = self._pubsub.psubscribe if channel.is_pattern else self._pubsub.subscribe
        await self._runtime.await_result(subscribe(channel.name))
        try:
            await self._ping_server()
        except ResponseError as error:
            # An ACL that denies one cache's channel must not disable the local tiers of the others.
            logger.warning("there is no local tier for %r: %s", channel.name, error)
            self._denied_channels.add(channel)
            if self._tiers:
                await self._await_pong()
            return False
        self._tiers[channel] = set()
        return True

    async def _ping_server(self) -> None:
        await self._runtime.await_result(self._pubsub.execute_command("PING", "semcache"))
        await self._await_pong()

    async def _await_pong(self) -> None:
        if not await self._read_until_pong(monotonic() + self._timeout):
            raise TimeoutError(f"no reply to PING within {self._timeout} s")

    async def _read_until_pong(self, deadline: float) -> bool:
        """Applies messages. Returns True at a pong, or False at `deadline`."""
        while True:
            timeout = max(deadline - monotonic(), 0.0)
            message = await self._runtime.await_result(self._pubsub.get_message(timeout=timeout))
            if message is None:
                if not timeout:
                    return False
            elif message["type"] == "pong":
                return True
            elif message["type"] in ("message", "pmessage"):
                self._apply_message(message)
            elif message["type"] in ("subscribe", "psubscribe"):
                # For a channel that has tiers, redis-py has reconnected, and messages may be lost.
                for tier in self._tiers.get(Channel(message["channel"], message["type"] == "psubscribe"), ()):
                    tier.invalidate_entries()

    def _apply_message(self, message: dict[str, Any]) -> None:
        """Anything but `ids ...` drops every copy from the message's key."""
        kind, *ids = message["data"].split(b" ")
        selected_ids = set(map(int, ids)) if kind == b"ids" and all(map(bytes.isdigit, ids)) else None
        key = message["channel"].decode(errors="replace").removeprefix(CHANNEL_PREFIX)
        channel = Channel(message["pattern"] or message["channel"], message["pattern"] is not None)
        for tier in self._tiers.get(channel, ()):
            tier.invalidate_entries(key, selected_ids)
