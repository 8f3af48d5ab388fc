"""The rss agent: reads feeds by URL or by topic, and merges their entries."""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import Field

from switchboard import ADVANCED, Agent, Context, Prompt, StepError
from switchboard.agents.rss.catalogue import PICKS, RssSettings, pick
from switchboard.agents.rss.dates import parse_date
from switchboard.agents.rss.feed import Item, parse_feed
from switchboard.agents.rss.stories import Story, merge
from switchboard.agents.shared.fetch import WebSettings, fetch, web_settings
from switchboard.config import load_config

_AT_ONCE = 8
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_UNDATED = datetime.min.replace(tzinfo=UTC)

agent = Agent("rss", "Reads news feeds: RSS, Atom and JSON Feed.", concurrency=8, uses_previous=False)


@agent.action(
    result="public",
    sends={"addresses": ["url"], "picks": PICKS},
    examples=[
        {
            "request": "What is new in the feed https://example.com/feed.xml?",
            "input": {"url": "https://example.com/feed.xml"},
        },
        {"request": "Get the latest news about robotics", "input": {"topic": "robotics"}},
    ],
)
async def read(
    ctx: Context,
    url: str | Annotated[list[str], Field(max_length=200)] = "",
    topic: Prompt = "",
    limit: Annotated[int, Field(ge=1)] = 20,
    since: Annotated[str, ADVANCED, Field(description="An ISO 8601 date, or an age such as 24h or 7d.")] = "",
    new_only: Annotated[bool, ADVANCED] = False,
) -> list[dict[str, Any]]:
    """Get the latest entries of a feed url, or news on a topic."""
    settings, earliest = load_config().section("rss", RssSettings), _earliest(since)
    feeds = list(dict.fromkeys(url.split() if isinstance(url, str) else url))
    if not feeds and not topic.strip():
        raise StepError("Give a feed's `url`, or a `topic`.", retryable=False)
    if not feeds:
        feeds = await pick(topic, settings.catalogue(), ctx)
        ctx.progress(f"Reading {', '.join(feeds)}\n")
    slots, web = asyncio.Semaphore(_AT_ONCE), web_settings()
    outcomes = await asyncio.gather(*(_read_feed(feed, settings, web, slots) for feed in feeds))
    dead = {feed: error for feed, error in zip(feeds, outcomes, strict=True) if isinstance(error, StepError)}
    if len(dead) == len(feeds):
        causes = dict.fromkeys(map(str, dead.values()))
        raise StepError("\n".join(causes), retryable=any(e.retryable for e in dead.values()))

    alive = {feed: items for feed, items in zip(feeds, outcomes, strict=True) if isinstance(items, list)}
    stories = [story for story in merge(alive) if (story.item.date or earliest) >= earliest]
    if len(feeds) > 1:
        stories.sort(key=_date, reverse=True)
    if new_only:
        unseen = set(await ctx.unseen([key for story in stories for key in story.marks() + story.former]))
        stories = [story for story in stories if story.is_new(unseen)]
    stories = _newest(stories, limit)
    if new_only:
        ctx.mark([key for story in stories for key in story.marks()])
    for error in dead.values():
        ctx.report("issue", str(error)[:1000])
    return [story.item.shown() for story in stories] + [_notice(*pair) for pair in dead.items()]


def _date(story: Story) -> datetime:
    return story.item.date or _UNDATED


def _newest(stories: list[Story], limit: int) -> list[Story]:
    """In the order that they came in. Among equal dates, the newest is at the end where the feed grows."""
    places = list(range(len(stories)))
    dates = [story.item.date for story in stories if story.item.date]
    if dates and dates[0] < dates[-1]:
        places.reverse()
    places.sort(key=lambda place: _date(stories[place]), reverse=True)
    return [stories[place] for place in sorted(places[:limit])]


async def _read_feed(
    feed: str, settings: RssSettings, web: WebSettings, slots: asyncio.Semaphore
) -> list[Item] | StepError:
    try:
        async with slots:
            fetched = (await fetch(settings.address(feed), web)).checked()
            return await asyncio.to_thread(parse_feed, fetched)
    except StepError as error:
        return error


def _notice(feed: str, error: StepError) -> dict[str, Any]:
    """A dead feed in the shape of an entry, so that whatever reads the list also tells of it."""
    title = f"Feed unavailable: {feed}"
    return {"title": title, "link": "", "published": None, "summary": str(error), "error": str(error)}


def _earliest(since: str) -> datetime:
    if age := re.fullmatch(r"(\d{1,4}) ?(m|h|d|w)(?:in(?:ute)?s?|ours?|ays?|eeks?)?", since.strip().lower()):
        return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
    date = parse_date(since) if since else _UNDATED
    if date:
        return date
    raise StepError(
        f"since: '{since}' is neither a date such as 2026-01-31 nor an age such as 24h or 7d.",
        retryable=False,
    )


def main() -> None:
    agent.serve()
