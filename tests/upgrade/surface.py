"""Prints, as JSON, all that the installed release lets its users name: `python surface.py TREE`.

It runs under each release in turn. `offers` are facts that must stay true. `demands` are pairs of
an offer and something that its user must then give, and no offer may gain one.
"""

import inspect
import json
import re
import sys
from collections import defaultdict
from importlib.metadata import entry_points
from pathlib import Path

import dask_offload
from dask_offload.model.settings import Settings
from dask_offload.server.openapi import document

offers = defaultdict(set)
demands = defaultdict(set)


def add_schema(part, place, schema, root, *, is_answer=False):
    """Fields go by their path, so the classes behind them may be renamed."""

    def descend(place, schema):
        add_schema(part, place, schema, root, is_answer=is_answer)

    offers[part].add(place)
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        descend(place, target)
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        descend(place, choice)
    for name, field in schema.get("properties", {}).items():
        descend(f"{place}.{name}", field)
    for entry in ("items", "additionalProperties"):
        if schema.get(entry):
            descend(f"{place}[]", schema[entry])
    for entry in schema.get("patternProperties", {}).values():
        descend(f"{place}[]", entry)
    for key in ("type", "const", "default"):
        if key in schema:
            offers[part].add(f"{place} has the {key} {schema[key]!r}")
    if is_answer:
        offers[part].update(f"{place}.{name} is always sent" for name in schema.get("required", ()))
        if "enum" in schema:  # a released kernel refuses any other value
            offers[part].add(f"{place} is one of {sorted(schema['enum'])}")
    else:
        offers[part].update(f"{place} may be {value!r}" for value in schema.get("enum", ()))
        demands[part].update((place, name) for name in schema.get("required", ()))


def add_routes():
    api = document("/")
    for path, operations in api["paths"].items():
        for verb, operation in operations.items():
            route = f"{verb.upper()} {api['servers'][0]['url']}{path}"
            offers["routes"].update([route, f"{route} is named {operation['operationId']}"])
            for argument in operation["parameters"]:
                add_schema("routes", f"{route} ?{argument['name']}", argument["schema"], api)
                if argument.get("required"):
                    demands["routes"].add((route, argument["name"]))
            if body := operation.get("requestBody"):
                schema = body["content"]["application/json"]["schema"]
                add_schema("fields", f"{route} body", schema, api)
                if body["required"]:
                    demands["routes"].add((route, "a body"))
            for status, answer in operation["responses"].items():
                offers["routes"].add(f"{route} answers {status}")
                if "$ref" in answer:
                    answer = api["components"]["responses"][status]
                for content in answer.get("content", {}).values():
                    add_schema(
                        "fields", f"{route} {status}", content["schema"], api, is_answer=True
                    )


def add_command(line, command):
    offers["commands"].add(line)
    offers["flags"].add(line)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, argument in enumerate(arguments):
        offers["flags"].add(f"{line} argument {position} takes {argument.nargs}")
        if argument.required:
            demands["flags"].add((line, f"argument {position}"))
    for option in (each for each in command.params if each not in arguments):
        for flag in (*option.opts, *option.secondary_opts):
            offers["flags"].add(f"{line} {flag} takes {0 if option.is_flag else option.nargs}")
            choices = getattr(option.type, "choices", ())
            offers["flags"].update(f"{line} {flag} may be {choice}" for choice in choices)
            if option.multiple:
                offers["flags"].add(f"{line} {flag} may be repeated")
        if option.required:
            demands["flags"].add((line, option.opts[0]))
    for name, below in getattr(command, "commands", {}).items():
        add_command(f"{line} {name}", below)


def add_settings():
    schema = Settings.model_json_schema()
    add_schema("settings", "c.DaskOffload", schema, schema)
    (extension,) = dask_offload._jupyter_server_extension_points()
    app = extension["app"]
    traits = app.class_traits(config=True).keys() & Settings.model_fields.keys()
    offers["settings"].update(f"Jupyter reads c.{app.__name__}.{name}" for name in traits)


def add_panel(folder):
    ids = (folder / "src" / "commands" / "ids.ts").read_text()
    offers["panel"].update(re.findall(r"'(dask-offload:[\w-]+)'", ids))
    schema = json.loads((folder / "schema" / "plugin.json").read_text())
    add_schema("panel", "settings", schema, schema)


def add_signature(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            offers["python"].add(f"{name} takes {each.kind.description} arguments")
            continue
        if each.kind is not each.KEYWORD_ONLY:
            offers["python"].add(f"{name} takes {each.name} as argument {position}")
        if each.kind is not each.POSITIONAL_ONLY:
            offers["python"].add(f"{name} takes {each.name} by keyword")
        if each.default is each.empty:
            demands["python"].add((name, each.name))
        else:
            offers["python"].add(f"{name} has the default {each.name}={each.default!r}")


def add_python(name, value):
    offers["python"].add(name)
    if inspect.isfunction(value):
        add_signature(name, value)
    elif isinstance(value, property):
        offers["python"].add(f"{name} is a property")
    elif inspect.isclass(value):
        bases = [each for each in value.__mro__ if each.__module__ == "builtins"]
        offers["python"].update(f"{name} is a {base.__name__}" for base in bases)
        for member, found in inspect.getmembers(value):
            if not member.startswith("_") or member in ("__init__", "__call__"):
                add_python(f"{name}.{member}", found)


if __name__ == "__main__":
    add_routes()
    (group,) = entry_points(group="dask_cli", name="offload")
    add_command("dask offload", group.load())
    add_settings()
    add_panel(Path(sys.argv[1]) / "labextension")
    for name in (*dask_offload.__all__, "load_ipython_extension"):
        add_python(name, getattr(dask_offload, name))
    add_python("@offload", type(dask_offload.offload("gpu")(abs)))
    (package,) = dask_offload.__path__
    print(json.dumps({"package": package, "offers": offers, "demands": demands}, default=sorted))
