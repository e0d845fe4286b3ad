"""`semcache audit`: prompts for verdicts on sampled lookups."""

import argparse
import json
import textwrap

from .caches import encode_scope_option, fetch_audit_samples, open_cache
from .console import replace_control_characters

CHOICES = {
    **dict.fromkeys(("y", "yes"), "SAME"),
    **dict.fromkeys(("n", "no"), "DIFFERENT"),
    **dict.fromkeys(("s", "skip"), "skip"),
    **dict.fromkeys(("q", "quit"), "quit"),
}


def _prompt_for_choice() -> str:
    while True:
        try:
            response = input("Does one answer serve both? [y]es, [n]o, [s]kip, [q]uit: ").strip().lower()
        except EOFError:
            return "quit"
        if response in CHOICES:
            return CHOICES[response]


def run_command(options: argparse.Namespace) -> int:
    verdict_count = 0
    with open_cache(options) as cache:
        samples = fetch_audit_samples(cache, options.count, encode_scope_option(dict(options.scope)))
        if not samples:
            print(f"{options.key} has no recent lookups that came close to an entry")
            return 0
        for number, sample in enumerate(samples, 1):
            # An adapter's JSON follows the NUL.
            texts = sample["asked"], sample["stored"], sample["answer"].partition("\0")[0]
            asked, stored, answer = map(replace_control_characters, texts)
            # `score` and `served` are not shown, as they would bias the verdict.
            print(f"\n{number} of {len(samples)}\n  asked:   {asked}\n  stored:  {stored}")
            print(f"  answer:  {textwrap.shorten(answer, 400) or '(empty)'}")
            if (choice := _prompt_for_choice()) == "quit":
                break
            if choice == "skip":
                continue
            verdict = choice, sample["asked"], sample["stored"], sample["score"], "SAMPLED"
            cache._execute_command("SEMCACHE.FEEDBACK", sample["key"], *verdict)
            verdict_count += 1
            if options.save:
                pair = {
                    "question_a": sample["stored"],
                    "question_b": sample["asked"],
                    "same": choice == "SAME",
                }
                with options.save.open("a", encoding="utf-8") as file:
                    print(json.dumps(pair, ensure_ascii=False), file=file)
        info = cache.info()
    print(f"\nsent {verdict_count} verdicts")
    if info["error-rate"] is not None:
        print(f"estimated error rate {info['error-rate']:.1%}, from {info['error-samples']:,} samples")
    return 0
