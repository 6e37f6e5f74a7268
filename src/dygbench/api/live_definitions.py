"""The syntax tree and the namespace of a class or function in the running interpreter.

`inspect.getsource` finds a class through its module's file, which a notebook does not have. The
source is therefore found through the code objects of the methods, or in `linecache`.
"""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from types import FunctionType
from typing import Any

from dygbench.errors import ModelError

Definition = type | FunctionType
DefinitionNode = ast.ClassDef | ast.FunctionDef


def parse_definition(definition: Definition) -> DefinitionNode:
    """Return a new syntax tree of the statement that created `definition`."""
    if isinstance(definition, type):
        line_number = vars(definition).get("__firstlineno__")
    else:
        line_number = definition.__code__.co_firstlineno
    for lines in _iter_candidate_sources(definition):
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse("".join(lines))):
                if (
                    isinstance(node, DefinitionNode)
                    and node.name == definition.__name__
                    and get_first_line_number(node) == line_number
                ):
                    return node
    raise ModelError(
        f"The source of `{definition.__qualname__}` is not available. Define it with `class` or "
        "`def` in a file or a notebook cell, and do not edit that file while it runs."
    )


def get_first_line_number(node: DefinitionNode) -> int:
    """Return the line that the interpreter records: that of the first decorator, if any."""
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno


def get_namespace(definition: Definition) -> dict[str, Any]:
    """Return the globals and the closure variables that the code of `definition` can read."""
    functions = list(iter_functions(definition))
    module = sys.modules.get(definition.__module__)
    namespace = dict(functions[0].__globals__ if functions else getattr(module, "__dict__", {}))
    for function in functions:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # the variable is not assigned yet
                namespace[name] = cell.cell_contents
    return namespace


def iter_functions(definition: Definition) -> Iterator[FunctionType]:
    """Yield `definition` if it is a function, or else the methods that its body defines."""
    if not isinstance(definition, type):
        yield definition
        return
    for name, attribute in vars(definition).items():
        member = unwrap_member(attribute)
        qualified_name = f"{definition.__qualname__}.{name}"
        if isinstance(member, type) and member.__qualname__ == qualified_name:
            yield from iter_functions(member)
        elif isinstance(member, FunctionType) and member.__code__.co_qualname == qualified_name:
            yield member


def unwrap_member(attribute: Any) -> Any:
    """Return the function behind a property or a decorator, or else `attribute` itself."""
    if isinstance(attribute, property):
        attribute = attribute.fget
    elif isinstance(attribute, cached_property):
        attribute = attribute.func
    return attribute if isinstance(attribute, type) else inspect.unwrap(attribute)


def _iter_candidate_sources(definition: Definition) -> Iterator[list[str]]:
    if function := next(iter_functions(definition), None):
        with suppress(OSError):
            yield inspect.findsource(function.__code__)[0]
        return
    # A class without methods has no code object that names its file.
    if file_name := getattr(sys.modules.get(definition.__module__), "__file__", None):
        yield linecache.getlines(file_name)
    for entry in reversed(list(linecache.cache.values())):  # the latest cell first
        if len(entry) == 4 and entry[1] is None:  # without an mtime, so not from a file
            yield entry[2]
