"""The manual's examples run, and its references match the product."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import wqscale as wq
from wqscale.demo.study import write_demo
from wqscale.features.expressions import FUNCTIONS
from wqscale.pipeline.json_schema import json_schema
from wqscale.pipeline.schema import Pipeline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SCHEMA = json.loads((ROOT / "docs/pipeline.schema.json").read_text())


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def keys(schema):
    return {
        (name, key) for name, group in {"": schema, **schema["$defs"]}.items() for key in group["properties"]
    }


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo(Path("wqscale-demo"))
    names = {}
    exec("\n".join(blocks(ROOT / "docs/tutorial.md", "python")), names)
    assert names["model"].verdict == "useful"
    assert names["ndci"].count() > 0 < names["april"].count()
    assert names["series"].sizes["time"] > 50


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def test_the_manuals_pipeline_files_are_valid():
    examples = [YAML(typ="safe").load(text) for page in PAGES for text in blocks(page, "yaml")]
    examples = [example for example in examples if set(example) <= set(Pipeline.model_fields)]
    assert len(examples) > 5
    for example in examples:
        rest = {"imagery": "earth-search", "samples": "field.csv", "targets": ["chl_a", "secchi"]}
        Pipeline.parse(rest | example)


def test_the_schema_is_current_and_accepts_the_ready_files():
    assert keys(SCHEMA) == keys(json_schema()), "run `make schema`"
    for path in (ROOT / "pipelines").glob("*.yaml"):
        jsonschema.validate(YAML(typ="safe").load(path), SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"imagery": {"source": "cdse", "ofset": 0}, "targets": ["chl_a"]}, SCHEMA)


def test_every_key_flag_and_function_is_documented():
    manual = "\n".join(page.read_text() for page in PAGES)
    assert not {key for _, key in keys(SCHEMA)} - set(re.findall(r"\w+", manual))
    assert all(f"| {flag.value} | `{flag.label}` |" in manual for flag in wq.Flag)
    assert f"`{' '.join(FUNCTIONS)}`" in manual
