"""The one way that web_search and rss reach the network: public addresses only, bounded in size and time."""

import asyncio
import socket
import zlib
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpx2
from pydantic import Field, field_validator

from switchboard import StepError
from switchboard.config import Settings, limits, load_config
from switchboard.network import Address, AsyncTransport, literal_address, proxy_for, proxy_url

_HEADERS = {"user-agent": "Mozilla/5.0 (compatible; Switchboard/0.1)", "accept-encoding": "gzip"}
_REDIRECTS = 10
_CONNECT_SECONDS = 8
_GZIP_START = b"\x1f\x8b"
_GZIP_MEMBERS = 1000  # one body may be several gzip files in a row
_NAT64 = ip_network("64:ff9b::/96")
_LOOKUP_SECONDS = 3  # behind a proxy, where this machine's resolver may never answer
_FAKE = ip_network("198.18.0.0/15")  # what Clash, Surge and their like answer for every name
_FAKE_V6 = ip_network("fc00::/7")
_LOCAL_ENDINGS = ("localhost", "localdomain", "local", "internal", "intranet", "lan", "home", "corp", "arpa")


class WebSettings(Settings):
    allow_hosts: list[str] = Field(default_factory=list)  # names, addresses or networks
    timeout: float = Field(30, gt=0)  # for one page or feed, redirects included
    proxy: str = Field("", repr=False)
    searxng: str = ""
    region: str = Field("us-en", pattern="^[a-z]+-[a-z]+$")
    browser: str = ""
    browser_sandbox: bool = True

    @field_validator("proxy")
    @classmethod
    def _check_proxy(cls, proxy: str) -> str:
        try:
            return proxy_url(proxy) if proxy else ""
        except httpx2.ProxyError as error:
            raise ValueError(str(error)) from None

    @field_validator("searxng")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if url and not url.startswith(("http://", "https://")):
            raise ValueError("it must start with http:// or https://.")
        return url


def web_settings() -> WebSettings:
    return load_config().section("web", WebSettings)


@dataclass
class Fetched:
    url: str  # after redirects
    status: int
    headers: httpx2.Headers
    body: bytes
    redirected: bool = False

    @property
    def media_type(self) -> str:
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()

    def text(self) -> str:
        """The body, decoded as a browser would."""
        from w3lib.encoding import html_to_unicode

        text = html_to_unicode(self.headers.get("content-type"), self.body)[1]
        media = self.media_type.startswith(("image/", "audio/", "video/")) and "xml" not in self.media_type
        if media or "\0" in text[:1024] or text.startswith("%PDF-"):
            kind = self.media_type or "unknown type"
            raise StepError(f"{self.url} is a binary file ({kind}), not text.", retryable=False)
        return text

    def checked(self) -> "Fetched":
        if 200 <= self.status < 300:
            return self
        reason = "rate limited" if self.status == 429 else httpx2.codes.get_reason_phrase(self.status)
        wait = f" Retry after: {self.headers['retry-after']}." if "retry-after" in self.headers else ""
        raise StepError(
            f"{self.url} answered HTTP {self.status} ({reason or 'unknown status'}).{wait}",
            retryable=self.status in (408, 429) or self.status >= 500,
        )


async def fetch(url: str, settings: WebSettings, method: str = "GET", **request: Any) -> Fetched:
    """Follows redirects, checking each hop. Raises StepError for all but an HTTP status."""
    try:
        target = httpx2.URL(url.strip() if "://" in url else f"https://{url.strip()}")
        async with (
            asyncio.timeout(settings.timeout),
            httpx2.AsyncClient(transport=_Guard(settings), headers=_HEADERS, trust_env=False) as client,
        ):
            hop = client.build_request(method, target, **request)
            # httpx2 would follow redirects itself, but reads their bodies without a limit.
            for count in range(_REDIRECTS + 1):
                response = await client.send(hop, stream=True)
                try:
                    if response.next_request is None:
                        final, body = str(hop.url.copy_with(userinfo=b"")), await _read(response)
                        return Fetched(final, response.status_code, response.headers, body, count > 0)
                    hop = response.next_request
                finally:
                    await response.aclose()
        raise StepError(f"{url} redirects more than {_REDIRECTS} times.", retryable=False)
    except TimeoutError:
        raise StepError(f"{url} took longer than {settings.timeout:g} s ([web] timeout).") from None
    except (httpx2.InvalidURL, ValueError) as error:
        raise StepError(f"'{url}' is not a valid URL: {error}", retryable=False) from None
    except (httpx2.HTTPError, OSError, zlib.error) as error:
        raise StepError(f"Cannot fetch {url}: {str(error) or type(error).__name__}") from None


