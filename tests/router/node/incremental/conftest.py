import pytest

from tests.project import Project
from tests.scripted_model import ScriptedModel

MAKER = """
import asyncio
import os

from switchboard import Agent, Context

agent = Agent("maker", "Steps for tests.", concurrency=8, timeout=1.5)


@agent.action
def plain(text: str = "") -> str:
    return text + os.environ.get("FLAVOUR", "")


@agent.action
async def note(ctx: Context) -> bytes:
    ctx.report("decision", "Use tabs.")
    return bytes(range(256))


@agent.action
async def news(ctx: Context) -> list[str]:
    ctx.mark(fresh := await ctx.unseen(["a"]))
    return fresh


@agent.action
async def delegate(ctx: Context) -> str:
    return await ctx.call("poet", prompt="Rhyme.")


@agent.action
async def work(ctx: Context, says: int) -> None:
    for _ in range(25):
        if says:
            ctx.progress("." * says)
        await asyncio.sleep(0.1)


agent.serve()
"""


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("incremental")) as project:
        project.model = model
        project.write(".env", "SHOP_TOKEN=tok-4f9a81c27be3d650\n")
        files = [
            project.write("maker.py", MAKER),
            project.write("poet.yaml", "name: poet\nsystem_prompt: Sing."),
        ]
        yield project.up(["shell", "react"], files, model=model, observers=False)


class Workspace:
    """A folder of one test's own, with runs in it."""

    def __init__(self, project, folder):
        self.project, self.dir = project, folder

    def write(self, name, text):
        (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / name).write_text(text)

    def run(self, work, **body):
        self.last = self.project.run(work, workspace=str(self.dir), **body)
        return self.last

    def ran(self, work, **body):
        """The steps and items that an agent ran, in a run that succeeds."""
        run = self.run(work, **body)
        assert run["status"] == "succeeded", run["error"]
        parents = {step["parent"] for step in run["steps"]}
        return [step["id"] for step in run["steps"] if step["attempts"] and step["id"] not in parents]

    def why(self):
        events = self.project.events(self.last["id"])
        return [event["message"] for event in events if event["status"] == "started" and event["message"]]

    def forecast(self, steps, **body):
        body |= {"pipeline": {"steps": steps}, "workspace": str(self.dir)}
        answer = self.project.http.post("/api/pipelines/dry-run", json=body).raise_for_status().json()
        return {line["id"]: (line["outcome"], line["why"]) for line in answer["forecast"]}


@pytest.fixture
def space(shop, tmp_path):
    shop.model.reset()
    shop.model.on("agent", "Words.")
    workspace = Workspace(shop, tmp_path)
    workspace.write("a", "one")
    return workspace
