"""Turns a chat request into a question, a scope and its fallback.

An answer is stored under everything that the model saw, except what `prompt_version` replaces. Only a lookup
may widen the scope.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._core.base import BaseCache
from .._core.circuit_breaker import logger
from .._core.fallback import USER_PAIR, Fallback
from .._core.pipeline import LookupPipeline
from .._core.replies import normalize_tags
from .._core.request import Miss, Request
from .._core.scope import hash_value
from ..answer import Answer, Reply
from .messages import SYSTEM_ROLES, Message, find_question_index, normalize_messages
from .options import ChatOptions, General
from .payload import get_payload_text

# Prefixed, so that none replaces one of the caller's pairs. TOP and SCAN show scopes, so most are digests.
ADAPTER_PAIR = "semcache.adapter"
REQUEST_PAIR = "semcache.request"
HISTORY_PAIR = "semcache.history"
END_USER_PAIR = "semcache.user"
MODEL_PAIR = "model"


@dataclass(slots=True)
class Prompt:
    """One model call, independent of the provider."""

    adapter_name: str
    model: str | None
    messages: Sequence[Message]
    settings: object
    """Everything else that can change the answer: the endpoint, tools and sampling parameters."""
    accepts_plain_text: bool
    """False for structured output or a forced tool."""
    has_hidden_context: bool
    """Whether the model sees tools or a stored prompt."""
    previous_response_id: str | None = None
    """A history that the provider keeps."""
    end_users: Sequence[str] = ()
    """The user ids that the request sends to the provider."""


@dataclass(slots=True)
class ChatRequest:
    """A `Request`, and what an adapter needs after the model's reply."""

    request: Request
    general: General | None

    async def store_reply(self, pipeline: LookupPipeline, miss: Miss, reply: Reply) -> Answer:
        """Asks the application whether the reply is general, if that would change where it is stored."""
        if reply.store and self.general and self.request.fallback.private_names:
            try:
                with miss.lease:
                    is_general = self.general(get_payload_text(reply)) if callable(self.general) else True
            except BaseException:
                await pipeline.release_lease(miss)
                raise
            # Not its truth value: a coroutine, for one, would always be true.
            reply = replace(reply, general=is_general in (True,))
        return await pipeline.store_answer(miss, reply)


class _Conversation:
    """The messages of a prompt, divided into the question, its context and the history."""

    def __init__(self, prompt: Prompt, question_index: int, options: ChatOptions) -> None:
        messages = normalize_messages(prompt.messages)
        last_message = {**messages[question_index]}
        text = last_message.pop("content", "")
        self.question = (options.get("question") or text).strip()
        self.is_question_replaceable = text.count(self.question) == 1
        # The text before and after the question, such as retrieved documents.
        template = text.strip().split(self.question) if self.is_question_replaceable else [text]
        system_messages = [message for message in messages if message.get("role") in SYSTEM_ROLES]
        self.has_attachments = "attachments" in last_message
        self.has_context = bool(system_messages or any(template) or prompt.has_hidden_context)
        version = options.get("prompt_version")
        context = (
            {"system": system_messages, "template": template} if version is None else {"version": version}
        )
        self.request_digest = hash_value([prompt.settings, context, last_message])

        def list_turns(start: int, end: int | None) -> list[Message]:
            return [message for message in messages[start:end] if message.get("role") not in SYSTEM_ROLES]

        earlier_turns, later_turns = list_turns(0, question_index), list_turns(question_index + 1, None)
        roles = [message.get("role") for message in messages] if version is None else None
        history = [prompt.previous_response_id, earlier_turns, later_turns]
        self.history_digest = hash_value([*history, roles]) if any(history) else None
        self.is_mid_turn = bool(later_turns)
        """Whether a tool result or a partial answer follows the question."""
        self.has_only_greeting = not (prompt.previous_response_id or later_turns) and all(
            message.keys() <= {"role", "content"} and message.get("role") == "assistant"
            for message in earlier_turns
        )
        """Whether the history, if any, is only text that the assistant opened with."""


