"""The `semcache` command on a partitioned cache, and the dashboard of its metrics."""

import io
import json
import re
import sys

import pytest

from semcache import Cache
from semcache.cli.judge import worker
from semcache.cli.metrics import CacheCollector
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss, generate_question
from temporary_servers import ROOT

pytest_plugins = ["cli_support"]

PARTITIONED = ("--partition-by", "tenant")
judged_answers = []


@pytest.fixture
def cache(server, key):
    options = {"embedder": embed_text, "timeout": 10, "embed_timeout": 10, "local_size": 0}
    with Cache(key, server.url, partition_by="tenant", **options) as cache:
        yield cache


def store_and_hit(cache, tenants, answer="Open Settings."):
    for tenant in tenants:
        cache.put(QUESTION, answer, scope={"tenant": tenant})
        cache.ask(PARAPHRASE, fail_on_miss, scope={"tenant": tenant})


def collect_samples(collector):
    return [sample for family in collector.collect() for sample in family.samples]


def judge_pair(prompt):
    judged_answers.append(prompt.answer)
    return True


def test_warm_loads_and_syncs_each_tenant(run_cli, cache):
    rows = [("question", "answer", "tenant"), (QUESTION, "For a.", "a"), (QUESTION, "For b.", "b")]
    status, output = run_cli("warm", "in.tsv", *PARTITIONED, rows=rows)
    assert (status, "--scope-column tenant" in output) == (2, True)
    options = ("in.tsv", *PARTITIONED, "--scope-column", "tenant", "--sync")
    assert run_cli("warm", *options, rows=rows)[0] == 0
    assert cache.ask(PARAPHRASE, fail_on_miss, scope={"tenant": "b"}).text == "For b."
    assert "removed 1 wordings" in run_cli("warm", *options, rows=rows[:2])[1]
    assert [cache.info(partition=tenant)["pinned"] for tenant in "ab"] == [1, 0]


def test_report_covers_all_partitions_or_one(run_cli, cache, tmp_path):
    assert run_cli("report", *PARTITIONED)[0] == 0
    store_and_hit(cache, ["<b>", "acme"])
    rows = [("question", "tenant"), (PARAPHRASE, "acme")]
    replay_options = ("--log", "in.tsv", "--from-cache", "--scope-column", "tenant")
    assert run_cli("report", *PARTITIONED, *replay_options, rows=rows)[0] == 0
    page = (tmp_path / "semcache-report.html").read_text()
    assert "<bdi>&lt;b&gt;</bdi>" in page and "<dt>Entries</dt><dd>2</dd>" in page
    assert "a copy of 2 entries" in page and page.count(">50.0%</td>") == 2
    assert run_cli("report", "--partition", "<b>")[0] == 0
    assert "<dt>Entries</dt><dd>1</dd>" in (tmp_path / "semcache-report.html").read_text()


def test_archive_moves_and_erases_in_each_partition(run_cli, cache, disk, dsn, redis_client):
    cache.config(max_entries=10)
    for number in range(10):
        cache.put(generate_question(number), "An answer.", scope={"tenant": "full"}, tags="promo")
    store_and_hit(cache, ["small"])
    options = ("archive", *PARTITIONED, "--disk", dsn, "--once")
    assert "moved 3 entries" in run_cli(*options)[1]
    assert disk.count_entries(f"{cache.key}:full") == 3
    cache.invalidate(tags="promo")
    assert "erased 3 invalidated rows" in run_cli(*options)[1]
    run_cli(*options)
    assert redis_client.zcount(f"{cache.key}::partitions", "+inf", "+inf") == 0


