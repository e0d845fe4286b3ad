"""An exception at any point of a command must not leave its reply for the connection's next user."""

import asyncio
import itertools
import signal
import sys
from contextlib import contextmanager, suppress

import pytest
import redis
import redis.asyncio

import semcache
from semcache import AsyncCache, Cache
from support import generate_question

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")

LIBRARY_DIRECTORIES = (redis.__path__[0], semcache.__path__[0])
CLIENT_KINDS = ["url", "client", "single-connection", "cluster-url", "cluster-client"]


class Interrupt(BaseException):
    pass


@contextmanager
def raise_at_call(call_index):
    """Raises on entry to a function, as a signal handler can. Yields a list that records whether it did."""
    counter, raised = itertools.count(), []

    def profile(frame, event, argument):
        is_library_call = event == "call" and frame.f_code.co_filename.startswith(LIBRARY_DIRECTORIES)
        if is_library_call and frame.f_code.co_name != "__del__" and next(counter) == call_index:
            raised.append(True)
            raise Interrupt

    with suppress(Interrupt):
        sys.setprofile(profile)
        try:
            yield raised
        finally:
            sys.setprofile(None)


@pytest.fixture(params=CLIENT_KINDS)
async def get_options(request, server):
    kind, clients = request.param, []
    url = request.getfixturevalue("cluster")[0].url if "cluster" in kind else server.url

    def build_options(package):
        if kind.endswith("url"):
            client = url
        elif kind == "cluster-client":
            client = package.RedisCluster.from_url(url)
        else:
            client = package.Redis.from_url(url, single_connection_client=kind == "single-connection")
        clients.append(client)
        return {"redis": client, "cluster": kind == "cluster-url", "local_size": 0, "timeout": 10}

    yield build_options
    for client in clients:
        if hasattr(client, "aclose"):
            await client.aclose()


# A FETCH of a leased question blocks, so its reply is still unread when the next command is sent.
SLOW_FETCH = ("FETCH", generate_question(0), "WAIT", 5)
LEASE = ("FETCH", generate_question(0), "LEASE", 600_000)


def test_interrupted_command_leaves_no_reply(key, get_options):
    with Cache(key, **get_options(redis)) as cache:
        cache.command(*LEASE)
        for call_index in itertools.count():
            with raise_at_call(call_index) as raised:
                cache.command(*SLOW_FETCH)
            assert cache.command("TOUCH", 1, 1) == 0, f"after an exception at call {call_index}"
            if not raised:
                break
    assert call_index > 3


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a profiler's exception skips a coroutine's `finally`")
async def test_interrupted_async_command_leaves_no_reply(key, get_options):
    async with AsyncCache(key, **get_options(redis.asyncio)) as cache:
        await cache.command(*LEASE)
        for call_index in itertools.count():
            with raise_at_call(call_index) as raised:
                await cache.command(*SLOW_FETCH)
            assert await cache.command("TOUCH", 1, 1) == 0, f"after an exception at call {call_index}"
            if not raised:
                break
    assert call_index > 3


async def test_cancelled_command_leaves_no_reply(key, get_options):
    async with AsyncCache(key, **get_options(redis.asyncio)) as cache:
        await cache.command(*LEASE)
        for step_count in range(20):
            task = asyncio.ensure_future(cache.command(*SLOW_FETCH))
            for _ in range(step_count):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            assert await cache.command("TOUCH", 1, 1) == 0


def test_signal_handler_exception_leaves_no_reply(key, get_options):
    def raise_interrupt(*_):
        raise Interrupt

    previous_handler = signal.signal(signal.SIGALRM, raise_interrupt)
    try:
        with Cache(key, **get_options(redis)) as cache:
            cache.command(*LEASE)
            with pytest.raises(Interrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                while True:
                    cache.command("FETCH", generate_question(0), "WAIT", 200)
            assert cache.command("TOUCH", 1, 1) == 0
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
