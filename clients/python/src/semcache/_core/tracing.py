"""OpenTelemetry spans. This module needs the `opentelemetry` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace

from ..answer import Answer, Reply
from .keyspace import Keyspace
from .pipeline import LookupPipeline
from .request import Miss, Request
from .session import ServerHandle


class TracedPipeline(LookupPipeline):
    """A subclass, so that a cache without tracing pays nothing. Spans hold no answer, scope or user."""

    def __init__(
        self,
        server: ServerHandle,
        keyspace: Keyspace,
        *,
        tracer_provider: trace.TracerProvider | None,
        trace_questions: bool,
        **options: Any,
    ) -> None:
        super().__init__(server, keyspace, **options)
        self._tracer = trace.get_tracer("semcache", tracer_provider=tracer_provider)
        self._trace_questions = trace_questions

    @contextmanager
    def _start_span(self, name: str, request: Request) -> Iterator[trace.Span]:
        attributes = {"semcache.key": self._keyspace.name, "semcache.mode": request.mode}
        if self._trace_questions:
            attributes["semcache.question"] = request.question
        # An exception's message can quote the question, so only its type is recorded.
        with self._tracer.start_as_current_span(
            f"semcache.{name}", attributes=attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except Exception as error:
                span.set_attribute("error.type", type(error).__qualname__)
                span.set_status(trace.StatusCode.ERROR)
                raise

    def _record_result(self, span: trace.Span, result: Answer | Miss) -> None:
        is_hit = isinstance(result, Answer) and result.layer != "model"
        attributes: dict[str, Any] = {"hit": is_hit, "reason": result.reason}
        if answer := result.shadow or (result if isinstance(result, Answer) else None):
            attributes |= {"layer": answer.layer, "score": answer.score, "entry_id": answer.id}
            if self._trace_questions and answer.layer != "model":
                attributes["stored_question"] = answer.question
        span.set_attributes(
            {f"semcache.{name}": value for name, value in attributes.items() if value is not None}
        )

    async def answer_request(self, request: Request) -> Answer:
        with self._start_span("ask", request) as span:
            self._record_result(span, answer := await super().answer_request(request))
            return answer

    async def find_answer(
        self, request: Request, take_lease: bool = True, wait: bool = True
    ) -> Answer | Miss:
        with self._start_span("lookup", request) as span:
            self._record_result(span, result := await super().find_answer(request, take_lease, wait))
            if result.reason == "fault":
                span.set_status(trace.StatusCode.ERROR)
            return result

    async def embed_question(self, miss: Miss) -> None:
        with self._start_span("embed", miss.request):
            await super().embed_question(miss)

    async def _call_model(self, request: Request) -> Reply:
        with self._start_span("generate", request):
            return await super()._call_model(request)

    async def store_answer(self, miss: Miss, reply: Reply) -> Answer:
        with self._start_span("store", miss.request) as span:
            answer = await super().store_answer(miss, reply)
            span.set_attribute("semcache.stored", answer.id is not None)
            return answer
