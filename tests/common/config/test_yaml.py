import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.config.yaml import dump_yaml, parse_yaml
from switchboard.common.errors import InputError

seeded = settings(derandomize=True, deadline=None, database=None)
texts = st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn", "Zl", "Zp"]) | st.just("\n"), max_size=20)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**17), 10**17) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts.filter("<<".__ne__), inner),
    max_leaves=12,
)


def read(text):
    return parse_yaml(text, "f.yaml").data


@pytest.mark.parametrize(
    "text", ["no", "on", "y", "1.10", "007", "0x1F", "1e3", "12:30", "2026-01-31", ".inf"]
)
def test_yamls_surprises_stay_text(text):
    assert read(f"{text}: {text}") == {text: text}


def test_plain_values_keep_their_types():
    assert read("[3, -1.5, true, False, null, ~, '3', !!str 4]") == [
        3,
        -1.5,
        True,
        False,
        None,
        None,
        "3",
        "4",
    ]


def test_aliases_merges_and_windows_line_ends_work():
    text = "\ufeff---\r\nbase: &b {x: 1, y: 2}\r\nuse:\r\n  y: |\r\n    a\r\n    b\r\n  <<: *b\r\n---\r\n"
    assert read(text)["use"] == {"x": 1, "y": "a\nb\n"}


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 10}]\n" for n in range(1, 10))
CHAIN = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.parametrize(
    "text, message",
    [
        ("a: 1\nb: {{step:x.result}}", "2: .*needs quotes"),
        ("a: 1\nb: {{item}} and more", "2: .*needs quotes"),
        ("a: 1\na: 2", "2: duplicate key 'a'"),
        ("a: 1\nb: *.txt", "2: .*needs quotes"),
        ("a: 1\nb: *txt", "2: unknown alias"),
        ("a: 1\nb: echo note: this", "2: .*needs quotes"),
        ("a: &a [*a]", "1: unknown alias"),
        ("a: !!python/object x", "1: tags"),
        ("a: 1\n---\nb: 2", "3: a second document"),
        ("a:\n\tb: 1", "2: .*tab"),
        ("é: 中\nb: \x1b", "2: .*U\\+001B"),
        ("<<: 1", "1: << merges only mappings"),
        pytest.param("[" * 100_000, "1: .*nest", id="deep"),
        pytest.param(CHAIN, "65: .*nest deeper", id="deep by aliases"),
        pytest.param(LAUGHS, "7: .*expands past the limit", id="wide by aliases"),
    ],
)
def test_a_mistake_names_its_line(text, message):
    with pytest.raises(InputError, match=f"^f.yaml:{message}"):
        read(text)


def test_a_later_error_gets_the_line_of_its_place():
    document = parse_yaml("steps:\n  - id: a\n  - id: b\n    input: {}\n", "f.yaml")
    with pytest.raises(InputError, match=r"^f.yaml:4: wrong$"), document.located():
        raise InputError("wrong", ("steps", 1, "input", "missing"))


@seeded
@given(values)
def test_what_yaml_or_json_writes_is_read_back(value):
    assert read(yaml.safe_dump(value, allow_unicode=True)) == value
    assert read(json.dumps(value, ensure_ascii=False)) == value


scalars = st.sampled_from(["True", "~", "nUll", "3.10", "1e3", "<<", "", " a\n", "a\x85b", "\u2028", "a\r\n"])
scalars |= (
    st.text() | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)


@settings(seeded, max_examples=300)
@given(
    st.recursive(
        scalars, lambda inner: st.lists(inner) | st.dictionaries(scalars.map(str), inner), max_leaves=8
    )
)
def test_any_json_that_is_dumped_is_read_back_exactly(value):
    assert json.dumps(read(dump_yaml(value))) == json.dumps(value)


def test_a_dataflows_words_are_plain_values_that_can_be_dumped_for_dora():
    assert yaml.safe_dump(read("{debug: True, build: ~}")) == "build: null\ndebug: true\n"


@settings(seeded, max_examples=400)
@given(st.lists(st.sampled_from([*"a1-:?,[]{}#&*!|>'\"%@\\\t\n \0é", ": ", "- ", "<<", "---", "&a ", "*a"])))
def test_any_text_gives_json_data_or_an_error_with_a_line(tokens):
    try:
        data = read("".join(tokens))
    except InputError as error:
        assert str(error).startswith(f"f.yaml:{error.line}: ")
    else:
        assert json.loads(json.dumps(data)) == data
