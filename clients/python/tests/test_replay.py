"""`semcache replay` with groups, and from the entries of a cache."""

import re

from semcache import Cache
from support import PARAPHRASE, QUESTION, embed_text, generate_question
from temporary_servers import run_redis_server

pytest_plugins = ["cli_support"]


def test_replay_prints_each_interval_and_money_saved(run_cli):
    rows = [
        (generate_question(index % 10), index % 10 if index < 25 else "other", 100_000) for index in range(30)
    ]
    output = run_cli("replay", "in.tsv", "--price", "$2", rows=[("question", "intent", "tokens"), *rows])[1]
    intervals = re.findall(r"(\d+ to \d+) (\S+) (\S+)", output)
    assert intervals == [
        ("1 to 10", "0.0%", "n/a"),
        ("11 to 20", "100.0%", "0.0%"),
        ("21 to 30", "100.0%", "50.0%"),
    ]
    assert "money saved $4.00" in output


def test_group_column_is_sent_and_is_the_label_without_intents(run_cli):
    rows = [("question", "doc"), (QUESTION, "a"), (generate_question(1), "b"), (generate_question(2), "")]
    output = run_cli("replay", "in.tsv", "--group-column", "doc", rows=[*rows, (QUESTION, "b")])[1]
    assert "3 entries in 2 groups" in output and "wrong hits 1 (100.0% of hits, by their groups)" in output
    status, output = run_cli("replay", "in.tsv", "--group-column", "missing", rows=rows)
    assert (status, "column named missing" in output) == (2, True)


def test_replay_from_cache_labels_only_comparable_hits_and_changes_nothing(run_cli, cache):
    scope, questions = {"tenant": "a"}, [generate_question(seed) for seed in range(5)]
    cache.put(QUESTION, "x", group="reset", scope=scope)
    cache.put(questions[0], "x", group="reset", scope=scope, pin=True)
    cache.put(questions[1], "x", group="not in the log", scope=scope)
    cache.put(questions[2], "logged answer", scope=scope)
    cache.put(questions[3], "x", scope=scope, user="u")
    cache.command("PUT", questions[4], "no vector", "SCOPE", "tenant", "a")
    before = cache.info()
    rows = [
        (PARAPHRASE, "reset", "y", "a"),
        *((question, "other", "logged answer", "a") for question in questions),
    ]
    rows = [("question", "intent", "answer", "tenant"), *rows]
    output = run_cli("replay", "in.tsv", "--from-cache", "--scope-column", "tenant", rows=rows)[1]
    for expected in ("copied 5 entries, with 5 hits", "wrong hits 1 (33.3%", "unlabelled 2 hits"):
        assert expected in output
    assert cache.info() == before


def test_replay_from_cache_refuses_a_copy_that_could_cause_eviction(run_cli, key):
    with run_redis_server() as server, Cache(key, server.url, embedder=embed_text, timeout=10) as cache:
        cache.put(QUESTION, b"x " * 4_000_000, shared=True)
        cache._execute_command("CONFIG", "SET", "maxmemory", "20mb")
        status, output = run_cli("replay", "in.tsv", "--from-cache", "--url", server.url, rows=[(QUESTION,)])
        assert (status, "maxmemory" in output, cache.info()["entries"]) == (2, True, 1)
