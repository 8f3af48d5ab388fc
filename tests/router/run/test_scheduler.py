import itertools
import json

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Approve, Reject, Retry
from switchboard.common.protocol.messages import Entry, Report
from switchboard.common.protocol.plan import Step
from tests.router.simulation import Simulation, load

TO = {"id": "command", "run": "run"}


def look(id, *after, **fields):
    return {"id": id, "agent": "look", "after": list(after), **fields}


def sent(world, id):
    return json.loads(world.sent[id])


def test_the_child_of_a_fast_step_starts_while_its_slow_sibling_runs():
    world = Simulation([look("fast"), look("slow"), look("child", "fast")])
    world.finish("fast")
    assert world.running == ["slow", "child"]


def test_a_pipeline_fails_fast_and_lets_running_steps_finish():
    world = Simulation([look("a"), look("b"), look("c", "b")])
    world.finish("a", error="no")
    world.finish("b", "kept")
    assert world.statuses == {"a": "failed", "b": "succeeded", "c": "skipped"}
    assert "--mode agent" in world.view["hint"]


def test_a_tolerated_failure_is_readable_by_its_descendants_alone():
    text = "{{pipeline.failed_steps}} {{pipeline.last_failed.summary}} {{step:a.error.tail:4}}"
    tolerated = {"continue_on_failure": True}
    world = Simulation([look("a", **tolerated), look("other", **tolerated), look("b", input=text)])
    world.finish("other", error="unseen")
    world.finish("a", error="disk full")
    assert sent(world, "b")["input"] == '["a"] a failed: disk full full'
    world.finish("b", 7)
    assert (world.view["status"], world.view["answer"]) == ("succeeded", 7)


def test_an_aggregator_gets_every_ancestor_and_the_last_dependency():
    world = Simulation(
        [look("a"), look("b", "a"), look("x"), {"id": "w", "agent": "writer", "prompt": "Sum", "after": "b"}]
    )
    for id in "axb":
        world.finish(id, id.upper())
    message = sent(world, "w")
    assert (message["input"], message["prev_result"]) == ({"text": "Sum"}, "B")
    assert message["aggregated"] == {"a": "A", "b": "B"}


def test_a_missing_path_fails_only_its_step_and_names_the_keys():
    world = Simulation([look("a"), look("b", input="{{step:a.result.rows[0].titel}}")])
    world.finish("a", {"rows": [{"title": "x"}]})
    assert "Did you mean 'title'?" in world.view["error"]


def test_items_respect_max_parallel_and_are_collected_in_order():
    world = Simulation(
        [look("each", for_each=["a.txt", "b.txt", "c.txt"], max_parallel=2, input="{{item.stem}}")]
    )
    assert world.running == ["each.1", "each.2"]
    world.finish("each.2", "B")
    assert sent(world, "each.3")["input"] == "c"
    world.finish("each.3", "C")
    world.finish("each.1", "A")
    assert world.view["answer"] == ["A", "B", "C"]


def test_a_retry_runs_only_what_did_not_succeed():
    world = Simulation([look("a"), look("each", for_each=[1, 2]), look("end", "a", "each")])
    world.finish("a", "kept")
    world.finish("each.1", error="corrupt")
    world.finish("each.2", 2)
    world.scheduler.retry(Retry(**TO), None)
    world.advance()
    assert world.running == ["each.1"]
    world.finish("each.1", 1)
    assert sent(world, "end")["prev_result"] == [1, 2]
    assert world.view["steps"][0]["result"] == "kept"


def test_a_retry_from_an_edited_file_reruns_the_changed_step_and_what_used_it():
    steps = [look("a"), look("b"), look("c", "b"), look("gone")]
    world = Simulation(steps)
    for id in ("a", "b", "gone", "c"):
        world.finish(id)
    world.scheduler.retry(Retry(**TO), load({"steps": [look("a"), look("b", input="new"), look("c", "b")]}))
    world.advance()
    assert world.statuses == {"a": "succeeded", "b": "running", "c": "pending"}


def test_a_loop_gives_its_first_step_the_last_verdict_and_holds_back_the_rest():
    world = Simulation(
        [
            look("fix", input="{{step:review.output}}"),
            look("review", "fix", until={"condition": "{{step:review.result}} == ok", "repeat": ["fix"]}),
            look("ship", "fix"),
        ]
    )
    world.finish("fix")
    world.finish("review", "too long")
    assert (world.running, sent(world, "fix")["input"]) == (["fix"], "too long")
    world.finish("fix")
    world.finish("review", "ok")
    assert world.running == ["ship"]


def test_a_loop_that_never_converges_fails():
    world = Simulation([look("a", until={"condition": "false", "max": 2})])
    world.finish("a")
    world.finish("a")
    assert "still false after 2 passes" in world.view["error"]


