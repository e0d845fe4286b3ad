"""Converts the rows of a FAQ file to entries: one for each wording, in a group for each answer."""

import argparse
import hashlib
from collections import defaultdict
from dataclasses import dataclass

from redis import ResponseError

from .._core.scope import ScopeArguments
from ..synchronous import Cache
from .caches import encode_scope_option, fetch_digest
from .console import InputError, print_diagnostic, track_progress
from .tables import Row
from .wordings import split_wordings

MAX_GROUP_BYTES = 1024
MAX_QUESTION_BYTES_IN_GROUP = 200


@dataclass
class FaqEntry:
    location: str
    question: str
    answer: str
    scope: ScopeArguments
    tags: list[str]
    cost: int
    group: str


@dataclass
class _FaqItem:
    """A row, with the wordings of its continuation rows."""

    row: Row
    scope: ScopeArguments
    wordings: list[str]


def hash_text(text: str | bytes) -> str:
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    return hashlib.sha256(data).hexdigest()[:12]


def build_entries(
    options: argparse.Namespace, cache: Cache, rows: list[Row], faq_name: str
) -> dict[bytes, FaqEntry]:
    """The entries by digest. Raises InputError if one wording has two answers."""
    items = _collect_items(options, rows)
    group_column = options.group_column or _choose_group_column(items)
    entries: dict[bytes, FaqEntry] = {}
    group = ""
    for item in track_progress(items, "validating"):
        row = item.row
        try:
            wordings = {fetch_digest(cache, text, item.scope): text for text in reversed(item.wordings)}
        except (ResponseError, ValueError) as error:
            raise InputError(f"{row.location}: {error}") from None
        duplicates = {digest: entries[digest] for digest in wordings if digest in entries}
        for digest, duplicate in duplicates.items():
            if duplicate.answer != row["answer"]:
                raise InputError(
                    f"{row.location} has the question of {duplicate.location}, and a different answer: "
                    f"{wordings[digest]!r}"
                )
        if name := row[group_column]:
            # An id is unique only in its own file.
            group = f"faq:{faq_name}:{name}" if group_column == "id" else name
        elif duplicates:
            group = next(iter(duplicates.values())).group
        elif not group or "answer" not in row.merged_columns:
            is_short = len(row["question"].encode()) <= MAX_QUESTION_BYTES_IN_GROUP
            group = f"faq:{row['question'] if is_short else hash_text(row['question'])}"
        if len(group.encode()) > MAX_GROUP_BYTES:
            raise InputError(f"{row.location}: {group_column} is longer than {MAX_GROUP_BYTES} bytes")
        tags, cost = [*options.tag, *row.parse_list("tags")], row.parse_count("tokens")
        for digest, question in reversed(wordings.items()):
            all_tags = tags + duplicates[digest].tags if digest in duplicates else tags
            entries[digest] = FaqEntry(
                row.location, question, row["answer"], item.scope, all_tags, cost, group
            )
    return entries


def _collect_items(options: argparse.Namespace, rows: list[Row]) -> list[_FaqItem]:
    items: list[_FaqItem] = []
    for row in rows:
        if not row.is_continuation:
            pairs = dict(options.scope) | {name: row[name] for name in options.scope_column}
            items.append(_FaqItem(row, encode_scope_option(pairs), [row["question"]]))
        items[-1].wordings += [text for cell in row.alternative_cells for text in split_wordings(cell)]
        if "answer" in row.formatted_columns:
            print_diagnostic(
                f"{row.location}: the answer is stored as {row['answer']}, without its number format; "
                "if it needs a unit or a % sign, enter it as text"
            )
    return items


def _choose_group_column(items: list[_FaqItem]) -> str:
    """`group` or `id`, unless one of its values has two answers: it is then a category. Else empty."""
    for column in "group", "id":
        answers: defaultdict[tuple[str, ScopeArguments], set[str]] = defaultdict(set)
        for item in items:
            if item.row[column]:
                answers[item.row[column], item.scope].add(item.row["answer"])
        if categories := [name for (name, _), texts in answers.items() if len(texts) > 1]:
            print_diagnostic(
                f"ignored the {column} column, as {categories[0]!r} has different answers; "
                f"if they are interchangeable, pass --group-column {column}"
            )
        elif answers:
            return column
    return ""
