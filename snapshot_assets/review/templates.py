"""Fills the templates in `page/`."""

from functools import cache
from importlib.resources import files

import jinja2

from snapshot_assets.core.identifiers import short_id
from snapshot_assets.review.counts import count, listed
from snapshot_assets.review.markup import plain_text


def render(name: str, **values: object) -> str:
    return _environment().get_template(name).render(values)


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")


@cache
def _environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        # Compiling the page takes longer than filling it for a small search.
        bytecode_cache=jinja2.FileSystemBytecodeCache(pattern=f"snapshot-assets-{jinja2.__version__}-%s"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        optimized=False,
    )
    templates.filters |= {"n": "{:,}".format, "count": count, "listed": listed, "short_id": short_id}
    templates.filters["plain"] = plain_text
    templates.globals["asset"] = _asset
    return templates
