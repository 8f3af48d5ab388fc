"""An agent whose inputs a form could get wrong."""

from enum import Enum
from typing import Literal

from switchboard import Agent, Context

agent = Agent("form", "Says what it was given.")


class Colour(Enum):
    RED = "red"
    GREEN = "green"


@agent.action
def echo(new: str, note: str, serial: int, colour: Colour, level: Literal[0, 1, 2, 3] = 2) -> str:
    """Repeats its inputs."""
    return repr([new, note, serial, colour.value, level])


@agent.action
async def size(path: str, ctx: Context) -> float:
    """Divides by the length of a file, which it reads with a tool call."""
    return 1 / len(await ctx.call("file_op", {"op": "read", "path": path}))


@agent.action
async def keep(task: str, ctx: Context) -> None:
    """Writes a file with a tool call."""
    await ctx.call("file_op", {"op": "write", "path": "kept.txt", "content": "Kept"})


if __name__ == "__main__":
    agent.serve()
