"""A local HTTP server for the OpenAI, Anthropic and Ollama SDKs. The model name selects the response."""

import gzip
import json
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import embed_text

TOOL_CALLS = [{"index": 0, "id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}]
STRUCTURED_ANSWER = {"steps": ["Open Settings."]}
CITATION = {"start_index": 0, "end_index": 4, "title": "Help", "url": "https://example.com/help"}
USAGE = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
# The fields that the model `rich` adds to its message.
RICH_FIELDS = {
    "reasoning_content": "They forgot it.",
    "annotations": [{"type": "url_citation", "url_citation": CITATION}],
    "images": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}],
}


def build_moderation(model):
    def build_results(is_flagged):
        return {
            "type": "moderation_results",
            "results": [{"type": "moderation_result", "flagged": is_flagged}],
        }

    if model == "moderation-missing":
        return None
    output = {"type": "error"} if model == "moderation-error" else build_results(model == "flagged-output")
    return {"input": build_results(model == "flagged-input"), "output": output}


def build_text(request, server):
    """The model `counter` gives each request its own answer."""
    if request.get("response_format") or (request.get("text") or {}).get("format"):
        return json.dumps(STRUCTURED_ANSWER)
    return f"Answer {len(server.requests)}." if request["model"] == "counter" else "Open Settings."


def build_chat_completion(request, text):
    model = request["model"]
    finish_reason = {"length": "length", "dropped": None}.get(model, "stop")
    extra = {"tool": {"tool_calls": TOOL_CALLS}, "rich": RICH_FIELDS}.get(model, {})
    if isinstance(request.get("tool_choice"), dict):
        function = request["tool_choice"]["function"] | {"arguments": json.dumps(STRUCTURED_ANSWER)}
        text, extra, finish_reason = (
            "",
            {"tool_calls": [TOOL_CALLS[0] | {"function": function}]},
            "tool_calls",
        )
    common_fields = {"id": "1", "created": 1, "model": model}
    if model == "rich":
        common_fields |= {"citations": [CITATION["url"]], "prompt_token_ids": [1, 2]}
    moderation = {"moderation": build_moderation(model)} if "moderation" in request else {}
    if not request.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", "content": text} | extra}
        choices = [choice | {"finish_reason": finish_reason}]
        return common_fields | moderation | {"object": "chat.completion", "choices": choices, "usage": USAGE}
    deltas = [{"role": "assistant", "content": text[:5]}, {"content": text[5:]} | extra]
    if model == "rich":
        deltas[0]["reasoning_content"], deltas[1]["reasoning_content"] = "They ", "forgot it."
    choices = [{"delta": delta} for delta in deltas]
    choices += [{"delta": {}, "finish_reason": finish_reason}] * (2 if model == "stop-twice" else 1)
    chunks = [{"choices": [{"index": 0} | choice]} for choice in choices]
    if moderation:
        chunks.append({"choices": []} | moderation)
    if (request.get("stream_options") or {}).get("include_usage"):
        chunks.append({"usage": USAGE} | ({} if model == "usage-without-choices" else {"choices": []}))
    if model == "stream-error":
        chunks.append({"error": {"message": "overloaded"}})
    return [common_fields | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]


