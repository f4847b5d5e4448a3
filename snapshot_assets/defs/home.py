"""Dagster's own state, which lives in the root and so outlives the process."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import dagster as dg
import yaml

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import atomic_file
from snapshot_assets.core.paths import Root
from snapshot_assets.core.settings import read_yaml
from snapshot_assets.defs.resources import Settings


def home_of(root: Root) -> Path:
    return root.metadata / "dagster"


@cache
def dagster_home(root: Root) -> str:
    """The value of DAGSTER_HOME, for as long as this process lives.

    Dagster reads that path as a glob and as a URL. Given a bracket, it would silently ignore `dagster.yaml`.
    """
    if not set(str(home_of(root))) & set("[]*?%#"):
        return str(home_of(root))
    folder = tempfile.mkdtemp(prefix="dagster-home-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    link = Path(folder, "home")
    link.symlink_to(home_of(root), target_is_directory=True)
    return str(link)


def shipped(name: str) -> Path:
    """A top-level YAML file of the project, which the wheel holds inside the package."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).exists() else package.parent / name


def open_instance(root: Root, overrides: Path | None = None) -> dg.DagsterInstance:
    """The instance of our `dagster.yaml`. Each top-level key of `overrides` replaces ours."""
    settings = read_yaml(shipped("dagster.yaml")) | (read_yaml(overrides) if overrides else {})
    write_yaml(home_of(root) / "dagster.yaml", settings)
    try:
        return dg.DagsterInstance.from_config(dagster_home(root))
    except dg.DagsterInvalidConfigError as error:
        raise InputError(f"{overrides or 'dagster.yaml'}: {error}") from None
    except ImportError as error:
        raise InputError(
            f"{error}. A cluster needs the extra `cluster`, and a URL that starts with postgresql+psycopg2."
        ) from None


def save_settings(home: Path, *resources: Settings) -> None:
    """Keep the resources' variables where workers on other machines find them. None is a secret."""
    variables = {name: value for resource in resources for name, value in resource.as_environment().items()}
    write_yaml(home / "settings.yaml", variables)


def load_settings(home: Path) -> None:
    os.environ.update(read_yaml(home / "settings.yaml"))


def write_yaml(path: Path, content: object) -> None:
    with atomic_file(path) as partial:
        partial.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
