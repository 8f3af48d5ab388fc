"""Reads pages for one step. A browser starts only when a page needs one, and ends with the step."""

import asyncio
from contextlib import AsyncExitStack

from switchboard import InputError, StepError
from switchboard.agents.shared.fetch import Fetched, WebSettings, fetch
from switchboard.agents.web_search.browser import Browser, find_browser, open_browser
from switchboard.agents.web_search.page import Link, Page, read
from switchboard.documents import HEAD_BYTES, DocumentReader, is_document

_SHELL_CHARS = 200  # a scripted page that says less has its content still to come
_browsers = asyncio.Semaphore(2)  # each takes a few hundred megabytes


class Reader(AsyncExitStack):
    def __init__(self, settings: WebSettings, whole: bool = False) -> None:
        super().__init__()
        self.settings = settings
        self.whole = whole
        self.browser: Browser | None = None

    async def open(self, url: str) -> Page:
        fetched = (await fetch(url, self.settings)).checked()
        if is_document(fetched.body[:HEAD_BYTES]):
            return await _read_document(fetched)
        page = await asyncio.to_thread(read, fetched, self.whole)
        program = find_browser(self.settings) if page.scripted else None
        if program and (self.whole or len(page.text) < _SHELL_CHARS):
            if self.browser is None:
                await self.enter_async_context(_browsers)
                self.browser = await self.enter_async_context(open_browser(program, self.settings))
            page = await self.browser.render(fetched, self.whole)
        if page.text.strip() or (self.whole and page.links):
            return page
        if page.scripted and not program:
            raise StepError(
                f"{url} shows nothing without JavaScript. Install Chromium and dora-switchboard[browser].",
                retryable=False,
            )
        raise StepError(f"{url} has no text.", retryable=False)

    async def follow(self, link: Link) -> Page:
        if link.control is not None and self.browser:
            return await self.browser.click(link)
        return await self.open(link.url)


async def _read_document(fetched: Fetched) -> Page:
    try:
        with DocumentReader() as documents:
            document = await asyncio.to_thread(documents.parse, fetched.body)
    except InputError as error:
        raise StepError(f"{fetched.url}: {error}", retryable=False) from None
    return Page(url=fetched.url, text=document.text())
