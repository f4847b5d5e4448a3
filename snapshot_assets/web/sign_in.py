"""One password for everybody, asked for once and remembered in a signed cookie."""

import asyncio
import hmac

from itsdangerous import TimestampSigner
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from snapshot_assets.web.forms import read_form
from snapshot_assets.web.rendering import STATIC_PREFIX, render

COOKIE = "snapshot_assets_session"
SESSION_SECONDS = 30 * 86400
SECONDS_AFTER_A_WRONG_PASSWORD = 1.0


class SignIn:
    def __init__(self, app: ASGIApp, password: str, secret: bytes) -> None:
        self._app, self._password = app, password.encode(errors="replace")
        # A new password signs everybody out, and a cookie tells nothing of it.
        self._signer = TimestampSigner(hmac.digest(secret, self._password, "sha256"))
        self._one_at_a_time = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and not scope["path"].startswith(STATIC_PREFIX):
            request = Request(scope, receive)
            if (request.method, scope["path"]) == ("POST", "/sign-in"):
                app = await self._sign_in(request)
            elif not self._signer.validate(request.cookies.get(COOKIE, ""), SESSION_SECONDS):
                then = scope["path"] if request.method == "GET" else "/"
                app = render(request, "sign_in.html", 401, then=then, refusals={})
        await app(scope, receive, send)

    async def _sign_in(self, request: Request) -> Response:
        try:
            form = await read_form(request)
        except HTTPException as error:
            return PlainTextResponse(error.detail, error.status_code, error.headers)
        then = form["then"] if form["then"].startswith("/reviews") and form["then"].isprintable() else "/"
        async with self._one_at_a_time:
            if not hmac.compare_digest(form["password"].encode(), self._password):
                await asyncio.sleep(SECONDS_AFTER_A_WRONG_PASSWORD)
                refusals = {"password": ["That is not the password. Ask whoever runs this page for it."]}
                return render(request, "sign_in.html", 401, then=then, refusals=refusals)
        response = RedirectResponse(then, 303)
        session = self._signer.sign("signed-in").decode()
        response.set_cookie(COOKIE, session, SESSION_SECONDS, httponly=True, secure=request.url.is_secure)
        return response
