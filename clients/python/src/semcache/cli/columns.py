"""Finds the requested columns among the names in a header."""

import re
import unicodedata
from collections.abc import Sequence

ALTERNATIVES = "alternatives"
# The accepted names of each column, after `normalize_name`, in order of precedence.
_SYNONYMS = {
    "question": "question questions query q prompt text 问题 問題 "
    "standardquestion 标准问题 标准问 标准问法 標準問題 標準問 標準問法",
    "answer": "answer answers response reply a 答案 回答 standardanswer 标准答案 回复 標準答案 回覆",
    ALTERNATIVES: "alternatives alternative alternativequestions alternativequestion alternatequestions "
    "alternatequestion alternativewordings similarquestions similarquestion paraphrases paraphrase variants "
    "variant variations wordings phrasings utterances synonyms 相似问法 相似问题 相似问 扩展问 扩展问法 "
    "扩展问题 其他问法 同义问法 同义问 相似問法 相似問題 相似問 擴展問 其他問法",
    "group": "group answergroup groupid 分组 分組",
    "id": "id faqid 编号 編號 问题id 知识id",
    "tags": "tags tag 标签 標籤",
    "intent": "intent intents label category 意图 意圖",
    "tokens": "tokens totaltokens",
    "question_a": "questiona question1 sentence1 texta stored 问题1",
    "question_b": "questionb question2 sentence2 textb asked 问题2",
    "same": "same isduplicate duplicate label 相同",
}
# A remark after a column's name, as in `question (required)`.
_REMARK = re.compile(r"(?<=\S)\s*[(（\[【].*", re.DOTALL)


def normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, normalize_text(name)))


def match_columns(
    names: Sequence[str], required: Sequence[str], optional: Sequence[str]
) -> dict[str, list[int]]:
    """The indexes in `names` of each requested column that it has. A duplicate column has several."""
    full_names = [normalize_name(name) for name in names]
    short_names = [normalize_name(_REMARK.sub("", name)) for name in names]
    matches = {}
    for column in [*required, *optional]:
        synonyms = _SYNONYMS[column].split() if column in _SYNONYMS else [normalize_name(column)]
        if column == ALTERNATIVES:
            # Some files have a numbered column for each wording.
            indexes = [i for i, name in enumerate(short_names) if name.rstrip("0123456789") in synonyms]
        else:
            indexes = _find_first_synonym(full_names, synonyms)
            if not indexes and column in required:
                indexes = _find_first_synonym(short_names, synonyms)
        if indexes:
            matches[column] = indexes
    return matches


def _find_first_synonym(names: Sequence[str], synonyms: Sequence[str]) -> list[int]:
    synonym = next((synonym for synonym in synonyms if synonym in names), None)
    return [index for index, name in enumerate(names) if name == synonym]
