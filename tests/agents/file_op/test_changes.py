import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.agents.file_op import agent
from switchboard.common.errors import SwitchboardError
from switchboard.common.secrets.known import keep_secret
from tests.steps import Step


def preview(folder, input):
    """The diff, or None if there is none to show."""
    try:
        return Step(agent, folder).preview(**input).diff
    except SwitchboardError:
        return None


def patched(before, diff):
    """`before` with a unified diff applied, checking every line that the diff quotes."""
    old, new, at = re.findall(r"[^\n]*\n|[^\n]+", before), [], 0
    diff = diff.replace("␍\n", "\r\n")
    for line in (
        diff.replace("\n\\ No newline at end of file\n", "\0").replace("\0", "\0\n").split("\n")[2:-1]
    ):
        text = line[1:-1] if line.endswith("\0") else f"{line[1:]}\n"
        if hunk := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(hunk[1]) - (not hunk[2])
            new, at = new + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == text
            at += 1
        if line[0] != "-":
            new.append(text)
    return "".join(new + old[at:])


@settings(derandomize=True, deadline=None, database=None)
@given(*[st.text("ab\n\n", max_size=30)] * 4)
def test_the_diff_turns_the_old_text_into_the_new(tmp_path_factory, head, old, new, tail):
    folder = tmp_path_factory.getbasetemp()
    (folder / "f").write_text(head + old + tail)
    diff = preview(folder, {"op": "write", "path": "f", "content": head + new + tail})
    assert patched(head + old + tail, diff or "") == head + new + tail


@pytest.mark.parametrize(
    "input, diff",
    [
        ({"op": "edit", "old": "b", "new": "é"}, "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\r\n-b\r\n+é\r\n"),
        ({"op": "append", "content": "c\n"}, "--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n a\r\n b\r\n+c\r\n"),
        ({"op": "delete"}, "--- a/f\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-a\r\n-b\r\n"),
        ({"op": "write", "path": "new", "content": "x\n"}, "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n"),
        ({"op": "read"}, None),
        ({"op": "edit", "old": "absent", "new": ""}, None),
        ({"op": "write", "path": "../f", "content": "x"}, None),
        ({"op": "write", "path": 5}, None),
        ({"op": "delete", "path": "."}, None),
    ],
)
def test_a_preview_shows_the_change_and_makes_none(tmp_path, input, diff):
    (tmp_path / "f").write_bytes(saved := "a\r\nb\r\n".encode("utf-16"))
    assert preview(tmp_path, {"path": "f"} | input) == diff
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [saved]


def test_a_long_rewrite_still_has_a_true_diff(tmp_path):
    before, after = ("".join(f"{number % step}\n" for number in range(20_000)) for step in (997, 991))
    (tmp_path / "f").write_text(before)
    assert patched(before, preview(tmp_path, {"op": "write", "path": "f", "content": after})) == after


def test_a_preview_hides_keys(tmp_path):
    keep_secret("made-up-previewed-key", "KEY")
    (tmp_path / ".env").write_text("KEY=made-up-previewed-key\n")
    assert "-KEY=[redacted:KEY]\n" in preview(tmp_path, {"op": "delete", "path": ".env"})


def test_the_preview_of_a_change_that_would_fail_says_why(tmp_path):
    with pytest.raises(SwitchboardError, match="outside the workspace"):
        Step(agent, tmp_path).preview(op="write", path="../f", content="x")
