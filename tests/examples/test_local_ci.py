import json
import os
import shutil
import subprocess
import sys

from tests.project import ROOT


def test_local_ci_checks_builds_drafts_and_waits_before_it_publishes(project, model):
    shutil.copytree(ROOT / "examples/local-ci", project.dir, dirs_exist_ok=True)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Count words"]):
        subprocess.run([*git, *arguments], cwd=project.dir, check=True, capture_output=True)
    model.on("agent", "It counts words.", {"score": 9})
    project.up(["shell", "file_op", "react"], model=model, observers=False)

    tools = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    done = project.cli("run", "ci.yaml", "--set", "version=1.10", "--set", "tools=[]", "--json", env=tools)
    assert done.returncode == 3, done.stderr
    run = json.loads(done.stdout)
    lint, test = run["steps"][:2]
    assert max(lint["started"], test["started"]) <= min(lint["ended"], test["ended"])
    assert "2 passed" in test["result"]["stdout"] and "- Count words" in model.requests[0].text
    assert not (project.dir / "published").exists()

    assert project.cli("approve", run["id"]).returncode == 0
    assert project.settle(run["id"])["status"] == "succeeded"
    assert (project.dir / "published/1.10/CHANGELOG.md").read_text() == "It counts words."
    program = [sys.executable, project.dir / "published/1.10/wordfreq-1.10.pyz"]
    assert subprocess.check_output(program, input=b"a A") == b"2 a\n"
