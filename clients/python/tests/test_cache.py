import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import redis

from semcache import AsyncCache, Cache, CachedEmbedder, Reply
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss
from temporary_servers import ROOT, run_redis_cluster, run_redis_server, wait_until


@pytest.mark.parametrize("name", ["redis7", "redis8", "valkey9"])
@pytest.mark.parametrize("protocol", [2, 3])
def test_ask_hits_each_layer_and_embeds_only_on_exact_miss(name, protocol):
    embedded_texts, model = [], MockModel()
    with run_redis_server(program=ROOT / ".local" / name / "bin/redis-server") as server:
        client = redis.Redis.from_url(server.url, protocol=protocol, decode_responses=True)
        with Cache(
            "faq", client, embedder=lambda text: embedded_texts.append(text) or embed_text(text)
        ) as cache:
            answers = [
                cache.ask(question, model)
                for question in (QUESTION, QUESTION.upper(), PARAPHRASE, PARAPHRASE)
            ]
            assert [answer.layer for answer in answers] == ["model", "exact", "semantic", "alias"]
            assert {(answer.text, answer.question) for answer in answers} == {("Open Settings.", QUESTION)}
            assert 0.93 < answers[2].score < 1
            assert (embedded_texts, model.questions) == ([QUESTION, PARAPHRASE], [QUESTION])
            assert cache.info()["hit-rate"] == 0.75
            wait_until(lambda: cache.ask(QUESTION, fail_on_miss).layer == "local")
            client.execute_command("SEMCACHE.INVALIDATE", "faq", "ALL")
            wait_until(lambda: cache.get(QUESTION) is None)


def test_scopes_and_users_are_isolated_and_near_floats_are_equal(cache):
    scope = {"tenant": "a", "temperature": 0.7, "prompt": "Be brief. " * 500}
    cache.ask(QUESTION, MockModel(), scope=scope)
    assert cache.get(QUESTION, scope=scope | {"temperature": 0.70000001, "unset": None}).layer == "exact"
    for change in ({"tenant": "b"}, {"temperature": 0.71}, {"prompt": "Be long. " * 500}):
        assert cache.get(QUESTION, scope=scope | change) is None
    assert cache.get(QUESTION) is cache.get(QUESTION, scope=scope, user=7) is None


def test_scope_rejects_an_arbitrary_object(cache):
    with pytest.raises(TypeError, match="scope"):
        cache.get(QUESTION, scope={"model": object()})


def test_invalidate_combines_selectors_and_rejects_empty_ones(cache):
    for tenant in "ab":
        cache.ask(QUESTION, MockModel(Reply("old", tags=["doc-1"])), tags="promo", scope={"tenant": tenant})
    for selectors in ({}, {"tags": "promo", "scope": {"tenant": None}}, {"tags": []}):
        with pytest.raises(ValueError):
            cache.invalidate(**selectors)
    assert cache.invalidate(tags="promo", scope={"tenant": "a"}) == 1
    assert cache.invalidate(tags="doc-1") == 1


@pytest.mark.parametrize("has_alias", [False, True])
def test_invalidating_a_paraphrase_removes_its_entry(cache, has_alias):
    for tenant in "ab":
        cache.put(QUESTION, "old", scope={"tenant": tenant})
    if has_alias:
        assert cache.get(PARAPHRASE, scope={"tenant": "a"})
    assert cache.invalidate(question=PARAPHRASE, scope={"tenant": "a"}) == 1
    assert [bool(cache.get(QUESTION, scope={"tenant": tenant})) for tenant in "ab"] == [False, True]


@pytest.mark.parametrize(
    "embedder", [lambda text: 1 / 0, lambda text: [1.0]], ids=["raises", "wrong-dimension"]
)
async def test_failing_embedder_does_not_block_invalidation(cache, server, embedder):
    cache.put(QUESTION, "old")
    assert cache.get(PARAPHRASE)
    async with AsyncCache(cache.key, server.url, embedder=embedder, timeout=10) as other:
        assert await other.invalidate(question=PARAPHRASE) == 1


