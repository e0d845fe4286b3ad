"""`semcache metrics`: exports the sizes and counters of caches to Prometheus."""

import argparse
import heapq
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError
from redis.exceptions import RedisClusterException

from .._core.info import Info, count_hits, merge_infos
from .._core.protocol import decode_map
from ..errors import PartitionError
from ..synchronous import Cache
from .caches import execute_on_keys, fetch_infos, list_keys, open_cache
from .console import describe_error, print_diagnostic

MetricTable = dict[str, tuple[str, str]]
"""The metric name and help text for each field of `_CacheReader.fetch_values`."""

GAUGES = {
    "up": ("up", "1 if the cache exists, and its server or all of its partitions answered."),
    "partitions": ("partitions", "Partitions of a partitioned cache."),
    "unreachable": ("unreachable_partitions", "Partitions that did not answer."),
    "entries": ("entries", "Entries in the cache."),
    "pinned": ("pinned_entries", "Pinned entries."),
    "aliases": ("aliases", "Paraphrases that map to an entry."),
    "scopes": ("scopes", "Scopes with entries."),
    "leases": ("leases", "Model calls in progress."),
    "memory": ("memory_bytes", "Memory in use."),
    "fence-memory": ("fence_memory_bytes", "Memory of the record of past invalidations."),
    "max-memory": ("max_memory_bytes", "The memory budget; 0 is unlimited."),
    "threshold": ("threshold", "The effective cosine threshold."),
    "error-rate": ("error_ratio", "The estimated fraction of semantic hits that are wrong."),
    "error-samples": ("error_samples", "Samples behind semcache_error_ratio."),
    "groups": ("groups", "Answer groups."),
    "grouped-entries": ("grouped_entries", "Entries that are in a group."),
    "labels": ("labels", "Training labels from groups and the judge."),
    "label-noise": ("label_noise_ratio", "The estimated fraction of labels that are wrong."),
    "judge-pending": ("judge_pending", "Pairs that wait for the judge."),
}
COUNTERS = {
    "tokens-saved": ("tokens_saved", "Tokens that hits saved."),
    "stored": ("stored", "Answers stored."),
    "declined": ("declined", "Answers declined."),
    "expired": ("expired", "Entries that expired."),
    "evicted": ("evicted", "Entries evicted, including archived ones."),
    "invalidated": ("invalidated", "Entries invalidated."),
    "shadow-hits": ("shadow_hits", "Shadow lookups that would have hit."),
    "shadow-misses": ("shadow_misses", "Shadow lookups that missed."),
    "shadow-tokens": ("shadow_tokens", "Tokens that shadow hits would have saved."),
}
# A GET with no vector can miss for these reasons, and the module decrements the count when the lookup is
# repeated with a vector or by FETCH. Prometheus would read that as a counter reset, so they are a gauge.
PROVISIONAL_MISS_REASONS = {"no-vector", "personal", "too-long", "number"}


PARTITION_GAUGES = {name: GAUGES[name] for name in ("entries", "memory", "max-memory")}
PARTITION_COUNTERS = {
    "hits": ("hits", "Hits."),
    **{name: COUNTERS[name] for name in ("tokens-saved", "stored", "evicted")},
}


def _is_counter(field: str) -> bool:
    prefix, _, label = field.partition("-")
    return (
        field in COUNTERS
        or prefix == "hits"
        or (prefix == "misses" and label not in ("", *PROVISIONAL_MISS_REASONS))
    )


