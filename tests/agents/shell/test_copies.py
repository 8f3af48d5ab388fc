"""A model's commands, on a real dataflow."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from tests.common.process.sandbox.scripts import random_script
from tests.project import ROOT, Project, eventually
from tests.scripted_model import ScriptedModel, plan, step, tool_call
from tests.trees import scramble, snapshot
from tests.website import Site

HELPER = "name: helper\nrole: Runs things.\ndriver: llm\ncan_delegate: [shell]\n"
RANDOM = "od -An -N8 -tx8 /dev/urandom"  # tells whether a command ran again


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("copies")) as project:
        project.write("helper.yml", HELPER)
        project.model = model
        yield project.up(["shell", "file_op"], ["helper.yml"], model, observers=False)


@pytest.fixture
def flow(world, tmp_path):
    world.model.reset()
    world.work = world.dir / tmp_path.name
    world.work.mkdir()
    return world


def run(flow, *commands, **fields):
    """As a model's steps, which do not wait for each other."""
    steps = [{"run": each} if isinstance(each, str) else each for each in commands]
    steps = [{"id": f"s{number}", "after": [], **each} for number, each in enumerate(steps)]
    return flow.run(steps, author="model", workspace=str(flow.work), **fields)


def ask(flow, *turns, **fields):
    flow.model.queue(*(plan(*turn) for turn in turns), "Done.")
    return flow.run("Do it", workspace=str(flow.work), **fields)


def answer(flow, run, verb="approve", **body):
    eventually(lambda: flow.http.post(f"/api/runs/{run['id']}/{verb}", json=body).is_success)
    return flow.settle(run["id"])


def diff(flow, run):
    [id] = [each["id"] for each in run["steps"] if each["wait"]]
    return flow.http.get(f"/api/runs/{run['id']}/steps/{id}/diff").raise_for_status().json()["diff"]


def shell(command, **fields):
    return step("shell", command=command, **fields)


@pytest.fixture
def repository(flow):
    """An example of ours under git, with a bug in it."""
    shutil.copytree(ROOT / "examples/local-ci", flow.work, dirs_exist_ok=True)
    source = flow.work / "src/wordfreq/__init__.py"
    source.write_text(source.read_text().replace(".casefold()", ".upper()"))
    commit = "git init -q && git add . && git -c user.name=A -c user.email=a@b commit -qm First"
    subprocess.run(commit, shell=True, cwd=flow.work, check=True)
    test = shell("PYTHONPATH=src PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q")
    look = shell("git status --short; git diff; ls -R; cat src/*/*.py")
    fix = shell("sed -i s/upper/casefold/ src/wordfreq/__init__.py")
    return [test], [look], [fix, test]


def test_fixing_a_bug_takes_one_approval_of_the_diff(flow, repository):
    before = snapshot(flow.work)
    waiting = ask(flow, *repository, path=f"{ROOT}/.venv/bin:{os.defpath}")
    assert [each["status"] for each in waiting["steps"]] == ["failed", "succeeded", "waiting", "pending"]
    assert ".casefold()" in diff(flow, waiting) and snapshot(flow.work) == before
    done = answer(flow, waiting)
    assert (done["status"], [each["risk"] for each in done["steps"]]) == (
        "succeeded",
        ["read"] * 2 + ["write", "read"],
    )
    assert [path for path, entry in snapshot(flow.work).items() if before.get(path) != entry] == [
        "src/wordfreq/__init__.py"
    ]


def test_a_command_that_names_a_hidden_file_is_told_that_it_is_there(flow):
    (flow.work / ".env").write_text("A=1")
    removed, other, read = run(flow, "rm -f .env", "ls", "cat ./.env")["steps"]
    assert "has .env, hidden" in removed["result"]["stderr"] and "has .env, hidden" in read["error"]
    assert other["result"]["stderr"] == ""


def test_leave_to_write_needs_no_approval_and_undo_restores_the_tree(flow, repository):
    before = snapshot(flow.work)
    done = ask(flow, *repository, path=f"{ROOT}/.venv/bin:{os.defpath}", allow=["write"])
    assert done["status"] == "succeeded" and "passed" in done["steps"][-1]["result"]["stdout"]
    assert snapshot(flow.work) != before
    assert flow.cli("undo", done["id"]).returncode == 0 and snapshot(flow.work) == before


def test_undo_names_a_write_that_stays_in_a_files_other_hard_links(flow):
    (flow.work / "a").write_text("old")
    (flow.work / "b").hardlink_to(flow.work / "a")
    steps = [step("file_op.write", path="a", content="new"), shell("rm a")]
    said = flow.cli("undo", ask(flow, steps, allow=["write"])["id"]).stdout
    assert "(file_op) cannot be undone. It wrote to a and its hard links" in said
    assert [(flow.work / name).read_text() for name in "ab"] == ["old", "new"]


