"""The commands that run things, on one shared dataflow."""

import json
import os
import pty
import re
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest

from tests.project import SWITCHBOARD, TOY, Project, eventually
from tests.scripted_model import Reply, ScriptedModel, plan, step
from tests.terminal import Terminal, read_until


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("work")) as project:
        yield project.up(["shell", "file_op"], [TOY], model=model, observers=False), model


@pytest.fixture
def project(shared):
    return shared[0]


@pytest.fixture
def model(shared):
    shared[1].reset()
    return shared[1]


def pipeline(project, *steps, **fields):
    return project.write("p.yaml", json.dumps({"steps": steps, **fields}, ensure_ascii=False)).name


def toy(id, op, **input):
    return {"id": id, "agent": "toy", "input": {"op": op, **input}}


def run_id(output):
    return re.search(r"Run (\S+)", output)[1]


def test_the_answer_goes_to_stdout_and_progress_to_stderr_in_any_locale(project):
    file = pipeline(project, {"id": "hi", "run": "echo {{params.name}}"}, params={"name": None})
    done = project.cli("run", file, "--set", "name=世界=é", env={"LC_ALL": "C"})
    assert (done.returncode, done.stdout) == (0, "世界=é\n")
    assert "hi | 世界=é" in done.stderr and "hi completed" in done.stderr


