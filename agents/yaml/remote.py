"""HTTP to a server that an agent file names. The user chose it, so it may be on a private address."""

import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any
from urllib.parse import urlsplit

import httpx2
from pydantic import AfterValidator
from pydantic_core import from_json

from switchboard import StepError
from switchboard.common import limits
from switchboard.common.network import async_client, is_loopback
from switchboard.common.secrets.known import is_secret_name, keep_secret
from switchboard.common.text import one_line

_CONNECT_SECONDS = 10
_REMOTE_CHECK_SECONDS = 60


def _is_url(url: str) -> str:
    parts = urlsplit(url)
    if url and (parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0):
        raise ValueError("this must be an address that starts with http:// or https://.")
    return url


def _are_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]*", value.strip()):
            raise ValueError(f"the header '{name}' must be one line of ASCII.")
        if is_secret_name(name):
            keep_secret(value.strip().rpartition(" ")[2], name)
    return {name: value.strip() for name, value in headers.items()}


Url = Annotated[str, AfterValidator(_is_url)]
Headers = Annotated[dict[str, str], AfterValidator(_are_headers)]


def origin(url: str) -> str:
    """Also what messages show of an address, since the rest may hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def is_remote(url: str) -> bool:
    return not is_loopback(urlsplit(url).hostname or "")


class Remote:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.name = origin(url)
        self.local = not is_remote(url)
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)  # the step's own timeout ends a slow call
        self.client = async_client(headers=headers, timeout=timeout)
        self.trusted_until = 0.0

    @asynccontextmanager
    async def open(
        self, method: str, url: str, check: bool = True, **options: Any
    ) -> AsyncIterator[httpx2.Response]:
        try:
            async with self.client.stream(method, url, **options) as response:
                if check and not response.is_success:
                    status, said = response.status_code, one_line(await self.read(response), 500)
                    transient = status >= 500 or status in (408, 429)
                    raise StepError(f"{self.name} answered {status}: {said}", retryable=transient)
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            self.trusted_until = 0
            raise StepError(f"Cannot reach {self.name}: {str(error) or type(error).__name__}") from None

    async def read(self, response: httpx2.Response) -> Any:
        """The body as JSON or, if it is not, as text."""
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > limits.FETCH_BYTES:
                raise StepError(f"{self.name} sent more than {limits.FETCH_BYTES:,} bytes.", retryable=False)
        encoding = response.encoding if response.charset_encoding else None
        if not response.is_success:  # it is only shown
            return body.decode(encoding or "utf-8", "replace")
        if response.status_code == 206:
            raise StepError(f"{self.name} sent only a part of its reply (206).", retryable=False)
        try:
            text = body.decode(encoding or json.detect_encoding(body)).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            raise StepError(
                f"{self.name} answered with bytes that are not {error.encoding} text. "
                "It must send JSON or text, and name any other charset in its Content-Type.",
                retryable=False,
            ) from None
        is_json = (
            response.headers.get("content-type", "").lower().partition(";")[0].endswith(("/json", "+json"))
        )
        try:
            value = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            if is_json and text.lstrip().startswith(("{", "[")):
                raise StepError(f"{self.name} sent JSON that is cut or broken: {error}.", text) from None
            return text
        respelled = isinstance(value, float) and not is_json and str(value) != text.strip()
        return text if respelled else value  # the text 3.10 is not 3.1

    async def request(self, method: str, url: str, **options: Any) -> Any:
        async with self.open(method, url, **options) as response:
            return await self.read(response)

    async def probe(self, method: str, url: str, check: bool = True) -> None:
        """A health check. Someone else's server that was well is left alone for a while."""
        if time.monotonic() >= self.trusted_until:
            async with self.open(method, url, check, timeout=_CONNECT_SECONDS):
                self.trusted_until = 0 if self.local else time.monotonic() + _REMOTE_CHECK_SECONDS
