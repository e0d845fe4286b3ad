"""`semcache calibrate`: measures the wrong-hit rate of a cache's settings on labelled pairs."""

import argparse
import random
from collections import Counter

from ..synchronous import Cache
from .caches import open_cache
from .console import format_percent, track_progress
from .pairs import MIN_AUDIT_SCORE, PairScorer, ScoredPair, compute_threshold_curve, score_pairs

RESCORED_FRACTION = 0.1


def _print_threshold_curve(pairs: list[ScoredPair]) -> None:
    print("threshold      hits  hit rate     wrong  of hits")
    for point in compute_threshold_curve(pairs):
        hit_rate = format_percent(point.hit_count, len(pairs))
        error_rate = format_percent(point.wrong_count, point.hit_count)
        hit_cells = f"{point.hit_count:9,} {hit_rate:>9}"
        print(f"{point.threshold:9.2f} {hit_cells} {point.wrong_count:9,} {error_rate:>8}")


def _check_error_rate(hit_count: int, wrong_count: int, max_error: float) -> bool:
    if not hit_count:
        print("FAIL: no pair was served, so the wrong-hit rate is undefined")
        return False
    error_rate = wrong_count / hit_count
    has_passed = error_rate <= max_error
    print(f"{'PASS' if has_passed else 'FAIL'}: {error_rate:.2%} of hits are wrong, limit {max_error:.2%}")
    return has_passed


def _apply_verdicts(cache: Cache, pairs: list[ScoredPair], scorer: PairScorer, threshold: float) -> None:
    """Sends the verdicts to `cache`, and to the temporary cache to measure their effect."""
    min_score = min(MIN_AUDIT_SCORE, threshold)
    training_pairs = [
        pair for pair in pairs if pair.score >= min_score and not pair.is_exact and pair.verdict != "personal"
    ]
    # Recent verdicts have the most weight, and a file may be sorted by its labels.
    random.Random(0).shuffle(training_pairs)
    # The verifier of `cache` uses its own max-error, whatever --max-error and --set are.
    max_error = cache.config()["max-error"]
    scorer.cache.config(max_error=max_error)
    # A pair always hits after its own SAME verdict, so the last pairs are rescored just before theirs.
    first_rescored_index = int(len(training_pairs) * (1 - RESCORED_FRACTION))
    rescored_verdicts = []
    for index, pair in enumerate(track_progress(training_pairs, "training")):
        if index >= first_rescored_index and pair.is_same and pair.verdict == "hit":
            rescored_verdicts.append(scorer.score_pair(pair.index, pair.stored, pair.asked, True).verdict)
        verdict = "SAME" if pair.is_same else "DIFFERENT"
        for target in cache, scorer.cache:
            target.command("FEEDBACK", verdict, pair.asked, pair.stored, min(pair.score, 1), "SAMPLED")
    print(f"sent {len(training_pairs):,} verdicts to {cache.key}")
    if rejected_count := sum(result != "hit" for result in rescored_verdicts):
        extent = "all" if rejected_count == len(rescored_verdicts) else f"{rejected_count:,}"
        print(
            f"WARNING: at the cache's max-error of {max_error}, these verdicts stop {extent} of a sample of "
            f"{len(rescored_verdicts):,} correct semantic hits. Raise max-error, or undo every verdict with "
            f"SEMCACHE.FEEDBACK {cache.key} RESET"
        )


def run_command(options: argparse.Namespace) -> int:
    with open_cache(options) as cache, score_pairs(options, cache) as (pairs, scorer):
        threshold = scorer.cache.info()["threshold"]
        settings = cache.config() | {name.replace("_", "-"): value for name, value in options.settings}
        max_error = float(settings["max-error"]) if options.max_error is None else options.max_error
        hits = [pair for pair in pairs if pair.verdict == "hit"]
        wrong_count = sum(not pair.is_same for pair in hits)
        same_count = sum(pair.is_same for pair in pairs)

        print(f"{len(pairs):,} pairs, {same_count:,} of them the same\n")
        _print_threshold_curve(pairs)
        print(f"\nat threshold {threshold:.3g}: {len(hits):,} hits, {wrong_count:,} wrong")
        print(f"same pairs served: {format_percent(len(hits) - wrong_count, same_count)}")
        if reasons := Counter(pair.verdict for pair in pairs if pair.verdict != "hit").most_common():
            print("not served: " + ", ".join(f"{reason} {count:,}" for reason, count in reasons))

        has_passed = _check_error_rate(len(hits), wrong_count, max_error)
        if options.apply and has_passed:
            _apply_verdicts(cache, pairs, scorer, threshold)
        elif options.apply:
            print(f"no verdict was applied to {options.key}, as the check failed")
    return 0 if has_passed else 1
