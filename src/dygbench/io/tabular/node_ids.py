"""Node ids are text. Their order depends only on that text."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dygbench.data.containers import Array
from dygbench.io.tabular.cells import factorize_cells, match_cells
from dygbench.io.tabular.table import CellTable


@dataclass(frozen=True)
class NodeIds:
    """A dictionary-encoded column of ids: the distinct `names`, and each row's index into them."""

    names: pa.Array
    codes: Array

    @classmethod
    def from_values(cls, values: Array | list[str] | list[int]) -> NodeIds:
        names, codes = factorize_cells(pa.chunked_array([pa.array(values)]))
        return cls(names.cast(pa.string()), codes)

    def take(self, rows: Array) -> NodeIds:
        used_codes, codes = np.unique(self.codes[rows], return_inverse=True)
        return NodeIds(self.names.take(used_codes), codes)

    def add_prefix(self, prefix: str) -> NodeIds:
        return NodeIds(pc.binary_join_element_wise(prefix, self.names, ""), self.codes)

    def shares_ids_with(self, other_id: NodeIds) -> bool:
        return bool(pc.any(pc.is_in(self.names, other_id.names)).as_py())

    def find_indices(self, node_ids: list[str] | pa.Array) -> Array:
        """Each row's index into `node_ids`; -1 if its id is absent."""
        indices = pc.index_in(self.names, pa.array(node_ids, pa.string()))
        return pc.fill_null(indices, -1).to_numpy()[self.codes]

    def find_indices_ignoring_case(self, node_ids: list[str]) -> Array:
        """As `find_indices`, ignoring case unless two of `node_ids` differ only in case."""
        lowered = pc.utf8_lower(pa.array(node_ids, pa.string()))
        if len(pc.unique(lowered)) < len(lowered):
            return self.find_indices(node_ids)
        return NodeIds(pc.utf8_lower(self.names), self.codes).find_indices(lowered)


def read_ids(table: CellTable, column: int) -> NodeIds:
    names, codes = factorize_cells(table.get_text(column))
    for pattern, problem in (
        ("", "is an empty id."),
        (r"(?s).*\n.*", "spans several lines. Check for an unclosed quotation mark."),
        (r"\d[.,]\d+e\+\d\d", "is an id that a spreadsheet has rounded. Export ids as text."),
    ):
        if (is_invalid := match_cells(names, pattern)).any():
            table.refuse_rows(column, is_invalid[codes], problem)
    has_comment_prefix = match_cells(names, r"[#%]\d+")
    if (
        0 < 2 * has_comment_prefix.sum() < len(names)
        and (has_comment_prefix | match_cells(names, r"\d+")).all()
    ):
        table.refuse_rows(
            column,
            has_comment_prefix[codes],
            "may be an id or a comment. Put a space after the # or % of a comment.",
        )
    # A data frame writes integer ids as 7.0 after a conversion to float.
    if match_cells(names, r"\d+[.,]0").all():
        names = pc.utf8_slice_codeunits(names, 0, -2)
    ignore_case = table.context.options.ignore_case
    names = fold_ids(names) if ignore_case else pc.utf8_normalize(names, "NFC")
    names, merged_codes = factorize_cells(pa.chunked_array([names]))
    ids = NodeIds(names, merged_codes[codes] if len(names) < len(merged_codes) else codes)
    if ignore_case is None:
        _refuse_near_duplicates(table, column, ids)
    return ids


def fold_ids(names: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(names, "NFKC")), ".")


def _refuse_near_duplicates(table: CellTable, column: int, ids: NodeIds) -> None:
    """Ann and ann are one node if entered manually, but two if they are generated keys."""
    seen_ids = table.context.seen_ids
    if table.context.kind_spec.has_static_graph:  # `edges` is matched case-insensitively
        seen_ids = []
    seen_ids.append(ids.names)
    names = pc.unique(pa.concat_arrays(seen_ids))
    folded = fold_ids(names)
    first_variants = names.take(pc.index_in(fold_ids(ids.names), folded))
    if (is_near_duplicate := np.asarray(pc.not_equal(first_variants, ids.names))).any():
        rows = is_near_duplicate[ids.codes]
        other_id = first_variants[int(ids.codes[rows.argmax()])].as_py()
        table.refuse_rows(
            column,
            rows,
            f"differs from the id {other_id!r} only in letter case, width or a final dot. "
            "Set `ignore_case: true` if they are one node, and `false` if they are two.",
        )


def sort_ids(*columns: NodeIds) -> pa.Array:
    """The distinct ids, with trailing numbers in numeric order: 2, 10, s2, s10."""
    names = pc.unique(pa.concat_arrays([column.names for column in columns]))
    number = pc.utf8_ltrim(pc.replace_substring_regex(names, r"(?s)^.*\D", ""), "0")
    keys = pa.table(
        {
            "stem": pc.utf8_lower(pc.utf8_rtrim(names, "0123456789")),
            "digits": pc.binary_length(number),
            "number": number,
            "name": names,
        }
    )
    return names.take(pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]))


def require_unique_ids(table: CellTable, column: int) -> list[str]:
    ids = read_ids(table, column)
    table.refuse_rows(column, np.bincount(ids.codes)[ids.codes] > 1, "names more than one node.")
    return list(ids.names.take(ids.codes).to_pylist())
