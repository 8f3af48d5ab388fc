import pytest


@pytest.fixture(autouse=True)
def own_project(tmp_path_factory, monkeypatch):
    """A change leaves its record in the project, which would otherwise be this repository."""
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path_factory.mktemp("project")))
