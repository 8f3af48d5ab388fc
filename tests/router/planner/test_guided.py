"""What is done for a small model, and only for one."""

import asyncio

import pytest
from jsonschema_rs import is_valid

from switchboard.common.errors import ModelError, StepError
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.common.protocol.plan import Step
from switchboard.router.planner import wording
from switchboard.router.planner.context import Outcome, PastTurn
from tests.scripted_model import plan, step

READ = step("read", path="a.txt")


@pytest.fixture(autouse=True)
def small(model):
    model.parameters = 360_000_000


def test_names_addresses_and_tasks_come_from_the_request(bench, model):
    steps = bench.plan(plan(READ, step("react", task="explain it")), query="Read a.txt and explain it")
    assert [each.input for each in steps] == [{"op": "read", "path": "a.txt"}, {"task": "explain it"}]

    def allowed(*steps):
        return is_valid(model.requests[0].schema, {"steps": list(steps)})

    assert allowed(READ, step("react", task="explain it"))
    assert not allowed(step("read", path="notes.txt"))
    assert not allowed(step("open", url="https://example.com/post"))
    assert not allowed(step("react", task="Summarize it in French"))
    assert not allowed(step("reply", text="It is about bees."))


def test_only_the_last_examples_depend_on_the_request(bench, model):
    for query in ("Run make", "Open https://example.com/a, translate it and save it to a.txt"):
        bench.plan(plan(step("run", command="make")), query=query)
    first, second = (request.messages for request in model.requests)
    assert first[:-7] == second[:-7] and first[-3] != second[-3]


def test_a_loop_ends_the_plan_and_a_reference_too_far_is_mended(bench):
    save = step("write", path="b.txt", content="$2")
    steps = bench.plan(plan(READ, save, READ, READ), query="Copy a.txt to b.txt")
    assert [each.input.get("content") for each in steps] == [None, "{{step:read-1.result}}"]


def test_invented_values_are_not_run_but_a_large_model_keeps_them(bench, model):
    fields = {name: {"type": "number"} for name in ("amount", "rate", "years", "fee")}
    bench.catalog.add(NodeDescriptor(id="loan", inputs={"properties": fields, "required": ["amount"]}))
    written, query = {"amount": 2000, "rate": 0.035, "years": 5, "fee": 17}, "2,000 at 3.5% over five years"
    [loan] = bench.plan(plan(step("loan", **written)), query=query)
    assert loan.input.keys() == {"amount", "rate", "years"}
    with pytest.raises(StepError, match=r"No agent can serve.*needs 'amount'"):
        bench.plan(plan(step("loan", amount=100)), query="What is a loan?")
    model.parameters = 7_000_000_000
    assert [each.input for each in bench.plan(plan(*[step("loan", **written)] * 2), query=query)] == [
        written
    ] * 2


def test_text_that_the_grammar_cut_off_is_not_saved(bench):
    with pytest.raises(ModelError, match="cut off"):
        bench.plan(plan(step("write", path="a.txt", content="x" * 600)), query="Write a story to a.txt")


def test_a_changes_results_are_shown_as_they_are_and_what_was_read_is_worked_on(bench, model):
    def answer(step):
        planner = bench.planner(
            steps=[Outcome(step, "succeeded", ["a.txt", "b.txt"])], turns=[PastTurn("", [1], 2)]
        )
        return asyncio.run(planner.go_on(None, print, None)).answer

    model.on("answer", "Two.")
    assert answer(Step(id="run-1", agent="shell", risk="execute")) == "- a.txt\n- b.txt"
    assert not model.requests
    assert answer(Step(id="list-1", agent="file_op", input={"op": "list"})) == "Two."


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Read README.md, then docs/a-b.v2.txt.", ["README.md", "docs/a-b.v2.txt"]),
        ('Open "my notes.txt" and .env', ["notes.txt", ".env", "my notes.txt"]),
        ("读取notes.txt并总结", ["读取notes.txt", "notes.txt"]),
        ("It costs 3.50 at https://example.com/a.html.", []),
    ],
)
def test_file_names_are_found_as_people_write_them(text, names):
    assert wording.files(text) == names
