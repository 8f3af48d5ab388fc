"""An agent that uses every way in which a running step can speak to the router."""

import asyncio

from switchboard import Agent, Context, StepError

agent = Agent("errand", "Runs errands.", concurrency=8, uses_model=True)


@agent.action
async def report(context: Context, choice: str) -> list[str]:
    """Reports a choice, and returns the preferences that it was given."""
    context.progress("choosing\n")
    context.summarize(f"Chose {choice}.")
    context.report("decision", choice, key="store", supersedes="paper")
    for kind in ("fact", "artifactRef", "issue", "resource"):
        context.report(kind, f"a {kind}")
    context.usage.prompt_tokens = 7
    return context.preferences


@agent.action
async def delegate(context: Context) -> str:
    """Has a child step leave a trace, and then asks a person."""
    await context.confirm("May I write?", "write")
    await context.call("toy", {"op": "append", "path": "child.txt", "line": "child"})
    return await context.ask("Which colour?")


@agent.action
async def confirm(context: Context) -> str:
    """Asks for approval while it runs."""
    await context.confirm("May I look?")
    return "looked"


@agent.action
async def stream(context: Context) -> str:
    """Breaks off its first attempt's text."""
    context.stream(f"Attempt {context.attempt}.")
    if context.attempt == 1:
        raise StepError("It broke off.", "Attempt 1.")
    return "Attempt 2."


@agent.action(risk="write")
async def charge(context: Context) -> str:
    """Its first attempt never ends."""
    if context.attempt == 1:
        context.partial = "half"
        context.progress("charging\n")
        await asyncio.Event().wait()
    return "charged"


agent.serve()
