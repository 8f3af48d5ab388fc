"""YAML agents on a real dataflow."""

import pytest

from switchboard.common import limits
from tests.project import ROOT, Project, eventually
from tests.scripted_model import Reply, ScriptedModel, direct, tool_call

TOOLS = ROOT / ".tools"
FILESYSTEM = TOOLS / "mcp" / "node_modules" / ".bin" / "mcp-server-filesystem"
pytestmark = pytest.mark.skipif(not FILESYSTEM.exists(), reason="run .ci/install-test-tools")

FILES = {
    "ann.yaml": f"""
name: ann
alias: 安
system_prompt: You are Ann.
concurrency: 1
can_delegate: [bob]
driver_config: {{max_turns: 3}}
skills:
  - {{name: count, command: "printf %s {{{{text}}}} | wc -c", risk: read}}
  - {{name: note, command: "echo {{{{text}}}} >> notes.txt"}}
  - {{function: "tools.py:double", risk: read}}
  - {{name: peek, tool: read_text_file, mcp: {{command: ['{FILESYSTEM}', shared]}}}}
""",
    "bob.yaml": "name: bob\nsystem_prompt: You are Bob.\nconcurrency: 1\ncan_delegate: true\nmodel: big",
    "my files.yaml": f"name: files\ndriver: mcp\ndriver_config: {{command: ['{FILESYSTEM}', shared]}}",
    "echo.yaml": f"""
name: echo
driver: dora
driver_config: {{path: '{TOOLS}/python/bin/dora-echo', env: {{PYTHONPATH: '{TOOLS}/python'}}}}
""",
    "crash.yaml": "name: crash\ndriver: dora\ndriver_config: {path: crash.py}",
    "dead.yaml": "name: dead\ndriver: mcp\ndriver_config: {command: \"sh -c 'echo no licence >&2'\"}",
    "broken.yaml": "name: broken\nrole: Nothing.\ndrivr: mock",
}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("team")) as project:
        project.write("shared/a.txt", "苹果")
        project.write("agents/crash.py", "import not_installed")
        project.write("agents/tools.py", 'def double(n: int) -> int:\n    """Twice n."""\n    return 2 * n')
        files = [project.write(f"agents/{name}", text) for name, text in FILES.items()]
        yield project.up(files=files, model=model, observers=False), model


@pytest.fixture
def team(started):
    return started[0]


@pytest.fixture
def model(started):
    started[1].reset()
    return started[1]


def ask(team, agent, prompt="Go.", **body):
    return team.run([{"id": "job", "agent": agent, "prompt": prompt}], **body)


def agents(team):
    return {agent["id"]: agent for agent in team.http.get("/api/agents").json()}


def results(request):
    return " | ".join(message["content"].strip() for message in request.messages if message["role"] == "tool")


def test_the_reference_filesystem_server_is_an_agent(team):
    risks = {action["name"]: action["risk"] for action in agents(team)["files"]["actions"]}
    assert (risks["read_text_file"], risks["write_file"]) == ("read", "write")
    path = str(team.dir / "shared" / "b.txt")
    run = team.run(
        [
            {"id": "put", "agent": "files", "input": {"op": "write_file", "path": path, "content": "梨"}},
            {"id": "get", "agent": "files", "input": {"op": "read_text_file", "path": path}, "after": "put"},
        ]
    )
    assert run["answer"] == "梨"
    run = team.run([{"agent": "files", "input": {"op": "read_text_file", "path": f"{path}.gone"}}])
    assert run["status"] == "failed" and "no such file" in run["error"]


def test_the_published_echo_node_is_an_agent(team):
    values = ["你好", [1, 2, 3], {"a": 1}, "x" * 100_000]
    run = team.run([{"agent": "echo", "for_each": values, "input": {"data": "{{item}}"}}])
    assert run["answer"] == values
    assert ask(team, "echo", "plain")["answer"] == "plain"


def test_each_kind_of_skill_really_runs_as_a_child_step(team, model):
    path = str(team.dir / "shared" / "a.txt")
    calls = [("count", {"text": "'; touch x; '"}), ("double", {"n": 21}), ("peek", {"path": path})]
    model.on("agent", Reply(tool_calls=calls), results)
    run = ask(team, "安")
    assert run["answer"] == "13 | 42 | 苹果"
    assert [step["input"]["op"] for step in run["steps"] if step["parent"] == "job"] == [
        "count",
        "double",
        "peek",
    ]
    assert sorted(model.requests[0].tools) == ["bob", "count", "double", "note", "peek"]
    assert run["usage"]["calls"] == 2 and not (team.dir / "x").exists()


