"""The real SDK against a local server. The model name selects the response."""

import httpx
import httpx2
import openai
import pydantic
import pytest

from model_server import RICH_FIELDS, STRUCTURED_ANSWER
from semcache import OpenAIEmbedder
from semcache.openai import AsyncCachedOpenAI, CachedOpenAI
from support import PARAPHRASE, QUESTION, embed_text
from temporary_servers import wait_until


class Steps(pydantic.BaseModel):
    steps: list[str]


@pytest.fixture
def create(client):
    return client.chat.completions.create


def build_params(question=QUESTION, system="Be brief.", model="good", **extra):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"model": model, "messages": messages, **extra}


def test_paraphrase_hits_and_other_parameters_are_scope(create, api, cache):
    assert create(**build_params(temperature=0.7)).semcache["layer"] == "model"
    hit = create(**build_params(PARAPHRASE, temperature=0.70000001, timeout=9))
    assert (hit.choices[0].message.content, hit.semcache["layer"]) == ("Open Settings.", "semantic")
    assert (len(api.requests), cache.info()["tokens-saved"]) == (1, 30)
    changes = [{"system": "Be rude."}, {"model": "other"}, {"temperature": 0}, {"user": "u"}, {"n": 2}]
    for change in [*changes, {"semcache": {"scope": {"tenant": "b"}}}]:
        create(**build_params(**{"temperature": 0.7} | change))
    assert len(api.requests) == 7


def test_streamed_answer_serves_streaming_and_plain_requests(create, api, cache):
    api.can_finish.clear()
    with create(**build_params(stream=True)) as abandoned:
        next(abandoned)
    api.can_finish.set()
    assert (cache.info()["leases"], cache.info()["entries"]) == (0, 0)
    texts = [
        [chunk.choices[0].delta.content for chunk in create(**build_params(stream=True))] for _ in range(2)
    ]
    assert texts == [["Open ", "Settings.", None], ["Open Settings.", None]]
    assert (create(**build_params()).semcache["layer"], len(api.requests)) == ("exact", 2)


@pytest.mark.parametrize("stream", [False, True])
def test_errors_truncated_answers_and_tool_calls_are_not_stored(create, cache, stream):
    for model in ("length", "dropped", "tool"):
        assert list(create(**build_params(model=model, stream=stream)))
    with pytest.raises(openai.InternalServerError):
        create(**build_params(model="error", stream=stream))
    assert (cache.info()["leases"], cache.info()["entries"]) == (0, 0)


def test_refresh_sends_stored_question(create, api, cache):
    create(**build_params())
    cache.config(refresh_ahead=1)
    list(create(**build_params(PARAPHRASE, stream=True)))
    wait_until(lambda: cache.info()["stored"] == 2)
    assert api.requests == [build_params()] * 2


async def test_async_client_caches_streamed_answer(api, async_cache):
    create = AsyncCachedOpenAI(openai.AsyncOpenAI(**api.options), async_cache).chat.completions.create
    for expected_count in 3, 2:
        assert len([chunk async for chunk in await create(**build_params(stream=True))]) == expected_count
    assert ((await create(**build_params(PARAPHRASE))).semcache["layer"], len(api.requests)) == (
        "semantic",
        1,
    )


def test_scope_holds_no_history_prompt_or_header(create, cache):
    params = build_params(system="Codename Falcon.", extra_headers={"X-Token": "Falcon"}, stop=["Falcon"])
    params["messages"][1:1] = [{"role": "user", "content": "Falcon"}, {"role": "assistant", "content": "Ok"}]
    assert [create(**params).semcache["layer"] for _ in range(2)] == ["model", "exact"]
    assert "Falcon" not in str([list(cache.scan("PRIVATE")), cache.command("TOP")])
    assert cache.invalidate(scope={"model": "good"}) == 1


def test_endpoint_settings_are_in_the_key(api, cache):
    variants = [{}, {"organization": "a"}, {"project": "a"}, {"default_query": {"route": "a"}}]
    variants += [{"default_headers": {"X-Route": route}} for route in "ab"]
    variants += [{"http_client": httpx2.Client(headers={"X-Route": "c"})}]
    clients = [(openai.OpenAI(**api.options, **variant), {}) for variant in variants]
    for version, deployment in ("1", "a"), ("2", "a"), ("1", "b"):
        azure = {"azure_endpoint": api.url, "api_version": version, "azure_deployment": deployment}
        clients.append((openai.AzureOpenAI(api_key="x", **azure), {}))
    clients += [
        (clients[0][0], {name: {"route": "z"}}) for name in ("extra_headers", "extra_query", "extra_body")
    ]
    for expected_layer in "model", "exact":
        hits = [
            CachedOpenAI(client, cache).chat.completions.create(**build_params(**extra))
            for client, extra in clients
        ]
        assert {hit.semcache["layer"] for hit in hits} == {expected_layer}


