import os
import sys

from switchboard.nodes.cli.display.progress import Progress
from switchboard.nodes.dataflow import terminal


def test_a_failure_repeats_no_output_that_was_shown(capfd):
    progress = Progress(stream_answer=False)
    progress.show({"status": "progress", "step_id": "loud", "output": "-1 != 3"})
    progress.show({"status": "failed", "step_id": "loud", "message": "exit code 1\n-1 != 3"})
    progress.show({"status": "failed", "step_id": "quiet", "message": "first\nsecond"})
    assert (
        capfd.readouterr().err == "  loud | -1 != 3\nloud failed: exit code 1\nquiet failed: first\nsecond\n"
    )


def test_a_pipe_never_gets_a_withdrawn_draft(monkeypatch):
    ours, theirs = os.pipe()
    with open(theirs, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        progress = Progress(stream_answer=True)
        progress.show({"status": "answer", "output": "Yes, deploy it"})
        progress.finish("No. Do not deploy.", is_prose=False)
    with open(ours) as reader:
        assert reader.read() == "No. Do not deploy."


def test_quiet_leaves_warnings_in(capfd, monkeypatch):
    monkeypatch.setattr(terminal, "_quiet", True)
    progress = Progress(stream_answer=False)
    progress.show({"status": "log", "message": "Downloading."})
    progress.show({"status": "log", "message": "Warning: no price."})
    assert capfd.readouterr().err == "Warning: no price.\n"
