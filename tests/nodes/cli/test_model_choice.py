import tomllib

import pytest

from switchboard.common.errors import InputError
from switchboard.nodes.cli.model_choice import with_choice

OTHER = {"provider": "anthropic", "model": "n"}
CONFIG = """[llm]
url = "http://127.0.0.1:1/v1/" # office box
model = "m#1"
# from the vault
key = "${MY_KEY}" # rotate in May
fallback = [
  "x", # cheap
]
[llm.headers] # for the gateway
# team tag
X-Team = "${TEAM}"

# About react
[react]
rounds = 1
"""


@pytest.mark.parametrize(
    "line",
    [
        'url = "http://127.0.0.1:1"\nheaders = {X-Gw = "only-copy"}',
        'url = "http://127.0.0.1:1"\nfallback = [{model = "f", key = "only-copy"}]',
        'url = "http://127.0.0.1:1"\nextra_body = {api_key = "only-copy"}',
        'url = "http://127.0.0.1:1?key=only-copy"',
        'url = "http://bob:only-copy@127.0.0.1:1"',
    ],
)
def test_no_written_secret_is_erased(line):
    with pytest.raises(InputError, match="would be lost") as caught:
        with_choice(f"[llm]\n{line}", OTHER)
    assert "only-copy" not in str(caught.value)


def test_what_was_for_a_host_stays_with_that_host():
    chosen = {"url": "http://127.0.0.1:1/v1", "model": "n"}
    text, removed = with_choice(CONFIG, chosen)
    assert not removed and tomllib.loads(text)["llm"] == tomllib.loads(CONFIG)["llm"] | chosen


@pytest.mark.parametrize("chosen", [OTHER, {}, {"url": "http://localhost:2"}])
def test_every_comment_stays(chosen):
    text, _ = with_choice(CONFIG, chosen)
    assert tomllib.loads(text) == {"llm": chosen, "react": {"rounds": 1}}
    for comment in ("office box", "from the vault", "rotate in May", "cheap", "for the gateway", "team tag"):
        assert text.count(f"# {comment}\n") == 1
    assert "# About react\n[react]" in text and "#1" not in text


@pytest.mark.parametrize(
    "before",
    [
        '[llm]\nurl = "cli:codex"',
        'llm = {url = "cli:codex"} # mine',
        'llm.url = "cli:codex"\nllm.context = 9000',
        '[llm]\nurl = "cli:codex"\n[llm.prices]\ninput = 1',
    ],
)
def test_a_comment_stays_above_its_section(before):
    text, _ = with_choice(f"{before}\n\n# About react\n[react]\n", OTHER)
    assert tomllib.loads(text)["llm"] == OTHER and "# About react\n[react]" in text
