"""A JSON endpoint that answers at once, is polled, or calls back."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, urljoin

from pydantic import Field, model_validator

from switchboard import Context, Prompt, StepError
from switchboard.agents.yaml.callbacks import Callbacks, CallbackSettings
from switchboard.agents.yaml.placeholders import PLACEHOLDER, check_names, fill, pick
from switchboard.agents.yaml.remote import Headers, Remote, Url, origin
from switchboard.common.config.agent_file import AgentFile, Section
from switchboard.common.protocol.messages import ADVANCED
from switchboard.common.sdk.driver import Driver, Result
from switchboard.common.text import as_text, one_line

_POLL_FAILURES = 5


class PollSettings(Section):
    url: str
    every: float = Field(2, gt=0)


class HttpSettings(Section):
    url: Url = Field(min_length=1)
    method: Literal["POST", "PUT", "PATCH", "GET"] = "POST"
    headers: Headers = Field(default_factory=dict)
    body: Any = None
    health: str = ""
    poll: PollSettings | None = None
    callback: CallbackSettings | None = None
    # Where things are in a reply, and what its status can be.
    result: str | None = None
    status: str = "status"
    error: str = "error"
    progress: str = "progress"
    done: list[str] = Field(["done", "completed", "succeeded", "success"])
    failed: list[str] = Field(["failed", "error", "cancelled", "canceled"])

    @model_validator(mode="after")
    def _waits_one_way(self) -> Self:
        if self.poll and self.callback:
            raise ValueError("choose `poll` or `callback`.")
        if "{{" in origin(self.url):
            raise ValueError("a placeholder cannot choose the host of `url`.")
        return self


class Http(Driver):
    reads = ()

    def __init__(self, file: AgentFile) -> None:
        super().__init__(file)
        self.config = config = self.settings(HttpSettings)
        names = ["task", "data", "run", "step", "previous", *(["callback"] if config.callback else [])]
        check_names(config.url, names, ("driver_config", "url"))
        check_names(config.body, names, ("driver_config", "body"))
        check_names(config.poll and config.poll.url, [*names, "reply"], ("driver_config", "poll", "url"))
        self.remote = Remote(config.url, config.headers)
        self.callbacks = Callbacks(config.callback) if config.callback else None

    async def health(self) -> None:
        if self.callbacks:
            self.callbacks.listen()
        if self.config.health:
            await self.remote.probe("GET", self.address(self.config.health, {}))
        else:  # any answer shows that the server is there, and OPTIONS starts no work
            await self.remote.probe("OPTIONS", self.remote.name, check=False)

    async def close(self) -> None:
        await self.remote.client.aclose()
        if self.callbacks:
            await self.callbacks.close()

    async def execute(self, task: Prompt, ctx: Context, data: Annotated[Any, ADVANCED] = None) -> Result:
        values = {
            "task": task,
            "data": data,
            "run": ctx.run_id,
            "step": ctx.step_id,
            "previous": ctx.prev_result,
        }
        if self.callbacks:
            with self.callbacks.expecting() as (callback, updates):
                self.refuse_failure(await self.submit(values | {"callback": callback}))
                return await self.follow(updates, ctx)
        self.refuse_failure(reply := await self.submit(values))
        if self.config.poll:
            return await self.follow(self.polls(self.config.poll, values | {"reply": reply}), ctx)
        return self.outcome(reply)

    async def submit(self, values: dict[str, Any]) -> Any:
        config = self.config
        plain = {name: value for name, value in values.items() if value is not None and name != "previous"}
        body = plain if config.body is None else fill(config.body, values)
        url = self.address(config.url, values)
        return await self.remote.request(config.method, url, json=None if config.method == "GET" else body)

    def address(self, template: str, values: dict[str, Any]) -> str:
        """The headers hold keys, so no reply can send them to another server."""
        for placeholder in PLACEHOLDER.finditer(template.partition("?")[0]):
            if not as_text(fill(placeholder[0], values)):  # /jobs/ID would become all of /jobs/
                raise StepError(f"{placeholder[0]} is empty, and the URL's path needs it.", retryable=False)
        url = urljoin(self.config.url, as_text(fill(template, values, _segment)))
        if origin(url) != self.remote.name:
            raise StepError(f"{origin(url)} is not the agent's server, {self.remote.name}.", retryable=False)
        return url

    async def polls(self, poll: PollSettings, values: dict[str, Any]) -> AsyncIterator[Any]:
        url, failures = self.address(poll.url, values), 0
        while True:
            try:
                reply, failures = await self.remote.request("GET", url), 0
            except StepError as error:
                failures += 1
                if failures == _POLL_FAILURES or not error.retryable:
                    raise
            else:
                pick(reply, self.config.status)  # without a status, polling would never end
                yield reply
            await asyncio.sleep(poll.every)

    async def follow(self, updates: AsyncIterator[Any], ctx: Context) -> Result:
        last = ""
        while True:
            self.refuse_failure(update := await anext(updates))
            if self.has_status(update, self.config.done):
                return self.outcome(update)
            if (news := _field(update, self.config.progress) or _field(update, self.config.status)) != last:
                ctx.progress(f"{(last := news)}\n")

    def has_status(self, reply: Any, statuses: list[str]) -> bool:
        return _field(reply, self.config.status).casefold() in map(str.casefold, statuses)

    def refuse_failure(self, reply: Any) -> None:
        if self.has_status(reply, self.config.failed):
            cause = _field(reply, self.config.error) or reply
            raise StepError(f"{self.remote.name} reports a failure: {one_line(cause, 1000)}", reply)

    def outcome(self, reply: Any) -> Result:
        if self.config.result is None and isinstance(reply, dict):
            return Result(reply.get("result", reply))
        return Result(pick(reply, self.config.result or ""))


def _segment(text: str) -> str:
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


def _field(reply: Any, path: str) -> str:
    try:
        return as_text(pick(reply, path))
    except StepError:
        return ""
