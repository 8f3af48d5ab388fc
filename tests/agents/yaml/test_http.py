"""The `http` and `openclaw` drivers, against a server on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from switchboard.common.errors import StepError, SwitchboardError

TASK = {"task": "a/b & 中文"}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        reply = {"ok": True}
        if self.path != "/health":
            self.server.seen.append((self.path, body, self.headers))
            reply = self.server.replies.pop(0)
            reply = reply(body) if callable(reply) else reply
        self.send_response(reply if isinstance(reply, int) else 200)
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    do_GET = do_POST


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def call(use, server):
    def call(*replies, driver="http", path="", **config):
        server.replies = list(replies)
        return use(
            f"driver: {driver}\ndriver_config: {json.dumps({'url': server.url + path} | config)}", TASK
        )

    return call


def test_an_endpoint_answers_at_once(call, server):
    assert call({"result": [1]}) == [1]
    assert server.seen[0][1] == TASK | {"run": "run", "step": "step"}
    shaped = {"path": "/q/{{task}}", "body": {"q": "Do {{task}}"}, "result": "out.0", "headers": {"X-A": "b"}}
    assert call({"out": ["yes"]}, **shaped) == "yes"
    path, body, headers = server.seen[1]
    assert (path, body, headers["x-a"]) == (
        "/q/a%2Fb%20%26%20%E4%B8%AD%E6%96%87",
        {"q": "Do a/b & 中文"},
        "b",
    )


@pytest.mark.parametrize(
    ("reply", "message", "retryable"),
    [
        (401, "answered 401", False),
        (302, "answered 302", False),
        (503, "answered 503", True),
        ({"status": "FAILED", "error": "No stock"}, "No stock", True),
        ("<html>", "no 'out' in <html>", False),
    ],
)
def test_an_endpoints_failure_fails_the_step(call, reply, message, retryable):
    with pytest.raises(StepError, match=message) as caught:
        call(reply, result="out")
    assert caught.value.retryable == retryable


def test_a_job_is_polled_through_a_passing_error(call, server, use):
    replies = {"id": 7}, {"status": "queued"}, 503, {"status": "done", "result": "ripe"}
    assert call(*replies, poll={"url": "/jobs/{{reply.id}}", "every": 0.01}) == "ripe"
    assert [path for path, *_ in server.seen] == ["/", *["/jobs/7"] * 3]
    assert use.step.said["progress"] == "queued\n"


def test_a_reply_cannot_send_the_headers_to_another_server(call, server):
    with pytest.raises(StepError, match="not the agent's server"):
        call({"next": server.url.replace("127.0.0.1", "localhost")}, poll={"url": "{{reply.next}}"})
    assert len(server.seen) == 1


def test_a_callback_needs_its_steps_token(call, use):
    statuses = []

    def work(body):
        url, token = body["callback"]["url"], body["callback"]["token"]
        for to, key, update in [
            (url, "wrong", {"status": "done", "result": "forged"}),
            (f"{url}0", token, {}),
            (url, token, {"progress": "half"}),
            (url, token, {"status": "done", "result": "real"}),
        ]:
            headers = {"Authorization": f"Bearer {key}"}
            statuses.append(httpx.post(to, json=update, headers=headers, trust_env=False).status_code)
        return {}

    assert call(work, callback={}) == "real"
    assert statuses == [401, 410, 200, 200] and use.step.said["progress"] == "half\n"


def test_a_silent_server_fails_its_step(call):
    with pytest.raises(StepError, match="no heartbeat"):
        call({}, callback={"heartbeat": 0.05})


@pytest.mark.parametrize("driver", ["http", "openclaw"])
def test_a_dead_server_makes_the_agent_unavailable(use, driver):
    with socket.socket() as held, pytest.raises(SwitchboardError, match=r"agent\.yaml: Cannot reach"):
        held.bind(("127.0.0.1", 0))
        use(f"driver: {driver}\ndriver_config: {{url: 'http://127.0.0.1:{held.getsockname()[1]}'}}")


def test_openclaw_succeeds_only_with_a_whole_stream(call, server):
    text = 'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\n'
    assert call(f"{text}data: [DONE]\n\n", driver="openclaw", token="t") == "Hi"
    path, body, headers = server.seen[0]
    assert (path, body["model"], headers["authorization"]) == (
        "/v1/chat/completions",
        "openclaw/default",
        "Bearer t",
    )
    failures = {
        text: "broke off",
        f'{text}data: {{"error": {{"message": "No credit"}}}}\n\ndata: [DONE]\n\n': "No credit",
        f'{text}data: {{"choices": [{{"finish_reason": "length"}}]}}\n\ndata: [DONE]\n\n': "cut off",
        f'{text}data: {{"choices": [{{"finish_reason": "content_filter"}}]}}\n\ndata: [DONE]\n\n': "filtered",
        404: "chatCompletions.enabled",
    }
    for reply, message in failures.items():
        with pytest.raises(StepError, match=message):
            call(reply, driver="openclaw")