def build_responses_response(request, text, server):
    """Rejects an id that it did not issue, as the provider does."""

    def issue_id(prefix):
        server.issued_ids.add(new_id := f"{prefix}_{uuid.uuid4().hex}")
        return new_id

    items = [] if isinstance(request["input"], str) else request["input"]
    ids = {request.get("previous_response_id"), *(item.get("id") for item in items)} - {None}
    if not ids <= server.issued_ids:
        return {"error": {"message": "unknown id"}}
    model = request["model"]
    annotations = [{"type": "url_citation"} | CITATION] if model == "rich" else []
    part = {"type": "output_text", "text": text, "annotations": annotations}
    message = {"type": "message", "id": issue_id("msg"), "role": "assistant", "status": "completed"}
    output = [message | {"content": [part]}]
    if model == "rich":
        summary = [{"type": "summary_text", "text": "They forgot it."}]
        output.insert(0, {"type": "reasoning", "id": issue_id("rs"), "summary": summary})
    if model == "tool":
        call = {"type": "function_call", "call_id": uuid.uuid4().hex, "name": "find", "arguments": "{}"}
        output.append(call | {"id": issue_id("fc")})
    status = "incomplete" if model == "length" else "completed"
    response = {name: request.get(name) for name in ("model", "instructions", "metadata", "user")}
    response |= {"id": issue_id("resp"), "object": "response", "created_at": 1, "status": status}
    response |= {"output": output, "usage": {"input_tokens": 20, "output_tokens": 10, "total_tokens": 30}}
    if not request.get("stream"):
        return response
    events = [{"type": "created", "response": response | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(output):
        position = {"output_index": index, "item_id": item["id"], "content_index": 0}
        events.append({"type": "output_item.added", "item": item | {"content": []}} | position)
        if item["type"] == "message":
            events.append({"type": "content_part.added", "part": part | {"text": ""}} | position)
            events.append({"type": "output_text.delta", "delta": text, "logprobs": []} | position)
        events.append({"type": "output_item.done", "item": item} | position)
    events += [] if model == "dropped" else [{"type": status, "response": response}]
    return [
        event | {"type": f"response.{event['type']}", "sequence_number": number}
        for number, event in enumerate(events)
    ]


def build_anthropic_message(request):
    message = {"id": "1", "model": request["model"], "type": "message", "role": "assistant"}
    block, stop_reason = {"type": "text", "text": "Open Settings."}, "end_turn"
    if "tool_choice" in request:
        name = request["tool_choice"]["name"]
        block = {"type": "tool_use", "id": "toolu_1", "name": name, "input": STRUCTURED_ANSWER}
        stop_reason = "tool_use"
    usage = {"input_tokens": 2, "output_tokens": 1}
    return message | {"content": [block], "stop_reason": stop_reason, "usage": usage}


def build_response(path, request, server):
    """Returns a JSON object, or the list of a stream's events."""
    if "/embeddings" in path:
        vectors = [embed_text(text)[: request.get("dimensions")] for text in request["input"]]
        return {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][::-1]}
    if "/api/chat" in path:
        message = {"role": "assistant", "content": f"From {request['model']}."}
        return {"model": request["model"], "message": message, "done": True, "done_reason": "stop"}
    if "/messages" in path:
        return build_anthropic_message(request)
    if "/responses" in path:
        return build_responses_response(request, build_text(request, server), server)
    return build_chat_completion(request, build_text(request, server))


class ModelRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.client_ports.append(self.client_address[1])
        response = build_response(self.path, request, self.server)
        self.send_response(500 if request["model"] == "error" else 400 if "error" in response else 200)
        self.send_header("X-Request-Id", "req_1")
        with suppress(ConnectionError):
            if isinstance(response, list):
                self.send_events(response, is_reset=request["model"] == "reset")
            else:
                self.server.can_finish.wait()
                self.send_json(response)

    def send_json(self, response):
        body = gzip.compress(json.dumps(response).encode())
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def send_events(self, events, is_reset):
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            data = f"data: {json.dumps(event)}\r\n\r\n".encode()
            # Two HTTP chunks, so that an event is split between reads.
            for part in data[:20], data[20:]:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            if is_reset:
                self.close_connection = True
                return
            self.server.can_finish.wait()
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def run_model_server():
    """While `can_finish` is clear, a response blocks, and a stream blocks after its first event."""
    with ModelServer(("127.0.0.1", 0), ModelRequestHandler) as api:
        api.requests, api.client_ports, api.issued_ids = [], [], set()
        api.can_finish = threading.Event()
        api.can_finish.set()
        api.url = f"http://127.0.0.1:{api.server_port}"
        api.options = {"base_url": f"{api.url}/v1", "api_key": "x", "max_retries": 0}
        threading.Thread(target=api.serve_forever, args=(0.01,)).start()
        try:
            yield api
        finally:
            api.can_finish.set()
            api.shutdown()
