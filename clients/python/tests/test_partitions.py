import asyncio
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import openai
import pytest
import redis

from semcache import AsyncCache, Cache, PartitionError
from semcache._core import registry
from semcache._core.protocol import decode_map
from semcache._core.runtime import run_sync
from semcache.disk import Archiver
from semcache.openai import CachedOpenAI
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss, generate_question
from temporary_servers import begin_slot_migration, finish_slot_migration, run_redis_cluster, wait_until

PARTITION_IDS = json.loads((Path(__file__).parents[3] / "tests/vectors/partitions.json").read_bytes())[
    "partition_ids"
]
OPTIONS = {"partition_by": "tenant", "embedder": embed_text, "timeout": 10, "embed_timeout": 10}
TENANTS = [f"t{number}" for number in range(12)]


@pytest.fixture
def open_cache(cluster, key):
    """Each call opens another client of one partitioned cache."""
    caches = []

    def open_client(**options):
        caches.append(Cache(key, cluster[0].url, cluster=True, **OPTIONS | options))
        return caches[-1]

    yield open_client
    for cache in caches:
        cache.close()


@pytest.fixture
def cache(open_cache):
    return open_cache()


@pytest.fixture
def cluster_client(cluster):
    with redis.RedisCluster.from_url(cluster[0].url) as client:
        yield client


def store_answers(cache, **options):
    for tenant in TENANTS:
        assert cache.ask(QUESTION, MockModel(tenant), scope={"tenant": tenant}, **options).id


def list_answers(cache, question=QUESTION):
    answers = [cache.get(question, scope={"tenant": tenant}) for tenant in TENANTS]
    return [answer.text for answer in answers if answer]


def fetch_entry_limit(cache, tenant):
    """Unlike `config`, it does not join the partition."""
    return decode_map(cache._execute_command("SEMCACHE.CONFIG", f"{cache.key}:{tenant}"))["max-entries"]


def test_tenants_get_their_own_keys_on_every_node(cache, cluster_client):
    store_answers(cache)
    assert list_answers(cache, PARAPHRASE) == TENANTS
    assert len({cluster_client.get_node_from_key(f"{cache.key}:{tenant}").name for tenant in TENANTS}) == 3
    assert cache.list_partitions() == sorted(TENANTS)
    info = cache.info()
    assert (info["entries"], info["partitions"], info["hit-rate"]) == (12, 12, 0.5)
    assert cache.info(partition="t1")["entries"] == len(cache.command("SCAN", 0, partition="t1")[1]) == 1
    assert sum(map(len, cache.scan())) == 12
    assert [entry[b"answer"] for page in cache.scan(partition="t2") for entry in page] == [b"t2"]


@pytest.mark.parametrize(
    ("tenant", "partition_id"),
    [
        (42.0, "42"),
        (b"\xff\0*", "%FF%00%2A"),
        *((case["value"], case.get("encoded", case["value"])) for case in PARTITION_IDS),
    ],
)
def test_partition_id_is_escaped(cache, cluster_client, tenant, partition_id):
    cache.put(QUESTION, "cached", scope={"model": "tenant", "tenant": tenant}, user="tenant", tags="promo")
    assert cluster_client.exists(f"{cache.key}:{partition_id}")
    assert cache.invalidate(tags="promo") == 1


def test_missing_tenant_is_an_error(cache):
    for scope in None, {"tenant": None}, {"tenant": ""}:
        for method, arguments in (cache.ask, [fail_on_miss]), (cache.get, []), (cache.put, ["answer"]):
            with pytest.raises(ValueError, match="tenant"):
                method(QUESTION, *arguments, scope=scope)
    with pytest.raises(ValueError, match="tenant"):
        cache.invalidate(ids=[1])
    with pytest.raises(ValueError, match="partition"):
        cache.command("TOP")
    assert cache.ask(QUESTION, MockModel(), mode="bypass").reason == "bypass"


@pytest.mark.parametrize(("name", "pair"), [("{faq}", "tenant"), ("faq:", "tenant"), ("faq", "user")])
def test_invalid_name_or_pair_is_rejected(name, pair):
    with pytest.raises(ValueError, match="partition"):
        Cache(name, partition_by=pair)


@pytest.mark.parametrize("selector", [{"tags": "promo"}, {"question": PARAPHRASE}, None], ids=str)
def test_invalidation_reaches_one_partition_or_all(cache, open_cache, selector):
    store_answers(cache, tags="promo")
    other = open_cache()
    assert (
        other.invalidate(**selector, scope={"tenant": "t0"}) if selector else other.clear(partition="t0")
    ) == 1
    assert list_answers(cache) == TENANTS[1:]
    assert (other.invalidate(**selector) if selector else other.clear()) == 11
    assert list_answers(cache) == []


