"""Makes checked steps, with ids and dependencies, of the steps that a model writes."""

from collections.abc import Callable
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError, did_you_mean, explained
from switchboard.common.protocol.messages import Schema
from switchboard.common.protocol.plan import Step, Turn
from switchboard.common.text import as_text, one_line
from switchboard.common.values.validation import check_result_schema
from switchboard.router.planner.actions import OWN_VERBS, Verb, compact
from switchboard.router.planner.context import Situation
from switchboard.router.planner.references import Linker, Seen, mentions_step, unescaped

_FLOW = ("id", "after", "depends_on", "for_each", "independent", "compose", "replaces")
_WORDS = ("reply", "decline", "finish")
_PREFERENCE_CHARS = 500
_INPUTS = ("input", "inputs", "arguments", "args", "parameters")


class Draft:
    """The run's steps and the new ones, numbered together from 1."""

    def __init__(
        self, situation: Situation, verbs: list[Verb], on_step: Callable[[Step], None], first: int
    ) -> None:
        """The steps from index `first` on are this reply's: some are there already if it was interrupted."""
        self.situation = situation
        self.verbs = {verb.name: verb for verb in verbs}
        self.on_step = on_step
        self.steps = [outcome.step for outcome in situation.steps]
        self.known = len(self.steps)
        while first < self.known and situation.steps[first].status in ("skipped", "cancelled"):
            first += 1  # those of a reply that was given up
        self.first = first
        # A new step cannot build on what did not succeed, and need not wait for what did.
        self.dead = {each.step.id for each in situation.steps[:first] if each.status != "succeeded"}
        read = situation.steps[:first] if situation.turns else []
        self.seen = Seen([each.result for each in read], situation.spec.background().values())
        self.written: list[Any] = []
        self.more = False
        self.names = {step.id: step.id for step in self.steps}
        self.ancestors: dict[str, set[str]] = {step.id: set() for step in self.steps}
        self.changing: set[str] = set()
        for step in self.steps[self.first :]:
            self.trace(step)
        self.begin()

    @property
    def added(self) -> list[Step]:
        return self.steps[self.known :]

    @property
    def has_steps(self) -> bool:
        """With those that it had before it was interrupted."""
        return len(self.steps) > self.first

    def begin(self) -> None:
        """Starts a reply, which may repeat the steps that are already planned."""
        self.kept = self.steps[self.first :]
        self.said: dict[str, str] = {}  # a `reply`, a `decline` or a `finish`
        self.met: bool | None = None
        self.is_cut = False  # the rest of the reply waits for a person's answer
        self.reads: list[tuple[int, int]] = []
        self.written = [each for each in self.written if each.get("do") not in (*_WORDS, "read_on")]

    def turn(self) -> Turn:
        """A last word that stands beside steps was written before their results, and so does not count."""
        if self.has_steps or self.reads:
            text = compact({"steps": self.written} | ({"more": True} if self.more else {}))
            more = self.more or bool(self.reads) or self.is_cut or "decline" in self.said
            finish = self.said.get("finish", "") if self.changing and not more else ""
            if mentions_step(finish, range(1, len(self.steps) + 1)):  # nothing would fill it in
                finish = ""
            met = self.met if finish else None
            return Turn(
                goes_on=True, text=text, more=more, reads=self.reads, finish=unescaped(finish), met=met
            )
        if "decline" in self.said:
            return Turn(problem=f"The model gave up: {self.said['decline']}")
        answer = self.said.get("reply") or self.said.get("finish")
        return Turn(answer=answer and unescaped(answer), met=self.met)

    def add(self, written: Any, has_turns: bool = False) -> None:
        """Raises InputError, in words for the model, unless the step is valid."""
        if self.is_cut:
            return None
        try:
            step, flow = self.read(written)
            if step is None:
                return self.written.append(written)
            if has_turns and self.ignores_question(step):
                self.is_cut = True
                return None
            if not (same := next((each for each in self.kept if is_same(each, step)), None)):
                self.order(step, flow)
        except InputError as error:
            raise InputError(f"step {len(self.steps) + 1}, {one_line(written, 120)}: {error}") from None
        if "id" in flow:
            self.names[str(flow["id"])] = (same or step).id
        if same:
            return self.kept.remove(same)
        if len(self.added) >= limits.PLAN_STEPS:
            raise InputError(f"it has over {limits.PLAN_STEPS} steps. Use for_each.")
        self.steps.append(step)
        self.written.append(written)
        self.on_step(step.model_copy(deep=True))

    def ignores_question(self, step: Step) -> bool:
        """Whether a change would be made whatever the person answers to an `ask` before it."""
        if step.request is None and self.situation.catalog.risk(step) == "read":
            return False
        used = set(step.after).union(*(self.ancestors[id] for id in step.after))
        asked = (each for each in self.steps[self.first :] if each.question and each not in self.kept)
        return any(each.id not in used for each in asked)

    def read(self, written: Any) -> tuple[Step | None, dict[str, Any]]:
        if not isinstance(written, dict):
            raise InputError('a step is an object with "do".')
        fields = dict(written)
        key = next((key for key in ("do", "agent", "tool", "action", "name") if key in fields), "do")
        name = as_text(fields.pop(key, ""))
        if name == "read_on":
            return self.read_on(fields)
        if name in OWN_VERBS and key == "do":
            return self.own(name, fields)
        verb = self.verb(name, fields)
        own = verb.schema["properties"] if key == "do" or not fields.keys() & {*_INPUTS} else {}
        names = (*_FLOW, "schema") if verb.capability.agent.uses_model else _FLOW
        flow = {key: fields.pop(key) for key in names if key in fields and key not in own}
        flow = {key: value for key, value in flow.items() if value is not None}
        linker = self.linker(flow)
        step = Step(
            id=self.new_id(verb.op or verb.capability.agent.id),
            agent=verb.capability.agent.id,
            input=_linked(verb, _input(verb, fields, own), linker),
            for_each=linker.link(flow.get("for_each") or None),
            compose=linker.link(as_text(flow.get("compose")), named=True) or None,
            schema=_result_schema(flow),
            author="model",
        )
        step.literal = linker.is_literal([step.input, step.for_each, step.compose])
        step.after = linker.used
        if not isinstance(step.for_each, list | str | None):
            raise InputError('"for_each" takes a list, "$N" or a glob.')
        if step.literal:
            verb.capability.validate(verb.capability.coerce(step.input))
        else:
            self.situation.catalog.check(step)
        return step, flow

    def own(self, name: str, fields: dict[str, Any]) -> tuple[Step | None, dict[str, Any]]:
        if not (text := as_text(fields.pop(OWN_VERBS[name][0], "")).strip()):
            raise InputError(f'{name} needs "{OWN_VERBS[name][0]}".')
        if name in _WORDS:
            self.said[name] = text
            self.met = fields["met"] if isinstance(fields.get("met"), bool) else self.met
            return None, {}
        if name != "ask" and (self.situation.is_delegated or not self.situation.spec.has_turns):
            raise InputError(f"{name} cannot be used here. Use the listed actions.")
        step, linker = Step(id=self.new_id(name), agent="", author="model"), self.linker(fields)
        if name == "ask":
            step.question = linker.link(text)
        elif name == "delegate":
            step.request, step.for_each = linker.link(text), linker.link(fields.get("for_each") or None)
            step.result_schema = _result_schema(fields)
        elif len(text) > _PREFERENCE_CHARS:
            raise InputError(f"a preference has at most {_PREFERENCE_CHARS} characters.")
        else:
            step.remember, step.approve = text, True
        step.literal, step.after = (
            linker.is_literal([step.question, step.request, step.for_each]),
            linker.used,
        )
        return step, fields

    def read_on(self, fields: dict[str, Any]) -> tuple[None, dict[str, Any]]:
        number, start = fields.get("step"), fields.get("from", 0)
        if not (
            isinstance(number, int) and 0 < number <= self.first and isinstance(start, int) and start >= 0
        ):
            raise InputError('read_on takes the "step" of an earlier turn, and a character to read "from".')
        self.reads.append((number, start))
        return None, {}

    def verb(self, name: str, fields: dict[str, Any]) -> Verb:
        """Also takes an agent's id or alias, with the action under `op` or `action`."""
        if name in self.verbs:
            return self.verbs[name]
        holders = [fields, *(fields[key] for key in _INPUTS if isinstance(fields.get(key), dict))]
        ops = [holder[key] for holder in holders for key in ("op", "action") if key in holder]
        for verb in self.verbs.values():
            agent, action = verb.capability.agent, verb.capability.action.name
            for called in filter(None, (agent.id.casefold(), agent.alias.casefold())):
                if name.casefold() == f"{called}.{action.casefold()}":
                    return verb
                if name.casefold() == called and (verb.op is None or action in ops):
                    return verb
        hint = did_you_mean(name, self.verbs)
        known = "" if hint.startswith("Known") else f" Known: {', '.join(list(self.verbs)[:30])}."
        raise InputError(f"there is no action '{name}'. {hint}{known}")

    def linker(self, flow: dict[str, Any]) -> Linker:
        repeats = bool(flow.get("for_each"))
        return Linker(self.find, len(self.steps) + 1, self.situation.request, repeats, self.seen)

    def find(self, name: object, failed: bool = False) -> str:
        """The id of an earlier step, given by number or by name."""
        text = str(name).removeprefix("$")
        numbered = text.isdecimal() and len(text) < 9 and 0 < int(text) <= len(self.steps)
        if not (id := self.names.get(text) or (numbered and self.steps[int(text) - 1].id)):
            raise InputError(
                f"it refers to step {text}, which does not come before it, and a plan can have no cycle. "
                'Write "$$" for a literal dollar sign before a digit.'
            )
        if id in self.dead and not failed:
            raise InputError(f"step {text} did not succeed, so it has no result.")
        return id

    def order(self, step: Step, flow: dict[str, Any]) -> None:
        stated = flow.get("after", flow.get("depends_on"))
        listed = stated if isinstance(stated, list) else [] if stated is None else [stated]
        needs = [id for name in listed if (id := self.find(name, failed=True)) not in self.dead] + step.after
        catalog = self.situation.catalog
        sees = step.compose or (step.agent and catalog.agents[step.agent].aggregate)
        if sees and stated is None and not needs and not flow.get("independent"):
            needs = [each.id for each in self.steps if each.id not in self.dead][-limits.PLAN_STEPS :]
        changes = catalog.risk(step) != "read"
        covered = set(needs).union(*(self.ancestors[id] for id in needs))
        for earlier in [] if flow.get("independent") else reversed(self.steps[self.first :]):
            may_change = earlier.id in self.changing or (earlier.request and not step.request)
            if earlier.id not in covered and (changes or may_change):
                needs.insert(0, earlier.id)  # the last one gives `prev_result`
                covered |= self.ancestors[earlier.id]
        step.after = list(dict.fromkeys(needs))
        if flow.get("replaces") and (replaced := self.find(flow["replaces"], failed=True)) in self.dead:
            step.replaces = replaced
        self.names.setdefault(step.id, step.id)
        self.trace(step)

    def trace(self, step: Step) -> None:
        if self.situation.catalog.risk(step) != "read":
            self.changing.add(step.id)
        self.ancestors[step.id] = set(step.after).union(*(self.ancestors.get(id, ()) for id in step.after))

    def new_id(self, name: str) -> str:
        name = f"{self.situation.delegated[0]}_{name}" if self.situation.delegated else name
        id = f"{''.join(c if c.isalnum() or c == '-' else '_' for c in name)}-{len(self.steps) + 1}"
        while id in self.situation.taken or id in self.ancestors:
            id += "b"
        return id


