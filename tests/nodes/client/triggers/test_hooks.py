"""Deliveries over HTTP, through the guard and the routes. examples/issue-triage has a real dataflow."""

import asyncio
import base64
import hmac
import json
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.nodes.client.app import create_app
from switchboard.nodes.client.guard import Guard
from switchboard.nodes.client.listening import Listening
from switchboard.nodes.client.triggers.signatures import verify
from tests.nodes.client.triggers.world import World

KEY = b"a made-up key for these tests"
SECRET = "whsec_" + base64.b64encode(KEY).decode()
SOURCE = "on: {webhook: {secret: '${HOOK}'}}\nsteps: [{agent: look, input: '{{params.event}}'}]\n"
BEARER = {"Authorization": f"Bearer {SECRET}"}
TOKEN = {"Authorization": "Bearer the-token"}


def github(body, id, secret=SECRET):
    signature = hmac.digest(secret.encode(), body, "sha256").hex()
    return {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": id}


def standard(body, id, secret=SECRET, age=0):
    sent = str(int((datetime.now(UTC) - timedelta(seconds=age)).timestamp()))
    key = KEY if secret == SECRET else secret.encode()
    signature = base64.b64encode(hmac.digest(key, f"{id}.{sent}.".encode() + body, "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": sent, "webhook-signature": f"v1,b2xk v1,{signature}"}


def bearer(_body, id, secret=SECRET):
    return {"Authorization": f"Bearer {secret}", "Idempotency-Key": id}


class Served(World):
    def restart(self):
        super().restart()
        self.app = Guard(create_app(self, self.triggers), "the-token", "the-mcp-token", Listening())

    def request(self, method, path, headers, **options):
        async def send():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(self.app)) as client:
                return await client.request(method, f"http://localhost{path}", headers=headers, **options)

        return asyncio.run(send())

    def post(self, headers, body=b"{}", name="hook"):
        return self.request("POST", f"/hooks/{name}", headers, content=body)


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    (tmp_path / ".env").write_text(f"HOOK={SECRET}\n")
    (tmp_path / "hook.yaml").write_text(SOURCE)
    time.sleep(0.06)  # so that no later step of a model is taken for its author
    return Served(tmp_path)


def test_the_example_in_githubs_manual_is_accepted():
    headers = {
        "x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
        "x-github-delivery": "one",
    }
    assert verify("It's a Secret to Everybody", headers, b"Hello, World!") == "one"


@pytest.mark.parametrize("sign", [github, standard, bearer])
def test_a_delivery_starts_one_run_across_restarts_and_prunes(world, sign):
    body = '{"text": "早"}'.encode()
    assert world.post(sign(body, "one", "another secret"), body).status_code == 401
    first = world.post(sign(body, "one"), body)
    assert (first.status_code, first.json()["repeated"]) == (202, False)
    for change in (world.restart, world.prune, world.prune):
        change()
        again = world.post(sign(body, "one"), body)
        assert (again.status_code, again.json()) == (200, first.json() | {"repeated": True})
    assert world.post(sign(body, "two"), body).status_code == 202
    assert world.events == [{"text": "早"}] * 2


def test_a_signature_covers_the_body_and_for_standard_webhooks_the_id_and_time(world):
    wrong = [
        github(b"{ }", "one"),
        standard(b"{ }", "one"),
        standard(b"{}", "one") | {"webhook-id": "two"},
        standard(b"{}", "one", age=600),
        {},
        TOKEN,
    ]
    assert [world.post(headers).status_code for headers in wrong] == [401] * len(wrong)
    assert world.events == []


HEADERS = ["webhook-id", "webhook-timestamp", "webhook-signature", "x-hub-signature-256", "authorization"]


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from([SECRET, "密码", "a", "!!!!ab", "abcde"]),
    st.dictionaries(st.sampled_from(HEADERS), st.binary(min_size=2).map(lambda raw: raw.decode("latin-1"))),
)
def test_made_up_headers_are_refused_whatever_the_secret_looks_like(secret, headers):
    with pytest.raises(InputError) as refused:
        verify(secret, headers, b"{}")
    assert refused.value.status == 401


def test_equal_bodies_without_an_id_are_told_apart_by_time(world):
    assert world.post(BEARER).status_code == 202
    world.clock += 19
    assert [world.post(BEARER, body).status_code for body in (b"{}", b"[]")] == [200, 202]
    world.clock += 21
    assert world.post(BEARER).status_code == 202


def test_any_json_is_taken_also_as_a_form_and_nothing_else(world):
    payloads = [None, "7", [1.5], {"a": "b&c +"}]
    for payload in payloads:
        assert world.post(BEARER, json.dumps(payload).encode()).status_code == 202
    assert world.post(BEARER, urlencode({"payload": json.dumps(payloads[-1])}).encode()).status_code == 202
    for body in (b"", b"{", b"\xff", b"NaN", b"[" * 100 + b"]" * 100, b'"\\ud800"'):
        assert world.post(BEARER, body).status_code == 422
    assert world.events == [*payloads, payloads[-1]]


