"""Starts the page's server, on an address that is safe for what protects it."""

import os
import signal
import socket
import webbrowser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import uvicorn

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import option
from snapshot_assets.hosting.service import Reviews
from snapshot_assets.hosting.source import SearchSource
from snapshot_assets.hosting.store import ReviewStore
from snapshot_assets.web.app import build_app
from snapshot_assets.web.guard import Guard, host_name, is_loopback
from snapshot_assets.web.sign_in import SignIn
from snapshot_assets.web.wording import PAGE

PASSWORD_VARIABLE = "SNAPSHOT_ASSETS_PASSWORD"
SECONDS_TO_FINISH_ANSWERS = 3


class Access(NamedTuple):
    """Who can reach the page."""

    host: str
    names: tuple[str, ...]
    password: str

    @classmethod
    def of(cls, host: str, server_names: Sequence[str] = ()) -> "Access":
        """Refuses to let other computers in without a password."""
        names = tuple(host_name(name if "//" in name else f"//{name}") for name in server_names)
        if not all(names):
            raise InputError(f"{option('server_name')} takes a name such as search.library.example.")
        password = os.environ.get(PASSWORD_VARIABLE, "").strip()
        if not password and not all(map(is_loopback, (host, *names))):
            cause = option("server_name") if is_loopback(host) else option("host", host)
            raise InputError(
                f"With {cause}, other computers can reach the page, so it needs a password. "
                f"Put one in the environment variable {PASSWORD_VARIABLE}."
            )
        return cls(host, names if is_loopback(host) else (*names, host, socket.gethostname()), password)

    def protect(self, reviews: Reviews) -> Guard:
        app = build_app(reviews)
        inner = SignIn(app, self.password, reviews.store.secret()) if self.password else app
        return Guard(inner, self.names, any_address=not is_loopback(self.host))


def serve(
    source: SearchSource,
    access: Access,
    *,
    port: int,
    reviews_dir: Path,
    max_memory_mb: int | None,
    open_browser: bool,
    announce: Callable[[str], None],
) -> None:
    """Answer until Ctrl-C."""
    reviews = Reviews(ReviewStore(reviews_dir), source, PAGE, max_memory_mb)
    with _listener(access.host, port) as listener, reviews.running():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are stopped too
        config = uvicorn.Config(
            access.protect(reviews),
            log_level="warning",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=SECONDS_TO_FINISH_ANSWERS,
        )
        host = socket.gethostname() if access.host in ("", "0.0.0.0", "::") else access.host
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        announce(
            f"The page is at {address}\n"
            f"It searches {source.name()}, and keeps reviews in {reviews.store.folder}\n"
            "Leave this window open while you work. Ctrl-C stops the page, and loses nothing."
        )
        if open_browser:
            webbrowser.open(address)
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            announce("The page has stopped. Unfinished searches go on when you start it again.")


def _listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"The page cannot listen on {host}, port {port}: {os.strerror(abs(error.errno or 0))}. "
            f"It may be running already. Otherwise, choose another {option('port')} or {option('host')}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer would wait 40 ms
    return listener