def test_the_model_is_told_how_to_move_a_folder_even_if_the_command_goes_on(flow):
    script = "git init -q; mkdir old; echo 1 > old/a; git add ."
    subprocess.run(["bash", "-ec", script], cwd=flow.work, check=True)
    rename = """node -e 'fs.renameSync("old", "new")'"""
    git, node, going_on = run(flow, "git mv old new", rename, "git mv old new; ls")["steps"]
    for told in (git["error"].splitlines()[0], node["error"].splitlines()[0], going_on["result"]["stderr"]):
        assert "`mv OLD NEW && git add -A OLD NEW`" in told
    moved = answer(flow, run(flow, "mv old new && git add -A old new && git ls-files"))
    assert moved["answer"]["stdout"] == "new/a\n" and (flow.work / "new/a").exists()


@pytest.mark.parametrize("seed", range(6))
def test_random_changes_give_the_tree_that_they_give_directly_and_undo_the_first(flow, tmp_path, seed):
    dice = random.Random(seed)
    scramble(flow.work, dice, 25)
    subprocess.run(["bash", "-c", f"find . -type p -delete; cp -a . {tmp_path}"], cwd=flow.work, check=True)
    first, scripts = snapshot(flow.work), [random_script(dice) for _ in range(3)]
    for script in scripts:
        subprocess.run(["bash", "-c", script], cwd=tmp_path, check=True)
    done = ask(flow, list(map(shell, scripts)), allow=["write"])
    assert done["status"] == "succeeded" and snapshot(flow.work) == snapshot(tmp_path)
    flow.http.post(f"/api/runs/{done['id']}/undo", json={}).raise_for_status()
    assert snapshot(flow.work) == first


def test_leave_to_write_covers_neither_protected_files_nor_outside(flow):
    commands = ["echo x > AGENTS.md", "git init -q", "mkdir venv; : > venv/pyvenv.cfg", ": > a; chmod u+s a"]
    steps = [shell(each, independent=True) for each in commands]
    steps += [shell("true", independent=True, **each) for each in ({"outside": True}, {"login": True})]
    waiting = ask(flow, steps, allow=["write"])
    assert {(each["status"], each["risk"]) for each in waiting["steps"]} == {("waiting", "execute")}
    answer(flow, waiting, "reject")
    assert snapshot(flow.work) == {}


@pytest.mark.parametrize("killed", ["nothing", "shell", "router", "all"])
def test_what_was_shown_is_applied_whatever_restarts(flow, killed):
    note = """echo '{"kind": "fact", "text": "noted"}' > $SWITCHBOARD_OUTBOX"""
    waiting = run(flow, f"{RANDOM} | tee made; {note}")
    shown = diff(flow, waiting)
    if killed == "all":
        flow.restart()
    elif killed != "nothing":
        pid = flow.kill(killed)
        eventually(lambda: flow.pids().get(killed, pid) != pid)
    done = answer(flow, waiting)
    made = (flow.work / "made").read_text()
    assert made in shown and done["answer"]["stdout"] == made and "noted" in str(done["state"])


def test_a_command_that_is_killed_runs_again_unasked(flow):
    steps = [{"id": "s", "run": "echo once >> log; echo going; [ -e gate ] || sleep 600"}]
    id = flow.run(steps, wait=0, author="model", workspace=str(flow.work))["id"]
    eventually(lambda: "going" in flow.http.get(f"/api/runs/{id}/steps/s/output").text)
    (flow.work / "gate").touch()
    flow.kill("shell")
    waiting = flow.settle(id)
    assert waiting["steps"][0]["wait"]["kind"] == "approval"
    assert answer(flow, waiting)["status"] == "succeeded" and (flow.work / "log").read_text() == "once\n"
    eventually(lambda: not list((flow.dir / ".switchboard/copies").iterdir()))


def test_a_kill_while_changes_are_applied_ends_with_all_of_them_made_once(flow):
    waiting = run(flow, f"{RANDOM} | tee -a {{1..200}}")
    pid, intent = flow.pids()["shell"], flow.dir / ".switchboard/applying.json"
    flow.http.post(f"/api/runs/{waiting['id']}/approve", json={}).raise_for_status()
    while not (intent.exists() or (flow.work / "99").exists()):
        time.sleep(0.001)
    os.kill(pid, signal.SIGKILL)
    done = flow.settle(waiting["id"])
    assert done["status"] == "succeeded"
    assert [file.read_text() for file in flow.work.iterdir()] == [done["answer"]["stdout"]] * 200


