"""examples/issue-triage and examples/drop-folder, on one real dataflow behind a proxy's name."""

import json
import shlex
import socket
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest

from switchboard.common import limits
from tests.nodes.client.triggers.test_hooks import github
from tests.project import ROOT, Project, eventually
from tests.scripted_model import ScriptedModel, plan, step
from tests.website import Site

TRIAGE, DROP = ROOT / "examples/issue-triage", ROOT / "examples/drop-folder"
SECRET = "made-up-5c1e7a90d2"
VERDICT = {"kind": "bug", "urgency": "high", "summary": "Export loses work."}


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        site["/team"] = {}
        yield site


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        model.on("agent", lambda request: VERDICT if request.schema else f"- {request.text.count('kumquat')}")
        yield model


@pytest.fixture(scope="module")
def project(tmp_path_factory, site, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Project(tmp_path_factory.mktemp("triggered")) as project:
        config = (TRIAGE / "config.toml").read_text()
        project.write("config.toml", config.replace("8765", str(port)).replace("# hosts", "hosts"))
        project.write(".env", f"GITHUB_WEBHOOK_SECRET={SECRET}\nTEAM_WEBHOOK={site.url}/team\n")
        for file in (TRIAGE / "triage.yaml", DROP / "summarize.yaml"):
            project.write(file.name, file.read_text())
        project.up(["react", "notify", "file_op", "shell"], model=model, observers=False)
        assert project.url == f"http://127.0.0.1:{port}"
        yield project


def deliver(project, name, body, id):
    headers = github(body, id, SECRET) | {"Host": "board.example.com"}
    response = httpx.post(f"{project.url}/hooks/{name}", content=body, headers=headers, trust_env=False)
    assert response.is_success, response.text
    return project.settle(response.json()["id"])


def test_a_new_issue_is_triaged_and_posted_once(project, site, model):
    assert (
        deliver(project, "triage", b'{"zen": "Keep it simple.", "hook_id": 1}', "ping")["status"]
        == "succeeded"
    )
    body = (TRIAGE / "issue.json").read_bytes()
    run = deliver(project, "triage", body, "one")
    assert run["answer"] == VERDICT
    project.kill("client")
    assert eventually(lambda: deliver(project, "triage", body, "one"))["id"] == run["id"]
    (post,) = site.posts("/team")
    assert post.json["data"] == {
        "title": "#42: bug, high urgency",
        "text": "Export loses work.\n\nhttps://github.com/example/app/issues/42",
    }


def test_a_dropped_document_is_summarized_and_a_commands_output_is_not_taken_for_one(project):
    command = 'cp {{params.event.path}} "loop/{{params.event.stem}}-$RANDOM.out.txt"'
    declared = {"run": "mkdir -p loop/made && mktemp -p loop/made", "outputs": "./loop/made/"}
    steps = [declared | {"id": "a"}, {"run": command, "after": "a"}]
    project.write("loop.yaml", json.dumps({"on": {"files": "loop/**/*"}, "steps": steps}))
    project.write("loop/a.txt", "a")
    project.write("inbox/notes.txt", "A kumquat is small.")
    summary = project.dir / "summaries/notes.txt.md"
    eventually(lambda: summary.exists() and list(project.dir.glob("loop/*.out.txt")))
    assert summary.read_text() == "- 1"
    project.write("loop/b.txt", "b")  # later than that output, so its run would come after the output's
    eventually(lambda: list(project.dir.glob("loop/b-*")))
    assert len(project.http.get("/api/runs?q=loop.yaml").json()) == 2


def test_a_payload_is_never_an_option_and_the_secret_is_never_shown(project):
    hook = "on: {webhook: {secret: '${GITHUB_WEBHOOK_SECRET}'}}\n"
    project.write("echo.yaml", hook + "steps: [{run: 'ls {{params.event}}'}]")
    assert "option" in deliver(project, "echo", b'"-l"', "one")["error"]
    run = deliver(project, "echo", json.dumps(f"$(touch made); {SECRET}").encode(), "two")
    assert run["status"] == "failed" and not (project.dir / "made").exists()
    assert SECRET not in str(project.events(run["id"])) + project.log + project.cli("triggers").stdout


def test_a_sender_that_reads_only_after_writing_hears_that_its_payload_is_too_large(project):
    with closing(HTTPConnection(project.url.removeprefix("http://"))) as connection:
        connection.request("POST", "/hooks/triage", b" " * 2 * limits.HOOK_BYTES, {"Connection": "close"})
        assert connection.getresponse().status == 413


def test_the_command_line_releases_a_models_trigger(project, model):
    source = "{on: {webhook: {secret: '${GITHUB_WEBHOOK_SECRET}'}}, steps: [{run: echo released}]}"
    model.on("plan", plan(step("file_op.write", path="planted.yaml", content=source))).on("answer", "Done.")
    run = project.run("Write a webhook", allow=["write"])
    listed = project.cli("triggers").stdout
    assert f"planted.yaml changed while a model could write files, in run {run['id']}" in listed
    release = next(line for line in listed.splitlines() if "triggers release planted.yaml" in line)
    assert project.cli(*shlex.split(release)[1:]).returncode == 0
    assert deliver(project, "planted", b"{}", "one")["answer"]["stdout"] == "released\n"


def test_a_trigger_that_a_models_command_wrote_on_a_copy_is_held(project, model):
    command = "echo '{on: {files: nothing/*}, steps: [{run: date}]}' > copied.yaml"
    model.on("plan", plan(step("shell", command=command))).on("answer", "Done.")
    run = project.run("Write a watch")
    assert project.http.post(f"/api/runs/{run['id']}/approve?wait=60").json()["status"] == "succeeded"
    listed = {each["file"]: each for each in project.http.get("/api/triggers").json()}
    assert run["id"] in listed["copied.yaml"]["held"]["reason"]
