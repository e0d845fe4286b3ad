"""`make bench-python`: the library's overhead over redis-py, waits for a lease, and the disk tier."""

import argparse
import asyncio
import itertools
import multiprocessing
import random
import signal
import statistics
from array import array
from collections.abc import Awaitable, Callable, Sequence
from functools import cache as memoize
from time import perf_counter, sleep
from typing import Any, NoReturn

import redis
import redis.asyncio

from semcache import AsyncCache, Cache
from semcache.disk import Archiver, DiskTier
from temporary_servers import RedisServer, run_postgres_server, run_redis_server, wait_until

# Many short rounds, so that a busy period of the machine slows every workload alike.
ROUND_COUNT = 401
SCOPE: dict[str, object] = {"tenant": "acme", "model": "large", "temperature": 0.7}
# Models an archiver that runs once a second, at 25 lookups a second.
LOOKUPS_PER_ARCHIVER_PASS = 25

Workload = Callable[[], object]


def generate_question(seed: int) -> str:
    rng = random.Random(seed)
    return "How do I " + " ".join("".join(rng.choices("bdfgklmprstaeiou", k=7)) for _ in range(3))


@memoize
def embed_text(text: str) -> "array[float]":
    """A question scores about 0.97 with its "Please, " variant, and about 0 with any other."""
    signal, noise = random.Random(text.removeprefix("Please, ")), random.Random("~" + text)
    return array("f", (signal.gauss(0, 1) + 0.17 * noise.gauss(0, 1) for _ in range(384)))


def fail_on_miss(question: str) -> NoReturn:
    raise AssertionError(f"expected a hit for {question!r}")


def measure_interleaved(workloads: Sequence[Workload], call_count: int) -> list[float]:
    """Returns each workload's microseconds per call in its median round."""
    timings: list[list[float]] = [[] for _ in workloads]
    for _ in range(ROUND_COUNT):
        for run_workload, samples in zip(workloads, timings, strict=True):
            started_at = perf_counter()
            run_workload()
            samples.append((perf_counter() - started_at) / call_count * 1e6)
    return [statistics.median(samples) for samples in timings]


def build_lookups(client: Any, cache: Any, scope: dict[str, object] | None) -> list[Callable[[str], Any]]:
    """A bare GET, a GET with WITHINFO, and `ask`, for either a synchronous or an asyncio client."""
    arguments = [argument for pair in (scope or {}).items() for argument in ("SCOPE", *pair)]
    return [
        lambda question: client.execute_command("SEMCACHE.GET", "exact", question, *arguments),
        lambda question: client.execute_command("SEMCACHE.GET", "exact", question, *arguments, "WITHINFO"),
        lambda question: cache.ask(question, fail_on_miss, scope=scope),
    ]


def measure_sync_hits(url: str, questions: list[str], scope: dict[str, object] | None) -> list[float]:
    def build_workload(look_up: Callable[[str], Any]) -> Workload:
        return lambda: all(map(look_up, questions))

    with redis.Redis.from_url(url) as client, Cache("exact", url) as cache:
        workloads = [build_workload(look_up) for look_up in build_lookups(client, cache, scope)]
        return measure_interleaved(workloads, len(questions))


def measure_async_hits(url: str, questions: list[str], scope: dict[str, object] | None) -> list[float]:
    loop, cache, client = (
        asyncio.new_event_loop(),
        AsyncCache("exact", url),
        redis.asyncio.Redis.from_url(url),
    )

    def build_workload(look_up: Callable[[str], Awaitable[Any]]) -> Workload:
        async def look_up_all() -> None:
            for question in questions:
                await look_up(question)

        return lambda: loop.run_until_complete(look_up_all())

    workloads = [build_workload(look_up) for look_up in build_lookups(client, cache, scope)]
    timings = measure_interleaved(workloads, len(questions))
    loop.run_until_complete(client.aclose())
    loop.run_until_complete(cache.aclose())
    return timings


def report_exact_hits(url: str) -> None:
    print("| exact hit | bare GET, µs | with WITHINFO | library | over bare GET |\n|---|--:|--:|--:|--:|")
    for answer_size, call_count in (500, 50), (1 << 20, 2):
        questions = [generate_question(seed) for seed in range(call_count)]
        for scope in None, SCOPE:
            with Cache("exact", url) as cache:
                # No entry is hot, so that every call goes to the server.
                cache.config(hot_above=100)
                for question in questions:
                    cache.put(question, "a" * answer_size, scope=scope)
            for name, measure_hits in ("threads", measure_sync_hits), ("asyncio", measure_async_hits):
                bare, with_info, library = measure_hits(url, questions, scope)
                label = f"{name}, {answer_size:,} bytes, {len(scope or {})} scope pairs"
                print(
                    f"| {label} | {bare:.1f} | {with_info:.1f} | {library:.1f} | {library / bare - 1:+.0%} |"
                )


def report_local_hits(url: str) -> None:
    question, call_count = generate_question(0), 200
    with Cache("local", url) as cache:
        workloads: list[Workload] = []
        for scope in None, SCOPE:

            def collect_layers(scope: dict[str, object] | None = scope) -> set[str]:
                return {cache.ask(question, fail_on_miss, scope=scope).layer for _ in range(call_count)}

            cache.put(question, "a" * 500, scope=scope)
            wait_until(lambda: collect_layers() == {"local"})
            workloads.append(collect_layers)
        unscoped, scoped = measure_interleaved(workloads, call_count)
    print(f"\nlocal hit: {unscoped:.2f} µs, or {scoped:.2f} µs with {len(SCOPE)} scope pairs")


