"""The parts of docs/reference/ that derive from the source. `generate.py` writes them.

A page marks each part, and all that stands outside the marks is written by hand:

    <!-- generated: routes. Change the source, and run `make generate`. -->
    <!-- end -->
"""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel

import dask_offload
from dask_offload.cli import offload
from dask_offload.model.settings import Settings
from dask_offload.server.openapi import document
from dask_offload.server.traits import SettingTraits

Schema = dict[str, Any]

_PART = re.compile(r"(<!-- generated: ([\w ]+)\.[^\n]*-->\n).*?(<!-- end -->)", re.DOTALL)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()) for cell in cells) + " |"

    return "\n".join([line(head), "|" + "---|" * len(head), *map(line, rows)])


def as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def prose(text: str) -> str:
    """Plain help as Markdown: its flags are set as code, and its stars stay stars."""
    pieces = text.split("`")
    pieces[::2] = [
        re.sub(r"(?<![\w-])--[a-z][\w=-]*", r"`\g<0>`", piece).replace("*", r"\*")
        for piece in pieces[::2]
    ]
    return "`".join(pieces)


def schemas() -> dict[str, Schema]:
    return dict(document("/")["components"]["schemas"])


def spec_fields() -> str:
    def row(name: str, field: Schema) -> list[str]:
        marks = {
            "batch only": field.get("x-slurm-only"),
            "per pool": name in schemas()["Pool"]["properties"],
            "live": field.get("x-live"),
        }
        notes = ", ".join(mark for mark, applies in marks.items() if applies)
        return [f"`{name}`", prose(field.get("description", "")), notes]

    fields = schemas()["Spec"]["properties"]
    rows = [row(name, field) for name, field in fields.items() if name != "name"]
    return table(["Field", "Meaning", "Notes"], rows)


def settings() -> str:
    traits = SettingTraits.class_traits()
    rows = []
    for name, field in Settings.model_fields.items():
        meaning = prose(traits[name].help)
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {as_code(map(json.dumps, get_args(field.annotation)))}."
        default = {} if isinstance(field.default, BaseModel) else field.default
        shown = json.dumps(default) if isinstance(default, str) else repr(default)
        rows.append([f"`{name}`", "" if default is None else f"`{shown}`", meaning])
    return table(["Setting", "Default", "Meaning"], rows)


def _flags(command: click.Command) -> list[tuple[str, str]]:
    context = click.Context(command)
    options = [each for each in command.params if isinstance(each, click.Option)]
    return [record for option in options if (record := option.get_help_record(context))]


def _command(command: click.Command) -> str:
    usage = " ".join(command.collect_usage_pieces(click.Context(command)))
    paragraphs = inspect.cleandoc(command.help or "").split("\n\n")
    # click marks examples with \b. They are left to `--help`, as the tests run the manual's own.
    text = [prose(paragraph) for paragraph in paragraphs if not paragraph.startswith("\b")]
    flags, of_create = _flags(command), _flags(offload.commands["create"])
    if command.name == "doctor":  # whose help says that it takes the flags of `create`
        flags = [flag for flag in flags if flag not in of_create]
    rows = [
        [f"`{flag.replace('|', ', ')}`", prose(meaning).replace("<", "&lt;")]
        for flag, meaning in flags
        if flag != "--json"
    ]
    parts = [f"### {command.name}", f"`dask offload {command.name} {usage}`", *text]
    return "\n\n".join([*parts, table(["Flag", "Meaning"], rows)] if rows else parts)


def commands() -> str:
    names = offload.list_commands(click.Context(offload))
    return "\n\n".join(_command(offload.commands[name]) for name in names)


def _type_name(schema: Schema) -> str:
    if "$ref" in schema:
        return f"`{schema['$ref'].rpartition('/')[2]}`"
    if "anyOf" in schema:
        return " or ".join(map(_type_name, schema["anyOf"]))
    if schema.get("type") == "array":
        return f"a list of {_type_name(schema['items'])}"
    return "JSON"


def _content(message: Schema) -> str:
    content = message.get("content")
    return _type_name(content["application/json"]["schema"]) if content else ""


def _operations() -> list[tuple[str, Schema]]:
    return [
        (f"{verb.upper()} {path.removeprefix('/')}", operation)
        for path, verbs in document("/")["paths"].items()
        for verb, operation in verbs.items()
    ]


def _query(operation: Schema) -> dict[str, str]:
    arguments = operation["parameters"]
    return {each["name"]: each["description"] for each in arguments if each["in"] == "query"}


def routes() -> str:
    rows = []
    for route, operation in _operations():
        status = min(operation["responses"])
        query = _query(operation)
        rows.append(
            [
                f"`{route}`",
                operation["summary"] + (f". Query: {as_code(query)}" if query else ""),
                _content(operation.get("requestBody", {})),
                f"{status} {_content(operation['responses'][status])}",
            ]
        )
    arguments = {name: text for _, each in _operations() for name, text in _query(each).items()}
    return "\n\n".join(
        [
            table(["Route", "What it does", "Body", "Answer"], rows),
            table(["Query", "Meaning"], [[f"`{name}`", text] for name, text in arguments.items()]),
        ]
    )


def objects() -> str:
    def row(name: str, schema: Schema) -> list[str]:
        summary = schema.get("description", "").partition("\n\n")[0]
        return [f"`{name}`", summary, as_code(schema.get("properties", ()))]

    return table(["Object", "What it is", "Fields"], [row(*each) for each in schemas().items()])


def errors() -> str:
    answers = document("/")["components"]["responses"]
    return table(["Status", "Cause"], [[code, it["description"]] for code, it in answers.items()])


def _member(name: str, value: object) -> str:
    """A name, with its arguments where it is a function, above its docstring."""
    if inspect.isfunction(value):
        arguments = [
            each.replace(annotation=each.empty)
            for each in inspect.signature(value).parameters.values()
            if each.name != "self"
        ]
        name += str(inspect.Signature(arguments))
    return f"**`{name}`**\n\n{inspect.getdoc(value) or ''}".strip()


def functions() -> str:
    return "\n\n".join(_member(name, getattr(dask_offload, name)) for name in dask_offload.__all__)


def cluster_members() -> str:
    handle = dask_offload.Cluster
    members = {name: getattr(handle, name) for name in dir(handle) if name[0] != "_"}
    described = {
        name: value
        for name, value in members.items()
        if (inspect.isfunction(value) or isinstance(value, property)) and value.__doc__
    }
    entries = [_member(name, value) for name, value in described.items()]
    if others := [name for name in members if name not in described]:
        entries.append(f"It also has {as_code(others)}.")
    return "\n\n".join(entries)


PARTS: dict[str, Callable[[], str]] = {
    "spec fields": spec_fields,
    "settings": settings,
    "commands": commands,
    "routes": routes,
    "objects": objects,
    "errors": errors,
    "functions": functions,
    "cluster members": cluster_members,
}


def pages(folder: Path) -> dict[Path, str]:
    """The text that each page should have. Raises unless each part is marked exactly once."""
    texts = {page: page.read_text(encoding="utf-8") for page in sorted(folder.glob("*.md"))}
    marked = sorted(match[2] for text in texts.values() for match in _PART.finditer(text))
    if marked != sorted(PARTS):
        raise ValueError(f"{folder} must mark each of {sorted(PARTS)} once, but has {marked}.")
    return {
        page: _PART.sub(lambda match: f"{match[1]}\n{PARTS[match[2]]()}\n\n{match[3]}", text)
        for page, text in texts.items()
    }
