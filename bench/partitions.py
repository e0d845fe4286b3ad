"""Runs a partitioned cache on a Cluster under load, through a resharding and a killed primary.

It exits with status 1 if an answer crosses a tenant or is stale, or if a flood evicts another tenant's entry.
"""

import argparse
import asyncio
import logging
import multiprocessing
import random
import socket
import statistics
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from time import monotonic, sleep
from typing import Any

from library import embed_text, generate_question  # type: ignore[import-not-found]
from redis import Connection, RedisError
from redis.exceptions import RedisClusterException

from semcache import AsyncCache, Cache
from semcache.cli.metrics import CacheCollector
from temporary_servers import SERVER_PATH, RedisServer, run_redis_cluster, wait_until

NAME = "support"
OPTIONS: dict[str, Any] = {"cluster": True, "partition_by": "tenant", "embedder": embed_text}
QUESTIONS = [prefix + generate_question(seed) for seed in range(2) for prefix in ("", "Please, ")]
PHASES = ("steady", "resharding", "failover", "flood")
HOT_TENANT_COUNT = 20
THREADS_PER_CLIENT = 8
LOCAL_STALENESS_SECONDS = 0.1
WAITER_COUNT = 200
WAITER_TRIAL_COUNT = 15
CONTEXT = multiprocessing.get_context("spawn")


class SharedState:
    """An answer records `clock` at the start of its model call. An invalidation first increments it."""

    def __init__(self, tenant_count: int, is_verbose: bool) -> None:
        self.tenant_count = tenant_count
        self.is_verbose = is_verbose
        self.clock = CONTEXT.Value("q", 0)
        self.phase_index = CONTEXT.RawValue("q", 0)
        # The clock value and completion time of each tenant's last confirmed invalidation. Index -1 is for
        # an invalidation of all tenants.
        self.min_versions = CONTEXT.RawArray("q", tenant_count + 1)
        self.confirmed_at = CONTEXT.RawArray("d", tenant_count + 1)
        self.results: Any = CONTEXT.Queue()

    def get_phase(self) -> str | None:
        return PHASES[self.phase_index.value] if self.phase_index.value < len(PHASES) else None

    def choose_tenant(self) -> int:
        return random.randrange(HOT_TENANT_COUNT if random.random() < 0.5 else self.tenant_count)


def check_lookup(cache: Cache, state: SharedState, tenant: int) -> list[str]:
    """Returns the names of the counters to increment."""

    def call_model(question: str) -> str:
        answer = f"{tenant} {state.clock.value}"
        sleep(random.uniform(0, 0.02))
        return answer

    invalidations = [(state.min_versions[index], state.confirmed_at[index]) for index in (tenant, -1)]
    started_at = monotonic()
    answer = cache.ask(
        random.choice(QUESTIONS), call_model, scope={"tenant": tenant}, tags="faq", shared=True
    )
    answer_tenant, version = map(int, answer.text.split())
    ages = [started_at - confirmed_at for min_version, confirmed_at in invalidations if version < min_version]
    is_tolerated = answer.layer == "local" and all(age < LOCAL_STALENESS_SECONDS for age in ages)
    flags = {
        "lookups": True,
        "hits": answer.layer != "model",
        "local hits": answer.layer == "local",
        "faults": answer.reason == "fault",
        "wrong tenant": answer_tenant != tenant,
        "stale": ages and not is_tolerated,
        "stale, local, under 100 ms": ages and is_tolerated,
    }
    return [name for name, is_set in flags.items() if is_set]


def run_client(url: str, state: SharedState, rate: float, read_from_replicas: bool) -> None:
    def run_lookups(_: int) -> Counter[tuple[str, str]]:
        counts: Counter[tuple[str, str]] = Counter()
        while phase := state.get_phase():
            next_lookup_at = monotonic() + random.expovariate(rate / THREADS_PER_CLIENT)
            names = check_lookup(cache, state, state.choose_tenant())
            counts.update((state.get_phase() or phase, name) for name in names)
            sleep(max(next_lookup_at - monotonic(), 0))
        return counts

    logging.disable(logging.NOTSET if state.is_verbose else logging.WARNING)
    with (
        Cache(NAME, url, read_from_replicas=read_from_replicas, **OPTIONS) as cache,
        ThreadPoolExecutor(THREADS_PER_CLIENT) as pool,
    ):
        results, max_thread_count = pool.map(run_lookups, range(THREADS_PER_CLIENT)), 0
        while state.get_phase():
            job_threads = [thread for thread in threading.enumerate() if thread.name == "semcache"]
            max_thread_count = max(max_thread_count, len(job_threads))
            sleep(0.05)
        state.results.put((sum(results, Counter()), max_thread_count))


