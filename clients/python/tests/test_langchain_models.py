"""Hits, structured output and streams of real LangChain chat models, against a local server."""

import asyncio
import json

import openai
import pydantic
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, messages_from_dict, messages_to_dict
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from model_server import STRUCTURED_ANSWER
from semcache.langchain import LangChainCache
from support import PARAPHRASE, QUESTION
from temporary_servers import wait_until

API_OPTIONS = [{}, {"use_responses_api": True}, {"output_version": "v1"}]


class Steps(pydantic.BaseModel):
    steps: list[str]


@pytest.fixture
def wrap_model(api, cache):
    def wrap_model(model_type=ChatOpenAI, model="good", **options):
        return LangChainCache(cache).wrap_model(model_type(model=model, **api.options, **options))

    return wrap_model


@pytest.fixture(params=["cache", "wrapped"])
def build_model(request, api, cache, wrap_model):
    def build_model(model_type=ChatOpenAI, model="good", **options):
        return model_type(model=model, cache=LangChainCache(cache), **api.options, **options)

    return build_model if request.param == "cache" else wrap_model


def build_config(**options):
    return {"metadata": {"semcache": options}}


@pytest.mark.parametrize("options", API_OPTIONS, ids=str)
def test_hit_is_a_valid_message_with_the_same_next_key(build_model, api, options):
    model = build_model(model="rich", **options)
    miss, hit = model.invoke(QUESTION), model.invoke(PARAPHRASE)
    [restored] = messages_from_dict(json.loads(json.dumps(messages_to_dict([hit]))))
    assert (restored.content, restored.usage_metadata["total_tokens"]) == (miss.content, 0)
    for name in "finish_reason", "status", "model_name":
        assert hit.response_metadata.get(name) == miss.response_metadata.get(name)
    assert "id" not in hit.response_metadata and hit.id != miss.id
    for reply in hit, miss:
        model.invoke([HumanMessage(QUESTION), reply, HumanMessage("How do I close an account?")])
    assert len(api.requests) == 2


def test_faq_hit_is_a_valid_message(build_model, cache):
    cache.put(QUESTION, "From the FAQ.", pin=True)
    [hit] = messages_from_dict(messages_to_dict([build_model().invoke(QUESTION)]))
    assert (hit.text, hit.response_metadata["finish_reason"]) == ("From the FAQ.", "stop")


@pytest.mark.parametrize(
    ("model_type", "options", "method"),
    [
        *((ChatOpenAI, {}, method) for method in ("json_schema", "function_calling", "json_mode")),
        (ChatOpenAI, {"streaming": True}, "json_schema"),
        (ChatOpenAI, {"use_responses_api": True}, "json_schema"),
        (ChatAnthropic, {}, "function_calling"),
    ],
)
def test_structured_output_is_cached(build_model, api, cache, model_type, options, method):
    cache.put(QUESTION, "From the FAQ.", pin=True)
    model = build_model(model_type, **options).with_structured_output(Steps, method=method)
    assert [model.invoke(question) for question in (QUESTION, PARAPHRASE)] == [Steps(**STRUCTURED_ANSWER)] * 2
    assert len(api.requests) == 1


def test_schemas_with_one_name_do_not_share_an_answer(build_model, api):
    for description in "first", "second":
        schema = pydantic.create_model("Plan", steps=(list[str], pydantic.Field(description=description)))
        assert build_model().with_structured_output(schema).invoke(QUESTION).steps == ["Open Settings."]
    assert len(api.requests) == 2


def test_models_with_other_headers_do_not_share_an_answer(build_model, api):
    for route in "aba":
        build_model(default_headers={"X-Route": route}).invoke(QUESTION)
    assert len(api.requests) == 2


def test_stream_that_repeats_its_finish_reason_is_stored(build_model, cache):
    build_model(model="stop-twice", streaming=True).invoke(QUESTION)
    assert cache.info()["entries"] == 1


@pytest.mark.parametrize("options", API_OPTIONS, ids=str)
async def test_streams_and_plain_calls_share_an_answer(wrap_model, api, options):
    model = wrap_model(**options)
    assert isinstance(model, ChatOpenAI)
    texts = ["".join(chunk.text for chunk in model.stream(question)) for question in (QUESTION, PARAPHRASE)]
    texts.append("".join([chunk.text async for chunk in model.astream(QUESTION)]))
    texts += [model.invoke(QUESTION).text, (await model.ainvoke(QUESTION)).text]
    events = [event async for event in model.astream_events(QUESTION)]
    texts.append(
        "".join(event["data"]["chunk"].text for event in events if event["event"].endswith("stream"))
    )
    assert (texts, len(api.requests)) == (["Open Settings."] * 6, 1)


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_streamed_structured_output_is_cached(wrap_model, api, method):
    model = wrap_model().with_structured_output(Steps, method=method)
    assert [list(model.stream(QUESTION))[-1] for _ in range(2)] == [Steps(**STRUCTURED_ANSWER)] * 2
    assert len(api.requests) == 1


