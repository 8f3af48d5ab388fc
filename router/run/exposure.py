"""What a run's models may have read, and which addresses they did not make up.

It follows the run's events, so it outlasts a restart, and a step that runs again or leaves the run.
"""

from typing import Any, NamedTuple

from switchboard.common.config.triggers import EVENT
from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Action
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.text import as_text
from switchboard.common.values.references import references_in
from switchboard.router.plan.catalog import Catalog
from switchboard.router.plan.templates import whole_reference
from switchboard.router.run import addresses
from switchboard.router.run.step_state import StepState


class Outgoing(NamedTuple):
    """What one step sends to the outside."""

    addresses: list[str]
    words: str
    links: int  # how many pages it fetches at most


class _Attempt(NamedTuple):
    agent: str
    input: Any
    is_unasked_choice: bool


class _Result(NamedTuple):
    attempt: _Attempt
    value: Any


def outgoing(action: Action, input: Any) -> Outgoing:
    sends = action.sends
    if sends is None or not isinstance(input, dict):
        return Outgoing([], "", 0)
    fields = action.inputs.get("properties", {})
    given = [text for name in sends.addresses for text in addresses.texts(input.get(name)) if text]
    worded = sends.words if given or not sends.goal else [*sends.words, sends.goal]
    words = " ".join(as_text(input[name]) for name in worded if input.get(name))
    followed = input.get(sends.follows, fields[sends.follows].get("default")) if sends.follows else 0
    return Outgoing(given, words, max(len(given) or sends.picks, int(followed or 0)))


class Exposure:
    """Results are only queued as they come. Each is read once, and only if a step is to send something."""

    def __init__(self) -> None:
        self.has_private = False
        self.has_outside = False
        self.links = 0  # that went unasked while there was private text
        self.known: set[str] = set()
        self._params: dict[str, Any] = {}
        self._asked: list[Any] = []  # by a person of the whole run, and still to be read
        self._attempts: dict[StepState, _Attempt] = {}  # the latest of each step
        self._approved: set[StepState] = set()  # for their next attempt
        self._written: dict[str, Step] = {}  # by a person, and still to be read
        self._unread: list[_Attempt | _Result | e.StepEvent] = []

    def begin(self, spec: RunSpec) -> None:
        self._params = spec.params
        if held := spec.held:
            self.has_private |= held.private
            self.has_outside |= held.outside
            self.links = max(self.links, held.links)
            self.known.update(held.addresses)
        elif spec.follows:  # version 0.1 did not record what a conversation held
            self.has_private = self.has_outside = True
        if spec.all_attachments or references_in(spec.params, in_text=False):
            self.has_private = True
        if spec.params.get(EVENT):
            self.has_outside = True
        if spec.author == "person":
            chosen = {name: value for name, value in spec.params.items() if name != EVENT}
            self._asked += [spec.query, spec.request, spec.goal, chosen]
            self._asked += [[each.request, each.params] for each in spec.pipelines.values()]

    def note(self, state: StepState, event: e.StepEvent) -> None:
        is_start = isinstance(event, (e.Started, e.Expanded))
        if is_start and state.written.author == "person" and not state.item:
            self._written[state.step.id] = state.written
        if isinstance(event, e.Started) and state.step.agent:
            is_choice = state.step.author == "model" and not self.is_repeat(state, event.input)
            attempt = _Attempt(state.step.agent, event.input, is_choice and state not in self._approved)
            self._attempts[state] = attempt
            self._approved.discard(state)
            self._unread.append(attempt)
        elif isinstance(event, e.Completed) and event.cached:  # no event says what it read and fetched
            self.has_private = self.has_outside = True
        elif isinstance(event, e.StepEnd) and state in self._attempts:
            self._unread.append(_Result(self._attempts[state], event.output))
        elif isinstance(event, e.Approved) and not state.is_with_agent:
            self._approved.add(state)
        elif isinstance(event, e.Replied) or self._names_files(state, event):
            self._unread.append(event)

    def is_repeat(self, state: StepState, input: Any) -> bool:
        """Whether the router itself sends again what has already gone."""
        earlier = self._attempts.get(state)
        return (
            earlier is not None and state.resets[-1:] in (("retries",), ("lost",)) and earlier.input == input
        )

    def catch_up(self, catalog: Catalog) -> None:
        self.known |= addresses.named_in(self._asked)
        self._asked = []
        while self._written:
            _, step = self._written.popitem()
            self.known |= addresses.named_in(
                [step.input, step.prompt, step.request, step.for_each, step.params]
            )
        unread, self._unread = self._unread, []
        for each in unread:
            if isinstance(each, _Attempt):
                self._take_attempt(each, catalog)
            elif isinstance(each, _Result):
                self._take_result(each, catalog)
            elif isinstance(each, e.Replied):  # a page can have the model ask for anything
                self.has_private = True
                self.known |= addresses.named_in(each.output)
            else:
                self.has_private = True  # the names of files

    def _take_attempt(self, attempt: _Attempt, catalog: Catalog) -> None:
        counts = attempt.is_unasked_choice and self.has_private
        action = self._action_of(attempt, catalog)
        if counts:
            self.links += outgoing(action, attempt.input).links if action else 1

    def _take_result(self, result: _Result, catalog: Catalog) -> None:
        action = self._action_of(result.attempt, catalog)
        if action and action.result == "private":
            self.has_private = True
        elif action and action.result == "public":
            self.has_outside = True
            self.known |= self._links_from_outside(result.value, action, result.attempt.input)

    def _action_of(self, attempt: _Attempt, catalog: Catalog) -> Action | None:
        try:
            return catalog.select(attempt.agent, attempt.input).action
        except InputError:  # its agent is gone, so it may have been anything
            self.has_private = self.has_outside = True
            return None

    def _links_from_outside(self, result: Any, action: Action, input: Any) -> set[str]:
        links = addresses.links_in(result) - addresses.named_in(input)
        words = outgoing(action, input).words
        return addresses.without_echoes(links, words) if words else links

    def _names_files(self, state: StepState, event: e.StepEvent) -> bool:
        """A glob's items do, and so may its error."""
        step, params = state.step, state.caller.frame.params if state.caller else self._params
        if not (isinstance(step.for_each, str) and isinstance(event, e.Expanded | e.Failed)):
            return False
        try:
            whole = whole_reference(step.for_each)
        except InputError:  # which is what the step has failed of
            return False
        return whole is None or (whole.kind == "param" and isinstance(params.get(whole.name), str))
