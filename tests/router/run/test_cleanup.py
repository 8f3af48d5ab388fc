from datetime import date

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Approve, Reject
from switchboard.common.protocol.plan import Step, Turn
from switchboard.router.plan import selection
from switchboard.router.run.export import pipeline_source
from tests.router.composing import World, look, save
from tests.router.simulation import load

TIDY = look("tidy", always=True)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SWITCHBOARD_PROJECT", raising=False)


def test_a_cleanup_without_after_runs_last_and_is_not_the_answer():
    world = World([look("a"), look("b", ["a"]), TIDY | {"input": "{{step:a.result}}"}])
    assert world.finish_all() == ["a", "b", "tidy"]
    assert world.view["answer"] == "b"
    assert load(pipeline_source(world.run))[1][2].after == ["b", "a"]


def test_it_runs_after_a_failure_which_stands_and_sees_what_happened():
    tidy = TIDY | {"input": "{{pipeline.failed_steps}} {{step:b.status}}"}
    world = World([look("a"), look("b", ["a"]), look("slow"), tidy, look("then", ["tidy"])])
    assert world.finish_all(failing=["a"]) == ["a", "slow", "tidy"]
    assert world.input("tidy") == '["a"] skipped'
    assert (world.view["status"], world.view["error"]) == ("failed", "Step 'a' failed: it broke")


def test_cleanups_keep_their_order_and_a_failure_among_them_is_told():
    world = World([look("a"), look("one", ["a"], always=True, retries=1), look("two", ["one"], always=True)])
    world.cancel_run()
    assert world.view["cleaning_up"]
    assert world.finish_all(failing=["one"]) == ["one", "one", "two"]
    assert world.view["status"] == "cancelled"
    assert world.view["error"] == "Cancelled by a person.\nThe clean-up 'one' failed too: it broke"


def test_a_slow_cleanup_does_not_hold_up_those_after_another():
    tidy = [
        look("slow", ["a"], always=True),
        look("one", ["a"], always=True),
        look("two", ["one"], always=True),
    ]
    world = World([look("a"), *tidy])
    world.finish("a", error="it broke")
    world.finish("one", error="it broke")
    assert world.working == ["slow", "two"]


def test_running_one_step_keeps_the_cleanups_that_can_follow_it():
    work = [look("up"), look("test", ["up"]), look("ship", ["test"]), look("other")]
    tidy = [
        look("down", always=True, input="{{step:up.result}}"),
        look("unship", always=True, input="{{step:ship.result}}"),
        look("apart", ["other"], always=True),
    ]
    _, steps = selection.only("test", *load({"steps": work + tidy}))
    assert {step.id: step.after for step in steps} == {"up": [], "test": ["up"], "down": ["test", "up"]}


def test_a_failed_cleanup_fails_a_run_that_had_gone_well():
    world = World([look("a"), TIDY])
    world.finish_all(failing=["tidy"])
    assert world.view["error"] == "Step 'tidy' failed: it broke"
    world.retry()
    assert world.finish_all() == ["tidy"]


def test_it_runs_past_a_budget_with_its_items_its_model_and_its_loop():
    polls = look("poll", always=True, until="{{step:poll.result}}", after=["tidy"])
    asks = {"id": "tell", "request": "Say so.", "always": True, "after": ["poll"]}
    world = World([look("a"), TIDY | {"for_each": [1, 2]}, polls, asks], max_seconds=100)
    world.clock += 200
    world.scheduler.heed_budgets()
    world.advance()
    for id, result in [("tidy.1", 1), ("tidy.2", 2), ("poll", False), ("poll", True)]:
        world.finish(id, result)
    world.thought(Turn(answer="Done."))
    assert world.statuses["tell"] == "succeeded"
    assert "max_seconds" in world.view["error"]


def test_it_runs_after_a_rejection_and_a_models_cleanup_still_asks():
    world = World([look("a", approve=True), {"id": "tidy", "run": "rm x", "always": True}], author="model")
    world.scheduler.answer(Reject(id="c", run="run"))
    world.advance()
    assert (world.view["status"], world.statuses["tidy"]) == ("waiting", "waiting")
    world.scheduler.answer(Approve(id="d", run="run"))
    world.advance()
    assert world.finish_all() == ["tidy"]
    assert world.view["status"] == "failed"


