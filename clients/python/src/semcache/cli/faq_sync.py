"""Finds and removes the entries that an earlier `semcache warm` stored from the same FAQ."""

import argparse
import itertools
import json
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from .._core.digests import fetch_digests
from .._core.protocol import parse_map
from .._core.runtime import run_sync
from .._core.scope import build_scope
from .._core.selector import Selector
from ..synchronous import Cache
from .faq import hash_text

if TYPE_CHECKING:
    from ..disk import DiskTier

FAQ_TAG = "semcache.faq"
INVALIDATE_BATCH_SIZE = 1000


@dataclass
class FaqOwner:
    """Identifies a FAQ by its name and its `--scope`. Its tags mark the entries that it stores."""

    name: str
    scope_hash: str

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> "FaqOwner":
        # The default name differs between files called `faq.csv` in two directories.
        source_hash = hash_text(json.dumps([str(options.file.parent.resolve()), sorted(options.sheets)]))
        scope_hash = hash_text(json.dumps(sorted(dict(options.scope).items())))
        return cls(options.name or f"{options.file.name}@{source_hash}", scope_hash)

    def build_tags(self, answer: str) -> list[str]:
        return [FAQ_TAG, self._build_tag_prefix(answer) + self.name]

    def parse_faq_name(self, tags: Sequence[bytes], answer: bytes) -> str | None:
        """The name of the FAQ that stored `answer` with this `--scope`, if any."""
        prefix = self._build_tag_prefix(answer).encode()
        names = (tag.removeprefix(prefix) for tag in tags if tag.startswith(prefix))
        return next((name.decode(errors="replace") for name in names), None)

    def _build_tag_prefix(self, answer: str | bytes) -> str:
        # An application's replacing PUT inherits the tags. The answer's hash shows that it has done so.
        return f"{FAQ_TAG}:{self.scope_hash}:{hash_text(answer)}:"


class StaleEntry(NamedTuple):
    key: str
    id: int
    question: str


@dataclass
class StaleEntries:
    """The stored entries whose wording is not in the file."""

    entries: list[StaleEntry] = field(default_factory=list)
    """Those of this FAQ, in Redis or in the archive."""
    previous_name_counts: Counter[str] = field(default_factory=Counter)
    """The number in each other FAQ that may be this one, before its file was moved or renamed."""


def find_stale_entries(
    cache: Cache,
    disk: "DiskTier | None",
    owner: FaqOwner,
    file_digests: Container[bytes],
    keys: Sequence[str],
) -> StaleEntries:
    stale, own_entries = StaleEntries(), set()
    other_counts: Counter[str] = Counter()
    overlapping_names = set()
    pages = ((key, page) for key in keys for page in cache._scan_key(key, "TAG", FAQ_TAG))
    for key, entry in ((key, entry) for key, page in pages for entry in page):
        if not (name := owner.parse_faq_name(entry[b"tags"], entry[b"answer"])):
            continue
        scope = build_scope(parse_map(entry[b"scope"]).items())
        digest = run_sync(fetch_digests(cache._server, key, entry[b"question"], scope)).current
        if digest in file_digests:
            overlapping_names.add(name)
        elif name == owner.name:
            own_entries.add(StaleEntry(key, entry[b"id"], entry[b"question"].decode()))
        else:
            other_counts[name] += 1
    # The archive is read second, so that an entry that the archiver moves meanwhile is found.
    for row in disk._archive.list_tagged_rows(keys, FAQ_TAG.encode()) if disk else ():
        if row.digest not in file_digests and owner.parse_faq_name(row.tags, row.answer) == owner.name:
            own_entries.add(StaleEntry(row.cache, row.id, row.question.decode()))
    stale.entries = sorted(own_entries)
    for name, count in other_counts.items():
        if name in overlapping_names or name.partition("@")[0] == owner.name.partition("@")[0]:
            stale.previous_name_counts[name] = count
    return stale


def remove_entries(cache: Cache, entries: Sequence[StaleEntry]) -> None:
    """`entries` is sorted. Selects by id, so that an entry that has been replaced since the scan stays."""
    for key, key_entries in itertools.groupby(entries, lambda entry: entry.key):
        ids = tuple(entry.id for entry in key_entries)
        for start in range(0, len(ids), INVALIDATE_BATCH_SIZE):
            selector = Selector(ids=ids[start : start + INVALIDATE_BATCH_SIZE])
            run_sync(cache._pipeline.invalidator.invalidate_entries([key], selector))
