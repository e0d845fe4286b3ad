"""`make accuracy-groups`: replays a log with intents through a real server, with groups and with a judge.

The intents stand in for the application's groups and for the judge's verdicts. A hit is right if its entry
has the intent of the question. `docs/groups.md` describes each scenario.
"""

import argparse
import random
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import redis

from semcache.cli.console import InputError
from semcache.cli.embedding import DEFAULT_EMBEDDER, PrecomputedEmbedder, load_embedder
from semcache.cli.tables import TableReader
from temporary_servers import run_redis_server

# The fraction of groups that are replaced, and of pairs on which the judge is wrong.
NOISE = 0.05
SETTINGS = ("ttl", 0, "live-ttl", 0, "max-memory", 0)


@dataclass
class Log:
    questions: list[str]
    intents: list[str]
    vectors: list[bytes]


@dataclass
class ReplayResult:
    # For each question: None for a miss, or whether the hit was right.
    outcomes: list[bool | None] = field(default_factory=list)
    judge_call_count: int = 0
    info: dict[bytes, Any] = field(default_factory=dict)

    def compute_rates(self, start: int = 0, end: int | None = None) -> tuple[float, float]:
        """Returns the fraction of calls saved, and the fraction of hits that are wrong."""
        outcomes = self.outcomes[start:end]
        hit_count = len(outcomes) - outcomes.count(None)
        return hit_count / max(len(outcomes), 1), outcomes.count(False) / max(hit_count, 1)


def load_log(path: Path, embedder: str, vector_directory: Path | None) -> Log:
    rows = TableReader(path, ["question", "intent"], []).read_rows()
    questions, intents = ([row.cells[name] for row in rows] for name in ("question", "intent"))
    if vector_directory:
        texts = (vector_directory / "questions.txt").read_text("utf-8").split("\n")[:-1]
        matrix = np.fromfile(vector_directory / "vectors.f32", "<f4").reshape(len(texts), -1)
        vectors = {text: row.tobytes() for text, row in zip(texts, matrix, strict=True)}
    else:
        vectors = PrecomputedEmbedder(load_embedder(embedder), questions).packed_vectors
    return Log(questions, intents, [vectors[question] for question in questions])


def create_judge(log: Log, seed: int) -> Callable[[bytes, bytes], bool]:
    """The judge knows the intents, and is always wrong on the same `NOISE` fraction of pairs."""
    intents = {question.encode(): intent for question, intent in zip(log.questions, log.intents, strict=True)}

    def judge_pair(asked: bytes, stored: bytes) -> bool:
        pair_seed = zlib.crc32(b"\n".join(sorted((asked, stored))), seed)
        return (intents[asked] == intents[stored]) != (random.Random(pair_seed).random() < NOISE)

    return judge_pair


def replace_with_nearest_intent(log: Log, rng: random.Random) -> list[str]:
    """Returns the intents, with `NOISE` of them replaced by the intent whose centroid is nearest."""
    names, indexes = np.unique(log.intents, return_inverse=True)
    vectors = np.stack([np.frombuffer(vector, "<f4") for vector in log.vectors])
    centroids = np.stack([vectors[indexes == index].mean(axis=0) for index in range(len(names))])
    centroids /= np.linalg.norm(centroids, axis=1, keepdims=True)
    nearest = (centroids @ centroids.T - 2 * np.eye(len(names))).argmax(axis=1)
    return [str(names[nearest[index] if rng.random() < NOISE else index]) for index in indexes]


def reassign_intents(log: Log, rng: random.Random, fraction: float) -> Log:
    """In the second half of the log, `fraction` of the intents take one another's names and answers."""
    names = sorted(set(log.intents))
    changed = rng.sample(names, max(2, round(fraction * len(names))))
    new_names = dict(zip(changed, [*changed[1:], changed[0]], strict=True))
    middle = len(log.intents) // 2
    intents = log.intents[:middle] + [new_names.get(intent, intent) for intent in log.intents[middle:]]
    return Log(log.questions, intents, log.vectors)


class Replayer:
    def __init__(self, client: redis.Redis, log: Log, settings: Sequence[str]) -> None:
        self._call: Callable[..., Any] = client.execute_command
        self._log = log
        self._settings = settings
        self._keys = (f"log:{number}" for number in count())

    def replay(
        self,
        groups: Sequence[str] | None = None,
        judge: Callable[[bytes, bytes], bool] | None = None,
        settings: Sequence[object] = (),
        log: Log | None = None,
    ) -> ReplayResult:
        """Looks up each question in order from an empty cache. A miss stores its intent as the answer."""
        log, key, result = log or self._log, next(self._keys), ReplayResult()
        for pairs in (SETTINGS, ("personal", "allow"), self._settings, settings):
            if pairs:
                self._call("SEMCACHE.CONFIG", key, *pairs)
        for index, (question, intent) in enumerate(zip(log.questions, log.intents, strict=True)):
            vector = ("FP32", log.vectors[index])
            reply = self._call("SEMCACHE.GET", key, question, *vector, "WITHINFO")
            is_hit = reply[b"status"] == b"hit"
            result.outcomes.append(reply[b"answer"] == intent.encode() if is_hit else None)
            if not is_hit:
                group = ("GROUP", groups[index]) if groups else ()
                self._call("SEMCACHE.PUT", key, question, intent, *vector, *group, "TICKET", reply[b"ticket"])
            while judge and (pairs_to_judge := self._call("SEMCACHE.PAIRS", key)):
                for pair in pairs_to_judge:
                    texts = pair[b"asked"], pair[b"stored"]
                    verdict = "SAME" if judge(*texts) else "DIFFERENT"
                    self._call(
                        "SEMCACHE.FEEDBACK", key, verdict, *texts, pair[b"score"], "PAIR", pair[b"pair"]
                    )
                result.judge_call_count += len(pairs_to_judge)
        result.info = self._call("SEMCACHE.INFO", key)
        self._call("DEL", key)
        return result

    def sweep_thresholds(self, personal: str) -> Iterator[tuple[float, float, float]]:
        """Yields each plain threshold, without guards, with its saved and wrong fractions."""
        for percent in range(99, 59, -1):
            settings = ("personal", personal, "guards", "no", "threshold", percent / 100)
            yield percent / 100, *self.replay(settings=settings).compute_rates()


