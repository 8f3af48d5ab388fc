"""What is done for a small model, and only for one."""

import asyncio
import json

import pytest
from jsonschema_rs import is_valid

from switchboard.common.errors import ModelError
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.common.protocol.plan import Step
from switchboard.router.planner.context import Outcome, PastTurn
from tests.scripted_model import plan, step

READ = step("read", path="a.txt")
NUMBERS = {"properties": {"value": {"type": "number"}, "digits": {"type": "integer"}}, "required": ["value"]}


@pytest.fixture(autouse=True)
def small(model):
    model.parameters = 360_000_000


def commands(*lines):
    return [step("run", command=line) for line in lines]


def planned(bench, request, *steps):
    """The inputs that run, of steps that the grammar lets the model write."""
    bench.plan(plan(*steps), query=request)
    [asked] = bench.model.requests
    assert is_valid(asked.schema, {"steps": list(steps)})
    return [{name: value for name, value in each.input.items() if name != "op"} for each in bench.steps]


@pytest.mark.parametrize(
    ("words", "steps"),
    [
        (
            "Run make test, make clean, make test, make dist",
            commands("make test", "make clean", "make test", "make dist"),
        ),
        ("Delete Makefile but keep notes.txt", [step("delete", path="Makefile")]),
        (
            "Open example.com and summarize it",
            [step("open", url="https://example.com"), step("react", task="Write a summary")],
        ),
        ("Convert twenty degrees Celsius", [step("convert", value=20)]),
        ("Convert a dozen and then a score, roughly", [step("convert", value=n, digits=0) for n in (12, 20)]),
        ("List a.txt's owner", [READ, *commands("ls -l a.txt | awk '{print $3}'")]),
        ("Read the licence that setup.py names", [step("read", path="LICENSE")]),
        (f"Make the folders {', '.join(f'part {n}' for n in range(30))}", commands(*["mkdir x"] * 30)),
    ],
)
def test_a_right_plan_runs_as_it_was_written(bench, words, steps):
    bench.catalog.add(NodeDescriptor(id="convert", inputs=NUMBERS))
    inputs = [{name: value for name, value in each.items() if name != "do"} for each in steps]
    assert planned(bench, words, *steps) == inputs


def test_a_question_with_a_dotted_word_can_be_answered_directly(bench):
    assert planned(bench, "What is Node.js?", step("reply", text="A runtime.")) == []
    assert bench.answer == "A runtime."


def test_a_file_that_was_only_read_is_worked_on_as_if_pasted_in(bench, model):
    request = "Translate notes.txt into French"
    [read] = bench.plan(plan(step("read", path="notes.txt")), query=request)
    model.on("answer", "Bonjour.")
    outcome = Outcome(read, "succeeded", "Hello.", input=read.input)
    planner = bench.planner(request, steps=[outcome], turns=[PastTurn("", [1], 2)])
    assert asyncio.run(planner.go_on(None, print, None)).answer == "Bonjour."
    pasted = "Hello.\n\nTranslate the text above into French"
    assert model.requests[-1].messages == [{"role": "user", "content": pasted}]


def test_a_file_too_long_to_paste_goes_to_the_writer_which_reads_it_in_parts(bench, model):
    request = "What does log.txt say about the outage?"
    [read] = bench.plan(plan(step("read", path="log.txt")), query=request)
    outcome = Outcome(read, "succeeded", "many words " * 50_000, input=read.input)
    planner, added = bench.planner(request, steps=[outcome], turns=[PastTurn("", [1], 2)]), []
    assert asyncio.run(planner.go_on(added.append, print, None)).goes_on
    assert [(each.agent, each.input, each.after) for each in added] == [
        ("react", {"task": request}, [read.id])
    ]
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "words", ["Explain a.txt", "What in a.txt costs $1, or $5?", "Fill {{name}} in a.txt"]
)
def test_a_writer_without_a_task_gets_the_users_own_words(bench, words):
    assert planned(bench, words, READ, step("react"))[1] == {"task": words}
    assert bench.steps[1].after == ["read-1"]


def test_every_request_has_the_same_opening_and_an_address_adds_to_its_end(bench, model):
    for query in (
        "Run make",
        "Explain a.txt",
        "Open https://example.com/a, translate it and save it to a.txt",
    ):
        bench.plan(plan(*commands("make")), query=query)
    first, second, third = (request.messages[:-1] for request in model.requests)
    assert first == second == third[: len(first)] != third


def test_every_example_fits_the_grammar(bench, model):
    bench.plan(plan(READ))
    [asked] = model.requests
    examples = [json.loads(each["content"]) for each in asked.messages if each["role"] == "assistant"]
    assert len(examples) > 20 and all(is_valid(asked.schema, each) for each in examples)


def test_the_previous_result_needs_no_number_but_needs_a_step(bench):
    save = step("write", path="b.txt", content="$previous")
    steps = bench.plan(plan(save), plan(READ, step("react", task="Shorten it"), save))
    assert [each.input.get("content") for each in steps] == [None, None, "{{step:react-2.result}}"]


def test_a_reference_to_a_later_step_is_asked_again_and_not_guessed(bench):
    wrong, right = (plan(READ, step("write", path="b.txt", content=text)) for text in ("$3", "$1"))
    steps = bench.plan(wrong, right, query="Copy a.txt to b.txt")
    assert [each.input.get("content") for each in steps] == [None, "{{step:read-1.result}}"]


def test_a_plan_that_reaches_the_grammars_bound_fails_and_is_not_shortened(bench, model):
    def endless(request):
        return plan(*[READ] * request.schema["properties"]["steps"]["anyOf"][0]["maxItems"])

    with pytest.raises(ModelError, match=r"over \d+ steps"):
        bench.plan(endless, query="Read a.txt")


def test_text_that_the_grammar_cut_off_is_not_saved(bench):
    request = "Write a story to a.txt"
    with pytest.raises(ModelError, match="cut off"):
        bench.plan(plan(step("write", path="a.txt", content="x" * (600 + len(request)))), query=request)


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
