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
