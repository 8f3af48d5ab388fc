import asyncio
import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema_rs import is_valid

from switchboard.common.errors import ModelError, StepError
from switchboard.common.llm import Completion, count_tokens
from switchboard.common.protocol.messages import Action, NodeDescriptor
from switchboard.common.protocol.plan import Step
from switchboard.router.planner.context import Outcome, PastTurn
from switchboard.router.planner.parse import StepReader
from tests.scripted_model import Reply, direct, plan, step

READ = step("file_op.read", path="a.txt")
WRITE = step("file_op.write", path="a.txt", content="x")
RESULT = "{{step:read-1.result}}"


def test_a_step_is_handed_over_while_the_plan_still_streams(bench, model):
    gate, steps = threading.Event(), []
    model.on("plan", plan(READ, gate, step("react", task="Summarize $1")))
    asyncio.run(bench.planner().plan(lambda each: (steps.append(each), gate.set())))
    assert [(s.id, s.agent, s.after, s.author) for s in steps] == [
        ("read-1", "file_op", [], "model"),
        ("react-2", "react", ["read-1"], "model"),
    ]
    assert steps[1].input == {"task": "Summarize the result of read-1"}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text('{}[]",\\a\n'), max_size=3), max_size=4),
    st.integers(1, 9),
)
def test_steps_are_read_whole_however_the_stream_is_cut(steps, size):
    found, text = [], json.dumps({"steps": steps}, indent=size % 2 or None)
    reader = StepReader(found.append)
    for start in range(0, len(text), size):
        reader.feed(text[start : start + size])
    assert found == steps
    reader.finish(Completion(text))
    assert found == steps


def test_reads_run_in_parallel_and_changes_keep_their_order(bench):
    other = step("file_op.write", path="b", content="y", independent=True)
    steps = bench.plan(plan(READ, READ, WRITE, other, READ, step("react", task="Sum up")))
    assert [each.after for each in steps[:5]] == [[], [], ["read-1", "read-2"], [], ["write-3", "write-4"]]
    assert steps[5].after == [each.id for each in steps[:5]]


@pytest.mark.parametrize(
    ("written", "linked"),
    [
        ("$1", RESULT),
        ("See $1.", f"See {RESULT}."),
        ("$1[0].url and $1.title", "{{step:read-1.result[0].url}} and {{step:read-1.result.title}}"),
        ("{{step:1.output.tail:9}}", "{{step:read-1.output.tail:9}}"),
        ("It costs $1.50, $1,000, $15 or $$1", "It costs $1.50, $1,000, $15 or $1"),
        ("Tea is $3", "Tea is $3"),
        ("Hi {{ name }}", "Hi {{ name }}"),
    ],
)
def test_references_are_told_from_prices(bench, written, linked):
    steps = bench.plan(plan(READ, WRITE | {"content": written}), query="Note that tea is $3")
    assert steps[1].input["content"] == linked


def test_a_command_keeps_its_own_dollars(bench):
    command = "f() { echo $1; }; echo \"$1\" \\$1 $2 | awk '{print $1}'"
    steps = bench.plan(plan(READ, step("shell", command=command)))
    assert steps[1].input["command"] == command.replace('"$1"', f'"{RESULT}"')


@pytest.mark.parametrize(
    "text", ["{% for item in x %}{{ item.name }}", "{{params.KEY}}", "{{pipeline.nothing}}"]
)
def test_braces_in_written_text_are_data(bench, text):
    [written] = bench.plan(plan(WRITE | {"content": text}))
    assert written.literal and written.input["content"] == text


def test_a_plan_can_repeat_ask_and_compose(bench, model):
    written = [
        step("file_op.list"),
        step("file_op.read", path="{{item}}", for_each="$1"),
        step("ask", question="Which of $1?"),
        step("web_search.search", compose="a query about the choice", after=[2, 3]),
        step("rss", topic="$3", limit="$1[0]"),
    ]
    _, each, ask, composed, _ = bench.plan(plan(*written), spec={"plan_only": True})
    assert (each.for_each, each.after, each.literal) == ("{{step:list-1.result}}", ["list-1"], False)
    assert (ask.agent, ask.question) == ("", "Which of {{step:list-1.result}}?")
    assert (composed.compose, composed.after) == ("a query about the choice", ["read-2", "ask-3"])
    assert is_valid(model.requests[0].schema, {"steps": written})


