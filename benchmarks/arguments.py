"""The command line that the benchmarks share."""

import argparse
import os
from collections.abc import Collection
from pathlib import Path


def parse(
    description: str | None, parts: Collection[str], *, real_data: bool = True, **counts: int
) -> argparse.Namespace:
    """The `parts` asked for, or all; an option for each of `counts`; and the folder of real `data`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts), help=", ".join(parts))
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if set(options.parts) - set(parts):
        parser.error(f"choose from {', '.join(parts)}")
    data = os.environ.get("WQSCALE_TEST_DATA", "")
    if real_data and not data:
        parser.error("set WQSCALE_TEST_DATA to the folder of real data")
    options.data = Path(data)
    return options
