"""Files and pictures through the command line, HTTP and MCP, to models and to an existing dora node."""

import asyncio
import base64
import json
import subprocess
from io import BytesIO

import httpx
import PIL.Image
import pytest

from switchboard.nodes.client.files import link_to
from tests.documents import pdf
from tests.nodes.client.test_mcp import connected
from tests.pictures import picture
from tests.project import PATIENCE, Project
from tests.scripted_model import Reply, ScriptedModel, direct, plan, step, tool_call

RED, BLUE = picture(), picture("blue")
BLIND = Reply("This model does not support image input.", status=400)
AGENTS = {
    "ann.yaml": "name: ann\nsystem_prompt: You are Ann.\ncan_delegate: [file_op]",
    "mirror.yaml": "name: mirror\ndriver: dora\ndriver_config: {path: mirror.py, files: bgr8}",
}
MIRROR = """
from dora import Node
node = Node()
for event in node:
    if event["type"] == "INPUT":  # whatever it is sent, it takes for a frame of the other order
        about = {name: event["metadata"][name] for name in ("width", "height") if name in event["metadata"]}
        node.send_output("data", event["value"], about | {"encoding": "rgb8"})
"""
READ = {"id": "read", "agent": "file_op", "input": {"op": "read", "path": "red.png"}}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("files")) as project:
        project.write("red.png", RED)
        project.write("mirror.py", MIRROR)
        project.write("config.toml", "[react]\nrounds = 0")
        files = [project.write(name, text) for name, text in AGENTS.items()]
        yield project.up(["file_op", "shell", "react"], files=files, model=model, observers=False), model


@pytest.fixture
def team(started):
    return started[0]


@pytest.fixture
def model(started):
    started[1].reset()
    return started[1]


def sees(request, data=RED):
    return base64.b64encode(data).decode() in request.text


def upload(team, data, name):
    return team.http.post("/api/files", params={"name": name}, content=data).raise_for_status().json()


def content(team, run, reference):
    return team.http.get(
        f"/api/runs/{run['id']}/files/{reference['$file']}", params={"name": reference["name"]}
    )


def test_attachments_reach_the_planner_and_a_writer_and_stay_for_a_follow_up(team, model):
    team.write("notes.txt", "The code word is 苹果.".encode("utf-16"))
    team.write("lease.pdf", pdf("The deposit is 900."))
    model.on("plan", plan(step("react", task="Compare them."))).on("agent", "They differ.")
    attached = ["--attach", "red.png", "--attach", "notes.txt", "--attach", "lease.pdf"]
    done = team.cli("ask", "Compare these", *attached)
    assert done.stdout == "They differ.\n", done.stderr
    model.on("plan", direct("Red."))
    follow_up = team.run("Which colour was it?", **{"continue": "last"})
    assert len(model.requests) == 3 and follow_up["answer"] == "Red."
    for request in model.requests:
        assert sees(request) and "苹果" in request.text and "The deposit is 900." in request.text
    assert "base64" not in team.http.get(f"/api/runs/{follow_up['id']}/calls").text


def test_the_planner_is_told_why_it_cannot_see_an_attachment_in_an_older_encoding(team, model):
    model.on("plan", direct("I cannot read it."))
    team.run("What is on it?", attachments=[upload(team, "menu\ncafé".encode("latin-1"), "menu.txt")])
    assert "cannot be shown to you. menu.txt: " in model.requests[0].last
    assert "save it as UTF-8" in model.requests[0].last


def test_the_planner_sees_what_a_step_read_and_a_plan_can_save_an_attachment(team, model):
    save = step("file_op.write", path="saved.png", content="{{param:attachment_1}}")
    model.on("plan", plan(step("file_op.read", path="red.png"), save)).on("answer", "Saved.")
    run = team.run("Look and save", attachments=[upload(team, BLUE, "b.png")], allow=["write"])
    assert run["answer"] == "Saved." and (team.dir / "saved.png").read_bytes() == BLUE
    assert [(sees(each), sees(each, BLUE)) for each in model.requests] == [(False, True), (True, True)]


def test_a_persona_sees_what_its_tool_read_and_can_pass_it_on(team, model):
    def save(request):
        result = next(message for message in request.messages if message["role"] == "tool")
        return tool_call("file_op__write", path="by-ann.png", content=result["content"])

    model.queue(tool_call("file_op__read", path="red.png"), save, "It is red.")
    run = team.run([{"agent": "ann", "prompt": "Look at red.png and copy it."}], allow=["write"])
    assert run["answer"] == "It is red." and sees(model.requests[1])
    assert (team.dir / "by-ann.png").read_bytes() == RED