async def test_client_type_and_trace_headers_are_not_in_the_key(create, api, async_cache):
    create(**build_params())
    client = AsyncCachedOpenAI(openai.AsyncOpenAI(**api.options), async_cache)
    hit = await client.chat.completions.create(**build_params(extra_headers={"X-Request-Id": "1"}))
    assert hit.semcache["layer"] == "exact"


@pytest.mark.parametrize("name", ["client", "model", "request"])
def test_adapter_pairs_do_not_replace_the_callers(create, name):
    hits = [create(**build_params(semcache={"scope": {name: value}})) for value in "aba"]
    assert [hit.semcache["layer"] for hit in hits] == ["model", "model", "exact"]


@pytest.mark.parametrize(
    "params",
    [
        {"semcache": False},
        {"web_search_options": {}},
        {"modalities": ["text", "audio"]},
        {"tools": [{"type": "web_search"}]},
        {"extra_body": {"n": 3}},
        {"extra_body": {"logprobs": True}},
        {"extra_body": {"enable_search": True}},
        {"extra_body": {"messages": []}},
    ],
    ids=str,
)
def test_uncacheable_request_bypasses_the_cache(create, api, cache, params):
    create(**build_params())
    for _ in range(2):
        assert create(**build_params(**params)).semcache["layer"] == "model"
    assert (len(api.requests), cache.info()["stored"]) == (3, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"bypass": True},
        {"scope": {"user": "u"}},
        {"scope": {"a": object()}},
        {"prompt_version": object()},
        {"general": "yes"},
    ],
)
def test_invalid_option_raises(create, api, cache, options):
    with pytest.raises(TypeError):
        CachedOpenAI(openai.OpenAI(**api.options), cache, **options)
    for params in build_params(), build_params(n=2):
        with pytest.raises(TypeError):
            create(**params, semcache=options)
    assert api.requests == []


@pytest.mark.parametrize("stream", [False, True])
def test_only_an_answer_that_passes_moderation_is_stored(create, cache, stream):
    for model in "flagged-output", "flagged-input", "moderation-error", "moderation-missing", "good":
        list(
            create(**build_params(model=model, stream=stream, moderation={"model": "omni-moderation-latest"}))
        )
        assert (cache.info()["leases"], cache.info()["entries"]) == (0, model == "good")


def test_openai_embedder_returns_vectors_in_input_order(api):
    assert OpenAIEmbedder("small", **api.options).many(["one", "two"]) == [
        embed_text("one"),
        embed_text("two"),
    ]


def test_client_is_an_sdk_client_and_a_context_manager(api, cache):
    azure = openai.AzureOpenAI(api_key="x", azure_endpoint=api.url, api_version="1")
    with CachedOpenAI(azure, cache) as client:
        assert isinstance(client, openai.AzureOpenAI) and isinstance(client, CachedOpenAI)
        miss = client.chat.completions.create(**build_params())
        hit = client.with_options(timeout=30).chat.completions.create(**build_params())
        assert client.embeddings.create(model="small", input=["a"], encoding_format="float").data
    assert (miss._request_id, hit._request_id[:9], hit.semcache["layer"]) == ("req_1", "semcache_", "exact")
    assert azure.is_closed()


def test_with_options_keeps_and_overrides_cache_options(client, api):
    alice = client.with_options(semcache={"user": "alice"})
    clients = [alice, alice.copy(max_retries=1), client, alice.with_options(default_headers={"X-Route": "a"})]
    layers = [other.chat.completions.create(**build_params()).semcache["layer"] for other in clients]
    assert layers == ["model", "exact", "model", "model"]
    assert (clients[1].max_retries, client.max_retries) == (1, 0)
    assert all(request == build_params() for request in api.requests)


def test_client_and_cache_of_different_kinds_are_rejected(api, cache):
    for client_type, sdk_type in (AsyncCachedOpenAI, openai.AsyncOpenAI), (CachedOpenAI, openai.AsyncOpenAI):
        with pytest.raises(TypeError, match="must be"):
            client_type(sdk_type(**api.options), cache)


