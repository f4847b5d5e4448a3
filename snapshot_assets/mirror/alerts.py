"""Posts a failure to the webhook that the environment names."""

import html
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from snapshot_assets.core.paths import Root
from snapshot_assets.core.progress import log

WEBHOOK_VARIABLE = "SNAPSHOT_ASSETS_WEBHOOK_URL"
TIMEOUT_SECONDS = 10
MOST_LINES = 10
MOST_CHARACTERS = 500


def post(root: Root, title: str, lines: Sequence[str] = ()) -> bool:
    """Send an alert, and say whether it was delivered. A webhook that fails stops no work.

    Slack, Mattermost and Teams show `text`, and programs can read the other fields.
    """
    if not (url := os.environ.get(WEBHOOK_VARIABLE, "").strip()):
        return False
    import httpx

    logging.getLogger("httpx").setLevel(logging.WARNING)  # or it logs the address, which is a secret
    shown = [line[:MOST_CHARACTERS] for line in lines[:MOST_LINES]]
    shown += [f"… and {len(lines) - MOST_LINES:,} more."] if len(lines) > MOST_LINES else []
    # Chat services read <…> as a link or a mention.
    text = html.escape("\n".join([f"{title} ({root})", *shown]), quote=False)
    body = {"text": text, "title": title, "root": str(root), "problems": shown}
    try:
        status = httpx.post(url, json=body, timeout=TIMEOUT_SECONDS).status_code
        trouble = "" if status < 300 else f"it answered with HTTP {status}"
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        trouble = type(error).__name__
    if trouble:
        log.warning(f"The alert did not reach the webhook: {trouble}. Check {WEBHOOK_VARIABLE}.")
    return not trouble


def post_once(root: Root, topic: str, title: str, lines: Sequence[str] = ()) -> None:
    """Alert to a fault that is found again and again, once until it has been `resolved`."""
    marker = _marker(root, topic)
    if not marker.exists() and post(root, title, lines):
        with suppress(OSError):  # a full disk may be the very fault
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def resolved(root: Root, topic: str) -> None:
    with suppress(OSError):
        _marker(root, topic).unlink()


def _marker(root: Root, topic: str) -> Path:
    return root.metadata / "alerted" / topic