def test_ask_returns_but_does_not_store_answer_invalidated_during_generation(cache):
    def model(question):
        cache.invalidate(tags="promo")
        return "old"

    answer = cache.ask(QUESTION, model, tags=["promo"])
    assert (answer.text, answer.id, cache.get(QUESTION)) == ("old", None, None)


def test_ttl_accepts_a_function(cache):
    cache.config(ttl_jitter=0)
    lifetimes = iter([100, timedelta(hours=1)])
    for tenant in "ab":
        cache.ask(QUESTION, MockModel(), ttl=lambda: next(lifetimes), scope={"tenant": tenant})
    assert sorted(round(entry[b"pttl"], -5) for page in cache.scan() for entry in page) == [1e5, 36e5]


def test_ask_releases_lease_and_stores_nothing_after_model_failure(cache):
    with pytest.raises(ZeroDivisionError):
        cache.ask(QUESTION, lambda question: 1 / 0)
    assert cache.ask(QUESTION, MockModel(Reply("Open Set", store=False))).text == "Open Set"
    assert cache.ask(QUESTION, MockModel(None)).id is None
    assert (cache.info()["leases"], cache.info()["entries"]) == (0, 0)


def test_threads_share_one_model_call(cache, redis_client):
    model = MockModel()

    def call_slow_model(question):
        wait_until(lambda: redis_client.info("clients")["blocked_clients"] == 19)
        return model(question)

    with ThreadPoolExecutor(20) as pool:
        answers = list(
            pool.map(lambda question: cache.ask(question, call_slow_model).text, [QUESTION, PARAPHRASE] * 10)
        )
    assert (len(model.questions), set(answers)) == (1, {"Open Settings."})


async def test_tasks_share_one_model_call_after_lease_holder_is_cancelled(async_cache):
    model, has_lease = MockModel(), asyncio.Event()

    async def block_forever(question):
        has_lease.set()
        await asyncio.Event().wait()

    holder = asyncio.create_task(async_cache.ask(QUESTION, block_forever))
    await has_lease.wait()
    waiters = asyncio.gather(
        *(async_cache.ask(question, model.call_async) for question in [QUESTION, PARAPHRASE] * 75)
    )
    holder.cancel()
    assert {answer.text for answer in await waiters} == {"Open Settings."}
    assert len(model.questions) == 1


def test_ask_calls_model_after_lease_wait_timeout(cache, server):
    cache.command("FETCH", QUESTION)
    with Cache(cache.key, server.url, patience=0.05, timeout=10) as other:
        assert other.ask(QUESTION, MockModel()).reason == "busy"
    assert cache.get(QUESTION).layer == "exact"


def test_hit_refreshes_stored_question_in_background(cache):
    cache.ask(QUESTION, MockModel("old"), tags="promo")
    cache.ask(PARAPHRASE, fail_on_miss)
    cache.config(refresh_ahead=1)
    model, can_answer = MockModel("new"), threading.Event()
    assert [
        cache.ask(PARAPHRASE, lambda question: can_answer.wait() and model(question)).text for _ in range(3)
    ] == ["old"] * 3
    can_answer.set()
    wait_until(lambda: cache.get(QUESTION).text == "new")
    assert (model.questions, cache.invalidate(tags="promo")) == ([QUESTION], 1)


async def test_async_hit_refreshes_entry_in_background(async_cache):
    await async_cache.put(QUESTION, "old")
    await async_cache.config(refresh_ahead=1)
    assert (await async_cache.ask(QUESTION, MockModel("new").call_async)).text == "old"
    await async_cache.aclose()
    assert (await async_cache.get(QUESTION)).text == "new"


