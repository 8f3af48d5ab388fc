"""Model calls are kept, priced and held to a budget, in a real dataflow."""

import json
import threading
from pathlib import Path

import pytest

from tests.project import Project, eventually
from tests.scripted_model import Reply, ScriptedModel, plan, step

PRICED = "[llm]\nretries = 0\nprices = {input = 1000, output = 1000}\n"
DOLLARS_A_TOKEN = 0.001
SECRET = "made-up-key-4f1c9a7e"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("spending")) as project:
        project.model = model
        project.write(".env", f"SHOP_TOKEN={SECRET}\n")
        yield project.up([], [Path(__file__).with_name("talker.py")], model=model)


@pytest.fixture
def flow(running):
    running.model.reset()
    running.model.on("agent", "Fine.")
    running.write("config.toml", PRICED)
    return running


def talk(**input):
    return {"id": "talk", "agent": "talker", "input": input}


def calls_of(flow, run):
    return flow.http.get(f"/api/runs/{run['id']}/calls").raise_for_status().json()


def assert_adds_up(flow, run):
    calls = calls_of(flow, run)
    [summary] = flow.http.get("/api/runs", params={"q": run["id"]}).json()
    assert run["tokens"] == summary["tokens"] == sum(call["tokens"] for call in calls)
    assert run["cost"] == summary["cost"] == pytest.approx(run["tokens"] * DOLLARS_A_TOKEN)


def test_the_routers_and_the_agents_calls_are_kept_as_they_were_sent(flow):
    flow.model.on("plan", plan(step("talker", text="Hi", turns=2))).on("answer", "Done.")
    run = flow.run("Have a talk")
    calls = calls_of(flow, run)
    assert [(call["phase"], call["messages"]) for call in calls] == [
        (request.phase, request.messages) for request in flow.model.requests
    ]
    assert [call["step"] for call in calls] == [None, *[run["steps"][0]["id"]] * 2, None]
    assert {call["model"] for call in calls} == {"scripted"}
    assert calls[-1]["reply"] == "Done."
    assert run["tokens"] == flow.model.prompt_tokens + flow.model.completion_tokens
    assert run["steps"][0]["usage"]["calls"] == 2
    assert_adds_up(flow, run)


def test_the_command_line_shows_calls_and_cost(flow):
    flow.write("talk.yaml", json.dumps({"steps": [talk(turns=2)]}))
    done = flow.cli("run", "talk.yaml", "--json")
    run = json.loads(done.stdout)
    cost = f"${run['cost']:.4f}"
    assert f"tokens, {cost}." in done.stderr
    assert cost in flow.cli("runs", run["id"]).stdout
    assert json.loads(flow.cli("show", run["id"], "--calls", "--json").stdout) == calls_of(flow, run)
    shown = flow.cli("show", run["id"], "--calls").stdout
    assert "Call 2 (step talk, agent): scripted" in shown
    assert "(2 messages as in call 1)" in shown
    assert shown.count("Be brief.") == 1


def test_a_failed_call_is_kept_with_its_secrets_hidden(flow):
    flow.model.queue(f"I know {SECRET}", Reply(f"No such {SECRET}", status=403))
    run = flow.run([talk(text=f"Use {SECRET}", turns=2)])
    first, second = calls_of(flow, run)
    assert first["reply"] == "I know [redacted:SHOP_TOKEN]"
    assert "No such [redacted:SHOP_TOKEN]" in second["error"]
    assert not any(SECRET.encode() in file.read_bytes() for file in flow.dir.glob(".switchboard/journal.db*"))
    assert_adds_up(flow, run)


@pytest.mark.parametrize("phase", ["answer", "agent"])
def test_a_cancelled_call_is_kept_and_counted(flow, phase):
    flow.model.on("plan", plan(step("talker")))
    flow.model.on(phase, Reply(["Well begun, and half done. " * 9, threading.Event()]))
    run = flow.run("Have a talk" if phase == "answer" else [talk()], wait=0)
    eventually(lambda: flow.model.calls(phase))
    run = flow.http.post(f"/api/runs/{run['id']}/cancel?wait=60").json()
    last = calls_of(flow, run)[-1]
    assert (run["status"], last["phase"], bool(last["error"])) == ("cancelled", phase, True)
    assert flow.events(run["id"])[-1]["status"] == "finished"
    assert_adds_up(flow, run)


@pytest.mark.parametrize(("node", "kept"), [("router", 4), ("talker", 6)])
def test_a_kill_loses_no_finished_call_and_counts_none_twice(flow, node, kept):
    gate = threading.Event()
    flow.model.queue("One.", "Two.", Reply([gate, "Three."]))
    run = flow.run([talk(turns=4)], wait=0)
    eventually(lambda: len(calls_of(flow, run)) == 2 and len(flow.model.requests) == 3)
    flow.kill(node)
    gate.set()
    run = flow.settle(run["id"])
    assert (run["status"], run["usage"]["calls"], len(calls_of(flow, run))) == ("succeeded", kept, kept)
    assert calls_of(flow, run)[-1]["messages"] == flow.model.requests[-1].messages
    assert_adds_up(flow, run)


@pytest.mark.parametrize(("option", "limit"), [("cost", 0.001), ("tokens", 1), ("seconds", 0.2)])
def test_a_budget_stops_a_step_that_is_still_making_calls(flow, option, limit):
    flow.model.on("agent", "One.", Reply([threading.Event()]))
    flow.write("talk.yaml", json.dumps({"steps": [talk(turns=50)]}))
    done = flow.cli("run", "talk.yaml", f"--max-{option}", limit)
    assert done.returncode == 1
    assert f"max_{option} is" in done.stderr


def test_a_budget_holds_back_items_that_are_already_queued(flow):
    run = flow.run([talk() | {"for_each": list(range(100))}], max_tokens=1)
    assert "max_tokens is 1" in run["error"]
    assert len(flow.model.requests) <= 2


def test_a_last_call_that_passes_the_budget_keeps_its_answer(flow):
    assert flow.run([talk()], max_tokens=1)["answer"] == "Fine."


def test_an_unknown_price_is_never_shown_as_free(flow):
    flow.write("config.toml", "")
    flow.write("talk.yaml", json.dumps({"steps": [talk(turns=2)]}))
    done = flow.cli("run", "talk.yaml", "--max-cost", 1, "--json")
    run = json.loads(done.stdout)
    assert [run["cost"], *(call["cost"] for call in calls_of(flow, run))] == [None] * 3
    assert done.stderr.count("Warning: max_cost cannot be enforced: the price of scripted is unknown") == 1
    assert "tokens, cost unknown" in done.stderr
    assert "unknown" in flow.cli("runs", run["id"]).stdout


def test_tokens_that_an_agent_counts_itself_have_an_unknown_price(flow):
    run = flow.run([talk(own_tokens=1000)])
    [call] = calls_of(flow, run)
    assert (run["tokens"], run["cost"], run["usage"]["cost"]) == (call["tokens"] + 1000, None, call["cost"])
