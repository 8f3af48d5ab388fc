"""RSS, Atom and JSON Feed as one list of entries."""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit
from xml.sax import SAXException

from pydantic import BaseModel
from pydantic_core import from_json

from switchboard import StepError
from switchboard.agents.rss.dates import parse_date
from switchboard.agents.rss.first_marks import marked_date, marked_text
from switchboard.agents.shared.fetch import Fetched
from switchboard.config import limits
from switchboard.markup import html_text
from switchboard.text import as_text, clip

_SUMMARY_CHARS = 1000
_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json")
_FEED_END = re.compile(r"</(\w+:)?(channel|feed|rss|RDF)\s*>", re.IGNORECASE)


class Item(BaseModel):
    title: str | None
    link: str
    published: datetime | None
    summary: str
    updated: datetime | None
    id: str
    former: "Item | None" = None  # as version 0.1 read it, for the marks that it stored

    @property
    def identity(self) -> str:
        """What tells it from an entry of its feed with the same link, title and date."""
        return self.id or self.summary

    @property
    def date(self) -> datetime | None:
        return self.published or self.updated

    @property
    def story(self) -> str:
        """What two feeds have in common when both carry the entry."""
        if not self.link:
            return f"{self.title} {self.summary}"
        url = urlsplit(self.link)
        query = sorted(pair for pair in parse_qsl(url.query, True) if not pair[0].startswith("utm_"))
        return f"{url.netloc.lower().removeprefix('www.')}{url.path.rstrip('/')} {query} {url.fragment}"

    def shown(self) -> dict[str, Any]:
        fields = {"title", "link", "published", "summary"}
        if self.date != self.published:
            fields.add("updated")
        return self.model_dump(mode="json", include=fields)


def parse_feed(fetched: Fetched) -> list[Item]:
    if fetched.body.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"[")):
        return _json_feed(fetched)
    parsed = _xml_feed(fetched)
    broken = isinstance(parsed.get("bozo_exception"), SAXException)
    if not parsed.entries and (broken or not parsed.get("version")):
        raise StepError(_not_a_feed(fetched, parsed), retryable=False)
    if broken and not _FEED_END.search(fetched.body.replace(b"\0", b"").decode("latin-1")):
        raise StepError(f"{fetched.url} is a broken feed: it stops before its end.")
    version, language = parsed.get("version", ""), parsed.feed.get("language") or ""
    return [_item(entry, fetched.url, version, language) for entry in parsed.entries]


def _xml_feed(fetched: Fetched) -> Any:
    import feedparser
    from w3lib.encoding import html_to_unicode

    encoding, text = html_to_unicode(fetched.headers.get("content-type"), fetched.body)
    longest = max(map(len, re.findall(r"<!ENTITY\s+\S+\s+\"([^\"]*)", text)), default=0)
    if longest * text.count("&") > limits.FETCH_BYTES:
        raise StepError(
            f"{fetched.url}: its entities expand past the limit of {limits.FETCH_BYTES:,} bytes.",
            retryable=False,
        )
    headers = {"content-type": f"application/xml; charset={encoding}", "content-location": fetched.url}
    # A stream, since feedparser opens bytes as a file name. Markup is dropped later, so it need not clean it.
    stream = io.BytesIO(re.sub(rb"&#(?:x([0-9a-fA-F]{4,12})|([0-9]{5,12}));", _character, fetched.body))
    try:
        return feedparser.parse(
            stream, response_headers=headers, sanitize_html=False, resolve_relative_uris=False
        )
    except Exception as error:  # its lenient parser has no exception of its own
        raise StepError(f"{fetched.url} is a broken feed: {error}", retryable=False) from None


def _character(reference: re.Match[bytes]) -> bytes:
    """Some feeds write an emoji as two surrogates, which would cost the whole feed."""
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    return b"" if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF else reference[0]


def _item(entry: Any, feed: str, version: str, language: str) -> Item:
    own = dict(entry)  # feedparser's own lookup answers for one date with the other
    # RSS 1.0 dates an entry with dc:date, which feedparser files under `updated`.
    stated = own.get("published") or (own.get("updated", "") if version.startswith("rss") else "")
    links = [own.get("link", ""), *(link.get("href", "") for link in own.get("links", []))]

    def read(text: Callable[[str], str], published: datetime | None, updated: datetime | None) -> Item:
        bodies = (_words(body, text) for body in [own.get("summary_detail"), *own.get("content", [])])
        return Item(
            title=_words(own.get("title_detail"), text) or None,
            link=next(filter(None, (_absolute(feed, link) for link in links)), ""),
            summary=clip(next(filter(None, bodies), "") or text(own.get("summary", "")), _SUMMARY_CHARS),
            published=published,
            updated=updated,
            id=own.get("id", ""),
        )

    item = read(html_text, parse_date(stated, language), parse_date(own.get("updated", ""), language))
    item.former = read(
        marked_text,
        marked_date(stated, own.get("published_parsed")),
        marked_date("", own.get("updated_parsed")),
    )
    return item


def _words(detail: Any, text: Callable[[str], str]) -> str:
    if not detail:
        return ""
    return text(detail["value"]) if "html" in detail["type"] else " ".join(detail["value"].split())


def _json_feed(fetched: Fetched) -> list[Item]:
    try:
        items = []
        for entry in from_json(fetched.text())["items"]:
            item = _json_item(entry, fetched.url, html_text, parse_date)
            item.former = _json_item(entry, fetched.url, marked_text, marked_date)
            items.append(item)
        return items
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StepError(
            f"{fetched.url} is not a valid JSON Feed, which has a list of `items`.", retryable=False
        ) from None


def _json_item(
    entry: Any, feed: str, text: Callable[[str], str], date: Callable[[str], datetime | None]
) -> Item:
    plain = as_text(entry.get("summary") or entry.get("content_text"))
    return Item(
        title=" ".join(as_text(entry.get("title")).split()) or None,
        link=_absolute(feed, as_text(entry.get("url") or entry.get("external_url"))),
        summary=clip(plain or text(as_text(entry.get("content_html"))), _SUMMARY_CHARS),
        published=date(as_text(entry.get("date_published"))),
        updated=date(as_text(entry.get("date_modified"))),
        id=as_text(entry.get("id")),
    )


def _not_a_feed(fetched: Fetched, parsed: Any) -> str:
    text = fetched.text()
    if not text.strip():
        return f"{fetched.url} is empty, not a feed."
    if parsed.get("version"):
        return f"{fetched.url} is a broken feed: {parsed.bozo_exception.getMessage()}."
    if "html" not in fetched.media_type and not re.search(r"<(!doctype html|html|body)", text, re.IGNORECASE):
        return f"{fetched.url} is not an RSS, Atom or JSON feed."
    feeds = [link.get("href") for link in parsed.feed.get("links", []) if link.get("type") in _FEED_TYPES]
    hint = f"Its feed is {feeds[0]}" if feeds else "Read it with web_search's `open`."
    return f"{fetched.url} is an HTML page, not a feed. {hint}"


def _absolute(base: str, link: str) -> str:
    with suppress(ValueError):
        if link and urlsplit(url := urljoin(base, link.strip())).scheme in ("http", "https"):
            return url
    return ""
