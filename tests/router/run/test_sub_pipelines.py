import os
from pathlib import Path

import pytest

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Approve, Reject
from switchboard.common.protocol.messages import Inexact, Report
from switchboard.common.protocol.plan import Step
from switchboard.router.node.situation import outcome_of
from switchboard.router.run.export import pipeline_source
from tests.router.composing import World, look, save
from tests.router.simulation import load

CALL = {"id": "call", "pipeline": "sub.yaml"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SWITCHBOARD_PROJECT", raising=False)
    save(
        "sub.yaml", look("a", input="{{params.x}}"), look("b", input="{{step:a.result}}"), params={"x": "own"}
    )


def refusal(source, author="person"):
    with pytest.raises(InputError) as caught:
        load(source, author)
    return caught.value


def test_a_sub_pipeline_has_its_own_ids_and_parameters_and_its_answer_is_the_result():
    call = CALL | {"params": {"x": "{{step:a.result}}!"}}
    world = World([look("a"), call, look("b", input="{{step:call.result}}")], params={"x": "outer"})
    assert world.finish_all() == ["a", "call.a", "call.b", "b"]
    assert [world.input(id) for id in ("call.a", "call.b", "b")] == ["a!", "call.a", "call.b"]
    shown = world.view["steps"][1]
    assert (shown["pipeline"], shown["input"], shown["status"]) == ("sub.yaml", {"x": "a!"}, "succeeded")


def test_an_aggregator_inside_sees_what_it_would_see_alone():
    write = {"id": "w", "agent": "writer", "prompt": "{{pipeline.failed_steps}}", "after": ["a"]}
    save("sub.yaml", look("a", continue_on_failure=True), write, request="Be brief.")
    world = World([look("outer"), CALL | {"after": ["outer"]}])
    world.finish_all(failing=["call.a"])
    assert '"aggregated":{"a":{"error"' in world.sent["call.w"]
    assert '"query":"Be brief."' in world.sent["call.w"]
    assert world.input("call.w") == {"text": '["a"]'}


@pytest.mark.parametrize(
    ("default", "given", "got"),
    [
        ("1", "'{{step:n.result}}'", 7),
        ("text", "'{{step:n.result}}'", "7"),
        ("", "3.10", "3.10"),
        ("false", "True", True),
        ("[]", "[1, {a: '{{step:n.result}}'}]", [1, {"a": "7"}]),
    ],
)
def test_a_parameter_is_read_by_its_default_as_one_from_the_command_line_is(default, given, got):
    Path("sub.yaml").write_text(
        f"params:\n  x: {default}\nsteps: [{{id: a, agent: look, input: {{v: '{{{{params.x}}}}'}}}}]"
    )
    source = (
        f"steps: [{{id: n, agent: look}}, {{id: call, pipeline: sub.yaml, after: n, params: {{x: {given}}}}}]"
    )
    world = World([look("n")])
    world.cancel_run()
    world.retry(source=source)
    world.finish("n", "7")
    assert world.input("call.a") == {"v": got}


def test_each_item_runs_the_file_within_max_parallel_and_a_failure_spares_the_others():
    world = World([CALL | {"for_each": ["p", "q", "r"], "max_parallel": 1, "params": {"x": "{{item}}"}}])
    assert world.finish_all(failing=["call.2.a"]) == [
        "call.1.a",
        "call.1.b",
        "call.2.a",
        "call.3.a",
        "call.3.b",
    ]
    assert world.input("call.3.a") == "r"
    assert "call.2.a' failed: it broke" in world.view["error"]
    world.retry()
    assert world.finish_all() == ["call.2.a", "call.2.b"]
    assert world.view["answer"] == ["call.1.b", "call.2.b", "call.3.b"]


def test_when_skips_the_whole_file_and_approve_shows_its_parameters_first():
    world = World([CALL | {"id": "no", "when": "false"}, CALL | {"approve": True, "params": {"x": 1}}])
    assert world.statuses == {"no": "skipped", "call": "waiting"}
    assert world.view["steps"][1]["input"] == {"x": 1}
    world.scheduler.answer(Approve(id="c", run="run"))
    world.advance()
    assert world.finish_all() == ["call.a", "call.b"]


def test_a_failure_stops_its_own_pipeline_and_can_be_tolerated_outside():
    save("sub.yaml", look("a"), look("slow"), look("next", ["slow"]))
    world = World([CALL | {"continue_on_failure": True}, look("z", input="{{step:call.error}}")])
    assert world.finish_all(failing=["call.a"]) == ["call.a", "call.slow", "z"]
    assert (world.view["status"], world.statuses["call.next"]) == ("succeeded", "skipped")
    assert world.input("z") == "Step 'call.a' failed: it broke"


def test_retries_run_only_what_did_not_succeed_and_never_what_a_person_turned_down():
    world = World([CALL | {"retries": 1}])
    assert world.finish_all(failing=["call.b"]) == ["call.a", "call.b", "call.b"]
    save("sub.yaml", look("a", approve=True))
    world = World([CALL | {"retries": 3}])
    world.scheduler.answer(Reject(id="c", run="run"))
    world.advance()
    assert world.view["status"] == "failed"


def test_a_loop_works_inside_and_around_a_sub_pipeline():
    save("sub.yaml", look("a"), look("b", until={"condition": "{{step:a.result}} == 2", "max": 5}))
    world = World([CALL | {"until": "{{step:call.result}} == done"}])
    for a, b in [(1, "x"), (2, "again"), (2, "done")]:
        world.finish("call.a", a)
        world.finish("call.b", b)
    assert world.view["answer"] == "done"


def test_the_ladder_retries_and_patches_a_sub_pipeline_and_shows_the_model_the_failed_step():
    world = World([CALL], mode="agent")
    assert world.finish_all(failing=["call.b"]) == ["call.a", "call.b", "call.b"]
    assert "Step 'call.b' was look call.a" in outcome_of(world.run.steps["call"]).error
    world.thought([Step(id="fix", agent="look", author="model")])
    assert world.finish_all() == ["fix", "call.b"]
    assert world.view["status"] == "succeeded"


def test_a_run_keeps_the_file_as_it_was_through_a_crash_and_a_retry():
    world = World([look("first"), CALL | {"after": ["first"]}])
    save("sub.yaml", look("other"))
    world.restart()
    world.finish("first")
    os.remove("sub.yaml")
    world.restart()
    assert world.finish_all(failing=["call.b"]) == ["call.a", "call.b"]
    world.retry()
    assert world.finish_all() == ["call.b"]


def test_a_failed_caller_keeps_the_steps_that_its_edit_does_not_reach():
    save("sub.yaml", look("a"), look("b", input="{{params.x}}"), params={"x": "own"})
    world = World([CALL])
    world.finish_all(failing=["call.b"])
    world.retry(pipeline={"steps": [CALL | {"params": {"x": "new"}}]})
    assert (world.finish_all(), world.input("call.b")) == (["call.b"], "new")


def test_retry_can_name_a_step_at_any_depth():
    save(
        "middle.yaml",
        look("before"),
        CALL | {"for_each": [1, 2], "after": ["before"]},
        look("then", ["call"]),
    )
    world = World([{"id": "m", "pipeline": "middle.yaml"}, look("z", ["m"])])
    world.finish_all()
    world.retry(step="m.call.2.b")
    assert world.finish_all() == ["m.call.2.b", "m.then", "z"]
    world.retry(step="m.call.1")
    assert world.finish_all() == ["m.call.1.a", "m.call.1.b", "m.then", "z"]
    assert world.view["status"] == "succeeded"


def test_retry_with_the_file_reruns_only_what_an_edit_at_any_depth_has_changed():
    save("middle.yaml", look("before"), CALL | {"for_each": [1, 2], "after": ["before"]})
    steps = [{"id": "m", "pipeline": "middle.yaml"}, look("z", ["m"]), look("apart")]
    world = World(steps)
    world.finish_all()
    save("sub.yaml", look("a", input="{{params.x}}"), look("c", ["a"]), params={"x": "own"})
    world.retry(pipeline={"steps": steps})
    assert sorted(world.finish_all()) == ["m.call.1.c", "m.call.2.c", "z"]
    assert "m.call.1.b" not in world.statuses
    save("sub.yaml", look("a", input="{{params.x}}"), look("c", ["a"]), params={"x": "new"})
    world.retry(pipeline={"steps": steps})
    assert len(world.finish_all()) == 5
    assert world.input("m.call.2.a") == "new"


def test_paths_start_beside_the_file_that_names_them_and_an_export_loads_from_the_workspace():
    save("lib/one.yaml", {"id": "two", "pipeline": "deep/two.yaml"})
    save("lib/deep/two.yaml", {"id": "up", "pipeline": "../../sub.yaml"})
    world = World([{"id": "one", "pipeline": "./lib/one.yaml", "params": {}}])
    assert world.finish_all() == ["one.two.up.a", "one.two.up.b"]
    spec, steps = load(pipeline_source(world.run))
    assert spec.pipelines.keys() == {"lib/one.yaml", "lib/deep/two.yaml", "sub.yaml"}
    assert [step.model_dump() for step in steps] == [world.run.steps["one"].step.model_dump()]


@pytest.mark.parametrize(
    ("step", "line", "says"),
    [
        ("pipeline: sub.yaml\n    params:\n      y: 1", 5, "sub.yaml has no parameter 'y'"),
        ("pipeline: needy.yaml", 3, "needy.yaml needs the parameter 'x'"),
        ("pipeline: subb.yaml", 3, "Did you mean 'sub.yaml'?"),
        ("pipeline: broken.yaml", 3, "broken.yaml:3: step 'a': unknown step 'call'"),
        ("pipeline: .", 3, "there is no file"),
        ("pipeline: '{{params.f}}'", 3, "cannot hold a reference"),
        ("pipeline: sub.yaml\n    timeout: 5", 4, "`timeout` belongs on the steps of sub.yaml"),
        ("pipeline: sub.yaml\n    params: {x: '{{step:a.result}}'}", 4, "unknown step 'a'"),
        ("pipeline: costly.yaml", 3, "max_cost: a budget holds for a whole run"),
        ("run: x\n    params: {x: 1}", 4, "`params` is for a step with `pipeline`"),
    ],
)
def test_a_mistake_names_each_file_and_line(step, line, says):
    save("needy.yaml", look("a"), params={"x": None})
    save("costly.yaml", look("a"), max_cost=1)
    Path("broken.yaml").write_text("steps:\n  - id: a\n    run: echo {{step:call.output}}\n")
    error = refusal(f"steps:\n  - id: call\n    {step}\n")
    assert str(error).startswith(f"p.yml:{line}: step 'call': ")
    assert says in str(error)
    assert error.line == line


def test_a_cycle_is_refused_also_through_a_link():
    save("a.yaml", {"pipeline": "b.yaml", "when": "false"})
    save("b.yaml", {"pipeline": "alias.yaml"})
    os.symlink("a.yaml", "alias.yaml")
    assert "a.yaml → b.yaml → a.yaml" in str(refusal({"steps": [{"pipeline": "a.yaml"}]}))


def test_depth_and_size_are_refused_with_each_file_read_once(monkeypatch):
    def chain(levels, width):
        for level in range(levels):
            save(
                f"{level}.yaml", *[{"pipeline": f"{level - 1}.yaml"} if level else {"agent": "look"}] * width
            )
        return {"steps": [{"pipeline": f"{level}.yaml"} for level in range(levels)]}

    load(chain(limits.PIPELINE_DEPTH, 1))
    assert "nest deeper" in str(refusal(chain(limits.PIPELINE_DEPTH + 1, 1)))
    bomb, reads, read_bytes = chain(9, 10), [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: reads.append(path) or read_bytes(path))
    assert refusal(bomb).status == 413
    assert len(reads) == len(set(reads))


def test_a_file_that_a_model_names_asks_as_a_models_steps_do():
    save("sub.yaml", {"id": "c", "run": "{{params.x}}"}, params={"x": "ls"}, allow=["execute"])
    world = World([CALL], author="model")
    assert world.statuses == {"call": "running", "call.c": "waiting"}
    world.scheduler.answer(Approve(id="c", run="run", step="call.c"))
    world.advance()
    assert "chosen" not in world.input("call.c")["command"]


@pytest.mark.parametrize("name", ["../outside.yaml", ".hidden/x.yaml", "config.toml", "link.yaml"])
def test_a_model_names_only_pipelines_of_the_workspace(name, tmp_path, monkeypatch):
    os.mkdir("inner")
    monkeypatch.chdir("inner")
    for each in ("../outside.yaml", ".hidden/x.yaml", "config.toml"):
        save(each, look("a"))
    os.symlink(tmp_path / "outside.yaml", "link.yaml")
    load({"steps": [{"pipeline": name}]})
    assert "a model may name only" in str(refusal({"steps": [{"pipeline": name}]}, "model"))


@pytest.mark.parametrize(
    ("passed", "is_chosen"),
    [
        ({}, True),
        ({"y": "-v"}, True),
        ({"y": "-{{params.own}}"}, True),
        ({"y": "{{params.event}}"}, False),
        ({"y": "-{{step:first.result}}"}, False),
        ({"y": ["{{item}}"]}, False),
    ],
)
def test_a_value_is_a_persons_choice_only_if_it_was_one_before_it_was_passed(passed, is_chosen):
    save("sub.yaml", {"id": "c", "run": "ls {{params.x}}"}, params={"x": None})
    save("middle.yaml", CALL | {"params": {"x": "{{params.y}}"}}, params={"y": "-l"})
    call = {"id": "m", "pipeline": "middle.yaml", "params": passed, "for_each": ["i"]}
    world = World([look("first"), call], params={"own": "a", "event": "-e"})
    world.finish_all()
    assert world.input("m.1.call.c")["command"].get("chosen", [False]) == [is_chosen]


@pytest.mark.parametrize(
    ("passed", "items"),
    [
        ("*.txt", ["*.txt"]),
        ("{{step:first.result}}", ["a*", "b"]),
        ("{{step:first.result}}/*", ["a\\*\nb/*"]),
    ],
)
def test_a_result_does_not_become_a_glob_by_being_passed(passed, items):
    save("sub.yaml", look("each", for_each="{{params.x}}"), params={"x": None})
    world = World([look("first"), CALL | {"params": {"x": passed}}])
    world.finish("first", "a*\nb")
    assert [item.item[1] for item in world.run.steps["call.each"].children] == items


def test_a_cut_output_passes_neither_in_nor_out():
    cut = Report(inexact={"stdout": Inexact(why="it is too long")})
    world = World([look("first"), CALL | {"params": {"x": "{{step:first.output}}"}}])
    world.finish("first", {"stdout": "…"}, report=cut)
    assert "it is too long" in world.view["error"]
    for answer in ("a", "Got {{step:a.output}}"):
        save("sub.yaml", look("a"), answer=answer)
        world = World([CALL, look("z", input={"x": "{{step:call.output}}"})])
        world.finish("call.a", {"stdout": "…"}, report=cut)
        assert "it is too long" in world.view["error"]


def test_nesting_does_not_use_up_the_levels_of_delegation():
    for level in range(7):
        save(f"{level}.yaml", {"id": "s", "pipeline": f"{level - 1}.yaml"} if level else look("s"))
    world = World([{"id": "s", "pipeline": "6.yaml"}])
    world.scheduler.call(world.run.steps["s" + ".s" * 7], "c", {"agent": "look"})
    world.advance()
    assert "s" + ".s" * 7 + ".c" in world.sent
