"""What is in an answer's scope, and which wider scopes a lookup reads, for every adapter."""

import uuid

import openai
import pytest
from langchain_openai import ChatOpenAI

from semcache.langchain import LangChainCache
from semcache.openai import CachedOpenAI
from support import PARAPHRASE, QUESTION

FAQ_ANSWER = "From the FAQ."
OTHER_QUESTION = "How do I close an account?"
SYSTEM = {"role": "system", "content": "Be brief."}
GREETING = {"role": "assistant", "content": "Hello! How can I help?"}
HISTORY = [{"role": "user", "content": "Hello"}, GREETING]
SHARING = {"fallback": "user", "general": True}


def build_tool_turn(result):
    call = {"id": uuid.uuid4().hex, "type": "function", "function": {"name": "find", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def convert_to_items(message):
    if message.get("tool_calls"):
        return [
            {"type": "function_call", "call_id": call["id"]} | call["function"]
            for call in message["tool_calls"]
        ]
    if message["role"] == "tool":
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        ]
    return [message]


@pytest.fixture(params=["chat", "responses", "langchain", "langchain-wrapped"])
def ask(request, api, cache):
    """Returns the answer's text. The model's is `Answer <n>.` for its nth call."""
    client = CachedOpenAI(openai.OpenAI(**api.options), cache)
    wrapped_model = LangChainCache(cache).wrap_model(ChatOpenAI(model="counter", **api.options))

    def ask(content=QUESTION, before=(), after=(), **options):
        messages = [*before, {"role": "user", "content": content}, *after]
        if request.param == "chat":
            response = client.chat.completions.create(model="counter", messages=messages, semcache=options)
            return response.choices[0].message.content
        if request.param == "responses":
            items = [item for message in messages for item in convert_to_items(message)]
            return client.responses.create(model="counter", input=items, semcache=options).output_text
        if request.param == "langchain-wrapped":
            return wrapped_model.invoke(messages, {"metadata": {"semcache": options}}).text
        adapter = LangChainCache(cache, **options)
        return ChatOpenAI(model="counter", cache=adapter, **api.options).invoke(messages).text

    return ask


def test_user_is_wholly_private_by_default(ask, cache):
    cache.put(QUESTION, FAQ_ANSWER, pin=True)
    assert ask(before=[SYSTEM]) == "Answer 1."
    answers = [ask(before=[SYSTEM], user=user, general=True) for user in "aba"]
    assert (answers, ask(user="a")) == (["Answer 2.", "Answer 3.", "Answer 2."], "Answer 4.")


def test_only_a_general_answer_is_shared_and_only_within_its_tenant(ask):
    assert [ask(user=user, fallback="user") for user in "aba"] == ["Answer 1.", "Answer 2.", "Answer 1."]
    assert ask(user="c", fallback="user", general=lambda text: text == "Answer 3.") == "Answer 3."
    assert [ask(PARAPHRASE, user=user, fallback="user") for user in "ad"] == ["Answer 1.", "Answer 3."]
    assert ask(user="d", scope={"tenant": "b"}, **SHARING) == "Answer 4."
    assert (ask(user="e"), ask(user="f", fallback="faq")) == ("Answer 5.", "Answer 6.")


@pytest.mark.parametrize("position", ["before", "after"])
def test_answer_that_saw_a_history_or_tool_result_is_never_stored_without_it(ask, position):
    options = SHARING | {"history_fallback": True, "prompt_version": 1}
    context = {"before": HISTORY} if position == "before" else {"after": build_tool_turn("gold")}
    assert [ask(**context, user=user, **options) for user in "aba"] == ["Answer 1.", "Answer 2.", "Answer 1."]
    assert ask(user="a", **options) == "Answer 3."


def test_tool_result_is_in_the_key_and_call_id_is_not(ask, cache):
    cache.put(QUESTION, FAQ_ANSWER, pin=True)
    options = SHARING | {"history_fallback": True, "prompt_version": 1}
    answers = [ask(after=build_tool_turn(result), **options) for result in ("gold", "basic", "gold")]
    assert answers == ["Answer 1.", "Answer 2.", "Answer 1."]


def test_later_question_gets_a_first_turn_answer_only_if_opted_in_and_self_contained(ask, cache):
    context_bound = "and the second one?"
    assert (ask(), ask(context_bound, shared=True)) == ("Answer 1.", "Answer 2.")
    assert ask(PARAPHRASE, HISTORY, history_fallback=True) == "Answer 1."
    assert ask(context_bound, HISTORY, history_fallback=True) == "Answer 3."
    assert ask(before=HISTORY, history_fallback=True, user="a") == "Answer 4."
    assert ask(before=HISTORY, fallback="user", user="b") == "Answer 5."


def test_general_answer_after_a_greeting_is_shared_with_that_greeting(ask):
    other_greeting = {"role": "assistant", "content": "Good morning!"}
    options = SHARING | {"history_fallback": True}
    assert [ask(before=[GREETING], user=user, **options) for user in "ab"] == ["Answer 1."] * 2
    assert (ask(before=[other_greeting], user="c", **options), ask(user="d", **options)) == (
        "Answer 2.",
        "Answer 3.",
    )


def test_prompt_version_replaces_system_prompt_and_retrieved_text(ask, cache):
    def ask_with_documents(question, time, documents, **options):
        system = {"role": "system", "content": f"It is {time}."}
        content = f"Documents: {documents}\nQuestion: {question}"
        return ask(content, [system], question=question, documents=documents, **options)

    assert ask_with_documents(QUESTION, "9:00", ["doc-1", "doc-2"], prompt_version=1) == "Answer 1."
    assert ask_with_documents(PARAPHRASE, "9:01", ["doc-2", "doc-1"], prompt_version=1) == "Answer 1."
    [entry] = [entry for page in cache.scan() for entry in page]
    assert (entry[b"question"].decode(), entry[b"group"]) == (QUESTION, None)
    assert (
        ask_with_documents(QUESTION, "9:00", ["doc-2", "doc-3"], prompt_version=2, document_group=True)
        == "Answer 2."
    )
    assert (cache.invalidate(groups="doc-2"), cache.invalidate(tags="doc-2")) == (1, 1)


def test_text_around_a_named_question_is_in_the_key_without_a_version(ask):
    prompts = [("Doc A", QUESTION), ("Doc B", QUESTION), ("Doc A", PARAPHRASE)]
    answers = [ask(f"{document}\n{question}", question=question) for document, question in prompts]
    assert answers == ["Answer 1.", "Answer 2.", "Answer 1."]
    assert [ask(text, question=OTHER_QUESTION) for text in ("Doc A", "Doc B")] == ["Answer 3.", "Answer 4."]


def test_bare_question_reaches_only_pinned_entries_by_default(ask, cache):
    scope = {"tenant": "acme"}
    cache.put(QUESTION, FAQ_ANSWER, scope=scope, pin=True)
    for other_scope in scope, scope | {"model": "counter"}:
        cache.put(OTHER_QUESTION, "the application's own", scope=other_scope)
    assert ask(PARAPHRASE, scope=scope) == FAQ_ANSWER
    assert ask(OTHER_QUESTION, scope=scope) == "Answer 1."
    assert ask(before=[SYSTEM], scope=scope) == "Answer 2."
    assert ask(before=HISTORY, scope=scope) == "Answer 3."
    assert ask(scope={"tenant": "other"}) == "Answer 4."
    assert ask(scope=scope, fallback="none") == "Answer 5."


@pytest.mark.parametrize("fallback", ["faq", "user"])
@pytest.mark.parametrize("user", [None, "a"])
def test_fallback_reaches_the_faq_past_a_system_prompt(ask, cache, fallback, user):
    cache.put(QUESTION, FAQ_ANSWER, scope={"tenant": "acme"}, pin=True)
    options = {"scope": {"tenant": "acme"}, "fallback": fallback, "user": user}
    assert ask(PARAPHRASE, [SYSTEM], **options) == FAQ_ANSWER
    assert ask(before=[SYSTEM, *HISTORY], history_fallback=True, **options) == FAQ_ANSWER
    assert ask(before=[SYSTEM, *HISTORY], **options) == "Answer 1."


def test_required_scope_name_limits_the_fallback(ask, cache):
    cache.config(require_scope="model")
    assert [ask(user=user, **SHARING) for user in "ab"] + [ask()] == ["Answer 1."] * 3


def test_modes_apply_to_adapters(ask):
    assert [ask(mode=mode) for mode in ("read-only", "bypass", "shadow", "shadow")] == [
        f"Answer {number}." for number in (1, 2, 3, 4)
    ]
    assert [ask(mode=mode) for mode in ("read-only", "refresh", None)] == [
        "Answer 3.",
        "Answer 5.",
        "Answer 5.",
    ]


@pytest.mark.parametrize(
    "params",
    [
        {"response_format": {"type": "json_object"}},
        {"tool_choice": "required"},
        {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": QUESTION}, {"type": "image_url"}]}
            ]
        },
    ],
    ids=["format", "tool", "image"],
)
def test_faq_does_not_answer_what_plain_text_cannot(client, cache, params):
    cache.put(QUESTION, FAQ_ANSWER, pin=True)
    params = {"model": "good", "messages": [{"role": "user", "content": QUESTION}]} | params
    assert client.chat.completions.create(**params, semcache={"fallback": "faq"}).semcache["layer"] == "model"


