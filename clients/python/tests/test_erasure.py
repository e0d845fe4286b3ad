"""Which archived rows are deleted, and when."""

import psycopg
import pytest

from semcache import Cache
from semcache.disk import Archiver, _postgres
from support import PARAPHRASE, QUESTION, embed_text, fail_on_miss, generate_question

SCOPE = {"tenant": "a", "model": "large"}
SELECTORS = [
    {"tags": "promo"},
    {"groups": "reset"},
    {"question": QUESTION.upper()},
    {"scope": {"model": "large"}},
    {"tags": ["promo", "kept"], "scope": SCOPE},
]


@pytest.fixture(params=[None, "tenant"])
def options(request):
    return {"embedder": embed_text, "timeout": 10, "local_size": 0, "partition_by": request.param}


@pytest.fixture
def cache(server, key, disk, options, monkeypatch):
    """It has archived `QUESTION`, and five rows that no item of `SELECTORS` selects."""
    monkeypatch.setattr(_postgres, "HEADER_PAGE_SIZE", 2)
    with Cache(key, server.url, disk=disk, **options) as cache:
        cache.config(cold_below=100, require_scope="tenant")
        cache.put(QUESTION, "old", scope=SCOPE, tags="promo", group="reset")
        for number in range(5):
            scope = {"tenant": "ab"[number % 2], "model": "small", "large": "model"}
            cache.put(generate_question(number), "kept", scope=scope, tags="kept")
        assert Archiver(cache, disk).move_cold_entries() == 6
        yield cache


@pytest.fixture
def other_client(server, key, options):
    with Cache(key, server.url, **options) as cache:
        yield cache


@pytest.fixture
def run_query(dsn, key):
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield lambda query: connection.execute(f"{query} WHERE cache LIKE %s", [f"{key}%"])


@pytest.fixture
def list_answers(run_query):
    return lambda: sorted(answer.decode() for (answer,) in run_query("SELECT answer FROM semcache_archive"))


@pytest.mark.parametrize("selector", [*SELECTORS, {"question": PARAPHRASE, "scope": SCOPE}], ids=str)
def test_invalidation_erases_only_its_rows_at_once(cache, list_answers, selector):
    cache.invalidate(**selector)
    assert list_answers() == ["kept"] * 5


@pytest.mark.parametrize("selector", SELECTORS, ids=str)
def test_archiver_erases_the_rows_that_another_client_invalidated(
    cache, disk, other_client, list_answers, selector
):
    archiver = Archiver(cache, disk)
    assert archiver.erase_stale_rows() == 0
    other_client.invalidate(**selector)
    assert (archiver.erase_stale_rows(), list_answers()) == (1, ["kept"] * 5)


def test_unrelated_invalidations_lose_no_row(cache, disk, other_client, list_answers, run_query):
    def list_tickets():
        return set(run_query("SELECT ticket FROM semcache_archive"))

    old_tickets = list_tickets()
    other_client.invalidate(scope={"model": "large", "tenant": "other"})
    for number in range(2000):
        other_client.invalidate(tags=f"unrelated-{number}", scope={"tenant": "ab"[number % 2]})
    assert (Archiver(cache, disk).erase_stale_rows(), len(list_answers())) == (0, 6)
    assert list_tickets().isdisjoint(old_tickets)
    assert cache.ask(PARAPHRASE, fail_on_miss, scope=SCOPE).layer == "disk"


def test_row_of_a_lost_history_stays_until_an_invalidation_selects_it(
    cache, disk, redis_client, list_answers
):
    redis_client.delete(cache.key, f"{cache.key}:a", f"{cache.key}:b")
    assert cache.get(QUESTION, scope=SCOPE) is None
    assert (Archiver(cache, disk).erase_stale_rows(), len(list_answers())) == (0, 6)
    cache.invalidate(scope={"model": "large"})
    assert list_answers() == ["kept"] * 5
    cache.clear()
    assert list_answers() == []


@pytest.mark.parametrize("selector", [{"tags": "promo"}, {"scope": SCOPE}], ids=str)
def test_row_without_its_scope_pairs_is_erased(cache, disk, list_answers, run_query, selector):
    """Formats 1 and 2 have only the digest of a scope."""
    run_query("UPDATE semcache_archive SET scope = NULL")
    cache.invalidate(**selector)
    assert (Archiver(cache, disk).erase_stale_rows(), list_answers()) == (0, ["kept"] * 5)


def test_row_without_its_scope_pairs_keeps_its_ticket(cache, disk, other_client, run_query):
    run_query("UPDATE semcache_archive SET scope = NULL")
    other_client.invalidate(scope={"model": "large"})
    Archiver(cache, disk).erase_stale_rows()
    assert cache.get(QUESTION, scope=SCOPE) is None


def test_scan_lists_one_user_or_scope(cache):
    for user in "alice", "bob", None:
        cache.put(QUESTION, f"for {user}", scope=SCOPE, user=user)
    cache.put(QUESTION, "other", scope={"tenant": "b"})

    def scan_answers(**options):
        return [entry[b"answer"] for page in cache.scan(**options) for entry in page]

    assert (scan_answers(user="bob"), scan_answers(scope={"tenant": "b"})) == ([b"for bob"], [b"other"])
