import asyncio
import datetime

import pytest
from pydantic import BaseModel

from switchboard import Agent, Context, File, Image, InputError, ModelError, StepError
from switchboard.llm import Completion
from switchboard.testing import Harness, ToolCall

SAMPLER = """
import asyncio, datetime, os
from pydantic import BaseModel
from switchboard import Agent, Context, File, Image

agent = Agent("sampler", "Takes and gives all kinds of values.")

class Place(BaseModel):
    city: str
    since: datetime.date

@agent.action
def convert(count: int, label: str, places: list[Place] = []):
    return asyncio.run(asyncio.sleep(0, (count + 1, label, places)))

@agent.action
async def measure(data: bytes, picture: Image) -> dict:
    return {"both": data + picture.path.read_bytes()[:4], "type": picture.media_type}

@agent.action
def opaque():
    return object()

@agent.action
def endless():
    return {"mean": float("nan")}

@agent.action
async def fresh(context: Context, keys: list):
    found = await context.unseen(keys)
    context.mark(found)
    context.summarize(len(found))
    return found

def divide(by):
    return 1 / by

@agent.action
def crash(by: int = 0):
    try:
        return divide(by)
    except ZeroDivisionError as error:
        raise ValueError(f"no luck with {os.environ['VENDOR_API_KEY']}") from error

agent.serve()
"""
KEY = "sk-made-up-0123456789abcdef"
PICTURE = Image(b"\x89PNG\r\n\x1a\n" + bytes(40), "dot.png")
agent = Agent("helper", "Uses its context.")


class Verdict(BaseModel):
    good: bool
    day: datetime.date


@agent.action
async def judge(context: Context, text: str) -> Verdict:
    context.progress("Thinking\n")
    return Verdict(**await context.llm.json([{"role": "user", "content": text}], Verdict.model_json_schema()))


@agent.action
async def tools(context: Context) -> list[str]:
    reply = await context.llm.chat([{"role": "user", "content": "Hi"}], on_text=context.stream)
    return [call.name for call in reply.tool_calls]


@agent.action(risk="write")
async def errand(context: Context, keys: list[str]) -> list:
    fresh = await context.unseen(keys)
    context.mark(fresh)
    await context.confirm("Go?", "write")
    page = await context.call("reader", {"path": await context.ask("Which?")})
    return [fresh, page, context.prev_result, context.query]


@agent.preview(errand)
def preview_errand(keys: list[str]) -> str:
    return f"+{keys[0]}"


@pytest.fixture
def sampler(tmp_path):
    (tmp_path / "my-sampler.py").write_text(SAMPLER)
    return tmp_path / "my-sampler.py"


