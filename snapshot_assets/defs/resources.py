"""What the assets work on. Each setting comes from the environment, unless code or run config sets it.

No resource has a field for a key: Dagster stores run config, so keys stay in the environment.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import dagster as dg
import pydantic
from dagster_duckdb import DuckDBResource
from duckdb import DuckDBPyConnection
from pydantic import Field

from snapshot_assets.core import duck
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root
from snapshot_assets.mirror.profiles import Profile, load_profile
from snapshot_assets.source.origin import Origin
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.survey import DatasetState, survey

PREFIX = "SNAPSHOT_ASSETS_"


class Settings(dg.ConfigurableResource):  # type: ignore[type-arg]
    """A resource whose field `x` is read from the variable `SNAPSHOT_ASSETS_X`."""

    @classmethod
    def from_environment(cls, deferred: bool = False) -> Self:
        """With `deferred`, text fields are `EnvVar`s, which Dagster resolves in each run.

        The browser remembers the launchpad's config, and must not carry one root's path to the next.
        """
        values: dict[str, Any] = {}
        for name, field in cls.model_fields.items():
            variable = PREFIX + name.upper()
            if not (text := os.environ.get(variable)):
                continue
            kind: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(field.rebuild_annotation())
            try:
                values[name] = kind.validate_python(
                    text.split(",") if field.annotation == list[str] else text
                )
            except pydantic.ValidationError as error:
                raise InputError(f"{variable}: {error.errors()[0]['msg']}.") from None
            if deferred and isinstance(values[name], str):
                values[name] = dg.EnvVar(variable)
        return cls(**values)

    def as_environment(self) -> dict[str, str]:
        values = {PREFIX + name.upper(): getattr(self, name) for name in type(self).model_fields}
        return {
            variable: ",".join(value) if isinstance(value, list) else "" if value is None else str(value)
            for variable, value in values.items()
        }


class Mirror(Settings):
    """The root folder, and which of its datasets to keep."""

    root: str = Field(default=".", description="The folder that holds the mirror.")
    datasets: list[str] = Field(default=[], description="Empty for all datasets.")
    source_format: str | None = Field(default=None, description="jsonl or parquet.")

    def paths(self) -> Root:
        return Root.at(self.root)

    def survey(self, datasets: Sequence[str] = ()) -> list[DatasetState]:
        """These datasets, or all of the mirror's."""
        return survey(self.paths(), datasets or self.datasets, self.source_format)


class Source(Settings):
    """Where releases come from. With no source, you put raw files in the root and no network is used."""

    source: str | None = Field(default=None, description="s3://openalex, or a folder that holds data/.")
    endpoint_url: str | None = Field(default=None, description="Another S3 server.")
    aws_profile: str | None = Field(default=None, description="For a bucket that needs signed requests.")
    discard_raw: bool = Field(default=False, description="Remove each raw file once it is verified.")
    watch: bool = Field(default=False, description="Start with the release sensor switched on.")
    poll_seconds: int | None = Field(
        default=None, ge=1, description="Between looks for a release. Default: 3600 for S3, 60 for a folder."
    )

    def origin(self) -> Origin | None:
        return Origin.of(self.source, self.endpoint_url, self.aws_profile)

    def goal(self, mirror: Mirror, **fields: Any) -> Goal:
        reach = self.model_dump(include={"source", "endpoint_url", "aws_profile", "discard_raw"})
        return Goal.of(mirror.root, mirror.datasets, source_format=mirror.source_format, **reach, **fields)

    def seconds_between_polls(self) -> int:
        return self.poll_seconds or (3600 if "://" in (self.source or "") else 60)


class Performance(Settings):
    """The performance profile. The run coordinator reads it from the environment."""

    profile: str = Field(default="auto", description="A performance profile.")
    performance_config: str | None = Field(default=None, description="A file of your own profiles.")
    workers: int | None = Field(default=None, ge=1, description="One flat stratum with this many workers.")
    max_memory_mb: int | None = Field(default=None, ge=1, description="Memory for each worker.")
    split_size: str = Field(default="0", description="Write numbered Parquet files above this raw size.")

    def load(self) -> Profile:
        return load_profile(self.profile, self.performance_config, self.workers, self.max_memory_mb)


class CorpusDuckDB(DuckDBResource):
    """DuckDB with the views `<dataset>` (one record per ID) and `<dataset>_raw` (every row)."""

    mirror: dg.ResourceDependency[Mirror]
    database: str = ":memory:"
    memory_mb: int = Field(default=2000, ge=1, description="DuckDB's memory limit.")

    @contextmanager
    def get_connection(self) -> Iterator[DuckDBPyConnection]:
        from snapshot_assets.readers import attach_views

        root = self.mirror.paths()
        limits = duck.DuckDBConfig(memory_limit=f"{self.memory_mb}MB", temp_directory=str(root.spill))
        with duck.spill_folder(limits) as spill:
            config = limits.settings(spill) | self.connection_config
            with DuckDBResource(
                database=self.database, connection_config=config
            ).get_connection() as connection:
                connection.execute("SET TimeZone = 'UTC'")
                views = attach_views(connection, root)
                for warning in views.warnings:
                    dg.get_dagster_logger().warning(warning)
                yield connection
                views.confirm()
