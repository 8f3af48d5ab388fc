"""The web_search agent."""

from agents.fetch import web_settings
from agents.web_search.page import Page, read_page
from common import Agent

agent = Agent("web_search", "Searches the web and reads pages.", concurrency=8)


@agent.action(name="open")
async def open_page(url: str) -> Page:
    """Read one web page."""
    return await read_page(url, web_settings())


def main() -> None:
    agent.serve()