def test_provider_user_id_stays_private_beside_the_user_option(client):
    params = {"model": "good", "messages": [{"role": "user", "content": QUESTION}]}

    def get_layer(user, identifier, **options):
        options |= {"user": user, "fallback": "user"}
        return client.chat.completions.create(
            **params, safety_identifier=identifier, semcache=options
        ).semcache["layer"]

    assert [get_layer("team", identifier) for identifier in "aba"] == ["model", "model", "exact"]
    assert [get_layer(user, f"hash-{user}", general=True) for user in "cd"] == ["model", "exact"]


def test_tool_result_that_is_not_text_is_in_the_key(client):
    for tier in "gold", "basic":
        messages = [{"role": "user", "content": QUESTION}, *build_tool_turn({"tier": tier})]
        assert client.chat.completions.create(model="good", messages=messages).semcache["layer"] == "model"


def test_replayed_hit_gives_the_same_next_key(client):
    question = {"role": "user", "content": QUESTION}
    miss, hit = (
        client.chat.completions.create(model="rich", messages=[question]).choices[0].message for _ in range(2)
    )
    replies = [
        miss,
        hit,
        hit.model_dump(),
        {"role": "assistant", "content": [{"type": "text", "text": hit.content}]},
    ]
    follow_up = {"role": "user", "content": OTHER_QUESTION}
    responses = [
        client.chat.completions.create(model="rich", messages=[question, reply, follow_up])
        for reply in replies
    ]
    assert [response.semcache["layer"] for response in responses] == ["model", "exact", "exact", "exact"]