def test_a_stale_change_is_made_anew_and_shown_again(flow):
    (file := flow.work / "list").write_text("one\n")
    waiting = run(flow, "sed -i s/one/two/ list")
    file.write_text("one\nmine\n")
    waiting = answer(flow, waiting)
    assert "list changed meanwhile" in waiting["steps"][0]["wait"]["message"]
    assert " mine" in diff(flow, waiting) and file.read_text() == "one\nmine\n"
    assert answer(flow, waiting)["status"] == "succeeded" and file.read_text() == "two\nmine\n"


def test_more_changes_can_wait_than_the_agent_has_slots(flow):
    waiting = run(flow, {"run": "echo {{item}} > {{item}}", "for_each": list(range(20))})
    assert answer(flow, waiting)["status"] == "succeeded" and len(snapshot(flow.work)) == 20


def test_commands_that_change_one_file_together_all_take_effect(flow):
    assert (
        ask(flow, [shell("echo {{item}} >> log", for_each=list("abcdef"))], allow=["write"])["error"] is None
    )
    assert sorted((flow.work / "log").read_text().split()) == list("abcdef")


def test_commands_that_make_the_same_change_together_each_take_effect(flow):
    (flow.work / "count").write_text("0")
    counting = shell("echo tick >> log; echo $(( $(cat count) + 1 )) > count", for_each=list("abcdefghij"))
    assert ask(flow, [counting], allow=["write"])["error"] is None
    assert [(flow.work / name).read_text() for name in ("log", "count")] == ["tick\n" * 10, "10\n"]


def test_the_model_is_told_of_discarded_changes_and_of_the_network(flow):
    with Site() as site:
        site["/"] = "<p>Hello</p>"
        fetch = f"curl -s --noproxy '*' {site.url}"
        waiting = ask(flow, [shell(": > half; false")], [shell(fetch)], [shell(fetch, outside=True)])
        discarded, offline = (request.last for request in flow.model.requests[1:])
        assert "changes to half were discarded" in discarded and "outside" not in discarded
        assert "no network" in offline and not site.hits and snapshot(flow.work) == {}
        assert "Hello" in answer(flow, waiting)["steps"][-1]["result"]["stdout"]
    assert "outside?" in flow.model.requests[0].text


def test_a_command_that_times_out_changes_nothing_and_says_so(flow):
    [failed] = run(flow, {"run": ": > half; sleep 600", "timeout": 1})["steps"]
    assert "timed out" in failed["error"] and snapshot(flow.work) == {}
    assert "discarded" in failed["result"]["stderr"]


def test_a_tool_call_and_a_repair_get_a_copy_too(flow):
    flow.model.queue(
        tool_call("shell", command="ls"), tool_call("shell", command="echo hi > called"), "Done."
    )
    waiting = flow.run([{"agent": "helper", "prompt": "Go"}], workspace=str(flow.work))
    assert "+hi" in diff(flow, waiting) and answer(flow, waiting)["status"] == "succeeded"
    flow.model.on("patch", plan(shell("echo hi > needed")))
    waiting = flow.run([{"run": "cat needed"}], workspace=str(flow.work), mode="agent")
    assert "+hi" in diff(flow, waiting) and answer(flow, waiting)["status"] == "succeeded"


def test_a_command_that_gets_no_sandbox_asks_first(flow):
    waiting = run(flow, {"agent": "shell", "input": {"command": "pwd", "cwd": ".."}})
    assert "No sandbox" in waiting["steps"][0]["wait"]["message"]
    assert answer(flow, waiting)["answer"]["stdout"] == f"{flow.work.parent}\n"


def test_without_bubblewrap_that_works_commands_ask_first_and_doctor_says_why(project):
    old = project.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: Unknown option --disable-userns' >&2; exit 1")
    old.chmod(0o755)
    project.up(["shell"], observers=False, env={"PATH": f"{old.parent}:{os.environ['PATH']}"})
    [waiting] = project.run([{"run": "ls"}], author="model")["steps"]
    assert (waiting["status"], waiting["risk"], waiting["attempts"]) == ("waiting", "execute", 0)
    assert "Install bubblewrap 0.11" in project.cli("doctor").stdout


def test_inserted_text_is_shown_as_the_one_word_that_it_is(flow):
    command = {"agent": "shell", "input": {"command": "rm {{item}}", "outside": True}, "for_each": ["a b; c"]}
    assert "value_1='a b; c'\nrm \"${value_1}\"" in diff(flow, run(flow, command))
