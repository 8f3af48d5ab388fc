"""`[router]` in config.toml."""

from pydantic import Field

from switchboard.common.config.settings import Settings
from switchboard.router.planner.planner import BriefingKind


class RouterSettings(Settings):
    step_timeout: float = Field(300, gt=0)  # for a step that states none, of an agent that states none
    briefing: BriefingKind = "auto"
