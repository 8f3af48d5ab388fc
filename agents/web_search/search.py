"""Search through a configured SearXNG, or else through ddgs, which needs no key."""

import asyncio
from typing import Any

import httpx2
from pydantic import BaseModel, Field, ValidationError

from switchboard import StepError
from switchboard.agents.shared.fetch import WebSettings, fetch
from switchboard.network import proxy_for
from switchboard.text import clip, one_line

_PAGES = 5
_SNIPPET_CHARS = 600
_ENGINE = "https://duckduckgo.com"  # stands for all that ddgs asks, since it takes one proxy

Hit = dict[str, Any]


class _Result(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Results(BaseModel):
    results: list[_Result]
    unresponsive_engines: list[list[Any]] = Field(default_factory=list)


async def find(query: str, limit: int, settings: WebSettings) -> list[Hit]:
    if not query.strip():
        raise StepError("The query is empty.", retryable=False)
    if settings.searxng:
        return await _searxng(query, limit, settings)
    return await asyncio.to_thread(_ddgs, query, limit, settings)


def _ddgs(query: str, limit: int, settings: WebSettings) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        # Its client leaves names to a SOCKS proxy only under this scheme.
        proxy = proxy_for(_ENGINE, settings.proxy).replace("socks5://", "socks5h://")
        found = DDGS(proxy or None, timeout=10).text(query, region=settings.region, max_results=limit)
    except httpx2.ProxyError as error:
        raise StepError(str(error), retryable=False) from None
    except DDGSException as error:
        # ddgs takes any refusal for an empty page, so the two cannot be told apart here.
        raise StepError(
            f"The search for '{one_line(query)}' gave no results ({one_line(str(error))}). "
            "It is rate limited or offline, or nothing matches. "
            "Try again later, or set [web] searxng in config.toml."
        ) from None
    return [_hit(hit["title"], hit["href"], hit["body"]) for hit in found]


async def _searxng(query: str, limit: int, settings: WebSettings) -> list[Hit]:
    url = settings.searxng.rstrip("/").removesuffix("/search") + "/search"
    # The user named this host, and it is most often their own machine.
    own = settings.model_copy(update={"allow_hosts": [*settings.allow_hosts, httpx2.URL(url).host]})
    hits: dict[str, Hit] = {}
    for page in range(1, _PAGES + 1):
        before = len(hits)
        try:
            reply = await _searxng_page(url, own, q=query, format="json", pageno=page)
        except StepError:
            if hits:
                break
            raise
        for each in reply.results:
            if each.url:
                hits.setdefault(each.url, _hit(each.title or "", each.url, each.content or ""))
        if len(hits) >= limit or len(hits) == before:
            break
    if not hits and reply.unresponsive_engines:
        causes = "; ".join(": ".join(map(str, engine)) for engine in reply.unresponsive_engines)
        raise StepError(f"SearXNG's engines are rate limited or down ({causes}).")
    return list(hits.values())[:limit]


async def _searxng_page(url: str, settings: WebSettings, **params: Any) -> _Results:
    fetched = await fetch(url, settings, params=params)
    if fetched.status == 403:
        raise StepError(
            "SearXNG answered HTTP 403. Add json to search.formats in its settings.yml.", retryable=False
        )
    try:
        return _Results.model_validate_json(fetched.checked().body)
    except ValidationError:
        raise StepError(f"{url} did not answer with SearXNG's JSON.", retryable=False) from None


def _hit(title: str, url: str, snippet: str) -> Hit:
    return {"title": title, "url": url, "snippet": clip(snippet, _SNIPPET_CHARS)}
