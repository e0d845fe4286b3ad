"""Demonstrates the cache on a temporary server: `make demo`, `make demo-zh`, `make demo QUESTIONS=file`."""

import argparse
import io
import random
import re
import sys
import tempfile
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from time import perf_counter, sleep

from semcache import Cache
from semcache.cli.console import InputError
from semcache.cli.embedding import DEFAULT_EMBEDDER, load_embedder
from semcache.cli.main import main as run_semcache
from semcache.cli.replay import HEADERLESS_LOG_COLUMNS
from semcache.cli.tables import TableReader
from temporary_servers import run_redis_server

DEMO_DIRECTORY = Path(__file__).parent
EMBEDDERS = {"en": DEFAULT_EMBEDDER, "zh": "st:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}
MODEL_LATENCY_SECONDS = 0.4


def run_tour(cache: Cache, language: str) -> None:
    faq = TableReader(DEMO_DIRECTORY / f"faq-{language}.tsv", ["question", "answer", "tags"]).read_rows()
    for row in faq:
        cache.put(row["question"], row["answer"], tags=row.parse_list("tags"))
    print(
        f"==> Stored {len(faq)} answers. A mock model, which takes {MODEL_LATENCY_SECONDS} s, answers misses."
    )

    for step in TableReader(
        DEMO_DIRECTORY / f"tour-{language}.tsv", ["action", "text"], ["answer"]
    ).read_rows():
        text = step["text"]

        def call_model(question: str, answer: str = step["answer"]) -> str:
            sleep(MODEL_LATENCY_SECONDS)
            return answer or "(the model's answer)"

        if step["action"] == "print":
            print(f"\n{text}")
        elif step["action"] == "invalidate":
            print(f"  INVALIDATE TAG {text}: {cache.invalidate(tags=text)} removed")
        elif step["action"] == "repeat":
            for _ in range(20):
                cache.ask(text, call_model)
                sleep(0.005)
        else:
            started_at = perf_counter()
            answer = cache.ask(text, call_model)
            elapsed_ms = (perf_counter() - started_at) * 1000
            layer = f"miss: {answer.reason}" if answer.reason else answer.layer
            score = "" if answer.score is None else f"{answer.score:.3f}"
            suffix = "" if answer.id else "  [not stored]"
            print(f"  {layer:<15} {score:>5} {elapsed_ms:8.3f} ms  {text}\n{'':37}-> {answer}{suffix}")


def expand_template(template: str) -> list[str]:
    """Returns every combination of the choices in `{a|b}`."""
    choices = [part.split("|") for part in re.split(r"[{}]", template)]
    return [" ".join("".join(parts).split()).replace(" ?", "?") for parts in product(*choices)]


def write_generated_log(language: str, path: Path) -> None:
    """No wording is repeated, so every hit is a match by meaning."""
    templates = TableReader(DEMO_DIRECTORY / f"templates-{language}.tsv", ["intent", "template"]).read_rows()
    intents = {question: row["intent"] for row in templates for question in expand_template(row["template"])}
    lines = [f"{question}\t{intent}\n" for question, intent in intents.items()]
    random.Random(0).shuffle(lines)
    path.write_text("question\tintent\n" + "".join(lines), "utf-8")
    intent_count = len(set(intents.values()))
    print(f"\n==> Generated {len(lines):,} wordings of {intent_count} intents from model-labelled templates.")
    print("    They are more regular than real traffic: try your own with QUESTIONS=file.")


def replay_questions(path: Path, server_url: str, embedder_spec: str) -> int:
    rows = TableReader(path, ["question"], ["intent"], default_columns=HEADERLESS_LOG_COLUMNS).read_rows()
    arguments = ["replay", "demo", str(path), "--url", server_url, "--embedder", embedder_spec]
    arguments += ["--set", "personal=allow"]
    print(f"==> Replaying {len(rows):,} questions from an empty cache, with `personal allow`.")
    if not any(row["intent"] for row in rows):
        print(
            "    The file has no intents to stand in for groups, so only the threshold applies.\n", flush=True
        )
        return run_semcache(arguments)
    print("    The intents stand in for answer groups, and also decide which hits are wrong.\n", flush=True)
    if status := run_semcache([*arguments, "--group-column", "intent"]):
        return status
    print("\n==> For comparison, the same questions with no groups:", flush=True)
    with redirect_stdout(io.StringIO()) as output:
        status = run_semcache(arguments)
    print(*re.findall(r"^(?:hit rate|wrong hits) .*", output.getvalue(), re.MULTILINE), sep="\n")
    return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=EMBEDDERS, default="en")
    parser.add_argument("--questions", type=Path, help="a file of `question<TAB>intent` lines to replay")
    options = parser.parse_args()
    embedder_spec = EMBEDDERS[options.language]
    with run_redis_server() as server:
        print(f"==> Started a temporary server with the module on port {server.port}")
        print(f"==> Loading {embedder_spec.partition(':')[2]} (downloaded on the first run)", flush=True)
        if options.questions:
            return replay_questions(options.questions, server.url, embedder_spec)
        with Cache("demo", server.url, embedder=load_embedder(embedder_spec)) as cache:
            run_tour(cache, options.language)
        with tempfile.TemporaryDirectory() as directory:
            log_path = Path(directory, "questions.tsv")
            write_generated_log(options.language, log_path)
            return replay_questions(log_path, server.url, embedder_spec)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (InputError, OSError) as error:
        sys.exit(str(error))
