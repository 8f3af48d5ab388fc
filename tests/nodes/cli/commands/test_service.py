"""Each test has its own HOME, and stand-ins for systemctl and loginctl that only take notes."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from switchboard.common.errors import InputError
from switchboard.nodes.dataflow.service_unit import Unit
from tests.project import PATIENCE, Project, eventually

STAND_IN = """#!/bin/sh
echo "${0##*/} $*" >> "$HOME/calls"
case "$*" in *"${REFUSED:-nothing}"*) echo "Failed to connect to bus" >&2; exit 1;; esac
"""


@pytest.fixture
def home(tmp_path):
    (tools := tmp_path / "home/my 100% bin").mkdir(parents=True)
    for name in ("systemctl", "loginctl"):
        (tools / name).write_text(STAND_IN)
        (tools / name).chmod(0o755)
    return tools.parent


@pytest.fixture
def project(tmp_path, home):
    with Project(tmp_path / '50%h of "Zoë\'s" $HOME') as project:
        project.env |= {"HOME": str(home), "PATH": f"{home}/my 100% bin:/usr/bin:/bin"}
        project.env.pop("XDG_CONFIG_HOME", None)
        yield project


def installed(project, home, **env):
    done = project.cli("service", "install", env=env)
    assert done.returncode == 0, done.stderr
    (unit,) = home.glob(".config/systemd/user/*.service")
    return unit, done.stderr


def test_a_service_is_installed_shown_and_removed(project, home):
    preview = project.cli("service")
    assert "not installed" in preview.stderr and not (home / ".config").exists()
    project.write("config.toml", '[llm]\nkey = "${MINE}${SAVED}"')
    project.write(".env", "SAVED=1")
    unit, said = installed(project, home, MINE="made-up-9f3k2", SAVED="1")
    assert "MINE" in said and "SAVED" not in said and "made-up" not in unit.read_text()
    assert (unit.parent / "default.target.wants" / unit.name).resolve() == unit
    assert (home / "calls").read_text().splitlines() == [
        "loginctl --no-ask-password enable-linger",
        "systemctl --user daemon-reload",
        f"systemctl --user restart {unit.name}",
    ]
    assert project.cli("service", "show").stdout == preview.stdout == unit.read_text()
    assert "sudo loginctl enable-linger" in installed(project, home, REFUSED="linger")[1]
    assert "Failed to connect" in installed(project, home, REFUSED="--user")[1]
    assert project.cli("service", "remove").returncode == 0
    assert f"systemctl --user stop {unit.name}" in (home / "calls").read_text()
    assert list(home.rglob("*.service")) == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("folder", ["plain", '50%h of "Zoë\'s" $HOME;', "ends in \\", "早报 "])
def test_systemd_reads_back_each_path_as_it_is(home, folder):
    unit, program = Unit(home / folder), home / "my 100% bin/systemctl"
    (file := home / unit.name).write_text(unit.text(str(program), f"/{folder}:/bin"))
    env = {"HOME": str(home), "XDG_RUNTIME_DIR": str(home), "PATH": os.environ["PATH"]}
    verify = ["systemd-analyze", "--user", "verify", file]
    done = subprocess.run(verify, env=env, capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr
    read = subprocess.run(
        verify, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True
    ).stdout
    assert f"WorkingDirectory: {unit.project}\n" in read and f"Environment: PATH=/{folder}:/bin\n" in read


def test_a_path_that_no_unit_can_hold_is_refused():
    with pytest.raises(InputError, match="Rename that folder"):
        Unit(Path("/a\nExecStartPre=/bin/true")).text("/bin/switchboard", "/bin")


def test_its_command_resumes_open_runs_and_catches_up_with_an_empty_environment(project, home):
    def runs(title):
        return [run["status"] for run in project.http.get("/api/runs", params={"q": title}).json()]

    project.write("drop.yaml", "on: {files: '*.txt'}\nsteps: [{run: 'cat {{params.event.path}}'}]")
    project.write("tick.yaml", "schedule: '@yearly'\nsteps: [{run: date}]")
    project.up(["shell"], observers=False)
    schedules = project.dir / ".switchboard/schedules.json"
    eventually(schedules.exists)
    project.http.post("/api/pause").raise_for_status()
    open_run = project.run([{"run": "echo resumed"}], wait=0)
    project.down()
    schedules.write_text(schedules.read_text().replace('"done":', '"done":-'))  # it has been down for years
    project.write("meanwhile.txt", "x")

    lines = installed(project, home)[0].read_text().replace("%%", "%").splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line)
    with subprocess.Popen(shlex.split(unit["ExecStart"]), cwd=unit["WorkingDirectory"], env={}) as service:
        try:
            assert project.settle(open_run["id"])["answer"]["stdout"] == "resumed\n"
            eventually(lambda: runs("drop.yaml") == runs("tick.yaml") == ["succeeded"])
        finally:
            service.terminate()
        assert service.wait(PATIENCE) == 0
    assert project.pids() == {}
