"""Where a release comes from: the value of `--source`, with what is needed to reach it."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.core.text import SOURCE_FORMS, public_url
from snapshot_assets.source.store import FolderStore, Store

OPENALEX_BUCKET = "s3://openalex"
_AWS_BUCKET_HOST = re.compile(r"(?P<bucket>.+)\.s3([.-][a-z0-9-]+)?\.amazonaws\.com")
_FORMS = f"Give {SOURCE_FORMS}"


@dataclass(frozen=True)
class Origin:
    """Holds no secret, so it can be shown and stored."""

    location: str
    """`s3://bucket[/prefix]`, or the absolute path of a folder."""
    endpoint: str | None = None
    aws_profile: str | None = None

    @classmethod
    def of(
        cls, source: StrPath | None, endpoint_url: str | None = None, aws_profile: str | None = None
    ) -> "Origin | None":
        """None where there is no source, because the user brings the raw files."""
        return cls.parse(source, endpoint_url, aws_profile) if source else None

    @classmethod
    def parse(
        cls, source: StrPath, endpoint_url: str | None = None, aws_profile: str | None = None
    ) -> "Origin":
        text = os.fspath(source)
        if "://" not in text:
            return cls(str(Path(text).expanduser().absolute()))
        url = urlsplit(_without_secrets(text))
        endpoint = endpoint_url or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        if url.scheme == "s3":
            place = url.netloc + url.path
        elif url.scheme not in ("http", "https"):
            raise InputError(f"{url.geturl()} is not a source. {_FORMS}")
        elif named := _AWS_BUCKET_HOST.fullmatch(url.netloc):
            place, endpoint = named["bucket"] + unquote(url.path), None
        else:
            place, endpoint = unquote(url.path), f"{url.scheme}://{url.netloc}"
        if not place.strip("/"):
            raise InputError(f"{url.geturl()} names no bucket. {_FORMS}")
        endpoint = _without_secrets(endpoint).rstrip("/") if endpoint else None
        if endpoint and not endpoint.startswith(("http://", "https://")):
            raise InputError(
                f"The S3 endpoint must start with http:// or https://. Check {option('endpoint_url')}."
            )
        return cls(f"s3://{place.strip('/')}", endpoint, aws_profile or None)

    def __str__(self) -> str:
        return f"{self.location} at {self.endpoint}" if self.endpoint else self.location

    @property
    def folder(self) -> Path | None:
        return None if self.location.startswith("s3://") else Path(self.location)

    def lies_in(self, folder: Path) -> bool:
        return self.folder is not None and self.folder.resolve().is_relative_to(folder.resolve())

    def store(self) -> Store:
        return FolderStore(self.folder) if self.folder else _bucket(self, os.getpid())


@functools.lru_cache(maxsize=8)
def _bucket(origin: Origin, process: int) -> Store:
    """One client for each process: it is slow to make, and its connections do not survive a fork."""
    from snapshot_assets.source.s3 import S3Store

    bucket, _, prefix = origin.location.removeprefix("s3://").partition("/")
    return S3Store(bucket, f"{prefix}/" if prefix else "", origin.endpoint, origin.aws_profile)


def _without_secrets(url: str) -> str:
    try:
        return public_url(url.strip())
    except ValueError:
        raise InputError(f"The source or its endpoint is not a URL. {_FORMS}") from None