def run_invalidations(cache: Cache, state: SharedState, is_broadcast: bool, counts: Counter[Any]) -> None:
    while phase := state.get_phase():
        tenant = -1 if is_broadcast else state.choose_tenant()
        with state.clock.get_lock():
            version = state.clock.value = state.clock.value + 1
        name = "invalidations of all tenants" if is_broadcast else "invalidations of one tenant"
        try:
            cache.invalidate(tags="faq", scope=None if is_broadcast else {"tenant": tenant})
        except (RedisError, RedisClusterException):
            counts[state.get_phase() or phase, f"{name}, failed"] += 1
        else:
            state.confirmed_at[tenant], state.min_versions[tenant] = monotonic(), version
            counts[phase, f"{name}, confirmed"] += 1
        sleep(10 if is_broadcast else 0.02)


def find_primary(nodes: list[RedisServer], key: str) -> RedisServer:
    slot = nodes[0].execute_command("CLUSTER", "KEYSLOT", key)
    ranges = nodes[0].execute_command("CLUSTER", "SLOTS")
    port = next(owner[1] for first, last, owner, *_ in ranges if first <= slot <= last)
    return next(node for node in nodes if node.port == port)


def pack_command(*arguments: object) -> bytes:
    connection: Any = Connection()  # type: ignore[no-untyped-call]
    return b"".join(connection.pack_command(*arguments))


def measure_socket_waiters(nodes: list[RedisServer], question: str) -> float:
    """The milliseconds from sending the holder's PUT until the last blocked socket has its hit."""
    key = f"{NAME}:waiters"
    node, query = find_primary(nodes, key), (key, question, "SCOPE", "tenant", "waiters")
    node.execute_command("SEMCACHE.FETCH", *query)
    put_command = pack_command("SEMCACHE.PUT", key, question, "An answer.", *query[2:])
    with ExitStack() as stack:
        holder, *waiters = (
            stack.enter_context(socket.create_connection(("127.0.0.1", node.port)))
            for _ in range(WAITER_COUNT + 1)
        )
        for waiter in waiters:
            waiter.sendall(pack_command("SEMCACHE.FETCH", *query, "WAIT", 30_000))
        wait_until(partial(has_waiters, node))
        started_at = monotonic()
        holder.sendall(put_command)
        # Not `select`, with which this process would wake for each reply and compete with the server.
        replies = [waiter.recv(4096) for waiter in reversed(waiters)]
        elapsed = monotonic() - started_at
    assert all(b"An answer." in reply for reply in replies)
    return elapsed * 1000


def has_waiters(node: RedisServer) -> bool:
    return bool(node.execute_command("INFO", "semcache")["semcache_waiters"] >= WAITER_COUNT)


async def measure_library_waiters(nodes: list[RedisServer], questions: list[str]) -> list[float]:
    """The milliseconds from the end of each model call until the last `ask` of one process has returned."""
    node, finish_times = find_primary(nodes, f"{NAME}:waiters"), []

    async def call_model(question: str) -> str:
        await asyncio.to_thread(wait_until, partial(has_waiters, node))
        finish_times.append(monotonic())
        return "An answer."

    timings = []
    options = {"cluster": True, "partition_by": "tenant", "scope": {"tenant": "waiters"}}
    async with AsyncCache(NAME, node.url, timeout=30, local_size=0, **options) as cache:  # type: ignore[arg-type]
        for question in questions:
            await asyncio.gather(*(cache.ask(question, call_model) for _ in range(WAITER_COUNT + 1)))
            timings.append((monotonic() - finish_times[-1]) * 1000)
    assert len(finish_times) == len(questions)
    return timings


def measure_waiters(nodes: list[RedisServer], label: str) -> list[str]:
    questions = [generate_question(random.getrandbits(60)) for _ in range(2 * WAITER_TRIAL_COUNT)]
    results = {
        "sockets": [measure_socket_waiters(nodes, question) for question in questions[::2]],
        "`AsyncCache`": asyncio.run(measure_library_waiters(nodes, questions[1::2])),
    }
    return [
        f"| {label} | {client} | {statistics.median(timings):.1f} | {max(timings):.1f} |"
        for client, timings in results.items()
    ]


def reshard_cluster(nodes: list[RedisServer], slot_count: int) -> None:
    """Moves the lowest slots of the first primary to the second."""
    source_id, target_id = (node.execute_command("CLUSTER", "MYID").decode() for node in nodes[:2])
    command = [str(SERVER_PATH.with_name("redis-cli")), "--cluster", "reshard", f"127.0.0.1:{nodes[0].port}"]
    command += ["--cluster-from", source_id, "--cluster-to", target_id, "--cluster-slots", str(slot_count)]
    subprocess.run([*command, "--cluster-yes"], check=True, stdout=subprocess.DEVNULL)


def kill_registry_primary(nodes: list[RedisServer]) -> None:
    """Every join and every invalidation of all tenants needs this node. Returns after the failover."""
    node = find_primary(nodes, f"{NAME}::partitions")
    replica = nodes[nodes.index(node) + 3]
    node.process.kill()
    nodes.remove(node)
    wait_until(lambda: replica.execute_command("ROLE")[0] == b"master")


