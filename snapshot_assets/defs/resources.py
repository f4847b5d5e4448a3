"""What the assets work on.

A setting comes from run config, else a flag of `ui` or code, else the environment, else the root.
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
from pydantic_settings import BaseSettings, SettingsConfigDict

from snapshot_assets.core import duck
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import worded_by
from snapshot_assets.defs.wording import DAGSTER
from snapshot_assets.mirror.profiles import Profile, load_profile
from snapshot_assets.mirror.update import begin_update
from snapshot_assets.state.goal import Goal
from snapshot_assets.state.settings import read_settings
from snapshot_assets.state.survey import DatasetState, survey

PREFIX = "SNAPSHOT_ASSETS_"


class Environment(BaseSettings):
    """Reads its field `x` from the variable `SNAPSHOT_ASSETS_X`."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, enable_decoding=False, coerce_numbers_to_str=True
    )

    @pydantic.field_validator("datasets", mode="before", check_fields=False)
    @classmethod
    def _split(cls, names: object) -> object:
        return [name.strip() for name in names.split(",")] if isinstance(names, str) else names

    @classmethod
    def values(cls, **given: Any) -> dict[str, Any]:
        """The fields that are set. A given one that is not None comes before its variable."""
        try:
            found = cls(**{name: value for name, value in given.items() if value is not None})
        except pydantic.ValidationError as error:
            [first, *_] = error.errors()
            raise InputError(f"{PREFIX}{str(first['loc'][0]).upper()}: {first['msg']}.") from None
        return found.model_dump(exclude_unset=True)


class Settings(dg.ConfigurableResource):  # type: ignore[type-arg]
    @classmethod
    def from_environment(cls, deferred: bool = False, **flags: Any) -> Self:
        """With `deferred`, text fields are `EnvVar`s, which Dagster resolves in each run.

        The browser remembers the launchpad's config, and must not carry one root's path to the next.
        """
        fields: dict[str, Any] = {name: (field.annotation, field) for name, field in cls.model_fields.items()}
        reader = pydantic.create_model(cls.__name__, __base__=Environment, **fields)
        values = reader.values(**{name: flags.get(name) for name in fields})
        for name, value in values.items():
            if deferred and isinstance(value, str) and PREFIX + name.upper() in os.environ:
                values[name] = dg.EnvVar(PREFIX + name.upper())
        return cls(**values)

    def as_environment(self) -> dict[str, str]:
        values = {PREFIX + name.upper(): getattr(self, name) for name in type(self).model_fields}
        return {
            variable: ",".join(value) if isinstance(value, list) else "" if value is None else str(value)
            for variable, value in values.items()
        }


class Mirror(Settings):
    """The root folder, and what to keep in it."""

    root: str = Field(default=".", description="The folder that holds the mirror.")
    datasets: list[str] = Field(default=[], description="Empty for those that the root has, or all.")
    source_format: str | None = Field(default=None, description="jsonl or parquet.")
    columns: str | None = Field(
        default=None,
        description="What to keep of works: graph, screening, all, or a,b.c. Default: as stored.",
    )
    keep: int | None = Field(default=None, ge=1, description="How many releases to keep. Default: as stored.")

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
    discard_raw: bool | None = Field(
        default=None, description="Remove each raw file once it is verified. Default: as stored."
    )
    watch: bool = Field(default=False, description="Start with the release sensor switched on.")
    poll_seconds: int | None = Field(
        default=None, ge=1, description="Between looks for a release. Default: 3600 for S3, 60 for a folder."
    )

    def seconds_between_polls(self) -> int:
        return self.poll_seconds or (3600 if "://" in (self.source or "") else 60)


class Performance(Settings):
    """The performance profile. The run coordinator reads it from the environment."""

    profile: str = Field(default="auto", description="A performance profile.")
    performance_config: str | None = Field(default=None, description="A file of your own profiles.")
    workers: int | None = Field(default=None, ge=1, description="One flat stratum with this many workers.")
    max_memory_mb: int | None = Field(default=None, ge=1, description="Memory for each worker.")
    split_size: str | None = Field(
        default=None, description="Write numbered Parquet files above this raw size. Default: as stored."
    )

    def load(self) -> Profile:
        return load_profile(self.profile, self.performance_config, self.workers, self.max_memory_mb)


def goal_of(mirror: Mirror, source: Source, performance: Performance | None = None, **fields: Any) -> Goal:
    """A whole update by these settings, laid over those that the root stores."""
    settings = mirror.model_dump(exclude={"root"}) | source.model_dump(exclude={"watch", "poll_seconds"})
    split_size = performance.split_size if performance else None
    return Goal.of(mirror.root, split_size=split_size, **settings | fields)


def adopt_settings(mirror: Mirror, performance: Performance) -> None:
    """Store the columns, split size and `keep`, for a run that no run of `release` has come before."""
    goal = goal_of(mirror, Source(), performance)
    if goal.settings != read_settings(goal.root):
        begin_update(goal)


class CorpusDuckDB(DuckDBResource):
    """DuckDB with the views of `sa.connect`, on one published release for as long as a connection is open."""

    mirror: dg.ResourceDependency[Mirror]
    database: str = ":memory:"
    release: str | None = Field(default=None, description="A kept release. Default: the current one.")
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
                with worded_by(DAGSTER):
                    views = attach_views(connection, root, self.release)
                dg.get_dagster_logger().info(f"Reading release {views.labels.get('release')}.")
                for warning in views.warnings:
                    dg.get_dagster_logger().warning(warning)
                yield connection
                views.confirm()
