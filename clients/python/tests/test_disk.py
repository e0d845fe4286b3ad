import os
import signal
import subprocess
import sys
from dataclasses import replace

import psycopg
import pytest

from semcache import AsyncCache, Cache, Reply
from semcache._core.runtime import run_in_thread
from semcache.disk import Archiver, DiskTier, FormatError
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss, generate_question
from temporary_servers import SERVER_PATH, wait_until


@pytest.fixture
def disk_cache(server, key, disk):
    with Cache(key, server.url, embedder=embed_text, disk=disk, timeout=10, local_size=0) as cache:
        cache.config(cold_below=100)
        yield cache


def test_restore_preserves_entry_fields(disk_cache, disk):
    disk_cache.put(
        QUESTION,
        Reply(b"\0\xff", cost=9, group="重置"),
        tags=["a'; --", "b"],
        scope={"tenant": "t", "model": "m"},
    )
    [[before]] = disk_cache.scan()
    for question in (QUESTION.lower(), PARAPHRASE):
        assert (Archiver(disk_cache, disk).move_cold_entries(), disk_cache.info()["entries"]) == (1, 0)
        assert disk_cache.get(question, scope={"tenant": "other", "model": "m"}) is None
        assert disk_cache.ask(question, fail_on_miss, scope={"model": "m", "tenant": "t"})[:3] == (
            b"\0\xff",
            "disk",
            QUESTION,
        )
        assert (disk_cache.info()["leases"], disk.count_entries(disk_cache.key)) == (0, 0)
    [[after]] = disk_cache.scan()
    assert all(
        before[name] == after[name] for name in (b"tags", b"scope", b"pxat", b"cost", b"group", b"put-group")
    )


async def test_asyncio_restores_an_entry_with_no_vector(server, disk_cache, disk):
    disk_cache.command("PUT", QUESTION, "kept", "TTL", 0)
    Archiver(disk_cache, disk).move_cold_entries()
    async with AsyncCache(disk_cache.key, server.url, disk=disk, timeout=10) as cache:
        assert (await cache.ask(QUESTION, fail_on_miss)).layer == "disk"


def test_guards_reject_restored_candidate(disk_cache, disk):
    disk_cache.put("Can I return shoes after 30 days?", "No.")
    Archiver(disk_cache, disk).move_cold_entries()
    assert disk_cache.ask("Can I return shoes after 20 days?", MockModel("Yes.")).text == "Yes."
    assert disk_cache.info()["entries"] == 2


@pytest.mark.parametrize("selector", ["TAG", "GROUP", "ID", "QUESTION", "SCOPE", "ALL", "DEL"])
def test_entry_invalidated_by_another_client_is_not_restored(disk_cache, disk, server, selector):
    entry_id = disk_cache.put(QUESTION, "old", tags="promo", group="reset", scope={"tenant": "a"})
    assert Archiver(disk_cache, disk).move_cold_entries() == 1
    values = {
        "TAG": ["promo"],
        "GROUP": ["reset"],
        "ID": [str(entry_id)],
        "QUESTION": [QUESTION],
        "SCOPE": ["tenant", "a"],
        "ALL": [],
    }
    command = ["DEL", disk_cache.key]
    if selector != "DEL":
        command = ["SEMCACHE.INVALIDATE", disk_cache.key, selector, *values[selector]]
    subprocess.run([SERVER_PATH.with_name("redis-cli"), "-e", "-p", str(server.port), *command], check=True)
    assert disk_cache.ask(PARAPHRASE, MockModel("new"), scope={"tenant": "a"}).text == "new"
    # After DEL, the module declines the ticket without knowing that the row is stale.
    assert disk.count_entries(disk_cache.key) == (selector == "DEL")


def test_group_invalidation_outlasts_fence_compaction_and_spares_other_groups(disk_cache, disk):
    disk_cache.put(QUESTION, "old", group="reset")
    disk_cache.put(generate_question(1), "kept", group="other")
    assert Archiver(disk_cache, disk).move_cold_entries() == 2
    disk_cache.command("INVALIDATE", "GROUP", "reset")
    assert disk_cache.get(generate_question(1)).group == "other"
    for number in range(300):
        disk_cache.command("INVALIDATE", "TAG", f"unrelated-{number}")
    assert (disk_cache.get(QUESTION), disk.count_entries(disk_cache.key)) == (None, 0)


def join_groups(cache, **options):
    cache.put(QUESTION, "old", group="reset", pin=True)
    cache.put(PARAPHRASE, "old", **options)
    cache.command("FEEDBACK", "SAME", PARAPHRASE, QUESTION, 0.98)
    assert cache.get(PARAPHRASE).group == "reset"


@pytest.mark.parametrize("put_group", [None, "other"])
def test_entry_that_a_verdict_grouped_is_not_served_after_group_invalidation(disk_cache, disk, put_group):
    join_groups(disk_cache, group=put_group)
    assert Archiver(disk_cache, disk).move_cold_entries() == (put_group is None)
    disk_cache.invalidate(groups="reset")
    assert disk_cache.get(PARAPHRASE) is None


@pytest.mark.parametrize("change", [{"cache": "other"}, {"scope_digest": b"other"}], ids=str)
def test_row_of_another_cache_or_scope_is_not_restored(disk_cache, disk, monkeypatch, change):
    disk_cache.put(QUESTION, "foreign")
    Archiver(disk_cache, disk).move_cold_entries()
    find_rows = disk._archive.find_rows
    monkeypatch.setattr(
        disk._archive,
        "find_rows",
        lambda *arguments: [replace(row, **change) for row in find_rows(*arguments)],
    )
    assert (disk_cache.get(QUESTION), disk_cache.info()["entries"], disk.count_entries(disk_cache.key)) == (
        None,
        0,
        1,
    )


