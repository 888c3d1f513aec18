"""What a pipeline file may say."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from wqscale.core.errors import InputError, unknown
from wqscale.core.settings import Settings
from wqscale.imagery.settings import ImagerySettings, parse_period
from wqscale.maps.mapping import check_target_names
from wqscale.models.settings import TargetSettings
from wqscale.monitor.settings import MonitorSettings
from wqscale.pipeline.clusters import ClusterSettings
from wqscale.samples.pairing import MatchSettings
from wqscale.samples.settings import TableSettings


class SampleSettings(TableSettings, MatchSettings):
    path: str
    """A table, workbook or point layer."""
    bands_from: Literal["imagery", "table"] | None = None
    """Default: the imagery, except for training samples that hold field spectra."""

    def keywords(self, group: type[Settings]) -> dict[str, Any]:
        return self.model_dump(include=set(group.model_fields), exclude_unset=True)


class Pipeline(Settings):
    area: Any = None
    """A vector file with a feature for each water body, or [west, south, east, north]."""
    time: Any = None
    """Such as 2017/2026. With an open end, 2017/.., each run adds the new passes."""
    imagery: ImagerySettings | None = None
    other_imagery: dict[str, ImagerySettings] = Field(default_factory=dict)
    """Further sources by label, for `compare` variants to name."""
    samples: SampleSettings | None = None
    validation: SampleSettings | None = None
    """Separate samples on which each final model is scored."""
    targets: dict[str, TargetSettings] = Field(min_length=1)
    monitor: MonitorSettings = Field(default_factory=MonitorSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    output: str = "out"
    seed: int = Field(0, ge=0, lt=2**32)

    @field_validator("area")
    @classmethod
    def _file_or_box(cls, area: Any) -> Any:
        if not isinstance(area, str | list):
            raise InputError("should be a vector file's path, or [west, south, east, north]")
        return area

    @field_validator("time")
    @classmethod
    def _period(cls, time: Any) -> Any:
        parse_period(time)
        return time

    @field_validator("imagery", "samples", "validation", mode="before")
    @classmethod
    def _bare_path(cls, given: Any, info: Any) -> Any:
        key = "source" if info.field_name == "imagery" else "path"
        return {key: given} if isinstance(given, str | list) else given

    @field_validator("targets", mode="before")
    @classmethod
    def _bare_names(cls, targets: Any) -> Any:
        names = [targets] if isinstance(targets, str) else targets
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            targets = dict.fromkeys(names)
        if not isinstance(targets, Mapping):
            return targets
        check_target_names([str(name) for name in targets])
        return {name: {} if settings is None else settings for name, settings in targets.items()}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.monitor.check_targets(self.targets)
        for name, target in self.targets.items():
            if target.trains and self.samples is None:
                raise InputError(f"target {name!r} needs `samples` to train on, or else a `formula`")
            if not target.trains and self.imagery is None:
                raise InputError(f"target {name!r} is mapped without training, so it needs `imagery`")
            for label in filter(None, (recipe.imagery for recipe in target.recipes().values())):
                if label not in self.other_imagery:
                    raise unknown("`other_imagery` label", label, self.other_imagery or ["(none is given)"])
        return self
