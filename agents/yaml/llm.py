"""A model with a persona, skills and colleagues, in a bounded tool loop."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from switchboard import Context, Prompt, StepError
from switchboard.agents.shared.excerpts import files_of, needs_pictures
from switchboard.agents.yaml.prompting import PROMPTED, assignment, instructions
from switchboard.agents.yaml.skills import Skills
from switchboard.common.config.agent_file import AgentFile
from switchboard.common.config.settings import ModelSettings, load_config, override
from switchboard.common.errors import did_you_mean
from switchboard.common.llm import LLM, Message, ToolCall, count_tokens, find_json, fit_together
from switchboard.common.protocol.messages import Action, Schema
from switchboard.common.sdk.driver import Driver, Result
from switchboard.common.sdk.handlers import Handler
from switchboard.common.text import as_text
from switchboard.common.values.references import for_model, written_reference
from switchboard.common.values.validation import fitting_value

_WAIT = re.compile(r"\[(?:WAIT_HUMAN|需要确认)\]")


class LlmSettings(ModelSettings):
    max_turns: int = Field(12, ge=1, le=200)


@dataclass
class Tool:
    agent: str
    action: Action
    description: str
    needs_op: bool = True

    def offer(self, name: str) -> dict[str, Any]:
        parameters = {"type": "object", "properties": {}} | for_model(self.action.inputs)
        function = {"name": name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


class Llm(Driver):
    risk = "read"  # each tool call is a step of its own, with its own risk
    prose = True
    options = PROMPTED | {"uses_environment": True}  # for its commands

    def __init__(self, file: AgentFile) -> None:
        super().__init__(file)
        self.config = self.settings(LlmSettings)
        self.skills = Skills(file)

    async def health(self) -> None:
        await self.skills.health()

    async def close(self) -> None:
        await self.skills.close()

    def handlers(self) -> list[Handler]:
        return [*super().handlers(), *self.skills.handlers]

    async def execute(self, task: Prompt, ctx: Context) -> Result:
        llm, tools = self.model(ctx), await self.tools(ctx)
        offers = [tool.offer(name) for name, tool in tools.items()]
        files = await files_of(task, ctx)
        # A colleague or a command may see what this model cannot.
        llm.needs_pictures = needs_pictures(task, ctx) and (not tools or ctx.result_schema is not None)
        system = instructions(self.file, ctx)
        size = await llm.context_size()
        room = (
            size
            - min(llm.settings.max_tokens or size // 4, size // 2)
            - count_tokens(system + as_text(offers))
        )
        messages: list[Message] = [
            {"role": "system", "content": system},
            {
                "role": "user",
                "content": assignment(task, ctx, max(room * 2 // 3 if tools else room, size // 8), files),
            },
        ]
        # Text that may turn out to be a question, or a remark before a tool call, is not yet the answer.
        on_text = ctx.progress if tools or _WAIT.search(system + task) else ctx.stream
        used: list[str] = []
        for turn in range(self.config.max_turns, 0, -1):
            reply = await llm.chat(
                _with_results_fitted(messages, room), tools=offers or None, on_text=on_text
            )
            ctx.partial = reply.text or ctx.partial
            if reply.truncated:
                raise StepError(
                    "The model's reply was cut off by its token limit. Raise `max_tokens`, or ask for less.",
                    reply.text,
                    retryable=False,
                )
            if not reply.tool_calls and not _WAIT.search(reply.text):
                if not reply.text.strip():
                    raise StepError("The model's reply was empty.")
                if ctx.result_schema is None:
                    remark = f"\n\n[{llm.unseen_note}]" if llm.unseen else ""
                    on_text(remark)
                    return Result(reply.text + remark, used)
                return Result(await _structured(llm, reply.text, task, ctx.result_schema), used)
            if turn == 1:
                break  # the model would never see what came of it
            messages.append(reply.message())
            if calls := reply.tool_calls:
                messages += await _call_all(calls, tools, ctx)
                used += [call.name for call in calls if call.name in tools]
            else:
                answer = await ctx.ask(_WAIT.sub("", reply.text).strip() or f"{self.file.name} asks: go on?")
                messages.append({"role": "user", "content": answer})
        raise StepError(
            f"The model gave no answer within the limit of {self.config.max_turns} turns. "
            "Narrow the task, or raise `driver_config.max_turns`.",
            ctx.partial,
            retryable=False,
        )

    def model(self, ctx: Context) -> LLM:
        own = self.config.model_dump(exclude_unset=True, exclude={"max_turns"})
        own |= self.file.model_dump(include={"model", "temperature", "max_tokens"}, exclude_defaults=True)
        settings = override(load_config().llm(self.file.name), own)
        return ctx.llm_with(settings)

    async def tools(self, ctx: Context) -> dict[str, Tool]:
        name, allowed = self.file.name, self.file.can_delegate
        found = [
            (each.action.name, Tool(name, each.action, each.action.description))
            for each in self.skills.handlers
        ]
        agents = [agent for agent in (await ctx.agents() if allowed else []) if agent.id != name]
        if isinstance(allowed, list):
            agents = [agent for agent in agents if {agent.id, agent.alias} & {*allowed}]
            present = {name, *(agent.id for agent in agents), *(agent.alias for agent in agents)}
            for absent in set(allowed) - present:
                ctx.progress(f"Cannot delegate to {absent}: no such agent is available.\n")
        for agent in agents:
            offered = [each for each in agent.actions if not each.hidden]
            for action in offered or [Action(name=agent.id, schema=agent.inputs)]:
                label = f"{agent.id}__{action.name}" if len(offered) > 1 else agent.id
                found.append(
                    (label, Tool(agent.id, action, action.description or agent.description, len(offered) > 1))
                )
        tools: dict[str, Tool] = {}
        for label, tool in found:
            tools.setdefault(label, tool)  # on a clash, the agent's own skill stays
        return tools


async def _structured(llm: LLM, answer: str, task: str, schema: Schema) -> Any:
    """An answer in another form is put into this one, without running its tools again."""
    with suppress(ValueError):
        return fitting_value(answer, schema)
    messages: list[Message] = [
        {"role": "user", "content": task},
        {"role": "assistant", "content": answer},
        {"role": "user", "content": f"Give that answer as JSON only, under this schema: {as_text(schema)}"},
    ]
    return await llm.json(messages, schema)


def _arguments(call: ToolCall) -> dict[str, Any] | None:
    try:
        arguments = find_json(call.arguments.strip() or "{}")
    except ValueError:
        return None
    return dict(_with_files(arguments)) if isinstance(arguments, dict) else None


def _with_files(value: Any) -> Any:
    """A model passes a file on by copying its reference, as text."""
    if isinstance(value, dict):
        return {name: _with_files(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_files(item) for item in value]
    return (isinstance(value, str) and written_reference(value)) or value


async def _call_all(calls: list[ToolCall], tools: dict[str, Tool], ctx: Context) -> list[Message]:
    """Calls that only read run together. The rest keep the order that the model wrote."""
    if all(call.name in tools and tools[call.name].action.risk == "read" for call in calls):
        texts = await asyncio.gather(*(_call(call, tools, ctx) for call in calls))
    else:
        texts = [await _call(call, tools, ctx) for call in calls]
    return [{"role": "tool", "tool_call_id": c.id, "content": t} for c, t in zip(calls, texts, strict=True)]


async def _call(call: ToolCall, tools: dict[str, Tool], ctx: Context) -> str:
    if (tool := tools.get(call.name)) is None:
        return f"Error: there is no tool '{call.name}'. {did_you_mean(call.name, tools)}"
    if (arguments := _arguments(call)) is None:
        return "Error: the arguments must be one JSON object."
    op = {"op": tool.action.name} if tool.needs_op else {}
    if "op" not in tool.action.inputs.get("properties", {}):
        arguments = {name: value for name, value in arguments.items() if name != "op"} | op
    try:
        return as_text(await ctx.call(tool.agent, arguments)) or "Done, with no output."
    except StepError as error:
        return f"Error: {error}"


def _with_results_fitted(messages: list[Message], tokens: int) -> list[Message]:
    """Tool results share the room that is left, and the newest gets the largest part."""
    fitted = [dict(message) for message in messages]
    results = [message for message in fitted if message["role"] == "tool"]
    spoken = [each | {"state": None} for each in fitted[2:] if each["role"] != "tool"]
    room = tokens - sum(count_tokens(as_text(each)) for each in spoken)
    room -= count_tokens(fitted[1]["content"])
    texts = [message["content"] for message in results]
    weights = [3**position for position in range(len(results))]
    for message, text in zip(results, fit_together(texts, room, weights), strict=True):
        message["content"] = text
    return fitted