def test_a_pipeline_takes_a_file_and_its_answer_is_one(team):
    steps = [
        {"run": "tr a-z A-Z < {{param:in}} > loud.txt"},
        {"agent": "file_op", "input": {"op": "read", "path": "loud.txt", "raw": True}},
    ]
    steps[1]["after"], steps[0]["id"] = "shout", "shout"
    team.write("p.yaml", json.dumps({"params": {"in": None}, "steps": steps}))
    team.write("a b.bin", b"\xff\0abc")
    process = team.spawn("run", "p.yaml", "--attach", "in=a b.bin", stdout=subprocess.PIPE)
    assert process.stdout.buffer.read() == b"\xff\0ABC" and process.wait(PATIENCE) == 0
    [run] = team.http.get("/api/runs", params={"limit": 1}).json()
    assert team.cli("show", run["id"], "--save", ".").stdout == "loud-2.txt\n"
    assert (team.dir / "loud-2.txt").read_bytes() == b"\xff\0ABC"


@pytest.mark.parametrize("author", ["person", "model"])
def test_a_command_gets_a_file_by_name_and_on_its_input_also_in_the_sandbox(team, author):
    file = "{{step:read.output}}"
    command = {"command": f"cmp - {file} && basename {file}", "stdin": file}
    run = team.run([READ, {"agent": "shell", "input": command}], author=author)
    assert run["status"] == "succeeded" and run["answer"]["stdout"] == "red.png\n", run["error"]


def test_a_browser_is_shown_only_what_is_a_picture_by_its_content(team):
    files = [upload(team, b"<svg onload=alert(1)>", 'a".png'), upload(team, RED, "a.html")]
    run = team.run([READ], attachments=files)
    script, image = (content(team, run, each).headers for each in files)
    assert (script["content-type"], image["content-type"]) == ("application/octet-stream", "image/png")
    assert script["content-disposition"].startswith("attachment")
    assert script["x-content-type-options"] == "nosniff" and "sandbox" in script["content-security-policy"]


def test_a_link_opens_its_one_file_without_a_token(team):
    other = upload(team, BLUE, "b.png")
    run = team.run([READ], attachments=[other])
    link = link_to(team.dir, run["id"], run["answer"])
    with httpx.Client(base_url=team.url, trust_env=False) as stranger:
        assert stranger.get(link).content == RED
        assert stranger.get(link.replace(run["answer"]["$file"], other["$file"])).status_code == 404
        assert stranger.get(f"/api/runs/{run['id']}/files/{other['$file']}").status_code == 401
        assert stranger.post("/api/files", content=b"x").status_code == 401


def test_a_reference_opens_neither_an_upload_nor_another_runs_file(team):
    held, uploaded = team.run([READ])["answer"], upload(team, b"for another run", "u.txt")
    for reference in (held, uploaded):
        run = team.run([{"agent": "file_op", "input": {"op": "write", "path": "x", "content": reference}}])
        assert "This run holds no file" in run["error"] and content(team, run, reference).status_code == 404
    unknown = {"query": "Look", "attachments": [held | {"$file": "0" * 64}]}
    assert "was not uploaded" in team.http.post("/api/runs", json=unknown).json()["detail"]


def test_an_mcp_caller_gets_the_picture_of_an_answer(team):
    async def call():
        async with connected(team) as client:
            return await client.call_tool("create_task", {"agent": "file_op", "input": READ["input"]})

    result = asyncio.run(call())
    assert result.structured_content["answer"]["name"] == "red.png"
    assert base64.b64decode(result.content[1].data) == RED


def test_an_existing_node_takes_and_gives_frames(team):
    run = team.run([READ, {"agent": "mirror", "prompt": "{{step:read.result}}"}])
    assert run["status"] == "succeeded", run["error"]
    frame = PIL.Image.open(BytesIO(content(team, run, run["answer"]).content))
    assert (frame.size, frame.getpixel((0, 0))) == ((8, 8), (0, 0, 255))


def test_every_picture_is_shown_or_named_as_unseen(team, model):
    model.on("plan", direct("All red."))
    names = [f"{number:03}.png" for number in range(100)]
    files = [upload(team, picture((number, 0, 0)), name) for number, name in enumerate(names)]
    run = team.run("What are these?", attachments=files)
    prompt = model.calls("plan")[-1].text
    assert "no room to name" in run["error"] and "Choose a model" not in run["error"]
    assert all(f"The picture {name}:" in prompt or name in run["error"] for name in names)


# Last, since the nodes remember that their model cannot see.
def test_a_model_that_cannot_see_says_so(team, model):
    model.default = lambda request: BLIND if sees(request) else "A cat."
    model.on("plan", lambda request: BLIND if sees(request) else direct("A cat."))
    guessed = team.run("What is this?", attachments=[upload(team, RED, "red.png")])
    described = team.run([READ, {"agent": "react", "prompt": "Describe it.", "after": "read"}])
    for run in (guessed, described):
        assert "has not seen red.png: scripted cannot see pictures" in run["error"] and not run["answer"]
    assert "Choose a model that can see" in guessed["error"]
    model.on("plan", plan(step("file_op.read", path="red.png"), step("file_op.list")))
    assert team.run("What is here?")["answer"].startswith("A cat.\n\n[The model has not seen red.png")
