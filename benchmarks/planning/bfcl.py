"""Cases in the Berkeley Function Calling Leaderboard's format, each function standing in as an agent."""

import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from switchboard.common.errors import InputError, ModelError
from switchboard.common.llm import LLM, find_json
from switchboard.common.llm.schemas import mapped
from switchboard.common.protocol.messages import NodeDescriptor
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.text import one_line, read_text
from switchboard.router.plan.catalog import Catalog
from switchboard.router.planner import Planner
from switchboard.router.planner.actions import OWN_VERBS, verbs_of
from switchboard.router.planner.context import Situation
from switchboard.router.planner.guided import GuidedBriefing
from switchboard.router.planner.prompt import Briefing

Call = tuple[str, Any]

_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_BASELINE = (
    "You can call these functions:\n{functions}\n\nReply with the calls that the request needs, as "
    '{{"steps":[{{"do":NAME, ...its arguments}}]}}. '
    'If no function fits, reply with {{"steps":[{{"do":"decline","reason":...}}]}}.'
)


@dataclass
class Case:
    id: str
    request: str
    functions: list[dict[str, Any]]
    wanted: list[Call]  # each argument with its accepted values


def load(cases: Path, answers: Path | None) -> list[Case]:
    try:
        truth = {row["id"]: row["ground_truth"] for row in _rows(answers)} if answers else None
        return [
            Case(
                row["id"],
                "\n".join(message["content"] for message in row["question"][0]),
                [each | {"parameters": _standard(each["parameters"])} for each in row["function"]],
                [] if truth is None else [pair for call in truth[row["id"]] for pair in call.items()],
            )
            for row in _rows(cases)
        ]
    except (KeyError, TypeError, IndexError) as error:
        files = f"{cases} and {answers}" if answers else cases
        raise InputError(f"{files}: these are not matching BFCL cases; missing or wrong: {error}.") from None


async def measure(llm: LLM, cases: list[Case], baseline: bool) -> dict[str, Any]:
    valid = right = baseline_right = 0
    seconds = 0.0
    for case in cases:
        start = time.monotonic()
        calls, problem = await planned(llm, case)
        seconds += time.monotonic() - start
        good = not problem and matches(calls, case.wanted)
        valid, right = valid + (not problem), right + good
        verdict = "invalid" if problem else "right" if good else "wrong"
        print(f"{case.id}: {verdict} {problem or one_line(calls, 600)}", flush=True)
        if baseline:
            plain = await plainly_asked(llm, case)
            good = plain is not None and matches(plain, case.wanted)
            baseline_right += good
            print(f"{case.id}, baseline: {'right' if good else 'wrong'} {one_line(plain, 600)}", flush=True)
    return {
        "cases": len(cases),
        "valid": valid,
        "right": right,
        "baseline_right": baseline_right if baseline else None,
        "seconds_per_plan": round(seconds / max(1, len(cases)), 1),
    }


async def planned(llm: LLM, case: Case) -> tuple[list[Call], str]:
    """The planner's calls, and why it wrote no valid plan, if so."""
    catalog = _catalog(case)
    steps: list[Step] = []
    try:
        await Planner(llm, Situation(RunSpec(query=case.request), catalog)).plan(steps.append)
    except ModelError as error:
        return [], str(error)
    return [(s.agent, catalog.select(s.agent, s.input).coerce(s.input)) for s in steps if s.agent], ""


async def plainly_asked(llm: LLM, case: Case) -> list[Call] | None:
    """The calls in one reply under the planner's grammar, or None if it cannot be read."""
    verbs = verbs_of(_catalog(case))
    kind = GuidedBriefing if await llm.is_small() else Briefing
    briefing = kind(verbs, "plan", case.request, case.request, "")
    _, schema = briefing.prepare(await llm.context_size())
    system = _BASELINE.format(functions="\n".join(map(json.dumps, case.functions)))
    messages = [{"role": "system", "content": system}, {"role": "user", "content": case.request}]
    try:
        steps = find_json((await llm.chat(messages, schema=schema)).text)["steps"]
        calls = [(step.pop("do"), step) for step in steps]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return [call for call in calls if call[0] not in OWN_VERBS]


def _catalog(case: Case) -> Catalog:
    catalog = Catalog()
    for each in case.functions:
        about = each.get("description", "")
        catalog.add(NodeDescriptor(id=each["name"], description=about, inputs=each["parameters"]))
    return catalog


def matches(calls: list[Call], wanted: list[Call]) -> bool:
    """Whether the calls are the wanted ones, in any order."""
    if len(calls) != len(wanted) or not calls:
        return len(calls) == len(wanted)
    (name, arguments), rest = calls[0], calls[1:]
    return any(
        name == function and _accepts(accepted, arguments) and matches(rest, wanted[:n] + wanted[n + 1 :])
        for n, (function, accepted) in enumerate(wanted)
    )


def _accepts(accepted: dict[str, Any], given: Any) -> bool:
    """Each argument has one of its accepted values; "" among them lets it be left out."""
    if not isinstance(given, dict) or given.keys() - accepted.keys():
        return False
    options = {name: values if isinstance(values, list) else [values] for name, values in accepted.items()}
    return all(
        any(_equal(value, given[name]) for value in values) if name in given else "" in values
        for name, values in options.items()
    )


def _equal(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict):
        return _accepts(wanted, given)
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_equal, wanted, given))
    if isinstance(wanted, str) and isinstance(given, str):
        return _loose(wanted) == _loose(given)
    return bool(wanted == given) and isinstance(wanted, bool) == isinstance(given, bool)


def _loose(text: str) -> str:
    """The leaderboard compares text without case, spaces or light punctuation."""
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')


def _standard(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    kind = schema.get("type", "any")
    rest = {key: value for key, value in schema.items() if key not in ("type", "optional")}
    return mapped(rest if kind == "any" else {"type": _TYPES.get(kind, kind)} | rest, _standard)


def _rows(path: Path) -> list[Any]:
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except ValueError as error:
            raise InputError(f"{path}:{number}: this line is not JSON: {error}") from None
    return rows
