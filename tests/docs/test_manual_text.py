"""The manual builds, and what it quotes and lists is what the product has."""

import ast
import inspect
import json
import re
import runpy
import shutil
import subprocess
import sys

import pytest
import yaml
from manual import CHECKOUT, DOCS, PAGES, blocks, name_of
from traitlets.config import Config

import dask_offload
from dask_offload.catalog.interop import jobqueue, labextension
from dask_offload.model.settings import Settings, read_settings
from dask_offload.model.spec import Options, Spec
from dask_offload.model.status import Cluster, Job
from dask_offload.model.validation import parse


def named_in(page):
    """The words that the page sets as code."""
    prose = re.sub(r"(?s)```.*?```", "", (DOCS / page).read_text())
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", prose))))


@pytest.mark.slow
def test_it_builds_with_no_broken_link_and_loads_nothing_from_other_hosts(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True)
    built = list(tmp_path.rglob("*.html"))
    assert len(built) >= len(PAGES) - 1
    for page in built:
        assert not re.findall(r'<(?:script|link|img)\b[^>]*="(?:https?:)?//', page.read_text())


def test_the_readme_links_to_every_page_of_the_guide_and_to_nothing_missing():
    links = re.findall(r"\]\((?!http)([^)#]+)", (CHECKOUT / "README.md").read_text())
    assert {CHECKOUT / link for link in links} >= set(DOCS.glob("*.md"))
    assert all((CHECKOUT / link).exists() for link in links)


def test_the_changelog_links_to_no_missing_page():
    links = re.findall(r"\]\((?!http)([^)#]+)", (CHECKOUT / "CHANGELOG.md").read_text())
    assert [link for link in links if not (CHECKOUT / link).exists()] == []


def test_generating_mends_a_stale_part_and_refuses_a_lost_mark(tmp_path):
    pages = runpy.run_path(str(CHECKOUT / "scripts/reference.py"))["pages"]
    shutil.copytree(DOCS / "reference", tmp_path, dirs_exist_ok=True)
    page = tmp_path / "settings.md"
    fresh = pages(tmp_path)[page]
    assert "| `tls` |" in fresh
    page.write_text(fresh.replace("| `tls` |", "| `ssl` |"))
    assert pages(tmp_path)[page] == fresh
    page.write_text(fresh.replace("<!-- end -->", ""))
    with pytest.raises(ValueError, match="must mark each"):
        pages(tmp_path)


def test_examples_and_pages_create_only_clusters_with_names_of_their_own():
    """`create` replaces the spec of a stopped cluster, and some examples end by deleting theirs."""
    texts = {name_of(page): page.read_text() for page in PAGES}
    for example in (CHECKOUT / "examples").glob("*.ipynb"):
        cells = json.loads(example.read_text())["cells"]
        texts[example.name] = "\n".join("".join(cell["source"]) for cell in cells)
    creation = re.compile(r"""(?:\bcreate\(\s*["']|dask offload create )([a-z][\w-]*)""")
    made = {(name, place) for place, text in texts.items() for name in creation.findall(text)}
    assert len(made) > 10
    assert {(name, place) for name, place in made if not name.startswith("demo")} == set()
    assert len(dict(made)) == len(made), "Two of them share a name"


def test_an_example_that_offloads_every_cell_ends_by_turning_that_off():
    for example in (CHECKOUT / "examples").glob("*.ipynb"):
        cells = ["".join(cell["source"]) for cell in json.loads(example.read_text())["cells"]]
        if any(cell.startswith("%offload on") for cell in cells):
            assert cells[-1] == "%offload off", example.name


def test_no_block_escapes_the_tests():
    known = {"python", "sh", "config", "yaml", "json", "text", "not run"}
    assert [str(block) for block in blocks() if block.kind not in known] == []
    assert 2 * len(blocks()) == sum(page.read_text().count("```") for page in PAGES)


@pytest.mark.parametrize("block", blocks("config"), ids=str)
def test_jupyter_config_is_accepted(block):
    from jupyter_server.serverapp import ServerApp
    from jupyterhub.app import JupyterHub

    config = Config()
    exec(block.code, {"c": config})
    assert read_settings(config.pop("DaskOffload", {}))[1] == []
    for section, values in config.items():
        owner = {"ServerApp": ServerApp, "JupyterHub": JupyterHub}[section]
        for name, value in values.items():
            owner.class_traits(config=True)[name].validate(None, value)


@pytest.mark.parametrize("block", blocks("yaml"), ids=str)
def test_dask_config_is_honoured_in_full(block):
    reading = labextension.read_config(
        yaml.safe_load(block.code)["labextension"], lambda _: Options(), Settings()
    )
    assert reading.clusters and not reading.problems


@pytest.mark.parametrize("block", blocks("json"), ids=str)
def test_json_is_a_spec_or_a_shortcut_for_a_command(block):
    data = json.loads(block.code)
    if "command" in data:
        assert f"'{data['command']}'" in (CHECKOUT / "labextension/src/commands/ids.ts").read_text()
    else:
        parse(Spec, data)


def test_every_message_that_the_reference_quotes_is_in_the_source():
    texts = {
        node.value
        for module in (CHECKOUT / "src").rglob("*.py")
        for node in ast.walk(ast.parse(module.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    source = "\n".join(texts)
    messages = re.findall(r"(?m)^\| `([^`]+)` \|", (DOCS / "reference/messages.md").read_text())
    assert len(messages) > 30
    parts = [part.strip() for message in messages for part in message.split("…")]
    assert [part for part in parts if part not in source] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("reference/spec.md", Spec.model_fields),
        ("reference/settings.md", Settings.model_fields),
        ("reference/rest.md", {*Cluster.model_fields, *Job.model_fields} - {"name"}),
        ("reference/python.md", dask_offload.__all__),
        ("reference/python.md", {name for name in dir(dask_offload.Cluster) if name[0] != "_"}),
        ("reference/moving.md", jobqueue.KEYS),
    ],
)
def test_the_reference_leaves_nothing_out(page, names):
    assert set(names) - named_in(page) == set()


def test_each_argument_of_slurmcluster_has_its_row():
    from dask_jobqueue.core import Job, JobQueueCluster
    from dask_jobqueue.slurm import SLURMJob

    arguments = {
        name
        for kind in (SLURMJob, Job, JobQueueCluster)
        for name, parameter in inspect.signature(kind).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }
    assert arguments - named_in("reference/moving.md") == {
        "scheduler"
    }  # which the cluster fills in
