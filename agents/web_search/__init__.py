"""The web_search agent: searches, opens a page, or browses toward a goal."""

import asyncio
from typing import Annotated

from pydantic import Field

from switchboard import ADVANCED, Agent, Context, StepError
from switchboard.agents.shared.fetch import WebSettings, web_settings
from switchboard.agents.web_search.browse import Trail
from switchboard.agents.web_search.page import Link, Page
from switchboard.agents.web_search.reader import Reader
from switchboard.agents.web_search.search import Hit, find

agent = Agent("web_search", "Searches the web and reads pages.", concurrency=8, uses_previous=False)


@agent.action(
    result="public",
    sends={"words": ["query"], "follows": "read"},
    examples=[{"request": "Search the web for heat pump prices", "input": {"query": "heat pump prices"}}],
)
async def search(
    query: str,
    limit: Annotated[int, Field(ge=1, le=100)] = 5,
    read: Annotated[int, ADVANCED, Field(ge=0, le=10, description="How many top hits to read too.")] = 0,
) -> list[Hit]:
    """Search the web."""
    settings = web_settings()
    hits = await find(query, max(limit, read), settings)
    await asyncio.gather(*(_add_text(hit, settings) for hit in hits[:read]))
    return hits


async def _add_text(hit: Hit, settings: WebSettings) -> None:
    try:
        async with Reader(settings) as reader:
            hit["text"] = (await reader.open(hit["url"])).text
    except StepError as error:
        hit["error"] = str(error)


@agent.action(
    name="open",
    result="public",
    sends={"addresses": ["url"]},
    examples=[
        {"request": "Read the page https://example.com/post", "input": {"url": "https://example.com/post"}}
    ],
)
async def open_page(url: str, links: Annotated[bool, ADVANCED] = True) -> Page:
    """Get the text of one web page or document."""
    async with Reader(web_settings()) as reader:
        page = await reader.open(url)
    return page if links else page.model_copy(update={"links": []})


@agent.action(
    result="public",
    sends={"addresses": ["url"], "goal": "goal", "follows": "max_pages"},
    examples=[
        {
            "request": "Follow the links on https://example.com to find the opening hours",
            "input": {"goal": "the opening hours", "url": "https://example.com"},
        }
    ],
)
async def browse(
    ctx: Context, goal: str, url: str = "", max_pages: Annotated[int, ADVANCED, Field(ge=1, le=50)] = 6
) -> str:
    """Follow a site's links to find a fact."""
    settings = web_settings()
    async with Reader(settings, whole=True) as reader:
        if url:
            start = await reader.open(url)
        else:
            hits = await find(goal, 8, settings)
            text = "\n".join(f"{hit['title']}: {hit['snippet']}" for hit in hits)
            links = [Link(text=hit["title"], url=hit["url"]) for hit in hits]
            start = Page(url="", title="Search results", text=text, links=links)
        return await Trail(goal, reader, ctx).follow(start, max_pages)


def main() -> None:
    agent.serve()
