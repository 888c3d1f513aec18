"""The pipeline file's JSON Schema, for editors. `make schema` writes it into docs/."""

import json
from typing import Any

from wqscale.pipeline.schema import Pipeline


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_lenient(Pipeline.model_json_schema()),
    }


def _lenient(node: Any) -> Any:
    """Keys and choices are checked, but not types: most settings have a short form too, such as a name."""
    if isinstance(node, list):
        return [_lenient(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {key: _lenient(value) for key, value in node.items()}
    for keyword in ("type", "title"):
        if isinstance(kept.get(keyword), str) and kept[keyword] != "null":
            del kept[keyword]
    return kept


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
