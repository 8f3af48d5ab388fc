"""An OpenAI-compatible server on loopback that says what a test tells it to.

    model.on("plan", plan(step("file_op.read", path="a.txt"), step("react", task="Summarize $1")))
    model.on("answer", "Done.")
    model.on("agent", tool_call("lookup", city="Oslo"), lambda request: request.last.upper())
    model.queue(Reply(status=500), Reply(["first half", gate, "second half"]))

A request's `phase` is plan, compose, patch, replan, judge or answer for the router, and `agent` for the rest.
`queue` replies are used once each, in order, and come first. The last reply given to `on` repeats.
A reply is text, a Reply, a JSON value, or a function from the Request to one of these.

A request's first turn has the phase `plan`, and its later ones `answer`.
Plans, patches and replans are all written with `plan`. `$N` is the result of the run's Nth step, and a
planned step's id is `ACTION-N`, such as `read-1`. A judge's reply is `{"reason": ..., "met": ...}`, and a
composed input is the input itself.
"""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHARS_PER_TOKEN = 4


@dataclass
class Request:
    phase: str
    body: dict
    headers: dict  # lower-case names

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def text(self):
        """The whole prompt."""
        return "\n".join(str(message.get("content") or "") for message in self.messages)

    @property
    def last(self):
        return self.messages[-1].get("content") or ""

    @property
    def schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]


@dataclass
class Reply:
    text: str | list = ""  # in a list, a threading.Event holds the stream until it is set
    tool_calls: list = field(default_factory=list)  # (name, arguments)
    status: int = 200  # with any other, `text` is the error's message
    finish: str | None = "stop"  # None drops the connection instead

    @property
    def call_tokens(self):
        """A model writes each tool call as a JSON object."""
        calls = [{"name": name, "arguments": arguments} for name, arguments in self.tool_calls]
        return len(json.dumps(calls, separators=(",", ":"))) // CHARS_PER_TOKEN


def tool_call(name, /, **arguments):
    return Reply(tool_calls=[(name, arguments)])


def step(do, /, **fields):
    """`do` is `agent.action`, or the agent alone if it has one action. See router/planner/prompts/plan.md."""
    return {"do": do, **fields}


def plan(*steps):
    """A plan in the planner's format. A threading.Event among the steps holds the stream there."""
    pieces, comma = ['{"steps":['], ""
    for each in steps:
        if isinstance(each, threading.Event):
            pieces.append(each)
        else:
            pieces.append(comma + json.dumps(each, ensure_ascii=False, separators=(",", ":")))
            comma = ","
    return Reply([*pieces, "]}"])


def direct(answer):
    """The planner's reply to a request that needs no agent."""
    return Reply(json.dumps({"answer": answer}, ensure_ascii=False))


