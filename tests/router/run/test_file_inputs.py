import json

import pytest

from switchboard import File
from tests.router.bench import Bench

FILE = File(b"\0", "a.bin").reference
READ = {"id": "a", "agent": "file_op", "input": {"op": "read", "path": "a.bin"}}


def after_reading(step, result=FILE):
    bench = Bench(json.dumps({"steps": [READ, {"id": "b"} | step]}))
    bench.finish("a", result)
    return bench


def saving(op, content):
    return {"agent": "file_op", "input": {"op": op, "path": "out", "content": content}}


def test_a_file_reaches_an_input_that_takes_one_and_other_objects_still_become_text():
    step = saving("write", "{{step:a.result}}")
    assert after_reading(step).input("b")["content"] == FILE
    assert after_reading(step, {"$file": "no"}).input("b")["content"] == '{"$file": "no"}'


def test_a_command_is_told_which_of_its_values_are_files():
    command = after_reading({"run": "cp {{step:a.result}} {{step:a.result.name}}"}).input("b")["command"]
    assert (command["files"], command["values"][1]) == ([0], "a.bin")


@pytest.mark.parametrize(
    "step, result",
    [
        (saving("append", "{{step:a.result}}"), FILE),
        (saving("write", "See {{step:a.result}}"), FILE),
        (saving("write", "{{step:a.result}}"), [FILE]),
        ({"run": "cat {{step:a.result}}"}, [FILE]),
    ],
)
def test_a_reference_never_stands_in_for_its_content(step, result):
    assert "holds the file a.bin, where only text" in after_reading(step, result).run.steps["b"].error
