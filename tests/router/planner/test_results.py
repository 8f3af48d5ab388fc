"""What the model is asked once steps have run."""

import asyncio

from switchboard.common.llm import count_tokens
from switchboard.common.protocol.plan import Step
from switchboard.router.planner.context import Outcome, PastTurn, Verdict
from tests.scripted_model import plan, step


def read(id, result="text", status="succeeded"):
    return Outcome(Step(id=id, agent="file_op", input={"op": "read", "path": id}), status, result)


def written(*after):
    return Outcome(Step(id="sum", agent="react", input={"task": "x"}, after=after), "succeeded", "A summary.")


BUILD = Outcome(
    Step(id="build", agent="shell", input={"command": "make"}), "failed", {"stdout": "half"}, "no out/"
)


def test_the_answer_streams_and_says_what_did_not_fit(bench, model):
    model.context, model.parameters, pieces = 2048, 360_000_000, []
    model.on("answer", "It is long.")
    steps = [written(), read("big", "word " * 50_000), read("small", "kept whole")]
    planner = bench.planner(steps=steps, turns=[PastTurn("", [1, 2, 3], 4)])
    answer = asyncio.run(planner.go_on(None, pieces.append, None)).answer
    assert answer == "".join(pieces)
    assert answer.startswith("It is long.") and "results of big was left out" in answer
    assert "kept whole" in model.requests[0].text and count_tokens(model.requests[0].text) < 1600


def test_of_very_many_steps_the_failed_one_is_shown(bench, model):
    model.context = 4096
    model.on("judge", {"reason": "It never built.", "met": False})
    planner = bench.planner(spec={"goal": "It builds"}, steps=[BUILD, *(read(f"r{n}") for n in range(5000))])
    assert asyncio.run(planner.judge()) == Verdict(False, "It never built.")
    assert all(text in model.requests[0].last for text in ("no out/", "It builds", "steps left out"))
    assert count_tokens(model.requests[0].text) < 3100


def test_an_input_is_composed_under_its_schema_from_the_step_s_dependencies(bench, model):
    input = {"op": "write", "content": "{{step:a.result}}"}
    target = Step(id="save", agent="file_op", input=input, compose="a name that suits it", after=["a"])
    model.on("compose", {"path": 7}, {"path": "bees.txt"})
    planner = bench.planner(steps=[read("a", "About {{bees}}"), read("b", "unrelated")])
    assert asyncio.run(planner.compose(target, lambda _: "About {{bees}}")) == {
        "op": "write",
        "path": "bees.txt",
        "content": "About {{bees}}",
    }
    assert "About {{bees}}" in model.requests[0].last and "unrelated" not in model.requests[0].text


def test_a_patch_sees_the_error_and_the_partial_output(bench, model):
    model.on("patch", plan(step("file_op.mkdir", path="out", after=[2]), step("shell", command="make")))
    [patch] = asyncio.run(bench.planner(steps=[read("a"), BUILD]).patch(BUILD.step))
    assert (patch.id, patch.input, patch.after) == ("mkdir-3", {"op": "mkdir", "path": "out"}, [])
    assert "no out/" in model.requests[0].last and "half" in model.requests[0].last


def test_a_replan_builds_only_on_what_succeeded(bench, model):
    model.on("replan", plan(step("shell", command="cc $2")), plan(step("shell", command="cc $1", replaces=2)))
    [new] = asyncio.run(bench.planner(steps=[read("a"), BUILD], shortfall="No binary.").replan())
    assert (new.input, new.after, new.replaces) == ({"command": "cc {{step:a.result}}"}, ["a"], "build")
    assert "No binary." in model.requests[0].last and "did not succeed" in model.requests[1].last
