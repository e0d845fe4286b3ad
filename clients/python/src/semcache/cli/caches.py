"""Opens the cache that the command line names, and temporary caches with its settings."""

import argparse
import random
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._core.digests import fetch_digests
from .._core.info import Info, parse_info
from .._core.protocol import Argument, decode_map
from .._core.runtime import run_sync
from .._core.scope import ScopeArguments, ScopePairs, encode_scope
from ..synchronous import Cache
from .console import InputError
from .embedding import PrecomputedEmbedder

if TYPE_CHECKING:
    from ..disk import DiskTier

COMMAND_TIMEOUT_SECONDS = 30.0
TEMPORARY_CACHE_TTL_SECONDS = 86400


def open_cache(
    options: argparse.Namespace,
    key: str | None = None,
    embedder: PrecomputedEmbedder | None = None,
    disk: "DiskTier | None" = None,
) -> Cache:
    """A `key` names a cache with no partitions."""
    return Cache(
        key or options.key,
        options.url,
        embedder=embedder,
        disk=disk,
        partition_by=None if key else options.partition_by,
        cluster=options.cluster,
        local_size=0,
        timeout=COMMAND_TIMEOUT_SECONDS,
        embed_timeout=None,
    )


@contextmanager
def open_temporary_cache(
    options: argparse.Namespace, source: Cache, embedder: PrecomputedEmbedder, **overrides: Argument
) -> Iterator[Cache]:
    """An empty cache with the settings of `source`, then `overrides`, then `--set`.

    It is deleted on exit. If this process is killed, it expires.
    """
    with open_cache(options, f"{source.key}:scratch:{uuid.uuid4().hex}", embedder) as cache:
        try:
            cache.config(**{**source.config(), "require-scope": "none", **overrides})
            cache._execute_command("EXPIRE", cache.key, TEMPORARY_CACHE_TTL_SECONDS)
            if options.settings:
                cache.config(**dict(options.settings))
            yield cache
        finally:
            cache._execute_command("UNLINK", cache.key)


@contextmanager
def open_disk_tier(url: str) -> Iterator["DiskTier"]:
    """Converts the errors of the database to InputError."""
    try:
        import psycopg

        from ..disk import DiskTier, FormatError
    except ImportError as error:
        raise InputError(f"install semcache with its [disk] extra ({error})") from None
    try:
        with DiskTier(url) as disk:
            yield disk
    except (FormatError, psycopg.Error) as error:
        raise InputError(str(error)) from None


def list_keys(cache: Cache, scope: ScopeArguments = ()) -> list[str]:
    """The cache's key, the partition that `scope` names, or else all partitions."""
    return run_sync(cache._list_keys(cache._keyspace.find_key(scope)))


def execute_on_keys(cache: Cache, keys: Sequence[str], name: str, *arguments: Argument) -> dict[str, Any]:
    """The reply of `SEMCACHE.<name>` for each key. It raises if any fails."""
    commands = [(f"SEMCACHE.{name}", key, *arguments) for key in keys]
    return dict(zip(keys, run_sync(cache._server.execute_all(commands)), strict=True))


def fetch_infos(cache: Cache, keys: Sequence[str]) -> tuple[dict[str, Info], dict[str, Exception]]:
    """The INFO of each key that replied, and the exception of each other one."""
    replies = run_sync(cache._server.execute_batch([("SEMCACHE.INFO", key) for key in keys]))
    results = list(zip(keys, replies, strict=True))
    return (
        {key: parse_info(reply) for key, reply in results if not isinstance(reply, Exception)},
        {key: reply for key, reply in results if isinstance(reply, Exception)},
    )


def fetch_audit_samples(cache: Cache, count: int, scope: ScopeArguments = ()) -> list[dict[str, Any]]:
    """Random lookups, each with its `key`. A partition's share follows that of its semantic lookups."""
    keys = list_keys(cache, scope)
    counts = Counter(dict.fromkeys(keys, count))
    if len(keys) > 1:
        infos = map(parse_info, execute_on_keys(cache, keys, "INFO").values())
        weights = [info["hits-semantic"] + info["misses"] - info["misses-no-vector"] for info in infos]
        counts = Counter(random.choices(keys, weights, k=count) if any(weights) else ())
    commands = [("SEMCACHE.AUDIT", key, "COUNT", key_count, *scope) for key, key_count in counts.items()]
    replies = zip(counts, run_sync(cache._server.execute_all(commands)), strict=True)
    return [decode_map(sample) | {"key": key} for key, samples in replies for sample in samples]


def encode_scope_option(pairs: ScopePairs) -> ScopeArguments:
    if "user" in pairs:
        raise InputError("a scope pair cannot be named user: it would not make the scope private")
    return encode_scope(pairs)


def fetch_digest(cache: Cache, question: str | bytes, scope: ScopeArguments) -> bytes:
    """Two questions have one digest if they are equal in the exact layer."""
    return run_sync(fetch_digests(cache._server, cache._keyspace.get_key(scope), question, scope)).current
