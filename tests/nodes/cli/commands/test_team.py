import json
import signal
import subprocess
import sys
import zipfile

from switchboard.nodes.dataflow.wiring import Dataflow
from tests.project import SWITCHBOARD, TOY, eventually

OWN_PACKAGE = """
import sys
import only_here
from switchboard import Agent

agent = Agent("own", "Has its own packages.")

@agent.action
def where() -> list[str]:
    return [only_here.WORD, sys.prefix]

agent.serve()
"""


def test_init_keeps_what_is_there(project):
    project.write("config.toml", "# mine")
    assert project.cli("init").returncode == 0
    assert (project.dir / "config.toml").read_text() == "# mine"
    assert "shell" in Dataflow((project.dir / "dataflow.yml").read_text()).agents()


def test_an_agent_that_is_run_as_a_script_says_how_to_start_it(project):
    project.cli("new", "greeter")
    done = subprocess.run([sys.executable, project.dir / "agents/greeter.py"], capture_output=True, text=True)
    assert done.returncode == 1 and "switchboard add" in done.stderr and "Traceback" not in done.stderr


def test_a_folder_of_yaml_agents_and_a_ready_made_one_are_wired(project):
    project.cli("new", "editor", "--yaml")
    project.write("agents/base.yaml", "temperature: 0")
    project.write("agents/echo.yml", "name: echo\ndriver: dora\ndriver_config: {path: dora-echo}")
    assert project.cli("add", "agents", "codex").returncode == 0
    dataflow = Dataflow.of(project.dir)
    dataflow.check()
    assert dataflow.nodes["editor"]["args"] == "yaml agents/editor.yaml"
    assert {"echo", "echo-node", "codex"} <= dataflow.nodes.keys() and "base" not in dataflow.nodes
    assert project.cli("remove", "echo").returncode == 0
    assert "echo" not in Dataflow.of(project.dir).text


def test_the_team_changes_live_without_losing_a_run_or_repeating_a_step(project):
    project.up(files=[TOY], observers=False)
    steps = [
        {"id": "a", "agent": "toy", "input": {"op": "append", "path": "ledger", "line": "a"}},
        {"id": "hold", "agent": "toy", "input": {"op": "hold", "path": "go"}, "after": "a"},
        {
            "id": "b",
            "agent": "toy",
            "input": {"op": "append", "path": "ledger", "line": "b"},
            "after": "hold",
        },
    ]
    id = project.run(steps, wait=0)["id"]
    eventually(lambda: project.http.get(f"/api/runs/{id}").json()["steps"][1]["status"] == "running")
    project.cli("new", "greeter")
    (project.dir / "agents").rename(project.dir / "my 团队")
    adding = project.spawn("add", "my 团队/greeter.py")
    assert "Waiting for running steps" in adding.stderr.readline()
    project.write("go", "")
    assert adding.wait() == 0
    run = project.settle(id)
    assert (run["status"], [step["attempts"] for step in run["steps"]]) == ("succeeded", [1, 1, 1])
    assert (project.dir / "ledger").read_text() == "a\nb\n"
    assert project.run([{"agent": "greeter", "input": {"name": "Ada"}}])["answer"] == "Hello, Ada!"

    assert project.cli("remove", "toy").returncode == 0
    assert [agent["id"] for agent in project.http.get("/api/agents").json()] == ["greeter"]


def test_a_pause_ends_with_the_command_that_holds_it_and_a_users_does_not(project):
    project.up(files=[TOY], observers=False)
    project.write("p.yaml", "steps: [{agent: toy, input: {op: echo, value: done}}]")
    project.run([{"agent": "toy", "input": {"op": "hold", "path": "go"}}], wait=0)
    for number in (signal.SIGHUP, signal.SIGKILL):
        adding = project.spawn("add", TOY, "--id", number.name)
        assert "Waiting for running steps" in adding.stderr.readline()
        held = project.spawn("run", "p.yaml")
        eventually(lambda held=held: "until `switchboard add`" in held.stderr.readline())
        adding.send_signal(number)
        assert held.communicate()[0] == "done"

    project.write("go", "")
    assert project.http.post("/api/pause").json()["paused"]
    assert project.cli("remove", "SIGHUP", "SIGKILL").returncode == 0
    held = project.spawn("run", "p.yaml")
    eventually(lambda: "until `POST /api/resume`" in held.stderr.readline())
    assert not project.http.post("/api/resume").json()["paused"]
    assert held.communicate()[0] == "done"


def test_an_agent_has_its_own_environment_which_a_start_rebuilds(project):
    with zipfile.ZipFile(project.dir / "only_here-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("only_here.py", "WORD = 'found'")
        wheel.writestr(
            "only_here-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: only-here\nVersion: 1\n"
        )
        wheel.writestr("only_here-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("only_here-1.dist-info/RECORD", "")
    project.wire(observers=False).write("own.py", OWN_PACKAGE)
    assert project.cli("add", "own.py", "--with", "./only_here-1-py3-none-any.whl").returncode == 0
    (project.dir / ".switchboard").rename(project.dir / "as-in-a-fresh-clone")
    done = project.cli("run", project.write("p.yaml", "steps: [{agent: own}]"))
    assert json.loads(done.stdout) == ["found", str(project.dir / ".switchboard/venvs/own")]


def test_doctor_prints_missing_lines_and_tries_the_model(project, model):
    file = project.wire(["shell"], model=model).dir / "dataflow.yml"
    file.write_text(file.read_text().replace("      register_shell: shell/register_shell\n", ""))
    project.write("config.toml", "[lmm]\n")
    model.key = "another"
    done = project.cli("doctor")
    assert done.returncode == 1
    for text in ("register_shell: shell/register_shell", "FAIL  model", "Did you mean 'llm'?"):
        assert text in done.stdout


def test_from_a_subfolder_the_team_is_the_projects_and_init_starts_another(project):
    folder = project.wire(observers=False).write("sub/needs.txt", "").parent

    def cli(*args):
        return subprocess.check_output([SWITCHBOARD, *args], cwd=folder, env=project.env, text=True)

    assert cli("new", "greeter") == "Wrote ../agents/greeter.py\nWrote ../agents/test_greeter.py\n"
    cli("add", "../agents/greeter.py", "--requirements", "needs.txt")
    node = Dataflow.of(project.dir).nodes["greeter"]
    assert node["args"] == "agents/greeter.py" and node["build"].endswith("-r ./sub/needs.txt")
    cli("init")
    cli("remove", "shell")
    assert "shell" not in Dataflow.of(folder).nodes and "greeter" in Dataflow.of(project.dir).nodes
