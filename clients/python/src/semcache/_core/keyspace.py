"""The Redis keys and the channel of one cache, as docs/partitions.md defines them."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from .scope import ScopeArguments, encode_scope

CHANNEL_PREFIX = "__semcache__:"
TRANSCRIPT_SUFFIX = "responses"


class Channel(NamedTuple):
    name: bytes
    is_pattern: bool


@functools.lru_cache(maxsize=1 << 14)
def encode_partition_id(tenant: str | bytes) -> str:
    partition_id = quote(tenant, safe="")
    return f"%72{partition_id[1:]}" if partition_id == TRANSCRIPT_SUFFIX else partition_id


class Keyspace:
    """Without `partition_by`, the cache's only key is its name."""

    def __init__(self, name: str, partition_by: str | None) -> None:
        self.name = name
        self.partition_by = partition_by
        self.registry_key = f"{name}::partitions"
        self.settings_key = f"{name}::settings"
        self.template_key = name if partition_by is None else f"{name}::template"
        """A cache key that has the settings of all partitions."""
        if partition_by is None:
            self.channel = Channel(f"{CHANNEL_PREFIX}{name}".encode(), is_pattern=False)
            return
        if not isinstance(partition_by, str) or partition_by in ("", "user"):
            raise ValueError(f"partition_by must name a scope pair other than 'user', not {partition_by!r}")
        if not name or name.endswith(":") or "{" in name or "}" in name:
            raise ValueError(
                f"the key of a partitioned cache cannot be empty, contain a brace or end with ':': {name!r}"
            )
        escaped_name = re.sub(r"[\\*?\[\]]", r"\\\g<0>", name)
        self.channel = Channel(f"{CHANNEL_PREFIX}{escaped_name}:*".encode(), is_pattern=True)

    def find_key(self, scope: ScopeArguments) -> str | None:
        """Returns None if the cache is partitioned and `scope` has no tenant."""
        if self.partition_by is None:
            return self.name
        for index in range(3 if scope[:1] == ("USER",) else 1, len(scope), 3):
            if scope[index] == self.partition_by:
                if not (tenant := scope[index + 1]):
                    raise ValueError(f"scope[{self.partition_by!r}] is empty, and so names no partition")
                return f"{self.name}:{encode_partition_id(tenant)}"
        return None

    def get_key(self, scope: ScopeArguments) -> str:
        if (key := self.find_key(scope)) is None:
            raise ValueError(f"scope lacks {self.partition_by!r}, by which {self.name!r} is partitioned")
        return key

    def find_partition_key(self, partition: object) -> str | None:
        """The key for the `partition` argument of a method. None stands for all partitions."""
        if partition is None:
            return self.find_key(())
        if self.partition_by is None:
            raise ValueError(f"partition is {partition!r}, but {self.name!r} has no partition_by")
        return self.get_key(encode_scope({self.partition_by: partition}))

    def get_partition_id(self, key: str) -> str:
        return key[len(self.name) + 1 :]

    def get_tenant(self, key: str) -> bytes:
        return unquote_to_bytes(self.get_partition_id(key))

    def add_tenant(self, scope: ScopeArguments, key: str) -> ScopeArguments:
        """Adds the pair that `key` stands for, if `scope` lacks it."""
        if self.partition_by is None or self.find_key(scope):
            return scope
        return (*scope, "SCOPE", self.partition_by, self.get_tenant(key))

    def iterate_keys(self, partition_ids: list[bytes]) -> Iterator[str]:
        return (f"{self.name}:{partition_id.decode()}" for partition_id in partition_ids)
