"""Choose the model, and check it with a real plan."""

import re
import tomllib

import click

from switchboard.common.config.settings import Config, ModelSettings, fallbacks, load_config
from switchboard.common.errors import InputError, SwitchboardError
from switchboard.common.files.saving import replace_file
from switchboard.common.paths import project_dir
from switchboard.common.text import read_text
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.cli.display.progress import Progress
from switchboard.nodes.cli.follow import watch
from switchboard.nodes.cli.model_check import try_model
from switchboard.nodes.cli.model_choice import CHOICE, with_choice
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import attached
from switchboard.nodes.dataflow.terminal import tell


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
        planning = load_config().llm("router")
        if planning.fallback and not planning.is_embedded:  # which would plan in its place
            put(f"{try_model(planning)}.")
        return _check_plan(planning)
    if key_variable and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_variable):
        raise InputError("--key-variable takes a name such as MY_API_KEY. Put the key itself in .env.")
    given = {"model": name, "key": key_variable and f"${{{key_variable}}}", "reasoning": reasoning}
    chosen = {key: value for key, value in (_place(where, url) | given).items() if value}

    file, dotenv = project_dir() / "config.toml", load_config().dotenv
    before = file.read_bytes() if file.exists() else None
    text, removed = with_choice(read_text(file) if before else "", chosen)
    config = Config(tomllib.loads(text), dotenv)
    settings = config.section("llm", ModelSettings)
    if not settings.is_embedded:
        put(f"{try_model(settings)}.")
    replace_file(file, text.encode())
    planning = config.llm("router")
    if any(getattr(planning, key) != getattr(settings, key) for key in CHOICE):
        tell("No plan was tried: [router] or a SWITCHBOARD_LLM_ variable chooses another model for plans.")
    else:
        try:
            _check_plan(planning)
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


def _check_plan(settings: ModelSettings) -> None:
    """Has the router plan something that this team can do. Nothing runs."""
    with attached() as api:
        actions = [
            action for agent in api.get(route("agents")) if not agent["error"] for action in agent["actions"]
        ]
        request = next((each["request"] for action in actions for each in action["examples"]), "Say hello")
        started = api.post(route("runs"), query=request, workspace=str(project_dir()), plan_only=True)
        run = watch(api, started, 0, Progress(stream_answer=False))
        calls = api.get(route("runs", run["id"], "calls"))
    if run["status"] != "succeeded":
        raise SwitchboardError(f'The model could not plan "{request}": {run["error"] or run["status"]}')
    spares = {each.model for each in fallbacks(settings)} - {settings.model}
    if settings.model and calls and (planner := calls[-1]["model"]) in spares:
        raise SwitchboardError(
            f"{settings.model} is down, and its fallback {planner} planned in its place. "
            f"`switchboard show {run['id']} --calls` has the errors."
        )
    put(f'The model planned "{request}" with {run["usage"]["total_tokens"]:,} tokens.')
