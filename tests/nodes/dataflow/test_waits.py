import psutil
import pytest

from switchboard.common.errors import SwitchboardError
from switchboard.nodes.dataflow import waits
from switchboard.nodes.dataflow.waits import Wait


def test_a_wait_for_a_frozen_router_says_so_and_ends(project, monkeypatch, capsys):
    project.up(observers=False)
    monkeypatch.setattr(waits, "_QUIET_SECONDS", 0)
    router = psutil.Process(project.pids()["router"])
    router.suspend()
    with pytest.raises(SwitchboardError, match=r"Gave up.*switchboard down"):
        wait = Wait(project.dir, patience=1)
        wait.look()
        project.launcher.api.status(wait)
    router.resume()
    assert capsys.readouterr().err == "Waiting for the dataflow. It does not answer.\n"
