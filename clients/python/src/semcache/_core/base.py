"""The constructor and argument handling that `Cache` and `AsyncCache` share."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from .fallback import NO_FALLBACK, USER_FALLBACKS, FallbackOption
from .info import Info, merge_infos, parse_info
from .keyspace import Keyspace
from .options import check_choice
from .partition_settings import flatten_settings
from .pipeline import LookupPipeline
from .protocol import Argument, decode_map
from .replies import Tag, Tags, normalize_tags
from .request import Lifetime, Mode, Request
from .runtime import AsyncRuntime, SyncRuntime
from .scope import ScopeArguments, ScopePairs, User, encode_scope
from .selector import Selector
from .session import ServerHandle

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from ..disk.tier import DiskTier

DEFAULT_URL = "redis://localhost:6379"
_STORING_COMMANDS = ("PUT", "FETCH")

ClientT = TypeVar("ClientT")


class BaseCache(Generic[ClientT]):
    """The adapters and the `semcache` command use its underscored members too."""

    _runtime_type: ClassVar[type[SyncRuntime | AsyncRuntime]]

    def __init__(
        self,
        key: str,
        redis: str | ClientT | None = None,
        *,
        embedder: Callable[[str], Any] | None = None,
        disk: "DiskTier | None" = None,
        scope: ScopePairs | None = None,
        ttl: Lifetime = None,
        fallback: FallbackOption | None = None,
        mode: Mode = "normal",
        partition_by: str | None = None,
        cluster: bool = False,
        read_from_replicas: bool = False,
        local_size: int = 1024,
        timeout: float = 1.0,
        embed_timeout: float | None = 2.0,
        patience: float = 120.0,
        tracing: "bool | TracerProvider" = False,
        trace_questions: bool = False,
    ) -> None:
        """Creates a client for the cache at `key`. It connects on first use.

        Args:
            key: The cache's Redis key, or with `partition_by`, the prefix of its keys.
            redis: A URL or a redis-py client. The default is $SEMCACHE_URL, or else localhost.
            embedder: A function from text to a vector. Without one, there are no semantic hits.
            disk: The archive to search after a miss, before the model is called.
            scope: Default scope pairs. A call's `scope` overrides them by name.
            ttl: The lifetime for a call that has no `ttl`. The default is the module's `ttl` setting.
            fallback, mode: The defaults of these options of `Cache.ask`.
            partition_by: The name of a scope pair, such as `tenant`. Each of its values gets its own key.
            cluster: Whether the URL is that of a Cluster node.
            read_from_replicas: Whether lookups also go to replicas, whose answers can be 3 seconds stale.
            local_size: The maximum number of answers in the local tier. 0 disables it.
            timeout: The timeout in seconds of one Redis command or disk tier query.
            embed_timeout: The timeout in seconds of the embedder during a lookup. None disables it.
            patience: The time in seconds to wait for another caller's lease before calling the model.
            tracing: Emits OpenTelemetry spans: True for the global tracer provider, or a provider.
            trace_questions: Whether spans include the text of questions.

        Raises:
            TypeError: `scope` has the key `user`, or a value of an unsupported type.
            ValueError: `fallback`, `mode` or `partition_by` is invalid, or `key` cannot be partitioned.
            ImportError: `tracing` is set, and the `opentelemetry` extra is not installed.
        """
        check_choice("fallback", fallback)
        check_choice("mode", mode)
        server: Any = redis if redis is not None else os.environ.get("SEMCACHE_URL", DEFAULT_URL)
        self.key = key
        """The cache's Redis key."""
        self._default_scope = {} if scope is None else {**scope}
        self._default_scope_arguments = encode_scope(self._default_scope)
        self._keyspace = Keyspace(key, partition_by)
        self._runtime = self._runtime_type()
        self._server = ServerHandle(self._runtime, server, cluster, timeout)
        self._default_fallback = fallback
        self._default_mode: Mode = mode or "normal"
        create_pipeline: Callable[..., LookupPipeline] = LookupPipeline
        if tracing:
            from .tracing import TracedPipeline

            provider = None if tracing is True else tracing
            create_pipeline = partial(
                TracedPipeline, tracer_provider=provider, trace_questions=trace_questions
            )
        self._pipeline = create_pipeline(
            self._server,
            self._keyspace,
            embedder=embedder,
            archive=disk._archive if disk else None,
            default_ttl=ttl,
            local_size=local_size,
            read_from_replicas=read_from_replicas,
            embed_timeout=embed_timeout,
            lease_wait_timeout=patience,
        )
        # A local hit can skip the pipeline, unless the pipeline must trace it or apply a mode.
        self._has_fast_path = self._default_mode == "normal" and not tracing
        self._get_local_answer = self._pipeline.local_tier.get_answer

    def _encode_scope(self, pairs: ScopePairs | None, user: User) -> ScopeArguments:
        """Encodes the default scope, overridden by `pairs`. It is most of the time of a local hit."""
        if pairs is None:
            return self._default_scope_arguments if user is None else encode_scope(self._default_scope, user)
        needs_merge = self._default_scope or type(pairs) is not dict
        return encode_scope(self._merge_scope(pairs) if needs_merge else pairs, user)

    def _merge_scope(self, pairs: ScopePairs) -> ScopePairs:
        return {**self._default_scope, **pairs}

    def _build_request(
        self,
        question: str,
        scope: ScopeArguments,
        tags: Tags = (),
        ttl: Lifetime = None,
        threshold: float | None = None,
        shared: bool = False,
        generate_answer: Callable[[str], Any] | None = None,
        group: Tag | None = None,
        fallback: FallbackOption | None = None,
        mode: Mode | None = None,
    ) -> Request:
        """Applies the cache's defaults, and raises for an invalid option before the model is called."""
        if fallback is not None or mode is not None:
            check_choice("fallback", fallback)
            check_choice("mode", mode)
        fallback = fallback or self._default_fallback
        mode = mode or self._default_mode
        return Request(
            self.key if mode == "bypass" else self._keyspace.get_key(scope),
            question,
            scope,
            () if type(tags) is tuple and not tags else normalize_tags(tags),
            ttl,
            threshold,
            shared,
            generate_answer,
            group,
            USER_FALLBACKS[fallback] if fallback and scope[:1] == ("USER",) else NO_FALLBACK,
            mode,
        )

    def _build_put_request(
        self, question: str, scope: ScopeArguments, tags: Tags, ttl: Lifetime, shared: bool, group: Tag | None
    ) -> Request:
        return Request(self._keyspace.get_key(scope), question, scope, tags, ttl, shared=shared, group=group)

    async def _invalidate_entries(
        self,
        tags: Tags,
        groups: Tags,
        ids: Iterable[int],
        question: str | None,
        user: User,
        scope: ScopePairs | None,
    ) -> int:
        scope_arguments = self._encode_scope(scope, user)
        for name, value in (scope or {}).items():
            if value is None:
                raise ValueError(f"scope[{name!r}] is None, which would select every value of {name}")
        selector = Selector(
            normalize_tags(tags), normalize_tags(groups), tuple(map(int, ids)), question, scope_arguments
        )
        if selector == Selector(scope=scope_arguments) and not scope and user is None:
            raise ValueError(
                "pass tags, groups, ids, question, user or scope; to remove every entry, call clear()"
            )
        # Ids are unique only within a partition.
        key = (self._keyspace.get_key if selector.ids else self._keyspace.find_key)(scope_arguments)
        return await self._pipeline.invalidator.invalidate_entries(await self._list_keys(key), selector)

    async def _list_keys(self, key: str | None = None) -> list[str]:
        """`key`, or if it is None, every key of the cache."""
        return await self._pipeline.registry.list_keys() if key is None else [key]

    async def _list_tenants(self) -> list[str]:
        keys = await self._list_keys() if self._keyspace.partition_by else []
        return sorted(self._keyspace.get_tenant(key).decode(errors="replace") for key in keys)

    async def _clear_entries(self, partition: object) -> int:
        keys = await self._list_keys(self._keyspace.find_partition_key(partition))
        return await self._pipeline.invalidator.clear_entries(keys)

    async def _execute_module_command(
        self, name: str, arguments: Iterable[Argument], partition: object
    ) -> Any:
        if (key := self._keyspace.find_partition_key(partition)) is None:
            raise ValueError(f"{self.key!r} is partitioned, so {name} needs the partition argument")
        if name.upper() in _STORING_COMMANDS:
            await self._pipeline.registry.join_partition(key)
        return await self._server.execute_command(f"SEMCACHE.{name}", key, *arguments)

    async def _fetch_info(self, partition: object) -> Info:
        if (key := self._keyspace.find_partition_key(partition)) is not None:
            return parse_info(await self._server.execute_command("SEMCACHE.INFO", key))
        keys = await self._list_keys()
        commands = [("SEMCACHE.INFO", key) for key in keys or [self._keyspace.template_key]]
        infos = list(map(parse_info, await self._server.execute_all(commands)))
        return merge_infos(infos) | {"partitions": len(keys)}

    async def _update_settings(self, changes: Mapping[str, Argument], partition: object) -> dict[str, str]:
        key, registry = self._keyspace.find_partition_key(partition), self._pipeline.registry
        settings = {name.replace("_", "-").lower(): value for name, value in changes.items()}
        if key is not None:
            # A partition has the common settings only after a join.
            await registry.join_partition(key)
        try:
            if settings and self._keyspace.partition_by is None:
                await self._server.execute_command("SEMCACHE.CONFIG", key, *flatten_settings(settings))
            elif settings:
                await registry.settings.store_settings(key, settings)
                await registry.settings.apply_settings(await self._list_keys(key), confirm=True)
        finally:
            if settings:
                self._pipeline.local_tier.invalidate_entries(key)
        shown_key = self._keyspace.template_key if key is None else key
        return decode_map(await self._server.execute_command("SEMCACHE.CONFIG", shown_key))
