"""Loads the model that `--model` names, and classifies its errors."""

import argparse
import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from ..console import InputError
from ..embedding import import_function
from .prompt import Prompt

Model = Callable[[Prompt], object]

_PERMANENT_ERROR_ADVICE = {
    401: "check $OPENAI_API_KEY",
    402: "check the account's balance",
    403: "check $OPENAI_API_KEY and its access to --model",
    404: "check --model and --base-url, which usually ends in /v1",
    405: "check --base-url, which usually ends in /v1",
}
_REJECTION_STATUSES = (400, 413, 422)


class RejectedPromptError(Exception):
    """The endpoint rejected the request, as it would again: a content filter, or an invalid parameter."""


class UnavailableError(Exception):
    """The endpoint is overloaded or unreachable, whatever the prompt."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def load_model(options: argparse.Namespace) -> Model:
    """The model raises InputError for a failure that no retry can fix."""
    kind, _, name = (options.model or "").partition(":")
    if kind == "openai" and name:
        return _EndpointModel(name, options)
    if kind == "python" and name.partition(":")[2]:
        return partial(_call_function, import_function(name))
    raise InputError(f"--model must be openai:MODEL or python:MODULE:FUNCTION, not {options.model}")


def _call_function(function: Model, prompt: Prompt) -> object:
    async def await_reply(awaitable: Awaitable[object]) -> object:
        return await awaitable

    reply = function(prompt)
    return asyncio.run(await_reply(reply)) if inspect.isawaitable(reply) else reply


class _EndpointModel:
    """Calls an OpenAI-compatible Chat Completions endpoint."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        try:
            import openai
        except ImportError as error:
            raise InputError(f"install semcache with its [openai] extra ({error})") from None
        base_url = options.base_url or os.environ.get("OPENAI_BASE_URL")
        if base_url and not base_url.startswith(("http://", "https://")):
            raise InputError(f"--base-url must start with http:// or https://, not {base_url!r}")
        # A local endpoint needs no key, but the SDK requires one.
        if not (api_key := os.environ.get("OPENAI_API_KEY") or (base_url and "none")):
            raise InputError("set $OPENAI_API_KEY, or pass --base-url for an endpoint that needs no key")
        self._client = openai.OpenAI(
            api_key=api_key, base_url=base_url, timeout=options.timeout, max_retries=0
        )
        # No parameter is sent by default, as reasoning models reject `temperature` and `max_tokens`.
        self._name, self._parameters = name, options.parameters

    def __call__(self, prompt: Prompt) -> str | None:
        import openai

        try:
            completion = self._client.chat.completions.create(
                model=self._name,
                messages=[{"role": "user", "content": str(prompt)}],
                extra_body=self._parameters,
            )
        except openai.APIStatusError as error:
            raise _classify_status_error(error) from None
        except openai.APIConnectionError as error:
            raise UnavailableError(f"{self._client.base_url}: {error.__cause__ or error}") from None
        if not getattr(completion, "choices", None):
            raise ValueError(f"the response is not a chat completion: {completion!r:.200}")
        choice = completion.choices[0]
        return None if choice.finish_reason in ("length", "content_filter") else choice.message.content


def _classify_status_error(error: Any) -> Exception:
    status = error.status_code
    message = f"the endpoint replied {status}: {(error.body or error.message)!s:.300}"
    # OpenAI reports an exhausted balance as 429.
    if advice := _PERMANENT_ERROR_ADVICE.get(402 if error.code == "insufficient_quota" else status):
        return InputError(f"{message}; {advice}")
    if status in _REJECTION_STATUSES:
        return RejectedPromptError(message)
    if status in (429, 502, 503):
        retry_after = error.response.headers.get("retry-after", "")
        return UnavailableError(message, float(retry_after) if retry_after.isdecimal() else 0.0)
    return RuntimeError(message)
