"""Measures the accuracy of a local instruction model as the judge. A file's intents stand in for the truth.

It fills a temporary server with no groups, and runs `semcache judge`. It needs `torch` and `transformers`.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from time import perf_counter

from semcache import Cache
from semcache.cli.console import InputError, format_percent, track_progress
from semcache.cli.embedding import DEFAULT_EMBEDDER, PrecomputedEmbedder, load_embedder
from semcache.cli.judge.prompt import Prompt
from semcache.cli.judge.verdicts import parse_verdict
from semcache.cli.main import main as run_semcache
from semcache.cli.replay import HEADERLESS_LOG_COLUMNS
from semcache.cli.tables import TableReader
from temporary_servers import run_redis_server

MAX_REPLY_TOKENS = 8
# The file has no answers. The judge's prompt omits a binary one.
PLACEHOLDER_ANSWER = b"\xff"


class LocalModel:
    """Decodes greedily, and counts each pair of truth and verdict."""

    def __init__(self, name: str, intents: dict[str, str]) -> None:
        import transformers  # type: ignore[import-not-found,unused-ignore]

        self.counts: Counter[tuple[bool, str | None]] = Counter()
        self._intents = intents
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        loader = transformers.AutoModelForSeq2SeqLM if self._is_seq2seq else transformers.AutoModelForCausalLM
        self._model = loader.from_pretrained(name)

    def __call__(self, prompt: Prompt) -> str:
        if self._is_seq2seq:
            inputs, reply_offset = self._tokenizer(str(prompt), return_tensors="pt"), 0
        else:
            messages = [{"role": "user", "content": str(prompt)}]
            inputs = self._tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_tensors="pt"
            )
            reply_offset = inputs["input_ids"].shape[1]
        [tokens] = self._model.generate(**inputs, max_new_tokens=MAX_REPLY_TOKENS, do_sample=False)
        reply: str = self._tokenizer.decode(tokens[reply_offset:], skip_special_tokens=True)
        self.counts[self._intents[prompt.asked] == self._intents[prompt.stored], parse_verdict(reply)] += 1
        return reply


def print_accuracy(counts: Counter[tuple[bool, str | None]]) -> None:
    same_count = counts[True, "SAME"] + counts[True, "DIFFERENT"]
    different_count = counts[False, "SAME"] + counts[False, "DIFFERENT"]
    verdict_count = same_count + different_count
    for label, count, total, population in (
        ("no verdict", counts.total() - verdict_count, counts.total(), "calls"),
        ("correct", counts[True, "SAME"] + counts[False, "DIFFERENT"], verdict_count, "verdicts"),
        ("false SAME", counts[False, "SAME"], different_count, "pairs with two intents"),
        ("false DIFFERENT", counts[True, "DIFFERENT"], same_count, "pairs with one intent"),
        ("always SAME", same_count, verdict_count, "verdicts would be correct"),
    ):
        print(f"{label:<16}{format_percent(count, total):>7}  {count:,} of {total:,} {population}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="question<TAB>intent lines")
    parser.add_argument("--model", default="google/flan-t5-base", help="a hub name (default: %(default)s)")
    parser.add_argument("--embedder", default=DEFAULT_EMBEDDER)
    parser.add_argument("--rows", type=int, default=3000, help="the questions to ask (default: %(default)s)")
    parser.add_argument("--pairs", default="400", help="the pairs to judge (default: %(default)s)")
    options = parser.parse_args()
    reader = TableReader(options.file, HEADERLESS_LOG_COLUMNS, default_columns=HEADERLESS_LOG_COLUMNS)
    intents = {row["question"]: row["intent"] for row in reader.read_rows()[: options.rows]}
    embedder = PrecomputedEmbedder(load_embedder(options.embedder), intents)
    # The worker finds the model by its name in this module.
    model = globals()["judge_pair"] = LocalModel(options.model, intents)
    with run_redis_server() as server, Cache("bench", server.url, embedder=embedder, timeout=30) as cache:
        cache.config(personal="allow", live_ttl=0)
        for question in track_progress(intents, "asking"):
            cache.ask(question, lambda _: PLACEHOLDER_ANSWER)
        started_at = perf_counter()
        limits = ["--max-calls", options.pairs, "--rate", "inf", "--until-idle"]
        status = run_semcache(
            ["judge", "bench", "--url", server.url, "--model", "python:__main__:judge_pair", *limits]
        )
    print(
        f"\n{options.model}, {perf_counter() - started_at:.0f} s, against the intents of {options.file.name}"
    )
    print_accuracy(model.counts)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (InputError, OSError, ImportError) as error:
        sys.exit(str(error))
