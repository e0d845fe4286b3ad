"""Terminal output, and the error that the command reports without a traceback."""

import sys
import unicodedata
from collections.abc import Iterable
from typing import Any, TypeVar

from redis.exceptions import MovedError
from tqdm import tqdm

from ..errors import PartitionError

T = TypeVar("T")


class InputError(Exception):
    """An invalid option or file. The message says how to fix it."""


def create_progress_bar(
    description: str, items: Iterable[Any] | None = None, *, total: int | None = None, unit: str = "it"
) -> "tqdm[Any]":
    """The bar appears only on a terminal, and only after half a second."""
    return tqdm(items, desc=description, total=total, unit=unit, disable=None, delay=0.5, leave=False)


def track_progress(items: Iterable[T], description: str) -> Iterable[T]:
    return create_progress_bar(description, items)


def replace_control_characters(text: str) -> str:
    """Prevents stored text from sending escape sequences to the terminal."""
    return "".join(" " if unicodedata.category(character) == "Cc" else character for character in text)


def format_percent(numerator: float, denominator: float) -> str:
    return f"{numerator / denominator:.1%}" if denominator else "n/a"


def describe_error(error: Exception) -> str:
    causes = error.errors.values() if isinstance(error, PartitionError) else [error]
    if all(isinstance(cause, MovedError) for cause in causes):
        return "the server is a Cluster node: add --cluster"
    if "unknown command 'SEMCACHE.PAIRS'" in str(error):
        return "the server's semcache module has no SEMCACHE.PAIRS: upgrade it"
    if "unknown command" in str(error):
        return "the server has not loaded the semcache module: start it with --loadmodule libsemcache.so"
    return str(error)


def print_diagnostic(message: str) -> None:
    print(message, file=sys.stderr)
