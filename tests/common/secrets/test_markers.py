import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.llm import fit_text
from switchboard.common.secrets.known import keep_secret
from switchboard.common.secrets.markers import MARKER, StreamRedactor, redact, redact_value
from switchboard.common.text import clip, end_of, one_line


def test_a_key_is_hidden_in_text_and_in_json():
    keep_secret(key := 'made-up "key" \\ é 1', "KEY")
    for text in (f'"{key}"', json.dumps(key), json.dumps(key, ensure_ascii=False)):
        assert redact(text) == '"[redacted:KEY]"'


def test_a_key_that_holds_another_is_hidden_whole_and_each_has_its_own_marker():
    keys = ["made-up-1234567"[:length] for length in range(9, 15)]
    for key in keys:
        keep_secret(key, "KEY")
    markers = {redact(key) for key in keys}
    assert len(markers) == len(keys) and all(map(MARKER.fullmatch, markers))


def test_a_placeholder_is_not_a_key():
    for word in (words := ["", "ollama", "not-needed", "12345678"]):
        keep_secret(word, "key")
    assert redact(" ".join(words)) == " ".join(words)


@pytest.mark.parametrize(
    "address, secret",
    [
        ("postgres://app:{}@db:5432/shop", "letmein"),
        ("redis://:{}@cache", "p%40ss"),
        ("https://hooks.slack.com/services/{}", "T000/B000/madeupmadeup"),
        ("https://oapi.dingtalk.com/robot/send?access_token={}", "0123456789abcdef0123"),
    ],
)
def test_an_address_hides_its_own_secret(address, secret):
    shown = redact(f"see {address.format(secret)} now")
    assert MARKER.sub("{}", shown) == f"see {address} now" and redact(shown) == shown


@pytest.mark.parametrize(
    "text", ["http://host:3000?to=a@b.example", "postgres://app:${PASSWORD}@db", "ssh://git@host:22/a@b"]
)
def test_an_address_without_a_secret_stays(text):
    assert redact(text) == text


def test_hiding_never_changes_a_values_shape():
    keep_secret("nabc12345", "A")
    keep_secret("123456789012", "B")
    value = ["\nabc12345", 123456789012, "nabc12345", {"nabc12345": "x"}]
    assert redact_value(value) == ["\nabc12345", 123456789012, "[redacted:A]", {"[redacted:A]": "x"}]


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.integers(0, 90)))
def test_a_key_is_hidden_wherever_a_stream_is_cut(cuts):
    keep_secret("streamed-key-42s", "KEY")
    text = "str streamed-key-42sstreamed-key-42s ftp://me:letmein@host streamed-key-4"
    redactor, edges = StreamRedactor(), sorted(cuts)
    pieces = [redactor.feed(text[start:end]) for start, end in zip([0, *edges], [*edges, None], strict=True)]
    assert "".join(pieces) + redactor.flush() == redact(text)
    assert MARKER.sub("_", redact(text)) == "str __ ftp://me:_@host streamed-key-4"


@pytest.mark.parametrize("cut", [clip, end_of, one_line, fit_text])
def test_cutting_shows_no_half_of_a_key(cut):
    keep_secret(key := "QQQQ1QQQQ2QQQQ3QQQQ", "KEY")
    assert not any("QQ" in cut(f"{key} " * 20, size) for size in range(2, 60))
