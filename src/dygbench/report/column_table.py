"""Which raw columns each data set uses, as a table of the report and as terminal output."""

from dygbench.data.prepared import DatasetMetadata
from dygbench.io.column_usage import UNUSED, group_by_role, is_unused
from dygbench.report.results import DatasetResults
from dygbench.report.table import ReportTable, TableCell, TableColumn, TableRow


def build_column_table(all_results: list[DatasetResults]) -> ReportTable | None:
    """One row per data set, file and role. None if no data set has a record of its columns."""
    rows = [
        TableRow(
            TableCell.from_text(file_name),
            [TableCell.from_text(text) for text in texts],
            results.label,
        )
        for results in all_results
        if results.metadata
        for file_name, roles in results.metadata.columns.items()
        for texts in _list_groups(roles)
    ]
    if not rows:
        return None
    unrecorded = [
        results.label
        for results in all_results
        if results.metadata and not results.metadata.columns
    ]
    notes = [
        "The role of each column of the raw tables, or the reason why it is unused. "
        "#0 is the first column of a table, if it has no name.",
        f"No columns are recorded for {', '.join(unrecorded)}." if unrecorded else "",
    ]
    columns = [
        TableColumn(name, is_numeric=False) for name in ("Status", "Role or reason", "Columns")
    ]
    return ReportTable("columns", "Input columns", notes, columns, rows, "File", "Data set")


def format_column_lines(dataset_name: str, metadata: DatasetMetadata) -> list[str]:
    """Per file, one line of used and one of unused columns; then the readers' notes."""
    lines = []
    for file_name, roles in metadata.columns.items():
        groups = _list_groups(roles)
        for status in ("used", "unused"):
            if parts := [
                f"{names} ({role})"
                for group_status, role, names in groups
                if group_status == status
            ]:
                lines.append(f"{dataset_name}: {file_name}: {status}: {'; '.join(parts)}")
    lines += [f"{dataset_name}: {note}" for note in metadata.notes]
    # Column names come from the file and may contain line breaks or terminal control codes.
    return ["".join(char if char.isprintable() else " " for char in line) for line in lines]


def _list_groups(roles: dict[str, str]) -> list[tuple[str, str, str]]:
    """(status, role or reason, column names) for each role of one file."""
    return [
        ("unused" if is_unused(role) else "used", role.removeprefix(UNUSED), ", ".join(names))
        for role, names in group_by_role(roles).items()
    ]
