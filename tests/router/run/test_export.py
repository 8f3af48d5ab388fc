import json

import pytest
from hypothesis import assume, find, given, settings
from hypothesis import strategies as st

from switchboard.common.errors import InputError
from switchboard.common.protocol.plan import RunSpec, Step, Until
from switchboard.router.plan.file import (
    RUN_FIELDS,
    SHORTHANDS,
    STEP_FIELDS,
    Loop,
    PipelineFile,
    Stage,
    StepFile,
)
from switchboard.router.run.export import pipeline_source
from switchboard.router.run.scheduler import Scheduler
from switchboard.router.run.state import Run
from tests.router.bench import Bench
from tests.router.simulation import Simulation, load

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
texts = st.sampled_from(
    ["True", "~", "no", "3.10", "1e3", "7", "a: b", " é\n中\n", "{{ params.p }}", "{{.Id}}"]
)
scalars = texts | st.none() | st.booleans() | st.sampled_from([0, 2.5, 1e-5, 10**20])
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=4)
counts, seconds = st.integers(1, 9), st.sampled_from([1e-5, 0.5, 30])
STRUCTURE = None  # drawn by `pipelines`, since it depends on the other steps

STRATEGIES = {
    Loop: {"condition": STRUCTURE, "repeat": STRUCTURE, "max": counts},
    Stage: {"name": STRUCTURE, "steps": STRUCTURE, "mode": st.sampled_from(["sequential", "parallel"])},
    StepFile: {
        **dict.fromkeys(("id", "agent", "run", "question", "request", "after", "until"), STRUCTURE),
        **dict.fromkeys(("pipeline", "params"), STRUCTURE),
        **dict.fromkeys(("prompt", "compose", "cwd", "stdin", "model"), texts),
        **dict.fromkeys(("literal", "approve", "always", "continue_on_failure", "login"), st.booleans()),
        "input": st.dictionaries(st.sampled_from(["a", "<<", "null"]), values),
        "result_schema": st.just({"type": "object", "properties": {"on": {"const": True}}}),
        "timeout": seconds,
        "retries": counts,
        "for_each": st.lists(values, max_size=2) | texts,
        "max_parallel": counts,
        "when": st.sampled_from([False, "{{params.p}} == '3.10'"]),
        "env": st.dictionaries(texts, texts),
        **dict.fromkeys(("packages", "sources", "outputs"), st.lists(texts)),
        "access": st.just("write"),
    },
    PipelineFile: {
        **dict.fromkeys(("steps", "stages"), STRUCTURE),
        **dict.fromkeys(("name", "description", "request", "goal"), texts),
        "params": st.fixed_dictionaries({"p": texts, "q": st.lists(values)}),
        "defaults": st.fixed_dictionaries({"look": st.dictionaries(texts, values)}),
        "answer": st.sampled_from(["s0", "It is {{ step:s0.output }}"]),
        "mode": st.sampled_from(["pipeline", "agent"]),
        "allow": st.lists(st.sampled_from(["write", "shell"]), unique=True),
        "max_rounds": counts,
        "max_tokens": counts,
        "max_seconds": seconds,
        "max_cost": seconds,
        "schedule": st.just("@daily"),
        "on": st.just({"files": "*.txt"}),
    },
}


def fields(model):
    drawn = {
        model.model_fields[name].alias or name: strategy
        for name, strategy in STRATEGIES[model].items()
        if strategy is not STRUCTURE
    }
    return st.fixed_dictionaries({}, optional=drawn)


@st.composite
def pipelines(draw):
    steps = []
    for number in range(draw(st.integers(1, 5))):
        earlier = (
            st.lists(st.sampled_from([step["id"] for step in steps]), max_size=2) if steps else st.just([])
        )
        step = draw(fields(StepFile)) | {"id": f"s{number}"}
        kind = draw(st.sampled_from(["agent", "run", "question", "request"]))
        step[kind] = "look" if kind == "agent" else draw(texts)
        if "prompt" in step:
            step["input"] = {"text": "{{prompt}}"}
            step.pop("literal", None)
        if draw(st.booleans()):
            step["after"] = draw(earlier)
        if draw(st.integers(0, 3)) == 0:
            named = draw(st.sampled_from([*steps, step]))["id"]
            step["until"] = draw(fields(Loop)) | {"condition": f"{{{{step:{named}.result}}}}"}
            step["until"] |= draw(st.fixed_dictionaries({}, optional={"repeat": earlier}))
        steps.append(step)
    file = {"params": {"p": "x"}} | draw(fields(PipelineFile))
    if draw(st.booleans()):
        return file | {"steps": steps}
    cut = draw(st.integers(1, len(steps)))
    parts = {"1": steps[:cut], "True": steps[cut:]}
    stages = [draw(fields(Stage)) | {"name": name, "steps": own} for name, own in parts.items() if own]
    return file | {"stages": stages}


