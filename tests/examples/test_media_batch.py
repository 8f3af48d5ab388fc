import json
import shutil
import subprocess

import pytest

from tests.project import ROOT, Project

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("media")) as project:
        shutil.copytree(ROOT / "examples/media-batch", project.dir, dirs_exist_ok=True)
        subprocess.run(["sh", "make-clips.sh"], cwd=project.dir, check=True)
        yield project.up(["shell"], observers=False)


def test_39_clips_finish_and_a_retry_runs_only_the_last(studio):
    done = studio.cli("run", "convert.yaml", "--json")
    run = json.loads(done.stdout)
    assert done.returncode == 1 and "clips/17.mp4" in run["error"]
    assert len(list((studio.dir / "small").iterdir())) == 39

    shutil.copy(studio.dir / "clips/16.mp4", studio.dir / "clips/17.mp4")
    done = studio.cli("retry", run["id"], "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["answer"]["stdout"].strip() == "40 clips are in small/"
    later = studio.events(run["id"])[run["seq"] :]
    assert [event["step_id"] for event in later if event["status"] == "started"] == ["convert.17", "report"]


def test_a_rerun_transcodes_only_what_changed(studio):
    clips = studio.dir / "clips"

    def transcoded():
        run = json.loads(studio.cli("run", "convert.yaml", "--json").stdout)
        assert run["status"] == "succeeded"
        return [step["id"] for step in run["steps"] if step["parent"] and not step["cached"]]

    shutil.copy(clips / "16.mp4", clips / "17.mp4")
    transcoded()
    for name in ("02.mp4", "03.mp4"):
        shutil.copy(clips / "04.mp4", clips / name)
    assert "clips/03.mp4 changed" in studio.cli("run", "convert.yaml", "--dry-run").stdout
    assert transcoded() == ["convert.2", "convert.3"]
    for clip in clips.iterdir():
        clip.touch()
    assert transcoded() == []
    (studio.dir / "small/05.mp4").unlink()
    assert transcoded() == ["convert.5"]


def test_a_review_that_rejects_twice_drives_two_fixes(studio):
    run = json.loads(studio.cli("run", "review.yaml", "--json").stdout)
    completed = [event for event in studio.events(run["id"]) if event["status"] == "completed"]
    story = [event["output"]["stdout"][:8] or event["step_id"] for event in completed]
    assert story == ["draft", "REJECTED", "fix", "REJECTED", "fix", "APPROVED"]
    assert run["status"] == "succeeded"
