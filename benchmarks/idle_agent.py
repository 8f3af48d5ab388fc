"""The benchmarks' agent, written as a user would write one."""

import asyncio

from switchboard import Agent

agent = Agent("idle", "Steps that only take time.", concurrency=256)


@agent.action
async def noop() -> None:
    """Does nothing."""


@agent.action(risk="write")
async def change() -> None:
    """Does nothing, but is treated as a side effect."""


@agent.action
async def lookup(key: str) -> str:
    """Looks a key up."""
    await asyncio.sleep(float(key.split()[0].partition("@")[2]))
    return f"The record for {key.split()[0]} is in order."


@agent.action
async def text(size: int) -> str:
    """Returns so many characters."""
    return "x" * size


@agent.action(risk="write")
async def note(path: str, line: str) -> None:
    """Adds a line to a ledger, and takes a moment on either side."""
    await asyncio.sleep(0.01)
    with open(path, "a") as file:
        file.write(f"{line}\n")
    await asyncio.sleep(0.01)


agent.serve()
