import os

import pytest

from switchboard.common.config.settings import Settings, learn_configured_secrets, load_config
from switchboard.common.errors import InputError
from switchboard.common.secrets.known import child_environment, hide_variables
from switchboard.common.secrets.markers import redact


class Web(Settings):
    limit: int = 5


@pytest.fixture
def config(tmp_path, monkeypatch):
    def load(toml="", dotenv="", encoding="utf-8", **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "config.toml").write_bytes(toml.encode(encoding))
        (tmp_path / ".env").write_bytes(dotenv.encode(encoding))
        return load_config(tmp_path)

    for name in ("URL", "MODEL", "KEY"):
        monkeypatch.delenv(f"SWITCHBOARD_LLM_{name}", raising=False)
    return load


def test_no_files_mean_the_defaults(config, tmp_path):
    assert load_config(tmp_path).llm("router").url == ""
    assert load_config(tmp_path).section("web", Web).limit == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_work_as_people_save_them(config, encoding):
    loaded = config('[llm]\r\nmodel = "é ${NAME}"\r\n', '# 注释\r\nexport NAME="模型 🙂"\r\n', encoding)
    assert loaded.llm("react").model == "é 模型 🙂"


def test_a_nodes_section_beats_the_environment_which_beats_llm(config):
    loaded = config('[llm]\nmodel = "a"\nurl = "u"\n[web]\nmodel = "c"\nlimit = 2', SWITCHBOARD_LLM_MODEL="b")
    assert (loaded.llm("react").model, loaded.llm("web").model, loaded.llm("web").url) == ("b", "c", "u")
    assert loaded.section("web", Web).limit == 2


def test_a_key_does_not_follow_a_node_to_another_host(config):
    loaded = config('[llm]\nurl = "http://a.test"\nkey = "k"\n[x]\nurl = "http://b.test"\n[y]\nmodel = "m"')
    assert (loaded.llm("x").key, loaded.llm("y").key) == ("", "k")


def test_variables_are_filled_once(config):
    loaded = config(dotenv="BOTH=file\nEMPTY=", BOTH="${EMPTY}")
    assert loaded.expand(["${BOTH}", "${EMPTY}", "${NO_SUCH:-d}", "$${BOTH}", "$BOTH"]) == [
        "${EMPTY}",
        "",
        "d",
        "${BOTH}",
        "$BOTH",
    ]


@pytest.mark.parametrize(
    "toml, message",
    [
        ("[web]\nlimit = ", "Invalid value"),
        ("[web]\nlimt = 1", "web.limt: .*Did you mean 'limit'"),
        ('[web]\nlimit = "many"', "web.limit: .*integer"),
        ('[web]\nlimit = "${NO_SUCH}"', "web.limit: NO_SUCH is not set"),
        ("web = 1", "'web' must be a section"),
        ('url = "http://localhost:11434/v1"', "'url' must be a section, or stand under one"),
    ],
)
def test_a_mistake_names_its_place(config, toml, message):
    with pytest.raises(InputError, match=f"config.toml: {message}"):
        config(toml).section("web", Web)


def test_every_sections_keys_are_hidden(config):
    config('[other]\napi_key = "in-toml-1"\n[[many]]\ntoken = "in-list-2"', "MAIL_PASSWORD=in-dotenv-3")
    assert (
        redact("in-toml-1 in-list-2 in-dotenv-3")
        == "[redacted:api_key] [redacted:token] [redacted:MAIL_PASSWORD]"
    )


def test_a_changed_file_is_read_again(config, tmp_path):
    assert config("[web]\nlimit = 1").section("web", Web).limit == 1
    (tmp_path / "config.toml").write_text("[web]\nlimit = 2")
    os.utime(tmp_path / "config.toml", (1, 1))
    assert load_config(tmp_path).section("web", Web).limit == 2


def test_a_key_does_not_follow_the_environments_url_to_another_host(config):
    toml = '[llm]\nurl = "http://a.test"\nkey = "k"'
    assert config(toml, SWITCHBOARD_LLM_URL="http://b.test").llm("x").key == ""


