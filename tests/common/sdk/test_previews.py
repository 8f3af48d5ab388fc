import asyncio
import threading

import pytest

from switchboard import Agent, Context, FlowMessage, Preview, unified_diff
from switchboard.common.sdk.runtime import Runtime
from switchboard.common.secrets.known import keep_secret


class Router:
    """The other end of an agent's link."""

    outputs = ("result_notes",)

    def __init__(self, agent):
        self.answers = asyncio.Queue()
        self.runtime = Runtime(agent, self)
        self.runtime.loop, self.runtime.ready = asyncio.get_running_loop(), True

    def nodes(self):
        return []

    def send(self, _output, rows):
        for row in rows:
            self.answers.put_nowait(FlowMessage.model_validate_json(row))

    def tell(self, kind, **input):
        message = FlowMessage(workflow_id="run", step_id="step", kind=kind, ref="r1", input=input)
        self.runtime.handle(message.row())


def notes(preview):
    agent = Agent("notes", "")

    @agent.action(risk="write")
    async def keep(text: str, times: int = 2):
        return "kept"

    agent.preview(keep)(preview)
    return agent


def ask(preview, **input):
    async def exchange():
        router = Router(notes(preview))
        router.tell("preview", **input)
        answer = await router.answers.get()
        assert (answer.kind, answer.ref, router.runtime.attempts) == ("preview", "r1", {})
        return answer

    return asyncio.run(exchange())


def test_a_preview_gets_the_actions_arguments_with_their_defaults():
    def preview(text, times):
        return unified_diff("notes", None, text * times)

    assert notes(preview).descriptor().actions[0].previews
    assert ask(preview, text="a\n").result["diff"] == "--- /dev/null\n+++ b/notes\n@@ -0,0 +1,2 @@\n+a\n+a\n"


def test_a_diff_that_the_author_wrote_has_its_secrets_hidden():
    keep_secret("made-up-key-in-a-diff", "KEY")

    async def preview(text):
        return Preview(diff=f"+{text}")

    assert ask(preview, text="made-up-key-in-a-diff").result["diff"] == "+[redacted:KEY]"


async def asks(context: Context):
    return await context.ask("May I?")


@pytest.mark.parametrize(
    "preview, input, error",
    [
        (lambda: "", {}, "text: Field required"),
        (lambda: 1 / 0, {"text": ""}, "ZeroDivisionError"),
        (lambda: 5, {"text": ""}, "not int"),
        (asks, {"text": ""}, "cannot use `ask`"),
    ],
)
def test_a_preview_that_fails_is_answered_with_the_cause(preview, input, error):
    assert error in ask(preview, **input).error


def test_steps_go_on_while_a_preview_is_made():
    released = threading.Event()

    async def exchange():
        router = Router(notes(lambda: str(released.wait(30))))
        router.tell("preview", text="")
        router.tell("step", text="")
        first = await router.answers.get()
        released.set()
        return first.result, (await router.answers.get()).result["diff"]

    assert asyncio.run(exchange()) == ("kept", "True")


def test_an_authors_mistake_shows_at_once():
    with pytest.raises(TypeError, match="Did you mean 'text'"):
        notes(lambda txet: "")
    with pytest.raises(TypeError, match="one of this agent's actions"):
        Agent("notes", "").preview(print)
