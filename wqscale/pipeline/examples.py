"""`wqscale init`: a pipeline file to start from, or one that runs on public data, with its credit."""

import tomllib
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from wqscale.core.errors import InputError, ReadError, require, unknown
from wqscale.core.files import PathLike, as_path, update_bytes

GITHUB = "https://raw.githubusercontent.com"
RETRIES = 2
_PACKAGED = files("wqscale.pipeline") / "example_files"


def write_template(folder: Path) -> Path:
    path = folder / "pipeline.yaml"
    if path.exists():
        raise InputError(f"{path} exists already; choose another folder")
    update_bytes(as_path(path), (_PACKAGED / "template.yaml").read_bytes())
    return path


def sources() -> dict[str, dict[str, Any]]:
    """Each example's repository, commit, credit and files, by its name."""
    return tomllib.loads((_PACKAGED / "sources.toml").read_text("utf-8"))


def write_example(name: str, folder: PathLike, base_url: str | None = None) -> Path:
    """Fetch whatever of an example is not in `folder` yet, and return its pipeline file.

    `base_url` is a mirror that serves `<owner>/<repository>/<commit>/<path>`, as GitHub does.
    """
    example, home = name.strip().lower().replace("á", "a"), Path(str(as_path(folder)))
    if (source := sources().get(example)) is None:
        raise unknown("example", name, sources())
    pooch = require("pooch", "examples")
    texts = {
        home / "CREDIT.txt": (_PACKAGED / "CREDIT.txt").read_text("utf-8").format(**source).encode(),
        home / "pipeline.yaml": (_PACKAGED / f"{example}.yaml").read_bytes(),
    }
    root = f"{(base_url or GITHUB).rstrip('/')}/{source['repository']}/{source['commit']}"
    urls = {PurePosixPath(path).name: f"{root}/{quote(path)}" for path in source["files"]}
    checksums = dict(zip(urls, source["files"].values(), strict=True))

    # Pooch would replace a file that has another checksum.
    theirs = [path for path, text in texts.items() if path.exists() and path.read_bytes() != text]
    theirs += [
        path
        for file, checksum in checksums.items()
        if (path := home / "data" / file).exists() and pooch.file_hash(path) != checksum
    ]
    if theirs:
        raise InputError(f"{theirs[0]} exists already and is not the example's; choose another folder")

    store = pooch.create(home / "data", "", registry=checksums, urls=urls, retry_if_failed=RETRIES)
    for file, url in urls.items():
        try:
            store.fetch(file)
        except ValueError:
            raise ReadError(f"{url} is not the published file, by its checksum, and was not kept") from None
        except OSError as error:
            raise ReadError(f"cannot fetch {url}: {error}; the same command goes on from here") from None
    for path, text in texts.items():
        update_bytes(as_path(path), text)
    return home / "pipeline.yaml"
