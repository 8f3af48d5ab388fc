from pathlib import Path

import pytest

from switchboard import StepError, common
from switchboard.agents.file_op import agent
from switchboard.agents.shared.protected_files import why_guarded
from tests.project import Project
from tests.steps import Step

DATAFLOW = """nodes:
  - {id: poet, path: switchboard-node, args: yaml team/poet.yaml}
  - {id: clerk, path: switchboard-node, args: yaml clerk.yaml}
"""
FILES = {
    "flow.yml": DATAFLOW,
    "team/poet.yaml": "name: poet",
    "clerk.yaml": "name: clerk\nskills: [{name: count, command: sh scripts/count.sh notes.txt}]",
    "venv/pyvenv.cfg": "",
    "notes.txt": "",
}
GUARDED = [
    *("config.toml", ".env", ".git/hooks/pre-commit", ".git/.gitignore", "venv/lib/start.pth", "link"),
    *("dataflow.yml", "flow.yml", "team/poet.yaml", "team/base.yaml", "team/tools.py"),
    *("clerk.yaml", "base.yaml", "brotli.py", "scripts/count.sh"),
]
CHANGES = [
    {"op": "write", "content": "x"},
    {"op": "append", "content": "x"},
    {"op": "edit", "old": "name", "new": "x"},
    {"op": "delete"},
]


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "link").symlink_to("team/poet.yaml")
    return tmp_path


@pytest.mark.parametrize("path", GUARDED)
def test_a_model_asks_to_execute_before_it_changes_what_would_run(work, path):
    model = Step(agent, work, author="model", rejection="rejected")
    for change in CHANGES[: 3 if path == "link" else 4]:
        with pytest.raises(StepError, match="rejected"):
            model(path=path, **change)
    assert {ask["risk"] for ask in model.asked} == {"execute"}
    assert all((work / name).read_text() == text for name, text in FILES.items())
    Step(agent, work, rejection="rejected")(op="write", path=path, content="a person's")
    assert (work / path).read_text() == "a person's"


@pytest.mark.parametrize("path", ["notes.txt", "src/app.py", ".gitignore", "ci.yaml", "teams/a.md"])
def test_ordinary_files_need_only_leave_to_write(work, path):
    model = Step(agent, work, author="model", rejection="rejected")
    model(op="write", path=path, content="x")
    model(op="delete", path=path)
    assert not model.asked


def test_deleting_a_folder_asks_for_what_it_holds(work):
    with pytest.raises(StepError, match="rejected"):
        Step(agent, work, author="model", rejection="rejected")(op="delete", path="team", recursive=True)


def test_switchboards_own_code_is_guarded():
    checkout = Path(common.__file__).resolve().parents[1]
    assert why_guarded(checkout, "common/text.py", checkout / "common/text.py")
    assert not why_guarded(checkout, "docs/new.md", checkout / "docs/new.md")


def test_allowing_write_does_not_let_a_model_rewire_a_running_project(tmp_path):
    (tmp_path / "caller.py").write_text(
        "from switchboard import Agent\n"
        "agent = Agent('caller', 'Writes as a model would.')\n"
        "@agent.action\n"
        "async def call(ctx, path: str):\n"
        "    return await ctx.call('file_op', {'op': 'append', 'path': path, 'content': '# changed'})\n"
        "agent.serve()\n"
    )
    (folder := tmp_path / "project").mkdir()
    with Project(folder) as project:
        project.up(["file_op"], files=[tmp_path / "caller.py"], observers=False)

        def status(path, *allow):
            return project.run([{"agent": "caller", "input": {"path": path}}], allow=allow)["status"]

        assert status("notes.txt", "write") == "succeeded"
        assert status("dataflow.yml", "write") == "waiting"
        assert "# changed" not in (folder / "dataflow.yml").read_text()
        assert status("dataflow.yml", "write", "execute") == "succeeded"
