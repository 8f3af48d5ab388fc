"""The journal and its vault are deleted, replaced or corrupt."""

import json
import shutil

import pytest

from switchboard.router.journal.damage import Damaged
from switchboard.router.journal.reader import History
from switchboard.router.journal.writer import Journal
from tests.project import TOY, eventually

JUNK = b"not a database\n" * 1000
APPEND = "steps: [{agent: toy, input: {op: append, path: ledger, line: ran}}]"


def replace(file):
    shutil.copy(file, f"{file}.new")
    shutil.move(f"{file}.new", file)


def overwrite(file):
    file.write_bytes(JUNK)


def delete_log(file):
    file.with_name(f"{file.name}-wal").unlink()


def delete(file):
    file.unlink()


def move_folder(file):
    file.parent.rename(file.parent.with_name("elsewhere"))


@pytest.mark.parametrize("name", ["journal.db", "private.db"])
@pytest.mark.parametrize("harm", [delete, replace, overwrite, delete_log, move_folder])
def test_nothing_is_committed_to_a_file_that_is_no_longer_the_one_opened(tmp_path, name, harm):
    journal = Journal(tmp_path)
    harm(tmp_path / ".switchboard" / name)
    journal.write("INSERT INTO marks VALUES ('a', 'b')")
    with pytest.raises(Damaged, match="switchboard down"):
        journal.commit()


def test_readers_and_the_journals_own_upkeep_are_no_damage(tmp_path):
    journal = Journal(tmp_path)
    for number in range(3):
        journal.vault.keep_environment("run", {"A": "b"})
        journal.write("INSERT INTO marks VALUES ('a', ?)", number)
        journal.commit()
        assert History(tmp_path).vault.environment("run") == {"A": "b"}
        journal.tidy()
        journal.prune(0)
    assert journal.try_commit() and journal.take_committed() == []


@pytest.mark.parametrize("name", ["journal.db", "private.db"])
def test_a_corrupt_file_is_named_with_the_fix(tmp_path, name):
    (tmp_path / ".switchboard").mkdir()
    overwrite(tmp_path / ".switchboard" / name)
    with pytest.raises(Damaged, match=rf"{name} is corrupt.*move {name}\*"):
        Journal(tmp_path)


def test_corruption_past_the_header_is_named_too(tmp_path):
    journal = Journal(tmp_path)
    journal.db.close()
    journal.path.write_bytes(journal.path.read_bytes()[:4096].ljust(journal.path.stat().st_size, b"\xff"))
    with pytest.raises(Damaged, match="is corrupt"):
        History(tmp_path).runs()


def test_commands_name_a_corrupt_journal_and_its_fix_works(project):
    project.wire(files=[TOY], observers=False).write("p.yaml", APPEND)
    journal = project.write(".switchboard/journal.db", JUNK)
    for command in (["run", "p.yaml"], ["runs"], ["show", "3f9c"]):
        done = project.cli(*command)
        assert done.returncode and "journal.db is corrupt" in done.stderr, command
    assert not project.launcher.running() and journal.read_bytes() == JUNK
    journal.unlink()
    assert project.cli("run", "p.yaml").returncode == 0


@pytest.mark.parametrize("lost", [".switchboard", ".switchboard/journal.db"])
def test_no_run_goes_unrecorded_once_the_journal_is_deleted(project, lost):
    project.up(files=[TOY], observers=False).write("p.yaml", APPEND)
    http = project.http
    following = project.spawn(
        "run", project.write("h.yaml", "steps: [{agent: toy, input: {op: hold, path: go}}]")
    )
    eventually(lambda: "started" in following.stderr.readline())
    (project.dir / lost).rename(project.dir / "bin")

    assert "switchboard down" in following.communicate()[1] and following.returncode == 1
    done = project.cli("run", "p.yaml")
    assert done.returncode == 1 and "deleted" in done.stderr and "switchboard down" in done.stderr
    assert "deleted" in project.cli("status").stdout

    def refused():
        response = http.post("/api/runs?wait=60", json={"source": APPEND})
        return response.status_code == 507 and "deleted" in response.text

    assert refused()
    if lost != ".switchboard":
        killed = project.kill("router")
        eventually(lambda: project.pids().get("router", killed) != killed)
        assert refused()
    assert not (project.dir / "ledger").exists()

    assert project.cli("down").returncode == 0 and project.pids() == {}
    assert project.cli("run", "p.yaml").returncode == 0
    assert [run["title"] for run in json.loads(project.cli("runs", "--json").stdout)] == ["p.yaml"]
