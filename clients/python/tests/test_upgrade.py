"""A snapshot and an archive that 0.1.0 wrote."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from semcache import Cache
from semcache.disk import Archiver, DiskTier, FormatError
from support import embed_text
from temporary_servers import ROOT, run_redis_server, wait_until

FIXTURE_DIRECTORY = ROOT / "tests/formats/1/with-archive"
with (FIXTURE_DIRECTORY / "entries.tsv").open(encoding="utf-8") as file:
    DISK_ROWS = [row for row in csv.DictReader(file, delimiter="\t") if row["tier"] == "disk"]
QUESTIONS_WITHOUT_VECTOR = {"Is parking free?", "Base64 encode this: Good Night"}
REGEX_QUESTION, REGEX_ANSWER = r"What does the regex \W match?", "A non-word character."


@pytest.fixture
def archive(dsn, key):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(f'CREATE DATABASE "{key}"')
    with psycopg.connect(f"{dsn} dbname={key}") as connection:
        connection.execute((FIXTURE_DIRECTORY / "archive.sql").read_text())
    with DiskTier(f"{dsn} dbname={key}") as disk:
        yield disk


@pytest.fixture(params=["test-model", 'test-model#prefix="q"'])
def upgraded_cache(request, archive, tmp_path):
    shutil.copy(FIXTURE_DIRECTORY / "dump.rdb", tmp_path)
    embedder = partial(embed_text)
    embedder.name = request.param
    with (
        run_redis_server("--dir", tmp_path) as server,
        Cache("shop", server.url, embedder=embedder, disk=archive, timeout=10, local_size=0) as cache,
    ):
        yield cache


def get_text(cache, question, tenant=""):
    answer = cache.get(question, scope={"tenant": tenant or None})
    return answer.text if answer else ""


@pytest.mark.parametrize("isolation_level", ["read committed", "serializable"])
def test_concurrent_migrations_keep_every_row(archive, dsn, key, isolation_level):
    def count_entries(_):
        with DiskTier(f"{dsn} dbname={key}", timeout=60) as disk:
            return disk.count_entries("shop")

    with psycopg.connect(f"{dsn} dbname={key}", autocommit=True) as connection, ThreadPoolExecutor(4) as pool:
        connection.execute(
            f"ALTER DATABASE \"{key}\" SET default_transaction_isolation = '{isolation_level}'"
        )
        old_rows = connection.execute("SELECT * FROM semcache_archive ORDER BY id").fetchall()
        # The first migration waits for this lock, so all four overlap.
        with connection.transaction():
            connection.execute("LOCK semcache_archive IN ACCESS SHARE MODE")
            counts = pool.map(count_entries, range(4))
            wait_until(
                lambda: len(connection.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall()) == 4
            )
        assert len(set(counts)) == 1
        new_rows = connection.execute("SELECT * FROM semcache_archive ORDER BY id").fetchall()
        assert new_rows == [(*row, None, None) for row in old_rows] and len(new_rows) >= len(DISK_ROWS)
        assert connection.execute("SELECT version FROM semcache_format").fetchall() == [(3,)]


def test_role_that_cannot_migrate_gets_advice(archive, dsn, key):
    with psycopg.connect(f"{dsn} dbname={key}") as connection:
        connection.execute(f'CREATE ROLE "{key}" LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO "{key}"')
    with DiskTier(f"{dsn} dbname={key} user={key}") as disk:
        with pytest.raises(FormatError, match="as the owner"):
            disk.count_entries("shop")
        assert archive.count_entries("shop") == disk.count_entries("shop") > 0


def test_migrated_archive_stores_groups(upgraded_cache, archive):
    upgraded_cache.config(cold_below=100)
    upgraded_cache.put("Do you sell gift cards?", "Yes.", group="gifts")
    Archiver(upgraded_cache, archive).move_cold_entries()
    answer = upgraded_cache.get("Do you sell gift cards?")
    assert (answer.layer, answer.group) == ("disk", "gifts")


def test_rows_are_served_by_exact_question(upgraded_cache, caplog):
    answers = [get_text(upgraded_cache, row["question"], row["tenant"]) for row in DISK_ROWS]
    assert (answers, caplog.text) == ([row["answer"] for row in DISK_ROWS], "")


def test_rows_are_served_by_paraphrase(upgraded_cache, caplog):
    expected = {}
    for row in DISK_ROWS:
        question = row["question"]
        expected[f"Please, {question}", row["tenant"]] = (
            "" if question in QUESTIONS_WITHOUT_VECTOR else row["answer"]
        )
    assert ({key: get_text(upgraded_cache, *key) for key in expected}, caplog.text) == (expected, "")


def test_row_is_not_served_for_another_case(upgraded_cache):
    assert get_text(upgraded_cache, REGEX_QUESTION.replace(r"\W", r"\w")) == ""
    assert get_text(upgraded_cache, REGEX_QUESTION) == REGEX_ANSWER


@pytest.mark.parametrize("is_same_case", [False, True])
@pytest.mark.parametrize("writer", ["put", "archiver"])
def test_newer_answer_supersedes_only_the_row_of_its_own_case(upgraded_cache, archive, writer, is_same_case):
    question = REGEX_QUESTION if is_same_case else REGEX_QUESTION.lower()
    upgraded_cache.config(cold_below=100)
    upgraded_cache.command("EVICTCOLD")
    row_count = archive.count_entries("shop")
    if writer == "put":
        upgraded_cache.put(question, "new")
        assert archive.count_entries("shop") == row_count - is_same_case
    else:
        upgraded_cache.command("PUT", question, "new", "TICKET", "now")
    assert Archiver(upgraded_cache, archive).move_cold_entries() == 1
    assert archive.count_entries("shop") == row_count + (not is_same_case)
    assert get_text(upgraded_cache, question) == "new"
    assert get_text(upgraded_cache, REGEX_QUESTION) == ("new" if is_same_case else REGEX_ANSWER)
