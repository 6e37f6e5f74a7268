"""Resolves a model's entry in a study, or a class in memory, to a `ModelSpec`."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dygbench.config.declaration import (
    ModelDeclaration,
    ModelSpec,
    list_built_in_models,
    merge_declarations,
    read_declared_classes,
    read_signature,
)
from dygbench.config.schema import ModelEntry
from dygbench.config.signature import ClassOutline, build_signature
from dygbench.config.specs import KIND_SPECS
from dygbench.config.validation import make_unknown_name_error, validate_settings
from dygbench.errors import StudyError
from dygbench.types import Kind


def resolve_model(
    location: str, entry: ModelEntry, study_models: dict[str, ModelSpec], base_directory: Path
) -> ModelSpec:
    """The model that `entry` names.

    Args:
        location: The entry's key path in the study, for error messages.
        study_models: The study's top-level list, whose names a data set's list may repeat.
        base_directory: Where relative paths start.
    """
    model = _find_model(location, entry, study_models, base_directory)
    if entry.label is not None:
        model = model.model_copy(update={"label": entry.label})
    return add_kinds(location, model, entry.kinds)


def _find_model(
    location: str, entry: ModelEntry, study_models: dict[str, ModelSpec], base_directory: Path
) -> ModelSpec:
    available = {**list_built_in_models(), **study_models}
    if entry.implementation is None:
        if entry.name not in available:
            raise make_unknown_name_error(location, "model", entry.name, sorted(available))
        if not entry.check_leaks:
            raise StudyError(f"{location}.check_leaks: set it in the entry that has `class`.")
        return available[entry.name]
    if built_in := list_built_in_models().get(entry.implementation):
        return built_in.model_copy(update={"name": entry.name, "label": entry.name})
    model = resolve_user_model(
        f"{location}.class", entry.name, entry.implementation, base_directory
    )
    return model.model_copy(update={"check_leaks": entry.check_leaks})


def resolve_user_model(location: str, name: str, reference: str, base_directory: Path) -> ModelSpec:
    """The model that `reference`, written `file.py:Class`, names. The file is not executed."""
    file_name, _, class_name = reference.rpartition(":")
    if not file_name.endswith(".py") or not class_name:
        raise StudyError(
            f"{location}: write `file.py:Class` or a built-in model's name, not `{reference}`."
        )
    path = (base_directory / Path(file_name).expanduser()).resolve()
    if not path.is_file():
        raise StudyError(f"{location}: there is no file {path}.")
    classes = read_declared_classes(path, only=class_name)
    if class_name not in classes:
        raise make_unknown_name_error(location, f"class in {file_name}", class_name, classes)
    return _build_spec(
        reference,
        classes[class_name],
        name,
        path=path,
        class_name=class_name,
        signature=read_signature(path, class_name),
    )


def resolve_model_class(cls: type, kinds: Iterable[Kind] = ()) -> ModelSpec:
    """The model that a class in memory defines, with `cls` as its `implementation`.

    Args:
        cls: A model class. It needs no source file, and its declarations need not be literals.
        kinds: Kinds of data to add to those that the class declares.
    """
    if not isinstance(cls, type):
        raise StudyError(f"Expected a model class, not an instance of {type(cls).__name__}.")
    name, path = cls.__name__, _find_source_path(cls)
    for model in list_built_in_models().values():
        if (model.path, model.class_name) == (path, name):
            break
    else:
        attributes = merge_declarations([vars(base) for base in cls.__mro__])
        bases = [base for base in cls.__mro__ if not base.__module__.startswith("torch.")]
        signature = build_signature([*map(ClassOutline.from_class, bases)])
        model = _build_spec(name, attributes, name, path=path, class_name=name, signature=signature)
    return add_kinds(name, model.model_copy(update={"implementation": cls}), tuple(kinds))


def add_kinds(location: str, model: ModelSpec, extra_kinds: tuple[Kind, ...]) -> ModelSpec:
    """`model` with `extra_kinds` added. Streams and sequences have different model interfaces."""
    kinds = tuple(dict.fromkeys(model.kinds + extra_kinds))
    if not kinds:
        raise StudyError(
            f"{location}.kinds: specify the kinds of data that {model.name} supports: "
            f"{', '.join(KIND_SPECS)}."
        )
    declared_interfaces = {KIND_SPECS[kind].is_stream for kind in model.kinds}
    extra_interfaces = {KIND_SPECS[kind].is_stream for kind in extra_kinds}
    if declared_interfaces and extra_interfaces - declared_interfaces:
        raise StudyError(
            f"{location}.kinds: {model.name} is for {' and '.join(model.kinds)}. Series and "
            "snapshots can share a model; events cannot share one with either."
        )
    return model.model_copy(update={"kinds": kinds})


def _build_spec(location: str, attributes: dict[str, Any], name: str, **fields: Any) -> ModelSpec:
    declaration = validate_settings(ModelDeclaration, {"label": name, **attributes}, location)
    return ModelSpec(name=name, **fields, **dict(declaration))


def _find_source_path(cls: type) -> Path:
    try:
        return Path(inspect.getfile(cls)).resolve()
    except OSError, TypeError:  # defined in a notebook or an interactive session
        return Path(f"<{cls.__module__}>")
