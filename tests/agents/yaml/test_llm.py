import pytest

from switchboard import StepError
from tests.providers import KEY, MockProvider, Say

TASK = {"task": "Go."}


@pytest.fixture
def mock():
    with MockProvider() as mock:
        yield mock


@pytest.mark.parametrize(("end", "words"), [("length", "cut off"), ("filter", "filtered")])
def test_a_reply_that_is_not_whole_fails_its_step_and_is_kept(use, mock, end, words):
    mock.rule = lambda seen: Say("The way to", end=end)
    with pytest.raises(StepError, match=words) as caught:
        use(f"driver_config: {{provider: deepseek, model: m, url: '{mock.url}', key: {KEY}}}", TASK)
    assert caught.value.result == "The way to"


@pytest.mark.parametrize(("said", "calls"), [(['{"n": 3}'], 1), (["There are three.", '{"n": 3}'], 2)])
def test_a_step_chooses_its_schema_and_its_model(use, mock, said, calls):
    asked = []
    mock.rule = lambda seen: asked.append(seen) or Say(said[len(asked) - 1])
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    file = f"driver_config: {{provider: deepseek, model: m, url: '{mock.url}', key: {KEY}}}"
    assert use(file, TASK, result_schema=schema, model="other") == {"n": 3}
    assert [seen.body["model"] for seen in asked] == ["other"] * calls
    assert "integer" in str(asked[0].body["messages"])
