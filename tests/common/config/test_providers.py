import pytest

from switchboard.common.config.providers import PROVIDERS
from switchboard.common.config.settings import Config
from switchboard.common.errors import InputError
from switchboard.common.secrets.known import child_environment
from switchboard.common.secrets.markers import redact

KEY = "made-up-key-1"
CLAUDE = {"provider": "Anthropic", "model": "c"}


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for provider in PROVIDERS.values():
        for name in filter(None, (*provider.keys, provider.url_variable)):
            monkeypatch.delenv(name, raising=False)


def located(llm, **variables):
    config = Config({"llm": llm}, {"ANTHROPIC_API_KEY": KEY} | variables)
    return config.located(config.llm("router"))


def test_the_usual_key_is_used_hidden_and_withheld():
    Config({"llm": CLAUDE}, {"ANTHROPIC_API_KEY": KEY})
    assert redact(KEY) == "[redacted:ANTHROPIC_API_KEY]" and child_environment({"COPY": KEY}) == {}
    assert (located(CLAUDE).key, located(CLAUDE).url) == (KEY, "https://api.anthropic.com")


def test_the_usual_key_goes_only_where_it_belongs():
    assert located(CLAUDE | {"url": "http://127.0.0.1:1"}).key == KEY
    assert located(CLAUDE, ANTHROPIC_BASE_URL="https://gateway.test").url == "https://gateway.test"
    with pytest.raises(InputError, match="goes only to its own host"):
        located(CLAUDE | {"url": "https://other.test"})
    assert located(CLAUDE | {"url": "https://other.test", "key": "${ANTHROPIC_API_KEY}"}).key == KEY


@pytest.mark.parametrize(
    "own", [{"url": "http://b.test"}, {"provider": "openai"}, CLAUDE | {"url": "http://b.test"}]
)
def test_nothing_of_one_host_follows_a_section_or_a_variable_to_another(own, monkeypatch):
    llm = CLAUDE | {"key": KEY, "headers": {"X-Key": KEY}, "fallback": ["d"], "timeout": 5}
    by_section = Config({"llm": llm, "x": own}, {}).llm("x")
    for name, value in own.items():
        monkeypatch.setenv(f"SWITCHBOARD_LLM_{name.upper()}", value)
    for settings in (by_section, Config({"llm": llm}, {}).llm("x")):
        assert (settings.key, settings.headers, settings.fallback, settings.timeout) == ("", {}, [], 5)
        assert settings.provider == own.get("provider", "").lower()


def test_another_model_keeps_the_key_but_not_the_prices():
    llm = CLAUDE | {"key": KEY, "prices": {"input": 1, "output": 2}}
    settings = Config({"llm": llm, "x": {"model": "d"}}, {}).llm("x")
    assert (settings.provider, settings.key, settings.prices) == ("anthropic", KEY, None)


def test_a_nodes_own_headers_are_not_the_models():
    assert (
        Config({"llm": CLAUDE, "traces": {"headers": {"Authorization": KEY}}}, {}).llm("traces").headers == {}
    )


@pytest.mark.parametrize(
    ("llm", "words"),
    [
        ({"provider": "antropic"}, "Did you mean 'anthropic'"),
        ({"provider": "openai"}, "Export OPENAI_API_KEY"),
        ({"provider": "azure"}, "Set `url`"),
        (CLAUDE | {"reasoning": "lots"}, "llm.reasoning: .*medium"),
    ],
)
def test_a_mistake_names_its_fix(llm, words):
    with pytest.raises(InputError, match=words):
        located(llm)
