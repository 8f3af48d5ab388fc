"""A web server on loopback that stands in for sites, feeds and chat services. PYTEST_DONT_REWRITE"""

import asyncio
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python

from switchboard import Context, FlowMessage

DATA = Path(__file__).parents[2] / "shared" / "data"
ALLOW_LOOPBACK = '[web]\nallow_hosts = ["127.0.0.1"]\n'


@dataclass
class Answer:
    body: object = b""  # bytes, text, JSON, or an iterator of bytes
    status: int = 200
    type: str = "text/html"
    headers: dict = field(default_factory=dict)


@dataclass
class Hit:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Site(ThreadingHTTPServer):
    """`site["/path"] = answer`: an Answer, its body, or a function from the Hit to either."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.hits = {}, []
        self.connections = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def __setitem__(self, path, answer):
        self.answers[path] = answer

    def verify_request(self, *_):
        self.connections += 1
        return True

    def posts(self, path):
        return [hit for hit in self.hits if hit.method == "POST" and hit.path.partition("?")[0] == path]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        hit = Hit(self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0))))
        answer = self.server.answers.get(self.path.partition("?")[0], Answer("Not found", 404))
        self.server.hits.append(hit)
        answer = answer(hit) if callable(answer) else answer
        answer = answer if isinstance(answer, Answer) else Answer(answer)
        body = json.dumps(answer.body) if isinstance(answer.body, dict | list) else answer.body
        body = body.encode() if isinstance(body, str) else body
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in {"content-type": answer.type, **answer.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    do_POST = do_HEAD = do_GET


def redirect(location):
    return Answer(status=302, headers={"location": location})


def feed(*items):
    """An RSS feed of items, each a dict of tags."""
    tags = ("".join(f"<{tag}>{escape(text)}</{tag}>" for tag, text in item.items()) for item in items)
    body = "".join(f"<item>{each}</item>" for each in tags)
    return Answer(f'<rss version="2.0"><channel><title>News</title>{body}</channel></rss>', type="text/xml")


class Steps:
    """Runs an agent's steps in this process, standing in for the router: each is a run that succeeds."""

    remote = False

    def __init__(self, agent):
        self.agent = agent
        self.seen = set()

    def __call__(self, **input):
        handler, arguments = self.agent.select(input)
        self.context = Context(FlowMessage(workflow_id="run", node_id=self.agent.info.id), self)
        result = asyncio.run(handler.call(arguments, self.context))
        self.seen.update(self.context.outcome.marks)
        return to_jsonable_python(result)

    def say(self, *_):
        pass

    async def request(self, _step, _kind, _ref, keys):
        return FlowMessage(workflow_id="run", result=[key for key in keys if key not in self.seen])


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Writes the config.toml that code in this process reads. At first it allows loopback."""

    def write(text, model=None):
        text += f'\n[llm]\nurl = "{model.url}"\nmodel = "{model.name}"\n' if model else ""
        folder = tmp_path / f"config-{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        (folder / "config.toml").write_text(text, "utf-8")
        monkeypatch.setenv("SWITCHBOARD_PROJECT", str(folder))

    write(ALLOW_LOOPBACK)
    return write