class _CacheReader:
    """Reads one cache on each scrape."""

    def __init__(self, cache: Cache, top_partition_count: int) -> None:
        self.cache = cache
        self._top_partition_count = top_partition_count
        self._totals: Counter[str] = Counter()
        self._previous_counters: dict[str, dict[str, int]] = {}
        self._last_problem = ""

    def fetch_values(self) -> tuple[Info, dict[str, Info]]:
        """The values of the whole cache, and those of its largest partitions by partition id."""
        try:
            if self.cache._keyspace.partition_by is not None:
                return self._fetch_partitioned_values()
            # Only a key that does not exist uses no memory.
            if not (info := self.cache.info())["memory"]:
                is_pattern = "*" in self.cache.key
                hint = "; for all partitions of NAME, pass NAME --partition-by PAIR" if is_pattern else ""
                return self._report_problem(f"the key does not exist{hint}")
            self._last_problem = ""
            return info | {"up": 1, "max-memory": int(self.cache.config()["max-memory"])}, {}
        except (RedisError, RedisClusterException) as error:
            return self._report_problem(describe_error(error))

    def _report_problem(self, problem: str) -> tuple[Info, dict[str, Info]]:
        if problem != self._last_problem:
            print_diagnostic(f"{self.cache.key}: {problem}")
        self._last_problem = problem
        return {"up": 0}, {}

    def _fetch_partitioned_values(self) -> tuple[Info, dict[str, Info]]:
        infos, errors = fetch_infos(self.cache, list_keys(self.cache))
        infos = {key: info for key, info in infos.items() if info["memory"]}
        self._add_counter_increases(infos, errors)
        if errors:
            self._report_problem(describe_error(PartitionError(errors)))
        elif not infos:
            return self._report_problem("no partition exists")
        else:
            self._last_problem = ""
        values = {"up": int(not errors), "partitions": len(infos) + len(errors), "unreachable": len(errors)}
        if not infos:
            return values, {}
        keys = heapq.nlargest(self._top_partition_count, infos, lambda key: infos[key]["memory"])
        partitions = {
            self.cache._keyspace.get_partition_id(key): infos[key]
            | {"hits": count_hits(infos[key]), "max-memory": int(decode_map(settings)["max-memory"])}
            for key, settings in execute_on_keys(self.cache, keys, "CONFIG").items()
        }
        return merge_infos(list(infos.values())) | self._totals | values, partitions

    def _add_counter_increases(self, infos: dict[str, Info], unreachable_keys: Collection[str]) -> None:
        """A plain sum would fall when a partition is deleted or unreachable, which reads as a reset."""
        previous = self._previous_counters
        self._previous_counters = {key: previous[key] for key in unreachable_keys if key in previous}
        fields = list(filter(_is_counter, next(iter(infos.values()), ())))
        for key, info in infos.items():
            counters = self._previous_counters[key] = {field: info[field] for field in fields if info[field]}
            for field, value in counters.items():
                self._totals[field] += max(value - previous.get(key, {}).get(field, 0), 0)


def _create_families(
    prefix: str, gauges: MetricTable, counters: MetricTable, labels: list[str]
) -> dict[str, GaugeMetricFamily | CounterMetricFamily]:
    return {
        field: family_type(f"{prefix}_{name}", help_text, labels=labels)
        for family_type, metrics in ((GaugeMetricFamily, gauges), (CounterMetricFamily, counters))
        for field, (name, help_text) in metrics.items()
    }


class CacheCollector(Collector):
    """The number of series does not depend on the number of partitions."""

    def __init__(self, caches: Sequence[Cache], top_partition_count: int = 0) -> None:
        self._readers = [_CacheReader(cache, top_partition_count) for cache in caches]
        # The HTTP server runs each scrape in its own thread.
        self._lock = threading.Lock()

    def collect(self) -> Iterator[Metric]:
        families = _create_families("semcache", GAUGES, COUNTERS, ["cache"])
        partition_families = _create_families(
            "semcache_partition", PARTITION_GAUGES, PARTITION_COUNTERS, ["cache", "partition"]
        )
        hits = CounterMetricFamily("semcache_hits", "Hits, by layer.", labels=["cache", "layer"])
        misses = CounterMetricFamily("semcache_misses", "Misses, by reason.", labels=["cache", "reason"])
        provisional_misses = GaugeMetricFamily(
            "semcache_provisional_misses",
            "Misses, for the reasons whose count a repeated lookup can decrement.",
            labels=["cache", "reason"],
        )
        with self._lock:
            results = {reader.cache.key: reader.fetch_values() for reader in self._readers}
        for key, (values, partitions) in results.items():
            for field, value in values.items():
                prefix, _, label = field.partition("-")
                if prefix == "hits" and label:
                    hits.add_metric([key, label], value)
                elif prefix == "misses" and label:
                    family = provisional_misses if label in PROVISIONAL_MISS_REASONS else misses
                    family.add_metric([key, label], value)
                elif field in families and value is not None:
                    families[field].add_metric([key], float(value))
            for partition_id, info in partitions.items():
                for field, partition_family in partition_families.items():
                    partition_family.add_metric([key, partition_id], info[field])
        yield from (*families.values(), hits, misses, provisional_misses, *partition_families.values())


def run_command(options: argparse.Namespace) -> int:
    with ExitStack() as stack:
        caches = [
            stack.enter_context(open_cache(argparse.Namespace(**vars(options), key=key)))
            for key in dict.fromkeys(options.keys)
        ]
        registry = CollectorRegistry(auto_describe=False)
        registry.register(CacheCollector(caches, options.top_partitions))
        if options.once:
            print(generate_latest(registry).decode(), end="")
            return 0
        server, thread = start_http_server(options.port, options.bind, registry)
        print_diagnostic(f"serving http://{options.bind}:{server.server_port}/metrics")
        thread.join()
    return 0
