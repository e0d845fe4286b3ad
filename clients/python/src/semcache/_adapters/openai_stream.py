"""Passes a server-sent event stream to the SDK unchanged, and stores the answer that it carries."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any

from .._core.leases import Lease
from .._core.runtime import Runtime, run_sync
from .openai_api import Json

_DONE = b"[DONE]"


def encode_events(events: Iterable[Json]) -> bytes:
    """Chat Completions events have no `type`, and end with a marker."""
    lines, is_named = [], False
    for event in events:
        is_named = "sequence_number" in event
        name_line = f"event: {event['type']}\n" if is_named else ""
        lines.append(f"{name_line}data: {json.dumps(event)}\n\n".encode())
    return b"".join(lines) + (b"" if is_named else b"data: " + _DONE + b"\n\n")


class _EventParser:
    def __init__(self) -> None:
        self.events: list[Json] = []
        self.has_ended = False
        self.has_failed = False
        self._partial_line = b""
        self._data_lines: list[bytes] = []

    def parse_block(self, block: bytes) -> Sequence[Json]:
        """Returns the events that `block` completes."""
        event_count = len(self.events)
        *lines, self._partial_line = (self._partial_line + block).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data_lines.append(line[5:].strip())
            elif not line.strip() and self._data_lines:
                self._parse_event(b"\n".join(self._data_lines))
                self._data_lines = []
        return self.events[event_count:]

    def _parse_event(self, data: bytes) -> None:
        if data.startswith(_DONE):
            self.has_ended = True
            return
        try:
            event = json.loads(data)
        except ValueError:
            event = None
        if not isinstance(event, dict) or event.get("error") or event.get("type") == "error":
            self.has_failed = self.has_ended = True
        else:
            self.events.append(event)
            # Nothing follows it, whereas usage and moderation can follow a chat completion's finish reason.
            self.has_ended |= event.get("type") == "response.completed"


class StreamRecorder:
    """The body of a streamed HTTP response, for either runtime.

    At the finish event it reads to the end and stores the answer before it returns that event, as many
    callers stop there. `finish` gets the events, or None if the stream failed or was closed early.
    """

    def __init__(
        self,
        runtime: Runtime,
        upstream: Any,
        lease: Lease,
        is_finish_event: Callable[[Json], bool],
        finish: Callable[[Sequence[Json] | None], Awaitable[object]],
    ) -> None:
        self._runtime = runtime
        self._upstream = upstream
        self._lease = lease
        self._is_finish_event = is_finish_event
        self._finish: Callable[[Sequence[Json] | None], Awaitable[object]] | None = finish
        self._parser = _EventParser()
        self._deferred_error: Exception | None = None

    async def _read_block(self, read_upstream: Callable[[], Any]) -> bytes | None:
        if self._deferred_error:
            raise self._deferred_error
        if not self._finish:
            return await self._runtime.await_result(read_upstream())  # type: ignore[no-any-return]
        blocks: list[bytes] = []
        parser, has_finished = self._parser, False
        try:
            with self._lease:
                while not blocks or (has_finished and not parser.has_ended):
                    if (block := await self._runtime.await_result(read_upstream())) is None:
                        parser.has_ended = True
                        break
                    blocks.append(block)
                    has_finished |= any(map(self._is_finish_event, parser.parse_block(block)))
        except BaseException as error:
            await self._end_recording(None)
            if not blocks or not isinstance(error, Exception):
                raise
            self._deferred_error = error
        if parser.has_ended:
            await self._end_recording(None if parser.has_failed else parser.events)
        return b"".join(blocks) if blocks else None

    async def _end_recording(self, events: Sequence[Json] | None) -> None:
        finish, self._finish = self._finish, None
        if finish:
            await finish(events)

    def __iter__(self) -> Iterator[bytes]:
        blocks = self._upstream.iter_bytes()
        while (block := run_sync(self._read_block(lambda: next(blocks, None)))) is not None:
            yield block

    async def __aiter__(self) -> AsyncIterator[bytes]:
        blocks = self._upstream.aiter_bytes()
        while (block := await self._read_block(lambda: anext(blocks, None))) is not None:
            yield block

    def close(self) -> None:
        try:
            self._upstream.close()
        finally:
            run_sync(self._end_recording(None))

    async def aclose(self) -> None:
        try:
            await self._upstream.aclose()
        finally:
            await self._end_recording(None)
