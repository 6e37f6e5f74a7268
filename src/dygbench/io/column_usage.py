"""The record of each raw column's role, or of the reason why it is unused."""

from collections import defaultdict

type ColumnRecord = dict[str, dict[str, str]]  # file name -> column -> role, or UNUSED + reason

UNUSED = "unused: "
_MAX_LISTED_COLUMNS = 30
_LISTED_PREFIX_LENGTH = 5


def is_unused(role: str) -> bool:
    """A reader that has no specific reason records the role "ignored"."""
    return role.startswith(UNUSED) or role == "ignored"


def group_by_role(roles: dict[str, str]) -> dict[str, list[str]]:
    """The column names of each role of one file. Used roles precede unused ones."""
    groups = defaultdict(list)
    for name, role in roles.items():
        groups[role].append(name)
    return dict(sorted(groups.items(), key=lambda group: is_unused(group[0])))


def abbreviate_columns(record: ColumnRecord) -> ColumnRecord:
    """Bound the record's size: a long list of columns with one role ends in a single range."""
    return {
        file_name: {
            name: role
            for role, names in group_by_role(roles).items()
            for name in _abbreviate_names(names)
        }
        for file_name, roles in record.items()
    }


def _abbreviate_names(names: list[str]) -> list[str]:
    if len(names) <= _MAX_LISTED_COLUMNS:
        return names
    listed, omitted = names[:_LISTED_PREFIX_LENGTH], names[_LISTED_PREFIX_LENGTH:]
    return [*listed, f"{omitted[0]} to {omitted[-1]} ({len(omitted):,} columns)"]
