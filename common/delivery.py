"""Sends Markdown to a target named in config.toml. The notify agent and run webhooks share it.

Apprise carries mail and its other services, and splits and converts text. Chat webhooks are posted from
here: Apprise takes an error inside a 200 from DingTalk or WeCom for success, counts their byte limits in
characters, cannot sign for Feishu, and lets text from a feed mention everyone on Discord.
"""

import asyncio
import base64
import hashlib
import hmac
import json
import logging
import re
import time
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from switchboard.common.config.settings import Settings, load_config
from switchboard.common.errors import StepError
from switchboard.common.paths import STATE, project_dir, state_dir
from switchboard.common.secrets.markers import marker, redact
from switchboard.common.text import one_line

if TYPE_CHECKING:
    import httpx2

Kind = Literal["slack", "discord", "feishu", "dingtalk", "wecom", "webhook"]
Outcome = Literal["succeeded", "failed", "cancelled", "waiting"]

_HOSTS: dict[str, Kind] = {
    "hooks.slack.com": "slack",
    "discord.com": "discord",
    "discordapp.com": "discord",
    "open.feishu.cn": "feishu",
    "open.larksuite.com": "feishu",
    "oapi.dingtalk.com": "dingtalk",
    "qyapi.weixin.qq.com": "wecom",
}
_FEISHU_TABLES = 3  # cards with four or more have been refused
_LONGEST = 15_000  # characters of any message
_TABLE_RULE = re.compile(r"^(?=.*\|)[ |:]*-[ |:-]*$", re.MULTILINE)
_BASE64 = r"|(whsec_)?([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}={0,2})?"
_SECONDS = 30
_RATE_LIMIT_WAITS = 3
_PER_MINUTE = {"dingtalk": 20, "wecom": 20}  # past that, DingTalk refuses for ten minutes
_RESUME_SECONDS = 3600  # later, the rest of a text would stand too far from its start

# Services give these codes inside a 200. A rate limit's value is the first pause, in seconds.
_RATE_LIMITS = {
    ("feishu", 11232): 1,
    ("wecom", 45009): 10,
    ("dingtalk", 130101): 10,
    ("dingtalk", 410100): 10,
}
# A bad key, a bot or group that is gone, or a text that is not allowed: trying again cannot help.
_FINAL_STATUSES = (400, 401, 403, 410, 413, 422)
_FINAL_CODES = {
    "feishu": (19001, 19021, 19022, 19024),
    "dingtalk": (300001, 300005, 310000, 400013, 400101, 400102, 400106, 430101, 430102, 430103, 430104),
    "wecom": (93000,),
}

_sent_at: defaultdict[str, deque[float]] = defaultdict(deque)  # by URL


class Gone(StepError):
    """The target answered 410: it wants no more."""


def _fits_request(text: str) -> bool:
    """Feishu and DingTalk limit the whole request to 20 kB, escapes and title included."""
    return len(json.dumps(text, ensure_ascii=False).encode()) <= 15_000


# Whether a text can be one message. Slack and Discord count as JavaScript does.
_FITS: dict[str, Callable[[str], bool]] = {
    "slack": lambda text: len(text.encode("utf-16-le")) <= 4000 * 2,
    "discord": lambda text: len(text.encode("utf-16-le")) <= 2000 * 2,
    "feishu": lambda text: _fits_request(text) and len(_TABLE_RULE.findall(text)) <= _FEISHU_TABLES,
    "dingtalk": _fits_request,
    "wecom": lambda text: len(text.encode()) <= 4096,
}


class Target(Settings):
    url: str = Field(repr=False)
    kind: Kind | None = None  # by default, told from the host
    secret: str = Field("", repr=False)
    on: list[Outcome] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        url = urlsplit(self.url)
        if url.scheme in ("http", "https") and url.hostname:
            self.kind = self.kind or _HOSTS.get(url.hostname, "webhook")
        elif (
            self.kind or "://" not in self.url or url.scheme in (*_FITS, "wecombot", "lark", "http", "https")
        ):
            raise ValueError("url must be the service's https:// webhook address, or a mailtos:// URL.")
        if self.kind == "webhook" and not re.fullmatch(_BASE64, self.secret):
            raise ValueError("secret must be base64, as from `openssl rand -base64 32`.")
        return self


def targets() -> dict[str, Target]:
    return load_config().sections("notify", Target)


