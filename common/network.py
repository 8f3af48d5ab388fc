"""The one way to reach the network: through the user's proxy, trusting the system's certificates.

The proxy is chosen for each request, so that a redirect is routed like a first request. Every failure is an
`httpx2.TransportError`. Importing this loads httpx2, so import it on first use where start-up time counts.
"""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx2

Address = IPv4Address | IPv6Address

PROXY_FORMS = "http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT"
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=100)  # callers bound their own work


def async_client(**options: Any) -> httpx2.AsyncClient:
    """A client for any URL. The options are httpx2's: `base_url`, `headers`, `timeout` and so on."""
    return httpx2.AsyncClient(transport=AsyncTransport(), trust_env=False, **options)


def sync_client(**options: Any) -> httpx2.Client:
    return httpx2.Client(transport=_SyncTransport(), trust_env=False, **options)


def proxy_for(url: str | httpx2.URL, configured: str = "") -> str:
    """The proxy that carries a request, or "" for none. A configured one replaces the environment's."""
    url = httpx2.URL(url)
    proxies = getproxies()
    proxy = configured or proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(url.host) or _is_exempt(url, proxies.get("no", "")):
        return ""
    return proxy_url(proxy)


def proxy_url(written: str) -> str:
    """A proxy's full URL. A bare `HOST:PORT` is an HTTP proxy, and desktops write SOCKS5 as `socks://`."""
    written = written.strip()
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(written if "://" in written else f"http://{written}")
        if url.scheme == "socks":
            url = url.copy_with(scheme="socks5")
        if url.scheme in _PROXY_SCHEMES and url.host and (url.port or 0) <= 65535:
            return str(url)
    shown = written.rpartition("@")[2]
    raise httpx2.ProxyError(f"The proxy '{shown}' is not valid. Write it as {PROXY_FORMS}.")


def literal_address(host: str) -> Address | None:
    """The address that a host spells, also as `127.1` or `2130706433`. None for a name."""
    host = host.removesuffix(".")
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))
    return None


def is_loopback(host: str) -> bool:
    address = literal_address(host)
    if address is None:
        return host.lower().removesuffix(".").rpartition(".")[2] == "localhost"
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return address.is_loopback or address.is_unspecified


def _is_exempt(url: httpx2.URL, no_proxy: str) -> bool:
    """The standard library knows names, ports and macOS's exceptions, but no networks or wildcards."""
    address = literal_address(url.host)
    for entry in no_proxy.lower().replace(",", " ").split():
        if "*" in entry and fnmatchcase(url.host, entry):
            return True
        with suppress(ValueError):
            if address and address in ip_network(entry, strict=False):
                return True
    default_port = "" if url.port else f":{443 if url.scheme == 'https' else 80}"
    return bool(proxy_bypass(url.netloc.decode() + default_port))


def tls() -> ssl.SSLContext:
    """Trusts what the system trusts, and what `SSL_CERT_FILE` and `SSL_CERT_DIR` hold."""
    return _trusting(os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None)


@cache
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    context = httpx2.create_ssl_context(trust_env=False)
    if file or folder:
        try:
            context.load_verify_locations(file, folder)
        except OSError as error:
            raise httpx2.ConnectError(
                f"SSL_CERT_FILE names {file}, which is not a readable PEM file ({error.strerror})."
            ) from None
    return context


def _pool_options(scheme: str, proxy: str) -> dict[str, Any]:
    # Loading the certificates takes longer than a local call, so a pool for plain HTTP trusts nobody.
    trust = tls() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    options: dict[str, Any] = {"verify": trust}
    if proxy:
        options["proxy"] = httpx2.Proxy(proxy, ssl_context=tls() if proxy.startswith("https:") else None)
    return options


@contextmanager
def _explained(proxy: str) -> Iterator[None]:
    """Without this, a proxy that is down would read as the server being down."""
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        said = str(error) or "no answer"
        if proxy:
            said += f" (through the proxy {httpx2.URL(proxy).netloc.decode()})"
        if "unable to get local issuer" in said or "self-signed" in said:
            said += ". To trust its authority, add that to the system's certificates or to SSL_CERT_FILE."
        error.args = (said,)
        raise


class AsyncTransport(httpx2.AsyncBaseTransport):
    def __init__(self, limits: httpx2.Limits = _LIMITS) -> None:
        self._limits = limits
        self._pools: dict[tuple[str, str], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self.send(request, proxy_for(request.url))

    async def send(self, request: httpx2.Request, proxy: str) -> httpx2.Response:
        route = request.url.scheme, proxy
        if route not in self._pools:
            self._pools[route] = httpx2.AsyncHTTPTransport(limits=self._limits, **_pool_options(*route))
        with _explained(proxy):
            return await self._pools[route].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


class _SyncTransport(httpx2.BaseTransport):
    def __init__(self) -> None:
        self._pools: dict[tuple[str, str], httpx2.HTTPTransport] = {}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(request.url)
        route = request.url.scheme, proxy
        if route not in self._pools:  # `setdefault`, since threads share a client
            self._pools.setdefault(route, httpx2.HTTPTransport(limits=_LIMITS, **_pool_options(*route)))
        with _explained(proxy):
            return self._pools[route].handle_request(request)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()
