"""Write the files that derive from the source, or with `--check` find stale ones.

`make generate` and `make lint` run this. It needs the packages in `node_modules`.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import reference

from dask_offload.model.systems import SYSTEMS
from dask_offload.server.openapi import document

ROOT = Path(__file__).resolve().parent.parent
PANEL_TYPES = ROOT / "labextension/src/api/generated/schema.ts"
PANEL_FIELDS = ROOT / "labextension/src/api/generated/fields.ts"
CLI_FIELDS = ROOT / "src/dask_offload/cli/spec_fields.json"
REFERENCE = ROOT / "docs/reference"

HEADER = "/** Written by `make generate` from the models in src/dask_offload/. Do not edit. */\n\n"
SHAPES = {
    "string": "text",
    "number": "text",
    "integer": "count",
    "boolean": "switch",
    "array": "lines",
    "object": "pairs",
}


def node_tool(name: str, text: str, *arguments: str) -> str:
    """Pass text through a program from `node_modules`."""
    command = [str(ROOT / "node_modules/.bin" / name), *arguments]
    return subprocess.check_output(command, input=text, encoding="utf-8", cwd=ROOT)


def describe_field(schema: dict[str, Any]) -> dict[str, Any]:
    """What a flag or an input must know about one field of a spec."""
    value = next(each for each in schema.get("anyOf", [schema]) if each.get("type") != "null")
    return {
        "help": schema.get("description", ""),
        "shape": SHAPES.get(value.get("type"), "object"),
        "metavar": schema.get("x-metavar"),
        "choices": value.get("enum"),
        "slurmOnly": schema.get("x-slurm-only", False),
        "live": schema.get("x-live", False),
    }


def panel_types(api: dict[str, Any]) -> str:
    schemas_only = {**api, "paths": {}, "components": {"schemas": api["components"]["schemas"]}}
    types = node_tool("openapi-typescript", json.dumps(schemas_only))
    return types[types.index("export ") :]


def panel_fields(fields: dict[str, dict[str, Any]]) -> str:
    keys = ("help", "shape", "slurmOnly", "live", "perPool")
    table = {name: {key: field[key] for key in keys} for name, field in fields.items()}
    systems = {
        kind: {"name": s.name, "queue": s.queue, "clusterClass": s.cluster_class, "lacks": s.lacks}
        for kind, s in SYSTEMS.items()
    }
    tables = {"SPEC_FIELDS": table, "BATCH_SYSTEMS": systems}
    return "\n\n".join(f"export const {n} = {json.dumps(t)} as const;" for n, t in tables.items())


def cli_fields(fields: dict[str, dict[str, Any]]) -> str:
    """The fields in the order of `--help`. The name is an argument, not a flag."""
    keys = ("help", "shape", "metavar", "choices")
    names = [name for name in dict.fromkeys(["kind", "profile", *fields]) if name != "name"]
    table = {name: {key: fields[name][key] for key in keys if fields[name][key]} for name in names}
    return json.dumps(table, indent=2) + "\n"


def generated_files() -> dict[Path, str]:
    api = document("/")
    properties = api["components"]["schemas"]["Spec"]["properties"]
    fields = {name: describe_field(schema) for name, schema in properties.items()}
    for name, field in fields.items():
        field["perPool"] = name in api["components"]["schemas"]["Pool"]["properties"]
    typescript = {PANEL_TYPES: panel_types(api), PANEL_FIELDS: panel_fields(fields)}
    return {
        CLI_FIELDS: cli_fields(fields),
        **reference.pages(REFERENCE),
        **{
            path: node_tool("prettier", HEADER + text, "--stdin-filepath", str(path))
            for path, text in typescript.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if stale")
    check = parser.parse_args().check
    stale = {
        path: text
        for path, text in generated_files().items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }
    if check and stale:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"Out of date: {names}. Run `make generate`.")
    for path, text in stale.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
