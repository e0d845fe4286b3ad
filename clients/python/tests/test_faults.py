import asyncio
import signal
import threading
import uuid
from functools import partial

import numpy
import pytest
import redis
import redis.asyncio

from semcache import AsyncCache, Cache, Reply
from semcache.disk import DiskTier
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss, generate_question
from temporary_servers import run_redis_server, wait_until


@pytest.mark.parametrize("cluster", [False, True])
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
async def test_ask_calls_model_when_redis_is_killed_or_stopped(signal_number, cluster, caplog):
    with run_redis_server() as server:
        server.process.send_signal(signal_number)
        with Cache("faq", server.url, timeout=0.1, cluster=cluster) as cache:
            answer = cache.ask(QUESTION, MockModel())
        async with AsyncCache("faq", server.url, timeout=0.1, cluster=cluster) as async_cache:
            assert await async_cache.ask(QUESTION, MockModel().call_async) == answer
    assert (answer.text, answer.reason) == ("Open Settings.", "fault")
    assert caplog.text.count("going on without Redis") == 2


def test_ask_returns_answer_after_redis_crash_and_reconnects():
    with run_redis_server() as server, Cache("faq", server.url) as cache:

        def model(question):
            server.process.kill()
            server.process.wait()
            return "kept"

        assert cache.ask(QUESTION, model).text == "kept"
        with run_redis_server(port=server.port):
            wait_until(lambda: cache.ask(QUESTION, MockModel()).layer == "exact")


@pytest.mark.parametrize("is_slow", [False, True])
async def test_exact_layer_works_after_embedder_failure(server, key, is_slow, caplog):
    done = threading.Event()
    options = {"embedder": lambda text: done.wait() if is_slow else 1 / 0, "embed_timeout": 0.05}
    with Cache(key, server.url, **options) as cache:
        assert [cache.ask(QUESTION, MockModel()).layer for _ in range(2)] == ["model", "exact"]
    async with AsyncCache(key, server.url, **options) as async_cache:
        assert (await async_cache.ask(QUESTION, MockModel().call_async, scope={"tenant": "b"})).id
    done.set()
    assert caplog.text.count("going on without the embedder") == 2


def test_ask_stores_answer_when_disk_tier_is_unreachable(server, key, tmp_path, caplog):
    with (
        DiskTier(f"host={tmp_path}") as disk,
        Cache(key, server.url, embedder=embed_text, disk=disk) as cache,
    ):
        assert cache.ask(QUESTION, MockModel()).id
    assert "going on without the disk tier" in caplog.text


@pytest.mark.parametrize("question", ["", "x" * (2 << 20), "\ud800"], ids=["empty", "huge", "surrogate"])
def test_invalid_question_does_not_open_circuit_breaker(cache, question):
    cache.put(QUESTION, "cached")
    assert cache.ask(question, MockModel()).reason == "fault"
    assert cache.ask(QUESTION, fail_on_miss).layer == "exact"


def test_async_cache_works_across_event_loops(server, key):
    cache = AsyncCache(key, server.url, timeout=10)
    assert [asyncio.run(cache.ask(QUESTION, MockModel().call_async)).layer for _ in range(2)] == [
        "model",
        "exact",
    ]


def test_uuid_tag_and_numpy_numbers_are_accepted(cache, caplog):
    tag = uuid.uuid4()
    reply = Reply("Open Settings.", tags=[tag, numpy.int64(7)], cost=numpy.int64(30), group=tag)
    options = {"threshold": numpy.float32(0.9), "ttl": numpy.float64(60), "tags": tag}
    entry_id = cache.ask(QUESTION, MockModel(reply), **options).id
    assert cache.ask(PARAPHRASE, fail_on_miss, **options).group == str(tag)
    assert cache.info()["tokens-saved"] == 30
    assert (cache.invalidate(tags=tag, groups=tag, ids=numpy.array([entry_id])), caplog.text) == (1, "")


@pytest.mark.parametrize(
    "fields",
    [{"tags": [object()]}, {"cost": "many"}, {"tags": list(range(65))}],
    ids=["tag", "cost", "tag-count"],
)
def test_invalid_reply_is_returned_and_is_no_outage(cache, caplog, fields):
    cache.put(PARAPHRASE, "cached", user="a")
    assert cache.ask(QUESTION, MockModel(Reply("kept", **fields))).text == "kept"
    assert (cache.info()["leases"], cache.get(PARAPHRASE, user="a").text) == (0, "cached")
    assert "was not stored" in caplog.text and "going on without" not in caplog.text


def build_embedder(name, dimension=48):
    embedder = partial(lambda text: embed_text(text)[:dimension])
    embedder.name = name
    return embedder


@pytest.mark.parametrize(
    "embedder", [build_embedder("new"), build_embedder(None, 40)], ids=["name", "dimension"]
)
def test_embedder_mismatch_keeps_exact_hits_and_clear_sets_the_new_embedder(server, key, caplog, embedder):
    options = {"timeout": 10, "embed_timeout": 10}
    with (
        Cache(key, server.url, embedder=build_embedder("old"), **options) as old_process,
        Cache(key, server.url, embedder=embedder, **options) as new_process,
    ):
        old_process.put(generate_question(0), "old")
        answers = [new_process.ask(QUESTION, MockModel()) for _ in range(2)]
        assert [(answer.layer, answer.reason) for answer in answers] == [
            ("model", "embedder-mismatch"),
            ("exact", None),
        ]
        assert "embedder differs" in caplog.text and "going on without" not in caplog.text
        assert (new_process.clear(), new_process.info()["entries"]) == (2, 0)
        assert old_process.ask(generate_question(0), MockModel()).reason == "embedder-mismatch"
        assert [new_process.ask(question, MockModel()).layer for question in (QUESTION, PARAPHRASE)] == [
            "model",
            "semantic",
        ]
        new_process.clear()
        assert new_process.info()["dimension"] == 0


async def test_idle_connection_that_the_server_closed_is_no_fault(caplog):
    with run_redis_server() as server, redis.Redis.from_url(server.url) as client:
        with Cache("faq", server.url, timeout=10) as cache:
            cache.put(QUESTION, "cached")
            assert client.client_kill_filter(skipme=True) == 1
            assert cache.ask(QUESTION, fail_on_miss).layer == "exact"
        async with AsyncCache("faq", server.url, timeout=10) as async_cache:
            await async_cache.get(QUESTION)
            client.client_kill_filter(skipme=True)
            # The event loop reads the end of the stream.
            await asyncio.to_thread(client.ping)
            assert (await async_cache.ask(QUESTION, fail_on_miss)).layer == "exact"
    assert caplog.text == ""


async def test_callers_client_supplies_the_database_and_credentials():
    options = {"db": 3, "password": "secret"}
    with (
        run_redis_server("--requirepass", "secret") as server,
        redis.Redis("127.0.0.1", server.port, **options) as client,
    ):
        with Cache("faq", client, timeout=10) as cache:
            cache.put(QUESTION, "cached")
        async with AsyncCache(
            "faq", redis.asyncio.Redis(host="127.0.0.1", port=server.port, **options), timeout=10
        ) as other:
            assert (await other.get(QUESTION)).text == "cached"
        assert client.exists("faq")
