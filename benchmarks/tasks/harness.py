"""One dataflow and one web site, on which each attempt at a task gets a fresh workspace."""

import asyncio
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from benchmarks.tasks import suite
from benchmarks.tasks.plain import PlainLoop
from benchmarks.tasks.session import Session, Switchboard
from benchmarks.tasks.task import Outcome
from switchboard.common.config.settings import load_config
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.router.plan.catalog import Catalog
from tests.project import PATIENCE, Project
from tests.website import Site

LOOPS = ("ours", "plain")
_AGENTS = ["file_op", "web_search", "react", "shell"]
_MODEL_SECTIONS = ("llm", "model", "router", *_AGENTS)


@dataclass
class Score:
    task: str
    loop: str
    fault: str | None
    calls: int
    tokens: int
    approvals: int


class Harness:
    def __init__(self, project: Project, site: Site) -> None:
        self.project = project
        self.site = site
        self._settings = load_config(project.dir).llm("router")
        self._catalog = Catalog()
        for agent in project.http.get("/api/agents").raise_for_status().json():
            self._catalog.add(NodeDescriptor(**agent))

    async def attempt(self, name: str, loop: str, seed: int) -> Score:
        task = suite.build(name, seed, self.site.url)
        self.site.answers.update(task.pages)
        headers = {"Authorization": f"Bearer {self.project.token}"}
        http = httpx.AsyncClient(
            base_url=self.project.url, headers=headers, timeout=PATIENCE, trust_env=False
        )
        with tempfile.TemporaryDirectory(dir=self.project.dir) as folder:  # a model's run cannot name another
            workspace = Path(folder, "workspace").resolve()
            before = task.lay_out(workspace)
            async with http:
                session = Session(http, workspace, self.site.url)
                solver = (
                    Switchboard(session)
                    if loop == "ours"
                    else PlainLoop(session, self._catalog, self._settings)
                )
                answers = [await solver.ask(request) for request in task.requests]
            fault = await asyncio.to_thread(task.fault, Outcome(workspace, before, answers))
        return Score(name, loop, fault, session.usage.calls, session.usage.total_tokens, session.approvals)


@contextmanager
def started(configured: Path) -> Iterator[Harness]:
    """Of the project `configured`, it takes only the settings of the model."""
    config = load_config(configured)
    with tempfile.TemporaryDirectory() as folder, Site() as site:
        site["/search"] = {"results": []}
        tables = {name: config.tables[name] for name in _MODEL_SECTIONS if name in config.tables}
        tables["web"] = {"allow_hosts": ["127.0.0.1"], "searxng": site.url, "proxy": site.url}
        project = Project(folder)
        project.write("config.toml", "".join(f"{name} = {_toml(table)}\n" for name, table in tables.items()))
        if (configured / ".env").is_file():
            (project.dir / ".env").symlink_to((configured / ".env").resolve())
        variables = {name: value for name, value in os.environ.items() if name.startswith("SWITCHBOARD_LLM_")}
        try:
            yield Harness(project.up(["model", *_AGENTS], env=variables, observers=False), site)
        finally:
            project.down()


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
