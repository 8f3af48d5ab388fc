"""Renders pages in the installed Chromium, which gets no network of its own: `fetch` serves its requests."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from html import escape
from importlib.resources import files
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from switchboard import StepError
from switchboard.agents.shared.fetch import Fetched, WebSettings, fetch
from switchboard.agents.web_search.page import Link, Page, extract
from switchboard.process import child_environment
from switchboard.text import one_line

if TYPE_CHECKING:
    from playwright import async_api as playwright

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "microsoft-edge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
# What Playwright cannot route, such as WebSockets and WebRTC, must not get out either.
_NO_NETWORK = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
]
_CONTROLS = "button, summary, [role=button], [role=tab], [onclick], a[href='#'], a[href^='javascript:']"
_TRANSFER_HEADERS = ("accept-encoding", "content-encoding", "content-length", "transfer-encoding", "host")
_REQUESTS = 300  # per page or click
_QUIET_SECONDS = 0.5
_SETTLE_SECONDS = 8


def find_browser(settings: WebSettings) -> str | None:
    if not find_spec("playwright"):
        return None
    return settings.browser or next(filter(None, map(shutil.which, _PROGRAMS)), None)


@asynccontextmanager
async def open_browser(program: str, settings: WebSettings) -> AsyncIterator["Browser"]:
    from playwright.async_api import async_playwright

    async with async_playwright() as driver:
        async with _explained(f"Cannot start the browser {program}", 60):
            chromium = await driver.chromium.launch(
                executable_path=program,
                args=_NO_NETWORK,
                env={**child_environment()},
                chromium_sandbox=settings.browser_sandbox and os.geteuid() != 0,  # root cannot have it
            )
        try:
            context = await chromium.new_context(service_workers="block", accept_downloads=False)
            browser = Browser(await context.new_page(), settings)
            await context.route("**/*", browser.serve)
            yield browser
        finally:
            await chromium.close()


class Browser:
    def __init__(self, tab: "playwright.Page", settings: WebSettings) -> None:
        self.tab = tab
        self.settings = settings
        self.fetched: dict[str, Fetched] = {}  # documents that are here before the browser asks
        self.requests = self.pending = 0
        self.clicked = False
        self.failure: StepError | None = None
        self.slots = asyncio.Semaphore(8)

    async def render(self, fetched: Fetched, whole: bool) -> Page:
        self.fetched = {_requested(fetched): fetched}
        self.requests, self.clicked, self.failure = 0, False, None
        async with _explained(f"Cannot render {fetched.url}", self.settings.timeout):
            await self.tab.goto(fetched.url, wait_until="domcontentloaded")
            return await self._read(whole)

    async def click(self, link: Link) -> Page:
        self.requests, self.clicked, self.failure = 0, True, None
        async with _explained(f"Cannot click '{link.text}'", self.settings.timeout):
            await self.tab.locator(_CONTROLS).nth(link.control or 0).dispatch_event("click")
            return await self._read(whole=True)

    async def serve(self, route: "playwright.Route") -> None:
        from playwright.async_api import Error

        self.requests += 1
        self.pending += 1
        with suppress(Error):  # the page has moved on
            try:
                await self._answer(route, route.request)
            except StepError as error:
                if route.request.is_navigation_request() and route.request.frame == self.tab.main_frame:
                    self.failure = error
                await route.abort("aborted")
            finally:
                self.pending -= 1

    async def _answer(self, route: "playwright.Route", request: "playwright.Request") -> None:
        navigation = request.is_navigation_request()
        # Many pages load their content with a POST. After the model's click, one could change something.
        changes = request.method not in ("GET", "HEAD") and (self.clicked or navigation)
        if changes or self.requests > _REQUESTS or request.resource_type in ("image", "media", "font"):
            return await route.abort("aborted")
        async with self.slots:
            fetched = self.fetched.pop(request.url, None) or await fetch(
                request.url,
                self.settings,
                request.method,
                headers=_passed_on(await request.all_headers()),
                content=request.post_data_buffer,
            )
        if navigation and fetched.redirected and _requested(fetched) != request.url:
            # The browser would follow a real redirect without asking us.
            self.fetched[_requested(fetched)] = fetched
            refresh = f'<meta http-equiv="refresh" content="0;url={escape(fetched.url)}">'
            return await route.fulfill(content_type="text/html", body=refresh)
        headers = _passed_on(dict(fetched.headers))
        if cookies := fetched.headers.get_list("set-cookie"):
            headers["set-cookie"] = "\n".join(cookies)
        body = fetched.body
        if navigation:  # decoded here, so that it reads the same with and without a browser
            body = fetched.checked().text().encode()
            headers["content-type"] = f"{fetched.media_type or 'text/html'}; charset=utf-8"
        await route.fulfill(status=fetched.status, headers=headers, body=body)

    async def _read(self, whole: bool) -> Page:
        await self._settle()
        if self.failure:
            raise self.failure
        page = await self._extract(whole, visible=False)
        if whole:
            page.text = (await self._extract(whole, visible=True)).text
            labels = await self.tab.locator(_CONTROLS).evaluate_all(
                "all => all.map(e => e.checkVisibility() ? e.innerText || e.ariaLabel || e.value || '' : '')"
            )
            buttons = [(index, one_line(label, 120)) for index, label in enumerate(labels) if label]
            page.links[:0] = [Link(text=text, url=page.url, control=index) for index, text in buttons[:20]]
        return page

    async def _extract(self, whole: bool, visible: bool) -> Page:
        script = files("switchboard.agents.web_search").joinpath("rendered.js").read_text("utf-8")
        return await asyncio.to_thread(extract, self.tab.url, await self.tab.evaluate(script, visible), whole)

    async def _settle(self) -> None:
        """Waits until neither requests nor the text move any more. Some pages never get there."""
        from playwright.async_api import Error

        before: Any = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_SETTLE_SECONDS):
                while True:
                    with suppress(Error):  # between two documents
                        now = (self.requests, await self.tab.evaluate("document.body?.innerText"))
                        if now == before and now[1] and not self.pending:
                            return
                        before = None if self.pending else now
                    await asyncio.sleep(_QUIET_SECONDS)


def _requested(fetched: Fetched) -> str:
    """The URL as a browser asks for it."""
    url = urlsplit(fetched.url)
    return url._replace(path=url.path or "/", fragment="").geturl()


def _passed_on(headers: dict[str, str]) -> dict[str, str]:
    return {
        name: value for name, value in headers.items() if name not in _TRANSFER_HEADERS and name[0] != ":"
    }


@asynccontextmanager
async def _explained(what: str, seconds: float) -> AsyncIterator[None]:
    from playwright.async_api import Error

    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise StepError(f"{what}: it took longer than {seconds:g} s.") from None
    except Error as error:
        sandbox = "sandboxing failed" in error.message
        fix = " Its sandbox cannot run here: see [web] browser_sandbox in docs/web.md." if sandbox else ""
        raise StepError(f"{what}: {error.message.splitlines()[0]}{fix}") from None
