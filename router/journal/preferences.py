"""What users have said that they prefer, by agent. Only feedback changes a confidence; time does not."""

from switchboard.common.errors import InputError
from switchboard.common.protocol.views import Preference
from switchboard.router.journal.writer import Journal

_STATED = 0.8
_STEP = 0.2
_IN_USE = 0.3  # a preference below this is kept, and left out of prompts
_PER_AGENT = 200
_PROMPT_CHARS = 2000


class Preferences:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        rows = journal.query("SELECT * FROM preferences")
        self.all = [Preference(id=id, agent=agent, text=text, confidence=c) for id, agent, text, c in rows]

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
                id = max((p["id"] for p in self.all), default=0) + 1
                self.all.append(Preference(id=id, agent=agent, text=text, confidence=_STATED))
                self._save(self.all[-1], _STATED)

    def rate(self, agents: list[str], good: bool) -> None:
        """Credits or blames the preferences that these agents' prompts hold."""
        for preference in [
            p for p in self.all if p["agent"] in agents and p["text"] in self.for_prompt(p["agent"])
        ]:
            self._save(preference, preference["confidence"] + (_STEP if good else -_STEP))

    def forget(self, id: int) -> None:
        if all(preference["id"] != id for preference in self.all):
            raise InputError(
                f"There is no preference {id}. `switchboard preferences` lists them.", status=404
            )
        self.all = [preference for preference in self.all if preference["id"] != id]
        self.journal.write("DELETE FROM preferences WHERE id = ?", id)

    def _save(self, preference: Preference, confidence: float) -> None:
        preference["confidence"] = round(min(max(confidence, 0), 1), 2)
        self.journal.write("INSERT OR REPLACE INTO preferences VALUES (?, ?, ?, ?)", *preference.values())
