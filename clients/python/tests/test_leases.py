"""Each way of losing a lease holder. bench/library.py measures how long the next caller waits.

The module's default lease is an hour here, so a test ends only if the client frees its lease.
"""

import asyncio
import gc
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import openai
import pytest
import redis
import redis.asyncio
from langchain_openai import ChatOpenAI

from semcache import AsyncCache, Cache
from semcache._core import leases, pipeline
from semcache._core.runtime import run_in_thread
from semcache.langchain import LangChainCache
from semcache.openai import AsyncCachedOpenAI
from support import QUESTION, MockModel, generate_question
from temporary_servers import run_redis_cluster, run_redis_server, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

HOUR_MS = 3_600_000
CHAT = {"model": "good", "messages": [{"role": "user", "content": QUESTION}]}


@pytest.fixture(autouse=True)
def lengthen_default_lease(cache):
    cache.config(lease=HOUR_MS)


@pytest.fixture
def long_lease(monkeypatch):
    """Only a RELEASE or a PUT can then end a lease."""
    for module in leases, pipeline:
        monkeypatch.setattr(module, "LEASE_MS", HOUR_MS)


def wait_for_no_lease(cache):
    wait_until(lambda: cache.info()["leases"] == 0)


def count_renewals(redis_client):
    statistics = {name.lower(): value for name, value in redis_client.info("commandstats").items()}
    return statistics.get("cmdstat_semcache.renew", {}).get("calls", 0)


def wait_for_lease_duration(redis_client):
    """Counts the holder's renewals until more than a whole lease has passed."""
    renewal_count = count_renewals(redis_client) + leases.LEASE_MS / 1000 / leases.RENEW_INTERVAL_SECONDS + 2
    wait_until(lambda: count_renewals(redis_client) >= renewal_count)


