"""Reading a pipeline file into checked settings."""

import glob
import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from wqscale.core.errors import InputError
from wqscale.core.files import PathLike, as_path, is_remote
from wqscale.core.settings import mistakes, plain_key
from wqscale.imagery.providers import provider_of
from wqscale.pipeline.clusters import ClusterSettings
from wqscale.pipeline.locating import LocatedError, located
from wqscale.pipeline.schema import Pipeline

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
"""YAML's aliases can make a small file stand for a vast one."""

_SAMPLE_FILES = (("path",), ("sites",), ("spectra",), ("spectra", "path"), ("spectra", "response"), ())
_RECIPES = (("targets", "*"), ("targets", "*", "compare", "*"))
_PATH_KEYS = {
    ("area",),
    ("output",),
    ("monitor", "stations"),
    ("cluster", "scheduler_file"),
    *((group, *keys) for group in ("samples", "validation") for keys in _SAMPLE_FILES),
    *((*recipe, "params", "coefficients") for recipe in _RECIPES),
}
_SOURCE_KEYS = {("imagery",), ("imagery", "source"), ("other_imagery", "*", "source")}
_LABELLED = ("targets", "compare", "other_imagery")


@dataclass(frozen=True)
class PipelineFile:
    """Checked settings, with every path absolute."""

    path: Path
    settings: Pipeline
    document: Any

    @contextmanager
    def blame(self, *keys: str) -> Iterator[None]:
        """Make an `InputError` from this block name the file, line and key behind it."""
        try:
            yield
        except LocatedError:
            raise
        except InputError as error:
            raise LocatedError(located(self.path, self.document, keys, str(error))) from None


def read_pipeline(path: PathLike, *, output: str | None = None, cluster: str | None = None) -> PipelineFile:
    """`output` and `cluster` replace the file's own; that `output` is relative to the working folder."""
    file = Path(str(path))
    file = file / "pipeline.yaml" if file.is_dir() else file
    document = _load(file)
    folder = os.path.abspath(file.parent)
    plain = _plain(document, (), folder, itertools.count(), file)
    options = {"output": output and str(as_path(output)), "cluster": cluster and _cluster_option(cluster)}
    for key, value in options.items():
        if value:
            plain = {k: v for k, v in plain.items() if plain_key(k) != key} | {key: value}
    try:
        settings = Pipeline.model_validate(plain)
    except ValidationError as error:
        found = dict.fromkeys(located(file, document, keys, text) for keys, text in mistakes(error))
        raise LocatedError("\n".join(found)) from None
    return PipelineFile(
        file, settings.model_copy(update={"output": _absolute(settings.output, folder)}), document
    )


def _cluster_option(text: str) -> ClusterSettings:
    try:
        return ClusterSettings.model_validate(text)
    except ValidationError as error:
        lines = (": ".join(["--cluster", *keys, said]) for keys, said in mistakes(error))
        raise InputError("\n".join(lines)) from None


def _load(file: Path) -> Any:
    if not file.is_file():
        raise InputError(f"there is no pipeline file {file}; `wqscale init FOLDER` writes one to start from")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is over {MAX_BYTES:,} bytes, which no pipeline file is")
    try:
        document = YAML().load(file.read_bytes())
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{file}{line}: not valid YAML: {error.problem:.200}{hint}") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as YAML in UTF-8: {str(error).splitlines()[0]}") from None
    if not isinstance(document, Mapping):
        raise InputError(f"{file} should hold keys such as `imagery`, `samples` and `targets`")
    return document


def _plain(node: Any, keys: tuple[str, ...], folder: str, counter: Iterator[int], file: Path) -> Any:
    """The document as built-in types, with its paths made absolute."""
    if next(counter) > MAX_VALUES or len(keys) > 20:
        raise InputError(f"{file} expands to more than {MAX_VALUES:,} values, or nests too deep")
    if isinstance(node, Mapping):
        labelled = bool(keys) and keys[-1] in _LABELLED
        return {
            str(key): _plain(value, (*keys, "*" if labelled else plain_key(key)), folder, counter, file)
            for key, value in node.items()
        }
    if isinstance(node, list):
        return [_plain(item, keys, folder, counter, file) for item in node]
    if not isinstance(node, str):
        return next((kind(node) for kind in (bool, int, float) if isinstance(node, kind)), node)
    text = str(node).strip()
    if keys in _SOURCE_KEYS and not provider_of(text):
        return _absolute(text, glob.escape(folder) if glob.has_magic(text) else folder)
    is_saved_model = keys == ("targets", "*", "model") and ("/" in text or "\\" in text)
    is_scheduler_file = keys == ("cluster",) and text.endswith(".json")
    return _absolute(text, folder) if keys in _PATH_KEYS or is_saved_model or is_scheduler_file else text


def _absolute(path: str, folder: str) -> str:
    if is_remote(path):
        return path
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path.replace("\\", "/"))))