@pytest.mark.parametrize("mode", ["normal", "shadow", "refresh"])
def test_invalidation_reaches_the_first_answer_of_a_partition(cache, open_cache, mode):
    def call_model(question):
        open_cache().invalidate(tags="promo")
        return "stale"

    assert cache.ask(QUESTION, call_model, scope={"tenant": "new"}, tags="promo", mode=mode).id is None
    assert cache.ask(QUESTION, MockModel(), scope={"tenant": "new"}, tags="promo", mode=mode).id


def test_settings_reach_existing_and_later_partitions(cache, open_cache):
    store_answers(cache)
    open_cache().config(partition="t0", max_entries=9)
    assert open_cache().config(max_entries=5, ttl=77)["max-entries"] == "5"
    with pytest.raises(redis.ResponseError, match="max-entries"):
        cache.config(max_entries="many")
    cache.ask(QUESTION, MockModel(), scope={"tenant": "later"})

    get_limit = partial(fetch_entry_limit, cache)
    assert list(map(get_limit, ["t0", "t1", "later"])) == ["9", "5", "5"]
    assert cache.config(partition="t0", max_entries="default")["max-entries"] == "5"
    cache.config(max_entries="default")
    assert list(map(get_limit, ["t0", "t1", "later"])) == ["0"] * 3


def test_join_does_not_undo_a_concurrent_change_of_settings(cache, open_cache, monkeypatch):
    cache.config(max_entries=5)
    settings = cache._pipeline.registry.settings
    fetch_settings = settings.fetch_settings

    async def fetch_outdated_settings(keys):
        monkeypatch.undo()
        outdated_settings = await fetch_settings(keys)
        open_cache().config(max_entries=6)
        return outdated_settings

    monkeypatch.setattr(settings, "fetch_settings", fetch_outdated_settings)
    cache.put(QUESTION, "cached", scope={"tenant": "a"})
    assert cache.config(partition="a")["max-entries"] == "6"


def test_flood_evicts_nothing_of_another_tenant(cache):
    cache.config(max_entries=10)
    store_answers(cache)
    for number in range(50):
        cache.put(generate_question(number), "flood", scope={"tenant": "noisy"})
    assert (list_answers(cache), cache.info()["evicted"]) == (TENANTS, 40)


def test_pruning_removes_only_idle_empty_partitions(cache, cluster_client, disk):
    cache.config(max_entries=5, cold_below=100)
    cache.put(QUESTION, "archived", scope={"tenant": "archived"})
    Archiver(cache, disk).move_cold_entries()
    store_answers(cache)
    for tenant in TENANTS[:2]:
        cache.clear(partition=tenant)
    registry_key = f"{cache.key}::partitions"
    cluster_client.zadd(registry_key, dict.fromkeys(TENANTS[1:], 1))
    run_sync(cache._pipeline.registry.prune_partitions())
    assert set(cache.list_partitions()) == {*TENANTS, "archived"} - {"t1"}
    assert cluster_client.zcount(registry_key, 0, 1) == 0
    assert [fetch_entry_limit(cache, tenant) for tenant in ("t1", "t2")] == ["0", "5"]


def test_answer_is_not_stored_long_after_its_join(cache, monkeypatch, caplog):
    monkeypatch.setattr(registry, "MAX_GENERATION_SECONDS", 1e-9)
    assert cache.ask(QUESTION, MockModel(), scope={"tenant": "a"}).id is None
    assert (cache.info()["leases"], "may have been pruned" in caplog.text) == (0, True)


def test_failed_join_serves_hits_and_stores_nothing(cache, open_cache, cluster_client):
    store_answers(cache)
    cluster_client.set(f"{cache.key}::partitions", "not a sorted set")
    other = open_cache()
    assert other.ask(PARAPHRASE, fail_on_miss, scope={"tenant": "t0"}).layer == "semantic"
    answer = other.ask(generate_question(1), MockModel(), scope={"tenant": "t0"})
    assert (answer.id, answer.reason) == (None, "fault")
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        other.invalidate(tags="promo")


