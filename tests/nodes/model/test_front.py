"""The front and its openings, before a stand-in for llama.cpp."""

import asyncio
import json

import httpx2
import pytest

from switchboard.nodes.model.front import Front
from switchboard.nodes.model.openings import KEPT, Openings


class Llama:
    def __init__(self, folder):
        self.folder = folder
        self.did = []
        self.can_save = True

    def __call__(self, request):
        body = json.loads(request.content)
        action = request.url.params.get("action")
        self.did.append(action or body["messages"][-1]["content"] or "read the opening")
        if action == "save":
            (self.folder / body["filename"]).write_text("state")
            return httpx2.Response(200 if self.can_save else 500)
        if action == "restore":
            return httpx2.Response(200 if (self.folder / body["filename"]).read_text() == "state" else 400)
        return httpx2.Response(400 if self.did[-1] == "too long" else 200, text="reply")

    def ask(self, *texts, phase="plan", model="one", key="key"):
        """Through a new front each time, as after a cold start. Gives the response."""

        async def call():
            llama = httpx2.AsyncClient(transport=httpx2.MockTransport(self), base_url="http://127.0.0.1")
            front = Front(llama, Openings(llama, self.folder, model), "key")
            headers = {"Authorization": f"Bearer {key}", "X-Switchboard-Phase": phase}
            body = {"messages": [{"role": "user", "content": text} for text in texts]}
            async with httpx2.AsyncClient(transport=httpx2.ASGITransport(front)) as caller:
                return await caller.post("http://127.0.0.1/v1/chat/completions", headers=headers, json=body)

        self.did = []
        return asyncio.run(call())


@pytest.fixture
def llama(tmp_path):
    return Llama(tmp_path)


def test_an_opening_is_read_once_and_saved_before_any_request_follows_it(llama):
    assert llama.ask("rules", "first").text == "reply"
    assert llama.did == ["read the opening", "save", "first"]
    llama.ask("rules", "second")
    assert llama.did == ["restore", "second"]
    llama.ask("rules", "second", "a bad plan", "again")
    assert llama.did == ["restore", "again"]


def test_other_weights_and_a_damaged_file_are_read_anew(llama, tmp_path):
    llama.ask("rules", "first")
    next(tmp_path.iterdir()).write_text("damaged")
    llama.ask("rules", "second")
    assert llama.did == ["restore", "read the opening", "save", "second"]
    llama.ask("rules", "third", model="another")
    assert llama.did == ["read the opening", "save", "third"]


def test_few_files_are_kept_and_none_that_failed(llama, tmp_path):
    llama.can_save = False
    assert llama.ask("rules", "first").text == "reply" and not any(tmp_path.iterdir())
    llama.can_save = True
    for number in range(KEPT + 2):
        llama.ask(f"rules {number}", "first")
    assert len(list(tmp_path.iterdir())) == KEPT


def test_other_calls_pass_as_they_are_and_need_the_key(llama):
    assert llama.ask("a private file", "too long", phase="answer").status_code == 400
    assert llama.did == ["too long"]
    assert llama.ask("rules", "first", key="wrong").status_code == 401 and not llama.did


def test_a_caller_that_hangs_up_frees_the_model(tmp_path):
    async def hang_up():
        reading, freed = asyncio.Event(), asyncio.Event()

        async def read_for_ever(_request):
            reading.set()
            try:
                await asyncio.Event().wait()
            finally:
                freed.set()

        events = [{"type": "http.request", "body": b"{}"}]

        async def receive():
            if events:
                return events.pop()
            await reading.wait()
            return {"type": "http.disconnect"}

        llama = httpx2.AsyncClient(transport=httpx2.MockTransport(read_for_ever), base_url="http://127.0.0.1")
        scope = {
            "type": "http",
            "method": "POST",
            "path": "/",
            "headers": [(b"authorization", b"Bearer key")],
        }
        await Front(llama, Openings(llama, tmp_path, "one"), "key")(scope, receive, None)
        return await asyncio.wait_for(freed.wait(), 60)

    assert asyncio.run(hang_up())
