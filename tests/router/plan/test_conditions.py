import pytest

from switchboard.common.errors import InputError
from switchboard.router.plan import conditions


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("{{item}} == '3.1'", "3.10\n", False),
        ('{{item}} == "3.10"', "3.10\n", True),
        ("{{item}} == '7'", "007", False),
        ("{{item}} == 'true'", "True", False),
        ("'{{item}}' == 3.1", "3.10", False),
        ("{{item}} == 3.1", "3.10", True),
        ("{{item}} == 7", "007", True),
        ("{{item}} == +5", 5, True),
        ("{{item}} == 1e3", 1000, True),
        ("{{item}} == TRUE", "True\n", True),
        ("{{item}} == null", "", True),
        ("{{item}} < 0.05", 0.00001, True),
        ("0.00001 < 0.05", None, True),
        ("{{item}} > '9'", "10", True),
        ("{{item}} == 9007199254740993", "9007199254740992.0", False),
        ("{{item}} < 1e999999", "9" * 5000, True),
        ("{{item}} contains '3.1'", ["3.10"], False),
        ("{{item}} contains 3.1", ["3.10"], True),
        ("{{item}} contains 007", "agent 7", False),
        ("{{item}} contains null", "all set", False),
        ("{{item}}", "0.00", False),
        ("{{item}}", "NULL", False),
        ("{{item}}", "0.01", True),
    ],
)
def test_text_is_compared_as_text_and_numbers_exactly(text, value, expected):
    assert conditions.holds(text, lambda _: value) is expected


@pytest.mark.parametrize(
    ("left", "right", "expected"), [("3.10", "3.1", False), ("0e12", "0e34", False), ("3\n", 3.0, True)]
)
def test_two_references_are_numbers_only_if_one_holds_a_number(left, right, expected):
    values = {"a": left, "b": right}
    assert conditions.holds("{{params.a}} == {{params.b}}", lambda each: values[each.name]) is expected


@pytest.mark.parametrize("value", ["nan", "inf", "1_000", "٣", "", True])
def test_only_numbers_have_an_order(value):
    with pytest.raises(InputError, match="compares numbers"):
        conditions.holds("{{item}} < 1", lambda _: value)


@pytest.mark.parametrize("quote", ["", "'", '"'])
def test_text_within_a_reference_is_one_token(quote):
    assert conditions.parse(quote + """{{step:a.output | default: it's "not" (a) == b}}""" + quote + " == x")


@pytest.mark.parametrize("value", ["off", "OFF\n", "n", "N", "none", "None", "no"])
def test_a_word_for_no_is_false_alone(value):
    assert not conditions.holds("{{item}}", lambda _: value)


@pytest.mark.parametrize("text", ["true", "Yes", "on", "1", "not off", "not null", "1 < 2"])
def test_a_boolean_or_a_number_needs_no_reference(text):
    assert conditions.holds(text, lambda _: None)


def test_quoted_json_is_no_mistyped_reference():
    assert conditions.holds("""{{item}} == '{"a":{"b":1}}'""", lambda _: '{"a":{"b":1}}')