def test_invalidating_a_paraphrase_removes_its_archived_entry(disk_cache, disk):
    disk_cache.put(QUESTION, "old")
    Archiver(disk_cache, disk).move_cold_entries()
    assert (disk_cache.invalidate(question=PARAPHRASE), disk_cache.get(QUESTION)) == (1, None)


def test_expired_or_replaced_entry_is_not_restored(disk_cache, disk):
    disk_cache.put(QUESTION, "old", ttl=2)
    disk_cache.put(generate_question(1), "old")
    assert Archiver(disk_cache, disk).move_cold_entries() == 2
    disk_cache.put(generate_question(1), "new")
    disk_cache.command("EVICTCOLD")
    wait_until(lambda: disk.count_entries(disk_cache.key) == 0)
    assert (
        disk_cache.get(QUESTION),
        disk_cache.get(generate_question(1)),
        disk._archive.delete_expired_rows([disk_cache.key]),
    ) == (None, None, 1)


@pytest.mark.parametrize("budget", [{"max_entries": 50}, {"max_memory": "256kb"}])
def test_archiver_moves_entries_before_module_evicts_them(disk_cache, disk, budget):
    disk_cache.config(**budget)
    disk_cache.put(generate_question(-1), "pinned", pin=True)
    disk_cache.put(generate_question(-2), "private", user="u")
    disk_cache.put(QUESTION, "asked for")
    disk_cache.get(QUESTION)
    archiver, moved_count = Archiver(disk_cache, disk), 0
    for number in range(200):
        disk_cache.put(generate_question(number), "An answer. " * 200)
        moved_count += archiver.enforce_watermarks()
    assert disk_cache.info()["evicted"] == moved_count == disk.count_entries(disk_cache.key) > 50
    kept = [
        disk_cache.get(generate_question(-1)),
        disk_cache.get(generate_question(-2), user="u"),
        disk_cache.get(QUESTION),
    ]
    assert [answer.layer for answer in kept] == ["exact"] * 3
    assert all(disk_cache.get(generate_question(number)) for number in range(0, 200, 10))


CRASHING_ARCHIVER_SCRIPT = """
import os, sys
from semcache.cli.main import main
from semcache.disk._postgres import PostgresArchive
save_rows, pages = PostgresArchive.save_rows, []
def save_and_crash(*arguments):
    pages.append(1)
    if len(pages) == 1 or sys.argv[1] == "after": save_rows(*arguments)
    if len(pages) == 2: os.kill(os.getpid(), 9)
PostgresArchive.save_rows = save_and_crash
main(sys.argv[2:])
"""


@pytest.mark.parametrize("crash_point", ["before", "after"])
def test_archiver_crash_loses_no_entries(disk_cache, disk, server, dsn, crash_point):
    for number in range(450):
        disk_cache.command("PUT", generate_question(number), "kept")
    archive = ["archive", disk_cache.key, "--url", server.url, "--disk", dsn, "--once"]
    assert (
        subprocess.run([sys.executable, "-c", CRASHING_ARCHIVER_SCRIPT, crash_point, *archive]).returncode
        == -9
    )
    assert (disk_cache.info()["entries"], disk.count_entries(disk_cache.key)) == (
        250,
        {"before": 200, "after": 400}[crash_point],
    )
    assert (Archiver(disk_cache, disk).move_cold_entries(), disk.count_entries(disk_cache.key)) == (250, 450)


def test_disk_tier_rejects_newer_format(disk, dsn):
    disk.count_entries("any")
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("UPDATE semcache_format SET version = version + 1")
        try:
            with DiskTier(dsn) as newer, pytest.raises(FormatError, match="upgrade"):
                newer.count_entries("any")
        finally:
            connection.execute("UPDATE semcache_format SET version = version - 1")


def test_put_and_invalidate_time_out_while_postgres_is_frozen(server, key, dsn):
    with DiskTier(dsn, connections=1) as disk, Cache(key, server.url, disk=disk, timeout=0.5) as cache:
        with disk._archive._acquire_connection() as connection:
            backend_id = connection.info.backend_pid
        os.kill(backend_id, signal.SIGSTOP)
        try:
            for call in (lambda: cache.put(QUESTION, "new")), (lambda: cache.invalidate(tags="promo")):
                assert isinstance(run_in_thread(call).exception(60), TimeoutError)
            assert cache.get(QUESTION).text == "new"
        finally:
            os.kill(backend_id, signal.SIGCONT)


def test_owner_without_superuser_gets_advice_and_then_works(server, key, dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(f'CREATE ROLE "{key}" LOGIN')
        connection.execute(f'CREATE DATABASE "{key}" OWNER "{key}"')
    with (
        DiskTier(f"{dsn} dbname={key} user={key}") as disk,
        Cache(key, server.url, embedder=embed_text, disk=disk, timeout=10) as cache,
        psycopg.connect(f"{dsn} dbname={key}", autocommit=True) as connection,
    ):
        with pytest.raises(FormatError, match="as a superuser, run `CREATE EXTENSION vector`"):
            disk.count_entries(key)
        connection.execute("CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
        with pytest.raises(FormatError, match="search_path"):
            disk.count_entries(key)
        connection.execute("ALTER EXTENSION vector SET SCHEMA public")
        cache.config(cold_below=100)
        cache.put(QUESTION, "kept")
        assert Archiver(cache, disk).move_cold_entries() == 1
        assert cache.ask(PARAPHRASE, fail_on_miss).layer == "disk"
