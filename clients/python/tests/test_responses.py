"""The Responses API of the real SDK, against a local server that rejects ids that it did not issue."""

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from model_server import STRUCTURED_ANSWER
from semcache import Cache
from semcache.openai import AsyncCachedOpenAI, CachedOpenAI
from support import PARAPHRASE, QUESTION
from temporary_servers import run_redis_server, wait_until

FOLLOW_UP = "Does that work on a tablet?"


class Steps(pydantic.BaseModel):
    steps: list[str]


def describe_output(response):
    return [item.model_dump(exclude={"id"}, exclude_none=True) for item in response.output]


@pytest.mark.parametrize("is_stored_by_stream", [False, True])
def test_hit_is_valid_and_has_reasoning_and_citations(client, api, cache, is_stored_by_stream):
    miss = client.responses.create(model="rich", input=QUESTION, stream=is_stored_by_stream)
    miss = list(miss)[-1].response if is_stored_by_stream else miss
    hit = client.responses.create(model="rich", input=[{"role": "user", "content": PARAPHRASE}])
    with client.responses.stream(model="rich", input=QUESTION) as stream:
        assert [event.delta for event in stream if event.type.endswith("delta")] == [
            "They forgot it.",
            "Open Settings.",
        ]
        assert stream.get_final_response().output_text == "Open Settings."
    Response.model_validate(hit.to_dict())
    with client.responses.with_streaming_response.create(model="rich", input=QUESTION, stream=True) as raw:
        for line in raw.iter_lines():
            if line.startswith("data:"):
                pydantic.TypeAdapter(ResponseStreamEvent).validate_json(line[5:])
    assert describe_output(hit) == describe_output(miss)
    assert (hit.semcache["layer"], len(api.requests), cache.info()["tokens-saved"]) == ("semantic", 1, 90)


def test_hit_has_nothing_of_the_first_askers_request(client, api, cache):
    options = {"prompt_version": 1, "fallback": "user", "general": True}
    _, hit = (
        client.responses.create(
            model="good",
            input=QUESTION,
            instructions=name,
            metadata={"by": name},
            user=name,
            semcache=options,
        )
        for name in ("alice", "bob")
    )
    assert (hit.semcache["layer"], hit.instructions, hit.metadata) == ("exact", "bob", {"by": "bob"})
    stored = hit.to_json() + str(list(cache.scan()))
    assert not any(text in stored for text in ("alice", *api.issued_ids))


def test_id_of_a_hit_continues_the_callers_own_conversation(client, api, cache):
    client.responses.create(model="good", input=QUESTION)
    hit = client.responses.create(model="good", input=PARAPHRASE)
    # As in another worker process.
    other_client = CachedOpenAI(openai.OpenAI(**api.options), cache)
    for options in None, False:
        other_client.responses.create(
            model="good", input=FOLLOW_UP, previous_response_id=hit.id, semcache=options
        )
        assert "previous_response_id" not in api.requests[-1]
        assert [item["content"] for item in api.requests[-1]["input"]] == [
            PARAPHRASE,
            "Open Settings.",
            FOLLOW_UP,
        ]
    assert len(api.requests) == 3


def test_hit_after_a_providers_response_keeps_that_response_in_the_chain(client, api):
    client.responses.create(model="good", input=QUESTION)
    first = client.responses.create(model="good", input="Hello", semcache=False)
    options = {"history_fallback": True}
    hit = client.responses.create(
        model="good", input=QUESTION, previous_response_id=first.id, semcache=options
    )
    client.responses.create(model="good", input=FOLLOW_UP, previous_response_id=hit.id)
    assert hit.semcache["layer"] == "exact"
    assert (api.requests[-1]["previous_response_id"], len(api.requests[-1]["input"])) == (first.id, 3)


def test_previous_response_id_separates_conversations(client):
    starts = [client.responses.create(model="good", input="Hello", semcache=False).id for _ in range(2)]
    answers = [
        client.responses.create(model="counter", input=QUESTION, previous_response_id=start).output_text
        for start in (*starts, openai.omit, starts[0])
    ]
    assert answers == ["Answer 3.", "Answer 4.", "Answer 5.", "Answer 3."]


