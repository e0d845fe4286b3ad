"""Runs a few chats through the bot: python main.py"""

import argparse
from contextlib import ExitStack

from openai import OpenAI

from bot import Chat, SupportBot
from knowledge_base import KnowledgeBase
from local_model import run_local_model
from semcache import Cache, OnnxEmbedder

DOCUMENTS = {
    "passwords": "To reset a forgotten password, open Settings and choose Security.",
    "returns": "Items can be returned for a refund within 30 days.",
    "shipping": "Shipping abroad takes 5 working days.",
}
ACCOUNTS = {"alice": {"plan": "Team", "seats": 12}, "bob": {"plan": "Starter", "seats": 2}}


def run_chats(bot: SupportBot) -> None:
    def print_answer(chat: Chat, question: str) -> None:
        text, layer = bot.answer_question(chat, question)
        print(f"{chat.user}: {question}\n  {layer}: {text}")

    for document_id, text in DOCUMENTS.items():
        bot.update_document("acme", document_id, text)
    alice, bob = Chat("acme", "alice"), Chat("acme", "bob")
    print_answer(alice, "How do I return an item?")
    print_answer(alice, "Which plan am I on?")
    print_answer(bob, "Which plan am I on?")
    print_answer(bob, "How can I return an item?")
    bot.update_document("acme", "returns", "Items can be returned for a refund within 60 days.")
    print_answer(bob, "How can I return an item?")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", help="a model at $OPENAI_BASE_URL or OpenAI; the default is a local substitute"
    )
    model = parser.parse_args().model
    embedder = OnnxEmbedder()
    with ExitStack() as stack:
        client = (
            OpenAI() if model else OpenAI(base_url=stack.enter_context(run_local_model()), api_key="unused")
        )
        cache = stack.enter_context(Cache("support-rag", embedder=embedder))
        run_chats(
            SupportBot(
                client, model or "local", cache, KnowledgeBase(embedder), lambda chat: ACCOUNTS[chat.user]
            )
        )


if __name__ == "__main__":
    main()
