"""Makes the id of a Responses API hit valid as a later `previous_response_id`.

The provider never saw the hit, so its input and output are kept here, and sent with the next request.
"""

import json
from collections import OrderedDict
from contextlib import suppress
from typing import Any

from .._core.base import BaseCache
from .._core.keyspace import TRANSCRIPT_SUFFIX
from .._core.replies import encode_tag
from .._core.scope import User
from .openai_api import Json, omit_fields
from .responses import HIT_ID_MARKER, convert_hit_items, list_input_items

# As long as OpenAI keeps a response.
TRANSCRIPT_TTL_SECONDS = 30 * 24 * 3600
MAX_LOCAL_TRANSCRIPTS = 256
MAX_LOCAL_TRANSCRIPT_BYTES = 64 << 10
_PRIVATE_SCOPE = ("USER", "semcache.transcripts")


class TranscriptStore:
    """A second cache, `<key>:responses`, for each cache or partition. Recent ones are also in memory."""

    def __init__(self, cache: BaseCache[Any]) -> None:
        self._server = cache._server
        self._recent: OrderedDict[tuple[str, str], bytes] = OrderedDict()

    async def save_transcript(self, cache_key: str, response: Json, body: Json, user: User) -> bool:
        """Returns False if the transcript was not stored, and so the hit must not be served."""
        if body.get("store") is False:
            return True
        items = [*list_input_items(body), *convert_hit_items(response["output"])]
        key = f"{cache_key}:{TRANSCRIPT_SUFFIX}"
        with self._server.get_breaker(key):
            data = json.dumps(
                {"previous_response_id": body.get("previous_response_id"), "input": items}
            ).encode()
            options = ["EX", TRANSCRIPT_TTL_SECONDS, "TICKET", "now"]
            if user is not None:
                with suppress(TypeError):
                    options += ["TAG", f"user:{encode_tag(user)}"]
            if await self._server.execute_command(
                "SEMCACHE.PUT", key, response["id"], data, *_PRIVATE_SCOPE, *options
            ):
                self._remember_transcript(cache_key, response["id"], data)
                return True
        return False

    async def expand_hits(self, cache_key: str | None, body: Json) -> Json:
        """Replaces the ids of hits with their content. The provider rejects an id with no transcript."""
        if isinstance(items := body.get("input"), list | tuple) and all(
            isinstance(item, dict) for item in items
        ):
            body = body | {"input": convert_hit_items(items)}
        response_id = body.get("previous_response_id")
        if (
            cache_key is not None
            and isinstance(response_id, str)
            and HIT_ID_MARKER in response_id
            and (data := await self._load_transcript(cache_key, response_id))
        ):
            transcript = json.loads(data)
            transcript["input"] += list_input_items(body)
            return omit_fields(body, ["previous_response_id"]) | omit_fields(transcript, [])
        return body

    async def _load_transcript(self, cache_key: str, response_id: str) -> bytes | None:
        key = f"{cache_key}:{TRANSCRIPT_SUFFIX}"
        # Even if the circuit is open, as the request fails without its transcript.
        with self._server.get_breaker(key):
            data: bytes | None = await self._server.execute_command(
                "SEMCACHE.GET", key, response_id, *_PRIVATE_SCOPE
            )
            return data
        return self._recent.get((cache_key, response_id))

    def _remember_transcript(self, cache_key: str, response_id: str, data: bytes) -> None:
        if len(data) <= MAX_LOCAL_TRANSCRIPT_BYTES:
            self._recent[cache_key, response_id] = data
            if len(self._recent) > MAX_LOCAL_TRANSCRIPTS:
                self._recent.popitem(last=False)
