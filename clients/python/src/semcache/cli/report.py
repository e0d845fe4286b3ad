"""`semcache report`: writes a self-contained HTML page about a cache."""

import argparse
import heapq
import math
from collections import Counter
from datetime import datetime, timezone
from importlib import resources
from typing import Any

import jinja2

from .._core.info import Info, count_hits, parse_info
from .._core.protocol import decode_map
from ..synchronous import Cache
from .caches import execute_on_keys, fetch_audit_samples, list_keys, open_cache
from .console import create_progress_bar, format_percent
from .pairs import THRESHOLDS, ThresholdPoint, compute_threshold_curve, score_pairs
from .simulation import replay_log

TOP_GROUP_COUNT = 10
TOP_PARTITION_COUNT = 20
MAX_EXAMPLE_BYTES = 400
MAX_TRAFFIC_INTERVALS = 25
MIN_TRAFFIC_INTERVAL_SIZE = 40
TOP_QUESTION_COUNT = 20
MAX_AUDIT_SAMPLES = 300
MAX_SCANNED_ENTRIES = 200_000
# An older module has none of these fields.
INFO_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("groups", "labels", "judge-pending", "shadow-hits", "shadow-misses"), 0),
    "label-noise": None,
}
HIT_LABELS = {
    "hits-touched": "local memory and replicas",
    "hits-exact": "exact wording",
    "hits-alias": "known paraphrase",
    "hits-semantic": "by meaning",
}


def _summarize_entries(cache: Cache, entry_count: int) -> dict[str, Any]:
    """`heat` has the label and entry count of ten equal buckets. `top_groups` omits private scopes."""
    buckets = [0] * 10
    group_sizes: Counter[bytes] = Counter()
    group_hits: Counter[bytes] = Counter()
    examples: dict[bytes, bytes] = {}
    with create_progress_bar("scanning", total=min(entry_count, MAX_SCANNED_ENTRIES)) as bar:
        for page in cache.scan("PRIVATE"):
            for entry in page:
                buckets[min(int(float(entry[b"heat"]) / 10), 9)] += 1
                if entry.get(b"group") and entry[b"user"] is None:
                    group_sizes[entry[b"group"]] += 1
                    group_hits[entry[b"group"]] += entry[b"hits"]
                    examples.setdefault(entry[b"group"], entry[b"question"][:MAX_EXAMPLE_BYTES])
            bar.update(len(page))
            if sum(buckets) >= MAX_SCANNED_ENTRIES:
                break
    return {
        "heat": [(f"{10 * index} to {10 * index + 10}", count) for index, count in enumerate(buckets)],
        "top_groups": [
            {
                "name": name.decode(errors="replace"),
                "example": examples[name].decode(errors="ignore"),
                "entry_count": size,
                "hit_count": group_hits[name],
            }
            for name, size in group_sizes.most_common(TOP_GROUP_COUNT)
        ],
    }