def test_the_harness_gives_what_a_real_dataflow_gives(sampler, dataflow, monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", KEY)
    client, harness = dataflow(sampler), Harness(sampler)

    def real(action, **input):
        return client.run({"steps": [{"agent": "sampler", "input": {"op": action} | input}]})

    values = {"count": "41", "label": 7, "places": [{"city": "Oslo", "since": datetime.date(2020, 1, 2)}]}
    expected = [42, "7", [{"city": "Oslo", "since": "2020-01-02"}]]
    assert harness.call("convert", **values) == real("convert", **values).answer == expected

    measured = harness.call("measure", data=b"\xff", picture=PICTURE)
    assert measured == real("measure", data=b"\xff", picture=PICTURE).answer
    assert measured["both"].read_bytes() == b"\xff\x89PNG"

    for wrong in ({"count": "many", "label": ""}, {"cuont": 1}):
        with pytest.raises(InputError) as here:
            harness.call("convert", **wrong)
        with pytest.raises(InputError) as there:
            real("convert", **wrong)
        assert str(here.value) in str(there.value)

    for action in ("opaque", "endless"):
        with pytest.raises(StepError, match="cannot be sent as JSON") as unsent:
            harness.call(action)
        assert str(unsent.value) in real(action).error

    with pytest.raises(InputError, match="only text can stand") as here:
        harness.call("convert", count=1, label=b"text")
    assert str(here.value) in real("convert", count=1, label=b"text").error

    for new in (["a", 1], []):
        assert harness.call("fresh", keys=["a", "a", 1]) == real("fresh", keys=["a", "a", 1]).answer == new

    with pytest.raises(ValueError, match="no luck"):
        harness.call("crash")
    with pytest.raises(Exception, match=r'my-sampler.py", line \d+, in divide') as failed:
        real("crash").check()
    assert KEY not in failed.value.run.steps[0].traceback


def test_a_file_that_is_no_picture_is_refused(sampler):
    with pytest.raises(StepError, match="not a picture"):
        Harness(sampler).call("measure", data=b"", picture=File(b"text", "a.txt"))


def test_a_name_in_place_of_an_optional_file_is_explained():
    own = Agent("own", "Takes a file, or none.")

    @own.action
    def look(file: File | None = None) -> None: ...

    with pytest.raises(InputError, match=r"a\.txt is not a file"):
        Harness(own).call(file="a.txt")


def test_scripted_replies_pass_through_the_real_model_client(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('[llm]\nurl = "${NOT_SET_HERE}"')
    monkeypatch.setenv("SWITCHBOARD_PROJECT", str(tmp_path))
    harness = Harness(agent, replies=["Hmm.", {"good": True, "day": "2020-01-02"}])
    assert harness.call("judge", text="Tea?") == {"good": True, "day": "2020-01-02"}
    assert [call.messages[-1]["content"][:10] for call in harness.model_calls] == ["Tea?", "That reply"]
    assert harness.progress == "Thinking\n" and harness.context.usage.calls == 2
    with pytest.raises(ModelError, match=r"`replies` has none left.*Coffee"):
        harness.call("judge", text="Coffee?")


def test_a_reply_may_be_a_function_a_tool_call_or_an_error():
    replies = [lambda sent: sent[0]["content"] * 2, Completion("", [ToolCall("1", "look", "{}")])]
    harness = Harness(agent, replies=[*replies, ModelError("Down.")])
    assert (harness.call("tools"), harness.streamed) == ([], "HiHi")
    assert harness.call("tools") == ["look"]
    with pytest.raises(ModelError, match="Down"):
        harness.call("tools")


def test_people_other_agents_and_earlier_runs_are_scripted():
    agents = {"reader": lambda path: path.upper()}
    harness = Harness(agent, answers=["a", "b"], agents=agents, seen=["old"], prev_result=(1,), query="Do it")
    assert harness.call("errand", keys=["old", "new"]) == [["new"], "A", [1], "Do it"]
    assert harness.call("errand", keys=["new"])[:2] == [[], "B"]
    assert harness.calls == [("reader", {"path": "a"}), ("reader", {"path": "b"})]
    assert harness.preview("errand", keys=["x"]).diff == "+x"
    with pytest.raises(AssertionError, match="Which"):
        harness.call("errand", keys=[])
    with pytest.raises(StepError, match="No!"):
        Harness(agent, rejection="No!").call("errand", keys=[])


def test_setup_runs_once_in_the_loop_of_the_actions():
    own, loops = Agent("own", "Has a setup."), []

    @own.action
    async def note() -> None:
        loops.append(asyncio.get_running_loop())

    harness = Harness(own, setup=note)
    harness.call()
    harness.call()
    assert len(loops) == 3 and len(set(loops)) == 1


def test_inside_an_event_loop_calls_are_awaited(sampler):
    async def main():
        with pytest.raises(RuntimeError, match="acall"):
            Harness(sampler).call("opaque")
        return await Harness(sampler).acall("convert", count=1, label="a")

    assert asyncio.run(main()) == [2, "a", []]


def test_a_mistake_in_the_test_is_named():
    with pytest.raises(TypeError, match="Did you mean 'replies'"):
        Harness(agent, replys=[])
    with pytest.raises(TypeError, match="aggregate=True"):
        Harness(agent, aggregated={"a": 1})
    with pytest.raises(TypeError, match="takes a list"):
        Harness(agent, replies="Yes.")
    with pytest.raises(InputError, match="Did you mean 'judge'"):
        Harness(agent).call("jugde")
