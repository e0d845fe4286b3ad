"""Runs the examples against a real server."""

import os
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter
from copy import deepcopy

import pytest
import redis
from openai import OpenAI

from semcache import Cache, OnnxEmbedder
from temporary_servers import ROOT, run_redis_server

sys.path.insert(0, str(ROOT / "examples/rag"))

from bot import Chat, SupportBot
from knowledge_base import KnowledgeBase
from local_model import run_local_model

ANSWER_LINES = [f"{layer}: Open Settings, then Security." for layer in ("model", "exact", "semantic")]
TENANTS = ["acme", "globex", "initech"]
# Each document, and the wordings of the question that it answers.
TOPICS = {
    "passwords": (
        "To reset a password at {tenant}, follow guide {revision}.",
        ["How do I reset my password?", "How can I reset my password?"],
    ),
    "returns": (
        "To return an item to {tenant}, use form {revision}.",
        ["How do I return an item?", "How can I return an item?"],
    ),
    "shipping": (
        "Shipping abroad from {tenant} follows policy {revision}.",
        ["Do you ship abroad?", "do you ship abroad"],
    ),
    "invoices": (
        "To download an invoice from {tenant}, see page {revision}.",
        ["How do I download an invoice?", "How can I download an invoice?"],
    ),
}
# The module's personal check passes the second, so only the scope keeps its answer private.
ACCOUNT_QUESTIONS = ["Which plan am I on?", "What does the plan include?"]
FOLLOW_UPS = ["Can you say that again?", "Please explain it again in other words."]


@pytest.fixture
def server():
    with run_redis_server() as server:
        yield server


def run_example(directory, server, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    options = {"cwd": ROOT / "examples" / directory, "env": os.environ | {"SEMCACHE_URL": server.url}}
    return subprocess.check_output(command, text=True, timeout=900, **options).splitlines()


def run_node_example(server):
    run_example("node", server, "npm", "install", "--silent", "--no-audit", "--no-fund")
    return run_example("node", server, "node", "ask.js")


def test_rust_example_prints_miss_then_exact_hit_then_semantic_hit(server):
    command = [ROOT / "scripts/setup.sh", "cargo", "run", "--quiet", "--locked", "--example", "rust"]
    assert run_example("rust", server, *command) == ANSWER_LINES


def test_node_example_hits_and_shares_a_model_call_on_one_connection(server):
    call_lines = [
        f"model calls for 10 concurrent asks of {name}: 1" for name in ("another tenant", "one user")
    ]
    assert run_node_example(server) == [*ANSWER_LINES, *call_lines, "invalidated: 2"]


@pytest.mark.parametrize("fault", ["killed", "stopped", "paused"])
def test_node_example_calls_the_model_without_redis(server, fault):
    if fault == "paused":
        # The connection succeeds, and FETCH gets no reply.
        with redis.Redis.from_url(server.url) as client:
            client.client_pause(3_600_000, all=False)
    else:
        server.process.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    output = run_node_example(server)
    assert (output[:3], output[-1]) == (ANSWER_LINES[:1] * 3, "invalidated: failed")


def test_rag_example_prints_a_shared_hit_and_the_updated_answer(server):
    answers = run_example("rag", server, sys.executable, "main.py")[1::2]
    assert [answer.split()[0] for answer in answers] == ["model:", "model:", "model:", "semantic:", "model:"]
    assert "30 days" in answers[3] and "60 days" in answers[4]


class BotFixture:
    """A cached bot, and one that bypasses the cache and so gives the right answer."""

    def __init__(self, server, base_url):
        embedder = OnnxEmbedder(threads=1)
        self.knowledge_base, self.accounts, self.revisions = KnowledgeBase(embedder), {}, Counter()
        client = OpenAI(base_url=base_url, api_key="unused")
        self.cache = Cache("support", server.url, embedder=embedder, timeout=30, embed_timeout=30)
        self.bot, self.reference_bot = (
            SupportBot(
                client,
                "local",
                cache,
                self.knowledge_base,
                lambda chat: self.accounts[chat.tenant, chat.user],
            )
            for cache in (self.cache, Cache("support", server.url, mode="bypass"))
        )
        for tenant in TENANTS:
            for topic in TOPICS:
                self.revise_document(tenant, topic)

    def revise_document(self, tenant, topic):
        self.revisions[tenant, topic] += 1
        self.bot.update_document(
            tenant, topic, TOPICS[topic][0].format(tenant=tenant, revision=self.revisions[tenant, topic])
        )

    def check_answer(self, chat, question):
        """Returns the layer."""
        expected, _ = self.reference_bot.answer_question(deepcopy(chat), question)
        text, layer = self.bot.answer_question(chat, question)
        assert text == expected, f"{layer} answer to {question!r} in {chat}"
        return layer


@pytest.fixture
def rag(server):
    with run_local_model() as base_url, (rag := BotFixture(server, base_url)).cache:
        yield rag


@pytest.mark.parametrize("seed", [1, 2])
def test_rag_bot_gives_the_uncached_answer_and_hits_on_general_questions(rag, seed):
    rng = random.Random(seed)
    # Every tenant has the same user ids, and every account is different.
    users = [(tenant, f"user-{number}") for tenant in TENANTS for number in range(15)]
    rag.accounts.update({user: {"plan": "Team", "seats": seats} for seats, user in enumerate(users)})
    chats = [Chat(*rng.choice(users)) for _ in range(10)]
    shared_topics, repeat_hits, kinds = set(), [], Counter()
    for step in range(600):
        index = rng.randrange(len(chats))
        if rng.random() < 0.4:
            chats[index] = Chat(*rng.choice(users))
        chat = chats[index]
        kind = rng.choices(["general", "account", "follow-up"], [6, 2, 2 * bool(chat.history)])[0]
        kinds[kind] += 1
        if kind == "general":
            topic, is_first_turn = rng.choice(list(TOPICS)), not chat.history
            layer = rag.check_answer(chat, rng.choice(TOPICS[topic][1]))
            if (chat.tenant, topic) in shared_topics:
                repeat_hits.append(layer != "model")
            if is_first_turn:
                shared_topics.add((chat.tenant, topic))
        else:
            rag.check_answer(chat, rng.choice(ACCOUNT_QUESTIONS if kind == "account" else FOLLOW_UPS))
        if step % 50 == 49:
            rag.revise_document(chat.tenant, rng.choice(list(TOPICS)))
            rag.accounts[chat.tenant, chat.user]["seats"] += 100
            # An answer has the tag of each document in its prompt.
            shared_topics = {pair for pair in shared_topics if pair[0] != chat.tenant}
    print(f"{dict(kinds)}; {sum(repeat_hits)} of {len(repeat_hits)} repeated general questions hit")
    assert min(kinds.values()) > 40 and len(repeat_hits) > 150
    assert sum(repeat_hits) >= 0.9 * len(repeat_hits)


def test_rag_bot_keeps_no_answer_from_a_document_that_changed_after_retrieval(rag, monkeypatch):
    question, search_documents = TOPICS["returns"][1][0], rag.knowledge_base.search_documents

    def search_and_revise(*arguments):
        documents = search_documents(*arguments)
        rag.revise_document("acme", "returns")
        return documents

    with monkeypatch.context() as patch:
        patch.setattr(rag.knowledge_base, "search_documents", search_and_revise)
        assert "form 1" in rag.bot.answer_question(Chat("acme", "alice"), question)[0]
    assert rag.check_answer(Chat("acme", "bob"), question) == "model"
