"""Each look is a new node's, so that all it knows comes from disk."""

import os
import shutil
import time
from contextlib import contextmanager

import pytest

from switchboard.nodes.client.triggers.pipelines import Files
from switchboard.router.journal.writer import Journal
from tests.project import Project, eventually
from tests.router.simulation import Simulation
from tests.scripted_model import plan, step

DAILY = "schedule: '@daily'\nsteps: [{run: date}]\n"


class Journaled(Simulation):
    """A model's run of one allowed step, on the real clock."""

    now = staticmethod(time.time)

    def __init__(self, project, step):
        self.journal = Journal(project)
        super().__init__([{"id": "a", **step}], "model")

    def advance(self):
        self.run.spec.allow[:] = ["write", "execute"]
        super().advance()
        self.journal.commit()

    def record(self, run, event, log):
        self.journal.append(run, event, log)


def pass_time():
    time.sleep(0.12)  # more than the slack for a file's clock


@contextmanager
def models_step(project, **step):
    simulation = Journaled(project, step or {"agent": "change"})
    yield simulation
    simulation.finish("a")
    pass_time()


def prune(project):
    assert Journal(project).prune(time.time()) == 1


def held(project):
    return [entry.file for entry in Files(project).look() if entry.held]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "mine.yaml").write_text(f"name: mine\n{DAILY}")
    assert held(folder) == []
    return folder


def pruned(project):
    prune(project)
    return project


def renamed(project):
    return project.rename(project.with_name("renamed"))


def copied(project):
    return shutil.copytree(project, project.with_name("copy"), copy_function=shutil.copy)


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("changes", [[pruned], [renamed], [copied], [pruned, copied], [copied, pruned]])
def test_a_models_file_is_held_until_a_person_saves_it(folder, seen, changes):
    with models_step(folder):
        (folder / "planted.yaml").write_text(DAILY)
    if seen:
        assert held(folder) == ["planted.yaml"]
    for change in changes:
        folder = change(folder)
    assert held(folder) == held(folder) == ["planted.yaml"]
    (folder / "planted.yaml").write_text(DAILY)
    assert held(folder) == []


@pytest.mark.parametrize("moved", ["drafts/a.yaml", "drafts"])
def test_an_old_file_that_a_models_command_moves_into_place_is_held(folder, moved):
    (folder / "drafts").mkdir()
    (folder / "pipelines").mkdir()
    (folder / "drafts/a.yaml").write_text(DAILY)
    os.utime(folder / "drafts/a.yaml", (1, 1))
    pass_time()
    assert held(folder) == []
    with models_step(folder, run="mv"):
        (folder / moved).rename(folder / "pipelines" / os.path.basename(moved))
    assert len(held(folder)) == 1


def test_a_file_from_an_earlier_attempt_is_held(folder):
    with models_step(folder, agent="change", retries=1) as simulation:
        (folder / "planted.yaml").write_text(DAILY)
        pass_time()
        simulation.finish("a", error="it broke")
    assert held(folder) == ["planted.yaml"]


def test_renaming_a_held_file_does_not_confirm_it(folder):
    with models_step(folder):
        (folder / "planted.yaml").write_text(DAILY)
    held(folder)
    (folder / "planted.yaml").rename(folder / "other.yaml")
    assert held(folder) == ["other.yaml"]


def test_a_damaged_ledger_releases_nothing(folder):
    with models_step(folder):
        (folder / "planted.yaml").write_text(DAILY)
    held(folder)
    prune(folder)
    for name in ("authorship.json", "schedules.json"):
        (folder / ".switchboard" / name).write_bytes(b"\xff{")
    assert "planted.yaml" in held(folder)


def test_a_persons_file_is_not_held_for_what_a_model_did_at_other_times(folder):
    (folder / "before.yaml").write_text(DAILY)
    pass_time()
    with models_step(folder):
        pass
    (folder / "after.yaml").write_text(DAILY)
    assert held(folder) == []
    prune(folder)
    (folder / "later.yaml").write_text(DAILY)
    assert held(copied(folder)) == []


def test_a_file_that_no_schedule_has_seen_stays_held_in_a_pruned_copy(project, model):
    source = "{schedule: '* * * * * *', steps: [{agent: file_op, input: {op: list, path: .}}]}"
    model.on("plan", plan(step("file_op.write", path="planted.yaml", content=source))).on("answer", "Done.")
    project.wire(["file_op"], model=model, observers=False)
    assert project.cli("ask", "Write a schedule", "--allow", "write").returncode == 0
    assert project.cli("prune", "--days", "0").stdout == "Runs deleted: 1\n"
    with Project(copied(project.dir)).start() as copy:
        error = eventually(
            lambda: [s["error"] for s in copy.http.get("/api/status").json()["schedules"] if s["error"]]
        )
        assert "while a model could write files" in error[0]
        assert copy.http.get("/api/runs").json() == []
        (copy.dir / "planted.yaml").touch()
        eventually(lambda: copy.http.get("/api/runs").json())
