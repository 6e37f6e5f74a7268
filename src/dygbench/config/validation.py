"""Error messages that name the invalid key and the nearest valid one."""

import re
import reprlib
import typing
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dygbench.errors import StudyError
from dygbench.utils.suggestions import find_close_name

_MAX_LISTED_ERRORS = 20
# The `repr` of a user's value, with long lists and strings abbreviated.
format_value = reprlib.Repr(maxlevel=2, maxstring=200, maxother=200).repr


def make_unknown_name_error(
    location: str, category: str, value: Any, choices: Iterable[Any]
) -> StudyError:
    names = [str(choice) for choice in choices]
    nearest = find_close_name(value, names)
    hint = f" Did you mean `{nearest}`?" if nearest else ""
    choice_list = f" Valid: {', '.join(names)}." if names else ""
    return StudyError(f"{location}: unknown {category} `{value}`.{hint}{choice_list}")


def validate_settings[Model: BaseModel](
    model: type[Model], content: Any, location: str = ""
) -> Model:
    """`content` as a `model`. A `StudyError` lists each invalid key, prefixed with `location`."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A union fails once per member; only the first failure is reported.
        messages: dict[str, str] = {}
        for details in error.errors():
            if len(messages) == _MAX_LISTED_ERRORS:
                messages[""] = f"Only the first {_MAX_LISTED_ERRORS} errors are listed."
                break
            path, parent_model = _resolve_location(model, details["loc"])
            key_path = f"{location}{path}".lstrip(".") or "the study"
            messages.setdefault(key_path, explain_error(key_path, details, parent_model))
        raise StudyError("\n".join(messages.values())) from None


def explain_error(
    location: str, details: ErrorDetails, parent_model: type[BaseModel] = BaseModel
) -> str:
    """The message for one pydantic error. `parent_model` supplies the valid keys."""
    match details["type"]:
        case "extra_forbidden":
            return str(
                make_unknown_name_error(
                    location, "key", details["loc"][-1], _get_field_types(parent_model)
                )
            )
        case "literal_error":
            choices = re.findall(r"[\w.]+", details["ctx"]["expected"].replace(" or ", " "))
            return str(make_unknown_name_error(location, "value", details["input"], choices))
        case "missing":
            return f"{location}: this is required."
        case "model_type" | "dict_type":
            value = format_value(details["input"])
            return f"{location}: expected a mapping of keys to values, not {value}."
    message = details["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return f"{location}: {message} (found {format_value(details['input'])})."


def _resolve_location(
    model: type[BaseModel], location: Sequence[int | str]
) -> tuple[str, type[BaseModel]]:
    """An error's key path as the user would write it, and the model that has its last key."""
    path, parent_model, child_model = "", model, _find_model_class(model)
    for segment in location:
        if isinstance(segment, int):
            path += f"[{segment}]"
        elif child_model is not None:
            path, parent_model = f"{path}.{segment}", child_model
            child_model = _find_model_class(_get_field_types(parent_model).get(segment))
        elif not re.search(r"\[|^(str|int|float|bool)$", segment):  # not a union's member
            path += f".{segment}"
    return path, parent_model


def _get_field_types(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _find_model_class(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_find_model_class, typing.get_args(annotation))), None)
