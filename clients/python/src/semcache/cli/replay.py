"""`semcache replay`: measures what a cache would have saved on a log of questions."""

import argparse

from .caches import open_cache
from .console import format_percent, print_diagnostic
from .simulation import HEADERLESS_LOG_COLUMNS, ReplayResult, replay_log

__all__ = ["HEADERLESS_LOG_COLUMNS", "run_command"]

HIT_LAYERS = ("exact", "alias", "semantic")
MAX_INTERVAL_COUNT = 10
MIN_INTERVAL_SIZE = 10
BAR_WIDTH = 40


def _print_intervals(result: ReplayResult) -> None:
    interval_count = min(result.total.question_count // MIN_INTERVAL_SIZE, MAX_INTERVAL_COUNT)
    if interval_count < 2:
        return
    print(f"{'questions':>19}  hit rate  wrong hits")
    for total, interval in result.compute_checkpoints(interval_count):
        questions = f"{total.question_count - interval.question_count + 1:,} to {total.question_count:,}"
        hit_rate = format_percent(interval.hit_count, interval.question_count)
        error_rate = format_percent(interval.wrong_hit_count, interval.labelled_hit_count)
        bar = "#" * round(BAR_WIDTH * interval.hit_count / interval.question_count)
        print(f"{questions:>19}  {hit_rate:>8}  {error_rate:>10}  {bar}".rstrip())
    print()


def _print_hits(options: argparse.Namespace, result: ReplayResult) -> None:
    question_count, hit_count, labelled_count, wrong_count = result.total
    print(f"questions     {question_count:,}")
    print(f"hit rate      {format_percent(hit_count, question_count)} ({hit_count:,} model calls saved)")
    for layer in HIT_LAYERS:
        print(f"  {layer:<11} {result.layer_counts[layer]:,}")
    if options.from_cache:
        print(f"copied        {result.copied_entry_count:,} entries, with {result.copied_hit_count:,} hits")
    if result.label_column:
        labels = "intents" if result.label_column == "intent" else "groups"
        error_rate = format_percent(wrong_count, labelled_count)
        print(f"wrong hits    {wrong_count:,} ({error_rate} of hits, by their {labels})")
        if hit_count > labelled_count:
            print(f"  unlabelled  {hit_count - labelled_count:,} hits count as neither right nor wrong")
    if result.total_tokens:
        saved_percent = format_percent(result.saved_tokens, result.total_tokens)
        print(f"tokens saved  {result.saved_tokens:,} ({saved_percent})")
        if options.price:
            print(f"money saved   {options.price.format_cost(result.saved_tokens)}")
    elif options.price:
        print_diagnostic(f"--price has no effect, as {options.file} has no tokens column")


def run_command(options: argparse.Namespace) -> int:
    with open_cache(options) as source:
        result = replay_log(options, source, options.file)
    _print_intervals(result)
    _print_hits(options, result)
    info = result.info
    print(f"misses        {result.layer_counts['model']:,}")
    for reason, count in result.miss_reason_counts.most_common():
        print(f"  {reason:<11} {count:,}")
    print(f"threshold     {info['threshold']:.3g}")
    groups = f" in {info['groups']:,} groups" if info.get("groups") else ""
    print(f"cache         {info['entries']:,} entries{groups}, {info['memory'] / (1 << 20):.1f} MiB")
    ms_per_question = result.elapsed_seconds / result.total.question_count * 1000
    print_diagnostic(f"took {ms_per_question:.2f} ms per question, excluding the embedder")
    return 0
