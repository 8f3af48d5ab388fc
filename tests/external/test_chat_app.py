"""`/v1` behind a real chat program: Simon Willison's `llm`."""

import re
import subprocess

import pytest

from tests.external.programs import TOOLS, isolated
from tests.project import PATIENCE, TOY, Project
from tests.scripted_model import ScriptedModel, plan, step

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("project")) as project:
        project.up([], [TOY], model, observers=False)
        program = isolated(home, "llm", TOOLS / "llm/bin/llm", LLM_USER_PATH=home)
        entry = f"model_id: team, model_name: switchboard, api_base: '{project.url}/v1', api_key_name: team"
        (home / "extra-openai-models.yaml").write_text(f"- {{{entry}, vision: true}}\n")

        def llm(*args, input=""):
            options = {"capture_output": True, "text": True, "timeout": PATIENCE, "cwd": home}
            return subprocess.run([program, *map(str, args)], input=input, **options)

        token = project.launcher.api.endpoint()["mcp_token"]
        assert llm("keys", "set", "team", "--value", token).returncode == 0
        yield llm, project, model


def test_it_holds_a_streamed_chat_of_three_turns(world):
    llm, project, model = world
    model.reset()
    model.on("plan", plan(step("toy.echo", value="seen"))).on("answer", "Oslo.", "Lima.", "Pune.")
    done = llm("chat", "-m", "team", "-s", "Be brief.", input="A city?\nAnother?\nOne more?\nexit\n")
    assert done.returncode == 0, done.stderr
    assert re.findall(r"(?:Oslo|Lima|Pune)\.", done.stdout) == [
        "Oslo.",
        "Lima.",
        "Pune.",
    ]
    prompt = model.calls("plan")[-1].text
    assert "Be brief." in prompt and "User: A city?\nAnswer: Oslo.\nUser: Another?\nAnswer: Lima." in prompt
    last, second, _ = project.http.get("/api/runs", params={"limit": 3}).json()
    assert project.http.get(f"/api/runs/{last['id']}").json()["follows"] == second["id"]


@pytest.mark.parametrize("flags", [[], ["--no-stream"]])
def test_it_shows_a_wait_with_its_link_and_exits_on_a_failure(world, flags):
    llm, project, model = world
    model.reset()
    model.on("plan", plan(step("toy.append", path="log", line="x")))
    assert f"{project.url}/#/runs/" in llm("-m", "team", *flags, "Add a line").stdout
    model.on("plan", {"decline": "Nobody can fly."})
    done = llm("-m", "team", *flags, "Fly")
    assert done.returncode == 1 and "Nobody can fly." in done.stderr
