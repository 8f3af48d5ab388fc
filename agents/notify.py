"""The notify agent: posts Markdown to a target that config.toml names."""

import hashlib

from switchboard import Agent, Context, Example, Prompt, StepError, SwitchboardError
from switchboard.delivery import deliver, targets
from switchboard.text import did_you_mean

agent = Agent(
    "notify", "Posts a message to chat, mail or a webhook.", concurrency=4, uses_previous=False, displays=True
)


@agent.action(risk="write")
async def send(ctx: Context, to: str, text: Prompt, title: str = "") -> dict[str, str | int]:
    """Send a message to a chat group or mailbox."""
    known = targets()
    if to not in known:
        raise StepError(f"unknown target '{to}'. {did_you_mean(to, known)}", retryable=False)
    if not text.strip():
        raise StepError("There is no text to send. Use `when` to skip this step.", retryable=False)
    id = hashlib.sha256(repr((ctx.run_id, ctx.step_id, to, title, text)).encode()).hexdigest()[:32]
    return {"to": to, "messages": await deliver(to, known[to], title, text, f"msg_{id}")}


async def offer_targets() -> None:
    """Puts the targets' names in the schema, so that a plan or a pipeline cannot name another."""
    names = list(targets())
    if not names:
        raise SwitchboardError('no target is set up. Add [notify.NAME] with url = "..." to config.toml.')
    action = agent.handlers["send"].action
    action.inputs["properties"]["to"]["enum"] = names
    example = {"to": names[0], "text": "The build passed."}
    action.examples = [Example(request=f"Tell {names[0]} that the build passed", input=example)]


def main() -> None:
    agent.serve(offer_targets, offer_targets)
