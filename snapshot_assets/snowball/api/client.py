"""One request to the API: its key, its pace, and what is worth trying again."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from importlib.metadata import version
from typing import Self, TypeVar

import httpx

from snapshot_assets.core.errors import InputError, ServiceError
from snapshot_assets.core.progress import log
from snapshot_assets.core.text import human_bytes, printable, public_url
from snapshot_assets.snowball.options import OTHER_KEY_VARIABLE, PUBLIC_ENDPOINT, PUBLIC_KEY_VARIABLE

T = TypeVar("T")

ATTEMPTS = 5
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 330
"""Seconds. New accounts are paced in spans of five minutes, and a longer pause means a spent budget."""
BURST_ATTEMPTS = 20
"""For a server that refuses without asking for a pause."""
NOTICE_SECONDS = 30
SILENCE = 30.0
ANSWER_SECONDS = 180.0
LARGEST_ANSWER = 200_000_000
RATE_WITHOUT_KEY, RATE_WITH_KEY = 9, 27
"""Requests a second, a little under what OpenAlex allows."""

_certificates = cache(httpx.create_ssl_context)


class PartialAnswerError(Exception):
    """The server gave less than it was asked for, and may do better next time."""


class RefusedError(ServiceError):
    """The server does not take the request as it is worded."""


class TooBroadError(Exception):
    """The server cannot give this list, and could give a narrower one."""


class KeyWantedError(ServiceError):
    """The request needs a key, and none was given."""


class BudgetSpentError(ServiceError):
    """Today's credits are used up."""

    resets_at: datetime | None = None


class BurstError(Exception):
    """The server asks for a pause."""

    def __init__(self, seconds: float, said: str) -> None:
        super().__init__(f"it is pacing requests ({said})")
        self.seconds = seconds


