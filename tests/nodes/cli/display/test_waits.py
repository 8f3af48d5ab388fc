from switchboard.nodes.cli.display.waits import Change, describe_change


def test_nothing_is_added_within_a_line_of_the_input_or_the_diff():
    step = {"id": "s", "agent": "shell", "risk": "write", "input": {"command": "a\fb\nc"}}
    shown = describe_change(step, {"kind": "approval", "message": ""}, Change("-a\n+a\rb\n"))
    assert shown.endswith("      | a\fb\n      | c\n\n    -a\n    +a\rb")
