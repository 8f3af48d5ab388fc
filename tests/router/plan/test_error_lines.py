"""Each mistake is made in one line of a good file, and its error must name that line."""

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import PipelineBody
from switchboard.router.plan.load import load
from tests.router.simulation import catalog

GOOD = """\
name: release
allow:
  - write
params:
  who: world
steps:
  - id: build
    run: echo "building" {{params.who}}
    timeout: 30
  - id: check
    after: [build]
    run: |
      echo first
      echo {{ step:build.output }}
      echo last
    env:
      FIRST: "one"
      SECOND: 'two'
  - id: ship
    cwd: out
    run: "echo done"
answer: ship
"""
MISTAKES = [
    (1, 'name: "release'),
    (1, "name release"),
    (2, "allow"),
    (3, "  - wrte"),
    (4, "params"),
    (5, "  who: 'world"),
    (6, "steps"),
    (7, "  - id build"),
    (7, '  - id: "build'),
    (8, "    run echo building"),
    (8, "    run: echo {{param.who}}"),
    (8, "    run: echo {{params.woh}}"),
    (8, "    run: echo a: b"),
    (9, "    timeout 30"),
    (9, "    timeout:30"),
    (9, "      timeout: 30"),
    (9, "   timeout: 30"),
    (9, "\ttimeout: 30"),
    (9, "    timeout: soon"),
    (9, "    timeuot: 30"),
    (11, "    after: [build"),
    (11, "    after: [biuld]"),
    (14, "      echo {{ step:biuld.output }}"),
    (14, "      echo {{step:build.outptu}}"),
    (14, "      echo {{steps.build.output}}"),
    (15, "      echo {{params.woh}}"),
    (16, "    env: {A: b"),
    (17, '      FIRST: "one'),
    (17, '      FIRST "one"'),
    (18, "      SECOND: 'two"),
    (18, '      SECOND: "{{step:biuld}}"'),
    (19, "  - id: build"),
    (20, '    cwd: "{{params.woh}}"'),
    (21, '    run: "echo done'),
    (21, '    run: "echo \\d"'),
    (22, "answer: shpi"),
    (22, "answer ship"),
]


def loaded(source):
    return load(PipelineBody(source=source, file="release.yaml"), catalog(), "person")


def test_the_file_itself_is_good():
    assert len(loaded(GOOD)[1]) == 3


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize(("line", "written"), MISTAKES)
def test_an_error_names_the_faulty_line(line, written, line_end):
    lines = GOOD.split("\n")
    lines[line - 1] = written
    with pytest.raises(InputError, match=f"^release.yaml:{line}: ") as caught:
        loaded(line_end.join(lines))
    assert caught.value.line == line
