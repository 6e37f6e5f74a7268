"""Imports and instantiates the class of a declared model."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from dygbench.config.declaration import MODELS_DIRECTORY, ModelSpec, parse_source
from dygbench.config.source_hash import iter_imported_names
from dygbench.errors import ModelError
from dygbench.types import ModelConfig
from dygbench.utils.library_warnings import ignore_jit_script_warning

# A constructor may use these names for its own options, so a default other than None is kept.
_OPTIONAL_ARGUMENTS = ("outputs", "period", "clock", "edge_features")


def load_model_class(spec: ModelSpec) -> Any:
    """The class that `spec` declares.

    The directories that a user's file imports from are appended to `sys.path`, because its methods
    may import lazily. `preserve_import_path` removes them again.
    """
    if spec.implementation is not None:
        return spec.implementation
    module, directories = _import_with_directories(spec.path)
    sys.path.extend(directory for directory in directories if directory not in sys.path)
    return getattr(module, spec.class_name)


@contextmanager
def preserve_import_path() -> Iterator[None]:
    """Restore `sys.path` on exit."""
    original = list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = original


@cache
def _import_with_directories(path: Path) -> tuple[ModuleType, list[str]]:
    """The module at `path`, and the entries that importing it added to `sys.path`."""
    original = Counter(sys.path)
    with ignore_jit_script_warning():
        module = _import_model_file(path)
    return module, list(Counter(sys.path) - original)


def _import_model_file(path: Path) -> ModuleType:
    if path.is_relative_to(MODELS_DIRECTORY):
        return importlib.import_module(f"dygbench.models.{path.parent.name}.{path.stem}")
    # As for a script, the modules in the directory of a user's model can be imported.
    sys.path.append(str(path.parent))
    level = max((level for level, _ in iter_imported_names(parse_source(path))), default=0)
    package = _find_top_package(path, level)
    if package is not None:
        sys.path.append(str(package.parent))
    if package is None or not level:
        return _execute_module(f"dygbench_user_{path.stem}", path)
    parts = path.relative_to(package).with_suffix("").parts
    name = ".".join([_register_package(package), *parts]).removesuffix(".__init__")
    return importlib.import_module(name)


def _find_top_package(path: Path, level: int) -> Path | None:
    """The outermost package around `path`. Relative imports of `level` dots imply that many."""
    package = None
    for depth, directory in enumerate(path.parents):
        if depth >= level and not (directory / "__init__.py").is_file():
            break
        package = directory
    return package


def _register_package(directory: Path) -> str:
    """The name that imports `directory`: its own, unless another module has that name."""
    spec = importlib.util.find_spec(directory.name) if directory.name.isidentifier() else None
    if spec is not None and str(directory) in (spec.submodule_search_locations or ()):
        return directory.name
    alias = f"dygbench_user_{hashlib.sha256(bytes(directory)).hexdigest()[:8]}"
    if (directory / "__init__.py").is_file():
        _execute_module(alias, directory / "__init__.py")
    else:
        spec = importlib.machinery.ModuleSpec(alias, None, is_package=True)
        spec.submodule_search_locations = [str(directory)]
        sys.modules[alias] = importlib.util.module_from_spec(spec)
    return alias


def _execute_module(name: str, path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def takes_argument(signature: inspect.Signature, name: str) -> bool:
    """Whether a constructor with `signature` receives the data argument `name`."""
    parameter = signature.parameters.get(name)
    if parameter is None or name not in _OPTIONAL_ARGUMENTS:
        return parameter is not None
    return parameter.default is parameter.empty or parameter.default is None


def build_model(spec: ModelSpec, model_config: ModelConfig, **data_arguments: Any) -> Any:
    """Instantiate a model with `model_config` and those `data_arguments` that it names."""
    model_class = load_model_class(spec)
    signature = inspect.signature(model_class)
    arguments = {
        name: value for name, value in data_arguments.items() if takes_argument(signature, name)
    } | model_config
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise ModelError(
            f"{spec.class_name}.__init__ does not match its grid: {error}. It receives its "
            f"hyperparameters ({', '.join(model_config) or 'none'}) and any of these that it "
            f"names: {', '.join(data_arguments)}."
        ) from None
    return model_class(**arguments)
