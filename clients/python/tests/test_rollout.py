"""Modes and OpenTelemetry spans."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from semcache import AsyncCache, Cache, Reply
from semcache.openai import CachedOpenAI
from support import PARAPHRASE, QUESTION, MockModel, embed_text, fail_on_miss, generate_question
from temporary_servers import wait_until


@pytest.fixture
def hot_cache(cache):
    """Its answer is in the local tier, which a mode must not let through."""
    cache.put(QUESTION, Reply("old", cost=30))
    wait_until(lambda: cache.ask(QUESTION, fail_on_miss).layer == "local")
    return cache


def test_bypass_neither_reads_nor_writes(hot_cache):
    for question in QUESTION, generate_question(0):
        assert hot_cache.ask(question, MockModel("new"), mode="bypass")[:2] == (b"new", "model")
    assert hot_cache.get(QUESTION, mode="bypass") is None
    assert (hot_cache.get(QUESTION).text, hot_cache.info()["stored"], hot_cache.info()["misses"]) == (
        "old",
        1,
        0,
    )


def test_read_only_serves_hits_and_neither_waits_stores_nor_refreshes(cache):
    cache.put(QUESTION, "old")
    cache.config(refresh_ahead=1)
    cache.command("FETCH", generate_question(0), "LEASE", 3_600_000)
    assert cache.ask(PARAPHRASE, fail_on_miss, mode="read-only").layer == "semantic"
    assert cache.ask(generate_question(0), MockModel(), mode="read-only").reason == "no-match"
    assert (cache.info()["stored"], cache.info()["leases"]) == (1, 1)


def test_refresh_replaces_the_answer_and_keeps_it_semantic(hot_cache):
    assert hot_cache.ask(QUESTION, MockModel("new"), mode="refresh").reason == "forced"
    assert [hot_cache.get(question).text for question in (QUESTION, PARAPHRASE)] == ["new"] * 2


def test_shadow_calls_the_model_and_records_the_hit_without_saving_it(cache, server):
    cache.config(hot_above=100)
    with Cache(
        cache.key, server.url, embedder=embed_text, mode="shadow", timeout=10, embed_timeout=10
    ) as shadow:
        assert shadow.ask(QUESTION, MockModel(Reply("old", cost=30))).shadow is None
        for question, layer in (QUESTION, "exact"), (PARAPHRASE, "semantic"):
            answer = shadow.ask(question, MockModel("new"))
            assert (answer.text, answer.reason, answer.shadow[:2]) == ("new", "shadow", (b"old", layer))
        info = cache.info()
        assert [info[f"shadow-{name}"] for name in ("hits", "misses", "tokens")] == [2, 1, 60]
        assert (info["tokens-saved"], info["stored"]) == (0, 1)
        assert PARAPHRASE in str(cache.command("AUDIT"))
        assert shadow.ask(QUESTION, fail_on_miss, mode="normal").text == "old"


@pytest.mark.parametrize("option", [{"mode": "readonly"}, {"fallback": True}], ids=str)
def test_invalid_choice_raises(cache, option):
    with pytest.raises(ValueError, match="must be one of"):
        Cache("faq", **option)
    with pytest.raises(ValueError, match="must be one of"):
        cache.ask(QUESTION, fail_on_miss, **option)


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def traced_options(server, key, exporter):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return {
        "key": key,
        "redis": server.url,
        "embedder": embed_text,
        "timeout": 10,
        "embed_timeout": 10,
        "tracing": provider,
    }


def test_spans_describe_each_stage_without_text(traced_options, exporter):
    def fail_with_question(question):
        raise ValueError(question)

    with Cache(**traced_options) as cache:
        cache.ask(QUESTION, MockModel(), user="alice")
        spans = {span.name.removeprefix("semcache."): span for span in exporter.get_finished_spans()}
        parents = {name: span.parent and span.parent.span_id for name, span in spans.items()}
        ask_id, lookup_id = spans["ask"].context.span_id, spans["lookup"].context.span_id
        assert parents == {
            "embed": lookup_id,
            "lookup": ask_id,
            "generate": ask_id,
            "store": ask_id,
            "ask": None,
        }
        assert spans["store"].attributes["semcache.stored"] and not spans["ask"].attributes["semcache.hit"]
        wait_until(lambda: cache.ask(PARAPHRASE, fail_on_miss, user="alice").layer == "local")
        assert exporter.get_finished_spans()[-1].attributes["semcache.layer"] == "local"
        with pytest.raises(ValueError):
            cache.ask(QUESTION, fail_with_question)
    assert exporter.get_finished_spans()[-1].attributes["error.type"] == "ValueError"
    exported = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert not any(text in exported for text in ("password", "Settings", "alice"))


async def test_spans_have_questions_on_request(traced_options, exporter):
    async with AsyncCache(**traced_options, trace_questions=True) as cache:
        for question in QUESTION, PARAPHRASE:
            await cache.ask(question, MockModel().call_async)
    attributes = exporter.get_finished_spans()[-1].attributes
    assert (attributes["semcache.question"], attributes["semcache.stored_question"]) == (PARAPHRASE, QUESTION)


def test_adapter_has_spans_and_reports_a_shadow_hit(traced_options, exporter, client):
    with Cache(**traced_options, mode="shadow") as cache:
        create = CachedOpenAI(client, cache).responses.create
        _, response = (create(model="counter", input=QUESTION) for _ in range(2))
    assert (response.output_text, response.semcache["shadow"]["text"]) == ("Answer 2.", "Answer 1.")
    lookup = [span for span in exporter.get_finished_spans() if span.name == "semcache.lookup"][-1]
    assert [lookup.attributes[f"semcache.{name}"] for name in ("hit", "mode", "layer")] == [
        False,
        "shadow",
        "exact",
    ]
