"""The coding drivers, against a script that prints what the programs do. tests/external has the real ones."""

import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.common.errors import StepError
from switchboard.common.llm.coding_cli import CLIS

SAID = "Done.\nDECISION: Use tabs.\n- **ISSUE:** No tests yet."
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": SAID}
SUCCESS = {
    "claude": [RESULT | {"usage": {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 2}}],
    "cursor": [RESULT],
    "codex": [
        {"type": "item.completed", "item": {"type": "error", "message": "A mere warning."}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": SAID}},
        {
            "type": "turn.completed",
            "usage": {"input_tokens": 7, "cached_input_tokens": 4, "output_tokens": 2},
        },
    ],
}


@pytest.fixture(autouse=True)
def settings_file(tmp_path, monkeypatch):
    """Claude Code's settings, in a home of the test's own."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_")):
            monkeypatch.delenv(name)
    (tmp_path / ".claude").mkdir()
    return tmp_path / ".claude" / "settings.json"


@pytest.fixture
def run(use, tmp_path):
    (tmp_path / ".servers").write_text("[]")

    def run(driver, events, script="", env=(), **input):
        (tmp_path / ".events").write_text("".join(f"{json.dumps(event)}\n" for event in events))
        listing = '[ "$1" = mcp ] && exec cat .servers'
        work = f'echo "$@" > .argv; cat > .prompt; echo banner; cat .events; {script}'
        command = ["sh", "-c", f"{listing}; {work}", "sh"]
        config = json.dumps({"command": command, "env": dict(env)})
        return use(f"driver: {driver}\ndriver_config: {config}", {"task": "Go."} | input)

    return run


@pytest.mark.parametrize(
    ("driver", "sandbox", "tokens"),
    [("claude", "--tools=Read,Grep,Glob", 9), ("codex", "-s read-only", 9), ("cursor", "--mode ask", 0)],
)
def test_a_step_reads_by_default_and_reports_decisions_and_issues(
    run, use, tmp_path, driver, sandbox, tokens
):
    assert run(driver, SUCCESS[driver], model="m") == {
        "stdout": SAID,
        "exit_code": 0,
        "files": [],
        "diff": "",
    }
    assert f"{sandbox} --model=m" in (tmp_path / ".argv").read_text()
    assert (tmp_path / ".prompt").read_text().endswith("Go.")
    outcome = use.step.ctx.outcome
    assert [(e.kind, e.text) for e in outcome.entries] == [
        ("decision", "Use tabs."),
        ("issue", "No tests yet."),
    ]
    assert outcome.usage.total_tokens == tokens
    assert use.agent.descriptor().risk == "execute"


def test_the_diff_holds_only_what_the_step_changed(run, tmp_path):
    def git(*args):
        return subprocess.check_output(["git", *args], cwd=tmp_path, text=True)

    for name, text in {".gitignore": ".*\n", "old.txt": "one\n", "mine.txt": "untracked\n"}.items():
        (tmp_path / name).write_text(text)
    git("init", "-q")
    git("add", "old.txt")
    objects = git("count-objects")
    result = run("claude", SUCCESS["claude"], "echo two >> old.txt; echo new > '新 file'", access="write")
    assert result["files"] == ["old.txt", "新 file"]
    assert "\n one\n+two\n" in result["diff"] and "untracked" not in result["diff"]
    assert (git("ls-files"), git("count-objects")) == ("old.txt\n", objects)


@pytest.mark.parametrize(
    ("driver", "events", "script", "message"),
    [
        ("claude", [RESULT | {"is_error": True, "result": "API Error: 401"}], "", "API Error: 401"),
        (
            "claude",
            [{"type": "result", "is_error": True, "errors": ["Too many turns"]}],
            "",
            "Too many turns",
        ),
        ("claude", [RESULT | {"permission_denials": [{"tool_name": "Write"}]}], "", "access: write"),
        ("codex", [{"type": "turn.failed", "error": {"message": "No credit"}}], "exit 1", "No credit"),
        ("codex", SUCCESS["codex"][:2], "", "exit code 0"),
        ("cursor", [], "echo Log in first >&2; exit 1", "Log in first"),
    ],
)
def test_a_failure_is_found_whatever_the_exit_code(run, driver, events, script, message):
    with pytest.raises(StepError, match=message):
        run(driver, events, script)


def test_a_program_gets_its_own_key_and_no_other(run, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-for-another")
    monkeypatch.setenv("CURSOR_API_KEY", "made-up-for-this-one")
    run("cursor", [RESULT], 'echo "$CURSOR_API_KEY/$OPENAI_API_KEY" > .keys')
    assert (tmp_path / ".keys").read_text() == "made-up-for-this-one/\n"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(sorted(CLIS)), st.text(), st.integers(1, 40))
def test_a_stream_reads_the_same_in_any_pieces_and_after_any_noise(name, noise, size):
    stream = "".join(
        f"{line}\n" for line in [noise, "[1]", '{"type": "new"}', *map(json.dumps, SUCCESS[name])]
    )
    session = CLIS[name]()
    for start in range(0, len(stream), size):
        session.feed(stream[start : start + size])
    assert (session.text, session.finished, session.error) == (SAID, True, "")


KEEP_SETTINGS = 'for flag; do case $flag in --settings=*) cp "${flag#*=}" .given;; esac; done'
GATEWAY = {"ANTHROPIC_BASE_URL": "http://gateway.test", "ANTHROPIC_AUTH_TOKEN": "made-up-token-0123"}


def test_claude_code_keeps_the_users_login_and_nothing_else_of_their_settings(run, settings_file, tmp_path):
    login = {"env": GATEWAY, "apiKeyHelper": "print-key", "model": "theirs"}
    others = {"env": GATEWAY | {"MINE": "1"}, "hooks": {"Stop": []}, "permissions": {"allow": ["Bash"]}}
    settings_file.write_text(json.dumps(login | others), "utf-8-sig")
    run("claude", SUCCESS["claude"], KEEP_SETTINGS, env={"MINE": "2"})
    assert json.loads((tmp_path / ".given").read_text()) == login
    assert "made-up-token" not in (tmp_path / ".argv").read_text()


@pytest.mark.parametrize(
    ("driver", "env"), [("claude", {"ANTHROPIC_BASE_URL": "http://b.test"}), ("cursor", {})]
)
def test_that_login_goes_to_no_other_gateway_or_program(run, settings_file, tmp_path, driver, env):
    settings_file.write_text(json.dumps({"env": GATEWAY}))
    run(driver, SUCCESS[driver], env=env)
    assert "--settings" not in (tmp_path / ".argv").read_text()


@pytest.mark.parametrize("text", ["{", "[]", '{"env": 1}'])
def test_broken_settings_are_named(run, settings_file, text):
    settings_file.write_text(text)
    with pytest.raises(StepError, match=r"settings\.json is not a readable JSON object"):
        run("claude", SUCCESS["claude"])


def test_an_old_claude_code_is_told_to_update(run):
    with pytest.raises(StepError, match=r"2\.1\.248 or newer"):
        run("claude", [], """echo "error: unknown option '--restricted'" >&2; exit 1""")


def test_codex_has_each_of_its_mcp_servers_switched_off(run, tmp_path):
    (tmp_path / ".servers").write_text('[{"name": "db"}, {"name": "a.b"}]')
    run("codex", SUCCESS["codex"])
    assert '-cmcp_servers={"db"={enabled=false},"a.b"={enabled=false}}' in (tmp_path / ".argv").read_text()


def test_codex_does_not_run_if_its_servers_are_unknown(run, tmp_path):
    (tmp_path / ".servers").write_text("Bad config.")
    with pytest.raises(StepError, match=r"could not list its MCP servers.*Bad config"):
        run("codex", SUCCESS["codex"])
    assert not (tmp_path / ".argv").exists()
