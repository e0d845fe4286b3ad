"""`fallback` and `Reply(general=True)` in `Cache` and `AsyncCache`."""

import pytest

from semcache import AsyncCache, Cache, Reply
from semcache.disk import Archiver
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss
from temporary_servers import wait_until

GENERAL = Reply("for all", general=True)


@pytest.fixture
def sharing_cache(server, key):
    with Cache(key, server.url, embedder=embed_text, fallback="user", timeout=10, embed_timeout=10) as cache:
        yield cache


def test_user_neither_reads_nor_writes_shared_entries_by_default(cache):
    assert cache.ask(QUESTION, MockModel(GENERAL), user="a").id
    assert cache.get(QUESTION) is None
    cache.put(QUESTION, "pinned", pin=True)
    assert cache.get(QUESTION, user="b") is None


def test_own_entry_precedes_shared_entry(sharing_cache):
    sharing_cache.ask(QUESTION, MockModel("for a"), user="a")
    assert sharing_cache.ask(QUESTION, MockModel(GENERAL), user="b").layer == "model"
    assert [sharing_cache.ask(PARAPHRASE, fail_on_miss, user=user).text for user in "ac"] == [
        "for a",
        "for all",
    ]
    assert sharing_cache.get(QUESTION, user="c", fallback="none") is None
    assert sharing_cache.get(QUESTION, user="c", scope={"tenant": "b"}) is None
    assert sharing_cache.info()["leases"] == 0


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("question", "text"),
    [(QUESTION, "Your card is 4111 1111 1111 1111."), ("Has my refund arrived?", "Yes.")],
)
def test_personal_reply_stays_private_although_marked_general(sharing_cache, question, text, shared):
    assert sharing_cache.ask(question, MockModel(Reply(text, general=True)), user="a", shared=shared).id
    assert [bool(sharing_cache.get(question, user=user)) for user in ("a", "b", None)] == [True, False, False]


def test_faq_fallback_reads_only_pinned_entries_and_shares_nothing(cache):
    cache.put(QUESTION, "unpinned")
    assert cache.ask(QUESTION, MockModel(GENERAL), user="a", fallback="faq").layer == "model"
    assert cache.get(QUESTION).text == "unpinned"
    cache.put(QUESTION, "pinned", pin=True)
    assert cache.get(PARAPHRASE, user="b", fallback="faq").text == "pinned"


def test_shared_hit_is_not_kept_locally(sharing_cache):
    sharing_cache.put(QUESTION, "for all")
    wait_until(lambda: sharing_cache.get(QUESTION).layer == "local")
    assert [sharing_cache.get(QUESTION, user="a").layer for _ in range(2)] == ["exact"] * 2


def test_general_answer_that_is_invalidated_during_generation_is_not_stored(sharing_cache):
    def model(question):
        sharing_cache.invalidate(tags="promo")
        return GENERAL

    assert sharing_cache.ask(QUESTION, model, user="a", tags="promo").id is None
    assert (sharing_cache.info()["entries"], sharing_cache.info()["leases"]) == (0, 0)


def test_forced_refresh_replaces_private_and_shared_answer(sharing_cache):
    for user in "a", None:
        sharing_cache.put(QUESTION, "old", user=user)
    sharing_cache.ask(QUESTION, MockModel(GENERAL), user="a", mode="refresh")
    assert [sharing_cache.get(QUESTION, user=user).text for user in "ab"] == ["for all"] * 2


async def test_async_stream_is_shared_if_a_chunk_is_marked_general(server, key):
    async def generate_chunks(question):
        yield "for all"
        yield Reply(general=True, group="reset")

    async with AsyncCache(key, server.url, fallback="user", timeout=10) as cache:
        assert [chunk async for chunk in cache.stream(QUESTION, generate_chunks, user="a")] == ["for all"]
        assert (await cache.get(QUESTION, user="b")).group == "reset"


def test_archived_shared_answer_is_found_unless_the_question_is_personal(server, key, disk):
    personal_question = "Has my refund arrived?"
    with Cache(key, server.url, embedder=embed_text, disk=disk, timeout=10) as cache:
        cache.config(cold_below=100)
        for question in QUESTION, personal_question:
            cache.put(question, "for all", shared=True)
        assert Archiver(cache, disk).move_cold_entries() == 2
        assert cache.get(PARAPHRASE, user="a") is cache.get(PARAPHRASE, user="a", fallback="faq") is None
        assert cache.get(personal_question, user="a", fallback="user") is None
        assert cache.ask(PARAPHRASE, fail_on_miss, user="a", fallback="user").layer == "disk"
        assert cache.info()["leases"] == 0