def test_a_key_without_a_url_serves_a_nodes_url(config):
    assert config('[llm]\nkey = "k"\n[x]\nurl = "http://b.test"').llm("x").key == "k"


def test_the_users_own_tokens_reach_commands_but_no_text(config, tmp_path):
    own = {"FORGE_TOKEN": "made-up-forge-1", "PGPASSWORD": "made-up-pg-2", "SSH_KEY": str(tmp_path)}
    config(**own, CACHE_KEY="deps-2026-01")
    assert redact("deps-2026-01") == "deps-2026-01"
    assert redact(" ".join(own.values())) == f"[redacted:FORGE_TOKEN] [redacted:PGPASSWORD] {tmp_path}"
    assert own.items() <= child_environment().items()


def test_short_keys_and_passwords_in_urls_are_hidden(config):
    toml = '[llm]\nkey = "${MINE}"\n[x]\ntoken = "sk-made-up"\n[web]\nproxy = "http://me:in-url-77@p.test"'
    config(toml, MINE="short-one")
    assert (
        redact("sk-made-up in-url-77") == "[redacted:token] [redacted:password]"
        and "MINE" not in child_environment()
    )


def test_what_only_looks_like_a_key_is_left_alone(config):
    loaded = config('[notify.a]\nurl = "http://news.example.test"')
    loaded.expand({"parameters": {"key": "The entry to look up"}})
    assert redact(text := "http://news.example.test/1 The entry to look up") == text


@pytest.mark.parametrize(
    "line",
    [
        "GITHUB_PAT=made_up_pat_11",
        "DB_PWD=swordfish",
        "db_pwd='hunter2'",
        "SECRET_KEY_BASE=0123456789abcdef",
        "SLACK_WEBHOOK_URL=https://chat.example/T1/B2/c3",
        "STRIPE=made_4eC39HqLyjWDarjtT1zd",
        "DATABASE_URL=postgres://app:letmein@db/shop",
    ],
)
def test_what_dotenv_may_hold_in_secret_is_hidden_even_if_config_is_broken(tmp_path, line):
    (tmp_path / ".env").write_text(f"\ufeff{line}\r\n")
    (tmp_path / "config.toml").write_text("[broken")
    with pytest.raises(InputError):
        load_config(tmp_path)
    value = line.partition("=")[2].strip("'")
    assert "[redacted:" in redact(line) and value not in redact(line)


def test_ordinary_settings_in_dotenv_stay_in_view(tmp_path):
    text = "REGION=us-east-1\nMODEL=qwen2.5:14b\nUSE_AUTH=true\nSITE=https://shop.example/cart\nPORT=8080\n"
    (tmp_path / ".env").write_text(text + "DB_PASSWORD=postgres\n")
    load_config(tmp_path)
    assert redact(text + "import postgres") == text + "import postgres"


def test_a_random_key_of_the_caller_and_the_workspaces_dotenv_are_hidden(tmp_path):
    (tmp_path / ".env").write_text("WS_PASSWORD=made-up-password-1\n")
    learn_configured_secrets(tmp_path)
    hide_variables({"SHOP_KEY": "made_51Hq8Zr7Tx6Vw5Ub4Sn3"})
    assert (
        redact("made-up-password-1 made_51Hq8Zr7Tx6Vw5Ub4Sn3") == "[redacted:WS_PASSWORD] [redacted:SHOP_KEY]"
    )


def test_keys_in_a_urls_query_and_behind_a_scheme_are_hidden(config):
    config(
        '[llm]\nurl = "http://127.0.0.1:1/v1?key=in-query-1&api-version=2024-10-21"\n'
        'fallback = [{url = "http://127.0.0.1:1?code=in/query2=="}]\n'
        'headers = {Authorization = "Bearer in-header-3"}',
        SWITCHBOARD_LLM_URL="http://127.0.0.1:1?sig=in%2Fquery4",
    )
    for secret in ("in-query-1", "in/query2==", "in%2Fquery2%3D%3D", "in-header-3", "in/query4"):
        assert secret not in redact(f"No access with {secret}.")
    assert redact("?api-version=2024-10-21") == "?api-version=2024-10-21"
