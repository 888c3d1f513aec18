"""The files in deploy/, each before its linter."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from wqscale.pipeline.clusters import ClusterSettings

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
pytestmark = pytest.mark.slow


def lint(program, *arguments, text=None):
    if not shutil.which(program):
        pytest.skip(f"needs {program}: source .ci/services")
    result = subprocess.run([program, *arguments], input=text, capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_batch_scripts():
    lint("shellcheck", DEPLOY / "slurm.sh", DEPLOY / "pbs.sh")


def test_the_dockerfile():
    lint("hadolint", DEPLOY / "Dockerfile")


def test_the_apptainer_definition():
    """Apptainer has no linter, so a parser reads the file and shellcheck its commands."""
    parsed = lint("spython", "recipe", "--parser=singularity", "--writer=docker", DEPLOY / "apptainer.def")
    sources, commands = (
        re.findall(pattern, parsed, re.M) for pattern in (r"^ADD (\S+)", r"^(?:RUN|CMD) (.*)")
    )
    assert parsed.startswith("FROM python:3")
    assert sources and all((ROOT / source).exists() for source in sources)
    assert any("pip install" in command for command in commands)
    lint("shellcheck", "--shell=sh", "-", text="\n".join(commands))


def test_the_kubernetes_job(tmp_path):
    """The validator knows no custom resource, so it is given the pods and the service that this one holds."""
    job, policy = YAML(typ="safe").load_all(DEPLOY / "kubernetes.yaml")
    runner, cluster = job["spec"]["job"]["spec"], job["spec"]["cluster"]["spec"]
    parts = [("Pod", spec) for spec in (runner, cluster["worker"]["spec"], cluster["scheduler"]["spec"])]
    parts.append(("Service", cluster["scheduler"]["service"]))
    resources = [
        {"apiVersion": "v1", "kind": kind, "metadata": job["metadata"], "spec": spec} for kind, spec in parts
    ]
    (tmp_path / "parts.yaml").write_text("\n---\n".join(map(json.dumps, [*resources, policy])))
    assert lint("kubernetes-validate", "--strict", tmp_path / "parts.yaml").count("passed") == 5
    option = re.sub(r"\$\(\w+\)", "tcp://scheduler:8786", runner["containers"][0]["args"][-1])
    assert ClusterSettings.model_validate(option).address == "tcp://scheduler:8786"
