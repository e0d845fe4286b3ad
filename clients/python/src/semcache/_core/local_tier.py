"""An in-process cache of hot entries."""

import threading
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from time import monotonic

from ..answer import Answer
from .protocol import ReplyFields, parse_answer
from .request import Request
from .scope import ScopeArguments

MAX_TOTAL_BYTES = 16 << 20
MAX_ENTRY_BYTES = MAX_TOTAL_BYTES // 16
# No message reports that an entry is no longer hot, so each is looked up in Redis again after this time.
MAX_AGE_SECONDS = 10.0

# The question, scope and threshold. The scope of a partitioned cache has the tenant.
_LocalKey = tuple[str, ScopeArguments, float | None]


@dataclass(slots=True)
class Validity:
    """The time until which copies from one node are served. That node's subscription advances it."""

    deadline: float = 0.0


@dataclass(slots=True)
class _LocalEntry:
    answer: Answer
    key: str
    entry_id: int
    validity: Validity
    expires_at: float
    byte_count: int
    hit_count: int = 0
    reported_hit_count: int = 0


class LocalTier:
    """A bounded FIFO cache, for all partitions of one cache."""

    def __init__(self, capacity: int) -> None:
        self.version = 0
        """Incremented by each invalidation."""
        self.capacity = capacity
        self.reset_state()

    def reset_state(self) -> None:
        """Also runs in a forked child, where the lock may be held and the pending hits are the parent's."""
        self.version += 1
        self._entries: dict[_LocalKey, _LocalEntry] = {}
        self._local_keys: dict[str, set[_LocalKey]] = {}
        """The entries of each Redis key."""
        self._byte_count = 0
        self._pending_hits: Counter[tuple[str, int]] = Counter()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get_answer(self, question: str, scope: ScopeArguments, threshold: float | None) -> Answer | None:
        entry = self._entries.get((question, scope, threshold))
        if entry is not None and (now := monotonic()) < entry.expires_at and now < entry.validity.deadline:
            entry.hit_count += 1
            return entry.answer
        return None

    def add_hit(
        self,
        request: Request,
        hit: ReplyFields,
        validity: Validity,
        version: int,
        sent_at: float,
        max_age: float = MAX_AGE_SECONDS,
    ) -> None:
        """`version` and `sent_at` date from before the lookup. An invalidation since then discards `hit`."""
        lifetimes = [ms / 1000 for ms in (hit[b"pttl"], hit[b"refresh-in"]) if ms >= 0]
        byte_count = len(hit[b"answer"]) + len(hit[b"question"]) + len(request.question)
        if byte_count > MAX_ENTRY_BYTES:
            return
        local_key = (request.question, request.scope, request.threshold)
        expires_at = sent_at + min([max_age, *lifetimes])
        answer = parse_answer(hit, "local")
        entry = _LocalEntry(answer, request.key, hit[b"id"], validity, expires_at, byte_count)
        with self._lock:
            if version != self.version:
                return
            if local_key in self._entries:
                self._remove_entry(local_key)
            self._entries[local_key] = entry
            self._local_keys.setdefault(request.key, set()).add(local_key)
            self._byte_count += byte_count
            while len(self._entries) > self.capacity or self._byte_count > MAX_TOTAL_BYTES:
                self._remove_entry(next(iter(self._entries)))

    def record_replica_hit(self, key: str, entry_id: int) -> None:
        with self._lock:
            self._pending_hits[key, entry_id] += 1

    def invalidate_entries(self, key: str | None = None, ids: Collection[int] | None = None) -> None:
        """Removes the entries of `key` that have these `ids`. None selects every key, or every id."""
        with self._lock:
            self.version += 1
            for local_key in list(self._entries if key is None else self._local_keys.get(key, ())):
                if ids is None or self._entries[local_key].entry_id in ids:
                    self._remove_entry(local_key)

    def drain_hit_counts(self) -> Counter[tuple[str, int]]:
        """Returns the number of hits on each key and id since the last call, and removes expired entries."""
        with self._lock:
            now = monotonic()
            for local_key, entry in list(self._entries.items()):
                self._record_pending_hits(entry)
                if entry.expires_at <= now:
                    self._remove_entry(local_key)
            hit_counts, self._pending_hits = self._pending_hits, Counter()
        return hit_counts

    def _remove_entry(self, local_key: _LocalKey) -> None:
        entry = self._entries.pop(local_key)
        self._local_keys[entry.key].remove(local_key)
        if not self._local_keys[entry.key]:
            del self._local_keys[entry.key]
        self._byte_count -= entry.byte_count
        self._record_pending_hits(entry)

    def _record_pending_hits(self, entry: _LocalEntry) -> None:
        # `get_answer` takes no lock, so `hit_count` is read once and never reset.
        hit_count = entry.hit_count
        if hit_count > entry.reported_hit_count:
            self._pending_hits[entry.key, entry.entry_id] += hit_count - entry.reported_hit_count
            entry.reported_hit_count = hit_count
