"""Replays a log of questions on a temporary cache, for `semcache replay` and `semcache report`."""

import argparse
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from ..answer import Answer, Reply
from ..synchronous import Cache
from .caches import encode_scope_option, open_temporary_cache
from .console import InputError, track_progress
from .embedding import embed_texts
from .faq import hash_text
from .seeding import CopiedEntry, copy_entries
from .tables import Row, TableReader

HEADERLESS_LOG_COLUMNS = ("question", "intent")


class Tally(NamedTuple):
    """The counts over a range of questions."""

    question_count: int
    hit_count: int
    labelled_hit_count: int
    """The hits that are known to be right or wrong."""
    wrong_hit_count: int


class Checkpoint(NamedTuple):
    total: Tally
    interval: Tally
    """The counts since the previous checkpoint."""


@dataclass
class ReplayResult:
    label_column: str | None
    """The column that decides whether a hit is right."""
    history: list[Tally] = field(default_factory=lambda: [Tally(0, 0, 0, 0)])
    """The counts after each number of questions."""
    layer_counts: Counter[str] = field(default_factory=Counter)
    miss_reason_counts: Counter[str] = field(default_factory=Counter)
    copied_entry_count: int = 0
    copied_hit_count: int = 0
    total_tokens: int = 0
    saved_tokens: int = 0
    elapsed_seconds: float = 0.0
    info: dict[str, Any] = field(default_factory=dict)
    """The INFO of the temporary cache after the last question."""

    @property
    def total(self) -> Tally:
        return self.history[-1]

    def compute_checkpoints(self, count: int) -> list[Checkpoint]:
        """Divides the log into `count` equal intervals, at most one for each question."""
        count = min(count, self.total.question_count)
        totals = [self.history[self.total.question_count * index // count] for index in range(count + 1)]
        return [
            Checkpoint(end, Tally(*(after - before for before, after in zip(start, end, strict=True))))
            for start, end in pairwise(totals)
        ]


class _HitChecker:
    """Decides whether a hit is right, from the labels of the log."""

    def __init__(self, rows: list[Row], columns: list[str], copied_entries: dict[int, CopiedEntry]) -> None:
        self._labels = {column: {row[column].casefold() for row in rows} - {""} for column in columns}
        self.label_column = next((column for column in columns if self._labels[column]), None)
        self._copied_entries = copied_entries
        self._rows_by_id: dict[int | None, Row] = {}

    def record_miss(self, row: Row, answer: Answer) -> None:
        self._rows_by_id[answer.id] = row

    def check_hit(self, row: Row, answer: Answer) -> bool | None:
        """Returns None if nothing shows whether the hit is right."""
        if copied_entry := self._copied_entries.get(answer.id or 0):
            return self._check_copied_entry(row, copied_entry)
        stored_row, column = self._rows_by_id.get(answer.id), self.label_column
        if stored_row and column and row[column] and stored_row[column]:
            return row[column].casefold() == stored_row[column].casefold()
        return None

    def _check_copied_entry(self, row: Row, entry: CopiedEntry) -> bool | None:
        if row["answer"] and hash_text(row["answer"]) == entry.answer_hash:
            return True
        # A different answer can be a paraphrase, and a group that the log never names is not comparable.
        group = (entry.group or "").casefold()
        for column, labels in self._labels.items():
            if row[column] and group in labels:
                return row[column].casefold() == group
        return None


def replay_log(options: argparse.Namespace, source: Cache, path: Path) -> ReplayResult:
    """Replays the file at `path` with the settings of `source`, which is not changed."""
    encode_scope_option(dict(options.scope))
    label_columns = list(dict.fromkeys(["intent", options.group_column or "intent"]))
    rows = TableReader.from_options(
        options,
        path,
        ["question", *options.scope_column],
        [*label_columns, "answer", "tokens"],
        default_columns=() if options.scope_column else HEADERLESS_LOG_COLUMNS,
    ).read_rows()
    if options.group_column and not any(row[options.group_column] for row in rows):
        raise InputError(f"{path} has no values in a column named {options.group_column}")
    embedder = embed_texts(options, source, (row["question"] for row in rows))
    # A log has no timestamps, so the default TTL and refresh are disabled.
    with open_temporary_cache(options, source, embedder, ttl=0, refresh_ahead=0) as cache:
        copied_entries = copy_entries(source, cache) if options.from_cache else {}
        checker = _HitChecker(rows, label_columns, copied_entries)
        result = ReplayResult(checker.label_column, copied_entry_count=len(copied_entries))
        started_at = perf_counter()
        for row in track_progress(rows, "replaying"):
            answer = _ask_question(options, cache, row)
            result.copied_hit_count += answer.id in copied_entries
            _record_answer(result, checker, row, answer)
        result.elapsed_seconds, result.info = perf_counter() - started_at, cache.info()
    return result


def _build_logged_reply(row: Row, group_column: str | None, question: str) -> Reply:
    return Reply(row["answer"] or "An answer.", group=(group_column and row[group_column]) or None)


def _ask_question(options: argparse.Namespace, cache: Cache, row: Row) -> Answer:
    # The library reserves the name `user`.
    pairs = {("column-user" if name == "user" else name): row[name] for name in options.scope_column}
    generate_answer = partial(_build_logged_reply, row, options.group_column)
    answer = cache.ask(row["question"], generate_answer, scope=dict(options.scope) | pairs)
    if answer.reason == "fault":
        # `ask` suppresses an outage, which would skew the results. `info` raises it.
        cache.info()
    return answer


def _record_answer(result: ReplayResult, checker: _HitChecker, row: Row, answer: Answer) -> None:
    tokens, is_right = row.parse_count("tokens"), None
    result.layer_counts[answer.layer] += 1
    result.total_tokens += tokens
    if answer.reason:
        result.miss_reason_counts[answer.reason] += 1
        checker.record_miss(row, answer)
    else:
        result.saved_tokens += tokens
        is_right = checker.check_hit(row, answer)
    total = result.total
    result.history.append(
        Tally(
            total.question_count + 1,
            total.hit_count + (not answer.reason),
            total.labelled_hit_count + (is_right is not None),
            total.wrong_hit_count + (is_right is False),
        )
    )
