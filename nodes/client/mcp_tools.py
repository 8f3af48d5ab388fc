"""The MCP tools. Their caller is a model, so none of them allows a risk, picks a workspace or approves."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import RetryBody, StartBody
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.common.protocol.views import RunView, StepView
from switchboard.common.text import as_text, clip
from switchboard.nodes.client.mcp_files import with_pictures
from switchboard.nodes.client.service import Service

Json = dict[str, Any]
Task = Annotated[CallToolResult, Json]
Wait = Annotated[float, Field(ge=0, description="Seconds to wait for the end, at most 50.")]

_WAIT_SECONDS = 20
_LONGEST_WAIT = 50  # clients give up on a call after a minute
_STEPS = 50
_RESULT_CHARS = 1000
_NEXT = {
    "running": "Call get_task_result with this task_id.",
    "waiting": "A person must answer. Tell the user the step's `next`, and do not answer for them.",
}
_ANSWERS = {"question": 'reply {run} {step} "TEXT"'}


def create_server(service: Service) -> MCPServer:
    server = MCPServer("switchboard", version=version("dora-switchboard"), log_level="WARNING")
    reading = server.tool(annotations=ToolAnnotations(read_only_hint=True))

    async def start(body: StartBody, wait: float) -> Task:
        with _explained():
            return await _result(await service.start(body, min(wait, _LONGEST_WAIT), author="model"))

    def known(task_id: str) -> str:
        """Only a whole id: its start would let a caller find runs that it was never told of."""
        with suppress(InputError):
            if service.history.find(task_id) == task_id:
                return task_id
        raise ToolError(f"There is no task '{task_id}'. Give the whole task_id.")

    @reading
    async def list_agents() -> Json:
        """List the agents, with each action's input schema and risk. `error` marks an unavailable one."""
        with _explained():
            return {"agents": [_agent(NodeDescriptor(**each)) for each in await service.command("agents")]}

    @server.tool()
    async def create_task(
        agent: Annotated[str, Field(description="An id from list_agents.")],
        prompt: Annotated[str | None, Field(description="The agent's main text input.")] = None,
        input: Annotated[Json | None, Field(description="The action's fields, and its name as `op`.")] = None,
        wait: Wait = _WAIT_SECONDS,
    ) -> Task:
        """Give one agent one task."""
        step = {"id": "task", "agent": agent, "prompt": prompt, "input": input, "literal": True}
        return await start(StartBody(pipeline={"name": f"{agent}, through MCP", "steps": [step]}), wait)

    @server.tool()
    async def start_request(request: str, wait: Wait = _WAIT_SECONDS) -> Task:
        """Have Switchboard plan a request in plain words, and run the plan on its agents."""
        return await start(StartBody(query=request), wait)

    @server.tool()
    async def run_pipeline(
        pipeline: Json | str,
        params: Json | None = None,
        wait: Wait = _WAIT_SECONDS,
        step: Annotated[str | None, Field(description="Run only this step, and what it needs.")] = None,
        force: Annotated[bool, Field(description="Run even the steps that are up to date.")] = False,
        dry_run: Annotated[bool, Field(description="Only say what would run, and why.")] = False,
    ) -> Task:
        """Run a pipeline, given as an object or as YAML text: {"steps": [{"id", "agent", "input", "after"}]}.

        {"run": COMMAND} is a shell step, and "{{step:ID.result}}" inserts an earlier result.
        """
        given = {"source" if isinstance(pipeline, str) else "pipeline": pipeline, "params": params or {}}
        body = StartBody.model_validate(given | {"step": step, "force": force})
        if not dry_run:
            return await start(body, wait)
        with _explained():
            forecast = (await service.dry_run(body, author="model"))["forecast"]
        forecast.sort(key=lambda line: line["outcome"] == "cached")
        shown = {"step_count": len(forecast), "forecast": forecast[:_STEPS]}
        return CallToolResult(content=[TextContent(text=as_text(shown))], structured_content=shown)

    @reading
    async def get_task_result(task_id: str, wait: Wait = _WAIT_SECONDS) -> Task:
        """Get a task's status and, once it has succeeded, its answer."""
        with _explained():
            return await _result(await service.run(known(task_id), min(wait, _LONGEST_WAIT)))

    @server.tool()
    async def fork_task(
        task_id: str,
        step: Annotated[str | None, Field(description="By default, the steps that did not succeed.")] = None,
        input: Annotated[Json | None, Field(description="Replaces that step's whole input.")] = None,
        wait: Wait = _WAIT_SECONDS,
    ) -> Json:
        """Start a new task from a step of one that has ended. It keeps the results before that step."""
        body, seconds = RetryBody(fork=True, step=step, input=input), min(wait, _LONGEST_WAIT)
        with _explained():
            return _task(await service.act("retry", body, seconds, run=known(task_id), author="model"))

    @server.tool()
    async def cancel_task(task_id: str) -> Task:
        """Stop a task."""
        with _explained():
            return await _result(await service.act("cancel", None, _WAIT_SECONDS, run=known(task_id)))

    return server


@contextmanager
def _explained() -> Iterator[None]:
    """The SDK hides the message of any other exception."""
    try:
        yield
    except InputError as error:
        raise ToolError(str(error)) from None


def _agent(agent: NodeDescriptor) -> Json:
    fields = {"name", "description", "inputs", "risk"}
    actions = [action.model_dump(include=fields) for action in agent.actions if not action.hidden]
    whole = {"name": agent.id, "schema": agent.inputs, "risk": agent.risk}
    return {
        "id": agent.id,
        "description": agent.description,
        "error": agent.error,
        "actions": actions or [whole],
    }


async def _result(run: RunView) -> CallToolResult:
    return await asyncio.to_thread(with_pictures, _task(run))


def _task(run: RunView) -> Json:
    """A run, cut down for a model's context. Steps that need attention come before the rest."""
    steps = sorted(run["steps"], key=lambda step: step["status"] not in ("waiting", "failed"))
    return {
        "task_id": run["id"],
        "status": run["status"],
        "answer": run["answer"],
        "error": run["error"],
        "next": _NEXT.get(run["status"]),
        "tokens": run["tokens"],
        "cost": run["cost"],
        "step_count": len(steps),
        "steps": [_step(step, run["id"]) for step in steps[:_STEPS]],
    }


def _step(step: StepView, run: str) -> Json:
    shown: Json = {"id": step["id"], "agent": step["agent"], "status": step["status"]}
    if step["cached"]:
        shown["cached"] = True
    texts = {"result": as_text(step["result"]), "error": step["error"]}
    shown |= {name: clip(text, _RESULT_CHARS) for name, text in texts.items() if text}
    if wait := step["wait"]:
        command = _ANSWERS.get(wait["kind"], "approve {run} {step}").format(run=run, step=step["id"])
        shown["next"] = f"{wait['message']} A person answers with: switchboard {command}"
    return shown
