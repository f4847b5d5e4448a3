"""Ways to reach the page: in this process, or as a real server."""

import asyncio
import html
import os
import re
import signal
import subprocess
from contextlib import suppress

import httpx

from snapshot_assets_tests.support import PROGRAM, wait_for


class InProcess(httpx.Client):
    """A client whose requests go straight to an app, through no socket."""

    def __init__(self, app, base_url="http://localhost:8000"):
        async def answer(request):
            response = await httpx.ASGITransport(app).handle_async_request(request)
            return httpx.Response(
                response.status_code, headers=response.headers, content=await response.aread()
            )

        transport = httpx.MockTransport(lambda request: asyncio.run(answer(request)))
        super().__init__(transport=transport, base_url=base_url, follow_redirects=True)


class Served:
    """`snapshot-assets serve` on a free port of this machine. `source` is a mirror or a local API."""

    def __init__(self, reviews, source, *flags, program=PROGRAM, **environment):
        assert source[0] == "--root-dir" or source[1].startswith("http://127.0.0.1:")
        self.reviews, self.port = reviews, 0
        self._words = [*program, "serve", "--reviews-dir", reviews, *source, *flags]
        self._environment = os.environ | environment

    def start(self):
        words = [str(word) for word in (*self._words, "--port", self.port)]
        self.process = subprocess.Popen(
            words, stdout=subprocess.PIPE, text=True, env=self._environment, start_new_session=True
        )
        self.url, self.port = re.search(r"(http://\S+:(\d+))/", self.process.stdout.readline()).groups()
        return self

    def stop(self, sent=signal.SIGTERM):
        """Signal the server alone, and return its exit code. Its workers must end by themselves."""
        self.process.send_signal(sent)
        self.process.communicate(timeout=60)  # they hold its output open
        return self.process.returncode

    __enter__ = start

    def __exit__(self, *_):
        try:
            if self.process.poll() is None:
                self.stop()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)


def settled(client, answer):
    """The page that a form leads to, once its check or search has ended."""
    if 'id="progress"' not in answer.text:
        return answer
    wait_for(lambda: not client.get(answer.url.join("progress")).json()["running"], what="the worker")
    return client.get(answer.url)


def checked(client, files=None, **fields):
    """Send the first form, and return the page that it leads to."""
    return settled(client, client.post("/", data=fields, files=files or {"exclude": ("", b"")}))


def searched(client, pasted="W1", **fields):
    """The page of results."""
    return press(client, checked(client, pasted=pasted, **fields), "search")


def press(client, page, action, /, **fields):
    return settled(client, client.post(page.url.join(action), data=fields))


def refusal(page, field):
    """The text that stands beside a field."""
    return text_of(re.search(rf'id="{field}-refusal".*?>(.*?)</div>', page.text, re.DOTALL)[1])


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())