def test_local_tier_and_leases_use_bounded_threads_and_subscriptions(cache, open_cache, cluster):
    cache.config(hot_above=0)
    store_answers(cache, tags="promo")
    wait_until(
        lambda: all(cache.get(QUESTION, scope={"tenant": tenant}).layer == "local" for tenant in TENANTS)
    )
    clients = [redis.Redis.from_url(node.url) for node in cluster]
    assert [(client.pubsub_numpat(), client.pubsub_channels()) for client in clients] == [(1, [])] * 3
    open_cache().invalidate(tags="promo", scope={"tenant": "t0"})
    wait_until(lambda: list_answers(cache) == TENANTS[1:])

    def count_renewals():
        statistics = [client.info("commandstats") for client in clients]
        return sum(item.get("cmdstat_semcache.renew", {}).get("calls", 0) for item in statistics)

    barrier = threading.Barrier(len(TENANTS) + 1, timeout=60)
    with ThreadPoolExecutor(len(TENANTS)) as pool:
        for tenant in TENANTS:
            pool.submit(
                cache.ask, generate_question(1), lambda _: str(barrier.wait()), scope={"tenant": tenant}
            )
        wait_until(lambda: barrier.n_waiting == len(TENANTS))
        # Seven rounds take longer than a lease lasts.
        expected_count = count_renewals() + 7 * len(TENANTS)
        wait_until(lambda: count_renewals() >= expected_count)
        lease_count = cache.info()["leases"]
        barrier.wait()
    assert lease_count == len(TENANTS)
    assert cache.info()["hits-touched"] >= len(TENANTS)


async def test_async_cache_shares_the_partitions(cache, cluster):
    store_answers(cache, tags="promo")
    async with AsyncCache(cache.key, cluster[1].url, cluster=True, **OPTIONS) as other:
        await other.config(hot_above=0)
        assert (await other.ask(QUESTION, MockModel().call_async, scope={"tenant": "new"}, tags="promo")).id
        while (await other.get(QUESTION, scope={"tenant": "t3"})).layer != "local":
            await asyncio.sleep(0.01)
        assert (len(await other.list_partitions()), await other.invalidate(tags="promo")) == (13, 13)
        assert await other.get(QUESTION, scope={"tenant": "t3"}) is None


def test_responses_transcripts_stay_in_their_partition(cache, cluster_client, api):
    with CachedOpenAI(openai.OpenAI(**api.options), cache) as client:
        request = {"model": "good", "input": QUESTION, "semcache": {"scope": {"tenant": "a"}}}
        _, hit = (client.responses.create(**request) for _ in range(2))
        assert cluster_client.exists(f"{cache.key}:a:responses")
        client.responses.create(**request, previous_response_id=hit.id)
        assert "previous_response_id" not in api.requests[-1]
        with pytest.raises(ValueError, match="tenant"):
            client.responses.create(model="good", input=QUESTION)
        assert client.responses.create(model="good", input=QUESTION, semcache=False)


def test_operations_follow_a_slot_migration():
    with run_redis_cluster() as nodes, Cache("faq", nodes[0].url, cluster=True, **OPTIONS) as cache:
        store_answers(cache, tags="promo")
        keys = ["faq::partitions", "faq::settings", "faq:t0", "faq:t1", "faq:new"]
        migrations = [begin_slot_migration(nodes, key) for key in keys]
        for step_number in range(2):
            cache.config(max_entries=5 + step_number)
            assert cache.config(partition="new")["max-entries"] == str(5 + step_number)
            assert (list_answers(cache), cache.invalidate(tags="promo")) == (TENANTS, 12)
            store_answers(cache, tags="promo")
            while migrations:
                finish_slot_migration(nodes, migrations.pop())


def test_failed_node_is_an_error_and_does_not_affect_the_others():
    options = OPTIONS | {"cluster": True, "local_size": 0}
    with run_redis_cluster() as nodes, Cache("faq", nodes[0].url, **options) as cache:
        store_answers(cache, tags="promo")
        router = cache._server.get_session().router
        used_ports = {router.get_node(key).address[1] for key in ("faq::partitions", "faq::template")}
        failed_node = next(node for node in nodes if node.port not in used_ports)
        failed_keys = {
            f"faq:{tenant}"
            for tenant in TENANTS
            if router.get_node(f"faq:{tenant}").address[1] == failed_node.port
        }
        failed_node.process.send_signal(signal.SIGKILL)
        failed_node.process.wait()
        assert len(list_answers(cache)) == len(TENANTS) - len(failed_keys)
        with pytest.raises(PartitionError, match=f"{len(failed_keys)} partitions failed") as raised:
            cache.invalidate(tags="promo")
        assert (raised.value.errors.keys(), list_answers(cache)) == (failed_keys, [])
        with pytest.raises(redis.RedisError):
            cache.config(max_entries=5)
