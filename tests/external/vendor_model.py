"""A loopback model that speaks Anthropic's Messages and OpenAI's Responses, for Claude Code and Codex."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    name: str
    arguments: dict


class VendorModel(ThreadingHTTPServer):
    """Each reply is text, a Call, or an HTTP status to fail with. The last one repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.say("Nothing was scripted.")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def say(self, *replies):
        self.replies, self.requests = deque(replies), []

    @property
    def heard(self):
        return json.dumps(self.requests, ensure_ascii=False)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        speak = {"/v1/messages": _message, "/v1/responses": _response}.get(self.path.partition("?")[0])
        if speak is None:
            return self.send_error(404)
        self.server.requests.append(body)
        replies = self.server.replies
        reply = replies.popleft() if len(replies) > 1 else replies[0]
        failed = isinstance(reply, int)
        self.send_response(reply if failed else 200)
        self.send_header("content-type", "application/json" if failed else "text/event-stream")
        self.end_headers()
        if failed:
            error = {"type": "invalid_request_error", "message": "The model is out to lunch."}
            return self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
        for kind, event in speak(reply, f"{len(self.server.requests)}", body["model"]):
            self.wfile.write(f"event: {kind}\ndata: {json.dumps(event | {'type': kind})}\n\n".encode())


def _message(reply, number, model):
    usage = {"input_tokens": 11, "output_tokens": 7}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    if isinstance(reply, Call):
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": reply.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    yield "message_start", {"message": head | {"usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    stop = "tool_use" if isinstance(reply, Call) else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": stop}, "usage": usage}
    yield "message_stop", {}


def _response(reply, number, _model):
    if isinstance(reply, Call):
        arguments = json.dumps(reply.arguments)
        item = {
            "type": "function_call",
            "call_id": f"call_{number}",
            "name": reply.name,
            "arguments": arguments,
        }
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    yield "response.created", {"response": {"id": f"resp_{number}"}}
    yield "response.output_item.done", {"item": item | {"id": f"item_{number}"}}
    yield "response.completed", {"response": {"id": f"resp_{number}", "usage": usage}}
