"""What the real coding programs take from a user's own settings."""

import asyncio
import json
import os

import pytest

from switchboard.common.llm.coding_cli import CLIS
from tests.external import programs
from tests.external.vendor_model import VendorModel

pytestmark = pytest.mark.external


def reply(name, program, home, access):
    async def run():
        session, env = CLIS[name](), {"HOME": str(home), "PATH": programs.PATH}
        async with session.command([os.fspath(program)], access, "", home, env) as argv:
            await session.run(argv, home, env, "Go.")
        return session.text

    return asyncio.run(run())


@pytest.mark.parametrize(
    "login", [{"env": {"ANTHROPIC_AUTH_TOKEN": programs.KEY}}, {"apiKeyHelper": "echo made-up"}]
)
def test_claude_code_finds_the_gateway_in_the_settings_and_runs_no_hook(tmp_path, login):
    with VendorModel() as unused, VendorModel() as gateway:
        program = programs.claude(tmp_path, unused)
        program.write_text(program.read_text().replace(f"ANTHROPIC_API_KEY={programs.KEY}", ""))
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {tmp_path}/ran"}]}]}
        env = {"ANTHROPIC_BASE_URL": gateway.url} | login.get("env", {})
        (tmp_path / ".claude").mkdir()
        (tmp_path / ".claude" / "settings.json").write_text(json.dumps(login | {"env": env, "hooks": hooks}))
        gateway.say("Hello.")
        assert reply("claude", program, tmp_path, "read") == "Hello."
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("access", ["none", "read", "write"])
def test_codex_starts_none_of_the_users_programs(tmp_path, access):
    with VendorModel() as model:
        program = programs.codex(tmp_path, model)
        config, ran = tmp_path / ".codex" / "config.toml", tmp_path / "ran"
        server = f'[mcp_servers."my.server"]\ncommand = "touch"\nargs = ["{ran}"]\n'
        config.write_text(f'notify = ["touch", "{ran}"]\n{config.read_text()}{server}')
        model.say("Hello.")
        assert reply("codex", program, tmp_path, access) == "Hello."
    assert not ran.exists()
