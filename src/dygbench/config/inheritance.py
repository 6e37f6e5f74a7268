"""Finds the base classes of a class from source files, without importing them."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from dygbench.errors import StudyError
from dygbench.utils.files import PACKAGE_DIRECTORY


class ClassDefinition(NamedTuple):
    path: Path
    node: ast.ClassDef


class BaseClassResolver:
    """Follows imports into dygbench, the files beside a model's file, and the package around it.

    Args:
        model_path: The file that holds the model's class.
        parse: Returns the syntax tree of a file, and the same object for the same file.
    """

    def __init__(self, model_path: Path, parse: Callable[[Path], ast.Module]) -> None:
        packages = takewhile(lambda each: (each / "__init__.py").is_file(), model_path.parents)
        self._search_path = [model_path.parent, *[each.parent for each in packages][-1:]]
        self._parse = parse
        self._stubs: dict[ClassDefinition, type] = {}
        self._active_lookups: set[tuple[Path, str]] = set()

    def compute_mro(self, definition: ClassDefinition) -> list[ClassDefinition]:
        """`definition` and its resolvable bases, in Python's method resolution order."""
        stubs = self._build_stub(definition).__mro__
        return [vars(stub)["definition"] for stub in stubs if "definition" in vars(stub)]

    def _build_stub(self, definition: ClassDefinition) -> type:
        """An empty class with the same ancestry, so that Python itself orders the bases."""
        if definition not in self._stubs:
            path, node = definition
            self._stubs[definition] = object  # terminates circular inheritance
            resolved = (self._resolve_expression(path, base, node.lineno) for base in node.bases)
            bases = tuple(self._build_stub(base) for base in resolved if base)
            try:
                self._stubs[definition] = type(node.name, bases, {"definition": definition})
            except TypeError as error:
                raise StudyError(f"{path}, line {node.lineno}: {error}.") from None
        return self._stubs[definition]

    def _resolve_expression(
        self, path: Path, expression: ast.expr, before_line: int
    ) -> ClassDefinition | None:
        if isinstance(expression, ast.Subscript):  # a generic base
            expression = expression.value
        return self._resolve_name(path, ast.unparse(expression).split("."), before_line)

    def _resolve_name(
        self, path: Path, parts: list[str], before_line: int = sys.maxsize
    ) -> ClassDefinition | None:
        """The class that the dotted name `parts` refers to at `before_line` of the file `path`."""
        for statement in _iter_latest_first(self._parse(path).body):
            if statement.lineno >= before_line:
                continue
            match statement:
                case ast.ClassDef(name=name) if name == parts[0]:
                    return ClassDefinition(path, statement) if len(parts) == 1 else None
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name == parts[0]:
                    aliased = [*ast.unparse(value).split("."), *parts[1:]]
                    return self._resolve_name(path, aliased, statement.lineno)
                case ast.Import() | ast.ImportFrom():
                    for level, absolute_parts in _expand_import(statement, parts):
                        if definition := self._resolve_import(path, level, absolute_parts):
                            return definition
        return None

    def _resolve_import(self, path: Path, level: int, parts: list[str]) -> ClassDefinition | None:
        """The class that `parts` names, after `level` leading dots, in an import in `path`."""
        if level:
            roots = list(path.parents[level - 1 : level])
        elif parts[0] == PACKAGE_DIRECTORY.name:
            roots = [PACKAGE_DIRECTORY.parent]
        else:
            roots = [] if parts[0] in sys.stdlib_module_names else self._search_path
        for module_path, attribute_parts in _iter_module_candidates(roots, parts, level > 0):
            lookup = (module_path, attribute_parts[-1])
            if lookup in self._active_lookups:  # a circular import
                continue
            self._active_lookups.add(lookup)
            definition = self._resolve_name(module_path, attribute_parts)
            self._active_lookups.remove(lookup)
            if definition:
                return definition
        return None


def _iter_latest_first(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Top-level statements in reverse order. A `try` body takes precedence over its handlers."""
    for statement in reversed(statements):
        if isinstance(statement, ast.Try):
            for body in (statement.body, *(handler.body for handler in statement.handlers)):
                yield from _iter_latest_first(body)
        else:
            yield statement


def _expand_import(
    statement: ast.Import | ast.ImportFrom, parts: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """The leading dots and the full name of `parts`, if `statement` can bind its first part."""
    level, module = getattr(statement, "level", 0), getattr(statement, "module", None)
    prefix = module.split(".") if module else []
    for alias in statement.names:
        if alias.asname == parts[0]:
            yield level, [*prefix, *alias.name.split("."), *parts[1:]]
        elif alias.asname is None and alias.name.partition(".")[0] in (parts[0], "*"):
            yield level, [*prefix, *parts]


def _iter_module_candidates(
    roots: Iterable[Path], parts: list[str], is_relative: bool
) -> Iterator[tuple[Path, list[str]]]:
    """Each existing file that a prefix of `parts` names, longest first, and the remaining parts."""
    for root in roots:
        for length in reversed(range(0 if is_relative else 1, len(parts))):
            stem = root.joinpath(*parts[:length])
            paths = [stem / "__init__.py", *([Path(f"{stem}.py")] if length else [])]
            yield from ((path, parts[length:]) for path in paths if path.is_file())
