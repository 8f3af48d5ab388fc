"""HTTP clients that follow the user's proxy settings and trust the system's certificates."""

from switchboard.common.network import (
    Address,
    AsyncTransport,
    async_client,
    literal_address,
    proxy_for,
    proxy_url,
)

__all__ = ["Address", "AsyncTransport", "async_client", "literal_address", "proxy_for", "proxy_url"]
