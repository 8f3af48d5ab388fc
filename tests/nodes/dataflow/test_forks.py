import os

import psutil
import pytest

from switchboard.common.process.running_nodes import SEAT, find_nodes
from switchboard.nodes.dataflow import forks
from tests.project import Project, eventually

pytestmark = pytest.mark.skipif(not forks.IS_POSSIBLE, reason="nodes are forked only on Linux")


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("forks")) as project:
        project.wire(["shell", "file_op", "notify"], observers=False)
        file = project.dir / "dataflow.yml"
        file.write_text(file.read_text().replace("args: notify\n", "args: notify\n    env: {OWN: x}\n"))
        project.launcher.up()
        yield project


def node(project, id):
    return next(each for each in find_nodes(project.dir) if each.id == id)


def test_built_in_nodes_are_forks_unless_they_have_variables_of_their_own(flow):
    forked = {each.id for each in find_nodes(flow.dir) if each.process != each.spawned}
    assert forked == {"router", "client", "shell", "file_op"}
    assert node(flow, "shell").process.parent() == flow.dora().parent()


def test_a_fork_holds_none_of_the_supervisors_files(flow):
    held = [each.path for each in node(flow, "file_op").process.open_files()]
    assert not any(path.endswith(("runner.lock", "dora.log")) for path in held)


@pytest.mark.parametrize("victim", ["process", "spawned"])
def test_killing_a_fork_or_its_seat_ends_both_and_restarts_that_node_alone(flow, victim):
    before, shell = flow.pids(), node(flow, "shell")
    pair = [shell.process, shell.spawned]
    getattr(shell, victim).kill()
    eventually(lambda: not any(psutil.pid_exists(each.pid) for each in pair))
    eventually(lambda: flow.run([{"run": "echo back"}])["status"] == "succeeded")
    assert {id for id, pid in flow.pids().items() if pid != before[id]} == {"shell"}


def test_a_fork_has_its_seats_output_even_while_the_seat_is_still_asking(flow):
    """`echo` is made to linger with its output redirected, as it does on a busy machine."""
    seat = flow.dir / ".switchboard/dora" / SEAT
    seat.write_text(f'echo() {{ command echo "$@"; sleep 1000; }}\n{seat.read_text()}')
    before = flow.kill("shell")
    eventually(lambda: flow.pids().get("shell", before) != before)
    eventually(lambda: flow.run([{"run": "echo back"}])["status"] == "succeeded")
    shell = node(flow, "shell")
    assert os.readlink(f"/proc/{shell.process.pid}/fd/1") != os.readlink(f"/proc/{shell.spawned.pid}/fd/1")
