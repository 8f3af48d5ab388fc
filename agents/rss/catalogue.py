"""Feeds by topic: the catalogue, and the model's pick from it."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from switchboard import Context, StepError
from switchboard.config import Settings
from switchboard.llm import Prompts

PICKS = 4
_HERE = Path(__file__).parent
_prompt = Prompts(_HERE / "prompts")


class Source(Settings):
    url: str
    about: str = ""

    @model_validator(mode="before")
    @classmethod
    def _accept_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value


class RssSettings(Settings):
    rsshub: str = ""  # the public instance is for trying it out, and blocks readers
    rsshub_key: str = Field("", repr=False)
    feeds: dict[str, Source] = Field(default_factory=dict)

    def catalogue(self) -> dict[str, Source]:
        return self.feeds or RssSettings(**tomllib.loads((_HERE / "catalogue.toml").read_text("utf-8"))).feeds

    def address(self, feed: str) -> str:
        """The URL for a catalogue name, an RSSHub route or a URL."""
        import httpx2

        if source := self.catalogue().get(feed):
            feed = source.url
        if not feed.startswith(("/", "rsshub://")):
            return feed
        if not self.rsshub:
            raise StepError(
                f"'{feed}' is an RSSHub route. Set [rss] rsshub in config.toml to your RSSHub's URL.",
                retryable=False,
            )
        url = httpx2.URL(f"{self.rsshub.rstrip('/')}/{feed.removeprefix('rsshub://').lstrip('/')}")
        return str(url.copy_set_param("key", self.rsshub_key) if self.rsshub_key else url)


async def pick(topic: str, catalogue: dict[str, Source], ctx: Context) -> list[str]:
    if named := [name for name in catalogue if name.casefold() == topic.strip().casefold()]:
        return named
    # The subject comes first in a label, where a small model's own next words would lead it.
    labels = {
        f"{source.about} ({name})" if source.about else name: name for name, source in catalogue.items()
    }
    messages = _prompt.messages("pick", feeds="\n".join(labels), topic=topic, most=PICKS)
    names = {"type": "array", "items": {"enum": list(labels)}, "maxItems": PICKS}
    fields = {"topic": {"type": "string", "maxLength": 60}, "feeds": names}
    schema = {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    picked = (await ctx.llm.json(messages, schema))["feeds"]
    if not picked:
        raise StepError(
            f"No feed in the catalogue covers '{topic}'. Give a `url`, or list [rss.feeds] in config.toml.",
            retryable=False,
        )
    return [labels[label] for label in dict.fromkeys(picked)]
