"""Filling the report's templates. Whatever goes into one is escaped, so users' names stay text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from wqscale.core.words import counted
from wqscale.monitor import wording


def render(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(**content)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("wqscale.monitor"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("number", "fixed", "percent", "probability", "units", "with_units", "day"):
        environment.filters[name] = getattr(wording, name)
    environment.filters["counted"] = counted
    environment.globals["sparkline"] = sparkline
    return environment


def sparkline(times: Any, values: Any) -> str:
    """The points of a line in a box of 100 by 24."""
    if len(values) < 2:
        return ""
    x, y = (
        (axis - axis.min()) / ((axis.max() - axis.min()) or 1) for axis in (times.astype("int64"), values)
    )
    return " ".join(f"{100 * across:.1f},{23 - 22 * up:.1f}" for across, up in zip(x, y, strict=True))
