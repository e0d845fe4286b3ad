"""The worker's commands to Redis: fetching pairs, sending verdicts, and recording skipped pairs."""

import hashlib
import json
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

from redis import ResponseError

from ..._core.info import Info
from ..._core.protocol import parse_map
from ..._core.runtime import run_sync
from ..._core.session import raise_errors
from ...synchronous import Cache
from ..caches import fetch_infos, list_keys
from .prompt import Prompt, build_prompt
from .verdicts import Verdict

SKIP_TTL_SECONDS = 30 * 86400
MAX_LOCAL_SKIPS = 100_000
# The worker collects its calls between two polls.
MAX_POLL_SECONDS = 1.0
REQUEUE_INTERVAL_SECONDS = 10.0


@dataclass(eq=False)
class Pair:
    key: str
    token: bytes
    asked: bytes
    stored: bytes
    score: float
    prompt: Prompt
    digest: str
    """Identifies the key, questions and model. The token can differ between two offers of one pair."""
    failure_count: int = 0
    """The failed calls that suggest a fault of this pair, because other calls succeeded around them."""
    reply_count_at_failure: int = -1


def _count_ungrouped_entries(info: Info) -> int:
    return int(info["entries"] - info["grouped-entries"])


class PairSource:
    """Each method raises the errors of redis-py."""

    def __init__(self, cache: Cache, model_name: str) -> None:
        self._cache, self._model_name = cache, model_name
        self._skipped_digests: dict[str, None] = {}
        self._keys: deque[str] = deque()
        self._requeue_at = 0.0
        self._ungrouped_count = 0

    def fetch_pair(self) -> Pair | None:
        """Partitions take turns. One that has no pair leaves the queue until the next `_queue_keys`."""
        errors = self._queue_keys() if not self._keys or monotonic() >= self._requeue_at else {}
        deadline = monotonic() + MAX_POLL_SECONDS
        while self._keys and monotonic() < deadline:
            key = self._keys.popleft()
            try:
                reply = self._cache._execute_command("SEMCACHE.PAIRS", key, "COUNT", 1)
            except Exception:
                # The next queue omits the other keys of a failed node.
                self._keys.clear()
                raise
            if reply:
                self._keys.append(key)
                return self._parse_pair(key, reply[0])
        raise_errors(list(errors), list(errors.values()))
        return None

    def count_ungrouped_entries(self) -> int:
        """For a partitioned cache, the count dates from the last `_queue_keys`."""
        if self._cache._keyspace.partition_by is None:
            return _count_ungrouped_entries(self._cache.info())
        return self._ungrouped_count

    def _queue_keys(self) -> dict[str, Exception]:
        """Adds every key that has entries. Returns the exceptions of the partitions that failed."""
        self._requeue_at = monotonic() + REQUEUE_INTERVAL_SECONDS
        if self._cache._keyspace.partition_by is None:
            self._keys = deque([self._cache.key])
            return {}
        infos, errors = fetch_infos(self._cache, list_keys(self._cache))
        self._ungrouped_count = sum(map(_count_ungrouped_entries, infos.values()))
        used_keys = (key for key, info in infos.items() if info["entries"])
        self._keys = deque(dict.fromkeys([*self._keys, *used_keys]))
        return errors

    def send_verdict(self, pair: Pair, verdict: Verdict) -> None:
        arguments = verdict, pair.asked, pair.stored, pair.score, "PAIR", pair.token
        self._cache._execute_command("SEMCACHE.FEEDBACK", pair.key, *arguments)

    def mark_skipped(self, pair: Pair) -> None:
        """The record is in Redis too, so that a restarted worker does not pay for the pair again."""
        self._skipped_digests[pair.digest] = None
        if len(self._skipped_digests) > MAX_LOCAL_SKIPS:
            del self._skipped_digests[next(iter(self._skipped_digests))]
        self._execute_on_skip_key("SET", pair, 1, "EX", SKIP_TTL_SECONDS)

    def is_skipped(self, pair: Pair) -> bool:
        return pair.digest in self._skipped_digests or bool(self._execute_on_skip_key("EXISTS", pair))

    def disconnect(self) -> None:
        """After a failover, a new connection to the same address can reach the new primary."""
        run_sync(self._cache._server.get_session().router.disconnect())

    def _execute_on_skip_key(self, command: str, pair: Pair, *arguments: Any) -> Any:
        key = f"{pair.key}:judge-skip:{pair.digest}"
        # An ACL can limit the worker to the module's commands.
        with suppress(ResponseError):
            return self._cache._execute_command(command, key, *arguments)
        return None

    def _parse_pair(self, key: str, reply: Any) -> Pair:
        fields = parse_map(reply)
        asked, stored = fields[b"asked"], fields[b"stored"]
        texts = asked.decode(errors="replace"), stored.decode(errors="replace")
        digest = hashlib.sha256(json.dumps([key, self._model_name, *sorted(texts)]).encode()).hexdigest()[:32]
        prompt = build_prompt(*texts, fields[b"answer"] or b"")
        return Pair(key, fields[b"pair"], asked, stored, min(float(fields[b"score"]), 1.0), prompt, digest)
