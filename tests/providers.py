"""A loopback provider that speaks Chat Completions, Responses, and Anthropic's, Gemini's and Ollama's APIs.

    mock.rule = lambda seen: Refusal(400, {...}) if "temperature" in seen.body else None

Unless its rule says otherwise, it writes a plan, calls the first tool once, and repeats its result.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "made-up-key-0123456789"
PLAN = '{"steps":[{"do":"file_op.read","path":"a.txt"}]}'
SIGNATURE = "c2lnbmVk"
RESULT = "sunny-17"
READ, CACHED, WRITTEN = 1000, 400, 100


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def format(self):
        return self.body.get("response_format", {}).get("type")

    @property
    def tools(self):
        offered = self.body.get("tools") or []
        declared = [each for tool in offered for each in tool.get("functionDeclarations", [tool])]
        return [each.get("function", each) for each in declared]

    @property
    def limit(self):
        fields = self.body | self.body.get("generationConfig", {})
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
        return next((fields[name] for name in names if name in fields), None)


@dataclass
class Say:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments)
    thinking: str = ""
    end: str | None = "stop"  # or length, or filter; None just closes the stream


@dataclass
class Refusal:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def refusal(status, message, headers=None, **fields):
    return Refusal(status, {"error": {"message": message, **fields}}, headers or {})


def usual(seen, thinking=""):
    if seen.headers.get("x-switchboard-phase") == "plan":
        return Say(PLAN, thinking=thinking)
    if RESULT in seen.text:
        return Say(f"It is {RESULT}.", thinking=thinking)
    if seen.tools:
        return Say(calls=[(seen.tools[0]["name"], {"city": "Oslo"})], thinking=thinking)
    if "to call a tool" in seen.text:
        return Say('{"name": "weather", "arguments": {"city": "Oslo"}}')
    return Say("OK", thinking=thinking)


class MockProvider(ThreadingHTTPServer):
    """A rule gives a Say, a Refusal, a list of Chat Completions events as they are, or None."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rule = lambda seen: None
        self.thinking = ""
        self.pages = {}  # what it says of itself, by path
        self.requests, self.probes = [], []
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        mock, path = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        speak = next((speak for end, speak in _APIS.items() if path.endswith(end)), None)
        if speak is None:
            mock.probes.append(seen)
            return self.send(200 if path in mock.pages else 404, json.dumps(mock.pages.get(path, {})))
        with mock.lock:
            mock.requests.append(seen)
            reply = mock.rule(seen) or usual(seen, mock.thinking)
        if isinstance(reply, Refusal):
            return self.send(reply.status, json.dumps(reply.body), reply.headers)
        events = reply if isinstance(reply, list) else speak(reply, body.get("model", ""))
        if speak is _ollama:
            return self.send(200, "".join(f"{json.dumps(each, ensure_ascii=False)}\n" for each in events))
        self.send(200, "".join(map(_event, events)), {"content-type": "text/event-stream"})

    do_POST = do_GET

    def send(self, status, text, headers=None):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in ({"content-type": "application/json"} | (headers or {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())


def _event(event):
    if isinstance(event, str):
        return f"{event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"


def _pieces(text):
    return [text[start : start + 16] for start in range(0, len(text), 16)]


def chunk(finish=None, **delta):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}


def call_piece(name, arguments, **fields):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"type": "function", "function": {"name": name, "arguments": text}, **fields}


def chat(say, _model=""):
    if say.thinking:
        yield chunk(reasoning_content=say.thinking)
    for piece in _pieces(say.text):
        yield chunk(content=piece)
    for index, call in enumerate(say.calls):
        yield chunk(tool_calls=[call_piece(*call, index=index, id=f"call0000{index}")])
    if say.end:
        yield chunk(
            {"stop": "tool_calls" if say.calls else "stop", "filter": "content_filter"}.get(say.end, say.end)
        )
        usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
        yield chunk() | {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": CACHED}}}
        yield "data: [DONE]"


def _responses(say, model):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "output": []}
    yield {"type": "response.created", "response": head | {"status": "in_progress"}}
    items = []
    if say.thinking:
        items.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE})
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    for n, (name, arguments) in enumerate(say.calls):
        call = {"id": f"fc_{n}", "call_id": f"call_{n}", "name": name, "arguments": json.dumps(arguments)}
        items.append({"type": "function_call", **call})
    for index, item in enumerate(items):
        where = {"output_index": index, "item_id": item["id"]}
        empty = {name: type(item[name])() for name in ("content", "arguments") if name in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        for piece in _pieces(say.text) if item["type"] == "message" else ():
            yield {"type": "response.output_text.delta", **where, "content_index": 0, "delta": piece}
        for piece in _pieces(item.get("arguments", "")):
            yield {"type": "response.function_call_arguments.delta", **where, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    if say.end:
        usage = {"input_tokens": READ, "output_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
        usage |= {
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(say.end)
        status = "incomplete" if reason else "completed"
        ending = {
            "status": status,
            "output": items,
            "usage": usage,
            "incomplete_details": reason and {"reason": reason},
        }
        yield {"type": f"response.{status}", "response": head | ending}


def _messages(say, model):
    usage = {"input_tokens": READ - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": head | {"usage": usage}}
    blocks = []
    if say.thinking:
        deltas = [
            {"type": "thinking_delta", "thinking": say.thinking},
            {"type": "signature_delta", "signature": SIGNATURE},
        ]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if say.text:
        blocks.append(
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in _pieces(say.text)])
        )
    for n, (name, arguments) in enumerate(say.calls):
        deltas = [{"type": "input_json_delta", "partial_json": t} for t in _pieces(json.dumps(arguments))]
        blocks.append(({"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    if say.end:
        stop = {"stop": "tool_use" if say.calls else "end_turn", "length": "max_tokens", "filter": "refusal"}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": stop[say.end]},
            "usage": {"output_tokens": WRITTEN},
        }
        yield {"type": "message_stop"}


def _gemini(say, _model):
    parts = [{"text": say.thinking, "thought": True}] if say.thinking else []
    parts += [{"text": piece} for piece in _pieces(say.text)]
    for n, (name, arguments) in enumerate(say.calls):
        signed = {"thoughtSignature": SIGNATURE} if say.thinking and n == 0 else {}
        parts.append({"functionCall": {"name": name, "args": arguments}, **signed})
    for part in parts:
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
    if say.end:
        reason = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "SAFETY"}[say.end]
        usage = {"promptTokenCount": READ, "cachedContentTokenCount": CACHED, "candidatesTokenCount": WRITTEN}
        yield {
            "candidates": [{"content": {"role": "model", "parts": []}, "finishReason": reason}],
            "usageMetadata": usage,
        }


def _ollama(say, _model):
    calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in say.calls]
    yield {"message": {"thinking": say.thinking, "content": say.text, "tool_calls": calls}}
    if say.end:
        yield {"done": True, "done_reason": say.end, "prompt_eval_count": READ, "eval_count": WRITTEN}


_APIS = {
    "/chat/completions": chat,
    "/responses": _responses,
    "/messages": _messages,
    ":streamGenerateContent": _gemini,
    "/api/chat": _ollama,
}
