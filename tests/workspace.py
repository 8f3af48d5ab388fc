"""A project's folder with files in it, for `file_op` to look at."""

import pytest

from switchboard.agents.file_op import agent
from tests.steps import Step


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.person = Step(agent, folder)
        self.model = Step(agent, folder, author="model", rejection="rejected")

    def __setitem__(self, name, content):
        (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, path, **input):
        return self.model(op="read", path=path, **input)

    def search(self, query, **input):
        return self.model(op="search", query=query, **input)

    def paths(self, query, **input):
        return [hit["path"] for hit in self.search(query, **input)]


@pytest.fixture
def space(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(folder))
    return Workspace(folder)