def test_output_of_a_hit_is_valid_input_with_the_same_next_key(client, api):
    question = [{"role": "user", "content": QUESTION}]
    miss, hit = (client.responses.create(model="rich", input=question) for _ in range(2))
    follow_up = {"role": "user", "content": "How do I close an account?"}
    layers = [
        client.responses.create(model="rich", input=[*question, *response.output, follow_up]).semcache[
            "layer"
        ]
        for response in (hit, miss)
    ]
    assert layers == ["model", "exact"]


def test_transcripts_are_private_erasable_and_optional(client, cache, server):
    params = {"model": "good", "input": QUESTION, "user": "alice"}
    with Cache(f"{cache.key}:responses", server.url) as transcripts:
        for _ in range(2):
            client.responses.create(**params, store=False)
        assert transcripts.info()["entries"] == 0
        hit = client.responses.create(**params)
        assert not any(transcripts.scan())
        assert transcripts.invalidate(tags="user:alice") == 1
    with pytest.raises(openai.BadRequestError):
        client.responses.create(**params, previous_response_id=hit.id)


def test_conversation_continues_after_redis_crash(api):
    with run_redis_server() as server, Cache("faq", server.url, timeout=10) as cache:
        client = CachedOpenAI(openai.OpenAI(**api.options), cache)
        _, hit = (client.responses.create(model="good", input=QUESTION) for _ in range(2))
        server.process.kill()
        server.process.wait()
        response = client.responses.create(model="good", input=FOLLOW_UP, previous_response_id=hit.id)
    assert (hit.semcache["layer"], response.semcache["reason"]) == ("exact", "fault")
    assert len(api.requests[-1]["input"]) == 3


@pytest.mark.parametrize(
    "params",
    [
        {"conversation": "conv_1"},
        {"background": True},
        {"prompt": {"id": "pmpt_1"}},
        {"tools": [{"type": "web_search"}]},
        {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]},
        *({"model": model, "stream": stream} for model in ("tool", "length") for stream in (False, True)),
        {"model": "dropped", "stream": True},
    ],
    ids=str,
)
def test_provider_state_and_incomplete_answers_are_not_stored(client, cache, params):
    assert list(client.responses.create(**{"model": "good", "input": QUESTION} | params))
    assert (cache.info()["leases"], cache.info()["entries"]) == (0, 0)


def test_file_search_is_cached_under_a_prompt_version(client):
    params = {
        "model": "good",
        "input": QUESTION,
        "tools": [{"type": "file_search", "vector_store_ids": ["a"]}],
    }
    responses = [
        client.responses.create(**params, semcache={"prompt_version": version}) for version in (1, 1, 2)
    ]
    assert [response.semcache["layer"] for response in responses] == ["model", "exact", "model"]


def test_refresh_sends_stored_question(client, api, cache):
    client.responses.create(model="counter", input=QUESTION)
    cache.config(refresh_ahead=1)
    list(client.responses.create(model="counter", input=PARAPHRASE, stream=True))
    wait_until(lambda: cache.info()["stored"] == 2)
    assert api.requests[1] == {"model": "counter", "input": [{"role": "user", "content": QUESTION}]}


async def test_async_parse_stream_and_follow_up(api, async_cache):
    client = AsyncCachedOpenAI(openai.AsyncOpenAI(**api.options), async_cache)
    params = {"model": "good", "input": QUESTION, "text_format": Steps, "semcache": {"user": "a"}}
    async with client.responses.stream(**params) as stream:
        streamed = await stream.get_final_response()
    hit = await client.responses.parse(**params)
    assert streamed.output_parsed == hit.output_parsed == Steps(**STRUCTURED_ANSWER)
    await client.responses.create(model="good", input=FOLLOW_UP, previous_response_id=hit.id)
    assert [len(request["input"]) for request in api.requests] == [len(QUESTION), 3]
