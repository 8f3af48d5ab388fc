import json

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.events import Thinking
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.router.run.export import pipeline_source
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from tests.router.bench import Bench

FAILING = ["each.3", "each.77", "each.200"]


def batch(tolerated):
    each = {"id": "each", "agent": "look", "for_each": list(range(200)), "continue_on_failure": tolerated}
    steps = [each | {"max_parallel": 2}, {"id": "use", "agent": "look", "after": "each"}]
    world = Bench(json.dumps({"steps": [{"id": "other", "agent": "look"}, *steps]}))
    world.finish_all(FAILING)
    return world


def finished(source, caller=None, **params):
    world = Bench(source, caller, **params)
    world.finish_all()
    return world


@pytest.mark.parametrize("tolerated", [True, False])
@pytest.mark.parametrize("step", [None, "each"])
def test_of_many_items_only_the_failed_ones_run_again(tolerated, step):
    world = batch(tolerated)
    world.retry(step=step)
    assert world.finish_all(result="new") == [*FAILING, "use"]
    assert json.loads(world.sent["use"])["prev_result"].count("ok") == 197
    assert set(world.statuses.values()) == {"succeeded"}


@pytest.mark.parametrize("tolerated", [True, False])
@pytest.mark.parametrize("item", ["each.77", "each.1"])
def test_a_named_item_runs_alone(tolerated, item):
    world = batch(tolerated)
    world.retry(step=item)
    assert world.finish_all() == ([item, "use"] if tolerated else [item])
    assert {id for id, status in world.statuses.items() if status == "failed"} == {"each", *FAILING} - {item}


@pytest.mark.parametrize(
    ("edit", "again"),
    [
        ({"input": {"text": "new"}}, ["each.1", "each.2"]),
        ({"agent": "plain"}, ["each.1", "each.2"]),
        ({"input": {"text": "new"}, "timeout": 9}, ["each.1", "each.2"]),
        ({"timeout": 9, "retries": 1, "max_parallel": 1, "continue_on_failure": True}, ["each.2"]),
    ],
)
def test_finished_items_outlast_only_an_edit_of_how_their_step_is_run(edit, again):
    each = {"id": "each", "agent": "look", "for_each": [1, 2], "input": {"text": "old"}}
    world = Bench(json.dumps({"steps": [each]}))
    world.finish_all(["each.2"])
    world.retry(source=json.dumps({"steps": [each | edit]}))
    assert world.finish_all() == again


@pytest.mark.parametrize("edit", [{"timeout": 9}, {"continue_on_failure": False}])
def test_finished_items_also_stay_where_the_failure_was_tolerated(edit):
    each = {"id": "each", "agent": "look", "for_each": [1, 2], "continue_on_failure": True}
    world = Bench(json.dumps({"steps": [each]}))
    world.finish_all(["each.2"])
    world.retry(source=json.dumps({"steps": [each | edit]}))
    assert world.finish_all() == ["each.2"]


def test_a_failed_step_that_was_edited_runs_beside_a_named_one():
    failing, other = ({"id": id, "agent": "look", "after": []} for id in ("failing", "other"))
    world = Bench(json.dumps({"steps": [failing, other]}))
    world.finish_all(["failing"])
    world.retry(step="other", source=json.dumps({"steps": [failing | {"timeout": 9}, other]}))
    assert sorted(world.finish_all()) == ["failing", "other"]


def test_a_named_step_that_succeeded_runs_all_its_items_again():
    world = finished("steps: [{id: each, agent: look, for_each: [1, 2]}]")
    world.retry(step="each")
    assert world.finish_all() == ["each.1", "each.2"]


@pytest.mark.parametrize(
    ("head", "step"),
    [
        ("", "agent: look, until: '{{step:a.result}} != {{params.v}}'"),
        ("", "agent: look, literal: true, when: '{{params.v}}'"),
        ("", "agent: writer, compose: 'About {{params.v}}'"),
        ("defaults: {plain: {x: '{{params.v}}'}}", "agent: plain"),
        ("request: About {{params.v}}", "agent: writer, prompt: Write"),
    ],
)
@pytest.mark.parametrize("way", ["--set", "default"])
def test_a_changed_parameter_reruns_the_step_wherever_it_is_used(head, step, way):
    source = f"params: {{v: one}}\n{head}\nsteps: [{{id: a, {step}}}, {{id: b, agent: look}}]"
    world = finished(source)
    world.retry(source=source)
    assert world.finish_all() == []
    if way == "--set":
        world.retry(source=source, params={"v": "two"})
    else:
        world.retry(source=source.replace("one", "two"))
    assert world.finish_all() == ["a"]