@pytest.mark.parametrize("call", ["invoke", "stream", "ainvoke", "astream", "batch", "stream_events"])
@pytest.mark.parametrize("is_chain", [False, True])
@pytest.mark.filterwarnings("ignore:.*beta")
async def test_user_in_config_reaches_every_kind_of_call(wrap_model, api, call, is_chain):
    model = wrap_model()
    chain = ChatPromptTemplate([("user", "{question}")]) | model | StrOutputParser()
    runnable, value = (chain, {"question": QUESTION}) if is_chain else (model, QUESTION)
    for user in "aba":
        config = build_config(user=user)
        if call == "ainvoke":
            await runnable.ainvoke(value, config)
        elif call == "astream":
            assert [chunk async for chunk in runnable.astream(value, config)]
        elif call == "stream_events" and not is_chain:
            assert "".join(model.stream_events(value, config, version="v3").text) == "Open Settings."
        elif call == "stream_events":
            assert [event async for event in runnable.astream_events(value, config)]
        else:
            assert list(getattr(runnable, call)([value] if call == "batch" else value, config))
    assert ["semcache" in request for request in api.requests] == [False, False]


def test_failed_or_closed_call_releases_its_lease(wrap_model, api, cache):
    with pytest.raises(openai.InternalServerError):
        wrap_model(model="error").invoke(QUESTION)
    with pytest.raises(openai.APIConnectionError):
        list(wrap_model(model="reset").stream(QUESTION))
    assert wrap_model(model="tool").bind_tools([Steps]).invoke(QUESTION).tool_calls
    api.can_finish.clear()
    stream = wrap_model().stream(QUESTION)
    next(stream)
    stream.close()
    wait_until(lambda: cache.info()["leases"] == 0)
    assert cache.info()["entries"] == 0


async def test_more_tasks_than_executor_threads_share_one_call(wrap_model, api, cache):
    cache.config(hot_above=100)
    model = wrap_model()
    api.can_finish.clear()
    calls = asyncio.gather(*(model.ainvoke(QUESTION) for _ in range(40)))
    while not api.requests:
        await asyncio.sleep(0.01)
    api.can_finish.set()
    assert ({message.text for message in await calls}, len(api.requests)) == ({"Open Settings."}, 1)


def test_wrapped_model_refreshes_stored_question(wrap_model, api, cache):
    model = wrap_model()
    model.invoke(QUESTION)
    cache.config(refresh_ahead=1)
    list(model.stream(PARAPHRASE))
    wait_until(lambda: cache.info()["stored"] == 2)
    assert api.requests[1] == api.requests[0]


def test_wrapped_model_is_cached_by_its_current_settings(cache, api, wrap_model):
    for name, temperature in ("a", 0), ("b", 0), ("a", 1), ("a", 0):
        model = ChatOllama(model=name, base_url=api.url, temperature=temperature)
        assert LangChainCache(cache).wrap_model(model).invoke(QUESTION).text == f"From {name}."
    assert len(api.requests) == 3
    model = wrap_model(model="counter")
    assert model.invoke(QUESTION).text != model.model_copy(update={"temperature": 1}).invoke(QUESTION).text


def test_wrapped_model_keeps_its_state(cache):
    model = LangChainCache(cache).wrap_model(FakeListChatModel(responses=["one", "two"]))
    assert [model.invoke(QUESTION).text for _ in range(2)] == ["one", "two"]


def test_finish_reason_can_be_in_the_llm_output(cache):
    class OutputModel(FakeListChatModel):
        model: str = "fake"

        def _generate(self, *args, **kwargs):
            return (
                super()
                ._generate(*args, **kwargs)
                .model_copy(update={"llm_output": {"stop_reason": "end_turn"}})
            )

    model = LangChainCache(cache).wrap_model(OutputModel(responses=["Open Settings."]))
    assert [model.invoke(QUESTION).response_metadata["semcache"]["layer"] for _ in range(2)] == [
        "model",
        "exact",
    ]
