"""A run belongs to its caller, and the caller gets its answer exactly."""

import os
import shutil
import subprocess

import pytest

from tests.project import SWITCHBOARD, Project


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("caller")) as project:
        env = {"TARGET": "prod", "ONLY_UP": "here", "DEPLOY_API_KEY": "made-up-prod-key-1"}
        yield project.up(["shell", "file_op"], observers=False, env=env)


def shell(project, line, **env):
    env = project.env | {"PATH": f"{os.path.dirname(SWITCHBOARD)}:{project.env['PATH']}"} | env
    return subprocess.run(["bash", "-c", line], cwd=project.dir, env=env, capture_output=True, timeout=300)


def test_a_run_keeps_its_callers_variables_and_umask_across_a_restart(flow):
    flow.write(
        "deploy.yaml",
        """steps:
          - {id: save, agent: file_op, input: {op: write, path: made/file, content: x}, approve: true}
          - agent: shell
            after: save
            input: {command: 'echo $TARGET,$ONLY_UP,$(umask),$DEPLOY_API_KEY', keys: [DEPLOY_API_KEY]}""",
    )
    env = {
        "TARGET": "staging",
        "DEPLOY_API_KEY": "made-up-staging-key-1",
        "UNUSED": "left-out-of-the-journal",
    }
    started = shell(flow, "umask 077; unset ONLY_UP; switchboard run deploy.yaml", **env)
    flow.kill("router")
    assert (
        flow.cli("approve", started.stderr.split()[1].decode()).stdout
        == "staging,,0077,made-up-staging-key-1\n"
    )
    assert [(flow.dir / name).stat().st_mode & 0o777 for name in ("made", "made/file")] == [0o700, 0o600]
    assert not any(b"left-out-of" in file.read_bytes() for file in flow.dir.glob(".switchboard/journal.db*"))


def test_a_run_over_http_gets_the_dataflows_variables_unless_it_brings_its_own(flow):
    assert flow.run([{"run": "echo $TARGET"}])["answer"]["stdout"] == "prod\n"
    assert flow.run([{"run": "echo $TARGET"}], environment={"TARGET": "test"})["answer"]["stdout"] == "test\n"


@pytest.mark.parametrize(
    "command",
    ["head -c 3000 /dev/zero | tr '\\0' '\\351'", "printf 'no end'", "seq 2500000"],
    ids=["latin", "open", "long"],
)
def test_a_redirected_answer_is_the_bytes_that_were_printed(flow, command):
    flow.write("print.yaml", f"steps:\n  - run: |-\n      {command}")
    done = shell(flow, "switchboard run print.yaml > answer")
    assert done.returncode == 0 and (flow.dir / "answer").read_bytes() == shell(flow, command).stdout


def test_a_long_output_is_written_whole_or_not_at_all(flow):
    def copy(lines):
        write = {"op": "write", "path": f"{lines}.txt", "content": "{{step:s.output}}"}
        return flow.run([{"id": "s", "run": f"seq {lines}"}, {"agent": "file_op", "input": write}])

    assert copy(1_300_000)["status"] == "succeeded"
    assert (flow.dir / "1300000.txt").read_text().count("\n") == 1_300_000
    assert "more than a result holds" in copy(2_500_000)["error"] and not (flow.dir / "2500000.txt").exists()


def test_a_copied_project_acts_on_its_own_folder(project, tmp_path):
    project.wire(["shell"], observers=False).write(
        "sub/wait.yaml", "steps: [{run: touch done, approve: true}]"
    )
    id = project.cli("run", "sub/wait.yaml", "--workspace", "sub").stderr.split()[1]
    with Project(shutil.copytree(project.dir, tmp_path / "copy")) as copy:
        assert copy.cli("approve", id).returncode == 0
        assert (copy.dir / "sub/done").exists() and not (project.dir / "sub/done").exists()


def test_a_run_finishes_when_its_reader_has_left(project):
    project.wire(["shell"], observers=False)
    project.write(
        "long.yaml", "steps: [{run: 'for n in 1 2 3 4 5; do echo $n; sleep 0.2; done; touch done'}]"
    )
    shell(project, "switchboard run long.yaml 2>&1 | head -3")
    assert (project.dir / "done").exists() and "succeeded" in project.cli("runs").stdout
