"""Conversations: `chat`, and `ask --continue`."""

import json
import signal
import threading

import pytest

from tests.project import Project
from tests.scripted_model import Reply, ScriptedModel, direct, plan, step
from tests.terminal import Terminal

UP, CTRL_C, CTRL_D = b"\x1b[A", b"\x03", b"\x04"
READY = "\x1b[?2004h"  # the line editor asks to be told of pasted text
XTERM = {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("work")) as project:
        yield project.up(["shell", "file_op"], model=model, observers=False), model


@pytest.fixture
def project(shared):
    return shared[0]


@pytest.fixture
def model(shared):
    shared[1].reset()
    return shared[1]


def test_each_line_follows_the_one_before_until_a_new_conversation_begins(project, model):
    model.on("plan", direct("Oslo"), direct("Norway"), direct("Hello"))
    done = project.cli("chat", input="\ufeffName a city\r\n\r\nWhich country?\r\n/new\r\nGreet me")
    assert (done.returncode, done.stdout) == (0, "Oslo\nNorway\nHello\n")
    first, second, third = (request.text for request in model.requests)
    assert "\ufeff" not in first
    assert "Name a city" in second and "Oslo" in second
    assert "Name a city" not in third


def test_a_script_stops_at_the_first_request_that_does_not_succeed(project, model):
    model.on("plan", plan(step("file_op.write", path="scripted.txt", content="hi")))
    done = project.cli("chat", input="Write a file\nNow delete it\n")
    assert done.returncode == 3 and len(model.requests) == 1


def test_last_is_the_latest_request_of_this_workspace_and_no_pipeline(project, model):
    model.on("plan", direct("Lima"), direct("Quito"), direct("Peru"))
    project.write("elsewhere/keep", "")
    refused = project.cli("ask", "--continue", "last", "--workspace", "elsewhere", "And?")
    assert refused.returncode == 2 and "nothing has been asked" in refused.stderr
    asked = json.loads(project.cli("ask", "--json", "Name a capital").stdout)
    project.cli("ask", "--workspace", "elsewhere", "Name another")
    project.cli("run", project.write("p.yaml", "steps: [{id: a, run: echo hi}]"))
    followed = json.loads(project.cli("ask", "--json", "--continue", "last", "Of what?").stdout)
    assert followed["follows"] == asked["id"]


def test_last_is_not_the_request_of_a_model(project, model):
    model.on("plan", direct("Lima"))
    own = project.run("Name a capital")
    project.run("Name another", author="model")
    assert project.run("Of what?", **{"continue": "last"})["follows"] == own["id"]


def test_a_failed_request_still_prints_its_answer(project, model):
    model.on("plan", plan(step("file_op.read", path="absent.txt"))).on("answer", "There is no such file.")
    done = project.cli("ask", "Read absent.txt")
    assert (done.returncode, done.stdout) == (1, "There is no such file.\n")


def test_a_terminal_approves_in_place_recalls_requests_and_takes_a_paste_whole(project, model):
    model.on("plan", direct("Earlier."))
    project.cli("ask", "Write a note")
    model.on("plan", plan(step("file_op.write", path="note.txt", content="hi")), direct("Two lines."))
    model.on("answer", "Written.")
    chat = Terminal(project, "chat", env=XTERM)
    chat.expect(READY)
    chat.screen.write(b"half a thought" + CTRL_C)
    chat.expect(READY)
    chat.screen.write(UP)
    chat.expect("Write a note", then="")
    chat.expect("Approve? ", then="y")
    chat.expect("Written.")
    chat.expect(READY)
    chat.screen.write(b"\x1b[200~one\ntwo\x1b[201~\r")
    chat.expect("Two lines.")
    chat.expect(READY)
    chat.screen.write(CTRL_D)
    assert chat.process.wait(120) == 0 == chat.exit_code()
    assert (project.dir / "note.txt").read_text() == "hi"
    assert "one\ntwo" in model.requests[-1].text and "Written." in model.requests[-1].text


def test_an_interrupt_cancels_the_run_and_the_chat_goes_on(project, model):
    never = threading.Event()
    model.on("plan", Reply([never]))
    chat = Terminal(project, "chat", env=XTERM)
    chat.expect(READY, then="Think for ever")
    chat.expect("Planning...")
    chat.process.send_signal(signal.SIGINT)
    chat.expect("cancelled")
    never.set()
    model.on("plan", direct("Still here."))
    chat.expect(READY, then="Are you there?")
    chat.expect("Still here.")
    chat.expect(READY)
    chat.screen.write(CTRL_D)
    assert chat.process.wait(120) == 0 == chat.exit_code()
