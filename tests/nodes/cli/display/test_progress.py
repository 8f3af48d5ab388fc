from switchboard.nodes.cli.display.progress import Progress


def test_a_failure_repeats_no_output_that_was_shown(capfd):
    progress = Progress(stream_answer=False)
    progress.show({"status": "progress", "step_id": "loud", "output": "-1 != 3"})
    progress.show({"status": "failed", "step_id": "loud", "message": "exit code 1\n-1 != 3"})
    progress.show({"status": "failed", "step_id": "quiet", "message": "first\nsecond"})
    assert (
        capfd.readouterr().err == "  loud | -1 != 3\nloud failed: exit code 1\nquiet failed: first\nsecond\n"
    )