def hold_lease(url: str, question: str, seconds: float) -> None:
    def generate_answer(question: str) -> str:
        sleep(seconds)
        return "from the holder"

    with Cache("leases", url) as cache:
        cache.ask(question, generate_answer)


def report_lease_waits(server: RedisServer) -> None:
    """Each function loses the holder of a lease `delay` seconds after it took it."""
    cache = Cache("leases", server.url)

    def start_holder(question: str, seconds: float) -> multiprocessing.process.BaseProcess:
        holder = multiprocessing.get_context("spawn").Process(
            target=hold_lease, args=(server.url, question, seconds)
        )
        holder.start()
        wait_until(lambda: cache.info()["leases"])
        return holder

    def kill_holder(question: str, delay: float) -> None:
        holder = start_holder(question, 3600)
        sleep(delay)
        holder.kill()

    def abandon_stream(question: str, delay: float) -> object:
        stream = cache.stream(question, lambda _: "abc")
        next(stream)
        sleep(delay)
        next(stream)
        return stream

    def cancel_holder(question: str, delay: float) -> None:
        async def ask_and_cancel() -> None:
            task = asyncio.ensure_future(
                AsyncCache("leases", server.url).ask(question, lambda _: asyncio.sleep(3600))
            )
            await asyncio.sleep(0.1 + delay)
            # Repeated, so that it also interrupts the RELEASE.
            while task.cancel():
                await asyncio.sleep(0)

        asyncio.run(ask_and_cancel())

    def stall_redis(question: str, delay: float) -> None:
        start_holder(question, delay + 0.1)
        sleep(delay)
        server.process.send_signal(signal.SIGSTOP)
        sleep(1.2)
        server.process.send_signal(signal.SIGCONT)

    def measure_wait(question: str) -> tuple[float, str]:
        started_at = perf_counter()
        answer = cache.ask(question, lambda _: "from the next caller")
        return perf_counter() - started_at, answer.text

    print("\n| lost holder | longest wait of the next caller, s |\n|---|--:|")
    faults: dict[str, Callable[[str, float], object]] = {
        "kill -9": kill_holder,
        "a stream that is neither read nor closed": abandon_stream,
        "cancelled, and so is its RELEASE": cancel_holder,
        "Redis stalled for 1.2 s at its PUT": stall_redis,
    }
    seeds = itertools.count()
    for name, lose_holder in faults.items():
        waits = []
        for delay in 0.0, 0.25, 0.45, 0.55:
            _stream = lose_holder(question := generate_question(next(seeds)), delay)
            waits.append(measure_wait(question)[0])
        print(f"| {name} | {max(waits):.2f} |")
    start_holder(question := generate_question(next(seeds)), 60)
    wait, text = measure_wait(question)
    print(f"\nDuring a model call of 60 s, the next caller waited {wait:.1f} s and got the answer {text}.")
    cache.close()


def report_disk_tier(url: str, question_count: int, lookup_count: int) -> None:
    rng = random.Random(1)
    zipf_weights = [rank**-0.8 for rank in range(1, question_count + 1)]
    seeds = rng.choices(range(question_count), zipf_weights, k=lookup_count)
    questions = [rng.choice(["", "Please, "]) + generate_question(seed) for seed in seeds]
    small_budget = len(set(seeds)) // 10
    print(f"\n{lookup_count:,} lookups of {len(set(seeds)):,} questions, each in two wordings\n")
    print("| cache | hit rate | from disk | disk hit, ms | miss, ms |\n|---|--:|--:|--:|--:|")
    with run_postgres_server() as dsn, DiskTier(dsn) as disk_tier:
        for max_entries, disk in (0, None), (small_budget, None), (small_budget, disk_tier):
            name = f"{max_entries:,} entries{', and disk' if disk else ''}" if max_entries else "unlimited"
            latencies: dict[str, list[float]] = {"disk": [], "model": []}
            with Cache(name, url, embedder=embed_text, disk=disk, local_size=0, embed_timeout=None) as cache:
                cache.config(max_entries=max_entries)
                for index, question in enumerate(questions):
                    # Memoizes the vector, so that the embedder is not timed.
                    embed_text(question)
                    started_at = perf_counter()
                    layer = cache.ask(question, lambda _: "An answer. " * 45).layer
                    if layer in latencies:
                        latencies[layer].append((perf_counter() - started_at) * 1000)
                    if disk and index % LOOKUPS_PER_ARCHIVER_PASS == 0:
                        Archiver(cache, disk).enforce_watermarks()
            disk_rate, miss_rate = (len(samples) / lookup_count for samples in latencies.values())
            medians = (
                f"{statistics.median(samples):.2f}" if samples else "" for samples in latencies.values()
            )
            print(f"| {name} | {1 - miss_rate:.1%} | {disk_rate:.1%} | {' | '.join(medians)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["calls", "leases", "disk"])
    parser.add_argument("--questions", type=int, default=5000)
    parser.add_argument("--lookups", type=int, default=20_000)
    options = parser.parse_args()
    with run_redis_server() as server:
        if options.only in (None, "calls"):
            report_exact_hits(server.url)
            report_local_hits(server.url)
        if options.only in (None, "leases"):
            report_lease_waits(server)
        if options.only in (None, "disk"):
            report_disk_tier(server.url, options.questions, options.lookups)


if __name__ == "__main__":
    main()
