"""The suite's own copies of outside programs. Each runs with a fresh home, a made-up key and no telemetry."""

import shlex
import subprocess
from contextlib import contextmanager

import httpx
import psutil

from tests.project import ROOT, eventually

TOOLS = ROOT / ".tools"
PATH = f"{TOOLS}/conda/bin:/usr/bin:/bin"
NODE_BIN = TOOLS / "external" / "node_modules" / ".bin"
KEY = "made-up-key-0123456789"


def isolated(home, name, program, **env):
    """Writes `home/bin/NAME`, which runs the program with nothing of the caller's environment."""
    assert program.exists(), "Run `.ci/install-test-tools --external` first."
    script = home / "bin" / name
    script.parent.mkdir(parents=True, exist_ok=True)
    variables = (f"{key}={value}" for key, value in {"HOME": home, "PATH": PATH, **env}.items())
    script.write_text(f'#!/bin/sh\nexec env -i {shlex.join([*variables, str(program)])} "$@"\n')
    script.chmod(0o755)
    return script


def claude(home, model):
    program = next((NODE_BIN.parent / "@anthropic-ai").glob("claude-code-*/claude"), NODE_BIN / "absent")
    off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
    settings = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_MAX_RETRIES": 0}
    return isolated(home, "claude", program, **settings, **dict.fromkeys(off, 1))


def codex(home, model):
    (home / ".codex").mkdir(parents=True)
    (home / ".codex" / "config.toml").write_text(f"""
model = "loopback"
model_provider = "loopback"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, remote_plugin = false, apps = false, daemon_auto_start = false, daemon_updates = false, api_key_model_discovery = false }}

[model_providers.loopback]
name = "loopback"
base_url = "{model.url}/v1"
env_key = "LOOPBACK_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
""")  # noqa: E501
    # Codex makes its sandbox's helpers only in a home outside what it takes for the temporary folder.
    (home / "tmp").mkdir()
    return isolated(home, "codex", NODE_BIN / "codex", LOOPBACK_KEY=KEY, TMPDIR=home / "tmp")


@contextmanager
def serving(argv, url, cwd):
    """Runs a server until the block ends."""
    with subprocess.Popen(argv, cwd=cwd, stdin=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: process.poll() is not None or httpx.get(url, trust_env=False).is_success)
            assert process.poll() is None
            yield
        finally:
            if process.poll() is None:
                family = [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]
                process.terminate()
                for left in psutil.wait_procs(family, timeout=10)[1]:
                    left.kill()
