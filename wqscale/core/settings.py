"""The base of every group of settings, shared by the pipeline file and the Python functions."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from wqscale.core.errors import InputError, unknown


def plain_key(key: object) -> str:
    """A key as the settings spell it, whatever the letter case or separator it was typed with."""
    return str(key).strip().lower().replace("-", "_").replace(" ", "_")


class Settings(BaseModel):
    """Frozen, validated settings, in which an unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if plain_key(key) not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        if len({plain_key(key) for key in given}) < len(given):
            raise InputError(f"a key is given twice among {', '.join(map(str, given))}; keep one")
        # A key left blank means its default.
        return {plain_key(key): value for key, value in given.items() if value is not None}

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate keyword arguments, reporting every mistake in one `InputError`."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            lines = [f"{'.'.join(keys)}: {text}" if keys else text for keys, text in mistakes(error)]
            raise InputError("\n".join(lines)) from None


def mistakes(error: ValidationError) -> list[tuple[tuple[str, ...], str]]:
    """Each mistake as the keys that lead to it, and a plain sentence."""
    found = []
    for item in error.errors():
        if item["type"] == "value_error":
            text = str(item["ctx"]["error"])
        elif item["type"] == "missing":
            text = "this key is required"
        elif item["type"] in ("model_type", "dict_type"):
            text = f"should be a group of `key: value` settings, not {item['input']!r:.60}"
        else:
            text = f"{item['msg'].removeprefix('Input ')}, not {item['input']!r:.60}"
        found.append((tuple(map(str, item["loc"])), text))
    return found
