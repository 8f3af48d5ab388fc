"""RSS, Atom and JSON Feed as one list of entries."""

import io
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from html import escape
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit
from xml.sax import SAXException

from pydantic import BaseModel
from pydantic_core import from_json

from agents.fetch import Fetched
from common.errors import StepError
from common.text import as_text, clip

_SUMMARY_CHARS = 1000
_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json")
_BLOCKS = ("p", "div", "br", "li", "tr", "td", "blockquote", "pre", "h1", "h2", "h3", "h4", "h5", "h6")


class Item(BaseModel):
    title: str
    link: str
    summary: str
    published: datetime | None
    updated: datetime | None
    id: str
    feed: str

    @property
    def date(self) -> datetime | None:
        return self.published or self.updated

    @property
    def key(self) -> str:
        """The entry within its feed. It outlasts an edit wherever the feed gives an id."""
        return f"{self.feed} {self.id or f'{self.link} {self.title or self.summary}'}"

    @property
    def story(self) -> str:
        """What two feeds have in common when both carry the entry."""
        if not self.link:
            return f"{self.title} {self.summary}"
        url = urlsplit(self.link)
        query = [pair for pair in parse_qsl(url.query, True) if not pair[0].startswith("utm_")]
        return (
            f"{url.netloc.lower().removeprefix('www.')}{url.path.rstrip('/')} {sorted(query)} {url.fragment}"
        )

    def shown(self) -> dict[str, Any]:
        fields = {"title", "link", "published", "summary"} | (
            {"updated"} if self.date != self.published else set()
        )
        return self.model_dump(mode="json", include=fields)


def parse_feed(fetched: Fetched) -> list[Item]:
    if fetched.body.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"[")):
        return _json_feed(fetched)
    import feedparser

    headers = {"content-type": fetched.headers.get("content-type", ""), "content-location": fetched.url}
    # A stream, since feedparser opens bytes as a file name. Markup is dropped below, so it need not clean it.
    parsed = feedparser.parse(
        io.BytesIO(fetched.body), response_headers=headers, sanitize_html=False, resolve_relative_uris=False
    )
    broken = isinstance(parsed.get("bozo_exception"), SAXException)
    if not parsed.entries and (broken or not parsed.get("version")):
        raise StepError(_not_a_feed(fetched, parsed), retryable=False)
    return [_item(entry, fetched.url) for entry in parsed.entries]


def _item(entry: Any, feed: str) -> Item:
    def words(detail: Any) -> str:
        return (
            _plain(detail["value"] if "html" in detail["type"] else escape(detail["value"])) if detail else ""
        )

    own = dict(entry)  # feedparser's own lookup answers for one date with the other
    published, updated = (
        parse_date(own.get(name, "")) or _from_struct(own.get(f"{name}_parsed"))
        for name in ("published", "updated")
    )
    bodies = [own.get("summary_detail"), *own.get("content", [])]
    enclosures = (link.get("href", "") for link in own.get("links", []))
    return Item(
        title=words(own.get("title_detail")),
        link=_absolute(feed, own.get("link", "")) or _absolute(feed, next(enclosures, "")),
        summary=clip(
            next(filter(None, map(words, bodies)), "") or _plain(own.get("summary", "")), _SUMMARY_CHARS
        ),
        published=published,
        updated=updated,
        id=own.get("id", ""),
        feed=feed,
    )


def _json_feed(fetched: Fetched) -> list[Item]:
    try:
        entries = from_json(fetched.text())["items"]
        return [
            Item(
                title=" ".join(as_text(entry.get("title")).split()),
                link=_absolute(fetched.url, as_text(entry.get("url") or entry.get("external_url"))),
                summary=clip(
                    as_text(entry.get("summary") or entry.get("content_text"))
                    or _plain(as_text(entry.get("content_html"))),
                    _SUMMARY_CHARS,
                ),
                published=parse_date(as_text(entry.get("date_published"))),
                updated=parse_date(as_text(entry.get("date_modified"))),
                id=as_text(entry.get("id")),
                feed=fetched.url,
            )
            for entry in entries
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StepError(
            f"{fetched.url} is not a valid JSON Feed, which has a list of `items`.", retryable=False
        ) from None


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


def parse_date(text: str) -> datetime | None:
    """An ISO 8601 or RFC 822 date, in UTC."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            date = parse(text.strip())
            return date.replace(tzinfo=date.tzinfo or UTC, microsecond=0).astimezone(UTC)
    return None


def _from_struct(date: Any) -> datetime | None:
    with suppress(ValueError, TypeError):
        return datetime(*date[:6]).replace(tzinfo=UTC)
    return None


def _absolute(base: str, link: str) -> str:
    with suppress(ValueError):
        if link and urlsplit(url := urljoin(base, link.strip())).scheme in ("http", "https"):
            return url
    return ""


def _plain(html: str) -> str:
    from lxml import etree

    tree = etree.HTML(f"<div>{html}</div>")
    etree.strip_elements(tree, "script", "style", with_tail=False)
    pieces = []
    for event, element in etree.iterwalk(tree, ("start", "end", "comment")):
        pieces += [" " * (element.tag in _BLOCKS), (element.text if event == "start" else element.tail) or ""]
    return " ".join("".join(pieces).split())
