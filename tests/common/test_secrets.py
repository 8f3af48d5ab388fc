import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.output import Output
from common.secrets import child_environment, is_secret_name, keep_secret, redact


@pytest.mark.parametrize("name", ["key", "OPENAI_API_KEY", "apikey", "X-Auth-Token", "smtp_password"])
def test_names_that_hold_keys(name):
    assert is_secret_name(name)


@pytest.mark.parametrize("name", ["max_tokens", "monkey", "keyword", "PATH"])
def test_names_that_do_not(name):
    assert not is_secret_name(name)


def test_a_key_is_hidden_in_text_and_in_json():
    keep_secret(key := 'made-up "key" \\ é 1')
    for text in (f'"{key}"', json.dumps(key), json.dumps(key, ensure_ascii=False)):
        assert redact(text) == '"[redacted]"'


def test_a_key_that_holds_another_is_hidden_whole():
    for length in range(9, 15):
        keep_secret("made-up-1234567"[:length])
    assert redact("made-up-123456") == "[redacted]"


def test_a_placeholder_is_not_a_key():
    for word in (words := ["", "ollama", "not-needed", "12345678"]):
        keep_secret(word)
    assert redact(" ".join(words)) == " ".join(words)


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.integers(0, 50)))
def test_a_key_is_hidden_wherever_a_stream_is_cut(tmp_path_factory, cuts):
    keep_secret("streamed-key-42")
    text, pieces = "str streamed-key-42streamed-key-42 streamed-key-4", []
    output = Output(tmp_path_factory.getbasetemp() / "log", 1000, pieces.append)
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        output.write(text[start:end])
    assert output.finish() == "".join(pieces) == "str [redacted][redacted] streamed-key-4"


def test_a_child_gets_the_users_environment_without_keys(monkeypatch):
    keep_secret("configured-key-1")
    hidden = {
        "ANY": "configured-key-1",
        "A_API_KEY": "x",
        "SWITCHBOARD_CALLER_PATH": "/theirs",
        "DORA_X": "x",
    }
    for name, value in (hidden | {"EDITOR": "ed"}).items():
        monkeypatch.setenv(name, value)
    env = child_environment()
    assert not hidden.keys() & env.keys() and (env["EDITOR"], env["PATH"]) == ("ed", "/theirs")
