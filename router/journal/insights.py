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
    "success_rate": "avg(status = 'succeeded') FILTER (WHERE status IN ('succeeded', 'failed'))",
    "mean_seconds": "avg(seconds)",
    "agent_runs": "count(*) FILTER (WHERE mode = 'agent')",
    "pipeline_runs": "count(*) FILTER (WHERE mode = 'pipeline')",
    "advised": "count(followed)",
    "followed": "count(*) FILTER (WHERE followed)",
    "followed_rate": "avg(followed)",
}
# A preview is no run, but its model calls are paid for.
_RUNS = "runs WHERE NOT preview"
_CALLS = "runs, json_each(runs.models)"
_SPENT = {
    "tokens": "coalesce(sum(json_extract(value, '$.tokens')), 0)",
    "cost": "total(json_extract(value, '$.cost'))",
    "partly_unpriced": "total(json_extract(value, '$.unpriced')) > 0",
}
_ON_DAY = "created >= ? AND created < ?"
_COSTLIEST = "GROUP BY 1 ORDER BY 3 DESC, 2 DESC, 1"
_REQUEST = "(SELECT json_extract(row, '$.input') FROM events WHERE run = number AND seq = 1)"
# Requests in words have no name in common, so they share the empty one.
_PIPELINE = f"CASE WHEN {_REQUEST} != '' THEN '' ELSE title END"
_AGENTS = {
    "id": "key",
    "steps": "sum(json_extract(value, '$.steps'))",
    "failed": "sum(json_extract(value, '$.failed'))",
    "success_rate": "1 - total(json_extract(value, '$.failed')) / sum(json_extract(value, '$.steps'))",
    "mean_seconds": "total(json_extract(value, '$.seconds')) / sum(json_extract(value, '$.steps'))",
    "tokens": "sum(json_extract(value, '$.tokens'))",
}


class Outcomes(TypedDict):
    runs: int
    succeeded: int
    failed: int


class Spent(TypedDict):
    tokens: int
    cost: float  # in US dollars, of the calls whose price is known
    partly_unpriced: bool


class Spender(Spent):
    name: str


class Day(Outcomes, Spent):
    """Of the runs that began on it."""

    date: str


class AgentFigures(TypedDict):
    id: str
    steps: int
    failed: int
    success_rate: float
    mean_seconds: float
    tokens: int


class Insights(Outcomes, Spent):
    success_rate: float | None  # of the runs that succeeded or failed
    mean_seconds: float | None  # spent running
    agent_runs: int
    pipeline_runs: int
    advised: int  # runs that got a mode recommendation
    followed: int
    followed_rate: float | None
    days: list[Day]
    agents: list[AgentFigures]
    models: list[Spender]
    pipelines: list[Spender]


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
        [outcomes] = select(_OUTCOMES, f"{_RUNS} AND {_ON_DAY}", *span)
        [spent] = select(_SPENT, f"{_CALLS} WHERE {_ON_DAY}", *span)
        days.append({"date": start.date().isoformat(), **outcomes, **spent})
    [totals] = select(_TOTALS, _RUNS)
    [spent] = select(_SPENT, _CALLS)
    models = select({"name": "key"} | _SPENT, f"{_CALLS} {_COSTLIEST}")
    pipelines = select({"name": _PIPELINE} | _SPENT, f"{_CALLS} {_COSTLIEST}")
    agents = select(_AGENTS, "runs, json_each(runs.agents) GROUP BY key ORDER BY 2 DESC, 1")
    return cast(
        Insights,
        {**totals, **spent, "days": days, "agents": agents, "models": models, "pipelines": pipelines},
    )
