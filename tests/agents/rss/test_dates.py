from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard.agents.rss.dates import parse_date

quick = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("Sun, 05 Sep 2021 15:00:00 GMT+7", "08:00"),
        ("Sun, 05 Sep 2021 15:00:00 UTC-03:30", "18:30"),
        ("Sun, 05 Sep 2021 15:00:00 gmt +0700", "08:00"),
        ("Sun Sep 05 2021 15:00:00 GMT+0200 (Central European Summer Time)", "13:00"),
        ("Sun, 05 Sep 2021 15:00:00 CEST", "13:00"),
        ("Sun, 05 Sep 2021 15:00:00 (JST)", "06:00"),
        ("Sun, 05 Sep 21 15:00 EDT", "19:00"),
        ("Sun, 05 Sep 2021 15:00:00 -0000", "15:00"),
        ("dom, 05 sep 2021 15:00:00 UT", "15:00"),
        ("Sun Sep 5 15:00:00 CEST 2021", "13:00"),
        ("2021-09-05 15:00:00 +0530 IST", "09:30"),
        ("2021-09-05 15:00:00 +0000 UTC", "15:00"),
        ("2021-09-05 15:00:00 CEST+0200", "13:00"),
        ("2021-09-05T15:00:00.123z", "15:00"),
        ("2021-09-04T24:00:00Z", "00:00"),
        ("2021/09/05 15:00:00", "15:00"),
        ("2021年9月5日 15:00 +0800", "07:00"),
        ("September 5th, 2021 at 3:00 pm PDT", "22:00"),
        ("2021-09-05-07:00", "07:00"),
        ("20210905", "00:00"),
        ("2021-W35-7", "00:00"),
    ],
)
def test_a_date_gives_its_true_time(text, utc):
    assert parse_date(text) == datetime.fromisoformat(f"2021-09-05T{utc}Z")


@pytest.mark.parametrize(
    "text",
    [
        *(f"5 Sep 2021 15:00 {zone}" for zone in ("IST", "CST", "BST", "XYZ", "EST+5", "+9900")),
        *("01/02/2024", "1.2.2024 15:00", "21/09/05", "Sep 5", "September 2021", "Monday Sep 2021"),
        *("2021", "2021-09", "15:00", "Sunday", "31 Feb 2021", "yesterday", ""),
    ],
)
def test_what_is_ambiguous_or_partial_is_null(text):
    assert parse_date(text) is None


@pytest.mark.parametrize("text", ["25/09/2021", "09/25/2021", "25.9.2021", "9/25/21"])
def test_numbers_that_fit_one_order_only_are_read(text):
    assert parse_date(text) == datetime(2021, 9, 25, tzinfo=UTC)


@quick
@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)),
    st.integers(-48, 56),
    st.sampled_from(["%a, %d %b %Y", "%Y/%m/%d", "%Y-%m-%d", "%B %d, %Y", "%d-%b-%Y"]),
    st.sampled_from(["%z", " %z", " GMT%z", " UTC %z", "GMT%z", " %z (ABC)"]),
)
def test_any_time_with_an_offset_comes_back(local, quarters, day, zone):
    date = local.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarters)))
    assert parse_date(date.strftime(f"{day} %H:%M:%S{zone}")) == date


PIECES = ["2021", "9", "05", "9" * 30, "-", "/", ":", ".", " ", "T", "+", "GMT", "Sep", "pm", "(", "inf", "h"]


@quick
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join))
def test_any_text_gives_a_time_in_utc_or_none(text):
    date = parse_date(text)
    assert date is None or date.tzinfo is UTC
