"""A deterministic substitute for a model, behind the Chat Completions API."""

import json
import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Message = dict[str, Any]


def generate_message(messages: list[Message]) -> Message:
    """Answers from the tool result, the previous answer or the first document, as the question requires."""
    if messages[-1]["role"] == "tool":
        account = json.loads(messages[-1]["content"])
        return {"content": f"The {account['plan']} plan is active, with {account['seats']} seats. [account]"}
    documents, question = messages[-1]["content"].split("\n\nQuestion: ")
    if "plan" in question:
        function = {"name": "get_account", "arguments": "{}"}
        return {"tool_calls": [{"id": uuid.uuid4().hex, "type": "function", "function": function}]}
    if "again" in question:
        return {"content": f"Once more: {messages[-2]['content']}"}
    citation, text = re.findall(r"(\[.+?\]) (.*)", documents)[0]
    return {"content": f"{text} {citation}"}


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", **generate_message(request["messages"])}
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "stop" if "content" in message else "tool_calls",
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": request["model"], "choices": [choice]}).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def run_local_model() -> Iterator[str]:
    """Yields the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _RequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