async def deliver(name: str, target: Target, title: str, text: str, id: str, event: Any = None) -> int:
    """Returns how many messages it took. `id` stays the same across retries; `event` is a webhook's body."""
    import httpx2

    from switchboard.common.network import async_client

    title, text = one_line(title, 200), redact(text)
    sent, parts = 0, [text]
    bookmark = _bookmark(target, title, text)
    try:
        if target.kind is None:
            await asyncio.to_thread(_send_by_apprise, target.url, title, text)
            return 1
        if target.kind != "webhook":
            parts = await asyncio.to_thread(_parts, target.kind, title, text)
        sent = _take_bookmark(bookmark)
        async with async_client(timeout=_SECONDS) as client:
            for part in parts[sent:]:
                for waits in range(_RATE_LIMIT_WAITS + 1):
                    await _keep_pace(target)
                    request = client.build_request("POST", **_request(target, title, part, id, event))
                    reply = await asyncio.wait_for(client.send(request), _SECONDS)
                    pause = _rate_limit(target, reply)
                    if not pause or waits == _RATE_LIMIT_WAITS:
                        break
                    await asyncio.sleep(_retry_after(reply, pause * 2**waits))
                _check_reply(target, reply)
                sent += 1
        return sent
    except (StepError, httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        cause = _hidden(str(error), target) or f"no answer in {_SECONDS} s"
        done = f" ({sent} of {len(parts)} messages were sent)" if sent else ""
        again = not isinstance(error, StepError) or error.retryable
        failure = Gone if isinstance(error, Gone) else StepError
        raise failure(f"Could not deliver to '{name}'{done}: {cause}", retryable=again) from None
    finally:
        if 0 < sent < len(parts):
            _leave_bookmark(bookmark, sent)


def _bookmark(target: Target, title: str, text: str) -> Path:
    """Holds how many parts of a text went out. It is named by the text, since a retry may be another run."""
    name = hashlib.sha256(ascii((target.url, target.kind, title, text)).encode()).hexdigest()
    return project_dir() / STATE / "half-sent" / name


def _take_bookmark(bookmark: Path) -> int:
    with suppress(OSError, ValueError):
        sent = int(bookmark.read_text()) if _is_recent(bookmark) else 0
        bookmark.unlink()
        return sent
    return 0


def _leave_bookmark(bookmark: Path, sent: int) -> None:
    with suppress(OSError):  # then a retry repeats parts, and loses none
        state_dir()
        bookmark.parent.mkdir(exist_ok=True)
        bookmark.write_text(str(sent))
        for other in bookmark.parent.iterdir():
            if not _is_recent(other):
                other.unlink()


def _is_recent(bookmark: Path) -> bool:
    return time.time() - bookmark.stat().st_mtime < _RESUME_SECONDS


async def _keep_pace(target: Target) -> None:
    """Waits until the service takes another message."""
    if target.kind not in _PER_MINUTE:
        return
    times = _sent_at[target.url]
    while len(times) >= _PER_MINUTE[target.kind]:
        wait = times[0] + 61 - time.monotonic()  # a second to spare, for the way there
        if wait > 0:
            await asyncio.sleep(wait)
        else:
            times.popleft()
    times.append(time.monotonic())


def _hidden(text: str, target: Target) -> str:
    """A service's error may quote the part of the URL that is the key."""
    url = urlsplit(target.url)
    for part in (url.path, url.query, url.password or ""):
        text = text.replace(part, marker("webhook")) if len(part) >= 8 else text
    return redact(text)


def split(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """Pieces that each fit, cut between lines or words and not inside a link."""
    from apprise import NotifyFormat
    from apprise.utils.format import smart_split

    while text:
        size = _room(text[:_LONGEST], fits)
        start = size // 2 if len(text) > size else 0  # or a heading could go out alone
        piece = text[:start] + smart_split(text[start : size * 2], size - start, NotifyFormat.MARKDOWN)[0]
        text = text[len(piece) :]
        if piece.strip():
            yield piece


def _room(text: str, fits: Callable[[str], bool]) -> int:
    """How many characters fit, less the heading of a table that does not."""
    size = bisect(range(1, len(text) + 1), False, key=lambda end: not fits(text[:end]))
    line = text.rfind("\n", 0, size) + 1
    if line and size < len(text) and _TABLE_RULE.match(text, line):
        return text.rfind("\n", 0, line - 1) + 1 or size
    return size


def _parts(kind: Kind, title: str, text: str) -> list[str]:
    """The text in the service's own markup, with mentions disarmed: it may come from a feed or a model."""
    if title and kind != "feishu":
        text = f"**{title}**\n\n{text}"
    if kind == "slack":
        from apprise import NotifyFormat
        from apprise.plugins.slack import NotifySlack

        tokens = {"token_a": "T0", "token_b": "B0", "token_c": "unused"}  # it only converts
        slack = NotifySlack(**tokens)  # type: ignore[no-untyped-call]
        text = slack.dialect_convert(text, NotifyFormat.MARKDOWN)
        text = re.sub(r"<(?!https?://|mailto:)", "&lt;", text)
    elif kind in ("feishu", "wecom"):
        text = re.sub(r"<(?=at\b|@)", "<\u200b", text, flags=re.IGNORECASE)
    if kind == "feishu":  # it refuses a whole card for an image that was not uploaded to it
        text = re.sub(r"!\[([^\[\]\n]*)\]\(", lambda image: f"[{image[1] or 'image'}](", text)
    return list(split(text, _FITS[kind]))


def _request(target: Target, title: str, text: str, id: str, event: Any) -> dict[str, Any]:
    import httpx2

    url, now = httpx2.URL(target.url), int(time.time())
    headers = {"content-type": "application/json; charset=utf-8"}
    body: dict[str, Any]
    match target.kind:
        case "slack":
            body = {"text": text, "unfurl_links": False}
        case "discord":
            url = url.copy_set_param("wait", "true")  # or it reports no error for a message that it drops
            body = {"content": text, "allowed_mentions": {"parse": []}}
        case "feishu":
            header = {"header": {"title": {"tag": "plain_text", "content": title}}} if title else {}
            card = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": text}]}, **header}
            body = {"msg_type": "interactive", "card": card}
            if target.secret:
                body |= {"timestamp": str(now), "sign": _sign(f"{now}\n{target.secret}", "")}
        case "dingtalk":
            body = {"msgtype": "markdown", "markdown": {"title": title or one_line(text, 40), "text": text}}
            if target.secret:
                sign = _sign(target.secret, f"{now * 1000}\n{target.secret}")
                url = url.copy_merge_params({"timestamp": now * 1000, "sign": sign})
        case "wecom":
            body = {"msgtype": "markdown", "markdown": {"content": text}}
        case _:
            stamp = datetime.fromtimestamp(now, UTC).isoformat()
            body = event or {"type": "message", "timestamp": stamp, "data": {"title": title, "text": text}}
            headers |= {"webhook-id": id, "webhook-timestamp": str(now)}
    content = json.dumps(body, ensure_ascii=False)
    if target.kind == "webhook" and target.secret:
        from standardwebhooks import Webhook

        headers["webhook-signature"] = Webhook(target.secret).sign(
            id, datetime.fromtimestamp(now, UTC), content
        )
    return {"url": url, "headers": headers, "content": content.encode()}


def _sign(key: str, message: str) -> str:
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def _body(reply: "httpx2.Response") -> Any:
    with suppress(ValueError):
        return reply.json()
    return None


def _code(target: Target, body: Any) -> Any:
    if not isinstance(body, dict):
        return None
    return body.get("code") or body.get("StatusCode") if target.kind == "feishu" else body.get("errcode")


def _rate_limit(target: Target, reply: "httpx2.Response") -> int:
    """The seconds to pause at first, or 0 if the reply is no rate limit."""
    said = target.kind, _code(target, _body(reply))
    for limit, seconds in _RATE_LIMITS.items():
        if said == limit:
            return seconds
    return 1 if reply.status_code == 429 else 0


def _retry_after(reply: "httpx2.Response", default: float) -> float:
    try:
        return min(_SECONDS, float(reply.headers["retry-after"]))
    except (KeyError, ValueError):
        return default


def _check_reply(target: Target, reply: "httpx2.Response") -> None:
    body, status = _body(reply), reply.status_code
    code = _code(target, body)
    if isinstance(body, dict):
        refused = bool(code or body.get("error")) or body.get("ok") is False or body.get("success") is False
    else:
        # A chat service confirms in its own way. Anything else is some other page, such as a proxy's.
        refused = target.kind != "webhook" and reply.text.strip() not in ("", "ok")
    if refused or not reply.is_success:
        said = one_line(body or reply.text or reply.reason_phrase, 300)
        revoked = status == 404 and target.kind != "webhook"  # a server of one's own may only be restarting
        final = revoked or status in _FINAL_STATUSES or code in _FINAL_CODES.get(target.kind or "", ())
        failure = Gone if status == 410 else StepError
        raise failure(f"HTTP {status} {said}", retryable=not final)


def _send_by_apprise(url: str, title: str, text: str) -> None:
    import apprise
    from markdown_it import MarkdownIt

    # A server's own words are only logged for debugging, along with keys that must stay out of our logs.
    apprise.logger.setLevel(logging.DEBUG)
    apprise.logger.propagate = False
    service = apprise.Apprise.instantiate(url)
    if service is None:
        raise StepError(f"its {urlsplit(url).scheme}:// URL is not one that Apprise accepts.")
    service.overflow_mode = apprise.OverflowMode.SPLIT
    form = apprise.NotifyFormat.MARKDOWN
    if url.startswith("mailto"):  # Apprise would let HTML inside the Markdown through
        text, form = MarkdownIt("js-default", {"breaks": True}).render(text), apprise.NotifyFormat.HTML
        service.overflow_mode = apprise.OverflowMode.UPSTREAM
    with apprise.Apprise(service).notify(
        text, title, body_format=form, timeout=_SECONDS, log_level=logging.DEBUG
    ) as result:
        if not result:
            said = [
                entry.message
                for entry in result.logs()
                if entry.level != "DEBUG"
                or entry.message.startswith(("Socket Exception", "Response Details"))
            ]
            raise StepError(one_line(" ".join(said), 400))
