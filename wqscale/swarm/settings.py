"""The `search:` group of settings."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from wqscale.core.errors import InputError, unknown
from wqscale.core.settings import Settings

Method = Literal["default", "original", "levy", "annealed", "orthogonal", "grid", "random", "none"]


class SearchSettings(Settings):
    """How parameters are searched. The first of `iterations`, `max_evals` and `seconds` ends the search."""

    method: Method = "default"
    birds: int | None = Field(None, ge=3, le=10_000)
    """The size of the swarm; by default it suits the budget."""
    iterations: int | None = Field(None, ge=1)
    """How often every bird moves."""
    max_evals: int | None = Field(None, ge=1)
    """The most candidates to evaluate. A repeated candidate is neither evaluated nor counted again."""
    seconds: float | None = Field(None, gt=0)
    """No generation starts after this time, so the result depends on the machine."""
    space: dict[str, Any] | None = None
    """For each parameter, a list of values or `{low, high, log, integer}`; by default the model's own."""
    levels: int | None = Field(None, ge=2, le=1000)
    """How many values `grid` and `orthogonal` take from a range."""
    producers: float = Field(0.2, gt=0, lt=1)
    """The share of producers in `original`, `levy` and `annealed`."""
    scouts: float = Field(0.2, gt=0, le=1)
    """The share of scouts in `original`, `levy` and `annealed`."""
    safety: float = Field(0.8, ge=0, le=1)
    """The alarm threshold ST of `original`, `levy` and `annealed`."""
    cooling: float = Field(0.9, gt=0, lt=1)
    """What `annealed` multiplies its temperature by in each iteration."""

    @model_validator(mode="before")
    @classmethod
    def _bare_method(cls, given: Any) -> Any:
        return {"method": given} if isinstance(given, str) else given

    @field_validator("method", mode="before")
    @classmethod
    def _known_method(cls, given: Any) -> str:
        method = str(given).strip().lower()
        if method not in get_args(Method):
            raise unknown("search method", given, get_args(Method))
        return method

    @field_validator("space")
    @classmethod
    def _valid_space(cls, given: dict[str, Any] | None) -> dict[str, Any] | None:
        if given:
            from wqscale.swarm.space import Space

            Space(given)
        return given

    @model_validator(mode="after")
    def _iterations_need_birds(self) -> Self:
        if self.iterations and self.method in ("orthogonal", "grid"):
            raise InputError(f"the {self.method} search has no iterations; limit it with max_evals or levels")
        return self