def test_running_a_file_imports_nothing_heavy(project):
    done = project.cli("run", pipeline(project, toy("a", "echo")), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert done.returncode == 0 and "click" in imported
    assert not imported & {"pydantic", "pyarrow", "openai", "yaml", "httpx", "psutil", "asyncio"}


def test_a_bad_file_is_refused_with_its_line(project):
    project.write("bad.yaml", "steps:\n  - id: a\n    agent: shel\n")
    done = project.cli("run", "bad.yaml")
    assert done.returncode == 2 and "bad.yaml:3" in done.stderr and "'shell'" in done.stderr


def test_a_dry_run_shows_the_steps_and_runs_none(project):
    file = pipeline(project, {"id": "a", "run": "touch dry"}, {"id": "b", "run": "true", "after": ["a"]})
    assert re.search(r"b +shell +execute +a ", project.cli("run", file, "--dry-run").stdout)
    assert "-->" in project.cli("run", file, "--dry-run", "--mermaid").stdout
    assert not (project.dir / "dry").exists()


def test_a_failed_run_exits_1_with_a_hint_and_retry_goes_on_from_an_edited_file(project):
    first = toy("first", "append", path="retried", line="once")
    done = project.cli(
        "run", pipeline(project, first, {"id": "b", "run": "exit 7", "after": "first"}), "--json"
    )
    run = json.loads(done.stdout)
    assert (done.returncode, run["status"]) == (1, "failed")
    assert run["hint"] and run["hint"] in done.stderr
    file = pipeline(project, first, {"id": "b", "run": "echo mended", "after": "first"})
    done = project.cli("retry", run["id"], "--file", file)
    assert (done.returncode, done.stdout) == (0, "mended\n")
    assert (project.dir / "retried").read_text() == "once\n"


def test_retry_runs_every_item_of_an_edited_step_and_says_how_to_set_a_parameter(project):
    each = {"for_each": ["a", "b"], "run": "echo old > item-{{item}}; test {{item}} = a"}
    run = project.run([each])["id"]
    file = pipeline(project, each | {"run": "echo {{params.v}} > item-{{item}}"}, params={"v": None})
    assert "'v' needs a value. Add --set v=VALUE." in project.cli("retry", run, "--file", file).stderr
    assert project.cli("retry", run, "--file", file, "--set", "v=new").returncode == 0
    assert [(project.dir / f"item-{item}").read_text() for item in "ab"] == ["new\n", "new\n"]


def test_without_a_terminal_a_waiting_run_exits_3_and_commands_answer_it(project):
    steps = [toy(id, "echo", value=id) | {"approve": True} for id in "abc"]
    done = project.cli("run", pipeline(project, *steps, {"id": "d", "question": "Which colour?"}))
    id = run_id(done.stderr)
    assert done.returncode == 3 and f"switchboard approve {id} a" in done.stderr
    assert (
        project.cli("approve", id[:-1], "a", "--input", '{"op": "echo", "value": "edited"}').returncode == 3
    )
    assert project.cli("approve", id).returncode == 3
    done = project.cli("reply", id, "blue", "--json")
    assert [step["result"] for step in json.loads(done.stdout)["steps"]] == ["edited", "b", "c", "blue"]
    assert project.cli("approve", id).returncode == 2


def test_a_rejection_gives_its_reason(project):
    id = project.run([toy("a", "echo") | {"approve": True}])["id"]
    done = project.cli("reject", id, "--reason", "not today")
    assert done.returncode == 1 and "not today" in done.stderr


def test_a_prompt_shows_the_diff_while_other_branches_go_on(project):
    project.write("note.txt", "old\n")
    write = {"op": "write", "path": "note.txt", "content": "{{step:text.result}}"}
    file = pipeline(
        project,
        toy("text", "echo", value="new\x1b[2J\n"),
        toy("slow", "hold", path="prompted"),
        {"id": "other", "run": "touch other", "after": "slow"},
        {"id": "save", "agent": "file_op", "input": write, "approve": True},
    )
    terminal = Terminal(project, "run", file)
    shown = terminal.expect("for this run: ")
    assert "-old" in shown and r"+new\x1b[2J" in shown and "\x1b" not in shown
    project.write("prompted", "")
    eventually((project.dir / "other").exists)
    assert (project.dir / "note.txt").read_text() == "old\n"
    terminal.expect("", then="y")
    terminal.expect("succeeded")
    assert terminal.exit_code() == 0 and (project.dir / "note.txt").read_text() == "new\x1b[2J\n"


def test_waiting_steps_are_shown_together_and_can_be_answered_one_by_one(project):
    steps = [toy(id, "echo", value="before") | {"approve": True, "continue_on_failure": True} for id in "ab"]
    editor = project.write("editor.sh", 'echo "{op: echo, value: after}" > "$1"')
    terminal = Terminal(project, "run", pipeline(project, *steps), env={"VISUAL": f"sh '{editor}'"})
    id = run_id(terminal.expect("[o]ne by one: ", then="o"))
    terminal.expect("for this run: ", then="e")
    terminal.expect("for this run: ", then="n")
    terminal.expect("Reason (optional): ", then="too risky")
    a, b = eventually(lambda: (run := project.settle(id))["ended"] and run["steps"])
    assert a["result"] == "after" and "too risky" in b["error"]
    terminal.expect(f"Run {id}")
    terminal.exit_code()


def test_a_prompt_asks_again_with_the_new_diff_if_the_file_has_changed(project):
    file = project.write("raced.txt", "old\n")
    write = {"op": "write", "path": "raced.txt", "content": "new\n"}
    terminal = Terminal(
        project, "run", pipeline(project, {"agent": "file_op", "input": write, "approve": True})
    )
    terminal.expect("for this run: ")
    file.write_text("old\nadded\n")
    terminal.expect("", then="y")
    shown = terminal.expect("for this run: ")
    assert "Not approved" in shown and shown.count("-added") == 1 and file.read_text() == "old\nadded\n"
    terminal.expect("", then="y")
    assert terminal.exit_code() == 0 and file.read_text() == "new\n"


def test_a_prompt_goes_away_when_it_is_answered_elsewhere(project):
    terminal = Terminal(project, "run", pipeline(project, toy("a", "echo", value="\x07") | {"approve": True}))
    project.http.post(f"/api/runs/{run_id(terminal.expect('for this run: '))}/approve", json={})
    assert "\\x07\r\n" in terminal.expect("succeeded")
    assert terminal.exit_code() == 0


def test_the_answer_streams_and_a_follow_up_continues_the_run(project, model):
    gate = threading.Event()
    model.on("plan", plan(step("toy.echo", value={"a": 1}), step("toy.echo", value={"b": 2})))
    model.on("answer", Reply(["The first half, ", gate, "and the second."]))
    ours, theirs = pty.openpty()
    process = project.spawn("ask", "Echo two things", stdout=theirs)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        assert read_until(screen, "half,") == "The first half,"
        gate.set()
        assert read_until(screen, "\n") == " and the second.\r\n"
        _, progress = process.communicate()
    assert process.returncode == 0
    done = project.cli("ask", "-", "--continue", run_id(progress), "--json", input="Again")
    assert json.loads(done.stdout).items() >= {"follows": run_id(progress), "query": "Again"}.items()


def test_a_plan_is_a_file_that_runs_and_so_is_a_finished_run(project, model):
    model.on("plan", plan(step("file_op.write", path="planned.txt", content="hi")))
    assert project.cli("plan", "Write hi to planned.txt", "-o", "plan.yaml").returncode == 0
    assert not (project.dir / "planned.txt").exists()
    done = project.cli("run", "plan.yaml")
    assert (project.dir / "planned.txt").read_text() == "hi"
    assert "planned.txt" in project.cli("show", run_id(done.stderr), "--pipeline").stdout


def test_a_planned_write_needs_approval_or_allow(project, model):
    model.on("plan", plan(step("file_op.write", path="asked.txt", content="hi"))).on("answer", "Done.")
    assert project.cli("ask", "Write hi to asked.txt").returncode == 3
    assert not (project.dir / "asked.txt").exists()
    assert project.cli("ask", "Write hi to asked.txt", "--allow", "write,execute").returncode == 0
    assert (project.dir / "asked.txt").exists()


def test_ctrl_c_and_cancel_stop_a_run(project):
    process = project.spawn("run", pipeline(project, toy("a", "hold", path="never")))
    id = run_id(read_until(process.stderr, "a started"))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1 and project.settle(id)["status"] == "cancelled"
    id = project.run([toy("a", "hold", path="never")], wait=0)["id"]
    assert json.loads(project.cli("cancel", id, "--json").stdout)["status"] == "cancelled"


def test_ctrl_c_stays_for_the_cleanup_and_another_stops_it(project):
    steps = [toy("a", "hold", path="never"), toy("tidy", "hold", path="never") | {"always": True}]
    process = project.spawn("run", pipeline(project, *steps))
    id = run_id(read_until(process.stderr, "a started"))
    process.send_signal(signal.SIGINT)
    read_until(process.stderr, "Cleaning up")
    eventually(lambda: project.http.get(f"/api/runs/{id}").json()["steps"][1]["status"] == "running")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1 and "clean-up was stopped" in project.settle(id)["error"]


def test_a_sub_pipeline_is_beside_its_file_whatever_the_workspace_and_the_date_is_the_callers(project):
    project.write("lib/main.yaml", "steps: [{pipeline: part.yaml}]")
    project.write("lib/part.yaml", "steps: [{run: 'test {{run.date}} = $(date +%F) && ls'}]")
    project.write("elsewhere/only.txt", "")
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):  # these never share a day
        done = project.cli("run", "lib/main.yaml", "--workspace", "elsewhere", env={"TZ": zone})
        assert done.stdout == "only.txt\n", done.stderr


