import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import Generation
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langchain_tests.integration_tests.cache import AsyncCacheTestSuite, SyncCacheTestSuite

from semcache import Cache
from semcache.langchain import LangChainCache
from support import PARAPHRASE, QUESTION, embed_text

LLM_STRING = "[('model', 'fake')]"
COMPLETE = {"finish_reason": "stop"}
needs_finish_reason = pytest.mark.xfail(reason="its second generation has no finish reason", strict=True)


class StandardSamples:
    """The suite's own samples have no model name and no finish reason."""

    def get_sample_llm_string(self):
        return LLM_STRING

    def get_sample_generation(self):
        return Generation(text="Sample generated text.", generation_info=COMPLETE)


class TestStandardSync(StandardSamples, SyncCacheTestSuite):
    @pytest.fixture
    def cache(self, server, key):
        return LangChainCache(Cache(key, server.url, embedder=embed_text, timeout=10))

    @needs_finish_reason
    def test_update_cache_with_multiple_generations(self, cache):
        super().test_update_cache_with_multiple_generations(cache)


class TestStandardAsync(StandardSamples, AsyncCacheTestSuite):
    @pytest.fixture
    async def cache(self, server, key):
        return LangChainCache(Cache(key, server.url, embedder=embed_text, timeout=10))

    @needs_finish_reason
    async def test_update_cache_with_multiple_generations(self, cache):
        await super().test_update_cache_with_multiple_generations(cache)


def build_chat_model(cache, *replies, **options):
    messages = (
        AIMessage(reply, response_metadata=COMPLETE) if isinstance(reply, str) else reply for reply in replies
    )
    return GenericFakeChatModel(messages=messages, cache=LangChainCache(cache, **options)).bind(model="fake")


async def test_last_user_message_is_question_and_rest_is_scope(cache):
    model, system = build_chat_model(cache, "first\nline", "b", "c", "d", "e"), SystemMessage("Be brief.")
    await model.ainvoke([system, HumanMessage(QUESTION)])
    hit = model.invoke([system, HumanMessage(PARAPHRASE)])
    assert (hit.content, hit.response_metadata["semcache"]["layer"]) == ("first\nline", "semantic")
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    others = [
        model.invoke([SystemMessage("Be rude."), HumanMessage(QUESTION)]),
        model.invoke([system, HumanMessage("Hello"), AIMessage("Hi"), HumanMessage(QUESTION)]),
        model.invoke([system, HumanMessage([{"type": "text", "text": QUESTION}, picture])]),
        model.invoke([system, HumanMessage(QUESTION)], stop=["."]),
    ]
    assert [other.content for other in others] == list("bcde")


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage(
            "Looking.", tool_calls=[{"name": "find", "args": {}, "id": "1"}], response_metadata=COMPLETE
        ),
        AIMessage("Open Set", response_metadata={"finish_reason": "length"}),
        AIMessage("Open Set", response_metadata={"stop_reason": "max_tokens"}),
        AIMessage("Open Set"),
        "Your card:\n4111 1111 1111 1111",
        "Text\0after a NUL byte",
    ],
)
def test_incomplete_or_personal_answer_is_not_stored(cache, reply):
    build_chat_model(cache, reply).invoke(QUESTION)
    assert cache.info()["entries"] == 0


async def test_update_does_not_store_answer_invalidated_since_lookup(cache):
    adapter = LangChainCache(cache, tags="promo")
    await adapter.alookup(QUESTION, LLM_STRING)
    cache.invalidate(tags="promo")
    await adapter.aupdate(QUESTION, LLM_STRING, [Generation(text="old", generation_info=COMPLETE)])
    assert adapter.lookup(QUESTION, LLM_STRING) is None


def test_users_are_isolated_and_clear_keeps_other_entries(cache):
    cache.put(QUESTION, "the application's own")
    users = iter("aba")
    model = build_chat_model(cache, "for a", "for b", user=lambda: next(users))
    assert [model.invoke(QUESTION).content for _ in range(3)] == ["for a", "for b", "for a"]
    model.cache.clear()
    assert cache.info()["entries"] == 1


def test_scope_functions_are_called_per_prompt_and_clear_takes_a_scope(cache):
    tenants = iter("abab")
    model = build_chat_model(cache, "for a", "for b", "new", scope={"client": lambda: next(tenants)})
    assert [model.invoke(QUESTION).content for _ in range(2)] == ["for a", "for b"]
    model.cache.clear(scope={"client": "b"})
    assert [model.invoke(QUESTION).content for _ in range(2)] == ["for a", "new"]


@pytest.mark.parametrize("options", [{"tenant": "a"}, {"scope": {"user": lambda: "u"}}, {"scope": "acme"}])
def test_invalid_option_raises(cache, options):
    with pytest.raises(TypeError):
        LangChainCache(cache, **options)
    with pytest.raises(TypeError):
        LangChainCache(cache).clear(**options)


def test_entry_has_the_text_first_and_no_history(cache):
    history = [SystemMessage("Codename Falcon."), HumanMessage("Falcon"), AIMessage("Ok")]
    build_chat_model(cache, "Open Settings.").invoke([*history, HumanMessage(QUESTION)], stop=["Falcon"])
    [[entry]] = cache.scan()
    assert entry[b"answer"].startswith(b"Open Settings.\0{")
    assert "Falcon" not in str(entry)


def test_multiple_generations_round_trip(cache):
    adapter = LangChainCache(cache)
    generations = [Generation(text=text, generation_info=COMPLETE) for text in ("one\ntwo", "三")]
    adapter.update(QUESTION, LLM_STRING, generations)
    assert adapter.lookup(QUESTION, LLM_STRING) == generations


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        (ChatOpenAI, {}),
        (ChatOpenAI, {"streaming": True}),
        (ChatOpenAI, {"use_responses_api": True}),
        (ChatAnthropic, {}),
    ],
)
def test_real_models_are_cached_per_model(cache, api, model_type, options):
    for name, question in ("a", QUESTION), ("b", QUESTION), ("a", PARAPHRASE):
        model = model_type(model=name, cache=LangChainCache(cache), **api.options, **options)
        assert model.invoke(question).text == "Open Settings."
    assert [request["model"] for request in api.requests] == ["a", "b"]


def test_stream_without_finish_reason_is_not_stored(cache, api):
    model = ChatOpenAI(model="dropped", streaming=True, cache=LangChainCache(cache), **api.options)
    assert (model.invoke(QUESTION).text, cache.info()["entries"]) == ("Open Settings.", 0)


def test_ollama_is_cached_only_with_a_bound_model_name(cache, api):
    models = [ChatOllama(model=name, base_url=api.url, cache=LangChainCache(cache)) for name in "aba"]
    expected = ["From a.", "From b.", "From a."]
    assert ([model.invoke(QUESTION).text for model in models], cache.info()["entries"]) == (expected, 0)
    assert [model.bind(model=model.model).invoke(QUESTION).text for model in models] == expected
    assert len(api.requests) == 5
