import re

import pytest

from switchboard.agents.react import agent
from switchboard.common.errors import InputError, ModelError, StepError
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


@pytest.mark.parametrize("rounds", [0, 2])
def test_a_reply_that_was_cut_short_fails_with_what_there_is(react, model, rounds):
    model.queue(Reply("It began", finish="length"))
    with pytest.raises(StepError, match=r"cut off.*max_tokens") as failure:
        react()(task="Write.", rounds=rounds)
    assert (failure.value.result, failure.value.retryable) == ("It began", False)


def test_no_call_has_a_cap_that_thinking_could_use_up(react, model):
    model.on("agent", lambda request: score(3) if request.schema else f"Text {len(model.requests)}")
    react(context=2048, aggregated={"read": "many words " * 1000})(task="Explain.")
    assert len(model.requests) > 5 and not any("max_tokens" in each.body for each in model.requests)


def test_a_small_model_is_asked_once_as_if_the_text_were_pasted_in(react, model):
    model.parameters = 1_700_000_000
    model.on("agent", "On Tuesday.")
    request = "When does notes.txt say to call?"
    step = react(aggregated={"read-1": "Call on Tuesday."}, origins={"read-1": "notes.txt"}, query=request)
    assert step(task=request) == "On Tuesday."
    [asked] = model.requests
    pasted = "Call on Tuesday.\n\nWhen does the text above say to call?"
    assert asked.messages == [{"role": "user", "content": pasted}]


def test_a_file_that_was_read_can_be_cited_by_its_name(react, model):
    model.on("agent", keep_marks)
    react(aggregated={"read-1": "MARK1"}, origins={"read-1": "a.pdf"})(task="Report.", rounds=0)
    assert "Result of step read-1 (a.pdf):\nMARK1" in model.requests[-1].last
    long = f"[Page 3 of 4]\nMARK3 {'word ' * 2000}"
    react(context=2048, aggregated={"read-1": long}, origins={"read-1": "a.pdf"})(task="Report.", rounds=0)
    assert "Notes on a.pdf, page 3:\nMARK3" in model.requests[-1].last


def test_a_small_model_revises_when_told_to(react, model):
    model.parameters = 1_700_000_000
    model.queue("one", score(3), "A fault.", "two", score(9))
    assert react("rounds = 1")(task="Write.") == "two"


PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def test_with_a_schema_the_result_is_a_value_that_fits(react, model):
    model.queue({"name": 7}, '```json\n{"name": "Ada"}\n```')
    assert react(result_schema=PERSON)(task="Who?") == {"name": "Ada"}
    assert len(model.requests) == 2 and '"required"' in model.requests[0].last


def test_a_value_from_part_of_the_input_does_not_pass_as_whole(react, model):
    model.on("agent", {"name": "Ada"})
    step = react("max_parts = 2", 2048, result_schema=PERSON, aggregated={"log": "a line\n" * 9000})
    with pytest.raises(StepError, match=r"left out.*max_parts") as failure:
        step(task="Who?")
    assert failure.value.result == {"name": "Ada"}


def test_each_note_stands_under_its_source_and_a_long_page_crowds_out_no_other(react, model):
    model.on("agent", keep_marks)
    long = {"url": "https://example.com/long", "text": f"MARK1 {'filler words ' * 40_000} MARK2"}
    short = {"url": "https://example.com/short", "text": "MARK3"}
    hits = [{"path": "a.pdf", "page": 7, "text": f"MARK4 {'more words ' * 200}"}]
    results = {"one": long, "two": short, "three": long | {"url": "https://example.com/copy"}, "four": hits}
    react(context=4096, aggregated=results)(task="Compare, with sources.", rounds=0)
    notes = re.findall(r"Notes on (.*):\n(.*)", model.requests[-1].last)
    for source, mark in (
        ("/long", "MARK1"),
        ("/long", "MARK2"),
        ("/short", "MARK3"),
        ("a.pdf, page 7", "MARK4"),
    ):
        assert any(source in title and mark in note for title, note in notes)
    assert all("\nFrom " in request.last for request in model.requests[:-1]) and fits(model, 4096)


@pytest.mark.parametrize("url", ["", "https://example.com/a.pdf"])
def test_the_notes_on_a_document_name_its_pages(react, model, url):
    model.on("agent", keep_marks)
    text = "\n".join(f"[Page {number} of 4]\nMARK{number} {'word ' * 700}" for number in range(1, 5))
    step = react(context=2048, aggregated={"read": {"url": url, "text": text} if url else text})
    step(task="Report, with pages.", rounds=0)
    for number in range(1, 5):
        assert f"Notes on {url or 'step read'}, page {number}:\nMARK{number}" in model.requests[-1].last


def test_the_conversation_stays_whole_while_the_material_is_condensed(react, model):
    model.on("agent", "A note.")
    brief = f"Answer: {'Bees dance. ' * 100}"
    react(context=2048, brief=brief, aggregated={"read": "word " * 5000})(task="Translate that", rounds=0)
    assert len(model.requests) > 2 and brief in model.requests[-1].last and fits(model, 2048)


def test_a_conversation_that_cannot_fit_is_said_to_be_shortened(react, model):
    model.on("agent", "Done.")
    answer = react(context=2048, brief="word " * 5000)(task="Translate that", rounds=0)
    assert "shortened" in answer and len(model.requests) == 1 and fits(model, 2048)


def test_nothing_is_not_an_answer(react, model):
    model.on("agent", " ")
    with pytest.raises(ModelError, match="empty"):
        react()(task="Write.")
    with pytest.raises(InputError, match="empty"):
        react()(task="")
    with pytest.raises(InputError, match="Did you mean 'rounds'"):
        react("round = 1")(task="Write.")