def test_retry_with_fork_follows_the_new_run(project):
    first = project.run([toy("a", "echo", value="one")])
    done = project.cli(
        "retry", first["id"], "--fork", "--step", "a", "--input", '{"op": "echo", "value": "two"}'
    )
    assert done.stdout == "two" and f"a fork of {first['id']}" in done.stderr and "a completed" in done.stderr
    assert project.settle(first["id"])["answer"] == "one"
    assert f"as a fork of {first['id']}" in project.cli("show", run_id(done.stderr).rstrip(",")).stdout


def test_preferences_are_added_listed_and_forgotten(project):
    assert "Be brief" in project.cli("preferences", "add", "router", "Be brief").stdout
    id = project.run([toy("a", "echo")])["id"]
    found = json.loads(project.cli("feedback", id, "Use metres", "--agent", "toy", "--json").stdout)
    assert {"Use metres"} <= {each["text"] for each in found}
    for each in json.loads(project.cli("preferences", "--json").stdout):
        project.cli("preferences", "forget", each["id"])
    assert json.loads(project.cli("preferences", "--json").stdout) == []


def test_progress_carries_on_after_the_client_and_the_router_restart(project):
    file = pipeline(
        project, toy("a", "hold", path="restarted"), toy("b", "echo", value="end") | {"after": "a"}
    )
    process = project.spawn("run", file)
    progress = read_until(process.stderr, "a started")
    project.kill("client")
    project.kill("router")
    project.write("restarted", "")
    answer, rest = process.communicate()
    assert (process.returncode, answer) == (0, "end")
    assert [(progress + rest).count(line) for line in ("a started", "a completed", "b completed")] == [
        1,
        1,
        1,
    ]


