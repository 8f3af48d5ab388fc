"""When a pipeline runs by itself: a cron expression in a time zone."""

from datetime import UTC, datetime, tzinfo
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from switchboard.common.errors import did_you_mean

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def today(timezone: str = "") -> str:
    """The date in a time zone or, if there is none of that name, on this machine."""
    try:
        zone = ZoneInfo(timezone) if timezone else None
    except (KeyError, ValueError, OSError):
        zone = None
    return datetime.now(zone).date().isoformat()


class Schedule(BaseModel):
    """A cron expression, alone or with a time zone."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    cron: str = Field(description="minute hour day month weekday. With six fields, the first is the second.")
    timezone: str = Field("", description="Such as Asia/Shanghai. By default, the machine's.")

    @model_validator(mode="before")
    @classmethod
    def _accept_text(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"cron": str(value)}

    @field_validator("cron")
    @classmethod
    def _check_cron(cls, cron: str) -> str:
        from cronsim import CronSim, CronSimError

        expression = _NAMED.get(cron.strip().lower(), cron)
        try:
            next(CronSim(expression, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(
                f"'{cron}' is not a usable cron expression: {str(error).lower() or 'it never comes'}. "
                "Write minute, hour, day, month and weekday, as in '0 8 * * MON-FRI'."
            ) from None
        return expression

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key if name else name
        except (KeyError, ValueError, OSError):
            hint = did_you_mean(name, sorted(available_timezones()))
            hint = "Write a name such as Asia/Shanghai or UTC." if hint.startswith("Known") else hint
            raise ValueError(f"unknown time zone '{name}'. {hint}") from None

    @model_validator(mode="after")
    def _check_local_zone(self) -> Self:
        try:
            self._zone()
        except (KeyError, ValueError):
            raise ValueError("this machine's time zone has no name. Set `timezone`, such as UTC.") from None
        return self

    def after(self, moment: float) -> datetime:
        """The first slot later than `moment`, which is in Unix seconds."""
        from cronsim import CronSim

        # cronsim goes by the wall clock, so in the repeated hour it starts with slots that have passed.
        slots = CronSim(self.cron, datetime.fromtimestamp(moment, self._zone()))
        return next(slot for slot in slots if slot.timestamp() > moment)

    def latest(self, moment: float) -> datetime:
        """The last slot that is not later than `moment`."""
        from cronsim import CronSim

        earlier = CronSim(self.cron, datetime.fromtimestamp(int(moment), self._zone()), reverse=True)
        slot = next(slot for slot in earlier if slot.timestamp() <= moment)
        # Going back from the repeated hour passes over the slots of its first round.
        while (following := self.after(slot.timestamp())).timestamp() <= moment:
            slot = following
        return slot

    def _zone(self) -> tzinfo:
        from tzlocal import get_localzone

        return ZoneInfo(self.timezone) if self.timezone else get_localzone()
