"""Reading a study's YAML, more strictly than PyYAML does."""

import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from dygbench.config.limits import (
    MAX_DOCUMENT_BYTES,
    check_document_size,
    iter_children,
    make_depth_error,
)
from dygbench.errors import StudyError


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen_keys:
                problem = f"`{key.value}` is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1, which PyYAML implements, parses 1e-3 as a string.
_StrictLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[0-9.]*[0-9]\.?[eE][-+]?[0-9]+$"), "-+0123456789."
)

_SYNTAX_HINTS = {
    r"^[^#]*\xa0": "a no-break space (U+00A0); replace it with a space",
    r"^ *\t\s*[^#\s]": "a tab in its indentation; replace it with spaces",
    r"^```": "a Markdown code fence; remove it",
}


def read_yaml_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            stream = io.BytesIO(file.read(MAX_DOCUMENT_BYTES + 1))
        if len(stream.getbuffer()) > MAX_DOCUMENT_BYTES:
            raise StudyError(f"{path}: a study file has at most {MAX_DOCUMENT_BYTES:,} bytes.")
        stream.name = str(path)  # for PyYAML's messages
        content = _load_yaml(str(path), stream)
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise StudyError(f"{path} is not valid YAML: {error}{_build_hint(path, error)}") from None
    if not isinstance(content, dict):
        raise StudyError(f"{path}: a study needs at least the keys `datasets` and `models`.")
    # A key has the value None if its entries are commented out.
    return {key: value for key, value in content.items() if value is not None}


def _load_yaml(location: str, source: str | io.BytesIO) -> Any:
    """The node graph is checked before construction, in which merge keys copy their mappings."""
    loader = _StrictLoader(source)
    try:
        node = loader.get_single_node()
    except RecursionError:
        raise make_depth_error(location) from None
    if node is None:
        return None
    check_document_size(location, _unwrap_node(node), _iter_node_children)
    content = loader.construct_document(node)
    check_document_size(location, content)
    return content


def _unwrap_node(node: yaml.Node) -> Any:
    """A scalar's text, or a list of a collection's nodes."""
    if isinstance(node, yaml.MappingNode):
        return [each for pair in node.value for each in pair]
    return node.value


def _iter_node_children(value: Any) -> Iterable[Any]:
    return map(_unwrap_node, iter_children(value))


def _build_hint(path: Path, error: Exception) -> str:
    """Name the causes of `error` that PyYAML's message leaves unclear."""
    if isinstance(error, yaml.reader.ReaderError) and error.encoding == "utf-8":
        return "\nThe file has another encoding. Save it as UTF-8."
    lines = path.read_text("utf-8-sig", errors="replace").split("\n")
    for line_number, line in enumerate(lines, 1):
        for pattern, hint in _SYNTAX_HINTS.items():
            if re.match(pattern, line):
                return f"\nLine {line_number} has {hint}."
    return ""


def read_overrides(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Parse KEY=VALUE arguments, whose values are YAML."""
    overrides = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        try:
            overrides[key] = _load_yaml(key, value)
        except yaml.YAMLError, ValueError:
            equals = ""
        if not equals:
            raise StudyError(f"Expected KEY=VALUE with a value in YAML, not `{assignment}`.")
    return overrides
