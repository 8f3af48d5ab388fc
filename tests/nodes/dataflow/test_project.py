import os

import pytest

from switchboard.nodes.dataflow.project import find_project


@pytest.fixture
def below(tmp_path):
    (tmp_path / "top/a/b").mkdir(parents=True)
    return tmp_path / "top/a/b"


@pytest.mark.parametrize(
    ("name", "text", "is_ours"),
    [
        (".switchboard/.gitignore", "*", True),
        ("dataflow.yml", "nodes: [{id: router}]", True),
        ("dataflow.yml", "nodes: [{id: camera}]", False),
        ("config.toml", "\ufeff[llm]\r\nmodel = 'm'", True),
        ("config.toml", "[notify.team]", True),
        ("config.toml", "# nothing yet", True),
        ("config.toml", "[llm", True),
        ("config.toml", "baseURL = 'x'\n[web]", False),
        ("dataflow.yml", "# behind the router\nnodes: [{id: camera}]", False),
        ("config.toml", "[llm]\n[ruoter]", True),
        ("config.toml", "[model]\nlayers = 12\n[training]", False),
        ("config.toml", "[build]\njobs = 2", False),
    ],
)
def test_a_parent_is_the_project_only_if_its_file_is_ours(below, name, text, is_ours):
    top = below.parents[1]
    (top / name).parent.mkdir(exist_ok=True)
    (top / name).write_text(text, "utf-8")
    assert find_project(below) == (top if is_ours else below)


def test_the_nearest_project_wins(below):
    for folder in below.parents[:2]:
        (folder / ".switchboard").mkdir()
    assert find_project(below) == below.parent


def test_the_home_folder_is_a_project_only_for_commands_given_in_it(below, monkeypatch):
    home = below.parent
    monkeypatch.setenv("HOME", str(home))
    for folder in (home, home.parent):
        (folder / ".switchboard").mkdir()
    assert (find_project(below), find_project(home)) == (below, home)


def test_another_users_folder_is_never_adopted(below, monkeypatch):
    (below.parent / ".switchboard").mkdir()
    monkeypatch.setattr(os, "geteuid", lambda: below.stat().st_uid + 1)
    assert find_project(below) == below


def test_a_folder_that_anyone_can_write_is_never_adopted(below):
    (below.parent / ".switchboard").mkdir()
    below.parent.chmod(0o1777)
    assert find_project(below) == below
