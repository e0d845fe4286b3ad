"""Stores the settings of a partitioned cache, and applies them to its keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from redis import RedisError

from .keyspace import Keyspace
from .node import Command
from .protocol import Argument, parse_map
from .session import ServerHandle, raise_errors

DEFAULT_VALUE = b"default"
MAX_APPLY_ROUNDS = 10

Settings = dict[bytes, bytes]


def flatten_settings(settings: Mapping[Any, Argument]) -> list[Argument]:
    return [item for pair in settings.items() for item in pair]


class PartitionSettings:
    """Its methods raise the faults of Redis."""

    def __init__(self, server: ServerHandle, keyspace: Keyspace) -> None:
        self._server = server
        self._keyspace = keyspace

    async def store_settings(self, key: str | None, settings: Mapping[str, Argument]) -> None:
        """None stands for all partitions. CONFIG goes first, as an invalid value would fail every join."""
        arguments = flatten_settings(settings)
        cache_key = key or self._keyspace.template_key
        await self._server.execute_all([("SEMCACHE.CONFIG", cache_key, *arguments)], confirm=True)
        hash_key = self._get_hash_key(key) if key else self._keyspace.settings_key
        await self._server.execute_all([("HSET", hash_key, *arguments)], confirm=True)

    async def apply_settings(self, keys: Sequence[str], confirm: bool = False) -> None:
        """Reads the settings again afterwards, as its CONFIG may have overwritten a concurrent change."""
        results: dict[str, Any] = {}
        applied_settings: dict[str, Settings] = {}
        for _ in range(MAX_APPLY_ROUNDS):
            commands: list[Command] = []
            for key, settings in (await self.fetch_settings(keys)).items():
                if isinstance(settings, Exception):
                    results[key] = settings
                elif settings and settings != applied_settings.get(key):
                    applied_settings[key] = settings
                    commands.append(("SEMCACHE.CONFIG", key, *flatten_settings(settings)))
            if not commands:
                break
            replies = await self._server.execute_batch(commands, confirm)
            results.update(zip((command[1] for command in commands), replies, strict=True))
        else:
            raise RedisError(f"the settings changed {MAX_APPLY_ROUNDS} times while they were being applied")
        raise_errors(keys, [results.get(key) for key in keys])

    async def fetch_settings(self, keys: Sequence[str]) -> dict[str, Settings | Exception]:
        hash_keys = [self._keyspace.settings_key, *map(self._get_hash_key, keys)]
        common_reply, *replies = await self._server.execute_batch([("HGETALL", key) for key in hash_keys])
        if isinstance(common_reply, Exception):
            raise common_reply
        common_settings = parse_map(common_reply)
        return {
            key: reply if isinstance(reply, Exception) else _merge_settings(common_settings, parse_map(reply))
            for key, reply in zip(keys, replies, strict=True)
        }

    def _get_hash_key(self, key: str) -> str:
        return f"{self._keyspace.settings_key}:{self._keyspace.get_partition_id(key)}"


def _merge_settings(common_settings: Settings, own_settings: Settings) -> Settings:
    overrides = {name: value for name, value in own_settings.items() if value.lower() != DEFAULT_VALUE}
    return own_settings | common_settings | overrides
