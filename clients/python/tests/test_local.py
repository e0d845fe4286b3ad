import signal
import time

from semcache import Cache
from semcache._core.local_tier import LocalTier, Validity
from semcache._core.request import Request
from support import QUESTION, MockModel, fail_on_miss, generate_question
from temporary_servers import run_redis_server, wait_until


def load_into_local_tier(cache, question=QUESTION, **options):
    cache.put(question, "old", **options)
    wait_until(lambda: cache.ask(question, fail_on_miss).layer == "local")


def test_local_tier_applies_invalidation_within_100_ms(cache, redis_client):
    for _ in range(3):
        load_into_local_tier(cache, tags="promo")
        redis_client.execute_command("SEMCACHE.INVALIDATE", cache.key, "TAG", "promo")
        # This holds on a slow machine too: without a later pong, the local tier serves nothing.
        time.sleep(0.1)
        assert cache.get(QUESTION) is None


def test_local_tier_applies_own_invalidation_immediately(cache):
    load_into_local_tier(cache, tags="promo")
    cache.invalidate(tags="promo")
    assert cache.get(QUESTION) is None


def test_local_entry_expires_with_redis_entry(cache):
    cache.config(ttl_jitter=0, refresh_ahead=0, hot_above=0)
    load_into_local_tier(cache, ttl=2)
    wait_until(lambda: cache.info()["entries"] == 0)
    assert cache.get(QUESTION) is None


def test_hot_entry_is_refreshed_before_expiry(cache):
    cache.config(ttl=2, ttl_jitter=0, refresh_ahead=0.8)
    model, layers = MockModel(), []
    wait_until(lambda: layers.append(cache.ask(QUESTION, model).layer) or len(model.questions) == 6)
    assert (layers.count("model"), "local" in layers) == (1, True)


def test_local_tier_clears_on_disconnect_or_unknown_message(cache, redis_client):
    for command in (["CLIENT", "KILL", "TYPE", "pubsub"], ["PUBLISH", f"__semcache__:{cache.key}", "news"]):
        load_into_local_tier(cache)
        assert redis_client.execute_command(*command) == 1
        wait_until(lambda: len(cache._pipeline.local_tier) == 0, timeout=5)


def test_local_tier_stops_serving_when_server_is_unresponsive():
    with run_redis_server() as server, Cache("faq", server.url, timeout=0.5) as cache:
        load_into_local_tier(cache)
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(0.15)
        assert cache.ask(QUESTION, MockModel("new")).text == "new"


def test_local_tier_respects_capacity_and_reports_every_hit(cache, server):
    cache.config(hot_above=0)
    for number in range(6):
        cache.put(generate_question(number), "old")
    with Cache(cache.key, server.url, local_size=3, timeout=10) as small_cache:
        for number in range(6):
            wait_until(
                lambda number=number: (
                    small_cache.ask(generate_question(number), fail_on_miss).layer == "local"
                )
            )
        extra_hit_count = sum(
            small_cache.ask(generate_question(5), fail_on_miss).layer == "local" for _ in range(100)
        )
        assert len(small_cache._pipeline.local_tier) == 3
    assert cache.info()["hits-touched"] == 6 + extra_hit_count


def test_local_tier_discards_hit_read_before_invalidation():
    hit = {b"answer": b"a", b"question": b"q", b"id": 1, b"score": 1, b"pttl": -1, b"refresh-in": -1}
    local, request, validity = LocalTier(10), Request("faq", "q", ()), Validity(float("inf"))
    version = local.version
    local.invalidate_entries("faq", {1})
    local.add_hit(request, hit, validity, version, time.monotonic())
    assert local.get_answer("q", (), None) is None
    local.add_hit(request, hit, validity, local.version, time.monotonic())
    assert local.get_answer("q", (), None).id == 1
