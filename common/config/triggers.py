"""A pipeline's `on`: the events that start it."""

import re
from typing import Self

from pydantic import ConfigDict, Field, model_validator

from switchboard.common.config.settings import VARIABLE, Settings, load_config
from switchboard.common.errors import InputError

EVENT = "event"  # the parameter that holds a payload. It comes from outside, so it is never a person's choice


class Webhook(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    secret: str = Field(repr=False, description="Best written as ${NAME}, with NAME in .env.")

    def learn_secret(self) -> str:
        """Its value, which this process hides from now on."""
        if re.search(r"\$|\{\{|\A%.*%\Z", VARIABLE.sub(lambda match: match[1], self.secret)):
            raise InputError(
                "on.webhook.secret looks like a variable, but only ${NAME} is one. "
                "Write that, and put the secret itself in .env."
            )
        secret: str = load_config().expand(self.secret, ("on", "webhook", "secret"))
        if not secret.strip():
            raise InputError("on.webhook.secret is empty. `openssl rand -hex 24` makes one.")
        return secret


class On(Settings):
    webhook: Webhook | None = Field(None, description="`POST /hooks/NAME` starts a run.")
    files: str | None = Field(
        None, min_length=1, description="A glob. Each new or changed file starts a run."
    )

    @model_validator(mode="after")
    def _names_an_event(self) -> Self:
        if self.webhook is None and self.files is None:
            raise ValueError("give `webhook`, with its `secret`, or `files`, with a glob.")
        return self