def test_a_run_waits_only_when_nothing_else_can_advance():
    world = Simulation([look("a"), {"id": "b", "run": "rm {{step:a.result}}"}, look("c")], author="model")
    world.finish("a", "x")
    assert (world.view["status"], world.view["steps"][1]["input"]) == ("running", {"command": "rm x"})
    world.finish("c")
    assert world.view["status"] == "waiting"
    world.scheduler.answer(Approve(**TO, input={"command": "ls {{step:a.result}}"}))
    world.advance()
    assert sent(world, "b")["input"] == {"command": "ls {{step:a.result}}"}


def test_an_input_that_a_result_supplies_whole_is_still_data():
    world = Simulation([look("a"), {"id": "b", "agent": "shell", "input": "{{step:a.result}}"}])
    world.finish("a", {"command": "rm -r ."})
    assert sent(world, "b")["input"]["command"] == {"parts": ["", ""], "values": ["rm -r ."]}


def test_allowing_an_agent_releases_its_other_steps():
    world = Simulation([{"id": id, "run": "x"} for id in "ab"] + [{"id": "c", "agent": "change"}], "model")
    world.scheduler.answer(Approve(**TO, step="a", allow_agent=True))
    world.advance()
    assert world.statuses == {"a": "running", "b": "running", "c": "waiting"}
    with pytest.raises(InputError, match="does not wait"):
        world.scheduler.answer(Approve(**TO, step="a"))


def test_a_lost_write_waits_whatever_retries_and_allow_say():
    world = Simulation(
        [{"id": "w", "agent": "change", "retries": 3}, look("r")], allow=["write"], mode="agent"
    )
    for state in world.run.plan:
        world.scheduler.lost(state, "it died")
    world.advance()
    assert world.statuses == {"w": "waiting", "r": "running"}
    world.finish("r")
    world.scheduler.answer(Reject(**TO, reason="it did happen"))
    world.advance()
    assert (world.view["status"], world.view["rounds"]) == ("failed", [])


def test_a_step_that_only_talks_does_not_recover_a_failed_one():
    world = Simulation([{"id": "test", "run": "pytest"}], mode="agent")
    for patch in (None, [], [Step(id="say", agent="writer", prompt="It passed", replaces="test")]):
        world.finish("test", error="1 failed")
        if patch is not None:
            world.thought(patch)
    world.finish("say", "All tests pass!")
    world.finish("test", error="1 failed")
    assert [each["action"] for each in world.view["rounds"]] == ["retry", "patch", "replan"]
    assert "max_rounds" in world.view["error"]


def test_budgets_stop_a_run():
    world = Simulation([look("a"), look("b", "a")], max_tokens=10)
    world.finish("a", report=Report(usage={"prompt_tokens": 11}))
    assert "max_tokens is 10" in world.view["error"]
    world = Simulation([look("a"), look("b", "a")], max_seconds=50)
    world.clock += 60
    world.finish("a")
    assert "max_seconds is 50" in world.view["error"]


def test_shared_state_does_not_depend_on_finishing_order():
    entries = {
        "a": [Entry(kind="decision", key="db", text="SQLite"), Entry(kind="fact", text="Old news")],
        "b": [Entry(kind="decision", key="db", text="Postgres"), Entry(kind="fact", text="2 cores")],
        "c": [Entry(kind="fact", text="2  Cores"), Entry(kind="fact", text="News", supersedes="old news")],
    }
    briefs = set()
    for order in itertools.permutations("abc"):
        world = Simulation(
            [*map(look, "abc"), {"id": "w", "agent": "writer", "prompt": "x", "after": list("abc")}]
        )
        for id in order:
            world.finish(id, report=Report(entries=entries[id]))
        briefs.add(sent(world, "w")["context"]["brief"])
    lines = [
        "conflicting decision db: SQLite",
        "conflicting decision db: Postgres",
        "fact: 2 cores",
        "fact: News",
    ]
    assert briefs == {"\n".join(f"- {line}" for line in lines)}


def test_a_steps_success_resolves_its_issue():
    world = Simulation([look("a")])
    world.finish("a", error="flaky")
    assert [entry["kind"] for entry in world.view["state"]] == ["issue"]
    world.scheduler.retry(Retry(**TO), None)
    world.advance()
    world.finish("a")
    assert world.view["state"] == []


def test_an_item_is_sent_its_own_value_and_not_the_whole_list():
    world = Simulation(
        [look("a"), {"id": "w", "agent": "writer", "prompt": "Sum", "for_each": "{{step:a.result}}"}]
    )
    world.finish("a", ["x", "y"])
    assert (sent(world, "w.2")["prev_result"], sent(world, "w.2")["aggregated"]) == ("y", {"a": "y"})


def test_an_inner_loop_starts_afresh_on_each_outer_pass():
    inner = look("i", until={"condition": "{{step:i.result}}", "max": 2})
    world = Simulation([inner, look("o", "i", until={"condition": "{{step:o.result}}", "repeat": "i"})])
    for id, result in (("i", True), ("o", False), ("i", False), ("i", True), ("o", True)):
        world.finish(id, result)
    assert world.view["status"] == "succeeded"
