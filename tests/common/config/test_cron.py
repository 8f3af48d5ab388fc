from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from switchboard.common.config.cron import Schedule


def at(text):
    return datetime.fromisoformat(text).timestamp()


def test_slots_are_in_the_time_zone():
    schedule = Schedule(cron="0 8 * * MON-FRI", timezone="Asia/Shanghai")
    assert schedule.after(at("2026-03-06T00:00Z")).isoformat() == "2026-03-09T08:00:00+08:00"
    assert schedule.latest(at("2026-03-06T00:00Z")).isoformat() == "2026-03-06T08:00:00+08:00"


def test_a_daily_slot_comes_once_when_the_clocks_change():
    schedule = Schedule(cron="30 2 * * *", timezone="Europe/Berlin")
    assert schedule.after(at("2026-03-28T12:00Z")).isoformat() == "2026-03-29T03:00:00+02:00"
    first = schedule.after(at("2026-10-24T12:00Z"))
    assert (first.day, schedule.after(first.timestamp()).day) == (25, 26)
    assert schedule.latest(at("2026-10-25T12:00Z")).timestamp() == first.timestamp()


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("61 * * * *", "bad minute"),
        ("every day", "wrong number of fields"),
        ("0 0 30 2 *", "bad day-of-month"),
        (8, "'8' is not a usable cron"),
        ({"cron": "@daily", "timezone": "Asia/Shangai"}, "Did you mean 'Asia/Shanghai'"),
        ({"cron": "@daily", "timezone": "../x"}, "unknown time zone"),
    ],
)
def test_a_bad_schedule_names_the_cause(value, words):
    with pytest.raises(ValidationError, match=words):
        Schedule.model_validate(value)


field = st.sampled_from(["*", "*", "*/7", "2", "1-5", "0", "L", "5#2", "*/0", "²", "-", "1,"])


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(field, min_size=5, max_size=6), st.integers(int(at("2026-01-01")), int(at("2027-01-01"))))
def test_any_expression_is_refused_or_has_slots_on_both_sides(fields, now):
    try:
        schedule = Schedule(cron=" ".join(fields), timezone="America/New_York")
    except ValidationError as error:
        assert "not a usable cron expression" in str(error)
    else:
        assert schedule.latest(now).timestamp() <= now < schedule.after(now).timestamp()
