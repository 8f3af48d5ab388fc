"""Hiding is for display. Each secret gives way to a marker of its own, such as `[redacted:DB_PASSWORD]`."""

import re
from collections.abc import Callable, Container
from typing import Any

from switchboard.common.errors import InputError
from switchboard.common.secrets.known import distinct_label, spellings

MARKER_START = "[redacted:"
MARKER = re.compile(r"\[redacted:[\w.#-]{1,200}\]")
_LOST_MARKER = re.compile(r"\[redacted:([\w.#-]{1,200}):changed\]")  # the configuration no longer has it
LONGEST_SECRET = 8192

_WEBHOOKS = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/",
    r"discord(?:app)?\.com/api/webhooks/",
    r"open\.(?:feishu\.cn|larksuite\.com)/open-apis/bot/v2/hook/",
    r"oapi\.dingtalk\.com/robot/send\?access_token=",
    r"qyapi\.weixin\.qq\.com/cgi-bin/webhook/send\?key=",
    r"api\.telegram\.org/bot",
)
_PLACEHOLDER = r"[$%{*\[]|(?:password|passwd|pass|pwd|secret|x+)@"
# Addresses whose shape shows that they hold a secret, whoever wrote them.
_ADDRESS = re.compile(
    rf"""://(?:[^\s/:@"'<>\[]{{0,200}}:(?!{_PLACEHOLDER})(?P<password>[^\s/?#"'<>]{{1,200}})@(?=[\w\[])"""
    rf"""|(?:{"|".join(_WEBHOOKS)})(?P<webhook>[\w/:-]{{16,300}}))""",
    re.IGNORECASE,
)
_OPEN_ADDRESS = re.compile(r":(?:/(?:/\S{0,400})?)?\Z")

Mark = Callable[[str, str], str]  # takes a label and the text to hide, and gives the marker


def marker(label: str, _text: str = "") -> str:
    return f"{MARKER_START}{label}]"


def redact(text: str, mark: Mark = marker) -> str:
    """The text as people, exports and models get it."""
    if spellings and (present := [each for each in list(spellings) if each in text]):
        longest_first = sorted(present, key=len, reverse=True)  # one key may hold another
        pattern = "|".join([MARKER.pattern, *map(re.escape, longest_first)])
        text = re.sub(pattern, lambda match: _hide_known(match[0], mark), text)
    if "://" not in text:
        return text
    return _ADDRESS.sub(lambda match: _hide_in_address(match, mark), text)


def redact_value(value: Any, names: Container[str] = (), mark: Mark = marker) -> Any:
    """A JSON value with its texts redacted. `names` stay, since ids must still match each other."""
    return map_texts(value, lambda text: text if text in names else redact(text, mark))


def holds_secret(row: str) -> bool:
    """A quick test of a row of JSON, which spares most values a walk."""
    if "://" in row and _ADDRESS.search(row):
        return True
    return bool(spellings) and any(each.in_json in row for each in list(spellings.values()))


def check_not_lost(row: str) -> None:
    """Refuses a row of JSON that has a marker whose value could not be found again."""
    if ":changed]" in row and (lost := _LOST_MARKER.search(row)):
        raise InputError(
            f"This needs a text that held {lost[1]}, which has since changed in .env or config.toml, or "
            "is gone from private.db. Put it back and retry, or start the run again."
        )


def clear_of_secrets(text: str, start: int) -> int:
    """The nearest place from `start` on where a text can be cut without halving a secret."""
    for secret in list(spellings):
        across = text.find(secret, max(0, start - len(secret) + 1), start + len(secret) - 1)
        start = start if across < 0 else across + len(secret)
    return start


def passwords_in(text: str) -> list[str]:
    return [match["password"] for match in _ADDRESS.finditer(text) if match["password"]]


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return value


class StreamRedactor:
    """Redacts text that comes in pieces, which may end in the middle of a secret."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        text = self._held + piece
        end = _start_of_unfinished(text)
        self._held = text[end:]
        return redact(text[:end])

    def flush(self) -> str:
        rest, self._held = self._held, ""
        return redact(rest)


def _start_of_unfinished(text: str) -> int:
    """Where a secret may begin that the next piece completes. No whole secret lies across that place."""
    address = _OPEN_ADDRESS.search(text, max(0, len(text) - 404))
    end = address.start() if address else len(text)
    known = list(spellings)
    for secret in known:
        at = text.find(secret[0], max(0, len(text) - len(secret) + 1), end)
        while at >= 0 and not secret.startswith(text[at:]):
            at = text.find(secret[0], at + 1, end)
        end = end if at < 0 else at
    for secret in known:
        across = text.find(secret, max(0, end - len(secret) + 1), end + len(secret) - 1)
        end = end if across < 0 else across
    return end


def _hide_known(text: str, mark: Mark) -> str:
    if (spelling := spellings.get(text)) is None:
        return text  # a marker already
    return spelling.lead + mark(spelling.label, text.removeprefix(spelling.lead))


def _hide_in_address(match: re.Match[str], mark: Mark) -> str:
    kind = "password" if match["password"] else "webhook"
    before, after = (
        match.string[match.start() : match.start(kind)],
        match.string[match.end(kind) : match.end()],
    )
    return before + mark(distinct_label(kind, match[kind]), match[kind]) + after