def test_a_skill_of_unknown_risk_waits_and_a_rejection_reaches_the_model(team, model):
    model.on("agent", tool_call("note", text="no"), tool_call("note", text="yes", op="count"), results)
    run = ask(team, "ann")
    assert run["status"] == "waiting" and run["steps"][1]["input"] == {"op": "note", "text": "no"}
    team.http.post(f"/api/runs/{run['id']}/reject?wait=60", json={"reason": "Too blunt."})
    run = team.http.post(f"/api/runs/{run['id']}/approve?wait=60", json={}).json()
    assert run["status"] == "succeeded" and "Too blunt." in run["answer"]
    assert (team.dir / "notes.txt").read_text() == "yes\n"


def test_a_models_bad_calls_are_explained_to_it(team, model):
    model.on("agent", Reply(tool_calls=[("cuont", {}), ("double", "{oops"), ("double", {"n": "x"})]), results)
    unknown, malformed, mistyped = ask(team, "ann")["answer"].split(" | ")
    assert "Did you mean 'count'" in unknown and "JSON object" in malformed and "integer" in mistyped


def test_a_model_that_only_claims_a_call_shows_no_step_for_it(team, model):
    model.on("agent", "I called note, and it worked.")
    assert [step["id"] for step in ask(team, "ann")["steps"]] == ["job"]


def test_a_model_that_loops_is_stopped_at_the_limit(team, model):
    model.on("agent", tool_call("double", n=1))
    run = ask(team, "ann")
    assert run["status"] == "failed" and "limit of 3 turns" in run["error"] and len(model.requests) == 3


def test_two_agents_with_one_slot_each_delegate_to_each_other_down_to_the_limit(team, model):
    def pass_it_on(request):
        if request.messages[-1]["role"] == "tool":
            return request.last
        return tool_call("bob" if "Ann" in request.messages[0]["content"] else "ann", task="Your turn.")

    model.on("agent", pass_it_on)
    run = ask(team, "ann")
    assert run["status"] == "succeeded" and f"limit of {limits.CALL_DEPTH}" in run["answer"]
    assert [step["agent"] for step in run["steps"]] == (["ann", "bob"] * 9)[: limits.CALL_DEPTH + 1]
    assert [request.body["model"] for request in model.requests[:2]] == ["scripted", "big"]


@pytest.mark.parametrize("marker", ["[WAIT_HUMAN]", "[需要确认]"])
def test_a_marker_pauses_for_a_person(team, model, marker):
    model.on("agent", f"{marker} Which colour?", lambda request: f"{request.last} it is.")
    run = ask(team, "ann")
    assert run["steps"][0]["wait"]["message"] == "Which colour?"
    run = team.http.post(f"/api/runs/{run['id']}/reply?wait=60", json={"text": "Blue"}).json()
    assert run["answer"] == "Blue it is."


def test_each_broken_agent_is_named_and_left_out_of_plans(team, model):
    assert "exited with code 1" in eventually(lambda: agents(team)["crash"]["error"])
    errors = {name: agent["error"] for name, agent in agents(team).items() if agent["error"]}
    assert errors.keys() == {"crash", "dead", "broken"}
    assert "dead.yaml" in errors["dead"] and "no licence" in errors["dead"]
    assert "broken.yaml:3" in errors["broken"] and "Did you mean 'driver'" in errors["broken"]
    model.on("plan", direct("Hello."))
    team.run("Say hello")
    assert "read_text_file" in model.requests[0].text and "broken" not in model.requests[0].text


def test_a_mended_file_takes_effect_without_a_restart(team):
    team.write("agents/broken.yaml", "name: broken\ndriver: mock\ndriver_config: {reply: 'Got {{task}}'}")
    eventually(lambda: not agents(team)["broken"]["error"])
    assert ask(team, "broken", "it")["answer"] == "Got it"


def test_feedback_is_in_that_agents_prompt_after_a_restart(team, model):
    model.on("agent", "A long reply.")
    assert team.cli("feedback", ask(team, "bob")["id"], "Keep it under ten words").returncode == 0
    team.restart()
    ask(team, "bob")
    ask(team, "ann")
    assert ["under ten words" in request.text for request in model.requests] == [False, True, False]
