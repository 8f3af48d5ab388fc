import re

import pytest

from switchboard.agents.react import agent
from switchboard.common.errors import InputError, ModelError
from switchboard.common.llm import count_tokens
from tests.scripted_model import Reply
from tests.steps import Step


@pytest.fixture
def react(tmp_path, monkeypatch, model):
    def make(config="", context=8192, **told):
        table = f'[llm]\nurl = "{model.url}"\nmodel = "{model.name}"\ncontext = {context}\nretries = 0\n'
        (tmp_path / "config.toml").write_text(f"{table}[react]\n{config}")
        return Step(agent, tmp_path, **told)

    monkeypatch.chdir(tmp_path)
    return make


def score(number):
    return {"score": number}


@pytest.mark.parametrize(
    "replies, best",
    [
        (["one", score(9)], "one"),
        (["one", score(3), "A fault.", "two", score(8)], "two"),
        (["one", score(3), "A fault.", "two", score(4), "A fault.", "three", score(5)], "three"),
        (["one", score(5), "A fault.", "two", score(2)], "one"),
        (["one", score(3), "A fault.", "one"], "one"),
        (["one", score(3), "A fault.", Reply("tw", finish="length")], "one"),
        (["one", '```json\n{"score": 2}\n```', "A fault.", "two", score(9)], "two"),
        (["one", "Looks fine to me!"], "one"),
        (["one", score(85)], "one"),
        (["one", score(3), "A fault.", "two", score(4), Reply(status=500)], "two"),
    ],
)
def test_the_best_draft_is_returned_and_is_all_that_streams(react, model, replies, best):
    model.queue(*replies)
    step = react()
    assert step(task="Write.") == step.said["stream"] == best
    assert len(model.requests) == len(replies)


def test_a_revision_sees_the_draft_and_its_critique(react, model):
    model.queue("first draft", score(3), "A fault.", "second", score(9))
    react()(task="Write.")
    assert "first draft" in model.requests[3].text and "A fault." in model.requests[3].last


@pytest.mark.parametrize("config, input", [("rounds = 0", {}), ("", {"rounds": 0})])
def test_without_rounds_there_is_one_call(react, model, config, input):
    model.queue("The only draft.")
    step = react(config)
    assert step(task="Write.", **input) == step.said["stream"] == "The only draft."
    assert len(model.requests) == 1


def test_the_prompt_holds_each_thing_once(react, model):
    model.on("agent", "text")
    note, output = "A note that the task already quotes.", 'A "quoted"\nline of some output'
    results = {
        "read": note,
        "test": {"stdout": output, "stderr": "", "exit_code": 1},
        "feed": [{"title": "新闻"}],
    }
    step = react(aggregated=results, query="my own words", brief="We use SQLite.", preferences=["Be brief."])
    step(task=f"Explain {note}", rounds=0)
    for text in (note, output, "exit_code: 1", "新闻", "my own words", "We use SQLite.", "Be brief."):
        assert model.requests[0].text.count(text) == 1


def keep_marks(request):
    return " ".join(re.findall(r"MARK\d+", request.last)) or "nothing"


def fits(model, context):
    sizes = [count_tokens(each.text) + each.body.get("max_tokens", 0) for each in model.requests]
    return max(sizes) <= context


@pytest.mark.parametrize("filler", ["plain words here. ", "中文没有空格"])
@pytest.mark.parametrize("inline", [True, False])
def test_a_long_input_is_read_in_parts(react, model, filler, inline):
    model.on("agent", keep_marks)
    text = "".join(f"{filler * 90}\nMARK{number}\n" for number in range(8))
    step = react(context=2048, aggregated={"read": text})
    answer = step(task=f"List the marks. {text if inline else ''}")
    assert set(answer.split()) == {f"MARK{number}" for number in range(8)}
    assert "Condensing" in step.said["progress"] and fits(model, 2048)
    assert all("List the marks." in request.text for request in model.requests)


@pytest.mark.parametrize("context", [512, 4096])
def test_past_the_last_part_the_answer_says_what_was_left_out(react, model, context):
    model.on("agent", keep_marks)
    log = "MARK1\n" + "a line of a log\n" * 500_000 + "MARK2"
    step = react("max_parts = 3", context, aggregated={"log": log})
    answer = step(task="Explain.", rounds=0)
    assert re.fullmatch(r"MARK1 MARK2\n\n\[.* of its 8,000,0\d\d characters were left out.\]", answer)
    assert answer == step.said["stream"] and len(model.requests) <= 4 and fits(model, context)


def test_a_reply_that_was_cut_short_says_so(react, model):
    model.queue(Reply("It began", finish="length"))
    assert re.fullmatch(r"It began\n\n\[.*limit of [\d,]+ tokens.\]", react()(task="Write.", rounds=0))


def test_nothing_is_not_an_answer(react, model):
    model.on("agent", " ")
    with pytest.raises(ModelError, match="empty"):
        react()(task="Write.")
    with pytest.raises(InputError, match="empty"):
        react()(task="")
    with pytest.raises(InputError, match="Did you mean 'rounds'"):
        react("round = 1")(task="Write.")