@pytest.mark.parametrize("package", [httpx, httpx2])
def test_raw_and_streaming_responses_are_cached(api, cache, package):
    client = CachedOpenAI(openai.OpenAI(**api.options, http_client=package.Client()), cache)
    for user, expected_layer in ("a", "model"), ("a", "exact"):
        raw = client.chat.completions.with_raw_response.create(**build_params(), semcache={"user": user})
        assert (raw.headers["x-semcache-layer"], raw.parse().semcache["layer"]) == (expected_layer,) * 2
        with client.with_streaming_response.chat.completions.create(**build_params()) as response:
            assert response.parse().semcache["layer"] == expected_layer
        stream = client.chat.completions.create(**build_params(stream=True, seed=1))
        assert isinstance(stream, openai.Stream)
        assert stream.response.headers["x-semcache-layer"] == expected_layer
        assert next(stream).choices[0].delta.content.startswith("Open ")
        list(stream)
    assert len(api.requests) == 3


def test_parse_and_stream_helpers_are_cached(client, api):
    params = build_params(response_format=Steps, semcache={"user": "a"})
    for _ in range(2):
        assert client.chat.completions.parse(**params).choices[0].message.parsed == Steps(**STRUCTURED_ANSWER)
        with client.chat.completions.stream(**params | {"semcache": {"user": "b"}}) as stream:
            assert "content.delta" in [event.type for event in stream]
            assert stream.get_final_completion().choices[0].message.parsed == Steps(**STRUCTURED_ANSWER)
    assert len(api.requests) == 2


async def test_async_helpers_and_context_manager(api, async_cache):
    async with AsyncCachedOpenAI(openai.AsyncOpenAI(**api.options), async_cache) as client:
        params = build_params(response_format=Steps)
        async with client.chat.completions.stream(**params) as stream:
            streamed = await stream.get_final_completion()
        hit = await client.with_options(timeout=30).chat.completions.parse(**params)
    assert streamed.choices[0].message.parsed == hit.choices[0].message.parsed == Steps(**STRUCTURED_ANSWER)
    assert (len(api.requests), client.is_closed()) == (1, True)


@pytest.mark.parametrize("is_stored_by_stream", [False, True])
def test_hit_has_reasoning_citations_and_images(client, create, api, is_stored_by_stream):
    list(create(**build_params(model="rich", stream=is_stored_by_stream)))
    with client.chat.completions.stream(**build_params(model="rich")) as stream:
        hits = [stream.get_final_completion(), create(**build_params(PARAPHRASE, model="rich"))]
    for hit in hits:
        assert hit.choices[0].message.to_dict().items() >= RICH_FIELDS.items()
        assert (hit.citations, "prompt_token_ids" in hit.to_dict()) == (["https://example.com/help"], False)
    assert len(api.requests) == 1


@pytest.mark.parametrize("model", ["good", "stop-twice", "usage-without-choices"])
def test_stream_is_stored_when_the_caller_stops_at_the_finish_reason(create, cache, model):
    stream = create(**build_params(model=model, stream=True, stream_options={"include_usage": True}))
    while not next(stream).choices[0].finish_reason:
        pass
    assert (cache.info()["leases"], cache.info()["entries"]) == (0, 1)
    assert create(**build_params(model=model)).choices[0].message.content == "Open Settings."
    assert cache.info()["tokens-saved"] == 30


@pytest.mark.parametrize(
    ("model", "error"), [("reset", openai.APIConnectionError), ("stream-error", openai.APIError)]
)
def test_failed_stream_raises_the_sdks_error_and_releases_its_lease(create, cache, model, error):
    stream = create(**build_params(model=model, stream=True))
    assert next(stream).choices[0].delta.content == "Open "
    with pytest.raises(error):
        list(stream)
    assert (cache.info()["leases"], cache.info()["entries"]) == (0, 0)


def test_retry_of_the_sdk_does_not_wait_for_its_own_lease(client, api, cache):
    with pytest.raises(openai.InternalServerError):
        client.with_options(max_retries=1).chat.completions.create(**build_params(model="error"))
    assert (len(api.requests), cache.info()["leases"]) == (2, 0)


def test_messages_can_be_an_iterator(create, api):
    params = build_params()
    for expected_layer in "model", "exact":
        assert create(**params | {"messages": iter(params["messages"])}).semcache["layer"] == expected_layer
    assert api.requests == [params]