def build_chat_request(
    cache: BaseCache[Any],
    prompt: Prompt,
    options: ChatOptions,
    regenerate_answer: Callable[[str, str], Any] | None = None,
) -> ChatRequest | None:
    """Returns None if the prompt is not cacheable.

    `regenerate_answer(question, stored_question)` repeats the model call for a refresh.
    """
    try:
        if (question_index := find_question_index(prompt.messages)) is None:
            return None
        conversation = _Conversation(prompt, question_index, options)
    except (TypeError, KeyError, AttributeError) as error:
        logger.warning("a request bypassed the cache: %s %s", type(error).__name__, error)
        return None
    if not (question := conversation.question):
        return None
    user = options.get("user", next(iter(prompt.end_users), None))
    other_users = sorted({str(end_user) for end_user in prompt.end_users} - {str(user)})
    caller_scope = cache._merge_scope(options.get("scope") or {})
    adapter_scope = {
        # `model` is not hashed, so that one model's answers can be invalidated.
        **({} if caller_scope.get(MODEL_PAIR) is not None else {MODEL_PAIR: prompt.model}),
        REQUEST_PAIR: conversation.request_digest,
        # The last to be dropped, so that no scope on the way is one of the application's.
        ADAPTER_PAIR: prompt.adapter_name,
    }
    private_scope = {
        HISTORY_PAIR: conversation.history_digest,
        END_USER_PAIR: hash_value(other_users) if other_users else None,
    }
    documents = normalize_tags(options.get("documents") or ())  # type: ignore[arg-type]
    request = cache._build_request(
        question,
        cache._encode_scope({**caller_scope, **adapter_scope, **private_scope}, user),
        (*normalize_tags(options.get("tags", ())), *documents),
        options.get("ttl"),
        options.get("threshold"),
        options.get("shared", False),
        group=options.get("group", documents[0] if documents and options.get("document_group") else None),
        mode=options.get("mode"),
    )
    if regenerate_answer and conversation.is_question_replaceable:
        request.generate_answer = lambda stored_question: regenerate_answer(question, stored_question)
    request.fallback = _plan_fallback(
        options.get("fallback") or cache._default_fallback,
        conversation,
        can_drop_history=bool(options.get("history_fallback")) and not conversation.is_mid_turn,
        user_names=() if user is None else (USER_PAIR, *[END_USER_PAIR] * bool(other_users)),
        adapter_names=tuple(adapter_scope) if prompt.accepts_plain_text else (),
    )
    return ChatRequest(request, options.get("general"))


def _plan_fallback(
    option: str | None,
    conversation: _Conversation,
    can_drop_history: bool,
    user_names: tuple[str, ...],
    adapter_names: tuple[str, ...],
) -> Fallback:
    """`adapter_names` are the pairs without which the scope is the application's own, where its FAQ is."""
    has_history = conversation.history_digest is not None
    history_step = (HISTORY_PAIR,) if has_history and can_drop_history else ()
    user_step = user_names if option == "user" else ()
    # An answer that followed a greeting is shared with that greeting in its scope, so read that scope first.
    private_names = user_step if conversation.has_only_greeting else ()
    steps = [user_step, history_step] if private_names else [history_step, user_step]
    only_pinned = False
    if adapter_names and not conversation.has_attachments and (history_step or not has_history):
        if option == "user":
            steps.append(adapter_names)
        elif option == "faq":
            # The user is dropped after the request digest, so that the answers of other users are not read.
            steps.append((*adapter_names[:-1], *user_names, adapter_names[-1]))
            only_pinned = bool(user_names)
        elif option is None and not user_names and not conversation.has_context:
            steps.append(adapter_names)
            only_pinned = True
    return Fallback(tuple(filter(None, steps)), only_pinned, private_names)
