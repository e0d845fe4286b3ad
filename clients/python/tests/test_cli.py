import io
import json
import re
import subprocess
import sys
import urllib.request

import pytest

from semcache import Reply
from semcache.cli.embedding import DEFAULT_EMBEDDER
from semcache.cli.metrics import CacheCollector
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss, generate_question

pytest_plugins = ["cli_support"]

PAIRS = [("question_a", "question_b", "same")]
PAIRS += [(generate_question(n), generate_question(n).replace("do", "can", 1), int(n > 0)) for n in range(10)]
PAIRS += [(generate_question(20), generate_question(21), 0), ("Why " * 500, "How " * 500, 0)]


def test_warm_pins_faq_and_rejects_conflicting_answers(run_cli, cache):
    rows = [("question", "answer", "tags"), (QUESTION, "Open Settings.", "account; help")]
    status, output = run_cli("warm", "in.tsv", rows=[*rows, (QUESTION.lower(), "Call us.")])
    assert (status, "line 3" in output, cache.info()["entries"]) == (2, True, 0)
    assert run_cli("warm", "in.tsv", "--scope", "tenant=a", rows=rows)[0] == 0
    assert cache.ask(PARAPHRASE, fail_on_miss, scope={"tenant": "a"}).text == "Open Settings."
    assert (cache.info()["pinned"], cache.invalidate(tags="help")) == (1, 1)


def test_replay_counts_savings_and_wrong_hits_on_temporary_cache(run_cli, redis_client, key):
    rows = [
        (QUESTION, "reset", 100),
        (QUESTION, "reset", 100),
        (PARAPHRASE, "other", 50),
        (generate_question(1), "x", 250),
    ]
    _, output = run_cli("replay", "in.tsv", rows=[("question", "intent", "tokens"), *rows])
    for line in ("hit rate 50.0%", "wrong hits 1 (50.0%", "tokens saved 150 (30.0%)"):
        assert line in output
    _, output = run_cli("replay", "in.tsv", "--set", "threshold=1", rows=[row[:2] for row in rows])
    assert ("hit rate 25.0%" in output, redis_client.exists(key)) == (True, 0)


def test_calibrate_applies_verdicts_only_with_flag_and_passing_check(run_cli, cache):
    stored, asked, _ = PAIRS[1]
    cache.put(stored, "an answer")
    status, output = run_cli("calibrate", "in.tsv", rows=PAIRS)
    assert (status, "10 hits, 1 wrong" in output) == (1, True)
    assert run_cli("calibrate", "in.tsv", "--max-error", "10%", rows=PAIRS)[0] == 0
    assert cache.get(asked)
    status, output = run_cli("calibrate", "in.tsv", "--apply", rows=PAIRS)
    assert (status, "no verdict was applied" in output, bool(cache.get(asked))) == (1, True, True)
    status, output = run_cli("calibrate", "in.tsv", "--apply", "--max-error", "10%", rows=PAIRS)
    assert (status, "WARNING" in output, cache.get(asked)) == (0, False, None)


def test_calibrate_reports_that_verdicts_stop_semantic_hits(run_cli, cache):
    rows = [
        (generate_question(n), generate_question(n).replace("do", "can", 1), int(n % 3 > 0))
        for n in range(200)
    ]
    cache.put(QUESTION, "an answer")
    status, output = run_cli("calibrate", "in.tsv", "--apply", "--max-error", "50%", rows=[PAIRS[0], *rows])
    assert (status, "these verdicts stop all" in output) == (0, True)
    assert cache.ask(PARAPHRASE, MockModel()).reason == "verifier"


def embed_constant(text):
    return [1.0, 0.0]