def test_it_waits_for_the_whole_ladder():
    world = World([look("a"), TIDY], mode="agent", max_rounds=3)
    assert world.finish_all(failing=["a"]) == ["a", "a"]
    world.thought([Step(id="fix", agent="look", author="model")])
    assert world.finish_all(failing=["a"]) == ["fix", "a", "tidy"]


def test_a_first_cancel_spares_a_running_cleanup_and_a_second_stops_all_of_it():
    world = World([look("a"), TIDY, look("later", ["tidy"], always=True)])
    world.finish("a")
    world.cancel_run()
    world.restart()
    assert world.running == ["tidy"]
    assert "switchboard cancel run" in world.view["hint"]
    world.cancel_run()
    assert world.statuses == {"a": "succeeded", "tidy": "cancelled", "later": "skipped"}
    assert world.view["error"].endswith("The clean-up was stopped by a person.")


def test_a_repeated_cancel_does_not_stop_a_cleanup_that_has_not_begun():
    world = World([look("a"), TIDY])
    world.cancel = lambda run, state, reason: None  # the step takes its time to stop
    world.cancel_run()
    world.cancel_run()
    assert world.finish_all(failing=["a"]) == ["a", "tidy"]


def test_retry_cleans_up_again():
    world = World([look("a"), look("b", ["a"]), TIDY | {"for_each": [1]}])
    world.finish_all(failing=["b"])
    world.retry()
    assert world.finish_all() == ["b", "tidy.1"]


@pytest.mark.parametrize("ending", ["its own failure", "another's failure", "a cancel"])
def test_only_a_sub_pipeline_that_has_begun_cleans_up_and_before_the_outer_one(ending):
    save("sub.yaml", look("a"), look("b", ["a"]), TIDY)
    calls = [{"id": "one", "pipeline": "sub.yaml"}, {"id": "two", "pipeline": "sub.yaml", "after": ["one"]}]
    world = World([look("other"), *calls, TIDY])
    if ending == "a cancel":
        world.cancel_run()
    ran = world.finish_all(failing=["one.a" if ending == "its own failure" else "other"])
    assert ran[-2:] == ["one.tidy", "tidy"]
    assert "one.b" not in ran
    assert "two.tidy" not in world.statuses


def test_a_sub_pipeline_that_has_cleaned_up_is_tried_again_from_its_start():
    save("sub.yaml", look("up"), look("test", ["up"]), TIDY)
    world = World([{"id": "s", "pipeline": "sub.yaml", "retries": 1}])
    assert world.finish_all(failing=["s.test"]) == ["s.up", "s.test", "s.tidy"] * 2


def test_a_whole_sub_pipeline_can_be_the_cleanup():
    save("sub.yaml", look("x"), look("y", ["x"]))
    world = World([look("a"), {"id": "tidy", "pipeline": "sub.yaml", "always": True}])
    world.cancel_run()
    assert world.finish_all() == ["tidy.x", "tidy.y"]


def test_a_cleanup_cannot_loop_over_the_work():
    with pytest.raises(InputError, match="can repeat only other clean-ups"):
        load({"steps": [look("a"), TIDY | {"until": "{{step:a.result}}"}]})


def test_the_runs_id_and_date_are_the_same_in_every_file_and_try():
    save("sub.yaml", look("a", input="{{ run.id }} {{run.date}} {{run.other}}"))
    world = World([{"id": "s", "pipeline": "sub.yaml"}])
    expected = f"run {date.fromtimestamp(world.run.created)} {{{{run.other}}}}"
    assert world.input("s.a") == expected
    world.finish_all(failing=["s.a"])
    world.clock += 3 * 86400
    world.retry()
    assert world.input("s.a") == expected


@pytest.mark.parametrize("miss", ["{{run.day}}", "{{ Run.ID }}", "{{run:id}}", "{{run.date.year}}"])
def test_a_near_miss_of_them_is_refused(miss):
    with pytest.raises(InputError, match=r"is no reference\. Write \{\{run\."):
        load({"steps": [look("a", input=miss)]})
