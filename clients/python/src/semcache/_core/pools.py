"""Creates redis-py connection pools with the address, credentials and TLS settings of a URL or a client."""

import re
from typing import Any

import redis
import redis.asyncio
import redis.asyncio.retry
import redis.retry
from redis.backoff import NoBackoff

SyncClient = redis.Redis | redis.RedisCluster
AsyncClient = redis.asyncio.Redis | redis.asyncio.RedisCluster
Address = tuple[str, int]

# redis-py adds these to a pool's connection settings, and they refer to that pool.
_POOL_STATE_PATTERN = re.compile("^orig_|_handler$|_registry$|^retry")
# The settings by which a Sentinel or Unix socket connection finds its server.
_LOCATOR_SETTINGS = ("connection_pool", "path")


class PoolFactory:
    """A caller's client supplies no connection, timeout, retry policy or pool size."""

    def __init__(self, source: Any, is_async: bool, cluster: bool, timeout: float) -> None:
        self.package: Any = redis.asyncio if is_async else redis
        self.source_id = source if isinstance(source, str) else id(source)
        # Keeps `source_id` unique.
        self._source = source
        is_cluster_client = isinstance(source, redis.RedisCluster | redis.asyncio.RedisCluster)
        self.is_cluster = cluster if isinstance(source, str) else is_cluster_client
        self._nodes_manager = source.nodes_manager if is_cluster_client else None
        if isinstance(source, str):
            template = self.package.ConnectionPool.from_url(source)
        elif is_cluster_client:
            nodes = [*source.get_nodes(), *source.nodes_manager.startup_nodes.values()]
            template = nodes[0] if is_async else source.get_redis_connection(nodes[0]).connection_pool
        else:
            template = source.connection_pool
        self._connection_class = template.connection_class
        self._settings = {
            name: value
            for name, value in template.connection_kwargs.items()
            if not _POOL_STATE_PATTERN.search(name)
        }
        if is_cluster_client and not getattr(source, "user_on_connect_func", None):
            # It can send READONLY, after which a demoted primary would not redirect a lookup.
            self._settings.pop("redis_connect_func", None)
        self._settings |= {
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            "decode_responses": False,
            "retry": (redis.asyncio.retry.Retry if is_async else redis.retry.Retry)(NoBackoff(), 0),
        }
        self.seed_addresses: list[Address] = (
            [(node.host, int(node.port)) for node in nodes]
            if is_cluster_client
            else [(self._settings.get("host", "localhost"), self._settings.get("port", 6379))]
        )

    def remap_address(self, host: str, port: int) -> Address:
        """Applies the `address_remap` of a caller's Cluster client."""
        return self._nodes_manager.remap_host_port(host, port) if self._nodes_manager else (host, port)

    def create_pool(self, address: Address | None = None) -> Any:
        """Without `address`, the pool connects to the server of the URL or the client."""
        settings, connection_class = self._settings, self._connection_class
        if address:
            if any(name in settings for name in _LOCATOR_SETTINGS):
                uses_tls = issubclass(connection_class, self.package.SSLConnection)
                connection_class = self.package.SSLConnection if uses_tls else self.package.Connection
            settings = {name: value for name, value in settings.items() if name not in _LOCATOR_SETTINGS}
            settings |= {"host": address[0], "port": address[1]}
        # Each caller that waits for a lease holds a connection, so the pool is effectively unbounded.
        return self.package.ConnectionPool(
            connection_class=connection_class, max_connections=1 << 16, **settings
        )
