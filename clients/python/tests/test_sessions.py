"""Caches of one server share their connections and background jobs."""

import asyncio
import threading
from contextlib import ExitStack

import pytest
import redis

from semcache import AsyncCache, Cache
from support import QUESTION, MockModel, fail_on_miss
from temporary_servers import run_redis_server, wait_until


@pytest.fixture
def server():
    with run_redis_server("--semcache.hot-above", 0) as server:
        yield server


def wait_for_local_hit(cache):
    wait_until(lambda: cache.ask(QUESTION, MockModel()).layer == "local")


def test_fifty_caches_share_threads_and_connections(server, redis_client):
    thread_count = threading.active_count()
    with ExitStack() as stack:
        caches = [stack.enter_context(Cache(f"faq:{number}", server.url, timeout=10)) for number in range(50)]
        for cache in caches:
            wait_for_local_hit(cache)
        assert threading.active_count() - thread_count <= 4
        assert len(redis_client.client_list()) <= 5
        redis_client.execute_command("SEMCACHE.INVALIDATE", "faq:7", "ALL")
        wait_until(lambda: caches[7].get(QUESTION) is None)
        caches[0].close()
        wait_until(lambda: len(redis_client.pubsub_channels()) == 49)
        wait_for_local_hit(caches[1])
    wait_until(lambda: threading.active_count() <= thread_count and len(redis_client.client_list()) == 1)


def test_denied_channel_does_not_disable_the_local_tier_of_another_cache(server, redis_client, caplog):
    redis_client.execute_command("ACL", "SETUSER", "default", "resetchannels", "&__semcache__:allowed")
    with (
        Cache("allowed", server.url, timeout=10) as allowed,
        Cache("denied", server.url, timeout=10) as denied,
    ):
        wait_for_local_hit(allowed)
        wait_until(lambda: denied.ask(QUESTION, MockModel()) and "no local tier" in caplog.text)
        wait_for_local_hit(allowed)
        assert denied.ask(QUESTION, fail_on_miss).layer == "exact"
    assert "subscription failed" not in caplog.text


def test_async_caches_share_connections_only_within_a_loop(server):
    async def count_connections():
        caches = [AsyncCache(f"faq:{number}", server.url, timeout=10, local_size=0) for number in range(20)]
        for cache in caches:
            assert await cache.put(QUESTION, "cached")
        await asyncio.to_thread(barrier.wait)
        with redis.Redis.from_url(server.url) as client:
            counts.append(sum(entry["cmd"] == "semcache.put" for entry in client.client_list()))
        await asyncio.to_thread(barrier.wait)
        for cache in caches:
            await cache.aclose()

    barrier, counts = threading.Barrier(2, timeout=60), []
    thread = threading.Thread(target=asyncio.run, args=(count_connections(),))
    thread.start()
    asyncio.run(count_connections())
    thread.join()
    assert counts == [2, 2]
