"""Refuses requests that another web site made a browser send, and sets the headers of every answer."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, a browser hides the Origin of our own forms
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
FOREIGN_HOST = (
    "This server does not answer to that name. Use the address that it printed when it started. "
    "Whoever runs `serve` can add a name with --server-name."
)
CROSS_SITE = "That form came from another site, so nothing was done. Open this page itself, and try again."


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


class Guard:
    """Answers to loopback names on any port, so that tunnels work, and to `names`.

    With `any_address` it also answers to every IP address, which no other site can make its own.
    """

    def __init__(self, app: ASGIApp, names: Collection[str] = (), any_address: bool = False) -> None:
        self._app, self._names, self._any_address = app, {name.lower() for name in names}, any_address

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                answer = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    answer.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if not self._is_ours(host_name(f"//{headers.get('host', '')}")):
                app = PlainTextResponse(FOREIGN_HOST, 400)
            elif scope["method"] not in ("GET", "HEAD") and self._is_cross_site(headers):
                app = PlainTextResponse(CROSS_SITE, 403)
        await app(scope, receive, send_with_headers)

    def _is_ours(self, host: str) -> bool:
        return is_loopback(host) or host in self._names or (self._any_address and bool(_ip_address(host)))

    def _is_cross_site(self, headers: Headers) -> bool:
        """Browsers say where a post comes from. A program that says nothing carries nobody's cookies."""
        site, origin = headers.get("sec-fetch-site"), headers.get("origin") or headers.get("referer")
        if site not in (None, "same-origin", "none"):
            return True
        if origin is None or origin.split("/")[2:3] == [headers["host"]]:
            return False
        # A reverse proxy may put its own Host in place of the name that the browser used.
        return not (site and host_name(origin) in self._names)


def host_name(url: str) -> str:
    """In lower case, or empty where `url` has none or has a user's name before it."""
    try:
        parts = urlsplit(url)
        return "" if "@" in parts.netloc else parts.hostname or ""
    except ValueError:
        return ""


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
