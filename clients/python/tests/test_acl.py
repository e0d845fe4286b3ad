"""Runs the library and the command under the rules of docs/acl.md."""

import re
import threading
from contextlib import ExitStack

import openai
import pytest
import redis

from model_server import run_model_server
from semcache import AsyncCache, Cache
from semcache._core import registry
from semcache.cli.judge import worker
from semcache.cli.main import main
from semcache.openai import CachedOpenAI
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss, generate_question
from temporary_servers import (
    FAST_SYNC_OPTIONS,
    ROOT,
    run_redis_cluster,
    run_redis_server,
    wait_for_replicas,
    wait_until,
)

SCOPE = {"tenant": "acme"}
# redis-py sends these when it connects, and ignores a refusal.
OPTIONAL_COMMANDS = ("client|setinfo", "client|maint_notifications")


def read_rules():
    page = (ROOT / "docs/acl.md").read_text().replace("\\\n", "")
    return [re.findall(r"\(.*?\)|\S+", rule) for rule in re.findall(r"^    (ACL SETUSER .*)", page, re.M)]


def judge_pair(prompt):
    return "unreadable" if "close" in prompt.asked else True


class Deployment:
    def __init__(self, nodes, clients):
        self.nodes, self.clients, self.is_cluster = nodes, clients, len(nodes) > 2

    def get_url(self, user):
        return f"redis://{user}:secret@127.0.0.1:{self.nodes[0].port}"

    def count_calls(self, command):
        statistics = [client.info("commandstats") for client in self.clients]
        name = f"cmdstat_{command}"
        return [node_statistics.get(name, {}).get("calls", 0) for node_statistics in statistics]

    def list_refusals(self):
        entries = [entry for client in self.clients for entry in client.acl_log()]
        refusals = {(entry["username"], entry["object"]) for entry in entries}
        return {refusal for refusal in refusals if refusal[1] not in OPTIONAL_COMMANDS}


@pytest.fixture(
    scope="module",
    params=[
        f"{name}-{kind}" for name in ("redis7", "redis8", "valkey9") for kind in ("standalone", "cluster")
    ],
)
def deployment(request):
    name, kind = request.param.split("-")
    program = ROOT / ".local" / name / "bin/redis-server"
    with ExitStack() as stack:
        if kind == "cluster":
            nodes = stack.enter_context(run_redis_cluster(program=program, has_replicas=True))
        else:
            primary = stack.enter_context(run_redis_server(*FAST_SYNC_OPTIONS, program=program))
            replica = run_redis_server("--replicaof", "127.0.0.1", primary.port, program=program)
            nodes = [primary, stack.enter_context(replica)]
            wait_for_replicas(primary)
        clients = [stack.enter_context(redis.Redis("127.0.0.1", node.port, protocol=2)) for node in nodes]
        for client in clients:
            for rule in read_rules():
                client.execute_command(*rule)
        yield Deployment(nodes, clients)


@pytest.fixture(params=[None, "tenant"])
def options(request, deployment, caplog):
    """The options of a cache. Afterwards, no command must have been refused, and nothing logged."""
    yield {
        "partition_by": request.param,
        "cluster": deployment.is_cluster,
        "embedder": embed_text,
        "scope": SCOPE,
        "timeout": 10,
        "embed_timeout": 10,
    }
    assert (deployment.list_refusals(), caplog.get_records("call")) == (set(), [])


async def test_application_rule_runs_the_library(deployment, options, monkeypatch):
    url, is_renewed = deployment.get_url("app"), threading.Event()
    renewal_count = sum(deployment.count_calls("semcache.renew"))

    def call_slow_model(question):
        wait_until(lambda: sum(deployment.count_calls("semcache.renew")) > renewal_count)
        is_renewed.set()
        return "Open Settings."

    with Cache("support", url, **options) as cache, run_model_server() as api:
        cache.clear()
        assert cache.config(hot_above=0)["hot-above"] == "0"
        assert cache.ask(QUESTION, call_slow_model, tags="promo").id and is_renewed.is_set()
        assert cache.ask(PARAPHRASE, fail_on_miss).layer == "semantic"
        wait_until(lambda: cache.ask(QUESTION, fail_on_miss).layer == "local")
        assert cache.ask(generate_question(1), MockModel(None)).id is None
        with CachedOpenAI(openai.OpenAI(**api.options), cache) as client:
            _, hit = (client.responses.create(model="good", input=generate_question(2)) for _ in range(2))
            assert hit.semcache["layer"] == "exact"
            assert client.responses.create(model="good", input="And then?", previous_response_id=hit.id)
        async with AsyncCache("support", url, **options) as async_cache:
            assert await async_cache.invalidate(tags="promo") == 1
        wait_until(lambda: cache.get(QUESTION) is None)
        if options["partition_by"]:
            cache.clear()
            monkeypatch.setattr(registry, "PRUNE_IDLE_MS", -60_000)
            await cache._pipeline.registry.prune_partitions()
            assert cache.list_partitions() == []


def test_application_rule_reads_from_replicas(deployment, options):
    first_replica_index = len(deployment.nodes) // 2
    with Cache(
        "support", deployment.get_url("app"), read_from_replicas=True, local_size=0, **options
    ) as cache:
        cache.put(QUESTION, "cached")
        cache.invalidate(tags="unrelated")
        read_count = sum(deployment.count_calls("semcache.get")[first_replica_index:])
        wait_until(
            lambda: (
                cache.ask(QUESTION, fail_on_miss)
                and sum(deployment.count_calls("semcache.get")[first_replica_index:]) > read_count
            )
        )


def test_worker_rules_run_the_commands(deployment, options, disk, dsn, capsys, monkeypatch):
    def run_command(name, user, *arguments):
        flags = ["--cluster"] * deployment.is_cluster + ["--partition-by=tenant"] * bool(
            options["partition_by"]
        )
        assert main([name, "support", "--url", deployment.get_url(user), *flags, *arguments]) == 0
        return capsys.readouterr().out

    monkeypatch.setattr(worker, "TICK_SECONDS", 0.001)
    with Cache("support", deployment.get_url("app"), disk=disk, local_size=0, **options) as cache:
        cache.clear()
        cache.config(cold_below=100, hot_above=100)
        for question in (QUESTION, PARAPHRASE, "How do I close an account?", "How can I close an account?"):
            cache.put(question, "An answer.", tags="promo")
        output = run_command(
            "judge", "judge", "--model=python:test_acl:judge_pair", "--until-idle", "--rate=inf"
        )
        assert "1 same" in output and "1 skipped" in output
        assert 'semcache_entries{cache="support"} 4.0' in run_command("metrics", "metrics", "--once")
        assert "moved 4 entries" in run_command("archive", "archiver", "--disk", dsn, "--once")
        assert cache.ask(QUESTION, fail_on_miss).layer == "disk"
        cache.invalidate(tags="promo")
        assert "moved 0 entries" in run_command("archive", "archiver", "--disk", dsn, "--once")
        assert disk.count_entries("support") + disk.count_entries("support:acme") == 0
