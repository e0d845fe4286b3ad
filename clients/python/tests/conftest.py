import uuid

import openai
import pytest
import redis

from model_server import run_model_server
from semcache import AsyncCache, Cache
from semcache.disk import DiskTier
from semcache.openai import CachedOpenAI
from support import embed_text
from temporary_servers import run_postgres_server, run_redis_cluster, run_redis_server


@pytest.fixture(scope="session")
def server():
    with run_redis_server() as server:
        yield server


@pytest.fixture(scope="session")
def cluster():
    """Three primaries, which a test must not stop or reshard."""
    with run_redis_cluster() as nodes:
        yield nodes


@pytest.fixture(scope="session")
def dsn():
    with run_postgres_server() as dsn:
        yield dsn


@pytest.fixture
def api():
    with run_model_server() as api:
        yield api


@pytest.fixture
def key():
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
def redis_client(server):
    with redis.Redis.from_url(server.url) as client:
        yield client


@pytest.fixture
def cache(server, key):
    # Long timeouts, so that a loaded machine does not open a circuit breaker.
    with Cache(key, server.url, embedder=embed_text, timeout=10, embed_timeout=10) as cache:
        yield cache


@pytest.fixture
async def async_cache(server, key):
    async with AsyncCache(key, server.url, embedder=embed_text, timeout=10, embed_timeout=10) as cache:
        yield cache


@pytest.fixture
def client(api, cache):
    with CachedOpenAI(openai.OpenAI(**api.options), cache) as client:
        yield client


@pytest.fixture
def disk(dsn):
    with DiskTier(dsn) as disk:
        yield disk
