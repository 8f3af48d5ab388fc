"""Rate limits, spent quotas and fallbacks."""

import asyncio

import pytest

from switchboard.common.errors import ModelError
from tests.providers import MockProvider, refusal

LIMITED = refusal(429, "Slow down.", {"retry-after-ms": "20"})
SPENT = refusal(429, "You exceeded your current quota.", code="insufficient_quota")


def test_a_rate_limit_is_waited_out_visibly_and_uses_up_no_retries(use, mock):
    mock.rule = lambda seen: len(mock.requests) <= 5 and LIMITED
    user = use()
    assert user.chat().text == "OK"
    assert len(user.said) >= 5 and all("rate limited" in each and "Waiting" in each for each in user.said)
    assert [bool(call.error) for call in user.calls] == [True] * 5 + [False]


def test_the_providers_minutes_are_waited_in_full(use, mock):
    mock.rule = lambda seen: refusal(429, "Slow down.", {"retry-after": "300"})
    user = use()

    async def until_told():
        call = asyncio.create_task(user.ask())
        user.llm.on_status = lambda text: (user.said.append(text), call.cancel())
        await asyncio.wait([call])

    asyncio.run(until_told())
    assert float(user.said[0].split()[-2]) > 240 and len(mock.requests) == 1


@pytest.mark.parametrize(
    ("reply", "words", "requests"),
    [
        (SPENT, "quota or credit .* is spent", 1),
        (refusal(402, "Insufficient Balance"), "is spent", 1),
        (refusal(429, "Slow down.", {"retry-after": "7200"}), "120 minutes", 1),
        (LIMITED, "through 15 waits", 16),
    ],
)
def test_waiting_ends_where_it_is_of_no_use(use, mock, reply, words, requests):
    mock.rule = lambda seen: reply
    with pytest.raises(ModelError, match=words):
        use().chat()
    assert len(mock.requests) == requests


def test_a_fan_out_backs_off_together(use, mock):
    """The first wave and six more requests are refused. Calls that retried alone would send it all again."""
    mock.rule = lambda seen: len(mock.requests) <= 206 and LIMITED
    users = [use() for _ in range(200)]

    async def fan_out():
        return await asyncio.gather(*(user.ask() for user in users))

    assert [reply.text for reply in asyncio.run(fan_out())] == ["OK"] * 200
    assert sum(len(user.calls) > 2 for user in users) <= 12


@pytest.mark.parametrize("failure", [SPENT, refusal(503, "Down.", {"retry-after-ms": "1"})])
def test_a_fallback_takes_over_without_the_first_models_key(use, mock, failure):
    mock.rule = lambda seen: failure
    with MockProvider() as spare:
        fallback = [
            "second",
            {"provider": "anthropic", "url": spare.url, "model": "third", "key": "made-up-2"},
        ]
        user = use(fallback=fallback, retries=1, headers={"X-Team": "blue"})

        async def twice():
            await user.ask()
            mock.requests.clear()
            return await user.ask()

        assert asyncio.run(twice()).text == "OK"
    assert not mock.requests and user.said[-1].endswith("Falling back to third.")
    assert [*dict.fromkeys(call.model for call in user.calls)] == ["m", "second", "third"]
    assert all(
        "made-up-key" not in str(seen.headers) and "x-team" not in seen.headers for seen in spare.requests
    )


def test_a_refused_key_does_not_fall_back(use, mock):
    mock.rule = lambda seen: refusal(401, "No.")
    with pytest.raises(ModelError, match="refused the key"):
        use(fallback=["second"]).chat()
    assert len(mock.requests) == 1