@pytest.mark.parametrize(
    ("reason", "stored", "asked"),
    [
        ("template", "Translate to French: the shop is open", "Translate to French: the dog is asleep"),
        ("language", "How do I reset my password?", "¿Cómo puedo restablecer mi contraseña?"),
        ("unreadable", "发票怎么开", "运费怎么算"),
        ("word", "How do I clean the oven?", "How do I paint the oven?"),
    ],
)
def test_guard_reason_is_reported(run_cli, cache, tmp_path, reason, stored, asked):
    rows = [("question",), (stored,), (asked,)]
    output = run_cli("replay", "in.tsv", "--embedder", "python:test_cli:embed_constant", rows=rows)[1]
    assert f" {reason} 1" in output
    vector = ("VALUES", 2, *embed_constant(asked))
    cache.command("PUT", stored, "an answer", *vector)
    cache.command("GET", asked, *vector)
    assert f'reason="{reason}"}} 1.0' in run_cli("metrics", "--once")[1]
    run_cli("report")
    assert f">{reason}<" in (tmp_path / "semcache-report.html").read_text()


def test_scope_pair_named_user_is_rejected(run_cli):
    for command in ("warm", "in.tsv"), ("audit",):
        status, output = run_cli(
            *command, "--scope", "user=a", rows=[("question", "answer"), (QUESTION, "a")]
        )
        assert (status, "cannot be named user" in output) == (2, True)


def test_commands_send_no_vector_for_unreadable_questions(run_cli, cache):
    embedder, first, second = ("--embedder", DEFAULT_EMBEDDER), "发票怎么开", "运费怎么算"
    _, output = run_cli("warm", "in.tsv", *embedder, rows=[("question", "answer"), (first, "在订单页申请。")])
    assert ("exact wording only: unreadable" in output, cache.info()["dimension"]) == (True, 0)
    output = run_cli("replay", "in.tsv", *embedder, rows=[("question",), (first,), (second,), (first,)])[1]
    assert "unreadable 2" in output and "exact 1" in output
    output = run_cli(
        "calibrate", "in.tsv", *embedder, rows=[PAIRS[0], (first, second, 0), (first, first, 1)]
    )[1]
    assert "1 hits, 0 wrong" in output and "unreadable 1" in output


def test_replay_rejects_mismatched_embedder(run_cli, cache):
    cache.command("PUT", QUESTION, "an answer", "VALUES", 2, 1, 0, "EMBEDDER", "other")
    status, output = run_cli(
        "replay", "in.tsv", "--embedder", DEFAULT_EMBEDDER, rows=[("question",), (QUESTION,)]
    )
    assert (status, "holds vectors of other" in output) == (2, True)


def test_audit_sends_and_saves_verdicts(run_cli, cache, monkeypatch, tmp_path):
    cache.put(QUESTION, "\x1b[HOpen Settings.")
    assert cache.get(PARAPHRASE)
    monkeypatch.setattr(sys, "stdin", io.StringIO("what?\nN\n"))
    _, output = run_cli("audit", "--save", "verdicts.jsonl")
    assert PARAPHRASE in output and "\x1b" not in output
    assert cache.ask(PARAPHRASE, MockModel()).reason == "blocked"
    assert json.loads((tmp_path / "verdicts.jsonl").read_text())["same"] is False


def test_metrics_are_served(server, cache):
    cache.put(QUESTION, "an answer")
    cache.get(QUESTION)
    command = f"metrics {cache.key} --url {server.url} --port 0".split()
    program = [sys.executable, "-c", "from semcache.cli.main import main; main()"]
    with subprocess.Popen(program + command, stderr=subprocess.PIPE, text=True) as process:
        try:
            page = urllib.request.urlopen(process.stderr.readline().split()[1]).read().decode()
        finally:
            process.kill()
    assert f'semcache_hits_total{{cache="{cache.key}",layer="exact"}} 1.0' in page


def collect_samples(cache, metric_type):
    return {
        (sample.name, sample.labels.get("reason") or sample.labels.get("layer")): sample.value
        for family in CacheCollector([cache]).collect()
        for sample in family.samples
        if family.type == metric_type
    }