def test_an_oversized_payload_is_refused_however_it_is_sent(world):
    async def pieces():
        for _ in range(limits.HOOK_BYTES // limits.MIB + 1):
            yield b" " * limits.MIB

    for body in (b" " * (limits.HOOK_BYTES + 1), pieces()):
        assert world.post(BEARER, body).status_code == 413


def test_a_flood_is_slowed_and_a_strangers_locks_no_sender_out(world, monkeypatch):
    monkeypatch.setattr("switchboard.nodes.client.triggers.hooks._BURST", 5)
    world.tick()
    assert [world.post({}).status_code for _ in range(7)] == [401] * 5 + [429] * 2
    assert [world.post(bearer(b"", str(id))).status_code for id in range(7)] == [202] * 5 + [429] * 2
    assert world.post(bearer(b"", "6")).headers["Retry-After"] == "1"
    world.clock += 1
    assert world.post(bearer(b"", "6")).status_code == 202


def test_the_secret_opens_nothing_else_and_is_not_listed(world):
    world.write("other.yaml", SOURCE.replace("${HOOK}", "written-out-9f3k2"))
    assert world.post(BEARER, name="other").status_code == 401
    for method, path in [
        ("GET", "/api/triggers"),
        ("POST", "/api/runs"),
        ("POST", "/mcp"),
        ("PUT", "/hooks/x"),
    ]:
        assert world.request(method, path, BEARER).status_code == 401
    assert world.post(BEARER, name="%2e%2e/api/runs").status_code == 404
    listed = world.request("GET", "/api/triggers", TOKEN)
    assert [each["on"] for each in listed.json()] == ["/hooks/hook", "/hooks/other"]
    assert SECRET not in listed.text and "9f3k2" not in listed.text


@pytest.mark.parametrize(
    ("other", "text", "message"),
    [
        (".env", "", "HOOK is not set"),
        (".env", "HOOK=", "is empty"),
        ("pipelines/b.yaml", f"name: hook\n{SOURCE}", "share the address"),
    ],
)
def test_a_webhook_that_is_badly_set_up_takes_nothing_and_tells_only_its_owner(world, other, text, message):
    world.write(other, text)
    refused = world.post({"Authorization": "Bearer "})
    assert refused.status_code == 503 and message not in refused.text
    assert message in world.views()[0]["error"]


def test_a_models_webhook_is_held_until_the_version_shown_is_released(world):
    def release(version):
        body = {"file": "planted.yaml", "version": version}
        return world.request("POST", "/api/triggers/release", TOKEN, json=body).status_code

    world.tick()
    with world.models_step():
        world.write("planted.yaml", SOURCE)
    assert world.post(BEARER, name="planted").status_code == 409
    shown = world.views()[1]["held"]["version"]
    with world.models_step():
        world.write("planted.yaml", f"{SOURCE}description: more")
    assert release(shown) == 409
    assert (
        release(world.request("GET", "/api/pipelines/file?path=planted.yaml", TOKEN).json()["version"]) == 200
    )
    world.restart()
    assert world.post(BEARER, name="planted").status_code == 202
    assert world.views()[1]["last"]["id"] in world.runs


def test_a_held_file_takes_no_address_from_a_persons(world):
    world.tick()
    with world.models_step():
        world.write("a.yaml", f"name: hook\n{SOURCE}")
    assert world.post(BEARER).status_code == 202
    assert [each.run.spec.file for each in world.runs.values()] == ["hook.yaml"]


@pytest.mark.parametrize("written", ["$HOOK", "x-$HOOK", "${HOOK", "$${HOOK}", "{{params.key}}", "%HOOK%"])
def test_a_look_alike_of_a_variable_is_no_secret(world, written):
    world.write("hook.yaml", SOURCE.replace("${HOOK}", written))
    assert world.post({"Authorization": f"Bearer {written}"}).status_code == 503
    assert "only ${NAME} is one" in world.views()[0]["error"]


def test_of_equal_deliveries_at_once_only_one_is_new(world):
    async def send():
        headers = {"authorization": f"Bearer {SECRET}", "idempotency-key": "one"}
        return await asyncio.gather(*(world.triggers.hooks.deliver("hook", headers, b"{}") for _ in range(6)))

    assert sorted(each["repeated"] for each in asyncio.run(send())) == [False] + [True] * 5


def test_githubs_ping_and_a_number_that_would_change_start_nothing(world):
    ping = {"X-GitHub-Event": "ping"}
    assert world.post(github(b"{}", "one") | ping).status_code == 204
    assert world.post(github(b"{}", "one", "another secret") | ping).status_code == 401
    assert world.post(BEARER, b'{"n": [1e999]}').status_code == 422
    assert world.events == []
