"""Pointing at the line and key of a mistake in the pipeline file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wqscale.core.errors import InputError
from wqscale.core.settings import plain_key


class LocatedError(InputError):
    """Its message already says which setting is at fault."""


def located(file: Path, document: Any, keys: Sequence[str], text: str) -> str:
    """`text`, after the file, the line and as many of `keys` as the YAML `document` holds."""
    line, found = _follow(document, keys)
    if text.startswith("unknown key"):  # reported by the group that holds it
        line, _ = _follow(document, [*keys, text.split("'")[1]])
    if keys:
        text = text.removeprefix(f"target {keys[-1]!r}: ")
    place = str(file) if line is None else f"{file}, line {line + 1}"
    shown = keys if text.endswith("required") else found
    return ": ".join(filter(None, [place, ".".join(shown), text]))


def _follow(node: Any, keys: Sequence[str]) -> tuple[int | None, list[str]]:
    """The line of the last of `keys` that is written, and those that are; a short form leaves some out."""
    line, found = None, []
    for key in keys:
        written = [k for k in node if plain_key(k) == plain_key(key)] if isinstance(node, Mapping) else []
        if written:
            line = (node.lc.data or {}).get(written[0], [line])[0]  # a merged key has no line of its own
            node = node[written[0]]
            found.append(key)
    return line, found
