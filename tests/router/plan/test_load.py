import pytest

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.router.run.export import mermaid
from tests.router.simulation import load


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("steps:\n- id: a\n  agent: lok", "p.yml:3: step 'a': unknown agent 'lok'. Did you mean 'look'?"),
        (
            "steps:\n- id: a\n  run: x\n  timout: 3",
            "p.yml:4: steps[0].timout: unknown field 'timout'. Did you",
        ),
        ("steps:\n- {id: a, run: x}\n- {id: a, run: y}", "p.yml:3: steps[1]: the id 'a' is used twice"),
        ("steps:\n- id: a\n  run: x\n  run: y", "p.yml:4: duplicate key 'run'"),
        ("steps:\n- {id: a, run: x, after: b}\n- {id: b, run: x, after: a}", "cycle: a → b → a"),
        ("steps:\n- {id: a, run: '{{step:a.result}}'}", "cycle: a → a"),
        ("steps:\n- {id: lint, run: x}\n- run: '{{step:lnt.result}}'", "Did you mean 'lint'?"),
        ("steps:\n- {id: a, run: x}\n- run: '{{step:a.reslt}}'", "Did you mean 'result'?"),
        ("steps:\n- agent: writer\n  input:\n    txt: x", "p.yml:4: step 'step1': writer has no input 'txt'"),
        (
            "steps:\n- agent: writer\n  input:\n    text: x\n    count: many",
            "p.yml:5: step 'step1': input.count",
        ),
        ("steps:\n- agent: writer", '"text" is a required property'),
        ("params: {name: x}\nsteps:\n- run: '{{params.nam}}'", "Did you mean 'name'?"),
        ("params:\n  name:\nsteps:\n- run: x", "p.yml:2: the parameter 'name' needs a value"),
        ("steps:\n- run: x\n  when: a = b", "p.yml:3: step 'step1': unexpected '='"),
        ("steps:\n- run: {{step:a}}", "p.yml:2: a value that starts with {{ needs quotes"),
        ("schedule: every day\nsteps:\n- run: x", "p.yml:1: schedule"),
        ("steps:\n- id: a", "needs exactly one of"),
        ("steps: []", "at least one step"),
        ("", "a pipeline is a mapping"),
    ],
)
def test_a_mistake_is_refused_with_its_line(source, expected):
    with pytest.raises(InputError) as refusal:
        load(source)
    assert expected in str(refusal.value)


def test_a_reference_makes_a_dependency_and_the_last_named_one_stays_last():
    _, steps = load("steps:\n- {id: a, run: x}\n- {id: b, run: x}\n- {run: '{{step:b.output}}', after: a}")
    assert steps[2].after == ["b", "a"]


def test_a_stage_follows_the_one_before_unless_a_step_says_otherwise():
    _, steps = load(
        """
        stages:
        - {name: check, mode: parallel, steps: [{id: a, run: x}, {id: b, run: x}]}
        - {name: build, steps: [{id: c, run: x}, {id: d, run: x}, {id: e, run: x, after: []}]}
        """
    )
    assert [step.after for step in steps] == [[], [], ["a", "b"], ["c"], []]


def test_two_wide_stages_need_no_edge_per_pair():
    stages = [{"name": name, "mode": "parallel", "steps": [{"run": "x"}] * 500} for name in "ab"]
    assert sum(len(step.after) for step in load({"stages": stages})[1]) == 1000


def test_yaml_words_and_numbers_stay_as_typed():
    _, steps = load("steps:\n- {id: 1, run: false, env: {A: no, B: 1.10, C: 2027-01-01, D: 7}}")
    env = {"A": "no", "B": "1.10", "C": "2027-01-01", "D": "7"}
    assert (steps[0].id, steps[0].input) == ("1", {"command": "false", "env": env})


def test_a_parameter_from_the_command_line_takes_its_defaults_type():
    spec, _ = load("params: {n: 1, tag: v1, all: []}\nsteps: [{run: x}]", n="2", tag="1.10", all='["a"]')
    assert spec.params == {"n": 2, "tag": "1.10", "all": ["a"]}


def test_a_model_cannot_allow_itself_anything():
    with pytest.raises(InputError, match="only a person"):
        load("allow: execute\nsteps: [{run: x}]", author="model")


def test_too_many_steps_are_refused():
    with pytest.raises(InputError) as refusal:
        load({"steps": [{"run": "x"}] * (limits.STEPS + 1)})
    assert refusal.value.status == 413


def test_mermaid_shows_each_edge():
    assert mermaid(load("steps: [{id: a, run: x}, {id: end, run: x, after: a}]")[1]).endswith("n0 --> n1")


def test_a_literal_input_is_checked_as_it_stands():
    step = {"agent": "writer", "input": {"text": "x", "count": "{{item}}"}, "literal": True}
    with pytest.raises(InputError, match=r"input\.count of writer"):
        load({"steps": [step]})


OWN_NAMES = "params: {deploy: false}\nsteps:\n- {id: a, run: x}\n- id: b\n"


@pytest.mark.parametrize("field", ["when", "until"])
@pytest.mark.parametrize(
    ("condition", "spelling"),
    [
        ("{{param.deploy}}", "{{params.deploy}}"),
        ("params.deploy", "{{params.deploy}}"),
        ("{params.deploy}", "{{params.deploy}}"),
        ("{{params.deploy}", "{{params.deploy}}"),
        ("${{ params.deploy }}", "{{params.deploy}}"),
        ("true and not params.deploy", "{{params.deploy}}"),
        ("prod == params.deploy", "{{params.deploy}}"),
        ("'{{ param.other }}' == x", "{{params.other}}"),
        ("{{steps.a.output}}", "{{step:a.output}}"),
        ("${{ steps.a.output }} contains x", "{{step:a.output}}"),
        ("{{deploy}}", "{{params.NAME}}"),
        ("deploy", "{{params.NAME}}"),
    ],
)
def test_a_mistyped_condition_is_refused_with_the_right_spelling(field, condition, spelling):
    with pytest.raises(InputError, match=r"^p\.yml:6: ") as refusal:
        load(f'{OWN_NAMES}  run: x\n  {field}: "{condition}"')
    assert f"Write {spelling}" in str(refusal.value)


@pytest.mark.parametrize(
    ("lines", "spelling"),
    [
        ("  run: echo {{param.deploy}}", "{{params.deploy}}"),
        ("  run: echo {{ steps.a.output }}", "{{step:a.output}}"),
        ("  run: x\n  env: {A: '{{step.a.result.x}}'}", "{{step:a.result.x}}"),
        ("  run: x\n  for_each: '{{params:deploy}}'", "{{params.deploy}}"),
        ("  run: x\nanswer: '{{steps.a.output}}'", "{{step:a.output}}"),
    ],
)
def test_a_misspelt_reference_to_an_own_name_is_refused(lines, spelling):
    with pytest.raises(InputError, match=r"^p\.yml:\d: ") as refusal:
        load(OWN_NAMES + lines)
    assert f"Write {spelling}" in str(refusal.value)


@pytest.mark.parametrize("literal", [True, False])
def test_another_programs_template_passes_through(literal):
    command = "echo ${{ steps.a.outputs }} {{.State.a}} {{steps.other.output}} {{param.a}}"
    command += " {{steps.a.output}}" if literal else ""
    _, steps = load(f"{OWN_NAMES}  run: {command}\n  literal: {literal}")
    assert steps[1].input["command"] == command