def test_a_step_that_uses_a_model_takes_a_schema_unless_an_input_has_that_name(bench, model):
    schema = {"type": "array", "items": {"type": "string", "description": "A price, such as $1"}}
    inputs = {"type": "object", "properties": {"schema": {"type": "string"}}}
    bench.catalog.add(NodeDescriptor(id="sql", inputs=inputs, uses_model=True))
    written = [
        step("react", task="List", schema=schema),
        step("delegate", request="List", schema=schema),
        step("sql", schema="public"),
    ]
    steps = bench.plan(plan(*written))
    assert [each.result_schema for each in steps] == [schema, schema, None]
    assert (steps[0].input, steps[2].input) == ({"task": "List"}, {"schema": "public"})
    assert is_valid(model.requests[0].schema, {"steps": written})
    assert not is_valid(model.requests[0].schema, {"steps": [READ | {"schema": schema}]})


def test_a_long_plan_with_unprompted_values_fits_the_schema(bench, model):
    written = [step("web_search.open", url=f"https://example.com/{n}") for n in range(200)]
    assert [each.after for each in bench.plan(plan(*written))] == [[]] * 200
    assert is_valid(model.requests[0].schema, {"steps": written})


@pytest.mark.parametrize(
    "reply",
    [
        {
            "steps": [
                {"id": "a", "agent": "file_op", "input": {"op": "read", "path": "a.txt"}, "after": []},
                {"id": "b", "agent": "react", "input": {"task": "Go"}, "after": ["a"]},
            ]
        },
        f"Here is the plan:\n```json\n{json.dumps([READ, step('react.write', task='Go')])}\n```",
        f"<think>{json.dumps({'steps': [WRITE]})}</think>"
        + json.dumps({"plan": [READ, step("React", input="Go")]}),
        {"steps": [step("file_op", op="read", path="a.txt"), step("react", task="Go", rounds=None)]},
    ],
)
def test_other_shapes_are_understood(bench, reply):
    assert [(each.agent, each.input, each.after) for each in bench.plan(reply)] == [
        ("file_op", {"op": "read", "path": "a.txt"}, []),
        ("react", {"task": "Go"}, ["read-1"]),
    ]


def test_inputs_may_have_the_format_s_own_names_or_no_names(bench):
    fields = {"after": {"type": "string"}, "id": {"type": "integer"}}
    bench.catalog.add(NodeDescriptor(id="log", inputs={"type": "object", "properties": fields}))
    bench.catalog.add(NodeDescriptor(id="ask", inputs={"type": "string"}))
    steps = bench.plan(plan(step("log", after="May", id=7), step("ask.ask", input="why")))
    assert [(each.agent, each.input) for each in steps] == [
        ("log", {"after": "May", "id": 7}),
        ("ask", "why"),
    ]


@pytest.mark.parametrize("again", [[READ], []])
def test_an_invalid_step_is_asked_again_without_repeating_those_before(bench, model, again):
    steps = bench.plan(plan(READ, step("writer", task="x")), plan(*again, WRITE | {"content": "$1"}))
    assert [each.id for each in steps] == ["read-1", "write-2"] and steps[1].input["content"] == RESULT
    assert "no action 'writer'" in model.requests[1].last and "file_op.read, " in model.requests[1].last


def test_a_stream_that_breaks_and_comes_back_different_repeats_nothing(bench):
    broken = Reply(['{"steps":[', json.dumps(READ), ","], finish=None)
    assert [each.id for each in bench.plan(broken, plan(READ, WRITE))] == ["read-1", "write-2"]


def test_a_half_written_plan_resumes(bench):
    done = [Outcome(Step(id="read-1", agent="file_op", input={"op": "read", "path": "a.txt"}), "succeeded")]
    [new] = bench.plan(plan(READ, WRITE), steps=done, taken=frozenset({"read-1", "write-2"}))
    assert (new.id, new.after) == ("write-2b", ["read-1"])


