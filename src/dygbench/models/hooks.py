"""Validates a model's hooks, and finds methods that resemble one but that nothing calls."""

import difflib
import inspect
from collections.abc import Collection, Iterator, Mapping
from types import CellType, CodeType, FunctionType

from torch import Tensor

from dygbench.errors import ModelError
from dygbench.utils.suggestions import find_close_name

# Their classes call the methods that a subclass overrides, as `MessagePassing` calls `update`.
_FRAMEWORK_PACKAGES = ("builtins", "typing", "torch", "torch_geometric")
# Their classes declare hooks that only their own trainer calls.
_TRAINER_PACKAGES = ("lightning", "pytorch_lightning")
_MIN_SIMILARITY = 0.75

_OPTIMIZER_HINT = "The engine owns the optimizer: configure it in `grid` and `training`."
_LOSS_HINT = "`compute_loss` can replace the task's loss, or add a term to it."
_LOOP_HINT = "The engine owns the training and evaluation loops."
_STATE_HINT = "The engine passes the state to `forward`; a model keeps none in its attributes."
# Words in a method's name that mark it as a hook of another framework.
_HINTS = {
    **dict.fromkeys(["optimizer", "optimizers", "scheduler", "schedulers"], _OPTIMIZER_HINT),
    **dict.fromkeys(["loss", "losses", "criterion", "regularizer"], _LOSS_HINT),
    **dict.fromkeys(["step", "epoch", "batch", "fit", "predict", "backward"], _LOOP_HINT),
    **dict.fromkeys(["update", "state", "memory", "hidden"], _STATE_HINT),
    **dict.fromkeys(["decoder", "embed"], ""),
}


def defines_method(model_class: type, name: str) -> bool:
    """Whether `name` is defined by the model, and not by torch or the engine's base classes."""
    return any(name in vars(base) for base in _list_model_bases(model_class))


def list_hook_arguments(
    model_class: type, hook: str, valid_names: Collection[str]
) -> tuple[str, ...] | None:
    """The parameters of the method `hook`, which are passed by name; None if it is not defined."""
    if not defines_method(model_class, hook):
        return None
    names = tuple(inspect.signature(getattr(model_class, hook)).parameters)
    is_static = isinstance(inspect.getattr_static(model_class, hook), staticmethod | classmethod)
    names = names if is_static else names[1:]
    _require_arguments(model_class.__name__, hook, names, valid_names)
    if not names:
        raise ModelError(
            f"{model_class.__name__}.{hook} must name at least one of: {', '.join(valid_names)}."
        )
    return names


def select_hook_arguments[Value](
    class_name: str, hook: str, names: Collection[str], values: Mapping[str, Value]
) -> dict[str, Value]:
    """The entries `names` of `values`, which holds what the present task can provide."""
    _require_arguments(class_name, hook, names, values)
    return {name: values[name] for name in names}


def check_hook_output(model: object, hook: str, output: object, shape: tuple[int, ...]) -> Tensor:
    """`output`, which the method `hook` of `model` returned, if it is a tensor of `shape`."""
    if not isinstance(output, Tensor) or output.shape != shape:
        raise ModelError(
            f"{type(model).__name__}.{hook} must return a tensor of shape {tuple(shape)} here, "
            f"not {describe_output(output)}."
        )
    return output


def describe_output(output: object) -> str:
    """The shape of a tensor, or the type of anything else."""
    return str(tuple(output.shape)) if isinstance(output, Tensor) else type(output).__name__


def _require_arguments(
    class_name: str, hook: str, names: Collection[str], valid_names: Collection[str]
) -> None:
    for name in names:
        if name not in valid_names:
            raise ModelError(
                f"{class_name}.{hook} asks for `{name}`. Here it receives any of these that it "
                f"names: {', '.join(valid_names)}."
            )


def check_hooks(model_class: type, hooks: Collection[str]) -> None:
    """Reject a public method that resembles a hook, is not in `hooks`, and is never referenced.

    Raises:
        ModelError: It names the method and the nearest of `hooks`, if one is close.
    """
    bases = _list_model_bases(model_class)
    attributes = [item for base in bases for item in vars(base).items()]
    used_names = {*hooks, *_collect_referenced_names([value for _, value in attributes])}
    for base in model_class.__mro__:
        if _get_package(base) in _FRAMEWORK_PACKAGES:
            used_names.update(vars(base))
    for name, value in attributes:
        is_method = isinstance(value, FunctionType | staticmethod | classmethod)
        if not is_method or name.startswith("_") or name in used_names:
            continue
        hints = [_HINTS[word] for word in name.split("_") if word in _HINTS]
        is_misspelled = difflib.get_close_matches(name, hooks, 1, _MIN_SIMILARITY)
        if hints or is_misspelled:
            nearest = is_misspelled[0] if is_misspelled else find_close_name(name, hooks)
            nearest = nearest or find_close_name(name.rpartition("_")[2], hooks)
            suggestion = (
                f"nearest hook is `{nearest}`" if nearest else f"hooks are {', '.join(hooks)}"
            )
            hint = "" if is_misspelled else hints[0]
            raise ModelError(
                f"{model_class.__name__}.{name} would be ignored: neither the engine nor the class "
                f"calls it. The {suggestion}. Rename it, remove it, or mark it as "
                f"private with a leading underscore. {hint}".rstrip()
            )


def _list_model_bases(model_class: type) -> list[type]:
    return [
        base
        for base in model_class.__mro__
        if _get_package(base) not in (*_FRAMEWORK_PACKAGES, *_TRAINER_PACKAGES)
        and base.__module__ != "dygbench.models.base"
    ]


def _get_package(base: type) -> str:
    return base.__module__.partition(".")[0]


def _collect_referenced_names(attributes: list[object]) -> set[str]:
    """The names and strings in the methods, and in the same-module code that they refer to.

    Bytecode is read, because a class that was defined in a notebook has no source file.
    """
    names: set[str] = set()
    visited: set[FunctionType] = set()
    pending = [function for value in attributes for function in _iter_functions(value)]
    while pending:
        function = pending.pop()
        if function in visited:
            continue
        visited.add(function)
        for name in _iter_code_names(function.__code__):
            names.add(name)
            value = function.__globals__.get(name)
            if getattr(value, "__module__", None) == function.__module__:
                members = vars(value).values() if isinstance(value, type) else [value]
                pending += [each for member in members for each in _iter_functions(member)]
    return names


def _iter_functions(value: object) -> Iterator[FunctionType]:
    """The functions behind a method, a property or a decorated function."""
    for attribute in ("fget", "func", "__func__"):
        if not isinstance(value, type):
            value = getattr(value, attribute, value)
    if callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
        yield function
        # A decorator without `functools.wraps` holds the function in its closure.
        for cell in function.__closure__ or ():
            if isinstance(content := _read_cell(cell), FunctionType):
                yield content


def _read_cell(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is not assigned yet
        return None


def _iter_code_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_names(constant)
        elif isinstance(constant, str):
            yield constant