async def _read(response: httpx2.Response) -> bytes:
    """Inflates here, since httpx2 inflates a whole chunk before its size can be checked."""
    coding = response.headers.get("content-encoding", "").lower()
    packed = "gzip" in coding or "deflate" in coding
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        _check_size(body, response)
    return _inflate(bytes(body), response) if packed else bytes(body)


def _inflate(packed: bytes, response: httpx2.Response) -> bytes:
    body = bytearray()
    for _ in range(_GZIP_MEMBERS):
        if not packed:
            return bytes(body)
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        body += inflater.decompress(packed, limits.FETCH_BYTES + 1 - len(body))
        _check_size(body, response)
        if not inflater.eof:
            raise zlib.error("its compressed body stops before its end.")
        packed = inflater.unused_data if inflater.unused_data.startswith(_GZIP_START) else b""
    raise zlib.error(f"its compressed body has {_GZIP_MEMBERS} parts or more.")


def _check_size(body: bytearray, response: httpx2.Response) -> None:
    if len(body) > limits.FETCH_BYTES:
        kind = response.headers.get("content-type", "unknown type")
        raise StepError(
            f"{response.url} ({kind}) is larger than the limit of {limits.FETCH_BYTES:,} bytes.",
            retryable=False,
        )


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


def is_allowed(host: str, address: Address, allow_hosts: list[str]) -> bool:
    for entry in allow_hosts:
        with suppress(ValueError):
            if address in ip_network(entry, strict=False):
                return True
    return host.lower() in map(str.lower, allow_hosts) or is_public(address)


async def resolve(host: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


class _Guard(AsyncTransport):
    """Without a proxy it connects to the very address that it checked, so a name cannot change its answer."""

    def __init__(self, settings: WebSettings) -> None:
        # Connections are pooled by address, so a kept one could serve a name that it was not verified for.
        super().__init__(httpx2.Limits(max_keepalive_connections=0))
        self.settings = settings

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise StepError(f"'{url}' is not an http or https URL.", retryable=False)
        host = url.raw_host.decode()
        proxy = proxy_for(url, self.settings.proxy)
        if not proxy:
            return await self.send_direct(request, host, await _addresses(host))
        addresses = await _seen_from_here(host)
        if private := [address for address in addresses if not is_public(address)]:
            return await self.send_direct(request, host, private)
        if _is_local_name(host) and host.lower() not in map(str.lower, self.settings.allow_hosts):
            raise _refusal(host, "it is a name on a local network")
        request.extensions = {}
        return await self.send(request, proxy)

    async def send_direct(self, request: httpx2.Request, host: str, found: list[Address]) -> httpx2.Response:
        addresses = [address for address in found if is_allowed(host, address, self.settings.allow_hosts)]
        if not addresses:
            hint = ". If a proxy made it up, set [web] proxy" if found[0] in _FAKE else ""
            raise _refusal(host, f"{found[0]} is not a public address{hint}")
        while True:
            pinned = httpx2.Request(
                request.method,
                request.url.copy_with(host=str(addresses.pop(0))),
                headers=request.headers,
                stream=request.stream,
                extensions={"timeout": {"connect": _CONNECT_SECONDS}, "sni_hostname": host},
            )
            try:
                return await self.send(pinned, proxy="")
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if not addresses:
                    raise


async def _addresses(host: str) -> list[Address]:
    try:
        return await resolve(host)
    except socket.gaierror as error:
        raise StepError(f"Cannot find the host {host}: {error.strerror}.") from None


async def _seen_from_here(host: str) -> list[Address]:
    """The real addresses of a host that a proxy would look up. There may be none that this machine knows."""
    if address := literal_address(host):
        return [address]
    try:
        addresses = await asyncio.wait_for(resolve(host), _LOOKUP_SECONDS)
    except (socket.gaierror, TimeoutError):
        return []
    if any(address in _FAKE for address in addresses):
        return [address for address in addresses if address not in _FAKE and address not in _FAKE_V6]
    return addresses


def _is_local_name(host: str) -> bool:
    rest, _, ending = host.lower().rstrip(".").rpartition(".")
    return literal_address(host) is None and (not rest or ending in _LOCAL_ENDINGS)


def _refusal(host: str, why: str) -> StepError:
    fix = f'To allow it, add "{host}" to [web] allow_hosts in config.toml.'
    return StepError(f"Refused {host}: {why}. {fix}", retryable=False)
