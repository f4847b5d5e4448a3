"""A bucket as the place that holds a release."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import botocore.session
import urllib3.exceptions
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from snapshot_assets.core.errors import InputError, ServiceError
from snapshot_assets.core.remedies import option
from snapshot_assets.source.store import CHUNK_BYTES, DroppedError, FileVersion, MovedError, UnansweredError

CONNECT_SECONDS = 10
SILENT_SECONDS = 30
ATTEMPTS = 3
MOST_CONNECTIONS = 64
# OpenAlex's region. For a bucket elsewhere, botocore follows the redirect.
REGION = "us-east-1"


class S3Store:
    def __init__(self, bucket: str, prefix: str, endpoint: str | None, aws_profile: str | None) -> None:
        self.bucket, self.prefix, self.aws_profile = bucket, prefix, aws_profile
        self.name = prefix.rstrip("/").rpartition("/")[2]
        self.at = f" at {endpoint}" if endpoint else ""
        # Without this, AWS_PROFILE would be read even for anonymous access.
        session = botocore.session.Session({"profile": (None, None, aws_profile, None)})
        if aws_profile:
            session.set_config_variable("profile", aws_profile)
        # Parsing the date of each listed file would be most of the cost of a listing.
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
        config = Config(
            signature_version=None if aws_profile else UNSIGNED,
            defaults_mode="legacy",  # "auto" asks the instance metadata service where it is
            connect_timeout=CONNECT_SECONDS,
            read_timeout=SILENT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
            max_pool_connections=MOST_CONNECTIONS,
            ignore_configured_endpoint_urls=True,
        )
        try:
            region = session.get_config_variable("region") or REGION
            self.client = session.create_client("s3", region, endpoint_url=endpoint, config=config)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise InputError(
                f"{self.address('')} cannot be opened: {error}. "
                f"Check {option('source')} and {option('aws_profile')}."
            ) from None

    def address(self, key: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}{self.at}"

    def children(self, folder: str) -> set[str]:
        skip = len(self.prefix + folder)
        names = set()
        for page in self._pages(folder, Delimiter="/"):
            names |= {found["Prefix"][skip:] for found in page.get("CommonPrefixes", ())}
            names |= {found["Key"][skip:] for found in page.get("Contents", ())}
        return names - {""}

    def entries(self, folder: str) -> dict[str, FileVersion]:
        skip = len(self.prefix + folder)
        return {
            found["Key"][skip:]: FileVersion(found["Size"], _quoted(found["ETag"]))
            for page in self._pages(folder)
            for found in page.get("Contents", ())
        }

    def _pages(self, folder: str, **options: str) -> Iterator[dict[str, Any]]:
        with self._explained(folder):
            paginator = self.client.get_paginator("list_objects_v2")
            yield from paginator.paginate(Bucket=self.bucket, Prefix=self.prefix + folder, **options)

    def read(self, key: str, entry: FileVersion, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        rest = {"Range": f"bytes={start}-{end - 1 if end else ''}"} if start or end else {}
        size = (end or entry.size) - start
        with self._explained(key):
            answer = self.client.get_object(
                Bucket=self.bucket, Key=self.prefix + key, IfMatch=entry.version, **rest
            )
        with closing(answer["Body"]) as body:
            # Not every S3 server honours If-Match.
            if _quoted(answer.get("ETag", entry.version)) != entry.version:
                raise MovedError(self.address(key))
            if answer.get("ContentLength", size) != size:
                raise ServiceError(f"{self.address(key)} answered with other bytes than were asked for")
            try:
                yield from body.iter_chunks(CHUNK_BYTES)
            except exceptions.FlexibleChecksumError:
                raise ServiceError(f"{self.address(key)} arrived with a wrong checksum") from None
            except (exceptions.BotoCoreError, urllib3.exceptions.HTTPError):
                raise DroppedError(f"{self.address(key)} did not answer to the end") from None

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            raise self._refusal(key, error.response) from None
        except exceptions.ParamValidationError:
            raise InputError(
                f"{self.bucket!r} is not the name of a bucket. Check {option('source')}."
            ) from None
        except (
            exceptions.ConnectionError,
            exceptions.HTTPClientError,
            exceptions.IncompleteReadError,
        ) as error:
            raise UnansweredError(
                f"{self.address(key)} did not answer ({type(error).__name__}). "
                "Check the address and the network, and try again."
            ) from None
        except ResponseParserError:
            raise ServiceError(
                f"{self.address(key)} did not answer as S3 does. Check {option('source')}."
            ) from None
        except exceptions.BotoCoreError as error:
            raise InputError(
                f"{self.address(key)} cannot be read: {error}. Check {option('aws_profile')}."
            ) from None

    def _refusal(self, key: str, answer: dict[str, Any]) -> Exception:
        status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code, address = answer.get("Error", {}).get("Code") or status, self.address(key)
        listing = not key or key.endswith("/")
        if status == 404 and listing:
            return InputError(f"There is no bucket {self.bucket!r}{self.at}. Check {option('source')}.")
        if status in (404, 412, 416):
            return MovedError(address)
        if status in (401, 403):
            remedy = (
                f"Check the AWS profile {self.aws_profile!r}; the public bucket takes none."
                if self.aws_profile
                else f"It is not public: give {option('aws_profile')}."
            )
            return ServiceError(f"{address} refused access ({code}). {remedy}")
        return UnansweredError(f"{address} did not answer properly ({code}). Try again later.")


def _quoted(etag: str) -> str:
    return '"' + etag.strip('"') + '"'
