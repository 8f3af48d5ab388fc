"""A date as feeds write it: the true time, or none. Nothing is guessed, and nothing comes from the clock."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser  # type: ignore[import-untyped]

_LONGEST = 120
# Hours east of UTC. Names with several common meanings, such as IST, BST, AST and CST, are left out.
_NAMES = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3.5: "NST",
    -3: "BRT ART ADT",
    -2.5: "NDT",
    -2: "BRST",
    0: "UTC UT GMT Z WET",
    1: "CET MET MEZ WEST WAT",
    2: "CEST MEST MESZ EET SAST CAT",
    3: "EEST MSK EAT TRT IDT",
    5: "PKT",
    5.75: "NPT",
    7: "ICT WIB",
    8: "HKT SGT MYT PHT AWST WITA",
    9: "JST KST WIT",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_ZONES = {name: hours for hours, names in _NAMES.items() for name in names.split()}
# A feed's language settles what some of the others mean.
_LOCAL_ZONES = {"en-us": {"CST": -6}, "en-gb": {"BST": 1}, "zh-cn": {"CST": 8}, "zh-tw": {"CST": 8}}

_REWRITES = [
    (r"^[^\W\d]+\.?, ?", ""),  # the weekday, in any language
    (r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3 "),
    (r"^(\d{4}-\d\d-\d\d)(?=Z$|[+-]\d\d:\d\d$)", r"\1T00:00"),
    # dateutil reads GMT+7 as POSIX does, seven hours west. People mean east.
    (r"(?<![A-Z])(?:GMT|UTC?) ?([+-]) ?(?=\d)", r" \1"),
    (r"(:\d\d(?:\.\d+)? *[+-]\d\d?:?\d{0,2}) ?(?:\(.*\)|[A-Z]{3,5})$", r"\1"),  # a name after the offset
    (r"\(([A-Z]+)\)$", r"\1"),
]
_ISO = re.compile(r"\d{4}-?W\d\d-?\d|\d{4}-\d\d-\d\dT")
_CUT_OFFSET = re.compile(r"[+-]\d\d:\d$")
_YEAR_LEADS = re.compile(r"\d{4}")
_NAMED_MONTH = re.compile("JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC")
# dateutil takes missing parts from a default, so two that share no part bring a gap to light.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 20))


def parse_date(text: str, language: str = "") -> datetime | None:
    """The time in UTC, which is also the zone of a date that names none."""
    text = " ".join(text.upper().replace("\u2212", "-").split())
    if len(text) > _LONGEST or _CUT_OFFSET.search(text):
        return None
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    with suppress(ValueError, ArithmeticError):
        readings = _readings(text, _ZONES | _LOCAL_ZONES.get(language.lower(), {}))
        if len(readings) == 1:
            date = readings.pop()
            return date.replace(tzinfo=date.tzinfo or UTC, microsecond=0).astimezone(UTC)
    return None


def _readings(text: str, zones: dict[str, float]) -> set[datetime]:
    """Every time that the text may mean."""
    if _ISO.match(text):
        with suppress(ValueError):
            return {parser.isoparse(text)}

    def zone(name: str | None, offset: int | None) -> int | None:
        if name is None:
            return offset
        if name not in zones:
            raise ValueError(f"{name} is not one zone.")
        seconds = int(zones[name] * 3600)
        if offset is not None and offset != -seconds:  # as with GMT, dateutil has turned the sign of CET+1
            raise ValueError(f"{name} has another offset.")
        return seconds

    orders = [(False, False)]  # whether the day is first, and whether the year is
    if not _YEAR_LEADS.match(text) and not _NAMED_MONTH.search(text):
        orders += [(True, False), (False, True)]
    return {
        parser.parse(text, default=default, tzinfos=zone, dayfirst=day, yearfirst=year)
        for default in _DEFAULTS
        for day, year in orders
    }
