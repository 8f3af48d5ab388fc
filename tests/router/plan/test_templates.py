import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.errors import InputError
from switchboard.router.plan import conditions
from switchboard.router.plan.templates import render, render_apart

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
pieces = [
    "{{",
    "}}",
    "step:a.result",
    "item",
    "params.x",
    "'",
    '"',
    " ",
    "and",
    "not",
    "(",
    ")",
    "==",
    "<",
    "1",
    "中",
]
tricky = st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=12).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | tricky, lambda inner: st.lists(inner, max_size=3)
)


@seeded
@given(values)
def test_a_whole_reference_keeps_its_value(value):
    assert render({"a": ["{{ step:a.result }}"]}, lambda _: value) == {"a": [value]}


@seeded
@given(tricky)
def test_inserted_text_is_never_expanded_again(text):
    assert render("<{{item}}|{{item}}>", lambda _: text) == f"<{text}|{text}>"
    assert render_apart("<{{item}}>", lambda _: text, lambda _: False) == {
        "parts": ["<", ">"],
        "values": [text],
    }


@pytest.mark.parametrize(
    "text", ["{{.Id}}", "${{ secrets.X }}", "awk '{print $1}'", '{"a":{"b":1}}', "{{items}}"]
)
def test_other_braces_pass_through(text):
    assert render(text, lambda _: "filled") == text


@seeded
@given(tricky)
def test_any_text_is_a_condition_or_a_clear_refusal(text):
    try:
        assert conditions.holds(text, lambda _: "1") in (True, False)
    except InputError as error:
        assert str(error)


@seeded
@given(tricky)
def test_a_result_is_never_syntax(text):
    assert conditions.holds("{{item}} == {{item}} and not {{item}} != '{{item}}'", lambda _: text)


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("{{item}} == 3", "3\n", True),
        ("{{item}} >= 8.5 or false", 9, True),
        ("{{item}} contains 'all good'", "It is all good.", True),
        ("{{item}} not contains ok", ["okay"], True),
        ("{{item}} == true", True, True),
        ("{{item}} == null", None, True),
        ("not ({{item}} or {{item}})", [], True),
        ("{{item}}", "false\n", False),
    ],
)
def test_conditions_compare_as_people_mean_them(text, value, expected):
    assert conditions.holds(text, lambda _: value) is expected