def is_same(one: Step, other: Step) -> bool:
    return all(
        getattr(one, name) == getattr(other, name)
        for name in (
            "agent",
            "input",
            "for_each",
            "question",
            "compose",
            "request",
            "remember",
            "result_schema",
        )
    )


def _result_schema(fields: dict[str, Any]) -> Schema | None:
    if not (schema := fields.get("schema")):
        return None
    if not isinstance(schema, dict):
        raise InputError('"schema" takes a JSON Schema, as an object.')
    with explained('"schema"'):
        check_result_schema(schema)
    return schema


def _input(verb: Verb, fields: dict[str, Any], own: dict[str, Any]) -> Any:
    """The inputs, whether they stand beside `do` or in an object of their own."""
    if "action" not in own and fields.get("action") == verb.capability.action.name:
        del fields["action"]
    key = next((key for key in _INPUTS if key in fields and (verb.nested or key not in own)), None)
    input = fields[key] if key else fields
    if isinstance(input, str) and not verb.nested and verb.capability.prompt_field:
        input = {verb.capability.prompt_field: input}
    if not isinstance(input, dict):
        return input
    optional = verb.capability.fields.keys() - set(verb.capability.action.inputs.get("required", []))
    input = {name: value for name, value in input.items() if value is not None or name not in optional}
    if "op" not in verb.capability.fields and not verb.nested:
        input.pop("op", None)
    return {"op": verb.op} | input if verb.op else input


def _linked(verb: Verb, input: Any, linker: Linker) -> Any:
    if not isinstance(input, dict):
        return linker.link(input)
    capability = verb.capability
    # An agent that is given the results fits them to its model, which it cannot do with inserted text.
    task = capability.prompt_field if capability.agent.aggregate and capability.agent.uses_model else None
    return {
        name: linker.link(value, name in capability.templates, name == task) for name, value in input.items()
    }