def test_stream_yields_chunks_and_stores_only_complete_answer(cache):
    sent = []

    def model(question, last_chunk=""):
        for chunk in ("Open ", "Settings.", last_chunk):
            sent.append(chunk)
            yield chunk() if callable(chunk) else chunk

    stream = cache.stream(QUESTION, model)
    assert (next(stream), sent) == ("Open ", ["Open "])
    del stream
    with pytest.raises(ZeroDivisionError):
        list(cache.stream(QUESTION, lambda question: model(question, lambda: 1 / 0)))
    list(cache.stream(QUESTION, lambda question: model(question, Reply(store=False))))
    assert (cache.info()["leases"], cache.info()["entries"]) == (0, 0)
    assert list(cache.stream(QUESTION, model)) == ["Open ", "Settings."]
    hit = cache.stream(PARAPHRASE, fail_on_miss)
    assert (list(hit), hit.answer.layer) == (["Open Settings."], "semantic")


async def test_async_decorator_caches_coroutines_and_generators(async_cache):
    @async_cache.cached()
    async def get_answer(question):
        return "whole"

    @async_cache.cached()
    async def stream_answer(question):
        yield "a"
        yield "b"

    assert [(await get_answer(QUESTION)).layer for _ in range(2)] == ["model", "exact"]
    abandoned = stream_answer(QUESTION)
    await anext(abandoned)
    await abandoned.aclose()
    assert [chunk async for chunk in stream_answer(QUESTION)] == ["a", "b"]
    assert [chunk async for chunk in stream_answer(QUESTION)] == ["ab"]


def test_decorator_scopes_by_function_name_and_arguments(cache):
    @cache.cached(ignore=["trace"])
    def get_answer(question, language="en", user=None, trace=None):
        return f"{language} {user}"

    @cache.cached()
    def translate(question, language="en"):
        return "translated"

    assert get_answer(QUESTION, trace=object()).layer == "model"
    assert get_answer(question=PARAPHRASE, language="en").layer == "semantic"
    assert [get_answer(QUESTION, "fr").text, get_answer(QUESTION, user="u").text] == ["fr None", "en u"]
    assert (translate(QUESTION).text, cache.invalidate(user="u")) == ("translated", 1)


def test_cached_embedder_embeds_each_distinct_text_once(cache, server):
    calls = []
    with Cache(cache.key + ":vectors", server.url) as vectors:
        embedder = CachedEmbedder(lambda text: calls.append(text) or [len(text), 0.5], vectors, "toy")
        assert embedder.many(["US", "us", "US"]) == [[2, 0.5]] * 3
    assert calls == ["US", "us"]


def test_json_reply_round_trips(cache):
    cache.ask(QUESTION, MockModel(Reply.of_json([{"title": "密码"}])), scope={"step": "retrieve"})
    assert cache.ask(PARAPHRASE, fail_on_miss, scope={"step": "retrieve"}).json() == [{"title": "密码"}]


async def test_cluster_clients_hit_and_invalidate_on_every_node():
    with run_redis_cluster() as nodes:
        for key in "abc":  # One on each node.
            with Cache(key, nodes[0].url, cluster=True, embedder=embed_text, timeout=10) as cache:
                assert [cache.ask(question, MockModel()).layer for question in (QUESTION, PARAPHRASE)] == [
                    "model",
                    "semantic",
                ]
                wait_until(lambda: cache.ask(QUESTION, fail_on_miss).layer == "local")
                async with AsyncCache(key, nodes[1].url, cluster=True, timeout=10) as other:
                    while (await other.ask(QUESTION, fail_on_miss)).layer != "local":
                        await asyncio.sleep(0.01)
                    assert await other.invalidate(question=QUESTION) == 1
                wait_until(lambda: cache.get(QUESTION) is None)


def test_group_of_a_reply_overrides_the_requests_and_selects_entries(cache):
    cache.put("How do I close an account?", "Write to us.", group="close")
    assert (
        cache.ask(QUESTION, MockModel(Reply("Open Settings.", group="reset")), group="other").group == "reset"
    )
    assert cache.get(PARAPHRASE).group == "reset"
    assert [cache.invalidate(groups=groups) for groups in ("other", ["reset", "close"])] == [0, 2]
