import json

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Approve, Retry
from switchboard.common.protocol.messages import Preview
from switchboard.common.secrets.known import keep_secret
from switchboard.router.run import approvals
from tests.router.simulation import Simulation

TO = {"id": "command", "run": "run"}
CHANGE = {"id": "w", "agent": "change", "approve": True}


def approve(world, state=None, **fields):
    seqs = [each.wait.seq for each in world.run.waiting.values()]
    current = approvals.Current(dict.fromkeys(seqs, Preview(state=state))) if state else None
    world.scheduler.answer(Approve(**TO, **fields), current)
    world.advance()


def sent(world, id="w"):
    return json.loads(world.sent[id])


def after(result, step):
    world = Simulation([{"id": "a", "agent": "look"}, step | {"id": "w", "after": "a", "approve": True}])
    world.finish("a", result)
    return world


def test_an_approval_covers_one_attempt():
    world = Simulation([CHANGE | {"retries": 1}])
    version = approvals.version(world.run, world.run.steps["w"].wait, None)
    for _ in range(2):
        assert world.statuses == {"w": "waiting"}
        approve(world)
        world.finish("w", error="it broke")
    world.scheduler.retry(Retry(**TO), None)
    world.advance()
    with pytest.raises(InputError, match="no longer what was shown"):
        approve(world, version=version)


def test_an_attempt_that_is_sent_again_keeps_its_approval():
    world = Simulation([CHANGE])
    approve(world, state="seen")
    world.restart()
    row = json.loads(world.scheduler.row_again(world.run.steps["w"]))
    assert row == sent(world) and row["context"]["approved"] == "seen"


def test_an_outdated_step_waits_though_it_needed_no_approval_at_first():
    world = Simulation([CHANGE | {"approve": False}])
    world.scheduler.lost(world.run.steps["w"], "it died")
    approve(world, state="seen")
    world.finish("w", error=approvals.OUTDATED)
    assert world.view["steps"][0]["wait"]["message"] == approvals.OUTDATED


def test_steps_are_announced_together_once_their_previews_have_come():
    world = Simulation([{"id": "a", "agent": "look"}, *(CHANGE | {"id": id, "after": "a"} for id in "vw")])
    answers = []
    world.preview = lambda run, state, then: answers.append(then)
    world.finish("a")
    for answer in answers:
        assert (world.view["status"], world.run.waiting) == ("running", {})
        answer(Preview(state="first"))
        world.advance()
    with pytest.raises(InputError, match="'v', 'w'"):
        approve(world, state="second")
    assert world.view["status"] == "waiting"


@pytest.mark.parametrize(
    "value, command",
    [
        ("old report.txt", "rm -fv old report.txt"),
        ("$(touch x)", "ls $(touch x)"),
        ("$(touch x)", """echo "Name is '$(touch x)'" """),
        ("Title `id`", "echo Name `id`"),
        ("one\ntouch x", "echo two\ntouch x"),
        ("42\n", "echo 42\n x"),
        ("*", "rm -v *"),
        ("-r", "rm -v -r x"),
    ],
)
def test_an_edit_that_keeps_inserted_text_other_than_a_plain_word_is_refused(value, command):
    world = after(value, {"run": "echo {{step:a.result}}"})
    with pytest.raises(InputError, match="still holds inserted text"):
        approve(world, input={"command": command})
    approve(world, input={"command": 'ls "$TEXT"'})
    assert sent(world)["input"] == {"command": 'ls "$TEXT"'}


@pytest.mark.parametrize("word", ["docs/résumé-2.txt", "-5", ""])
def test_an_edit_may_keep_a_plain_word(word):
    world = after(word, {"run": "echo {{step:a.result}}"})
    approve(world, input={"command": f"ls {word}"})
    assert sent(world)["input"] == {"command": f"ls {word}"}


def test_an_edit_that_changes_nothing_keeps_inserted_text_apart():
    world = after("$(touch x)", {"run": "echo {{step:a.result}}"})
    approve(world, input=world.view["steps"][1]["wait"]["template"])
    assert sent(world)["input"]["command"]["values"] == ["$(touch x)"]


def test_an_edit_of_a_wait_that_was_stored_with_references_does_not_write_them():
    world = after("text", CHANGE | {"input": {"text": "{{step:a.result}}"}})
    stored = '"template":{"text":"{{step:a.result}}"}'
    world.rows = [row.replace('"template":{"text":"text"}', stored) for row in world.rows]
    world.restart()
    with pytest.raises(InputError, match="Write its value"):
        approve(world, input={"text": "{{step:a.result}}!"})


def test_a_marker_stands_for_its_secret_only_in_the_field_that_held_it():
    keep_secret("made-up-key-in-an-edit", "EDITED")
    world = after("made-up-key-in-an-edit", CHANGE | {"input": {"text": "{{step:a.result}}", "to": "x"}})
    with pytest.raises(InputError, match="never filled in"):
        approve(world, input={"text": "", "to": "[redacted:EDITED]"})
    approve(world, input={"text": "key: [redacted:EDITED]", "to": "x"})
    assert sent(world)["input"]["text"] == "key: made-up-key-in-an-edit"


def test_steps_that_an_allowed_agent_releases_stay_bound_to_what_was_announced():
    changes = ({"id": id, "agent": "change", "after": "a"} for id in "vw")
    world = Simulation([{"id": "a", "agent": "look"}, *changes], "model")
    world.preview = lambda run, state, then: then(Preview(state="announced"))
    world.finish("a")
    approve(world, step="v", allow_agent=True)
    assert sent(world)["context"]["approved"] == "announced"
    world.finish("w", error=approvals.OUTDATED)
    assert world.statuses["w"] == "waiting"
