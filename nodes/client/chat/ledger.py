"""Which run each chat request became. The API has no ids, so requests and conversations go by their hashes.

It is kept on disk, since a restart of this node is the likeliest reason for a client to send a request again.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from switchboard.common.paths import state_dir, write_atomic
from switchboard.common.protocol.messages import Author

_KEPT = 1000


class Question(BaseModel):
    """Of a run, which the user's next message answers."""

    step: str
    seq: int
    used: tuple[int, int]  # the run's prompt and completion tokens by then


class Turn(BaseModel):
    key: str  # of the router's command, which is acted on once
    run: str
    author: Author
    model: str
    fingerprint: str
    instructions: str = ""  # a digest of the system messages
    basis: str = ""  # a digest of all the results that the conversation has drawn on
    answers: Question | None = None
    asks: Question | None = None
    transcript: str = ""  # of the conversation, once the app has been told something
    is_delivered: bool = False  # the app has been told how the run ended


_TURNS = TypeAdapter(list[Turn])


class Ledger:
    def __init__(self, project: Path) -> None:
        self._file = state_dir(project) / "chats.json"
        self._turns: list[Turn] = []
        self._listeners: Counter[str] = Counter()
        with suppress(FileNotFoundError, ValidationError):
            self._turns = _TURNS.validate_json(self._file.read_bytes())
        self._delivered_before_start = {turn.key for turn in self._turns if turn.is_delivered}

    def repeated(self, author: Author, fingerprint: str, is_retry: bool, has_key: bool) -> Turn | None:
        """An equal request whose outcome nobody has or awaits. For a declared retry, any equal one.

        Across a restart, though, a retry is of a new request that found nobody here.
        A question takes one reply, so an equal reply is always a repeat.
        """
        same = [turn for turn in self._turns if (turn.author, turn.fingerprint) == (author, fingerprint)]
        unheard = [turn for turn in same if not (turn.is_delivered or self._listeners[turn.key])]
        retried = [turn for turn in same if is_retry and turn.key not in self._delivered_before_start]
        candidates = unheard or retried or [turn for turn in same if has_key or turn.answers]
        return candidates[-1] if candidates else None

    def ending_in(self, author: Author, transcript: str) -> list[Turn]:
        """Oldest first. Different conversations can have the same words."""
        return [turn for turn in self._turns if (turn.author, turn.transcript) == (author, transcript)]

    def basis_of(self, run: str | None) -> str | None:
        return next((turn.basis for turn in reversed(self._turns) if turn.run == run), run)

    def keep(self, turn: Turn) -> None:
        self._save([*self._without(turn), turn][-_KEPT:])

    def drop(self, turn: Turn) -> None:
        self._save(self._without(turn))

    @contextmanager
    def listening(self, turn: Turn) -> Iterator[None]:
        self._listeners[turn.key] += 1
        try:
            yield
        finally:
            self._listeners -= Counter([turn.key])
            self._save(self._turns)

    def _without(self, turn: Turn) -> list[Turn]:
        return [each for each in self._turns if each.key != turn.key]

    def _save(self, turns: list[Turn]) -> None:
        """On disk, an answer stays owed until it has been sent."""
        self._turns = turns
        owed = {"is_delivered": False}
        stored = [turn.model_copy(update=owed) if turn.key in self._listeners else turn for turn in turns]
        with suppress(OSError):  # a full disk must not cost an answer, and the router reports it
            write_atomic(self._file, _TURNS.dump_json(stored, exclude_defaults=True))
