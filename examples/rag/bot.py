"""A support bot with retrieval, signed-in users, a history and a tool."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from openai import OpenAI

from knowledge_base import KnowledgeBase
from semcache import Cache
from semcache.openai import CachedOpenAI

# Change the version with either prompt. They hold no user data, as the version replaces them in the scope.
PROMPT_VERSION = 1
SYSTEM_PROMPT = "You are the support bot of {tenant}. Cite each document you use as [id]. The time is {time}."
USER_PROMPT = "Documents:\n{documents}\n\nQuestion: {question}"
TOOLS = [{"type": "function", "function": {"name": "get_account", "description": "The user's own account"}}]
MAX_MODEL_CALLS = 4


@dataclass
class Chat:
    tenant: str
    user: str
    history: list[dict[str, Any]] = field(default_factory=list)


class SupportBot:
    def __init__(
        self,
        client: OpenAI,
        model: str,
        cache: Cache,
        knowledge_base: KnowledgeBase,
        get_account: Callable[[Chat], object],
    ) -> None:
        self._client = CachedOpenAI(
            client,
            cache,
            # Read the user's own answers, and then the tenant's.
            fallback="user",
            # Share an answer that cites a document. One that saw a history or a tool result is never shared.
            general=lambda text: "[" in text,
            prompt_version=PROMPT_VERSION,
            history_fallback=True,
        )
        self._model = model
        self._cache = cache
        self._knowledge_base = knowledge_base
        self._get_account = get_account

    def answer_question(self, chat: Chat, question: str) -> tuple[str, str]:
        """Returns the answer, and the cache layer that had it or `model`."""
        documents = self._knowledge_base.search_documents(chat.tenant, question)
        context = "\n".join(f"[{document.id}] {document.text}" for document in documents)
        messages = [
            {"role": "system", "content": SYSTEM_PROMPT.format(tenant=chat.tenant, time=datetime.now())},
            *chat.history,
            {"role": "user", "content": USER_PROMPT.format(documents=context, question=question)},
        ]
        options = {
            "scope": {"tenant": chat.tenant},
            "user": chat.user,
            "question": question,
            "documents": documents,
        }
        for _ in range(MAX_MODEL_CALLS):
            response = self._client.chat.completions.create(
                model=self._model, messages=messages, tools=TOOLS, semcache=options
            )
            message = response.choices[0].message
            if not message.tool_calls:
                break
            account = json.dumps(self._get_account(chat))
            messages.append(message)
            messages += [
                {"role": "tool", "tool_call_id": call.id, "content": account} for call in message.tool_calls
            ]
        else:
            raise RuntimeError(f"the model still calls a tool after {MAX_MODEL_CALLS} requests")
        # The cache rejects an answer whose document changed after the lookup, but retrieval came before it.
        if changed_ids := [
            item.id for item in documents if not self._knowledge_base.is_current(chat.tenant, item)
        ]:
            self._cache.invalidate(tags=changed_ids, scope={"tenant": chat.tenant})
        chat.history += [
            {"role": "user", "content": question},
            {"role": "assistant", "content": message.content},
        ]
        return message.content, response.semcache["layer"]

    def update_document(self, tenant: str, document_id: str, text: str) -> None:
        self._knowledge_base.save_document(tenant, document_id, text)
        self._cache.invalidate(tags=document_id, scope={"tenant": tenant})
