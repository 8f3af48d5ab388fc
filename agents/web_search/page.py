"""A page's title, article and links."""

import asyncio
from contextlib import suppress
from typing import Any
from urllib.parse import urldefrag, urljoin

from pydantic import BaseModel

from agents.fetch import Fetched, WebSettings, fetch

_LINKS = 300


class Link(BaseModel):
    text: str
    url: str


class Page(BaseModel):
    url: str
    title: str = ""
    text: str = ""
    links: list[Link] = []


async def read_page(url: str, settings: WebSettings) -> Page:
    fetched = (await fetch(url, settings)).checked()
    return await asyncio.to_thread(extract, fetched.url, fetched.text())


def extract(url: str, html: str) -> Page:
    import trafilatura

    tree = trafilatura.load_html(html)
    return Page(url=url, title=tree.findtext(".//title") or "", text=trafilatura.extract(tree) or "")
