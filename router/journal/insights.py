"""Figures over every run, from the journal's one summary row per run."""

from datetime import datetime, time, timedelta
from typing import Any, cast
from zoneinfo import ZoneInfo

from typing_extensions import TypedDict

from switchboard.common.errors import InputError
from switchboard.router.journal.reader import History

_DAYS = 7
_OUTCOMES = {
    "runs": "count(*)",
    "succeeded": "count(*) FILTER (WHERE status = 'succeeded')",
    "failed": "count(*) FILTER (WHERE status = 'failed')",
}
_TOTALS = _OUTCOMES | {
    "tokens": "coalesce(sum(tokens), 0)",
    "mean_seconds": "avg(ended - created)",
    "agent_runs": "count(*) FILTER (WHERE mode = 'agent')",
    "pipeline_runs": "count(*) FILTER (WHERE mode = 'pipeline')",
    "advised": "count(followed)",
    "followed": "count(*) FILTER (WHERE followed)",
}
_AGENTS = {
    "id": "key",
    "steps": "sum(json_extract(value, '$.steps'))",
    "failed": "sum(json_extract(value, '$.failed'))",
    "mean_seconds": "total(json_extract(value, '$.seconds')) / sum(json_extract(value, '$.steps'))",
    "tokens": "sum(json_extract(value, '$.tokens'))",
}


class Outcomes(TypedDict):
    runs: int
    succeeded: int
    failed: int


class Day(Outcomes):
    date: str


class AgentFigures(TypedDict):
    id: str
    steps: int
    failed: int
    mean_seconds: float
    tokens: int


class Insights(Outcomes):
    tokens: int
    mean_seconds: float | None
    agent_runs: int
    pipeline_runs: int
    advised: int  # runs that got a mode recommendation
    followed: int
    days: list[Day]
    agents: list[AgentFigures]


def insights(history: History, timezone: str) -> Insights:
    def select(columns: dict[str, str], source: str, *values: float) -> list[dict[str, Any]]:
        rows = history.query(f"SELECT {', '.join(columns.values())} FROM {source}", *values)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    if not select({"runs": "count(*)"}, "runs"):
        raise InputError("The router has not made its journal yet.", status=503)
    try:
        zone = ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        raise InputError(f"timezone: unknown zone {timezone!r}. Use a name such as Europe/Paris.") from None
    days = []
    for back in reversed(range(_DAYS)):
        start = datetime.combine(datetime.now(zone).date() - timedelta(back), time(), zone)
        span = start.timestamp(), (start + timedelta(1)).timestamp()
        [outcomes] = select(_OUTCOMES, "runs WHERE created >= ? AND created < ?", *span)
        days.append({"date": start.date().isoformat(), **outcomes})
    [totals] = select(_TOTALS, "runs")
    agents = select(_AGENTS, "runs, json_each(runs.agents) GROUP BY key ORDER BY 2 DESC, 1")
    return cast(Insights, {**totals, "days": days, "agents": agents})
