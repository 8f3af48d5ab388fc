"""Which runs a search finds."""

import unicodedata
from typing import Any, NamedTuple

# All that a list of runs shows in words. A preview has no outcome to look for.
_STATUS = "CASE WHEN preview AND status = 'succeeded' THEN 'preview' ELSE status END"
_WORDS = f"title || ' ' || coalesce(error, '') || ' ' || file || ' ' || mode || ' ' || {_STATUS}"


class Search(NamedTuple):
    q: str = ""  # words, in any order and letter case
    status: str = ""
    mode: str = ""
    since: float = 0  # of when a run began
    until: float = 0
    before: str = ""  # a run's id
    title: str = ""  # the whole of it

    def sql(self) -> tuple[str, list[Any]]:
        """A condition on `runs`, and its values. It calls `has_words`."""
        tests = {
            f"has_words(id, {_WORDS}, ?)": _folded(self.q).strip(),
            f"{_STATUS} = ?": self.status,
            "mode = ?": self.mode,
            "title = ?": self.title,
            "created >= ?": self.since,
            "created < ?": self.until,
            "number < (SELECT number FROM runs WHERE id = ?)": self.before,
        }
        used = {test: value for test, value in tests.items() if value}
        return " AND ".join(used) or "1", list(used.values())


def has_words(id: str, text: str, words: str) -> bool:
    text, id = _folded(text), id.casefold()
    return all(word in text or id.startswith(word) for word in words.split())


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
