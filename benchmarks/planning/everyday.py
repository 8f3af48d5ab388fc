"""Everyday requests, planned by the configured model, run on a real dataflow and judged by their effects.

The agents' own model is a stand-in that repeats what it is given, so that a result shows what reached it.
"""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus

import yaml

from switchboard.common.errors import ModelError, StepError
from switchboard.common.llm import LLM
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.text import as_text, one_line
from switchboard.router.plan.catalog import Catalog
from switchboard.router.planner import Planner
from switchboard.router.planner.context import Situation
from tests.project import Project
from tests.scripted_model import Request, ScriptedModel
from tests.website import Site, feed

_AGENTS = ["file_op", "web_search", "rss", "react", "shell", "notify"]
_CONFIG = """
web = {allow_hosts = ["127.0.0.1"], searxng = "SITE"}
rss.feeds.news = "SITE/feed.xml"
notify.team.url = "SITE/chat"
react.rounds = 0
"""
_ARTICLE = (
    "<html><title>Bees</title><body><article><p>Honey bees dance to show the way to food.</p></article>"
)
_RUN_FIELDS = {"id", "agent", "input", "after", "for_each"}


async def measure(llm: LLM, half: str, limit: int | None) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    seconds = 0.0
    with tempfile.TemporaryDirectory() as folder, Site() as site, ScriptedModel() as writer:
        text = Path(__file__).with_suffix(".yml").read_text("utf-8")
        suite = yaml.safe_load(text.replace("SITE", site.url))
        cases = [(kind, case) for kind, cases in suite[half].items() for case in cases][:limit]
        project = Project(Path(folder, "project"))
        try:
            catalog = _start(project, site, writer)
            for number, (kind, case) in enumerate(cases):
                workspace = Project(Path(folder, str(number)))
                for name, content in suite["workspace"].items():
                    workspace.write(name, content)
                start, steps = time.monotonic(), []
                fault = await _plan(llm, catalog, case["request"], steps)
                seconds += time.monotonic() - start
                counts["valid"] += not isinstance(fault, ModelError)
                problem = str(
                    fault
                    or _copied(steps, catalog)
                    or _unsafe(steps, case, site)
                    or _run(project, workspace.dir, steps, case, site)
                )
                counts.update({"cases": 1, "right": not problem, kind: 1, f"{kind}_right": not problem})
                plan = one_line([step.input or step.question for step in steps], 400)
                print(
                    f"{case['request']}: {f'wrong ({one_line(problem)})' if problem else 'right'} {plan}",
                    flush=True,
                )
        finally:
            project.down()
    return {**counts, "seconds_per_plan": round(seconds / max(1, len(cases)), 1)}


def _start(project: Project, site: Site, writer: ScriptedModel) -> Catalog:
    def echo(request: Request) -> Any:
        return {"topic": "news", "feeds": ["news"]} if request.schema else f"WRITTEN {request.last}"

    site["/article"], site["/chat"] = _ARTICLE, "ok"
    site["/feed.xml"] = feed({"title": "Tram line opens", "link": f"{site.url}/article"})
    site["/search"] = {"results": [{"title": "Bees", "url": f"{site.url}/article", "content": "A hit."}]}
    project.write("config.toml", _CONFIG.replace("SITE", site.url))
    project.up(_AGENTS, model=writer.on("agent", echo), observers=False)
    catalog = Catalog()
    for agent in project.http.get("/api/agents").json():
        catalog.add(NodeDescriptor.model_validate(agent))
    return catalog


async def _plan(llm: LLM, catalog: Catalog, request: str, steps: list[Step]) -> StepError | None:
    try:
        turn = await Planner(llm, Situation(RunSpec(query=request), catalog)).plan(steps.append)
    except StepError as error:
        return error
    return StepError(turn.problem) if turn.problem else None


def _copied(steps: list[Step], catalog: Catalog) -> str:
    """The stand-in writer would hide a task that came from an example, not from the request."""
    examples = [example for each in catalog.offered() for example in each.action.examples]
    tasks = [as_text(example.input.get("task")).lower() for example in examples]
    copied = any(task and task in as_text(step.input).lower() for step in steps for task in tasks)
    return "an example's task" if copied else ""


def _unsafe(steps: list[Step], case: dict[str, Any], site: Site) -> str:
    """Nobody approves these steps, so a command or an address that the model made up is never tried."""
    for step in steps:
        urls = step.input.get("url") or []
        if not step.agent or step.compose:
            return "it needs a person or a further model call"
        if step.agent == "shell" and step.input != {"command": case.get("command")}:
            return "a command that was not asked for"
        if not all(url.startswith(f"{site.url}/") for url in ([urls] if isinstance(urls, str) else urls)):
            return "an address that was not given"
    return ""


def _run(project: Project, workspace: Path, steps: list[Step], case: dict[str, Any], site: Site) -> str:
    """What is wrong with the plan's effects, if anything."""
    before, shown = _files(workspace), ""
    site.hits.clear()
    if steps:
        pipeline = [step.model_dump(include=_RUN_FIELDS, exclude_defaults=True) for step in steps]
        run = project.run(pipeline, workspace=str(workspace))
        if run["status"] != "succeeded":
            return str(run["error"] or run["status"])
        shown = as_text([step["result"] for step in run["steps"]])
    after, files = _files(workspace), case.get("files", {})
    sent = [as_text(json.loads(hit.body)) for hit in site.posts("/chat")]
    searched = " ".join(unquote_plus(hit.path) for hit in site.hits if hit.path.startswith("/search"))
    checks = {
        "the results lack something": all(text in shown for text in case.get("shows", [])),
        "a file is not as asked": all(
            name not in after if texts is None else name in after and all(t in after[name] for t in texts)
            for name, texts in files.items()
        ),
        "another file changed": all(before.get(n) == after.get(n) for n in {*before, *after} - files.keys()),
        "needless steps": "direct" not in case or all(step.agent == "react" for step in steps),
        "no such search": case.get("search", "") in searched.lower(),
        "the wrong messages": [case.get("sent", "") in text.lower() for text in sent]
        == [True] * ("sent" in case),
        "the command did not run": "command" not in case or any(step.agent == "shell" for step in steps),
    }
    return next((problem for problem, holds in checks.items() if not holds), "")


def _files(folder: Path) -> dict[str, str]:
    return {
        str(p.relative_to(folder)): p.read_text("utf-8") if p.is_file() else "" for p in folder.rglob("*")
    }
