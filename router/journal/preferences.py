"""What users have said that they prefer, by agent. Only feedback changes a confidence; time does not."""

from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import Rating
from switchboard.common.protocol.views import Preference
from switchboard.router.journal.writer import Journal

_STATED = 0.8
_STEP = 0.2
_IN_USE = 0.3  # a preference below this is kept, and left out of prompts
_PER_AGENT = 200
_PROMPT_CHARS = 2000


class _Stated(TypedDict):
    id: int
    agent: str
    text: str
    confidence: float


class Preferences:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        rows = list(journal.query("SELECT * FROM preferences"))
        self.all = [
            _Stated(id=id, agent=agent, text=text, confidence=c) for id, agent, text, c in rows if text
        ]
        self._last_id = max((id for id, *_ in rows), default=0)
        self._ratings: dict[str, tuple[Rating, dict[str, float]]] = {  # by run, with what each has changed
            run: (rating, from_json(changes))
            for run, rating, changes in journal.query("SELECT * FROM ratings")
        }

    def listed(self) -> list[Preference]:
        used = {agent: self.for_prompt(agent) for agent in {p["agent"] for p in self.all}}
        return [{**p, "in_use": p["text"] in used[p["agent"]]} for p in self.all]

    def for_prompt(self, agent: str) -> list[str]:
        """The surest and newest that fit. The planner, `router`, sees every agent's."""
        if not self.all:
            return []
        own = (p for p in self.all if agent in (p["agent"], "router") and p["confidence"] >= _IN_USE)
        texts: list[str] = []
        room = _PROMPT_CHARS
        for preference in sorted(own, key=lambda p: (-p["confidence"], -p["id"])):
            if preference["text"] not in texts and (room := room - len(preference["text"])) >= 0:
                texts.append(preference["text"])
        return texts

    def given_to(self, agent: str) -> list[str]:
        own = {preference["text"] for preference in self.all if preference["agent"] == agent}
        return [text for text in self.for_prompt(agent) if text in own]

    def state(self, agents: list[str], text: str) -> None:
        """Saying the same again raises the confidence."""
        if not (text := " ".join(text.split())):
            raise InputError("text: a preference cannot be blank.")
        if full := [a for a in agents if sum(p["agent"] == a for p in self.all) >= _PER_AGENT]:
            message = f"{full[0]} has the limit of {_PER_AGENT} preferences. Forget one first."
            raise InputError(message, status=429)
        for agent in agents:
            same = [p for p in self.all if p["agent"] == agent and p["text"].casefold() == text.casefold()]
            if same:
                self._save(same[0], max(same[0]["confidence"] + _STEP, _STATED))
            else:
                self._last_id += 1
                self.all.append(_Stated(id=self._last_id, agent=agent, text=text, confidence=_STATED))
                self._save(self.all[-1], _STATED)

    def rate(self, run: str, agents: list[str], rating: Rating) -> None:
        """Credits or blames the preferences that these agents' prompts hold, once for each run."""
        earlier, changes = self._ratings.get(run, (None, {}))
        if rating == earlier:
            return
        for preference in self.all:
            if change := changes.get(str(preference["id"])):
                self._save(preference, preference["confidence"] - change)
        held = {p["id"] for p in self.listed() if p["agent"] in agents and p["in_use"]}
        changes = {}
        for preference in self.all:
            if preference["id"] in held:
                before = preference["confidence"]
                self._save(preference, before + (_STEP if rating == "good" else -_STEP))
                changes[str(preference["id"])] = preference["confidence"] - before
        self._ratings[run] = rating, changes
        self.journal.write(
            "INSERT OR REPLACE INTO ratings VALUES (?, ?, ?)", run, rating, to_json(changes).decode()
        )

    def forget(self, id: int) -> None:
        if all(preference["id"] != id for preference in self.all):
            raise InputError(
                f"There is no preference {id}. `switchboard preferences` lists them.", status=404
            )
        self.all = [preference for preference in self.all if preference["id"] != id]
        # The empty row keeps its id from being used again.
        self.journal.write("REPLACE INTO preferences (id) VALUES (?)", id)

    def _save(self, preference: _Stated, confidence: float) -> None:
        preference["confidence"] = round(min(max(confidence, 0), 1), 2)
        self.journal.write("INSERT OR REPLACE INTO preferences VALUES (?, ?, ?, ?)", *preference.values())
