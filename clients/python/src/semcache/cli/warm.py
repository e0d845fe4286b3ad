"""`semcache warm`: loads a FAQ and pins it."""

import argparse
import shlex
from collections import Counter
from collections.abc import Collection
from contextlib import nullcontext

from redis import ResponseError

from .._core.request import Request
from .._core.runtime import run_sync
from ..answer import Reply
from ..synchronous import Cache
from .caches import encode_scope_option, list_keys, open_cache, open_disk_tier
from .columns import ALTERNATIVES
from .console import InputError, replace_control_characters, track_progress
from .embedding import embed_texts
from .faq import FaqEntry, build_entries
from .faq_sync import FaqOwner, StaleEntries, find_stale_entries, remove_entries
from .tables import TableReader

MAX_LISTED_QUESTIONS = 5


def _store_entries(cache: Cache, entries: Collection[FaqEntry], owner: FaqOwner, pin: bool) -> None:
    for stored_count, entry in enumerate(track_progress(entries, "storing")):
        request = Request(
            cache._keyspace.get_key(entry.scope), entry.question, entry.scope, entry.tags, shared=True
        )
        reply = Reply(entry.answer, owner.build_tags(entry.answer), entry.cost, group=entry.group)
        try:
            entry_id = run_sync(cache._pipeline.put_answer(request, reply, pin=pin))
        except ResponseError as error:
            message = f"{entry.location}: {error} ({stored_count:,} entries before it were stored)"
            raise InputError(message) from None
        if entry_id is None:
            raise InputError(f"{entry.location}: the question is pinned; omit --no-pin, or unpin it first")


def _validate_skipped_sheets(reader: TableReader, stale: StaleEntries) -> None:
    """A sheet whose header was damaged must not count as deleted."""
    questions = {entry.question for entry in stale.entries}
    for sheet in reader.skipped_sheets:
        if any(cell.strip() in questions for cells in sheet.rows for cell in cells):
            raise InputError(
                f"--sync would remove the questions of sheet {sheet.name!r}, which has no header row: "
                "add one, or hide or delete the sheet"
            )


def _print_stale_entries(stale: StaleEntries, is_removed: bool) -> None:
    count = len(stale.entries)
    if is_removed:
        print(f"removed {count:,} wordings that are no longer in the file")
    elif count:
        print(f"{count:,} wordings are no longer in the file, and are still served: remove them with --sync")
    for entry in stale.entries[:MAX_LISTED_QUESTIONS]:
        print(f"  {replace_control_characters(entry.question):.100}")
    if count > MAX_LISTED_QUESTIONS:
        print(f"  and {count - MAX_LISTED_QUESTIONS:,} more")
    for name, other_count in stale.previous_name_counts.items():
        print(
            f"kept {other_count:,} wordings of another FAQ; if this file replaces it, remove them with "
            f"--sync --name {shlex.quote(replace_control_characters(name))}"
        )


def run_command(options: argparse.Namespace) -> int:
    if options.partition_by and options.partition_by not in (*dict(options.scope), *options.scope_column):
        name = options.partition_by
        raise InputError(f"each row needs a partition: pass --scope {name}=VALUE or --scope-column {name}")
    group_columns = [options.group_column] if options.group_column else ["group", "id"]
    required = ["question", "answer", *options.scope_column]
    reader = TableReader.from_options(
        options, options.file, required, ["tags", "tokens", ALTERNATIVES, *group_columns]
    )
    rows, owner = reader.read_rows(), FaqOwner.from_options(options)
    if options.group_column and not any(row[options.group_column] for row in rows):
        raise InputError(f"{options.file} has no values in a column named {options.group_column}")
    with open_disk_tier(options.disk) if options.disk else nullcontext() as disk:
        # Every row is validated before the first PUT, so that an invalid file leaves the cache unchanged.
        with open_cache(options) as cache:
            entries = build_entries(options, cache, rows, owner.name)
            keys = {cache._keyspace.get_key(entry.scope) for entry in entries.values()}
            embedder = embed_texts(options, cache, (entry.question for entry in entries.values()), keys)
            # A tenant that has left the file still has entries.
            scanned_keys = list_keys(cache, encode_scope_option(dict(options.scope)))
            stale = find_stale_entries(cache, disk, owner, entries, scanned_keys)
        if options.sync:
            _validate_skipped_sheets(reader, stale)
        with open_cache(options, embedder=embedder, disk=disk) as cache:
            _store_entries(cache, entries.values(), owner, pin=not options.no_pin)
            if options.sync:
                remove_entries(cache, stale.entries)
            may_have_archive = options.no_pin and cache.info()["evicted"]
    answer_count = len({(entry.scope, entry.group, entry.answer) for entry in entries.values()})
    wordings = f", with {len(entries):,} wordings" if len(entries) > answer_count else ""
    print(f"{'stored' if options.no_pin else 'pinned'} {answer_count:,} answers in {options.key}{wordings}")
    reason_counts = Counter(embedder.get_exact_only_reason(entry.question) for entry in entries.values())
    for reason in filter(None, reason_counts):
        print(f"{reason_counts[reason]:,} of them match by exact wording only: {reason} for this embedder")
    _print_stale_entries(stale, options.sync)
    if may_have_archive and not options.disk:
        print("archived entries were not checked: if the cache has a disk tier, pass --disk")
    return 0
