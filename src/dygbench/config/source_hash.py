"""Hashes of a user's model code that change when its behavior can, and not with its comments.

A file is read once per process, so a hash describes the code that the process has loaded.
"""

import ast
import hashlib
import sys
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from dygbench.config.declaration import ModelSpec, get_declared_name, parse_source
from dygbench.config.numerics import CHANGES, get_versions
from dygbench.utils.files import compute_file_checksum

MISSING = "missing"
# Importing these has no effect on code that does not use the imported name.
_PURE_LIBRARIES = {"dygbench", "numpy", "pandas", "scipy", "sklearn", "torch", "torch_geometric"}
# Code that uses one of these can reach a definition without spelling its name.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "__globals__", "__subclasses__"}
_PURE_DECORATORS = {"dataclass", "cache", "lru_cache", "no_grad"}


def hash_model(model: ModelSpec, extra_roots: Collection[str] = ()) -> str:
    """Hash the model's class and the statements of its file that it or `extra_roots` can reach."""
    statements = parse_without_declarations(model.path, model.class_name).body
    reachable = _select_reachable(statements, {model.class_name, *extra_roots})
    return _hash_module(ast.Module(reachable, []))


def hash_dependencies(model: ModelSpec, paths: Iterable[Path]) -> dict[Path, str]:
    """Hash the files that `model` imports or opens. A file that is gone hashes to `MISSING`."""
    hashes = {path: hash_file(path) for path in paths if path != model.path}
    helpers = [path for path in hashes if path.suffix == ".py" and hashes[path] != MISSING]
    if helpers:
        # A helper may import the model's file and use definitions that the class does not.
        names = {name for path in helpers for name in _iter_used_names(_parse_once(path))}
        hashes[model.path] = hash_model(model, names - _REFLECTION)
    return hashes


@cache
def hash_file(path: Path) -> str:
    """Hash a Python file by its syntax tree, and any other file by its bytes."""
    if not path.is_file():
        return MISSING
    if path.suffix == ".py":
        return _hash_module(parse_without_declarations(path, ""))
    return compute_file_checksum(path)


def clear_source_cache() -> None:
    """Read every file again when it is next hashed."""
    for function in (hash_file, _parse_once):
        function.cache_clear()


def parse_without_declarations(path: Path, class_name: str) -> ast.Module:
    """A file's syntax tree without `grid`, `label` and the like, which the plan already holds."""
    statements = []
    for node in _parse_once(path).body:
        if isinstance(node, ast.ClassDef):
            names = [get_declared_name(statement) for statement in node.body]
            if node.name == class_name or "kinds" in names:
                body = [line for line, name in zip(node.body, names, strict=True) if name is None]
                node = ast.ClassDef(**{**dict(ast.iter_fields(node)), "body": body})
        statements.append(node)
    return ast.Module(statements, [])


def hash_syntax_tree(tree: ast.AST) -> str:
    """Stored keys depend on this hash, so it must never change for a given tree."""
    return hashlib.sha256(" ".join(_iter_tokens(tree)).encode()).hexdigest()


def iter_imported_names(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The number of leading dots and the dotted name of each import in `tree`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}") for alias in node.names)


_parse_once = cache(parse_source)


def _hash_module(tree: ast.Module) -> str:
    """Code that builds on a built-in model also follows that model's numerics version."""
    names = [name.split(".") for _, name in iter_imported_names(tree)]
    models = [f"model/{p[3]}" for p in names if p[:2] == ["dygbench", "models"] and len(p) > 3]
    used = (name for name in CHANGES if "/".join(name.split("/")[:2]) in models)
    versions = "".join(f" {name}={version}" for name, version in get_versions(used).items())
    return hash_syntax_tree(tree) + versions


def _select_reachable(statements: list[ast.stmt], roots: set[str]) -> list[ast.stmt]:
    """Drop the top-level definitions without side effects that no kept statement names."""
    statements = [part for node in statements for part in _split_statement(node)]
    local_classes = {node.name: node for node in statements if isinstance(node, ast.ClassDef)}
    pending = {
        index: name
        for index, node in enumerate(statements)
        if (name := _get_pure_definition_name(node, local_classes))
    }
    names, kept = set(roots), [node for i, node in enumerate(statements) if i not in pending]
    while True:
        names.update(name for node in kept for name in _iter_used_names(node))
        if names & _REFLECTION or {"sys", "modules"} <= names:
            return statements
        kept = [statements[index] for index, name in pending.items() if name in names]
        pending = {index: name for index, name in pending.items() if name not in names}
        if not kept:
            return [node for index, node in enumerate(statements) if index not in pending]


def _split_statement(node: ast.stmt) -> list[ast.stmt]:
    """One statement per imported name, and none for code that an import does not run."""
    match node:
        case ast.Import():
            return [ast.Import([alias]) for alias in node.names]
        case ast.ImportFrom():
            return [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()]), orelse=[]):
            return []
    return [node]


def _get_pure_definition_name(node: ast.stmt, classes: dict[str, ast.ClassDef]) -> str | None:
    """The name that `node` binds, if that is its only effect."""
    match node:
        case ast.ClassDef() | ast.FunctionDef():
            decorators = (ast.unparse(each).partition("(")[0] for each in node.decorator_list)
            is_pure = all(name.rpartition(".")[2] in _PURE_DECORATORS for name in decorators)
            # A base class or a metaclass of this file may register its subclasses.
            registers = isinstance(node, ast.ClassDef) and any(
                each.keywords or "def __init_subclass__" in ast.unparse(each)
                for each in classes.values()
            )
            return node.name if is_pure and not registers else None
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return None if any(isinstance(each, ast.Call) for each in ast.walk(node)) else name
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias], level=0):
            library = (getattr(node, "module", None) or alias.name).partition(".")[0]
            if alias.name != "*" and library in _PURE_LIBRARIES | sys.stdlib_module_names:
                return alias.asname or alias.name.partition(".")[0]
    return None


def _iter_used_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
        # `module.eval()` is not the built-in function.
        elif isinstance(node, ast.Attribute) and node.attr != "eval":
            yield node.attr
        elif isinstance(node, ast.alias) and node.asname:
            yield node.name


def _iter_tokens(node: ast.AST) -> Iterator[str]:
    """Like `ast.dump`, but equal across Python versions: fields that are not set are left out."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass():
            return
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return
    yield type(node).__name__
    for field, value in ast.iter_fields(node):
        if value is None or value == [] or field == "ctx" or (field == "is_lazy" and not value):
            continue
        yield field
        for item in value if isinstance(value, list) else [value]:
            yield from _iter_tokens(item) if isinstance(item, ast.AST) else [ascii(item)]
    yield ")"
