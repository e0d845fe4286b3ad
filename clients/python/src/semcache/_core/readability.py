"""Decides whether an embedder's vector would represent the whole of a text."""

import functools
import itertools
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

ExactOnlyReason = Literal["unreadable", "truncated"]
EXACT_ONLY_REASONS = get_args(ExactOnlyReason)

# English BERT has under 500 tokens in any non-Latin script. A model that was trained on one has thousands.
MIN_SCRIPT_TOKENS = 800
_BYTE_LEVEL_SPACE = "Ġ"
_UNKNOWN_TOKENS = ("[UNK]", "<unk>")
_SCRIPT_ALIASES = {"HIRAGANA": "KANA", "KATAKANA": "KANA", "KATAKANA-HIRAGANA": "KANA", "IDEOGRAPHIC": "CJK"}


def get_exact_only_reason(embedder: object, text: str) -> ExactOnlyReason | None:
    """Returns None for a plain function, whose tokenizer is unknown."""
    get_reason: Callable[[str], ExactOnlyReason | None] | None
    get_reason = getattr(embedder, "get_exact_only_reason", None)
    return get_reason(text) if get_reason else None


@functools.lru_cache(maxsize=1 << 15)
def _get_script(character: str) -> str | None:
    """The script of a non-Latin letter: the first word of its Unicode name."""
    base = unicodedata.normalize("NFKD", character)[:1]
    if not base.isalpha():
        return None
    script = unicodedata.name(base, "UNNAMED").partition(" ")[0]
    return None if script == "LATIN" else _SCRIPT_ALIASES.get(script, script)


class ReadabilityCheck:
    """`tokenizer` is from `tokenizers` or `transformers`. `max_tokens` is the length that it truncates to."""

    def __init__(self, tokenizer: Any, max_tokens: float, unknown_token: str | None = None) -> None:
        vocabulary: dict[str, int] = tokenizer.get_vocab()
        self._max_tokens = max_tokens
        self._unknown_ids = {
            vocabulary[name] for name in (unknown_token, *_UNKNOWN_TOKENS) if name in vocabulary
        }
        if _BYTE_LEVEL_SPACE + "the" in vocabulary:
            tokens = {tokenizer.decode([token_id]).strip() for token_id in vocabulary.values()}
        else:
            tokens = {token.removeprefix("##").removeprefix("▁") for token in vocabulary}
        counts = Counter(_get_script(token[0]) for token in tokens if token and not token.isascii())
        self._scripts = {script for script, count in counts.items() if count >= MIN_SCRIPT_TOKENS}

    def get_reason(self, text: str, token_ids: Sequence[int]) -> ExactOnlyReason | None:
        """`token_ids` is the model's input for `text`, with its prefix and after truncation."""
        # An unknown emoji counts too: it can be the subject of the question.
        if not self._unknown_ids.isdisjoint(token_ids) or self._has_unsupported_word(text):
            return "unreadable"
        return "truncated" if len(token_ids) >= self._max_tokens else None

    def _has_unsupported_word(self, text: str) -> bool:
        """English BERT splits kana or Cyrillic into known letters, and embeds all such texts alike."""
        if text.isascii():
            return False
        scripts = (_get_script(char) for char in text if not unicodedata.category(char).startswith("M"))
        # A single letter, such as π, is a symbol.
        return any(
            first and second and first not in self._scripts for first, second in itertools.pairwise(scripts)
        )