def flood_partition(cache: Cache) -> tuple[int, int]:
    """Returns the number of entries that were evicted from the flooded partition, and from all others."""
    for seed in range(1000):
        cache.put(generate_question(seed), "An answer. " * 200, scope={"tenant": "flood"})
    flood_count = cache.info(partition="flood")["evicted"]
    return flood_count, cache.info()["evicted"] - flood_count


@contextmanager
def print_duration(description: str) -> Iterator[None]:
    started_at = monotonic()
    yield
    print(f"{description}: {monotonic() - started_at:.2f} s", flush=True)


def fill_partitions(cache: Cache, tenant_count: int) -> None:
    with print_duration(f"creating {tenant_count:,} partitions"):
        for tenant in range(tenant_count):
            cache.put(QUESTIONS[0], f"{tenant} 0", scope={"tenant": tenant}, tags="faq", shared=True)
    with print_duration("changing a setting of all"):
        cache.config(max_memory="1mb")
    with print_duration("an invalidation of all"):
        cache.invalidate(tags="unrelated")
    with print_duration("a scrape of the metrics"):
        series_count = sum(len(family.samples) for family in CacheCollector([cache], 20).collect())
    print(f"{series_count} series; {cache.info()['memory'] / tenant_count:,.0f} bytes for each partition")


def run_phases(
    nodes: list[RedisServer], cache: Cache, state: SharedState, options: argparse.Namespace
) -> bool:
    """Returns whether every check passed."""
    counts: Counter[tuple[str, str]] = Counter()
    workers: list[Any] = [
        CONTEXT.Process(target=run_client, args=(nodes[0].url, state, options.rate / 2, flag), daemon=True)
        for flag in (False, True)
    ]
    workers += [
        threading.Thread(target=run_invalidations, args=(cache, state, flag, counts), daemon=True)
        for flag in (False, True)
    ]
    waiter_rows = measure_waiters(nodes, "no load")
    eviction_counts: list[int] = []
    actions: dict[str, Callable[[], object]] = {
        "steady": lambda: None,
        "resharding": lambda: reshard_cluster(nodes, options.slots),
        "failover": lambda: kill_registry_primary(nodes),
        "flood": lambda: eviction_counts.extend(flood_partition(cache)),
    }
    for worker in workers:
        worker.start()
    while phase := state.get_phase():
        with print_duration(phase):
            actions[phase]()
            sleep(options.seconds)
        if phase != "flood":
            # Its own process, as the invalidating threads would hold this one's interpreter lock.
            with ProcessPoolExecutor(1, CONTEXT) as pool:
                ports = [RedisServer(node.port, None) for node in nodes]  # type: ignore[arg-type]
                waiter_rows += pool.submit(measure_waiters, ports, f"under load, after {phase}").result()
        state.phase_index.value += 1
    client_results = [state.results.get(timeout=60) for _ in range(2)]
    for worker in workers:
        worker.join()
    counts = sum((client_counts for client_counts, _ in client_results), counts)

    names = ["lookups", "hits", "local hits", "faults", "wrong tenant", "stale", "stale, local, under 100 ms"]
    print(f"\n| | {' | '.join(PHASES)} |\n|---|{'--:|' * len(PHASES)}")
    for name in [*names, *sorted({name for _, name in counts} - set(names))]:
        print(f"| {name} | {' | '.join(f'{counts[phase, name]:,}' for phase in PHASES)} |")
    print(f"\n| last of {WAITER_COUNT} waiters | client | median ms | maximum ms |\n|---|---|--:|--:|")
    print(*waiter_rows, sep="\n")
    print(
        f"\nthe flood evicted {eviction_counts[0]:,} of its own entries, and {eviction_counts[1]} of others"
    )
    print(f"background threads of a client, at most: {[count for _, count in client_results]}")
    return not (eviction_counts[1] or any(name in ("wrong tenant", "stale") for _, name in counts))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=10_000)
    parser.add_argument("--slots", type=int, default=1000, help="the number of slots to move")
    parser.add_argument("--seconds", type=float, default=10, help="the time that follows each phase's action")
    parser.add_argument("--rate", type=float, default=1000, help="the maximum lookups per second")
    parser.add_argument("--verbose", action="store_true", help="print the clients' warnings")
    options = parser.parse_args()
    cluster_options = ("--cluster-node-timeout", 3000, "--cluster-allow-replica-migration", "no")
    with (
        run_redis_cluster(*cluster_options, has_replicas=True) as nodes,
        Cache(NAME, nodes[0].url, timeout=5, embed_timeout=None, **OPTIONS) as cache,
    ):
        fill_partitions(cache, options.tenants)
        state = SharedState(options.tenants, options.verbose)
        try:
            return 0 if run_phases(nodes, cache, state, options) else 1
        finally:
            # After a failure, the clients would otherwise run forever and keep this process from exiting.
            state.phase_index.value = len(PHASES)


if __name__ == "__main__":
    sys.exit(main())