class ScriptedModel:
    def __init__(self):
        self.lock = threading.Lock()
        self.generation = 0
        self.reset()
        self.server = _Server(("127.0.0.1", 0), _Handler)
        self.server.model = self
        self.url = f"http://127.0.0.1:{self.server.server_port}/v1"
        self.name = "scripted"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.reset()
        self.server.shutdown()
        self.server.server_close()

    @property
    def env(self):
        return {"SWITCHBOARD_LLM_URL": self.url, "SWITCHBOARD_LLM_MODEL": self.name}

    def reset(self):
        """Forgets the script and the requests, and drops the streams that are held."""
        self.generation += 1
        self.requests = []
        self.queued = deque()
        self.scripts = {}
        self.default = Reply("The test scripted no reply for this request.", status=404)
        self.key = None  # when set, any other key gets 401
        self.context = None  # when set, /v1/models states it
        self.parameters = None  # likewise; under two billion, the planner guides it as a small model
        self.first_token = 0.0
        self.tokens_per_second = None
        self.prompt_tokens = self.completion_tokens = 0

    def queue(self, *replies):
        self.queued.extend(replies)
        return self

    def on(self, phase, *replies):
        self.scripts[phase] = deque(replies)
        return self

    def pace(self, first_token=0.4, tokens_per_second=50):
        self.first_token, self.tokens_per_second = first_token, tokens_per_second
        return self

    def calls(self, *phases):
        return [request for request in self.requests if request.phase in phases]

    @property
    def router_calls(self):
        return [request for request in self.requests if request.phase != "agent"]

    def reply_to(self, request):
        with self.lock:
            self.requests.append(request)
            script = self.scripts.get(request.phase)
            if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
                reply = Reply("Incorrect API key provided.", status=401)
            elif self.queued:
                reply = self.queued.popleft()
            elif script:
                reply = script.popleft() if len(script) > 1 else script[0]
            else:
                reply = self.default
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Reply):
            return reply
        return Reply(reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False))

    def tokens(self, reply):
        """The reply's text, a token at a time, each when it is due."""
        generation, due = self.generation, time.monotonic() + self.first_token
        for piece in [reply.text] if isinstance(reply.text, str) else reply.text:
            if isinstance(piece, threading.Event):
                while not piece.wait(0.05):
                    if generation != self.generation:
                        raise ConnectionError
                continue
            for start in range(0, len(piece), CHARS_PER_TOKEN):
                due += 1 / self.tokens_per_second if self.tokens_per_second else 0
                if (delay := due - time.monotonic()) > 0:
                    time.sleep(delay)
                yield piece[start : start + CHARS_PER_TOKEN]
        written = reply.call_tokens
        due += written / self.tokens_per_second if self.tokens_per_second else 0
        time.sleep(max(0, due - time.monotonic()))

    def usage(self, request, written, reply):
        prompt = len(json.dumps([request.messages, request.body.get("tools")])) // CHARS_PER_TOKEN
        written += reply.call_tokens
        with self.lock:
            self.prompt_tokens += prompt
            self.completion_tokens += written
        return {"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written}


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        model = self.server.model
        if not self.path.endswith("/models"):
            return self.send_json(404, {"error": {"message": "Not found."}})
        entry = {
            "id": model.name,
            "object": "model",
            "max_model_len": model.context,
            "n_params": model.parameters,
        }
        self.send_json(200, {"object": "list", "data": [entry]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self.path.endswith("/chat/completions"):
            return self.send_json(404, {"error": {"message": "Not found."}})
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(headers.get("x-switchboard-phase", "agent"), body, headers)
        reply = self.server.model.reply_to(request)
        with suppress(ConnectionError):
            if reply.status != 200:
                self.send_json(reply.status, {"error": {"message": reply.text}})
            else:
                self.complete(self.server.model, request, reply)

    def complete(self, model, request, reply):
        number = len(model.requests)
        calls = [
            {
                "index": index,
                "id": f"call_{number}_{index}",
                "type": "function",
                "function": {"name": name, "arguments": text if isinstance(text, str) else json.dumps(text)},
            }
            for index, (name, text) in enumerate(reply.tool_calls)
        ]
        finish = "tool_calls" if calls else reply.finish
        head = {"id": f"chat_{number}", "created": 0, "model": model.name}
        if not request.body.get("stream"):
            tokens = list(model.tokens(reply))
            message = {"role": "assistant", "content": "".join(tokens), "tool_calls": calls or None}
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            usage = model.usage(request, len(tokens), reply)
            return self.send_json(
                200, head | {"object": "chat.completion", "choices": choices, "usage": usage}
            )

        def send(delta, finish=None, **more):
            choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
            chunk = head | {"object": "chat.completion.chunk", "choices": choices, **more}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        written = 0
        for token in model.tokens(reply):
            written += 1
            send({"role": "assistant", "content": token})
        if calls:
            send({"role": "assistant", "tool_calls": calls})
        if finish:
            send({}, finish)
            send(None, usage=model.usage(request, written, reply))
            self.wfile.write(b"data: [DONE]\n\n")

    def send_json(self, status, value):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)