def stored(spec, steps):
    """The run as the journal gives it back."""
    world = Simulation([{"run": "x"}])
    world.rows.clear()
    Scheduler(Run("run"), world).accept(spec, steps)
    return Run("run", world.events)


def plan(spec, steps):
    return json.dumps([spec.model_dump(exclude={"file"}), [step.model_dump() for step in steps]])


@pytest.mark.parametrize("model", STRATEGIES)
def test_every_field_of_a_file_has_a_strategy(model):
    assert STRATEGIES[model].keys() == model.model_fields.keys()


def test_every_field_of_a_plan_is_exported_or_known_not_to_be_the_files():
    assert Step.model_fields.keys() - {*STEP_FIELDS} == {
        "stage",
        "author",
        "risk",
        "replaces",
        "repairs",
        "remember",
        "parent",
        "version",
    }
    assert Until.model_fields.keys() == Loop.model_fields.keys()
    assert PipelineFile.model_fields.keys() - {*RUN_FIELDS} == {
        "steps",
        "stages",
        "defaults",
        "schedule",
        "on",
    }


@pytest.mark.parametrize(
    "name", [name for name, each in STRATEGIES[StepFile].items() if each is not STRUCTURE]
)
def test_no_field_of_a_step_is_dropped_by_loading(name):
    def loaded(**fields):
        return load({"params": {"p": "x"}, "steps": [{"agent": "look", **fields}]})[1]

    value = find(STRATEGIES[StepFile][name], bool, settings=seeded)
    assert loaded(**{StepFile.model_fields[name].alias or name: value}) != loaded()


@seeded
@given(pipelines())
def test_an_export_loads_as_the_same_plan(file):
    try:
        spec, steps = load(file)
    except InputError:
        assume(False)
    source = pipeline_source(stored(spec, steps))
    assert plan(*load(source)) == plan(spec, steps)
    assert "schedule" not in source


def test_wide_stages_load_as_the_same_plan():
    stages = [{"name": name, "mode": "parallel", "steps": [{"run": "x"}] * 101} for name in "abc"]
    spec, steps = load({"stages": stages})
    assert plan(*load(pipeline_source(stored(spec, steps)))) == plan(spec, steps)


def test_an_export_allows_only_what_the_file_did():
    world = Bench("allow: look\nsteps: [{run: x}]", {"allow": ["look", "execute"]})
    assert world.load(pipeline_source(world.run))[0].allow == ["look"]


def test_a_planned_runs_export_runs_as_a_persons_file():
    spec = RunSpec(query="Say True", mode="agent", allow=["write"], plan_only=True)
    step = Step(id="look-1", agent="look", input={"text": "True", "within": 1e-5}, author="model")
    world = Bench(pipeline_source(stored(spec, [step])))
    assert (world.run.spec.request, world.run.spec.mode, world.run.spec.allow) == ("Say True", "agent", [])
    assert world.input("look-1") == step.input


def test_the_last_stand_in_takes_a_steps_place_and_its_stage():
    world = Bench("""
    mode: agent
    max_rounds: 20
    stages:
    - {name: get, steps: [{id: a, agent: look}]}
    - {name: use, steps: [{id: b, agent: look, literal: true, when: "{{step:a.result}}"}]}
    """)
    for old, new in (("a", "r1"), ("r1", "r2")):
        while "replan" not in world.run.thinking.values():
            world.thought([]) if world.run.thinking else world.finish(old, error="no")
        world.thought([Step(id=new, agent="look", author="model", replaces=old)])
    source = pipeline_source(world.run)
    steps = [(step.id, step.stage, step.after, step.when) for step in world.load(source)[1]]
    assert steps == [("r2", "get", [], None), ("b", "use", ["r2"], "{{step:r2.result}}")]
    world.finish_all()
    world.retry(source=source)
    assert (world.finish_all(), world.view["status"]) == ([], "succeeded")


def test_every_field_of_a_written_step_reaches_the_plan():
    assert StepFile.model_fields.keys() == {*STEP_FIELDS, *SHORTHANDS, "run"}