def test_judge_visits_each_partition_and_reads_only_the_text_of_an_answer(run_cli, cache, monkeypatch):
    monkeypatch.setattr(worker, "TICK_SECONDS", 0.001)
    for tenant in "abc":
        for question in QUESTION, PARAPHRASE:
            cache.put(question, 'Open Settings.\0{"model":"large"}', scope={"tenant": tenant})
    judged_answers.clear()
    options = ("--model", "python:test_cli_partitions:judge_pair", "--until-idle", "--rate", "inf")
    assert run_cli("judge", *PARTITIONED, *options)[0] == 0
    assert [cache.info(partition=tenant)["groups"] for tenant in "abc"] == [1] * 3
    assert judged_answers == ["Open Settings."] * 3


def test_audit_sends_a_verdict_to_its_partition_and_shows_only_text(run_cli, cache, monkeypatch):
    store_and_hit(cache, ["a"], 'Open Settings.\0{"model":"large"}')
    cache.put(QUESTION, "Not sampled.", scope={"tenant": "b"})
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    assert "answer: Open Settings.\n" in run_cli("audit", *PARTITIONED)[1]
    assert cache.ask(PARAPHRASE, MockModel(), scope={"tenant": "a"}).reason == "blocked"


def test_metrics_report_a_missing_key_as_down(run_cli, key):
    for options, hint in ((f"{key}:*",), "--partition-by"), (PARTITIONED, "no partition exists"):
        output = run_cli("metrics", *options, "--once")[1]
        assert hint in output and set(re.findall(r"^semcache_\w+{.*} (.*)", output, re.M)) == {"0.0"}


def test_command_without_the_cluster_flag_gets_advice(run_cli, cluster, key):
    with Cache(key, cluster[0].url, cluster=True, partition_by="tenant", timeout=10) as cache:
        for tenant in range(30):
            cache.put(QUESTION, "An answer.", scope={"tenant": tenant})
    for node in cluster:
        assert "add --cluster" in run_cli("metrics", *PARTITIONED, "--once", "--url", node.url)[1]


def test_metrics_have_bounded_series_and_counters_that_do_not_decrease(cache, redis_client):
    def get_value(name):
        return sum(sample.value for sample in collect_samples(collector) if sample.name == name)

    collector = CacheCollector([cache], top_partition_count=2)
    store_and_hit(cache, range(3))
    series_count = len(collect_samples(collector))
    store_and_hit(cache, range(3, 30))
    assert len(collect_samples(collector)) == series_count
    assert list(map(get_value, ["semcache_up", "semcache_partitions", "semcache_hits_total"])) == [1, 30, 30]
    redis_client.delete(f"{cache.key}:1")
    redis_client.set(f"{cache.key}:2", "not a cache")
    names = ["semcache_up", "semcache_unreachable_partitions", "semcache_entries", "semcache_hits_total"]
    assert list(map(get_value, names)) == [0, 1, 28, 30]


def test_dashboard_queries_use_exported_metrics_and_labels(cache, server):
    store_and_hit(cache, ["a"])
    cache.command("FEEDBACK", "SAME", PARAPHRASE, QUESTION, 0.98, "SAMPLED", partition="a")
    with Cache(f"{cache.key}:a", server.url, timeout=10) as partition:
        collector = CacheCollector([cache, partition], top_partition_count=1)
        labels = {sample.name: set(sample.labels) for sample in collect_samples(collector)}
        # A ratio has no sample until there are enough verdicts.
        labels = {family.name: {"cache"} for family in collector.collect() if family.type == "gauge"} | labels
    dashboard = json.loads((ROOT / "monitoring/grafana.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(targets) > 15
    for target in targets:
        query = target["expr"]
        used_labels = re.findall(r"(\w+)=~?\"", query) + re.findall(r"{{(\w+)}}", target["legendFormat"])
        used_labels += [name for names in re.findall(r"by \((.*?)\)", query) for name in names.split(", ")]
        names = re.findall(r"semcache_\w+", query)
        assert names and all(labels[name] >= set(used_labels) for name in names), query
        assert all(name.endswith("_total") for name in re.findall(r"rate\((\w+)", query)), query
