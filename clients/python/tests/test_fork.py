import asyncio
import gc
import multiprocessing

import pytest
import redis
import redis.asyncio

from semcache import AsyncCache, Cache, OnnxEmbedder, OpenAIEmbedder, SentenceTransformerEmbedder
from semcache.disk import Archiver
from support import QUESTION, MockModel, embed_text, fail_on_miss, generate_question
from temporary_servers import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def run_in_children(function, arguments=(None,)):
    """The exit code of one forked process per argument."""
    processes = [
        multiprocessing.get_context("fork").Process(target=function, args=(value,)) for value in arguments
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
        process.kill()
    return [process.exitcode for process in processes]


def get_client_ids(redis_client):
    return {client["id"] for client in redis_client.client_list()}


@pytest.mark.parametrize("kind", ["url", "client", "single-connection"])
def test_children_restore_their_own_tenants_rows(server, key, disk, redis_client, caplog, kind):
    client = redis.Redis.from_url(server.url, single_connection_client=kind == "single-connection")
    with Cache(
        key, server.url if kind == "url" else client, embedder=embed_text, disk=disk, timeout=10
    ) as cache:
        cache.config(cold_below=100)
        for tenant in "abcde":
            for number in range(15):
                cache.put(generate_question(number), tenant, scope={"tenant": tenant})
        Archiver(cache, disk).move_cold_entries()

        def restore_rows(tenant):
            answers = [
                cache.ask(generate_question(number), fail_on_miss, scope={"tenant": tenant})
                for number in range(15)
            ]
            assert {(answer.text, answer.layer) for answer in answers} == {(tenant, "disk")}

        def run_worker(tenant):
            restore_rows(tenant)
            cache.close()
            disk.close()
            gc.collect()

        gc.collect()
        parent_ids = get_client_ids(redis_client)
        assert run_in_children(run_worker, "abcd") == [0] * 4
        restore_rows("e")
        assert parent_ids <= get_client_ids(redis_client)
        assert [record.message for record in caplog.records] == []


def test_child_has_its_own_local_tier_and_locks(cache):
    cache.put(QUESTION, "old")
    wait_until(lambda: cache.ask(QUESTION, fail_on_miss).layer == "local")

    def run_worker(_):
        assert cache.ask(QUESTION, fail_on_miss).layer == "exact"
        wait_until(lambda: cache.ask(QUESTION, fail_on_miss).layer == "local")
        cache.close()

    with cache._pipeline.local_tier._lock:
        assert run_in_children(run_worker) == [0]
    wait_until(lambda: cache.ask(QUESTION, fail_on_miss).layer == "local")


@pytest.mark.parametrize("kind", ["url", "client"])
def test_async_child_opens_its_own_connections(server, key, kind):
    client = server.url if kind == "url" else redis.asyncio.Redis.from_url(server.url)
    cache, loop = AsyncCache(key, client, timeout=10), asyncio.new_event_loop()

    async def get_client_id():
        assert (await cache.ask(QUESTION, MockModel().call_async)).reason != "fault"
        return await cache._server.execute_command("CLIENT", "ID")

    parent_id = loop.run_until_complete(get_client_id())

    def run_worker(_):
        assert asyncio.run(get_client_id()) != parent_id
        gc.collect()

    assert run_in_children(run_worker) == [0]
    assert loop.run_until_complete(get_client_id()) == parent_id
    loop.run_until_complete(cache.aclose())


def test_embedders_work_in_a_child(api):
    embedders = [OnnxEmbedder(threads=2), OpenAIEmbedder("small", **api.options)]
    expected = [embedder(QUESTION) for embedder in embedders]

    def check_vectors(_):
        assert [embedder(QUESTION) for embedder in embedders] == expected

    assert run_in_children(check_vectors) == [0]
    check_vectors(None)
    before, child, after = api.client_ports
    assert before == after != child


def test_sentence_transformer_works_in_a_child():
    pytest.importorskip("sentence_transformers")
    embedder = SentenceTransformerEmbedder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    expected = embedder(QUESTION)

    def check_vector(_):
        assert embedder(QUESTION) == pytest.approx(expected, abs=1e-5)

    assert run_in_children(check_vector) == [0]
