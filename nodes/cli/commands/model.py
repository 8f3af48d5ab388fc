"""Choose the model, and check it with a real plan."""

import re
import tomllib
from typing import Any

import click
import tomlkit

from switchboard.common.config.settings import Config, ModelSettings, load_config
from switchboard.common.errors import InputError, SwitchboardError
from switchboard.common.files.saving import replace_file
from switchboard.common.paths import project_dir
from switchboard.common.text import read_text
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.cli.display.progress import Progress
from switchboard.nodes.cli.follow import watch
from switchboard.nodes.cli.model_check import try_model
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import tell

_CHOICE = ("provider", "url", "model")
_OF_A_MODEL = ("context", "prices", "reasoning")
_OF_A_HOST = ("key", "headers", "extra_body", "fallback")


@command("anthropic claude-sonnet-4-6")
@click.argument("where", required=False, help="a provider, a URL, cli:claude, cli:codex or embedded")
@click.argument("name", required=False, help="the model; without either, the present one is checked")
@click.option("--url", metavar="URL", help="a provider's address, if not its usual one")
@click.option("--key-variable", metavar="NAME", help="the variable that holds the key, if not the usual one")
@click.option("--reasoning", metavar="LEVEL", help="none, minimal, low, medium, high, xhigh or max")
def model(
    where: str | None, name: str | None, url: str | None, key_variable: str | None, reasoning: str | None
) -> None:
    if not where:
        if url or key_variable or reasoning:
            raise InputError("Name a provider or a URL too, as in `switchboard model openai NAME`.")
        return _check_plan()
    if key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_variable):
        raise InputError("--key-variable takes a name such as MY_API_KEY. Put the key itself in .env.")
    given = {"model": name, "key": key_variable and f"${{{key_variable}}}", "reasoning": reasoning}
    chosen = {key: value for key, value in (_place(where, url) | given).items() if value}

    file, dotenv = project_dir() / "config.toml", load_config().dotenv
    before = file.read_bytes() if file.exists() else None
    text, removed = _edited(read_text(file) if before else "", chosen)
    config = Config(tomllib.loads(text), dotenv)
    settings = config.section("llm", ModelSettings)
    if not settings.is_embedded:
        put(f"{try_model(settings)}.")
    replace_file(file, text.encode())
    planning = config.llm("router")
    if any(getattr(planning, key) != getattr(settings, key) for key in _CHOICE):
        tell("No plan was tried: [router] or a SWITCHBOARD_LLM_ variable chooses another model for plans.")
    else:
        try:
            _check_plan()
        except BaseException:
            if before is None:
                file.unlink()
            else:
                replace_file(file, before)
            tell("config.toml stays as it was.")
            raise
    put("Saved in config.toml." + (f" Removed the earlier model's {', '.join(removed)}." if removed else ""))


def _place(where: str, url: str | None) -> dict[str, str | None]:
    if where != "embedded" and ":" not in where:
        return {"provider": where, "url": url}
    if url:
        raise InputError("--url goes only with a provider's name.")
    return {} if where == "embedded" else {"url": where}


def _edited(text: str, chosen: dict[str, str]) -> tuple[str, list[str]]:
    """config.toml with another choice, and the keys that were only for the earlier one."""
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    table: Any = document.setdefault("llm", tomlkit.table())
    changed = {key for key in _CHOICE if table.get(key) != chosen.get(key)}
    outdated = [*(_OF_A_MODEL if changed else ()), *(_OF_A_HOST if changed - {"model"} else ())]
    if table.get("key") and "${" not in table["key"] and ("key" in outdated or "key" in chosen):
        raise InputError(
            "config.toml holds the present model's key, which would be lost. Move it to .env first."
        )
    removed = [key for key in outdated if key in table and key not in chosen]
    for key in (*removed, *(changed - chosen.keys())):
        del table[key]
    table.update(chosen)
    return document.as_string().replace("\n", "\r\n" if "\r\n" in text else "\n"), removed


def _check_plan() -> None:
    """Has the router plan something that this team can do. Nothing runs."""
    with attached() as api:
        actions = [
            action for agent in api.get(route("agents")) if not agent["error"] for action in agent["actions"]
        ]
        request = next((each["request"] for action in actions for each in action["examples"]), "Say hello")
        started = api.post(route("runs"), query=request, workspace=str(project_dir()), plan_only=True)
        run = watch(api, started, 0, Progress(stream_answer=False))
    if run["status"] != "succeeded":
        raise SwitchboardError(f'The model could not plan "{request}": {run["error"] or run["status"]}')
    put(f'The model planned "{request}" with {run["usage"]["total_tokens"]:,} tokens.')