@contextmanager
def stall_server(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_live_calls_keep_their_leases_without_a_thread_each(cache, redis_client, client, api):
    can_answer, threads_before = threading.Event(), set(threading.enumerate())

    def generate_chunks(question):
        yield "Open "
        yield can_answer.wait() and "Settings."

    api.can_finish.clear()
    model = LangChainCache(cache).wrap_model(ChatOpenAI(model="good", **api.options))
    calls = [
        run_in_thread(cache.ask, generate_question(seed), lambda _: can_answer.wait() and "Yes.")
        for seed in range(20)
    ]
    calls += [
        run_in_thread(list, cache.stream(QUESTION, generate_chunks)),
        run_in_thread(lambda: client.chat.completions.create(**CHAT)),
        run_in_thread(lambda: list(client.responses.create(model="good", input=QUESTION, stream=True))),
        run_in_thread(model.invoke, QUESTION),
        run_in_thread(lambda: list(model.stream("How do I close an account?"))),
    ]
    wait_until(lambda: cache.info()["leases"] == len(calls))
    wait_for_lease_duration(redis_client)
    assert cache.info()["leases"] == len(calls)
    # The shared periodic job, which may predate this test, and one renewal in flight.
    assert [thread.name for thread in set(threading.enumerate()) - threads_before].count("semcache") <= 2
    can_answer.set()
    api.can_finish.set()
    assert all(call.result(60) for call in calls)
    assert (cache.info()["leases"], cache.info()["entries"]) == (0, len(calls))


async def test_live_async_call_keeps_its_lease(async_cache, cache, redis_client):
    async def generate_answer(question):
        await asyncio.to_thread(wait_for_lease_duration, redis_client)
        return f"{cache.info()['leases']} lease"

    assert (await async_cache.ask(QUESTION, generate_answer)).text == "1 lease"


def test_forked_child_renews_only_its_own_lease_until_it_is_killed(cache, redis_client):
    can_answer = threading.Event()
    parent_call = run_in_thread(cache.ask, generate_question(0), lambda _: can_answer.wait() and "Yes.")
    wait_until(lambda: cache.info()["leases"] == 1)
    child = multiprocessing.get_context("fork").Process(
        target=cache.ask, args=(QUESTION, lambda _: signal.pause())
    )
    child.start()
    try:
        wait_until(lambda: cache.info()["leases"] == 2)
        can_answer.set()
        parent_call.result(60)
        wait_for_lease_duration(redis_client)
        assert cache.info()["leases"] == 1
    finally:
        child.kill()
    assert run_in_thread(cache.ask, QUESTION, MockModel()).result(60).id


@pytest.mark.parametrize("ending", ["close", "drop", "keep"])
@pytest.mark.parametrize("source", ["cache", "chat", "responses", "langchain"])
def test_abandoned_stream_frees_its_lease(cache, client, api, long_lease, monkeypatch, source, ending):
    monkeypatch.setattr(leases, "IDLE_TIMEOUT_SECONDS", 0.1 if ending == "keep" else 3600)
    api.can_finish.clear()
    stream = {
        "cache": lambda: cache.stream(QUESTION, lambda _: iter("ab")),
        "chat": lambda: client.chat.completions.create(**CHAT, stream=True),
        "responses": lambda: client.responses.create(model="good", input=QUESTION, stream=True),
        "langchain": lambda: (
            LangChainCache(cache).wrap_model(ChatOpenAI(model="good", **api.options)).stream(QUESTION)
        ),
    }[source]()
    next(stream)
    if ending == "close":
        stream.close()
    elif ending == "drop":
        del stream
        gc.collect()
    wait_for_no_lease(cache)
    assert cache.info()["entries"] == 0
    if ending == "keep":
        api.can_finish.set()
        assert list(stream) and cache.info()["entries"] == 1


async def test_unread_async_stream_frees_its_lease(async_cache, cache, api, long_lease, monkeypatch):
    monkeypatch.setattr(leases, "IDLE_TIMEOUT_SECONDS", 0.1)
    client = AsyncCachedOpenAI(openai.AsyncOpenAI(**api.options), async_cache)
    async with await client.chat.completions.create(**CHAT, stream=True):
        await asyncio.to_thread(wait_for_no_lease, cache)
        assert cache.info()["entries"] == 0


async def test_cancellation_at_any_step_frees_the_lease(async_cache, cache):
    async def block_forever(question):
        await asyncio.Event().wait()

    for step_count in range(150):
        task = asyncio.ensure_future(async_cache.ask(generate_question(step_count), block_forever))
        for _ in range(step_count):
            await asyncio.sleep(0.0002 if step_count % 2 else 0)
        # As anyio does, which also interrupts the RELEASE.
        while task.cancel():
            await asyncio.sleep(0)
    assert cache.info()["misses"] > 0
    await asyncio.to_thread(wait_for_no_lease, cache)


def test_answers_are_stored_after_a_redis_stall(long_lease):
    call_count = 50
    has_lease, can_answer = threading.Semaphore(0), threading.Event()

    def generate_answer(question):
        has_lease.release()
        return can_answer.wait() and "Yes."

    with (
        run_redis_server() as server,
        Cache("faq", server.url, timeout=3) as cache,
        Cache("faq", server.url, timeout=10) as observer,
    ):
        calls = []
        for seed in range(call_count):
            calls.append(run_in_thread(cache.ask, generate_question(seed), generate_answer))
            has_lease.acquire()
        lease_count = observer.info()["leases"]
        with stall_server(server):
            # This opens the circuit, so the PUTs are not even sent.
            assert cache.get(QUESTION) is None
            can_answer.set()
            assert {call.result(60).text for call in calls} == {"Yes."}
        wait_for_no_lease(observer)
        assert observer.info()["entries"] == lease_count > 0


def test_answer_that_is_invalidated_during_a_stall_is_not_stored(long_lease):
    with (
        run_redis_server() as server,
        Cache("faq", server.url, timeout=3) as cache,
        Cache("faq", server.url, timeout=10) as observer,
    ):

        def generate_answer(question):
            observer.invalidate(tags="promo")
            server.process.send_signal(signal.SIGSTOP)
            return "old"

        assert cache.ask(QUESTION, generate_answer, tags="promo").id is None
        server.process.send_signal(signal.SIGCONT)
        wait_for_no_lease(observer)
        assert observer.get(QUESTION) is None


def test_resent_fetch_gets_its_own_lease(cache, long_lease, monkeypatch):
    execute_command = cache._server.execute_command

    async def execute_fetch_twice(*arguments):
        if arguments[0] == "SEMCACHE.FETCH":
            await execute_command(*arguments)
        return await execute_command(*arguments)

    monkeypatch.setattr(cache._server, "execute_command", execute_fetch_twice)
    assert run_in_thread(cache.ask, QUESTION, MockModel()).result(60).id
    assert cache.info()["leases"] == 0


@pytest.mark.parametrize("outcome", [None, "Your card is 4111 1111 1111 1111.", ZeroDivisionError])
def test_failed_refresh_backs_off(cache, outcome):
    model = MockModel(outcome)
    cache.put(QUESTION, "old")
    cache.config(refresh_ahead=1, hot_above=100)
    ask_count = 0
    while len(model.questions) < 3:
        assert (
            cache.ask(
                QUESTION, lambda question: 1 / 0 if model(question) is ZeroDivisionError else outcome
            ).text
            == "old"
        )
        wait_for_no_lease(cache)
        ask_count += 1
    assert ask_count > len(model.questions)


@contextmanager
def run_servers(is_cluster):
    with run_redis_cluster() if is_cluster else run_redis_server() as servers:
        yield servers if is_cluster else [servers]


@pytest.mark.parametrize("is_cluster", [False, True])
def test_callers_client_limits_neither_the_waiters_nor_the_timeout(is_cluster):
    model, client_type = MockModel(), redis.RedisCluster if is_cluster else redis.Redis
    with (
        run_servers(is_cluster) as servers,
        client_type.from_url(servers[0].url, max_connections=4, socket_timeout=3600) as client,
    ):
        with Cache("faq", client, timeout=30, local_size=0) as cache, ThreadPoolExecutor(40) as pool:

            def call_slow_model(question):
                wait_until(lambda: len(started) == 40)
                return model(question)

            started = []
            answers = pool.map(
                lambda index: started.append(index) or cache.ask(QUESTION, call_slow_model), range(40)
            )
            assert ({answer.text for answer in answers}, len(model.questions)) == ({"Open Settings."}, 1)
        with Cache("faq", client, timeout=0.1) as cache:
            for server in servers:
                server.process.send_signal(signal.SIGSTOP)
            assert run_in_thread(cache.ask, QUESTION, model).result(60).reason == "fault"
            for server in servers:
                server.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("is_cluster", [False, True])
async def test_callers_async_client_limits_neither_the_waiters_nor_the_timeout(is_cluster):
    model, client_type = MockModel(), redis.asyncio.RedisCluster if is_cluster else redis.asyncio.Redis

    async def call_slow_model(question):
        await asyncio.sleep(0.3)
        return model(question)

    with run_servers(is_cluster) as servers:
        async with client_type.from_url(servers[0].url, socket_timeout=3600) as client:
            async with AsyncCache("faq", client, timeout=30, local_size=0) as cache:
                await asyncio.gather(*(cache.ask(QUESTION, call_slow_model) for _ in range(200)))
            assert len(model.questions) == 1
            async with AsyncCache("faq", client, timeout=0.1) as cache:
                for server in servers:
                    server.process.send_signal(signal.SIGSTOP)
                assert (await asyncio.wait_for(cache.ask(QUESTION, model.call_async), 60)).reason == "fault"
                for server in servers:
                    server.process.send_signal(signal.SIGCONT)