def test_a_parameter_that_only_the_answer_uses_changes_the_answer():
    source = """
    params: {v: 1}
    answer: v{{params.v}}
    steps: [{agent: look, literal: true, input: "{{params.v}}"}]
    """
    world = finished(source)
    world.retry(source=source, params={"v": "2"})
    assert (world.finish_all(), world.view["answer"]) == ([], "v2")


@pytest.mark.parametrize(("old", "new"), [("1", "true"), ("1", "1.0"), ("'true'", "'True'")])
def test_an_edit_that_changes_only_a_type_or_a_spelling_counts(old, new):
    source = "steps: [{id: a, agent: plain, input: [%s]}]"
    world = finished(source % old)
    world.retry(source=source % new)
    assert world.finish_all() == ["a"]


def test_a_given_value_stays_and_an_edit_that_contradicts_it_is_refused():
    source = "params: {to: dev}\nsteps: [{id: a, agent: look, input: '{{params.to}}'}]"
    world = finished(source, to="staging")
    with pytest.raises(InputError, match="given to=staging, and the file now says prod"):
        world.retry(source=source.replace("dev", "prod"))
    for file in (source, pipeline_source(world.run)):
        world.retry(source=file)
        assert (world.finish_all(), world.run.spec.params) == ([], {"to": "staging"})


def test_an_edit_changes_the_files_settings_and_keeps_the_callers():
    caller = {"workspace": "/w", "path": "/bin", "umask": 0o27, "has_environment": True}
    world = finished("allow: Write\nsteps: [{agent: look}]", caller | {"allow": ["write", "shell"]})
    world.retry(source="description: New\nmax_tokens: 5\nsteps: [{agent: look}]")
    expected = caller | {"allow": ["shell"], "description": "New", "max_tokens": 5}
    assert world.run.spec.model_dump(include=set(expected)) == expected


def replayed(spec, steps):
    world = Bench("steps: [{agent: look}]")
    world.rows.clear()
    world.scheduler = Scheduler(Run("run"), world)
    world.scheduler.accept(spec, steps)
    world.scheduler.emit(Thinking("plan"))
    world.thought(None)
    world.finish_all()
    return world


def test_a_planned_run_keeps_its_results_when_retried_from_its_export():
    steps = [Step(id=id, agent=id, input={"text": "x"}, author="model") for id in ("look", "writer")]
    world = replayed(RunSpec(query="Write", name="n", mode="agent", answer="{{step:look.result}}"), steps)
    source = pipeline_source(world.run)
    world.retry(source=source)
    assert world.finish_all() == []
    world.retry(source=source.replace("request: Write", "request: Rhyme"))
    assert world.finish_all() == ["writer"]
    assert json.loads(world.sent["writer"])["context"]["query"] == "Rhyme"


def test_a_run_stored_without_spellings_reruns_only_what_was_edited():
    source = """
    params: {on: True, v: 1}
    steps:
    - {id: a, run: "echo {{params.on}} {{params.v}}", env: {X: True}, when: True}
    - {id: b, agent: writer, input: {text: NULL}}
    """
    command = {"command": "echo {{params.on}} {{params.v}}", "env": {"X": "true"}}
    steps = [
        Step(id="a", agent="shell", input=command, when="true", risk="execute"),
        Step(id="b", agent="writer", input={"text": None}),
    ]
    spec = RunSpec(params={"on": True, "v": 2}, answer="{{step:b.result}}")
    for file, ran in ((source, []), (source.replace("NULL", "new"), ["b"]), (None, [])):
        world = replayed(spec, steps)
        world.retry(source=file or pipeline_source(world.run))
        assert world.finish_all() == ran
