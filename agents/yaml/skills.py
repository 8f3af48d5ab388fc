"""An `llm` agent's skills. Each is a hidden action, so the router approves and records its calls."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from switchboard import Context, Template
from switchboard.agents.yaml.placeholders import PLACEHOLDER
from switchboard.agents.yaml.plugins import load_object
from switchboard.common.config.agent_file import AgentFile, Section, parse_section
from switchboard.common.errors import InputError, Place, did_you_mean, dotted
from switchboard.common.protocol.messages import Action, Risk, Schema
from switchboard.common.sdk.driver import ACTION
from switchboard.common.sdk.handlers import Handler, handler_for
from switchboard.common.secrets.markers import redact
from switchboard.common.text import as_text

if TYPE_CHECKING:
    from switchboard.agents.yaml.mcp import Connection


class Skill(Section):
    name: str = ""
    description: str = ""
    risk: Risk | None = None
    command: str = ""
    function: str = ""
    mcp: dict[str, Any] | None = None
    tool: str = ""  # of the MCP server; by default `name` or, without that, all of them
    parameters: dict[str, Any] | None = None  # of the command; by default its placeholders
    env: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _runs_one_way(self) -> Self:
        if sum(map(bool, (self.command, self.function, self.mcp))) != 1:
            raise ValueError("a skill needs exactly one of `command`, `function` and `mcp`.")
        if self.command and not self.name:
            raise ValueError("a command needs a `name`.")
        if not self.command and (self.parameters or self.env):
            raise ValueError("only a command takes `parameters` and `env`.")
        return self


class Skills:
    def __init__(self, file: AgentFile) -> None:
        self.file = file
        self.local: list[tuple[Place, Handler]] = []
        self.remote: list[tuple[Place, Skill, Connection]] = []
        self.servers: dict[str, Connection] = {}
        self.handlers: list[Handler] = []
        for index, data in enumerate(file.skills):
            place: Place = ("skills", index)
            skill = parse_section(Skill, data, place)
            if skill.mcp:
                from switchboard.agents.yaml import mcp  # the SDK takes most of a second to import

                server = parse_section(mcp.Server, skill.mcp, (*place, "mcp"))
                self.remote.append(
                    (place, skill, self.servers.setdefault(repr(server), mcp.Connection(server, file.name)))
                )
            else:
                handler = (_command if skill.command else _function)(skill, file, place)
                self.local.append((place, _adopted(handler, skill)))

    async def health(self) -> None:
        for connection in self.servers.values():
            await connection.health()
        with self.file.located():
            found = list(self.local)
            for place, skill, connection in self.remote:
                tools = connection.handlers([name] if (name := skill.tool or skill.name) else [], place)
                found += [(place, _adopted(handler, skill)) for handler in tools]
            taken = {ACTION}
            for place, handler in found:
                if (name := handler.action.name) in taken:
                    raise InputError(f"{dotted(place)}: the name '{name}' is taken.", place)
                if "op" in handler.action.inputs.get("properties", {}):
                    raise InputError(f"{dotted(place)}: a parameter cannot be called 'op'.", place)
                taken.add(name)
        self.handlers = [handler for _, handler in found]

    async def close(self) -> None:
        for connection in self.servers.values():
            await connection.close()


def _adopted(handler: Handler, skill: Skill) -> Handler:
    stated = skill.model_dump(include={"name", "description", "risk"}, exclude_defaults=True)
    return replace(handler, action=handler.action.model_copy(update=stated | {"hidden": True}))


def _function(skill: Skill, file: AgentFile, place: Place) -> Handler:
    place = (*place, "function")
    function = load_object(skill.function, file.folder, place)
    try:
        return handler_for(function, risk="execute")
    except Exception as error:
        raise InputError(f"{dotted(place)}: its signature gives no schema: {error}", place) from None


def _command(skill: Skill, file: AgentFile, place: Place) -> Handler:
    """Runs as a `shell` step does, so what the model passes is only ever data."""
    from switchboard.agents import shell

    pieces = PLACEHOLDER.split(skill.command)
    parts, names = pieces[::2], pieces[1::2]
    schema = _schema(dict.fromkeys(names, "") if skill.parameters is None else skill.parameters)
    fields = schema.get("properties", {})
    if unknown := [name for name in names if name not in fields]:
        name = unknown[0]
        raise InputError(
            f"{dotted(place)}: {{{{{name}}}}} is no parameter. {did_you_mean(name, fields)}", place
        )

    async def call(given: dict[str, Any], ctx: Context) -> str:
        arguments = {name: field["default"] for name, field in fields.items() if "default" in field} | given
        values = [as_text(arguments.get(name)) for name in names]
        env = {"AGENT_DIR": str(file.folder)} | skill.env
        result = await shell.run(Template(parts, values), ctx, stdin=as_text(arguments), env=env)
        return result["stdout"]

    return Handler(
        Action(name=skill.name, description=redact(skill.command), schema=schema, risk="execute"), call
    )


def _schema(parameters: dict[str, Any]) -> Schema:
    """A whole JSON Schema, or each parameter's own schema or description."""
    if parameters.get("type") == "object" and isinstance(parameters.get("properties", {}), dict):
        whole, parameters = parameters, parameters.get("properties", {})
    else:
        whole = {"type": "object", "additionalProperties": False}
    fields = {
        name: field if isinstance(field, dict) else {"type": "string", "description": as_text(field)}
        for name, field in parameters.items()
    }
    required = [] if "properties" in whole else [name for name in fields if "default" not in fields[name]]
    return {"required": required} | whole | {"properties": fields}
