import pytest

from switchboard.common.secrets.known import child_environment, is_secret_name, keep_secret


@pytest.mark.parametrize("name", ["key", "OPENAI_API_KEY", "apikey", "X-Auth-Token", "smtp_password"])
def test_names_that_hold_keys(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name", ["max_tokens", "monkey", "keyword", "PATH", "PWD", "OLDPWD", "SSH_AUTH_SOCK"]
)
def test_names_that_do_not(name):
    assert not is_secret_name(name)


def test_a_child_gets_the_users_environment_without_keys(monkeypatch):
    keep_secret("configured-key-1", "key")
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
