"""Finds out whether steps are up to date. It asks their agent about many at a time."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from switchboard.common import limits
from switchboard.common.errors import InputError
from switchboard.common.files.store import Store
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Finding, FlowMessage, Tracked
from switchboard.common.secrets.markers import check_not_lost
from switchboard.common.values.digests import difference
from switchboard.common.values.references import hashes_in
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.journal.successes import Success, Successes
from switchboard.router.run import freshness, inputs
from switchboard.router.run.ports import Ports, Verdict
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState
from switchboard.router.run.upstream import UNKNOWN, Upstream

_BATCH = 100
_BATCHES_AT_ONCE = 3
_AGAIN_SECONDS = 2  # the agent may have restarted; it ignores a question that it is working on
_PATIENCE_SECONDS = 3600
_ROUTERS_OWN = ("slot", "given", "called")  # of a stamp
_FINDINGS = TypeAdapter(list[Finding])

Taker = Callable[[StepState, Verdict], None]


class _Case(NamedTuple):
    state: StepState
    resolved: inputs.Resolved
    told: dict[str, Any]
    tracked: Tracked


class _Question(NamedTuple):
    case: _Case
    last: Success
    row: str  # of a Tracked


class Inquiry(NamedTuple):
    """Steps that share their agent and their context: one step, or items of one."""

    run: Run
    states: list[StepState]
    ports: Ports
    upstream: Upstream
    take: Taker


class Checks:
    def __init__(self, successes: Successes, dispatcher: Dispatcher, wake: asyncio.Event) -> None:
        self._successes = successes
        self._dispatcher = dispatcher
        self._wake = wake
        self._asked: dict[str, asyncio.Future[FlowMessage]] = {}  # by ref

    async def judge(self, inquiry: Inquiry) -> None:
        """Calls `inquiry.take` once for each step."""
        starts = iter(range(0, len(inquiry.states), _BATCH))

        async def work() -> None:
            for start in starts:
                await self._judge(inquiry, inquiry.states[start : start + _BATCH])
                self._wake.set()
                await asyncio.sleep(0)

        await asyncio.gather(*(work() for _ in range(_BATCHES_AT_ONCE)))

    def take(self, message: FlowMessage) -> None:
        if answer := self._asked.pop(message.ref, None):
            answer.set_result(message)

    async def _judge(self, inquiry: Inquiry, states: list[StepState]) -> None:
        cases = list(_cases(inquiry, states))
        lasts = self._successes.last([case.tracked.slot for case in cases])
        questions = []
        for case in cases:
            last = lasts.get(case.tracked.slot)
            if why := self._why_stale(inquiry, case, last):
                inquiry.take(case.state, Verdict(why))
            elif last:
                questions.append(_question(case, last))
        for part in _within_a_message(questions):
            answered = list(zip(part, await self._ask(inquiry.run, part), strict=True))
            results = self._successes.results([each.last for each, finding in answered if not finding.why])
            for question, finding in answered:
                stored = results.get(question.case.tracked.slot)
                inquiry.take(question.case.state, _verdict(question, finding, stored))

    def _why_stale(self, inquiry: Inquiry, case: _Case, last: Success | None) -> str:
        run, state = inquiry.run, case.state
        if run.spec.force:
            return "the run is forced"
        if state.cleans_up:  # what it removes is in no source
            return "it is a clean-up"
        if state.attempts or state.made is not None or (last and last.run == run.id):
            return "the run asks for it again"
        if last is None:
            return "it has not succeeded yet, or not at its last try"
        before = last.stamp.given
        given = {
            name: before.get(name, "") if now == UNKNOWN else now for name, now in case.tracked.given.items()
        }
        agents = self._dispatcher.catalog.agents
        for name, revision in last.stamp.called.items():
            if name not in agents or not revision or agents[name].revision != revision:
                return f"the agent {name}, which it called, changed"
        return difference(before, given)

    async def _ask(self, run: Run, questions: list[_Question]) -> list[Finding]:
        first = questions[0].case
        agent, ref = first.state.step.agent, secrets.token_hex(8)
        answer = self._asked[ref] = asyncio.get_running_loop().create_future()
        fields = {"input": [each.row for each in questions], "context": first.told["context"]}
        deadline, agents = time.monotonic() + _PATIENCE_SECONDS, self._dispatcher.catalog.agents
        fits = not limits.oversize(questions[0].row * 2)  # as text within JSON, it may double
        while fits and not answer.done() and run.ended is None and time.monotonic() < deadline:
            if agent not in agents or agents[agent].error:
                break
            self._dispatcher.tell(agent, (run.id, "", 0), "check", ref=ref, node_id=agent, **fields)
            self._wake.set()
            await asyncio.wait([answer], timeout=_AGAIN_SECONDS)
        self._asked.pop(ref, None)
        try:
            findings = _FINDINGS.validate_python(answer.result().result) if answer.done() else []
        except ValidationError:
            findings = []
        if len(findings) != len(questions):
            return [Finding(why=f"{agent} did not check it")] * len(questions)
        return findings


def _cases(inquiry: Inquiry, states: list[StepState]) -> Iterator[_Case]:
    run, ports = inquiry.run, inquiry.ports
    for state in states:
        try:
            resolved = inputs.resolve(run, state, ports.catalog)
            told = inputs.beside_input(run, state, resolved.capability.agent, ports)
            tracked = freshness.tracked(run, state, resolved.sent, told, inquiry.upstream)
        except InputError as error:  # the step goes on, and fails of it
            inquiry.take(state, Verdict(str(error)))
        else:
            yield _Case(state, resolved, told, tracked)


def _question(case: _Case, last: Success) -> _Question:
    """Without what the router has compared itself."""
    tracked, resolved = case.tracked, case.resolved
    asked = {
        "salt": tracked.salt,
        "sources": tracked.sources,
        "outputs": tracked.outputs,
        "input": resolved.sent if resolved.capability.agent.uses_environment else None,
        "last": {
            name: value for name, value in vars(last.stamp).items() if value and name not in _ROUTERS_OWN
        },
    }
    return _Question(case, last, to_json(asked).decode())


def _within_a_message(questions: list[_Question]) -> Iterator[list[_Question]]:
    if len(questions) > 1 and sum(len(each.row) for each in questions) > limits.MESSAGE_BYTES // 8:
        yield from _within_a_message(questions[: len(questions) // 2])
        yield from _within_a_message(questions[len(questions) // 2 :])
    elif questions:
        yield questions


def _verdict(question: _Question, finding: Finding, stored: e.Completed | None) -> Verdict:
    if finding.why or stored is None:
        return Verdict(finding.why or "another run has just started it")
    case, last, row = question.case, question.last, to_json(stored.output).decode()
    try:
        check_not_lost(row)
    except InputError:
        return Verdict("its result held a secret that has changed")
    files = hashes_in(row)
    if not all(Store(last.run).holds(sha256) for sha256 in files):
        return Verdict("a file in its result is gone")
    if finding.hashes:
        last.stamp.hashes = finding.hashes
    if (report := stored.report) and report.usage:
        report.usage = report.counted = None
    shown = inputs.shortened(case.resolved.shown, to_json(case.resolved.shown).decode())
    is_certain = UNKNOWN not in case.tracked.given.values()
    return Verdict("", stored.output, report, shown, last.stamp, last.run, files, is_certain)
