"""The commands that change preferences."""

from switchboard.common.protocol import commands as c
from switchboard.common.secrets.markers import redact
from switchboard.router.journal.preferences import Preferences
from switchboard.router.journal.reader import History
from switchboard.router.plan.catalog import Catalog


def take(
    command: c.Feedback | c.Prefer | c.Forget, preferences: Preferences, catalog: Catalog, history: History
) -> None:
    if isinstance(command, c.Forget):
        return preferences.forget(command.preference)
    agents = _named(command.agent, catalog)
    if isinstance(command, c.Feedback):
        run = history.fold(command.run)
        used = {state.step.agent for state in run.steps.values()}
        with_model = [agent.id for agent in catalog.agents.values() if agent.id in used and agent.uses_model]
        agents = agents or with_model or ["router"]
        if command.rating:
            preferences.rate(run.id, agents, command.rating)
            if not command.text:
                return
    preferences.state(agents, redact(command.text))


def _named(name: str | None, catalog: Catalog) -> list[str]:
    if not name:
        return []
    return [name if name == "router" else catalog.agent(name).id]
