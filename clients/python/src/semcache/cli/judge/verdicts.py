"""Reads a verdict from a model's reply. A wrong verdict costs more than none, so the rules are strict."""

import json
import re
import unicodedata
from typing import Literal

Verdict = Literal["SAME", "DIFFERENT"]

_REASONING_START = re.compile(r"<(?:think|thinking|reasoning)>")
_REASONING_END = re.compile(r"</(?:think|thinking|reasoning)>")
_MARKUP = re.compile(
    r"```\w*|</?(?:answer|verdict)>|\\(?:boxed|text)|[*_`#\"“”「」【】\[\]{}]|(?<!\w)'|'(?!\w)"
)
_SENTENCE = re.compile(r"[^.!?。\n]+[.!?。]*")
_CLAUSE_SEPARATOR = re.compile(r"[,;(、—–]| - |\bbecause\b|\bsince\b|因为")
_PREFIX = (
    r"(?:(?:so|therefore|thus) )?"
    r"(?:(?:the |my )?(?:final )?(?:verdict|answer|result|conclusion|reply)(?: ?:| is:?) ?"
    r"|(?:they|these|both|(?:the|these|both)(?: two)? questions)(?: are|'re) "
    r"|(?:所以|因此)?(?:最终)?(?:结论|答案|判断|结果|回答)(?: ?:|是|为) ?"
    r"|这?(?:两个问题|两者|二者|它们)的?(?:意思|含义)?是?|意思)?"
)
_SUFFIX = r"(?: questions?|的)?(?::.*)?"
_PHRASES: dict[Verdict, re.Pattern[str]] = {
    "SAME": re.compile(rf"{_PREFIX}(?:(?:the )?same|yes|相同|一样|一樣|一致|是){_SUFFIX}"),
    "DIFFERENT": re.compile(
        rf"{_PREFIX}(?:different|not (?:the )?same|(?:they )?aren't the same|no"
        rf"|并?不(?:同|相同|一样|一樣|一致|是)|否){_SUFFIX}"
    ),
}
_UNCERTAINTY = re.compile(
    r"\b(?:not sure|unsure|unclear|uncertain|can(?:not|'t) (?:tell|say|determine|decide)|depends|maybe)\b"
    r"|不确定|无法(?:判断|确定)|不一定"
)
_CONTRAST = re.compile(r"\b(?:but|however|though|although|except|unless|different|differs?)\b|但|不过|不同")


def parse_verdict(reply: object) -> Verdict | None:
    """Returns None unless the reply starts or ends with a verdict, and contradicts it nowhere."""
    if isinstance(reply, bool):
        return "SAME" if reply else "DIFFERENT"
    if not isinstance(reply, str):
        return None
    text = _REASONING_END.split(unicodedata.normalize("NFKC", reply).casefold().replace("’", "'"))[-1]
    if _REASONING_START.search(text) or _UNCERTAINTY.search(text):
        return None
    if (fields := _parse_json_object(text)) is not None:
        verdicts = {parse_verdict(fields[key]) for key in ("verdict", "same", "answer") if key in fields}
        return verdicts.pop() if len(verdicts) == 1 else None
    sentences = [item.strip() for item in _SENTENCE.findall(_MARKUP.sub("", text)) if item.strip()]
    clause_verdicts = [list(map(_match_phrase, _CLAUSE_SEPARATOR.split(item))) for item in sentences]
    if len({verdict for clauses in clause_verdicts for verdict in clauses if verdict}) != 1:
        return None
    verdict, sentence = clause_verdicts[0][0], sentences[0]
    if not verdict:
        verdict, sentence = clause_verdicts[-1][-1], sentences[-1]
    return None if verdict == "SAME" and _CONTRAST.search(sentence) else verdict


def _match_phrase(clause: str) -> Verdict | None:
    clause = clause.strip(" .!。")
    return next((verdict for verdict, phrase in _PHRASES.items() if phrase.fullmatch(clause)), None)


def _parse_json_object(text: str) -> dict[str, object] | None:
    try:
        value = json.loads(text.strip().strip("`").removeprefix("json"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
