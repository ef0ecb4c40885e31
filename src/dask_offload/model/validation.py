"""Read JSON into models: strictly for requests, and tolerantly for the server's answers."""

import difflib
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from .errors import Invalid, Problem
from .units import listing

Model = TypeVar("Model", bound=BaseModel)

_MOST_PROBLEMS = 20
_IN_AN_ANSWER = {"in_an_answer": True}


def suggestion(word: str, choices: Iterable[str]) -> str:
    """` Did you mean 'x'?`, or nothing where no choice is near."""
    near = difflib.get_close_matches(word[:80].lower(), list(choices), n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


def spelled(typed: str, names: Iterable[str], field: str) -> str | None:
    """The one name that differs from `typed` at most in case. Raises Invalid if several do."""
    alike = list(dict.fromkeys(name for name in names if name.casefold() == typed.casefold()))
    if typed in alike:
        return typed
    if len(alike) > 1:
        raise Invalid.at(field, f"{typed!r} could mean {listing(alike)}. Write it exactly.")
    return alike[0] if alike else None


class Answer(BaseModel):
    """The body of an answer from the server, which may be of a later release than its reader.

    `model_validate` ignores unknown fields at any depth, also in a `Request` such as a spec.
    """

    @classmethod
    def model_validate(cls: type[Model], obj: Any, **options: Any) -> Model:
        options["context"] = _IN_AN_ANSWER
        return super().model_validate(obj, **options)


def _none_if_unknown(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValidationError:
        return None


#: Marks an optional code in an answer. A code that only a later release knows is read as None.
OPEN_ENDED = WrapValidator(_none_if_unknown)


class Request(BaseModel):
    """A model of user input. An unknown field is refused, with the nearest known name.

    Inside an `Answer`, an unknown field is dropped instead.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _handle_unknown_fields(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        if info.context == _IN_AN_ANSWER:
            return {key: value for key, value in data.items() if key in cls.model_fields}
        errors: list[InitErrorDetails] = []
        for key in [key for key in data if key not in cls.model_fields][:_MOST_PROBLEMS]:
            shown = ascii(key).strip("'")[:80]
            error = PydanticCustomError("unknown", "{advice}", {"advice": cls.advice_on(shown)})
            errors.append({"type": error, "loc": (shown,), "input": shown})
        if errors:
            raise ValidationError.from_exception_data(cls.__name__, errors)
        return data

    @classmethod
    def advice_on(cls, unknown: str) -> str:
        """What to say of a field that this model does not have."""
        hint = suggestion(unknown, cls.model_fields) or f" Use {', '.join(cls.model_fields)}."
        return f"There is no such field.{hint}"


def _problem(error: ErrorDetails) -> Problem:
    path = [str(part) for part in error["loc"] if part != "[key]"]
    at = 2 if path[:1] == ["pools"] else 0
    if path[at : at + 2] in (["scaling", "fixed"], ["scaling", "adaptive"]):
        del path[at + 1]  # pydantic names the branch of the union, which is no field
    match error["type"]:
        case "value_error":
            message = str(error["ctx"]["error"])
        case "unknown":
            message = error["msg"]
        case "int_parsing" | "int_type" | "int_from_float":
            message = "It must be a whole number."
        case "missing":
            message = "It is required."
        case "model_type" | "model_attributes_type" | "dict_type":
            message = "It must be a JSON object."
        case "union_tag_invalid" | "union_tag_not_found":
            message = 'Its "mode" must be "fixed" or "adaptive".'
        case _:
            message = error["msg"].replace("Input should", "It must").rstrip(".") + "."
    return Problem(".".join(path)[:200] or None, message)


def parse(model: type[Model], data: object) -> Model:
    """Read user input into a model. Raises Invalid, with a problem for each bad field."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Invalid.of(*map(_problem, error.errors()[:_MOST_PROBLEMS])) from None
