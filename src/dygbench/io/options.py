"""For inputs that are not tables: checks of the options, and the record of attributes."""

from collections.abc import Iterable

from dygbench.config.reader_options import ReaderOptions
from dygbench.errors import DataError
from dygbench.io.column_usage import UNUSED
from dygbench.io.context import ReadContext

GRAPH_ROLES = ("source", "target", "weight", "distance", "latitude", "longitude", "x", "y")
TEXT_OPTIONS = ("header", "skip_rows", "delimiter")  # these apply to `path` only

_NODE_TABLE_ROLES = ("node", "label", "node_features", "features", "time", "step")
_CELL_OPTIONS = ("decimal", "ignore_case")
_TIME_OPTIONS = ("day_first", "date_format", "time_unit")


def refuse_options(context: ReadContext, names: Iterable[str], subject: str) -> None:
    """Raise if one of the options `names` differs from its default."""
    for name in names:
        if getattr(context.options, name) != ReaderOptions.model_fields[name].default:
            raise DataError(f"{context.get_path()}: `{name}` cannot apply to {subject}. Remove it.")


def refuse_table_options(
    context: ReadContext, applicable: tuple[str, ...] = (), main_roles: tuple[str, ...] = ()
) -> None:
    """`path` is not a table: raise on options that no table among the other files uses.

    `applicable` and `main_roles` are the options and the roles that `path` itself supports.
    """
    options = context.options
    applicable_roles: tuple[str, ...] = ()
    if options.edges is not None and not context.is_array_file(options.edges):
        applicable, applicable_roles = applicable + _CELL_OPTIONS, (*GRAPH_ROLES, "node", "ignore")
    if options.nodes is not None:
        applicable = (*applicable, *_CELL_OPTIONS, *_TIME_OPTIONS, "skip_incomplete")
        applicable_roles = (*_NODE_TABLE_ROLES, "ignore", "categories")
    if options.covariates is not None:
        applicable = (*applicable, *_CELL_OPTIONS, *_TIME_OPTIONS, "skip_incomplete")
        applicable_roles += ("time", "step", "node", "ignore", "categories")
        # The names that the covariates file has are no longer under these roles.
        applicable_roles += tuple(role for role in options.columns if options.columns[role] == [])
    path = context.get_path()
    is_object = path in context.in_memory_files
    subject = "a PyG object" if is_object else f"a {context.get_format_suffix(path)} file"
    names = (*TEXT_OPTIONS, *_CELL_OPTIONS, *_TIME_OPTIONS, "layout", "skip_incomplete", "target")
    refuse_options(context, [name for name in names if name not in applicable], subject)
    if roles := sorted(set(options.columns) - {*applicable_roles, *main_roles}):
        raise DataError(
            f"{context.get_path()}: `columns: {{{roles[0]}: ...}}` cannot apply to {subject}. "
            "Remove it."
        )


def get_node_feature_role(context: ReadContext) -> str:
    """The role of node features that change between steps, which only snapshots can use."""
    return "node_features" if context.kind_spec.has_snapshots else f"{UNUSED}events have no steps"


def get_label_role(context: ReadContext) -> str:
    return "label" if context.task_spec.has_node_labels else f"{UNUSED}the task has no labels"


def record_attributes(
    context: ReadContext, roles: dict[str, str], names: Iterable[str] | None = None
) -> None:
    """Record the main file's attributes `names` (default: all of `roles`) as used or unused."""
    for name in roles if names is None else names:
        context.record_column(
            context.get_path(), name, roles.get(name, f"{UNUSED}no role in this file")
        )
