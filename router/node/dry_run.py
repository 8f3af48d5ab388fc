"""Says what a run would do. It walks a run that is never journaled, in which no step starts."""

import asyncio
import os
from graphlib import TopologicalSorter
from typing import Any, Literal

from switchboard.common.errors import InputError
from switchboard.common.protocol import events as e
from switchboard.common.protocol.messages import Report
from switchboard.common.protocol.plan import RunSpec, Step
from switchboard.common.protocol.views import Forecast
from switchboard.router.node.checks import Checks, Inquiry
from switchboard.router.node.file_search import matching_files
from switchboard.router.plan.templates import references
from switchboard.router.run import children, freshness, inputs, sub_pipelines, wholeness
from switchboard.router.run.endings import End
from switchboard.router.run.file_uses import FileUses
from switchboard.router.run.ports import Ports, Verdict
from switchboard.router.run.scope import Scope
from switchboard.router.run.state import Run
from switchboard.router.run.step_state import StepState
from switchboard.router.run.upstream import Upstream

Outcome = Literal["run", "cached", "skip", "maybe"]


class DryRun:
    def __init__(self, id: str, ports: Ports, checks: Checks, salt: str) -> None:
        self._run = Run(id)
        self._ports = ports
        self._checks = checks
        self._unknown: set[StepState] = set()  # what these would give, only running them tells
        self._upstream = Upstream(self._run, salt, self._unknown)
        self._said: dict[StepState, tuple[Outcome, str]] = {}

    async def forecast(self, spec: RunSpec, steps: list[Step]) -> list[Forecast]:
        self._fold(e.Accepted(spec))
        self._fold(e.Planned(steps))
        self._uses = FileUses(self._run, self._ports.workspace(self._run), os.path.isdir)
        await self._visit_all(self._run.plan)
        return [line for state in self._run.plan for line in self._lines(state)]

    def _lines(self, state: StepState) -> list[Forecast]:
        outcome, why = self._said[state]
        own = Forecast(id=state.step.id, item=state.item and state.item[1], outcome=outcome, why=why)
        return [own, *(line for child in state.children for line in self._lines(child))]

    async def _visit_all(self, states: list[StepState]) -> None:
        order = TopologicalSorter({state.step.id: state.step.after for state in states})
        for name in order.static_order():
            state = self._run.steps[name]
            try:
                await self._visit(state)
            except InputError as error:
                self._leave_open(state, "maybe", str(error))

    async def _visit(self, state: StepState) -> None:
        step = state.step
        if name := self._unknown_in(state, [step.when, step.for_each]):
            self._leave_open(state, "maybe", f"that depends on the result of {name}")
        elif step.when is not None and not wholeness.holds(step.when, Scope(self._run, state)):
            self._said[state] = ("skip", f"`when` is false: {step.when}")
            self._fold(e.Skipped(step.id, cause="when"))
        elif step.for_each is None and step.pipeline is not None:
            await self._enter(state)
        elif step.for_each is None:
            await self._judge([state])
        else:
            self._fold(children.expansion(self._run, state, await self._items(state)))
            if step.pipeline is None:
                await self._judge(state.children)
            else:
                await self._visit_all(state.children)
            self._sum_up(state, "items")
            self._fold(e.Completed(step.id, collected=True))

    async def _enter(self, caller: StepState) -> None:
        if name := self._unknown_in(caller, None if caller.step.literal else caller.step.params):
            return self._leave_open(caller, "maybe", f"that depends on the result of {name}")
        for event in sub_pipelines.enter(self._run, caller, self._ports.catalog):
            self._fold(event)
        await self._visit_all(caller.children)
        self._sum_up(caller, "steps")
        [ending] = sub_pipelines.go_on(self._run, caller)
        self._fold(e.Completed(caller.step.id, ending.result if isinstance(ending, End) else None))

    async def _items(self, state: StepState) -> list[Any]:
        items = inputs.items_of(self._run, state)
        if not isinstance(items, str):
            return items
        workspace, confined = self._ports.workspace(self._run), state.step.author == "model"
        return await asyncio.to_thread(matching_files, items, workspace, confined)

    async def _judge(self, states: list[StepState]) -> None:
        """One step, or the items of one."""
        checkable = []
        for state in states:
            step = state.step
            texts = [] if step.literal else [step.input, step.prompt]
            if not step.is_incremental:
                self._leave_open(state, "run", "")
            elif self._run.spec.force:
                self._leave_open(state, "run", "the run is forced")
            elif step.compose is not None:
                self._leave_open(state, "maybe", "that depends on the input that the model composes")
            elif name := self._unknown_in(state, [*texts, step.model, step.sources, step.outputs]):
                self._leave_open(state, "maybe", f"that depends on the result of {name}")
            else:
                checkable.append(state)
                self._uses.note(state)
        await self._checks.judge(Inquiry(self._run, checkable, self._ports, self._upstream, self._take))

    def _take(self, state: StepState, verdict: Verdict) -> None:
        if clash := self._uses.clash(state, is_cached=not verdict.why):
            return self._leave_open(state, "run", f"it will fail: {clash}")
        if verdict.why:
            return self._leave_open(state, "run", verdict.why)
        why = ""
        if not verdict.is_certain:
            earlier = (each for own in state.lineage() for each in Scope(self._run, own).ancestors())
            first = [each for each in earlier if each in self._unknown]
            if remade := [each for each in first if each.step.is_incremental or each.step.pipeline]:
                return self._leave_open(state, "maybe", f"that depends on what {remade[-1].step.id} makes")
            why = f"unless {first[-1].step.id if first else 'an earlier step'} goes otherwise than last time"
        self._said[state] = ("cached", why)
        self._fold(e.Completed(state.step.id, verdict.result, report=verdict.report, input=verdict.input))

    def _sum_up(self, parent: StepState, noun: str) -> None:
        said = [self._said[child] for child in parent.children]
        outcomes = [outcome for outcome, _ in said]
        if not self._unknown.isdisjoint(parent.children):
            self._unknown.add(parent)
        outcome: Outcome = "run" if "run" in outcomes else "maybe" if "maybe" in outcomes else "cached"
        if not said:
            self._said[parent] = ("skip", f"it has no {noun}")
        elif outcome == "cached":
            self._said[parent] = (outcome, said[0][1])
        elif parent.step.is_incremental or any(why for _, why in said) or "cached" in outcomes:
            self._said[parent] = (outcome, f"{outcomes.count(outcome):,} of {len(said):,} {noun}")
        else:
            self._said[parent] = (outcome, "")

    def _leave_open(self, state: StepState, outcome: Outcome, why: str) -> None:
        """Its outputs are still named, so that a later item can tell whether it reads one of them."""
        self._unknown.add(state)
        self._said[state] = (outcome, why)
        try:
            outputs = freshness.patterns(self._run, state, "outputs")
        except InputError:
            outputs = []
        self._fold(e.Completed(state.step.id, report=Report(made=dict.fromkeys(outputs, ""))))

    def _unknown_in(self, state: StepState, value: Any) -> str:
        scope = Scope(self._run, state)
        named = (scope.source(each) for each, _ in references(value) if each.kind == "step")
        return next((each.step.id for each in named if each in self._unknown or not each.clears), "")

    def _fold(self, event: e.Event) -> None:
        self._run.fold(event, self._run.seq + 1, self._ports.now())
