"""The turns so far, as messages. They only grow at the end, so that servers can cache them."""

from typing import NamedTuple

from switchboard.common.llm import Message, count_tokens, first_part
from switchboard.common.secrets.markers import clear_of_secrets
from switchboard.common.text import as_text, clip
from switchboard.router.planner.actions import compact
from switchboard.router.planner.context import Outcome, PastTurn, Situation
from switchboard.router.planner.prompts import prompt

_TURN_TOKENS = 40_000
_RESULT_TOKENS = 12_000
_GLIMPSE_TOKENS = 100  # of a result that another step has already worked from
_INPUT_CHARS = 500
_OLD_PLAN_CHARS = 600
_ROOM_AFTER_SHRINKING = 0.6  # shrinking breaks the cache, so it makes room for several turns at once


class _Exchange(NamedTuple):
    plan: str
    results: str

    @property
    def tokens(self) -> int:
        return count_tokens(self.plan) + count_tokens(self.results)


class _Passage(NamedTuple):
    """A step's result from some place on, under its heading."""

    heading: str
    number: int
    text: str
    start: int = 0
    most_tokens: int = _RESULT_TOKENS


def past_messages(situation: Situation, room: int) -> list[Message]:
    """When they outgrow `room`, the oldest results shrink to notes that say how to read them again."""
    exchanges: list[_Exchange] = []
    sizes: list[int] = []
    shrunk = 0
    for turn in situation.turns:
        exchanges.append(_exchange(situation, turn, min(room // 2, _TURN_TOKENS)))
        sizes.append(exchanges[-1].tokens)
        goal = room * _ROOM_AFTER_SHRINKING if sum(sizes) > room else room
        while sum(sizes) > goal and shrunk < len(exchanges) - 1:
            old = _exchange(situation, situation.turns[shrunk], 0)
            exchanges[shrunk] = old._replace(plan=clip(old.plan, _OLD_PLAN_CHARS))
            sizes[shrunk] = exchanges[shrunk].tokens
            shrunk += 1
    return [
        {"role": role, "content": text}
        for exchange in exchanges
        for role, text in (("assistant", exchange.plan), ("user", exchange.results))
    ]


def _exchange(situation: Situation, turn: PastTurn, tokens: int) -> _Exchange:
    outcomes = situation.steps
    worked_from = {id for number in turn.numbers for id in _sources(situation, outcomes[number - 1])}
    passages = []
    for number in turn.numbers:
        outcome = outcomes[number - 1]
        most = _GLIMPSE_TOKENS if outcome.step.id in worked_from else _RESULT_TOKENS
        passages.append(_Passage(_heading(number, outcome), number, _body(outcome), most_tokens=most))
    for number, start in turn.reads:
        heading = f"Step {number}, from character {start}:"
        passages.append(_Passage(heading, number, _body(outcomes[number - 1]), start))
    plan = turn.text or compact({"steps": [_as_written(outcomes[number - 1]) for number in turn.numbers]})
    return _Exchange(plan, "\n\n".join([*_fitted(passages, tokens), _closing_words(turn)]))


def _sources(situation: Situation, outcome: Outcome) -> list[str]:
    """The steps whose results a model has already read for this one."""
    agent = situation.catalog.agents.get(outcome.step.agent)
    has_read_them = agent and agent.aggregate and agent.uses_model and outcome.status == "succeeded"
    return outcome.step.after if has_read_them else []


def _as_written(outcome: Outcome) -> dict[str, object]:
    """For a turn whose reply was not stored."""
    return {"do": outcome.step.agent or "ask", "input": outcome.step.question or outcome.step.input}


def _heading(number: int, outcome: Outcome) -> str:
    step = outcome.step
    input = step.input if outcome.input is None else outcome.input
    name = "delegate" if step.request else step.agent
    what = f"{name} {clip(compact(input), _INPUT_CHARS)}".strip()
    return f"Step {number}, {what}: {outcome.status}"


def _body(outcome: Outcome) -> str:
    """A command's error repeats the end of its output, so its first line is enough."""
    result, error = outcome.result, outcome.error or ""
    if isinstance(result, dict) and {"stdout", "stderr"} <= result.keys():
        printed = [as_text(result["stdout"]), result["stderr"] and f"stderr: {as_text(result['stderr'])}"]
        parts = [error.partition("\n")[0], *printed]
    else:
        parts = [error, result if isinstance(result, str | None) else compact(result)]
    return "\n".join(filter(None, parts))


def _fitted(passages: list[_Passage], tokens: int) -> list[str]:
    """Short results stay whole, and long ones share the rest equally."""
    texts = [""] * len(passages)
    shortest_first = sorted(range(len(passages)), key=lambda index: len(passages[index].text))
    for done, index in enumerate(shortest_first):
        passage = passages[index]
        share = min(max(tokens, 0) // (len(passages) - done), passage.most_tokens)
        texts[index] = f"{passage.heading}\n{_excerpt(passage, share)}".rstrip()
        tokens -= count_tokens(texts[index])
    return texts


def _excerpt(passage: _Passage, tokens: int) -> str:
    """All of it, or its start, a way to read on, and its end, where a log has its cause."""
    text, start = passage.text, passage.start
    if len(text) - start <= tokens * 9 and count_tokens(text[start:]) <= tokens:
        return text[start:]
    tail_tokens = 0 if start else tokens // 5
    head = first_part(text[start : start + tokens * 9], tokens - tail_tokens) if tokens else ""
    end = clear_of_secrets(text, start + len(head))
    tail = clear_of_secrets(text, max(end, len(text) - tail_tokens * 2))
    if tail == end:
        return text[start:]
    read_on = compact({"do": "read_on", "step": passage.number, "from": end})
    return (
        f"{text[start:end]}\n[{tail - end:,} characters are left out. To see them: {read_on}]\n{text[tail:]}"
    )


def _closing_words(turn: PastTurn) -> str:
    words = [prompt("last_turn" if turn.is_last else "next_turn", number=turn.next_number)]
    if turn.standing:
        words.append(prompt("standing", steps=", ".join(map(str, turn.standing))))
    if turn.is_repeat:
        words.append(prompt("repeat"))
    return "\n".join(words)
