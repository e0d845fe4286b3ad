"""Scores labelled pairs of questions on a temporary cache."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from redis import ResponseError

from .._core.protocol import decode_map, parse_map
from .._core.scope import encode_scope
from ..synchronous import Cache
from .caches import fetch_digest, open_temporary_cache
from .console import InputError, track_progress
from .embedding import PrecomputedEmbedder, embed_texts
from .tables import TableReader

# The lowest score that AUDIT samples.
MIN_AUDIT_SCORE = 0.80
THRESHOLDS = [percent / 100 for percent in range(80, 100)]


@dataclass
class ScoredPair:
    """A labelled pair, and the result of looking up `asked` in a scope that holds only `stored`."""

    index: int
    """The row index, which is also the pair's scope in the temporary cache."""
    stored: str
    asked: str
    is_same: bool
    score: float
    verdict: str
    """`hit`, or the miss reason, under the cache's settings."""
    passes_guards: bool
    is_exact: bool


@dataclass
class ThresholdPoint:
    threshold: float
    hit_count: int
    wrong_count: int


@dataclass
class PairScorer:
    """`cache` is a temporary cache that holds the first question of each pair."""

    cache: Cache
    embedder: PrecomputedEmbedder

    def score_pair(self, index: int, stored: str, asked: str, is_same: bool) -> ScoredPair:
        scope = encode_scope({"pair": index})
        query = (asked, *self.embedder.get_vector_arguments(asked), *scope)
        explanation = parse_map(self.cache.command("EXPLAIN", *query))
        # At threshold 0, the score does not cause a miss.
        guard_explanation = parse_map(self.cache.command("EXPLAIN", *query, "THRESHOLD", 0))
        # An exact-only question has no candidates.
        reason = self.embedder.get_exact_only_reason(asked) or self.embedder.get_exact_only_reason(stored)
        placeholder = [{b"score": 0, b"verdict": reason or "too-long"}]
        candidate = decode_map((explanation[b"candidates"] or placeholder)[0])
        guard_candidate = decode_map((guard_explanation[b"candidates"] or placeholder)[0])
        return ScoredPair(
            index,
            stored,
            asked,
            is_same,
            score=float(candidate["score"]),
            verdict=candidate["verdict"],
            passes_guards=guard_candidate["verdict"] == "hit",
            is_exact=fetch_digest(self.cache, stored, scope) == explanation[b"digest"],
        )


@contextmanager
def score_pairs(options: argparse.Namespace, source: Cache) -> Iterator[tuple[list[ScoredPair], PairScorer]]:
    """Scores `options.file` with the settings of `source`. The scorer's cache is deleted on exit."""
    required = ["question_a", "question_b", "same"]
    rows = TableReader.from_options(options, options.file, required).read_rows()
    labels = [row.parse_bool("same") for row in rows]
    questions = (row[column] for row in rows for column in ("question_a", "question_b"))
    embedder = embed_texts(options, source, questions)
    with open_temporary_cache(
        options, source, embedder, max_memory=0, max_entries=0, ttl=0, live_ttl=0
    ) as cache:
        scorer, pairs = PairScorer(cache, embedder), []
        try:
            # All pairs are stored first, so that an `auto` threshold is constant during scoring.
            for index, row in enumerate(track_progress(rows, "storing")):
                cache.put(row["question_a"], "An answer.", scope={"pair": index}, shared=True)
            for index, row in enumerate(track_progress(rows, "scoring")):
                pairs.append(scorer.score_pair(index, row["question_a"], row["question_b"], labels[index]))
        except ResponseError as error:
            raise InputError(f"{row.location}: {error}") from None
        yield pairs, scorer


def compute_threshold_curve(pairs: list[ScoredPair]) -> list[ThresholdPoint]:
    """The hits and wrong hits at each of `THRESHOLDS`, with the guards applied."""
    points = []
    for threshold in THRESHOLDS:
        hits = [pair for pair in pairs if pair.passes_guards and pair.score >= threshold]
        points.append(ThresholdPoint(threshold, len(hits), sum(not pair.is_same for pair in hits)))
    return points