class Client:
    def __init__(
        self,
        endpoint: str,
        transport: httpx.BaseTransport | None = None,
        keys: Mapping[str, str] = os.environ,
    ) -> None:
        try:
            address = httpx.URL(endpoint)
        except httpx.InvalidURL:
            raise InputError(f"--endpoint is not a valid address. It looks like {PUBLIC_ENDPOINT}.") from None
        self.name = public_url(endpoint).rstrip("/")
        self.is_public = (address.scheme, address.netloc) == ("https", httpx.URL(PUBLIC_ENDPOINT).netloc)
        self.credits: int | None = None
        """What the server last said is left of today's budget."""
        self.stopped = threading.Event()
        self.key_variable = PUBLIC_KEY_VARIABLE if self.is_public else OTHER_KEY_VARIABLE
        self._key = keys.get(self.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self.key_variable} holds characters that no key has. Copy the key again.")
        self.has_key = bool(self._key)
        self.all_works = {"corpus": "all"} if self.is_public else {"include_xpac": "true"}
        """Shows expansion works too. Every server takes the older spelling, and some take no other."""
        self._always = dict(address.params)
        self._secrets = [text for text in (self._key, address.password, *self._always.values()) if text]
        self._paced = self.is_public
        self._turn, self._next_start = threading.Lock(), 0.0
        self._next_notice = 0.0
        headers = {"User-Agent": f"snapshot-assets/{version('snapshot-assets')}"}
        self._http = httpx.Client(
            headers=headers | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            auth=(address.username, address.password) if address.userinfo and not self._key else None,
            timeout=SILENCE,
            follow_redirects=True,  # httpx drops the key when a redirect leaves the endpoint
            limits=httpx.Limits(max_connections=None),
            transport=transport,
            verify=_certificates(),
        )

    def __enter__(self) -> Self:
        logging.getLogger("httpx").addFilter(self._keeps_secrets)
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped.set()
        self._http.close()
        logging.getLogger("httpx").removeFilter(self._keeps_secrets)

    def url(self, path: str, query: Mapping[str, str]) -> httpx.URL:
        return httpx.URL(self.name + path, params={**self._always, **query})

    def get(
        self,
        path: str,
        query: Mapping[str, str],
        check: Callable[[bytes | None], T],
        can_narrow: bool = False,
    ) -> T:
        """`check` gets the answer, or None for 404. It raises PartialAnswerError to ask again."""
        failures = bursts = unpaused = 0
        waited = 0.0
        while True:
            self._wait_for_turn()
            try:
                return check(self._ask(self.url(path, query), can_narrow))
            except BurstError as burst:
                bursts, cause = bursts + 1, str(burst)
                waited, unpaused = waited + burst.seconds, unpaused + (not burst.seconds)
                self._pause(burst)
            except (PartialAnswerError, httpx.RequestError) as error:
                failures, cause = failures + 1, self._hidden(str(error) or type(error).__name__)
                if failures < ATTEMPTS:
                    log.info(f"Asking {self.name} again: {cause}")
                    self.stopped.wait(FIRST_PAUSE * 2 ** (failures - 1))
            if failures == ATTEMPTS or unpaused == BURST_ATTEMPTS or waited > 2 * LONGEST_PAUSE:
                raise ServiceError(
                    f"{self.name} gave no whole answer in {failures + bursts} attempts: {cause.rstrip('.')}. "
                    "Check the address and your connection, or try later."
                )

    def _pause(self, burst: BurstError) -> None:
        with self._turn:
            now, self._paced = time.monotonic(), True
            self._next_start = max(self._next_start, now + burst.seconds)
            if now >= self._next_notice:
                self._next_notice = now + NOTICE_SECONDS
                log.info(
                    f"Waiting {math.ceil(burst.seconds)} s for {self.name}: {burst}. OpenAlex limits the "
                    "requests in a second, and lets a new account spend 1,000 credits in five minutes."
                )

    def _wait_for_turn(self) -> None:
        while not self.stopped.is_set():
            with self._turn:
                pause = self._next_start - time.monotonic()
                if pause <= 0:
                    rate = RATE_WITH_KEY if self._key else RATE_WITHOUT_KEY
                    self._next_start = time.monotonic() + self._paced / rate
                    return
            self.stopped.wait(pause)
        raise ServiceError("The search was stopped.")

    def _ask(self, url: httpx.URL, can_narrow: bool) -> bytes | None:
        deadline, body = time.monotonic() + ANSWER_SECONDS, bytearray()
        with self._http.stream("GET", url) as response:
            for piece in response.iter_bytes():
                body += piece
                if len(body) > LARGEST_ANSWER:
                    raise ServiceError(
                        f"{self.name} sent more than {human_bytes(LARGEST_ANSWER)} in one answer."
                    )
                if time.monotonic() > deadline:
                    raise PartialAnswerError(f"the answer took more than {ANSWER_SECONDS:.0f} seconds")
        if (left := response.headers.get("X-RateLimit-Remaining", "")).isdecimal():
            self.credits = int(left)
        if response.status_code == 200:
            return bytes(body)
        if response.status_code == 404:
            return None
        if response.status_code == 504 and can_narrow:
            raise TooBroadError
        raise self._failure(response, " ".join(self._hidden(body.decode(errors="replace")).split())[:300])

    def _failure(self, response: httpx.Response, said: str) -> Exception:
        status = response.status_code
        variable = self.key_variable
        if status in (403, 429) and "plan upgrade required" in said.lower():
            return ServiceError(
                f"{self.name} says that this request needs a paid plan (Plan upgrade required)."
            )
        if status == 403 and "key_not_activated" in said.lower():
            return ServiceError(
                f"{self.name} says that the key in {variable} is not activated (403). "
                "Activate it in your OpenAlex account, or unset that variable to search without a key."
            )
        if status == 401 and not self._key:
            return KeyWantedError(
                f"{self.name} wants a key in {variable} (401). Set that variable to a valid key."
            )
        if status == 401:
            return ServiceError(
                f"{self.name} refused the key in {variable} (401). Set that variable to a valid key."
            )
        if status == 429:
            return self._too_many(response, said)
        if status in (408, 500, 502, 503, 504):
            return PartialAnswerError(f"status {status}")
        kind = RefusedError if status in (400, 403, 422) else ServiceError
        return kind(f"{self.name} refused a request with status {status}: {said}")

    def _too_many(self, response: httpx.Response, said: str) -> Exception:
        pause = _seconds(response.headers.get("Retry-After"))
        if "insufficient budget" not in said.lower() and (pause or 0) <= LONGEST_PAUSE:
            return BurstError(1 if pause is None else pause, said)
        pause = pause or _seconds(response.headers.get("X-RateLimit-Reset"))
        reset, instant = "within a day", None
        if pause:
            instant = datetime.now(UTC) + timedelta(seconds=pause)
            reset = f"at {instant:%Y-%m-%d %H:%M} UTC, in {int(pause) // 3600} h {int(pause) // 60 % 60} min"
        more = "" if self._key else f" A key in {self.key_variable} raises the budget."
        spent = BudgetSpentError(f"The budget at {self.name} is spent. It resets {reset}.{more}")
        spent.resets_at = instant
        return spent

    def _hidden(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return printable(text)

    def _keeps_secrets(self, record: logging.LogRecord) -> bool:
        """httpx logs whole URLs, and the endpoint's query may be a token."""
        return not (self._always and self.name in record.getMessage())


def _seconds(header: str | None) -> float | None:
    """`Retry-After` is a number of seconds or a date."""
    try:
        seconds = float(header or "")
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header or "").timestamp() - time.time()
        except ValueError:
            return None
    return min(max(0.0, seconds), 365 * 86400)