class PlainBaseline:
    """The plain threshold that saves the most calls at a given error. Thresholds are replayed on demand."""

    def __init__(self, sweep: Iterator[tuple[float, float, float]]) -> None:
        self._sweep = sweep
        self._points: list[tuple[float, float, float]] = []

    def describe_best(self, max_error: float) -> str:
        # The error is noisy at high thresholds, so the sweep continues until it is clearly too high.
        while len(self._points) < 8 or self._points[-1][2] < 1.25 * max_error:
            if (point := next(self._sweep, None)) is None:
                break
            self._points.append(point)
        if not (points := [point for point in self._points if point[2] <= max_error]):
            return "no plain threshold is as accurate"
        threshold, saved, wrong = max(points, key=lambda point: point[1])
        return f"plain {threshold:.2f}: {saved:.1%} saved, {wrong:.1%} wrong"


def print_result(name: str, result: ReplayResult, baseline: PlainBaseline | None) -> None:
    (saved, wrong), info = result.compute_rates(), result.info
    notes = [f"{result.outcomes.count(False)} wrong hits", f"{info[b'misses-verify']} verified"]
    notes += [
        f"{name} {info[name.encode()]:.1%}" for name in ("error-rate", "label-noise") if info[name.encode()]
    ]
    if result.judge_call_count:
        calls = result.judge_call_count / result.outcomes.count(None)
        notes += [f"{calls:.2f} judge calls for each model call", f"{info[b'groups']} groups"]
    if baseline:
        notes.append(baseline.describe_best(wrong))
    print(f"{name:<22}{saved:6.1%} saved {wrong:6.2%} wrong  ({'; '.join(notes)})", flush=True)
    if name.startswith("reassigned"):
        step = len(result.outcomes) // 10
        rates = (result.compute_rates(tenth * step, (tenth + 1) * step) for tenth in range(4, 10))
        print("  tenths 5 to 10:", ", ".join(f"{saved:.0%} at {wrong:.1%}" for saved, wrong in rates))


def define_scenarios(replayer: Replayer, log: Log, seed: int) -> dict[str, Callable[[], ReplayResult]]:
    rng, replay, names = random.Random(seed), replayer.replay, sorted(set(log.intents))

    def replay_reassigned(fraction: float, has_groups: bool = True) -> ReplayResult:
        changed_log = reassign_intents(log, random.Random(seed), fraction)
        return replay(changed_log.intents if has_groups else None, log=changed_log)

    return {
        "no-groups": replay,
        "groups": lambda: replay(log.intents),
        "groups-personal": lambda: replay(log.intents, settings=("personal", "bypass")),
        "noisy-groups": lambda: replay(replace_with_nearest_intent(log, rng)),
        "judge": lambda: replay(judge=create_judge(log, seed)),
        "one-group": lambda: replay(["all"] * len(log.intents)),
        "unique-groups": lambda: replay([str(index) for index in range(len(log.intents))]),
        "random-groups": lambda: replay(rng.choices(names, k=len(log.intents))),
        "reassigned": lambda: replay_reassigned(1.0),
        "reassigned-no-groups": lambda: replay_reassigned(1.0, has_groups=False),
        "reassigned-tenth": lambda: replay_reassigned(0.1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="columns: question, intent")
    parser.add_argument("scenarios", nargs="*", help="the default is all")
    parser.add_argument("--embedder", default=DEFAULT_EMBEDDER, help="as for `semcache`")
    parser.add_argument(
        "--vectors", type=Path, help="a directory from bench/embed.py, in place of --embedder"
    )
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a cache setting")
    parser.add_argument("--runs", type=int, default=1, help="each run samples other hits and other noise")
    parser.add_argument("--no-baseline", action="store_true", help="skip the plain thresholds")
    options = parser.parse_args()
    log = load_log(options.log, options.embedder, options.vectors)
    with run_redis_server() as server, redis.Redis(port=server.port, protocol=3) as client:
        replayer = Replayer(client, log, [part for pair in options.set for part in pair.split("=", 1)])
        baseline = PlainBaseline(replayer.sweep_thresholds("allow"))
        baselines = dict.fromkeys(("groups", "noisy-groups", "judge"), baseline)
        baselines["groups-personal"] = PlainBaseline(replayer.sweep_thresholds("bypass"))
        for seed in range(options.runs):
            scenarios = define_scenarios(replayer, log, seed)
            for name in options.scenarios or scenarios:
                if name not in scenarios:
                    raise InputError(f"unknown scenario {name}, expected one of {', '.join(scenarios)}")
                print_result(name, scenarios[name](), None if options.no_baseline else baselines.get(name))


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError, ImportError) as error:
        sys.exit(str(error))
