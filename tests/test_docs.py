"""The manual's examples run, and its references match the product."""

import json
import re
import shlex
import shutil
import textwrap
import tomllib
from pathlib import Path

import jsonschema
import pytest
import typer
from ruamel.yaml import YAML

import wqscale as wq
from wqscale.cli import app
from wqscale.demo.study import write_demo
from wqscale.features.expressions import FUNCTIONS
from wqscale.imagery.providers import PROVIDERS
from wqscale.pipeline.clusters import ClusterSettings
from wqscale.pipeline.file import read_pipeline
from wqscale.pipeline.json_schema import json_schema
from wqscale.pipeline.run import run_pipeline
from wqscale.pipeline.schema import Pipeline

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
SCHEMA = json.loads((ROOT / "docs/pipeline.schema.json").read_text())


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def keys(schema):
    return {
        (name, key) for name, group in {"": schema, **schema["$defs"]}.items() for key in group["properties"]
    }


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's inputs, and its maps from a quick model."""
    pipeline = write_demo(tmp_path_factory.mktemp("demo"))
    pipeline.write_text(pipeline.read_text().replace("chl_a: {units", "chl_a: {model: ridge, units"))
    run_pipeline(read_pipeline(pipeline, cluster="threads"), "map")
    return pipeline.parent


@pytest.fixture
def run_example(demo, tmp_path, monkeypatch):
    """Runs code among the files that the manual speaks of, with the demo's catalog as every provider."""
    (tmp_path / "wqscale-demo").symlink_to(demo)
    (tmp_path / "lake.geojson").symlink_to(demo / "lake.geojson")
    (tmp_path / "field.csv").symlink_to(demo / "samples.csv")
    shutil.copytree(demo / "out", tmp_path / "out")
    for name, provider in PROVIDERS.items():
        monkeypatch.setitem(PROVIDERS, name, provider._replace(url=str(demo / "archive/items.json")))
    monkeypatch.chdir(tmp_path)

    def run(code):
        assert not re.search(r"[\"']\w+://", code), "an example may name a provider, but no server"
        exec(code, names := {})
        return names

    return run


def test_the_tutorial_gives_what_it_says(run_example):
    names = run_example("\n".join(blocks(TUTORIAL, "python")))
    assert names["model"].verdict == "useful"
    assert names["ndci"].count() > 0 < names["april"].count()
    assert names["series"].sizes["time"] > 50


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page != TUTORIAL],
    ids=lambda page: page.name,
)
def test_python_examples_run(page, run_example):
    run_example("\n".join(blocks(page, "python")))


def test_the_example_in_help_runs(run_example):
    example = textwrap.dedent("\n".join(re.findall(r"^    .*", wq.__doc__, re.MULTILINE)))
    assert run_example(example)["series"].chl_a[-9:].count() > 0


def test_the_api_page_names_every_public_name():
    assert not set(wq.__all__) - set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    assert all(getattr(wq, name).__doc__ for name in wq.__all__)


def parse_command(line):
    """Raises unless the command line would take it."""
    name, *arguments = shlex.split(line, comments=True)[1:]
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    ClusterSettings.parse(given.get("cluster") or {})
    if str(given.get("pipeline")).startswith("pipelines/"):
        read_pipeline(ROOT / given["pipeline"])


def test_the_manuals_commands_are_the_command_lines():
    lines = [line for page in PAGES for text in blocks(page, "sh") for line in text.splitlines()]
    commands = [line for line in lines if line.startswith("wqscale ")]
    for file in [*PAGES, *(ROOT / "pipelines").glob("*.yaml"), *(ROOT / "wqscale").rglob("*.yaml")]:
        commands += re.findall(r"`(wqscale [^`]+)`", file.read_text())
    assert len(commands) > 30
    for command in set(commands):
        name, *arguments = shlex.split(command, comments=True)[1:]
        if arguments:
            parse_command(command)
        else:  # prose may name a command without its arguments
            assert name == "--help" or name in typer.main.get_command(app).commands, command


def test_the_readme_names_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    named = re.findall(r"`([\w-]+)`|\.\[(\w+)\]", (ROOT / "README.md").read_text())
    assert set(extras) - set(map("".join, named)) == {"bench", "dev"}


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