@pytest.mark.parametrize("reply", [plan(READ), {"steps": []}])
def test_a_later_turn_that_was_written_whole_resumes(bench, model, reply):
    earlier = Step(id="list-1", agent="file_op", input={"op": "list"})
    kept = Step(id="read-2", agent="file_op", input={"op": "read", "path": "a.txt"})
    steps = [Outcome(earlier, "succeeded"), Outcome(kept, "pending")]
    model.on("answer", reply)
    planner, added = bench.planner(steps=steps, turns=[PastTurn("", [1], 2)]), []
    assert asyncio.run(planner.go_on(added.append, print, lambda: None)).goes_on
    assert (added, len(model.requests)) == ([], 1)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("I would start by reading the file.", "no JSON in it.*start by reading"),
        (plan(step("react", task="Use $2"), step("react", task="Use $1")), "no cycle"),
        ({"steps": [{"id": "a", "agent": "react", "input": {"task": "x"}, "after": ["a"]}]}, "no cycle"),
        (plan(step("ghost")), "no action 'ghost'"),
        (plan(step("file_op.read", file="a")), "no input 'file'"),
        (plan(step("rss", limit="many")), "limit"),
        (plan(READ | {"schema": {"type": "array"}}), "no input 'schema'"),
        (plan(step("react", task="x", schema={"type": "list"})), "not a JSON Schema"),
        (plan(step("react", task="x", schema={"names": "array", "title": "string"})), "anything would fit"),
        (plan(step("delegate", request="x", schema="a list")), "as an object"),
        (plan("read it"), "a step is an object"),
        (Reply('{"steps":[{"do":"rea', finish="length"), "token limit"),
    ],
)
def test_a_plan_that_stays_invalid_fails_with_its_cause(bench, model, reply, cause):
    with pytest.raises(ModelError, match=f"{cause}.*stronger model"):
        bench.plan(reply)
    assert (len(model.requests), bench.steps) == (3, [])


def test_a_request_is_answered_directly_or_declined(bench):
    for reply in (direct("Hello."), plan(step("reply", text="Hello."))):
        assert (bench.plan(reply), bench.answer) == ([], "Hello.")
    with pytest.raises(StepError, match=r"No agent can serve this request\. Nothing books flights"):
        bench.plan(plan(step("decline", reason="Nothing books flights.")))


def test_what_the_model_claims_to_have_done_is_no_answer(bench):
    assert len(bench.plan(plan(READ, step("reply", text="The file says yes.")))) == 1
    assert bench.answer is None


def test_the_prompt_has_a_stable_start_and_knows_the_user(bench, model):
    bench.catalog.add(NodeDescriptor(id="assistant", persona="Speak like a pilot."))
    bench.catalog.add(NodeDescriptor(id="broken", error="its server is down"))
    bench.plan(plan(READ), query="One")
    bench.catalog.actions = dict(reversed(bench.catalog.actions.items()))
    bench.plan(plan(READ), query="Two", preferences=["Be brief"], spec={"history": [("Earlier?", "Yes.")]})
    first, second = model.requests
    assert first.messages[:-1] == second.messages[:-1]
    assert "Speak like a pilot." in first.text and "broken" not in first.text
    assert all(text in second.last for text in ("Be brief", "Earlier?", "Yes.", "Two"))


def test_200_actions_fit_4096_tokens_with_the_relevant_ones_kept(bench, model):
    things = "invoice ticket sensor recipe flight parcel patient album lesson vehicle "
    things += "contract garden podcast tenant auction glacier vaccine satellite museum harvest"
    schema = {"type": "object", "properties": {"id": {"type": "string", "description": "The record's id."}}}
    for thing in things.split():
        verbs = "create delete rename export archive share count inspect merge restore"
        actions = [
            Action(name=verb, description=f"{verb} one {thing} in the store.", schema=schema)
            for verb in verbs.split()
        ]
        bench.catalog.add(NodeDescriptor(id=f"{thing}s", actions=actions))
    model.context = 4096
    bench.plan(
        plan(step("ghost")), plan(READ), query="Archive the glacier 7, then count my podcasts and read a.txt"
    )
    assert all(count_tokens(request.text) < 4096 - 600 for request in model.requests)
    assert all(
        name in model.requests[0].text
        for name in ("glaciers.archive", "podcasts.count", "file_op.read", "react")
    )