def test_quiet_leaves_the_answer_and_whatever_needs_attention(project):
    done = project.cli("run", pipeline(project, {"run": "echo hi"}), "--quiet")
    assert (done.returncode, done.stdout, done.stderr) == (0, "hi\n", "")
    done = project.cli("-q", "run", pipeline(project, {"run": "echo broken >&2; exit 7"}))
    assert done.returncode == 1 and "broken" in done.stderr and "started" not in done.stderr
    done = project.cli("run", "-q", pipeline(project, {"question": "Which?"}))
    assert done.returncode == 3 and "switchboard reply" in done.stderr


def test_a_run_from_a_subfolder_belongs_to_the_project_and_works_in_the_subfolder(project):
    folder = project.write("deep/er/here.yaml", "steps: [{run: pwd}]").parent
    command = [SWITCHBOARD, "run", "here.yaml"]
    done = subprocess.run(command, cwd=folder, env=project.env, capture_output=True, text=True)
    assert done.stdout == f"{folder}\n" and run_id(done.stderr) in project.cli("runs").stdout
    assert not (folder / ".switchboard").exists()


@pytest.mark.parametrize("typed", ["True", "NULL", "no", "1.10", "007"])
def test_an_edit_keeps_the_spelling_of_text(project, typed):
    write = {"op": "write", "path": "typed.txt", "content": "before"}
    id = project.run([{"agent": "file_op", "input": write, "approve": True}])["id"]
    editor = project.write("editor.sh", f'echo "{{op: write, path: typed.txt, content: {typed}}}" > "$1"')
    assert project.cli("approve", id, "--edit", env={"VISUAL": f"sh '{editor}'"}).returncode == 0
    assert (project.dir / "typed.txt").read_text() == typed


def test_an_edit_changes_nothing_that_the_user_left_alone(project):
    value = [True, None, "true", "1.10", 1e-07, 10**20, "two\nlines"]
    id = project.run([toy("a", "echo", value=value) | {"approve": True}])["id"]
    assert json.loads(project.cli("approve", id, "--edit", env={"VISUAL": "true"}).stdout) == value


def test_show_has_the_diff_only_while_a_dataflow_runs(project, tmp_path):
    project.write("shown.txt", "old\n")
    write = {"op": "write", "path": "shown.txt", "content": "new\n"}
    id = project.run([{"agent": "file_op", "input": write, "approve": True}])["id"]
    assert "-old" in project.cli("show", id).stdout
    with Project(tmp_path) as stopped:
        source, copy = (each.dir / ".switchboard/journal.db" for each in (project, stopped))
        copy.parent.mkdir()
        with closing(sqlite3.connect(source)) as journal:
            journal.execute("VACUUM INTO ?", [str(copy)])
        shown = stopped.cli("show", id).stdout
    assert "path: shown.txt" in shown and "-old" not in shown and "cannot be shown" not in shown
