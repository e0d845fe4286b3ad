"""Splits a cell that lists several wordings of a question."""

import json
import re

# A comma or a slash separates only after a question mark. Elsewhere it is part of a question.
_SEPARATOR = re.compile(r"[\n\r\t\v\u2028|｜]+|[#＃]{2,}(?![#＃])|(?<=[?？]) *[,，、/]")
_SEMICOLON = re.compile(r"[;；]")
# In a cell that has other separators, `I paid; where is my order?` is one question.
_NON_PROSE_SEMICOLON = re.compile(r";(?! [a-z])|；")
_LIST_MARKER = re.compile(r"(?:[-*] |[•·]|[(（]?\d{1,2}[.．、)）](?!\d)|[①-⑳])\s*")
_PLACEHOLDERS = {"n/a", "na", "none", "null", "无", "無", "暂无"}


def split_wordings(cell: str) -> list[str]:
    """Accepts a JSON list too. List markers and placeholders such as `-` are removed."""
    items = _parse_json_list(cell)
    if items is None:
        parts = _SEPARATOR.split(cell)
        semicolon = _NON_PROSE_SEMICOLON if len(parts) > 1 else _SEMICOLON
        items = [item.strip() for part in parts for item in semicolon.split(part) if item.strip()]
        if all(map(_LIST_MARKER.match, items)):
            items = [_LIST_MARKER.sub("", item, count=1) for item in items]
    return [item for item in items if any(map(str.isalnum, item)) and item.casefold() not in _PLACEHOLDERS]


def _parse_json_list(cell: str) -> list[str] | None:
    try:
        value = json.loads(cell)
    except ValueError:
        return None
    return [str(item).strip() for item in value] if isinstance(value, list) else None