def _build_traffic_chart(options: argparse.Namespace, cache: Cache) -> dict[str, Any]:
    """The rates of each interval of `--log`, and the cumulative rates at its end."""
    result = replay_log(options, cache, options.log)
    question_count = result.total.question_count
    interval_count = min(max(question_count // MIN_TRAFFIC_INTERVAL_SIZE, 4), MAX_TRAFFIC_INTERVALS)
    checkpoints = result.compute_checkpoints(interval_count)
    hit_rates: dict[str, list[tuple[int, float]]] = {"interval": [], "total": []}
    error_rates: dict[str, list[tuple[int, float]]] = {"interval": [], "total": []}
    for checkpoint in checkpoints:
        for kind, tally in checkpoint._asdict().items():
            position = checkpoint.total.question_count
            hit_rates[kind].append((position, tally.hit_count / tally.question_count))
            if tally.labelled_hit_count:
                error_rates[kind].append((position, tally.wrong_hit_count / tally.labelled_hit_count))
    max_error_rate = max((rate for _, rate in error_rates["interval"]), default=0)
    return {
        "result": result,
        "filename": options.log.name,
        "group_column": options.group_column,
        "checkpoints": checkpoints,
        "hit_rates": hit_rates,
        "error_rates": error_rates,
        # Rounded up to a multiple of 4%, so that each of the four grid lines is at a whole percentage.
        "error_y_max": max(math.ceil(max_error_rate * 25), 1) / 25,
    }


def _build_chart(points: list[ThresholdPoint], total: int, pairs_filename: str | None) -> dict[str, Any]:
    """Without a file of labelled pairs, the chart has no error rates."""
    hit_rates = [(point.threshold, point.hit_count / total) for point in points]
    error_rates = [
        (point.threshold, point.wrong_count / point.hit_count)
        for point in points
        if point.hit_count and pairs_filename
    ]
    return {
        "points": points,
        "total": total,
        "hit_rates": hit_rates,
        "error_rates": error_rates,
        # Rounded up to a multiple of 20%.
        "y_max": max(math.ceil(max(rate for _, rate in hit_rates + error_rates) * 5), 1) / 5,
        "pairs_filename": pairs_filename,
    }


def _build_threshold_chart(options: argparse.Namespace, cache: Cache) -> dict[str, Any] | None:
    if options.file:
        with score_pairs(options, cache) as (pairs, _):
            return _build_chart(compute_threshold_curve(pairs), len(pairs), options.file.name)
    scores = [float(sample["score"]) for sample in fetch_audit_samples(cache, MAX_AUDIT_SAMPLES)]
    points = [
        ThresholdPoint(threshold, sum(score >= threshold for score in scores), 0) for threshold in THRESHOLDS
    ]
    return _build_chart(points, len(scores), None) if scores else None


def _fetch_top_entries(cache: Cache, infos: dict[str, Info]) -> list[dict[str, Any]]:
    """In a partitioned cache, an entry's `share` is weighted by its partition's share of the hits."""
    hit_counts = {key: count_hits(info) for key, info in infos.items() if info["entries"]}
    total_count = sum(hit_counts.values())
    entries = []
    for key, reply in execute_on_keys(cache, list(hit_counts), "TOP", "COUNT", TOP_QUESTION_COUNT).items():
        weight = hit_counts[key] / total_count if total_count else 1
        for entry in map(decode_map, reply):
            entries.append(
                entry | {"scope": decode_map(entry["scope"]), "share": float(entry["share"]) * weight}
            )
    return heapq.nlargest(TOP_QUESTION_COUNT, entries, lambda entry: entry["hits"])


def _list_largest_partitions(cache: Cache, infos: dict[str, Info]) -> list[Info]:
    keys = heapq.nlargest(TOP_PARTITION_COUNT, infos, lambda key: infos[key]["memory"])
    return [infos[key] | {"tenant": cache._keyspace.get_tenant(key).decode(errors="replace")} for key in keys]


def run_command(options: argparse.Namespace) -> int:
    with open_cache(options) as cache:
        info = INFO_DEFAULTS | cache.info()
        misses = [
            (name.removeprefix("misses-"), count)
            for name, count in info.items()
            if name.startswith("misses-") and count
        ]
        replies = execute_on_keys(cache, list_keys(cache), "INFO")
        infos = {key: parse_info(reply) for key, reply in replies.items()}
        context = {
            "key": options.key,
            "now": datetime.now(timezone.utc),
            "info": info,
            "settings": cache.config(),
            "hits": [(label, info[name]) for name, label in HIT_LABELS.items()],
            "misses": sorted(misses, key=lambda miss: -miss[1]),
            "top_entries": _fetch_top_entries(cache, infos),
            "partitions": _list_largest_partitions(cache, infos) if options.partition_by else [],
            **_summarize_entries(cache, info["entries"]),
            "price": options.price,
            "traffic": options.log and _build_traffic_chart(options, cache),
            "chart": _build_threshold_chart(options, cache),
        }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(number="{:,}".format, percent=format_percent)
    template = (resources.files(__package__) / "report.html").read_text("utf-8")
    options.output.write_text(environment.from_string(template).render(context), "utf-8")
    print(f"wrote {options.output}")
    return 0
