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


@pytest.mark.parametrize("cron", ["30 2 * * *", "15,45 0-3,23 * * *", "*/20 * * * *", "0 30 1,2 * * *"])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2026-10-25T01:00Z"),
        ("Europe/Berlin", "2026-03-29T01:00Z"),
        ("America/New_York", "2026-11-01T06:00Z"),
        ("America/Santiago", "2026-04-05T03:00Z"),
    ],
)
def test_every_moment_around_a_change_of_the_clocks_lies_between_two_slots(cron, zone, change):
    schedule, change = Schedule(cron=cron, timezone=zone), int(at(change))
    slots = [change - 3 * 86400]
    while slots[-1] < change + 86400:
        slots.append(schedule.after(slots[-1]).timestamp())
    for minute in range(change - 7200, change + 7200, 300):
        for now in (minute - 1, minute, minute + 0.5):
            assert schedule.latest(now).timestamp() == max(slot for slot in slots if slot <= now)
            assert schedule.after(now).timestamp() == min(slot for slot in slots if slot > now)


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