@pytest.mark.parametrize(
    ("reason", "question"),
    [
        ("no-vector", PARAPHRASE),
        ("personal", "Has my refund arrived?"),
        ("too-long", "Why " * 500),
        ("number", "Can I return shoes after 30 days?"),
    ],
    ids=lambda value: value[:12],
)
def test_metrics_counters_do_not_decrease_when_a_lookup_is_repeated(cache, reason, question):
    cache.config(guards="strict")
    cache.put(QUESTION, "an answer")
    cache.command("GET", question)
    counters = collect_samples(cache, "counter")
    assert collect_samples(cache, "gauge")["semcache_provisional_misses", reason] == 1
    cache.put(question, "an answer", shared=True)
    cache.command("GET", question, "VALUES", 48, *embed_text(question))
    assert all(value >= counters[name] for name, value in collect_samples(cache, "counter").items())
    assert ("semcache_misses_total", reason) not in counters


def test_metrics_report_a_retracted_miss_and_a_deleted_cache(cache, redis_client):
    cache.put(QUESTION, "an answer")
    cache.command("GET", PARAPHRASE)
    cache.command("GET", PARAPHRASE, "VALUES", 48, *embed_text(PARAPHRASE))
    assert collect_samples(cache, "gauge")["semcache_provisional_misses", "no-vector"] == 0
    assert collect_samples(cache, "counter")["semcache_hits_total", "semantic"] == 1
    redis_client.delete(cache.key)
    assert collect_samples(cache, "counter") == {}
    assert collect_samples(cache, "gauge") == {("semcache_up", None): 0}


def test_report_is_self_contained_and_escapes_html(run_cli, cache, tmp_path):
    assert run_cli("report")[0] == 0
    for _ in range(2):
        cache.ask(
            "What does <script>alert(1)</script> do?", MockModel(), shared=True, scope={"tenant": "<b>"}
        )
    assert run_cli("report", "--pairs", "in.tsv", rows=PAIRS)[0] == 0
    page = (tmp_path / "semcache-report.html").read_text()
    assert "&lt;script&gt;" in page and "tenant=&lt;b&gt;" in page and "12 labelled pairs" in page
    assert not re.search("<script|<link|src=|href=", page)


def test_metrics_export_groups_and_shadow_lookups(cache):
    cache.put(QUESTION, Reply("an answer", cost=7, group="reset"))
    cache.put(generate_question(1), "an answer")
    cache.command("GET", QUESTION, "SHADOW")
    gauges, counters = collect_samples(cache, "gauge"), collect_samples(cache, "counter")
    assert [gauges[f"semcache_{name}", None] for name in ("groups", "grouped_entries", "labels")] == [1, 1, 0]
    assert [counters[f"semcache_shadow_{name}_total", None] for name in ("hits", "misses", "tokens")] == [
        1,
        0,
        7,
    ]
    assert counters["semcache_misses_total", "verify"] == counters["semcache_tokens_saved_total", None] == 0


def test_report_shows_traffic_groups_shadow_lookups_and_money(run_cli, cache, tmp_path):
    cache.put(QUESTION, Reply("an answer", cost=2_000_000, group="<i>reset"))
    cache.put(QUESTION, "an answer", group="private-group", user="u")
    cache.get(QUESTION)
    for _ in range(2):
        cache.command("GET", QUESTION, "SHADOW")
    rows = [("question", "intent"), (QUESTION, "a"), (QUESTION, "a"), (QUESTION, "a"), (PARAPHRASE, "b")]
    assert run_cli("report", "--log", "in.tsv", "--price", "<b>2.50", rows=rows)[0] == 0
    page = (tmp_path / "semcache-report.html").read_text()
    assert not re.search("<i>|<b>|private-group", page) and "&lt;i&gt;reset" in page
    tiles = re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", page)
    assert {
        ("Money saved", "&lt;b&gt;5.00"),
        ("Money it would save", "&lt;b&gt;10.00"),
        ("Calls saved", "75.0%"),
        ("Wrong hits", "33.3%"),
    } <= set(tiles)
    assert page.count('class="traffic"') == 2


def test_missing_file_prints_one_line_error(run_cli):
    assert run_cli("warm", "missing.csv") == (
        2,
        "semcache: [Errno 2] No such file or directory: 'missing.csv'\n",
    )
