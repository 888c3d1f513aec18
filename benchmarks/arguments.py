"""The command line that the benchmarks of models share."""

import argparse
import os
from collections.abc import Collection
from pathlib import Path


def parse(
    description: str | None, models: Collection[str], *, real_data: bool = True, **counts: int
) -> argparse.Namespace:
    """The `models` asked for, or all; an option for each of `counts`; and the folder of real `data`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=list(models), help=", ".join(models))
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if set(options.models) - set(models):
        parser.error(f"choose from {', '.join(models)}")
    data = os.environ.get("WQSCALE_TEST_DATA", "")
    if real_data and not data:
        parser.error("set WQSCALE_TEST_DATA to the folder of real data")
    options.data = Path(data)
    return options
