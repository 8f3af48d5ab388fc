import json

import pytest

from switchboard.common.errors import InputError
from tests.router.bench import Bench


def sent(source, id="a", **params):
    """What a step gets, which must be the same from a router that has only the journal."""
    source = source.replace("steps: [", "steps: [{id: first, agent: look}, ").replace(
        "id: a,", "id: a, after: first,"
    )
    inputs = []
    for restarts in (False, True):
        world = Bench(source, **params)
        if restarts:
            world.restart()
        world.finish("first")
        inputs.append(json.dumps(world.input(id)))
    assert inputs[0] == inputs[1]
    return json.loads(inputs[0])


def edit(new, op="edit", more=""):
    return f"steps: [{{id: a, agent: file_op, {more} input: {{op: {op}, path: f, old: x, new: {new}}}}}]"


@pytest.mark.parametrize("text", ["True", "FALSE", "true", "NULL", "null", "~", "1e3", "3.10", "007", "2.5"])
def test_a_field_that_takes_text_gets_the_spelling(text):
    assert sent(edit(text))["new"] == text
    assert sent("params: {op: edit}\n" + edit(text, op="'{{params.op}}'"))["new"] == text
    assert sent(f"steps: [{{id: a, run: x, env: {{X: {text}}}}}]")["env"] == {"X": text}


@pytest.mark.parametrize("text", ["True", "NULL", "~", "3.10"])
def test_parameters_and_items_keep_their_spelling(text):
    assert sent(f"params: {{v: [{text}]}}\n" + edit("'{{params.v.0}}'"))["new"] == text
    assert sent(edit("'<{{item}}>'", more=f"for_each: [{text}],"), "a.1")["new"] == f"<{text}>"


def test_a_field_that_takes_a_boolean_gets_one():
    step = "{id: a, agent: file_op, input: {op: delete, path: d, recursive: %s}}"
    assert sent(f"steps: [{step % 'True'}]")["recursive"] is True
    assert sent("params: {r: TRUE}\nsteps: [%s]" % (step % "'{{params.r}}'"))["recursive"] is True
    world = Bench(
        "steps: [{id: a, run: x, approve: TRUE, timeout: ~}, {id: b, run: x, when: False, after: NULL}]"
    )
    assert world.statuses == {"a": "waiting", "b": "skipped"}


def test_with_no_schema_a_word_is_what_it_means():
    written = "{flag: True, none: NULL, quoted: 'True', deep: [{on: FALSE}], v: 1.10, n: 1.5}"
    meant = {"flag": True, "none": None, "quoted": "True", "deep": [{"on": False}], "v": "1.10", "n": 1.5}
    assert sent(f"steps: [{{id: a, agent: plain, input: {written}}}]") == meant
    assert sent(f"defaults: {{plain: {written}}}\nsteps: [{{id: a, agent: plain}}]") == meant
    assert (
        sent(f"params: {{p: {written}}}\nsteps: [{{id: a, agent: plain, input: '{{{{params.p}}}}'}}]")
        == meant
    )
    items = f"steps: [{{id: a, agent: plain, for_each: [{written}], input: '{{{{item}}}}'}}]"
    assert sent(items, "a.1") == meant


def test_a_mapping_that_becomes_text_is_written_as_json():
    assert sent(edit("{on: True}"))["new"] == '{"on": true}'
    assert sent("params: {p: {on: True}}\n" + edit("'p={{params.p}}'"))["new"] == 'p={"on": true}'


def test_a_tilde_is_a_folder_for_cwd_and_no_default_for_a_parameter():
    assert sent("steps: [{id: a, run: x, cwd: ~}]")["cwd"] == "~"
    with pytest.raises(InputError, match="needs a value"):
        Bench("params: {v: ~}\nsteps: [{run: x}]")


@pytest.mark.parametrize(
    ("default", "given", "expected"),
    [
        ("3.9", "3.10", "3.10"),
        ("3.9", "3.11", 3.11),
        ("1", "1e3", "1e3"),
        ("1", "007", "007"),
        ("False", "True", True),
        ("v1", "true", "true"),
        ("[3.9]", "[3.10, 3.9]", ["3.10", 3.9]),
        ("[a]", "[3.10, b]", ["3.10", "b"]),
        ("[a]", "[ab]*.txt", "[ab]*.txt"),
        ("{}", '{"v": [1.50], "face": "\\ud83d\\ude00"}', {"v": ["1.50"], "face": "😀"}),
    ],
)
def test_a_value_from_the_command_line_is_read_as_the_files_are(default, given, expected):
    source = f"params: {{v: {default}}}\nsteps: [{{id: a, agent: plain, input: ['{{{{params.v}}}}']}}]"
    assert json.dumps(sent(source, v=given)) == json.dumps([expected])
