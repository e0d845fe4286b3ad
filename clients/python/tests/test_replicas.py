"""Reads from replicas, confirmed invalidations and failovers."""

import asyncio
import signal
import time

import pytest
import redis
from redis.sentinel import Sentinel

from semcache import AsyncCache, Cache, ReplicationError
from semcache._core import replicas
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss
from temporary_servers import (
    FAST_SYNC_OPTIONS,
    run_redis_cluster,
    run_redis_server,
    run_sentinel,
    wait_for_replicas,
    wait_until,
)

OPTIONS = {"embedder": embed_text, "embed_timeout": 10, "read_from_replicas": True}


@pytest.fixture
def nodes():
    with (
        run_redis_server(*FAST_SYNC_OPTIONS) as primary,
        run_redis_server("--replicaof", "127.0.0.1", primary.port) as replica,
    ):
        wait_for_replicas(primary)
        yield primary, replica


def count_lookups(node):
    with redis.Redis.from_url(node.url) as client:
        return client.info("commandstats").get("cmdstat_semcache.get", {}).get("calls", 0)


def wait_for_replica_read(cache, replica):
    lookup_count = count_lookups(replica)
    wait_until(lambda: cache.ask(QUESTION, fail_on_miss) and count_lookups(replica) > lookup_count)


@pytest.mark.parametrize("kind", ["url", "sentinel"])
def test_replica_hits_are_reported_to_the_primary(nodes, kind):
    primary, replica = nodes
    with run_sentinel(primary) as sentinel:
        source = primary.url if kind == "url" else Sentinel([("127.0.0.1", sentinel.port)]).master_for("main")
        with Cache("faq", source, timeout=10, local_size=0, **OPTIONS) as cache:
            cache.put(QUESTION, "old", tags="promo")
            cache.invalidate(tags="unrelated")
            wait_for_replica_read(cache, replica)
            wait_until(lambda: cache.info()["hits-touched"] == count_lookups(replica))
            assert {cache.ask(PARAPHRASE, fail_on_miss).text for _ in range(4)} == {"old"}
            cache.invalidate(tags="promo")
            assert [cache.get(QUESTION) for _ in range(4)] == [None] * 4
            assert cache.ask(QUESTION, MockModel("new")).id


async def test_local_copy_from_a_replica_is_invalidated(nodes):
    primary, replica = nodes
    async with AsyncCache("faq", primary.url, timeout=10, **OPTIONS) as cache:
        await cache.put(QUESTION, "old")
        while not count_lookups(replica) or (await cache.get(QUESTION)).layer != "local":
            await cache.get(PARAPHRASE, threshold=time.monotonic() % 0.5)
            await asyncio.sleep(0.01)
        with Cache("faq", primary.url, timeout=10, **OPTIONS) as other:
            other.clear()
        await asyncio.sleep(0.1)
        assert await cache.get(QUESTION) is None


def test_detached_replica_is_not_read_after_the_maximum_lag(nodes):
    primary, replica = nodes
    with Cache("faq", primary.url, timeout=10, **OPTIONS) as cache:
        cache.put(QUESTION, "old")
        cache.invalidate(tags="unrelated")
        cache.config(hot_above=100)
        wait_for_replica_read(cache, replica)
        cache.config(hot_above=0)
        wait_until(lambda: cache.ask(QUESTION, fail_on_miss).layer == "local")
        redis.Redis.from_url(replica.url).replicaof("NO", "ONE")
        cache.put(QUESTION, "new")
        deadline = time.monotonic() + replicas.MAX_LAG_SECONDS
        while time.monotonic() < deadline:
            cache.get(QUESTION)
            time.sleep(0.01)
        assert {cache.get(QUESTION).text for _ in range(10)} == {"new"}


def test_unconfirmed_invalidation_is_an_error(nodes):
    primary, replica = nodes
    with Cache("faq", primary.url, partition_by="tenant", timeout=2) as cache:
        cache.put(QUESTION, "old", scope={"tenant": "a"})
        replica.process.send_signal(signal.SIGSTOP)
        with pytest.raises(ReplicationError, match="0 of 1 replicas"):
            cache.clear()


def test_killed_replica_costs_no_hit(nodes):
    primary, replica = nodes
    with Cache("faq", primary.url, timeout=10, local_size=0, **OPTIONS) as cache:
        cache.put(QUESTION, "cached")
        wait_for_replica_read(cache, replica)
        replica.process.kill()
        assert {cache.ask(QUESTION, fail_on_miss).layer for _ in range(4)} == {"exact"}


def test_partitions_and_invalidations_survive_a_failover():
    tenants = [{"tenant": number} for number in range(12)]
    with run_redis_cluster(has_replicas=True) as nodes:
        cache = Cache("faq", nodes[0].url, cluster=True, partition_by="tenant", timeout=10, local_size=0)
        with cache:
            for scope in tenants:
                cache.put(QUESTION, "old", scope=scope, tags="first")
                cache.put(PARAPHRASE, "old", scope=scope, tags="second")
            assert cache.invalidate(tags="first") == 12
            port = cache._server.get_session().router.get_node("faq::partitions").address[1]
            index = [node.port for node in nodes].index(port)
            nodes[index].process.kill()
            redis.Redis.from_url(nodes[index + 3].url).execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
            wait_until(lambda: all(cache.get(PARAPHRASE, scope=scope) for scope in tenants))
            assert not any(cache.get(QUESTION, scope=scope) for scope in tenants)
            assert cache.invalidate(tags="second") == 12
