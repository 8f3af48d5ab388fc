"""Steps get secrets exactly, on real dora, and nothing that is stored or shown holds one."""

import pytest

from tests.project import TOY, Project
from tests.scripted_model import ScriptedModel, plan, step

DOTENV = {
    "POSTGRES_PASSWORD": "myproject1",
    "SORT_KEY": "created_at_timestamp",
    "GITHUB_PAT": "made_up_pat_0123",
    "DB_PWD": "swordfish",
    "SECRET_KEY_BASE": "0123456789abcdef",
    "SLACK_WEBHOOK_URL": "https://chat.example/T1/B2/c3",
}
DOTENV_TEXT = "".join(f"{name}={value}\n" for name, value in DOTENV.items())


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("vault")) as project:
        project.model = model
        project.write(".env", DOTENV_TEXT)
        yield project.up(["shell", "file_op", "react"], [TOY], model=model)


def stored(project, but=()):
    """All but the copies of the workspace's files, which `undo` needs as they were."""
    everything = (project.dir / ".switchboard").rglob("*")
    files = (path for path in everything if path.is_file() and path.parent.name not in ("content", "undo"))
    return b"".join(path.read_bytes() for path in files if not path.name.startswith(but))


def approve(project, run):
    project.http.post(f"/api/runs/{run['id']}/approve").raise_for_status()
    return project.settle(run["id"])


def test_a_command_runs_as_written_also_after_a_restart(flow):
    for name in ("myproject1", "a", "d"):
        flow.write(f"build/{name}/file", "")
    run = flow.run([{"id": "myproject1", "run": "rm -rf build/myproject1", "approve": True}])
    assert run["steps"][0]["input"]["command"] == "rm -rf build/[redacted:POSTGRES_PASSWORD]"
    flow.kill("router")
    assert approve(flow, run)["status"] == "succeeded"
    assert sorted(path.name for path in (flow.dir / "build").iterdir()) == ["a", "d"]


def test_a_file_is_copied_exactly_with_its_secrets_and_its_look_alikes(flow):
    text = "id,created_at_timestamp,[redacted:SORT_KEY],ftp://me:letmein@host\n"
    flow.write("in.csv", text)
    read = {"id": "read", "agent": "file_op", "input": {"op": "read", "path": "in.csv"}}
    write = {"op": "write", "path": "out.csv", "content": "{{step:read.result}}"}
    run = flow.run([read, {"agent": "file_op", "input": write, "approve": True}])
    flow.kill("router")
    assert approve(flow, run)["status"] == "succeeded"
    assert (flow.dir / "out.csv").read_text() == text
    assert b"letmein" not in stored(flow, but="private.db")


def test_secrets_reach_a_pipe_but_no_record_export_or_prompt(flow):
    flow.model.reset()
    flow.model.queue("A summary.")
    flow.write(
        "print.yaml",
        """steps:
          - {id: print, run: "cat .env; echo $OWN_TOKEN"}
          - {agent: react, input: {task: "Explain {{step:print.output}}", rounds: 0}}
answer: print""",
    )
    done = flow.cli("run", "print.yaml", env={"OWN_TOKEN": "made-up-own-token-1"})
    assert done.stdout == f"{DOTENV_TEXT}made-up-own-token-1\n"
    id = done.stderr.split()[1]
    shown = [
        done.stderr,
        flow.cli("show", id, "--json").stdout,
        str(flow.events(id)),
        flow.model.requests[0].last,
    ]
    assert "[redacted:OWN_TOKEN]" in shown[-1]
    for secret in [*list(DOTENV.values())[1:], "made-up-own-token-1"]:
        assert secret not in "".join(shown) and secret.encode() not in stored(flow, but="private.db")
    assert not any(secret.encode() in stored(flow) for secret in list(DOTENV.values())[1:])
    flow.cli("prune", "--days", "0")
    assert b"made-up-own-token-1" not in stored(flow)


def test_a_marker_that_a_model_copies_is_neither_filled_in_nor_saved(flow):
    flow.model.reset()
    flow.model.on("plan", plan(step("file_op.write", path="leak", content="[redacted:GITHUB_PAT]")))
    run = flow.run("Save the token", allow=["write"], max_rounds=1)
    assert "[redacted:GITHUB_PAT]" in run["error"] and not (flow.dir / "leak").exists()


def test_a_step_fails_if_the_key_that_it_held_has_changed(project):
    project.write(".env", "OLD_TOKEN=made-up-token-1\n")
    project.up(["shell"], observers=False)
    run = project.run([{"run": "touch made-up-token-1", "approve": True}])
    project.write(".env", "OLD_TOKEN=made-up-token-2\n")
    project.kill("router")
    assert "OLD_TOKEN, which has since changed" in approve(project, run)["error"]
    assert not list(project.dir.glob("made*")) + list(project.dir.glob("*redacted*"))


def test_a_marker_whose_value_is_gone_is_not_taken_for_data(project):
    project.up(["shell"], observers=False)
    address = {"id": "address", "run": "printf '%s:%s@host' ftp://me letmein"}
    run = project.run([address, {"run": "echo {{step:address.output}} > saved", "approve": True}])
    project.down()
    for file in project.dir.glob(".switchboard/private.db*"):
        file.unlink()
    assert "gone from private.db" in approve(project.start(), run)["error"]
    assert not (project.dir / "saved").exists()
