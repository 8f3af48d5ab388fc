"""An agent whose steps do what a test needs: answer, fail, hang or leave a trace."""

import asyncio
from pathlib import Path
from typing import Any

from switchboard import Agent, Context, StepError

agent = Agent("toy", "Steps for tests.", concurrency=64)


@agent.action
async def echo(value: Any = None) -> Any:
    """Returns the value."""
    return value


@agent.action
async def fail(context: Context, message: str = "it broke", times: int = 1_000_000) -> str:
    """Fails the step's first `times` attempts."""
    if context.attempt <= times:
        raise StepError(message)
    return "recovered"


@agent.action
async def hold(path: str) -> str:
    """Waits until the file exists."""
    while not Path(path).exists():
        await asyncio.sleep(0.02)
    return path


@agent.action(risk="write")
async def append(path: str, line: str) -> str:
    """Adds a line to the file."""
    with open(path, "a", encoding="utf-8") as file:
        file.write(f"{line}\n")
    return line


@agent.preview(append)
def preview_append(context: Context, line: str) -> str | None:
    if not line:
        raise StepError("no line")
    return context.prev_result and f"+{line} after {context.prev_result}"


if __name__ == "__main__":
    agent.serve()
